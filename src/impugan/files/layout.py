"""Where a table lies in a grid of text cells: its header, and the rows that aren't records."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl

from impugan.errors import ImpuganError, listing, notice
from impugan.files import gaps

HEAD_ROWS = 200
_NUMBER = re.compile(r"[-+(]?[$€£]?[\d.,]*\d[\d.,]*(?:[eE][-+]?\d+)?[%)]?")
_TOTAL = re.compile(r"(?i)(grand |overall )?(totals?|sum)\s*:?")
_NOTE = re.compile(r"(?i)(sources?|notes?)\b|[*†©`]|# |\(\d+ rows")
_BLANK = ["", '""']

Row = list[str]


@dataclass(frozen=True)
class Layout:
    """`header` counts rows from 1, and is 0 if there is none. `names` has "" for a column with no name."""

    header: int
    names: list[str]
    has_units: bool = False
    has_row_names: bool = False


def find_layout(head: list[Row], header: int | None) -> Layout:
    """The layout of a grid, from its first rows, without quotes or padding."""
    if not any(map(any, head)):
        raise ImpuganError("It is empty. A table needs a header row with the names of its columns.")
    width = max(map(len, head))
    head = [row + [""] * (width - len(row)) for row in head]
    if header is None:
        header = _find_header(head)
    if header > len(head):
        raise ImpuganError(
            f"`header` under [file] is {header}, but must be within the first {len(head)} rows."
        )
    names = head[header - 1] if header else [""] * width
    return Layout(header, names, has_units=header > 0 and _is_units(head[header:]))


def _find_header(head: list[Row]) -> int:
    # Rows that are mostly empty come above the header; so may a fuller one, such as names of groups.
    used = [any(cells) for cells in zip(*head)]
    counts = [sum(map(bool, row)) for row in head]
    width = max(counts)
    first = next(
        position
        for position, row in enumerate(head)
        if counts[position] > width / 2 or (counts[position] == 1 and used == [True, True] and row[1])
    )
    best = first
    for position in range(first + 1, min(first + 12, len(head) - 1)):
        if counts[position] > counts[best] and _heads_numbers(head[position:]):
            best = position
    if _is_data(head[best:]) and not any(counts[:best]):
        notice(
            "The first row looks like data, not names. If it is the header, set `header = 1` under [file]."
        )
        return 0
    if above := [next(filter(None, row))[:60] for row in head[:best] if any(row)]:
        notice(
            f"Row {best + 1} is read as the header, and what is above it isn't part of the table: "
            f"{listing(above, 3)}. If that is wrong, set `header` under [file] in the spec."
        )
    return best + 1


def _columns(rows: list[Row]) -> Iterator[tuple[str, list[str]]]:
    """Each column's first cell, with the cells below it that aren't empty."""
    for top, *below in zip(*rows):
        yield top, [cell for cell in below if cell and cell not in gaps.AMONG_LABELS]


def _tops_of_numbers(rows: list[Row]) -> list[str]:
    return [top for top, below in _columns(rows) if below and all(map(_NUMBER.fullmatch, below))]


def _heads_numbers(rows: list[Row]) -> bool:
    """Whether the first row is words where those below are numbers, and repeats none of their labels."""
    tops = [top for top in _tops_of_numbers(rows) if top]
    is_word = [not re.match(r"\W*\d", top) for top in tops]
    if not tops or not all(is_word) or gaps.marks_gap_among_numbers(pl.Series(tops)).any():
        return False
    return not any(top in below for top, below in _columns(rows))


def _is_only_dashes(rows: list[Row]) -> bool:
    """Whether the first row says "no unit" throughout. It could be a record if every column had gaps."""
    if len(rows) < 3 or set("".join(rows[0])) != {"-"}:
        return False
    return any(len(below) == len(rows) - 1 and "-" not in below for _, below in _columns(rows))


def _is_units(rows: list[Row]) -> bool:
    if _is_only_dashes(rows):
        return True
    rows = [[cell.strip("-") for cell in row] for row in rows[:1]] + rows[1:]
    if len(rows) < 3 or not _heads_numbers(rows) or any(map(_NUMBER.fullmatch, rows[0])):
        return False
    tops = _tops_of_numbers(rows)
    bracketed = all(top[0] in "([" for top in tops if top)
    named = sum(map(bool, tops))
    return bracketed or named > 1 or (named == sum(map(bool, rows[0])) and len(rows[0]) > 2)


def _is_data(rows: list[Row]) -> bool:
    """Whether the first row is like those below. Names may be numbers too, but then they count upwards."""
    numbers = [cell for cell in rows[0] if _NUMBER.fullmatch(cell)]
    if len(rows) < 2 or not numbers or _counts_upwards(numbers):
        return False
    return all(not top or top in below or _NUMBER.fullmatch(top) for top, below in _columns(rows))


def _counts_upwards(numbers: list[str]) -> bool:
    values = pl.Series(numbers).cast(pl.Float64, strict=False)
    return not values.has_nulls() and (values.diff() > 0).all() and values.diff().drop_nulls().n_unique() <= 2


def blank_rows(cells: pl.DataFrame) -> pl.Series:
    blank = pl.repeat(True, cells.height, eager=True)
    for column in cells:
        blank &= column.str.strip_chars().is_in(_BLANK).fill_null(True)
        if not blank.any():
            break
    return blank


def find_footer(cells: pl.DataFrame) -> list[int]:
    """The positions of the totals and notes that end a table, whose last rows are given bare."""
    rows, footer = cells.fill_null("").rows(), []
    for position in reversed(range(1, len(rows)) if cells.width > 1 else ()):
        filled = [(column, cell) for column, cell in enumerate(rows[position]) if cell]
        if not filled:
            continue
        column, label = filled[0]
        above = [row[column] for row in rows[:position] if row[column] and sum(map(bool, row)) > 1]
        is_word_below_numbers = (
            label[0].isalpha() and " " in label and all(cell[0].isdigit() for cell in above)
        )
        is_note = len(filled) == 1 and cells.width > 2 and (_NOTE.match(label) or is_word_below_numbers)
        if not (is_note or _TOTAL.fullmatch(label)) or label in above:
            break
        footer.append(position)
    return footer
