"""Turns one column's cells, as typed, into values, and fills back into cells that look like them."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Protocol

import polars as pl

QUOTED = r'^\s*"(?s:.*)"\s*$'


class Notation(Protocol):
    """A way of writing values as text."""

    def parse(self, text: pl.Series) -> pl.Series:
        """The values, with null for each cell that isn't one."""

    def spell(self, values: pl.Series) -> pl.Series: ...


class Labels:
    def parse(self, text: pl.Series) -> pl.Series:
        return text

    def spell(self, values: pl.Series) -> pl.Series:
        return values.cast(pl.String)


@dataclass(frozen=True)
class Booleans:
    true: str = "true"
    false: str = "false"

    def parse(self, text: pl.Series) -> pl.Series:
        words = {"true": True, "false": False, "1": True, "0": False}
        return text.str.to_lowercase().replace_strict(words, default=None, return_dtype=pl.Boolean)

    def spell(self, values: pl.Series) -> pl.Series:
        return values.cast(pl.Boolean).replace_strict({True: self.true, False: self.false})


@dataclass(frozen=True)
class Spelling:
    """How a column of text cells is read and written.

    Cells keep their quotes and padding, so that an observed one goes back out untouched. `delimiter` is
    `None` where cells are never quoted, as in a workbook. `markers` are gaps as typed, and `codes` are
    declared gaps without quotes or padding.
    """

    notation: Notation = field(default_factory=Labels)
    delimiter: str | None = None
    markers: tuple[str, ...] = ()
    codes: tuple[str, ...] = ()
    quoted: bool = False
    padding: str = ""
    has_strays: bool = False

    def read(self, cells: pl.Series) -> pl.Series:
        distinct = cells.unique().drop_nulls()
        values = self.notation.parse(self.text(distinct))
        if values.dtype == pl.String and values.equals(distinct):
            return cells
        if distinct.is_empty():
            return values.clear(len(cells)).alias(cells.name)
        return cells.replace_strict(distinct, values, default=None, return_dtype=values.dtype)

    def text(self, cells: pl.Series) -> pl.Series:
        """The cells without quotes or padding, and null for each gap."""
        text = bare(cells, self.delimiter)
        return text.set((text.is_in(["", *self.codes]) | cells.is_in(self.markers)).fill_null(False), None)

    def strays(self, cells: pl.Series, values: pl.Series) -> pl.Series:
        """Which cells are neither a value nor a gap, such as a word among numbers."""
        unread = cells.filter(values.is_null()).drop_nulls().unique()
        strays = unread.filter(self.text(unread).is_not_null()) if len(unread) else unread
        if strays.is_empty():
            return pl.repeat(False, len(cells), eager=True)
        return cells.is_in(strays.implode()).fill_null(False)

    def write(self, values: pl.Series) -> pl.Series:
        distinct = values.unique()
        text = self.notation.spell(distinct)
        if self.delimiter is not None:
            text = self.padding + quoted(text, self.delimiter, always=self.quoted)
        return values.replace_strict(distinct, text, return_dtype=pl.String)


def bare(cells: pl.Series, delimiter: str | None) -> pl.Series:
    text = cells.str.strip_chars()
    if delimiter is None or not text.str.starts_with('"').any():
        return text
    inner = text.str.slice(1).str.head(-1).str.replace_all('""', '"', literal=True).str.strip_chars()
    return inner.zip_with(text.str.contains(QUOTED).fill_null(False), text)


def quoted(text: pl.Series, delimiter: str, *, always: bool = False) -> pl.Series:
    wrapped = '"' + text.str.replace_all('"', '""', literal=True) + '"'
    needed = text.str.contains_any([delimiter, '"', "\n", "\r"]).fill_null(False)
    return (wrapped if always else wrapped.zip_with(needed, text)).alias(text.name)
