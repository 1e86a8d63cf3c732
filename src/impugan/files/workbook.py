"""Excel workbooks. A filled workbook is a copy of the input, with the fills written in and tinted."""

from __future__ import annotations

import datetime as dt
import math
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import closing
from copy import copy
from dataclasses import replace
from decimal import Decimal
from pathlib import Path
from typing import IO, Any

import polars as pl

from impugan.errors import ImpuganError, listing, notice, require, unknown
from impugan.files import limits
from impugan.files.grid import Grid
from impugan.files.layout import HEAD_ROWS, find_layout
from impugan.files.messages import unreadable
from impugan.files.settings import FileSpec
from impugan.files.table import Origin, Piece
from impugan.schema.columns import Schema
from impugan.spec import Spec

TINT = "FFFFF2CC"
MOST_ROWS, MOST_COLUMNS, MOST_CHARACTERS = 1_048_576, 16_384, 32_767
_NOT_COPIED = {
    "xl/charts": "charts",
    "xl/media": "pictures",
    "xl/vbaProject": "macros",
    "xl/slicer": "slicers",
}

Sheet = list[list[str]]


class Workbook(Grid):
    format = "excel"

    def __init__(
        self, name: str, parts: list[Path], spec: Spec, file: FileSpec, schema: Schema | None
    ) -> None:
        super().__init__(name, spec, file)
        self.path, self.is_editable = parts[0], parts[0].suffix.lower() in (".xlsx", ".xlsm")
        with unreadable("a workbook"):
            sheets = (_read_xlsx if self.is_editable else _read_other)(self.path, file.sheet)
        self.sheet = _choose_sheet(sheets) if file.sheet is None else file.sheet
        self.other_sheets = [title for title in sheets if title != self.sheet]
        if self.other_sheets:
            notice(
                f"Only the sheet {self.sheet!r} is read, not {listing(self.other_sheets)}. "
                "To read another, set `sheet` under [file] in the spec."
            )
        self.file = replace(file, sheet=self.sheet)
        rows = sheets[self.sheet]
        layout = find_layout([[cell.strip() for cell in row] for row in rows[:HEAD_ROWS]], file.header)
        width = max(map(len, rows))
        limits.check_whole(width * len(rows), limits.WORKBOOK_CELLS)
        self._body = [row + [""] * (width - len(row)) for row in rows[layout.header :]]
        self.survey(replace(layout, names=layout.names + [""] * (width - len(layout.names))), schema)

    def body(self, chunk_cells: int) -> Iterator[pl.DataFrame]:
        yield pl.DataFrame(self._body, dict.fromkeys(self.all_names, pl.String), orient="row")


def _load(path: Path, **options: bool) -> Any:
    openpyxl = require("openpyxl", "excel", "Reading a workbook")
    with zipfile.ZipFile(path) as archive:
        unpacked = sum(item.file_size for item in archive.infolist())
    limits.check_unpacked(unpacked, path.stat().st_size)
    limits.check_whole(unpacked, limits.WORKBOOK_BYTES, "bytes")
    with warnings.catch_warnings(action="ignore"):
        return openpyxl.load_workbook(path, data_only=True, **options)


def _read_xlsx(path: Path, wanted: str | None) -> dict[str, Sheet]:
    with closing(_load(path, read_only=True)) as book:
        _check_sheet(wanted, [sheet.title for sheet in book.worksheets])
        for sheet in book.worksheets:
            sheet.reset_dimensions()
        return {
            sheet.title: _as_text(sheet.values) if wanted in (None, sheet.title) else []
            for sheet in book.worksheets
        }


def _read_other(path: Path, wanted: str | None) -> dict[str, Sheet]:
    """The older and rarer formats. Their reader rounds numbers when it gives text, so both are asked for."""
    book = require("fastexcel", "excel", "Reading a workbook").read_excel(path)
    _check_sheet(wanted, book.sheet_names)
    sheets: dict[str, Sheet] = {title: [] for title in book.sheet_names}
    for title in [wanted] if wanted else book.sheet_names:
        text, numbers = (
            book.load_sheet(title, header_row=None, skip_rows=0, dtypes=dtype).to_polars().rows()
            for dtype in ("string", "float")
        )
        sheets[title] = _as_text(map(_exact, *pair) for pair in zip(text, numbers))
    return sheets


def _exact(text: str | None, number: float | None) -> object:
    if text is not None and number is not None and not number.is_integer():
        return number
    return text and text.removesuffix(" 00:00:00").removeprefix("1899-12-31 ")


def _check_sheet(wanted: str | None, titles: list[str]) -> None:
    if wanted is not None and wanted not in titles:
        raise unknown("sheet", wanted, titles)


def _as_text(rows: Iterable[Iterable[object]]) -> Sheet:
    sheet, cells = [], 0
    for row in rows:
        texts = [_text(value) for value in row]
        cells += len(texts) + 1
        limits.check_whole(cells, limits.WORKBOOK_CELLS)
        while texts and not texts[-1]:
            texts.pop()
        sheet.append(texts)
    while sheet and not sheet[-1]:
        sheet.pop()
    return sheet


def _text(value: object) -> str:
    if isinstance(value, dt.timedelta):
        value = value / dt.timedelta(days=1)
    if isinstance(value, dt.datetime):
        return str(value).removesuffix(" 00:00:00")
    return "" if value is None else str(value)


