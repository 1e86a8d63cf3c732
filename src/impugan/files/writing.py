"""Writes filled tables and new ones, in the format that the output's name asks for."""

from __future__ import annotations

import io
import os
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import polars as pl

from impugan.atomic import replacing
from impugan.errors import ImpuganError, listing, notice
from impugan.files import worksheet
from impugan.files.formats import format_of, load
from impugan.files.spool import Spool
from impugan.files.table import Origin, Piece, TableFile
from impugan.stacking import check_stackable, stack_labels

PathName = str | os.PathLike[str]


def check_output(path: PathName, *inputs: PathName | None, table: bool = True) -> None:
    """Raise now if `path` can't be written, so that no time is spent on training first."""
    if str(path) == "-":
        if not table:
            raise ImpuganError("Only a table can go to standard output. Give the name of a file.")
        return
    for source in (Path(each).resolve() for each in inputs if each is not None and str(each) != "-"):
        if Path(path).resolve().is_relative_to(source):
            raise ImpuganError(f"Can't write {path}: that would change an input. Choose another name.")
    if table and format_of(path) != "csv":
        _try_writing(pl.DataFrame({"a": [1.0]}), path)
    with suppress(_Rehearsed), replacing(path):
        raise _Rehearsed


class _Rehearsed(Exception):
    """Leaves `replacing` before it replaces anything."""


def check_fits(origin: Origin, path: PathName, m: int | None = None) -> None:
    """Raise now if the output's format can't hold this table, or with `m` a stack of its completions."""
    if m:
        check_stackable(origin.codecs, origin.name)
    if format_of(path) == "excel":
        worksheet.check_size(origin.rows * (1 + (m or 0)), len(origin.codecs))
    if format_of(path) == "parquet" or origin.format == format_of(path):
        return
    first = _holdable(Piece(next(origin.chunks()).frame.head(1)), path).cells
    if format_of(path) != "csv":
        _try_writing(first, path)


def _holdable(piece: Piece, path: PathName) -> Piece:
    nested = [name for name, dtype in piece.cells.schema.items() if dtype.is_nested() or dtype == pl.Binary]
    if nested and format_of(path) != "parquet":
        raise ImpuganError(f"Can't write {path}: only Parquet can hold the cells of {listing(nested)}.")
    return piece


def _try_writing(frame: pl.DataFrame, path: PathName) -> None:
    with tempfile.TemporaryDirectory() as folder, open(Path(folder, "trial"), "wb") as stream:
        load(str(path)).write([Piece(frame)], stream, str(path), None, False)


def write_table(frame: pl.DataFrame, path: PathName, like: TableFile | None = None) -> None:
    """Write a new table. `like` lends its dialect and labels."""
    write_pieces([Piece(frame)], path, like.origin if like else None)


def write_filled(table: TableFile, filled: pl.DataFrame | Sequence[pl.DataFrame], path: PathName) -> None:
    """Write one completion of `table.frame`, or the original and several stacked with `.imp` and `.id`."""
    is_long = not isinstance(filled, pl.DataFrame)
    completions = [filled] if isinstance(filled, pl.DataFrame) else list(filled)
    check_fits(table.origin, path, len(completions) if is_long else None)
    write_completions(table.origin, [(table, completions)], path, stacked=is_long)


def write_completions(
    origin: Origin,
    chunks: Iterable[tuple[TableFile, Sequence[pl.DataFrame]]],
    path: PathName,
    *,
    stacked: bool,
) -> None:
    """Write a file chunk by chunk. In the input's own format, observed cells go out as they came in."""
    as_stored = origin.format == format_of(path)
    if origin.format == "excel":
        as_stored = as_stored and not stacked and getattr(origin, "is_editable", False)
    if (origin.labelling.columns or origin.labelling.values) and format_of(path) not in ("sav", "dta"):
        notice(
            f"{path} can't hold the variable and value labels, and gets the codes. .sav and .dta keep them."
        )
    render = TableFile.as_stored if as_stored else TableFile.as_values
    pieces = (
        _stacked(chunks, render, path) if stacked else (render(chunk, filled) for chunk, [filled] in chunks)
    )
    write_pieces(pieces, path, origin, as_stored=as_stored)


def write_pieces(
    pieces: Iterable[Piece], path: PathName, origin: Origin | None = None, *, as_stored: bool = False
) -> None:
    format_of(path)
    with _opened(path) as stream:
        load(str(path)).write(
            (_holdable(piece, path) for piece in pieces), stream, str(path), origin, as_stored
        )


def _stacked(
    chunks: Iterable[tuple[TableFile, Sequence[pl.DataFrame]]],
    render: Callable[[TableFile, pl.DataFrame], Piece],
    path: PathName,
) -> Iterator[Piece]:
    """The original, then each completion in turn. Pieces wait on disk until their completion's turn comes."""
    with Spool(path) as cells, Spool(path) as masks:
        start = 1
        for chunk, completions in chunks:
            records = chunk.records_only()
            for number, completion in enumerate([chunk.frame, *completions]):
                piece = render(records, completion)
                cells.put(number, stack_labels(number, chunk.frame.height, start).hstack(piece.cells))
                masks.put(number, piece.filled)
            start += chunk.frame.height
        for number in cells.keys:
            yield from map(Piece, cells.get(number), masks.get(number))


@contextmanager
def _opened(path: PathName) -> Iterator[IO[bytes]]:
    if str(path) == "-":
        yield io.BufferedWriter(_StandardOutput())
        return
    with replacing(path) as temporary, temporary.open("wb") as stream:
        yield stream


class _StandardOutput(io.RawIOBase):
    """Standard output, which stays open when the writer closes its stream."""

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        size = sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()
        return size
