"""Sizes past which a file is refused, before it can exhaust memory or time."""

from __future__ import annotations

import polars as pl

from impugan.errors import ImpuganError, check_column_names

COLUMNS = 10_000
CELL_BYTES = 1_000_000
ROW_CHARACTERS = 32_000_000
UNPACKED_BYTES = 256_000_000
UNPACKED_RATIO = 200
CELLS_IN_MEMORY = 200_000_000
WORKBOOK_CELLS = 20_000_000
WORKBOOK_BYTES = 1_000_000_000


def check_columns(count: int) -> None:
    if count > COLUMNS:
        raise ImpuganError(
            f"It has {count:,} columns or more, and the limit is {COLUMNS:,}. "
            "Keep the columns you need; if rows and columns are swapped, transpose the table."
        )


def check_names(names: list[str]) -> None:
    check_columns(len(names))
    check_column_names(names)


def check_cells(cells: pl.DataFrame) -> None:
    for column in cells.select(pl.col(pl.String).str.len_bytes().max()):
        if (column.item() or 0) > CELL_BYTES:
            raise ImpuganError(
                f"Column {column.name!r} has a cell of {column.item():,} bytes, and the limit is "
                f"{CELL_BYTES:,}. Look for a quotation mark that isn't closed, or drop the column."
            )


def check_unpacked(unpacked: int, packed: int) -> None:
    if unpacked > max(UNPACKED_BYTES, UNPACKED_RATIO * packed):
        raise ImpuganError(
            f"It unpacks to more than {UNPACKED_BYTES // 10**6} MB and more than {UNPACKED_RATIO} times its "
            "own size, which is the limit. If you trust it, save it as an uncompressed CSV first."
        )


def check_whole(size: int, limit: int, unit: str = "cells") -> None:
    """Refuse a file of a format that has to be held in memory whole."""
    if size > limit:
        raise ImpuganError(
            f"It holds {size:,} {unit} or more, and the limit for this format is {limit:,}. "
            "Save it as CSV or Parquet, which are read a piece at a time."
        )