def _choose_sheet(sheets: dict[str, Sheet]) -> str:
    """The first sheet, unless it is small beside another, as a page of notes is."""
    sizes = {title: sum(len(row) for row in rows if len(row) > 1) for title, rows in sheets.items()}
    return next(title for title, size in sizes.items() if size >= max(sizes.values()) / 5)


def write(
    pieces: Iterable[Piece], stream: IO[bytes], name: str, origin: Origin | None, as_stored: bool
) -> None:
    openpyxl = require("openpyxl", "excel", "Writing a workbook")
    tint = openpyxl.styles.PatternFill("solid", fgColor=TINT)
    try:
        if as_stored and isinstance(origin, Workbook):
            book = _edited(origin, next(iter(pieces)), tint)
        else:
            book = _new(openpyxl, pieces, tint)
    except openpyxl.utils.exceptions.IllegalCharacterError as error:
        raise ImpuganError(
            f"Can't write {name}: a cell holds a control character. Write CSV instead."
        ) from error
    book.save(stream)


def _edited(origin: Workbook, piece: Piece, tint: Any) -> Any:
    book = _load(origin.path, rich_text=True)
    sheet, top = book[origin.sheet], origin.layout.header + 1
    for position, cells, is_fill in zip(origin.positions, piece.cells, piece.filled):
        values = origin.codecs[cells.name].read(cells)
        observed = (values.is_not_null() & ~is_fill).arg_true()
        model = sheet.cell(top + observed[0], position + 1) if len(observed) else None
        if values.dtype == pl.String and (model is None or not isinstance(model.value, str)):
            numbers = values.cast(pl.Float64, strict=False)
            values = values if numbers.filter(is_fill).has_nulls() else numbers
        for row in is_fill.arg_true():
            cell = _unmerged(sheet, top + row, position + 1)
            _put(cell, cells[row] if model and isinstance(model.value, str) else values[row])
            cell.number_format = copy((model or cell).number_format)
            cell.fill = tint
    for other in book.worksheets:
        for cell in other._cells.values():
            if isinstance(cell.value, float):
                _put(cell, cell.value)
    _say_what_is_copied(origin)
    return book


def _unmerged(sheet: Any, row: int, column: int) -> Any:
    cell = sheet.cell(row, column)
    if type(cell).__name__ == "MergedCell":
        sheet.unmerge_cells(next(str(area) for area in sheet.merged_cells if cell.coordinate in area))
    return sheet.cell(row, column)


def _say_what_is_copied(origin: Workbook) -> None:
    if origin.other_sheets:
        notice(f"The other sheets, {listing(origin.other_sheets)}, are copied with their gaps.")
    with zipfile.ZipFile(origin.path) as archive:
        names = archive.namelist()
        sheets = (archive.read(name) for name in names if name.startswith("xl/worksheets/sheet"))
        if any(b"</f>" in sheet for sheet in sheets):
            notice("Formulas are copied as the values they last showed, so they don't follow the fills.")
    if lost := [what for start, what in _NOT_COPIED.items() if any(name.startswith(start) for name in names)]:
        notice(f"The workbook's {' and '.join(lost)} may not all be in the copy. They remain in the input.")


def _new(openpyxl: Any, pieces: Iterable[Piece], tint: Any) -> Any:
    book = openpyxl.Workbook()
    sheet, rows = book.active, 1
    sheet.title, sheet.freeze_panes = "data", "A2"
    for piece in pieces:
        check_size(rows - 1 + piece.cells.height, piece.cells.width)
        for position, values in enumerate(piece.cells, 1):
            _put(sheet.cell(1, position), values.name)
            sheet.column_dimensions[sheet.cell(1, position).column_letter].width = _width(values)
            for row, value in enumerate(_storable(values), rows + 1):
                if value is not None:
                    _put(sheet.cell(row, position), value)
            if values.name in piece.filled:
                for row in piece.filled[values.name].arg_true():
                    sheet.cell(rows + 1 + row, position).fill = tint
        rows += piece.cells.height
    return book


def check_size(rows: int, columns: int) -> None:
    if rows >= MOST_ROWS or columns > MOST_COLUMNS or rows * columns > limits.WORKBOOK_CELLS:
        raise ImpuganError(
            f"Can't write {rows:,} rows of {columns:,} columns to a worksheet, which takes {MOST_ROWS - 1:,} "
            f"rows and {limits.WORKBOOK_CELLS:,} cells. Write CSV or Parquet."
        )


def _width(values: pl.Series) -> int:
    return min(40, max(len(values.name) + 2, 20 if values.dtype == pl.Datetime else 12))


def _storable(values: pl.Series) -> pl.Series:
    """As text where a worksheet would lose something: digits of a long ID, a time zone, an early date."""
    if values.dtype.is_integer() and (values.cast(pl.Float64).abs() >= 1e15).any():
        return values.cast(pl.String)
    if values.dtype in (pl.Date, pl.Datetime):
        is_zoned = getattr(values.dtype, "time_zone", None)
        return values.cast(pl.String) if is_zoned or (values.dt.year() < 1900).any() else values
    if values.dtype == pl.String and (values.str.len_chars() > MOST_CHARACTERS).any():
        raise ImpuganError(f"Can't write column {values.name!r}: a worksheet's cells hold 32,767 characters.")
    return values


def _put(cell: Any, value: object) -> None:
    """Set a cell so that text is never a formula, and a number keeps all its digits."""
    if isinstance(value, float | Decimal):
        cell.value = str(value).removesuffix(".0")
        cell.data_type = "n" if math.isfinite(value) else "s"
    else:
        cell.value = value
        if isinstance(value, str):
            cell.data_type = "s"


READER = Workbook
