"""What a file's name says of its format. Each format's module is imported on use, as some need an extra."""

from __future__ import annotations

import os
from importlib import import_module
from pathlib import Path
from types import ModuleType

from impugan.errors import ImpuganError
from impugan.files.packing import is_packed, table_suffix

_PARQUET = (".parquet", ".pq", ".parq")
_TEXT = (".csv", ".tsv", ".tab", ".psv", ".data")
FORMATS = {
    **dict.fromkeys(_TEXT, "delimited"),
    **dict.fromkeys(_PARQUET, "parquet"),
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".xlsb", ".ods"), "workbook"),
    **dict.fromkeys((".sav", ".zsav", ".por", ".dta", ".sas7bdat", ".xpt"), "statistical"),
}
_WRITTEN = {
    **dict.fromkeys((*_TEXT, "", ".txt", ".dat"), "csv"),
    **dict.fromkeys(_PARQUET, "parquet"),
    ".xlsx": "excel",
    ".sav": "sav",
    ".zsav": "sav",
    ".dta": "dta",
}


def load(path: str | Path) -> ModuleType:
    """The module for a file's name. A name that says nothing is taken for delimited text."""
    return import_module(f"impugan.files.{FORMATS.get(table_suffix(path), 'delimited')}")


def format_of(path: str | os.PathLike[str]) -> str:
    """The format that an output's name asks for: csv, parquet, excel, sav or dta."""
    written = _WRITTEN.get(table_suffix(str(path)))
    if written is None or (is_packed(str(path)) and written != "csv"):
        raise ImpuganError(
            f"Can't write {path}: its ending names no format that can be written. "
            "Use .csv or .tsv (with .gz, .bz2, .xz, .zst or .zip if you like), .parquet, .xlsx, .sav or .dta."
        )
    return written
