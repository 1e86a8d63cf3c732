"""Which module reads and writes each kind of file. They are imported on use, as some need an extra."""

from __future__ import annotations

from importlib import import_module
from pathlib import Path
from types import ModuleType

from impugan.files.packing import table_suffix

FORMATS = {
    **dict.fromkeys((".csv", ".tsv", ".tab", ".psv", ".data"), "delimited"),
    **dict.fromkeys((".parquet", ".pq", ".parq"), "parquet"),
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".xlsb", ".ods"), "workbook"),
    **dict.fromkeys((".sav", ".zsav", ".por", ".dta", ".sas7bdat", ".xpt"), "statistical"),
}


def load(path: str | Path) -> ModuleType:
    """The module for a file's name. A name that says nothing is taken for delimited text."""
    return import_module(f"impugan.files.{FORMATS.get(table_suffix(path), 'delimited')}")
