"""Fills a file a chunk at a time, with the result that filling it whole would give."""

from __future__ import annotations

import math
import os
import re
import threading
import warnings
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from impugan.errors import ImpuganWarning, notice
from impugan.files import CHUNK_CELLS, Origin, Spool, TableFile
from impugan.streaming import periods
from impugan.streaming.groups import group_codes
from impugan.streaming.sampling import POSITION

if TYPE_CHECKING:
    from impugan.imputer import ImpuGAN

# Recording warnings swaps a global, and a worker may run several tasks on threads.
_RECORDING = threading.Lock()


@dataclass(frozen=True)
class Batch:
    """Rows to fill together, with their positions in the whole table."""

    frame: pl.DataFrame
    positions: np.ndarray
    m: int


@dataclass(frozen=True)
class Filled:
    completions: list[pl.DataFrame]
    positions: np.ndarray
    notices: list[str]


Runner = Callable[["ImpuGAN", Iterable[Batch]], Iterator[Filled]]
Chunks = Iterator[tuple[TableFile, list[pl.DataFrame]]]


def fill_batch(imputer: ImpuGAN, batch: Batch) -> Filled:
    with _RECORDING, warnings.catch_warnings(record=True, action="always", category=ImpuganWarning) as caught:
        completions = list(imputer.impute(batch.frame, batch.m, first_row=batch.positions))
    notices = [str(warning.message) for warning in caught or () if warning.category is ImpuganWarning]
    return Filled(completions, batch.positions, notices)


def run_here(imputer: ImpuGAN, batches: Iterable[Batch]) -> Iterator[Filled]:
    return map(partial(fill_batch, imputer), batches)


def fill_chunks(
    imputer: ImpuGAN,
    origin: Origin,
    m: int = 1,
    *,
    run: Runner = run_here,
    chunk_cells: int = CHUNK_CELLS,
    beside: str | os.PathLike[str] = "-",
    progress: Callable[[float], None] = lambda share: None,
) -> Chunks:
    """Each chunk of the file with its `m` completions, in order. Anything that has to wait on disk does so
    in the folder of the file `beside`."""

    def fill(batches: Iterable[Batch]) -> Iterator[Filled]:
        done, repeats = 0, Counter[str]()
        for filled in run(imputer, batches):
            _pass_on(filled, repeats, is_whole=len(filled.positions) == origin.rows)
            done += len(filled.positions)
            progress(min(1, done / max(1, origin.rows)))
            yield filled

    chunk_cells //= math.ceil(m / 10)
    if imputer.spec_.time:
        return _by_series(imputer, origin, fill, m, chunk_cells, beside)
    return _in_order(origin, fill, m, chunk_cells)


def _pass_on(filled: Filled, repeats: Counter[str], *, is_whole: bool) -> None:
    """Give the notices of one batch. Those that recur with other counts or labels are given three times."""
    for text in filled.notices:
        kind = re.sub(r"(?<=: ).*|\b\d[\d,]*\b", "", text)
        repeats[kind] += 1
        if is_whole or not re.search(r"\b\d", text):
            notice(text)
        elif repeats[kind] <= 3:
            notice(f"Among {len(filled.positions):,} rows from row {filled.positions[0] + 1:,} on: {text}")


def _numbered(chunks: Iterable[TableFile]) -> Iterator[tuple[TableFile, np.ndarray]]:
    start = 0
    for chunk in chunks:
        yield chunk, np.arange(start, start := start + chunk.frame.height)


def _in_order(
    origin: Origin, fill: Callable[[Iterable[Batch]], Iterator[Filled]], m: int, chunk_cells: int
) -> Chunks:
    waiting: deque[TableFile] = deque()

    def batches() -> Iterator[Batch]:
        for chunk, positions in _numbered(origin.chunks(chunk_cells)):
            waiting.append(chunk)
            yield Batch(chunk.frame, positions, m)

    for filled in fill(batches()):
        yield waiting.popleft(), filled.completions


def _by_series(
    imputer: ImpuGAN,
    origin: Origin,
    fill: Callable[[Iterable[Batch]], Iterator[Filled]],
    m: int,
    chunk_cells: int,
    beside: str | os.PathLike[str],
) -> Chunks:
    """Deal whole series into batches, so that every gap has its neighbours, then restore the order."""
    batch_rows = max(1, chunk_cells // len(origin.codecs))
    count, group = max(1, math.ceil(origin.rows / batch_rows)), imputer.spec_.group
    with Spool(beside) as dealt, Spool(beside) as returned:
        ends: list[int] = []
        for chunk, positions in _numbered(origin.chunks(chunk_cells)):
            ends.append(chunk.frame.height + sum(ends[-1:]))
            _deal(
                dealt, _placed(chunk.frame, positions), (group_codes(chunk.frame, group) % count).to_numpy()
            )
        gathered = (
            rows for key in dealt.keys for rows in _in_periods(imputer, dealt, key, batch_rows, beside)
        )
        for filled in fill(Batch(rows.drop(POSITION), rows[POSITION].to_numpy(), m) for rows in gathered):
            homes = np.searchsorted(ends, filled.positions, side="right")
            for number, completion in enumerate(filled.completions):
                _deal(returned, _placed(completion, filled.positions), homes * m + number)
        for home, chunk in enumerate(origin.chunks(chunk_cells)):
            yield chunk, [_restored(returned.get(home * m + number), chunk) for number in range(m)]


def _in_periods(
    imputer: ImpuGAN, dealt: Spool, key: int, batch_rows: int, beside: str | os.PathLike[str]
) -> Iterator[pl.DataFrame]:
    """The series under `key` as one batch or, if they are too long for that, as one for each period."""
    count = round(dealt.rows[key] / batch_rows)
    if count < 2:
        yield pl.concat(dealt.get(key))
        return
    ends = periods.period_ends(
        (periods.marks_of(periods.times_of(imputer, rows)) for rows in dealt.get(key)), count
    )
    with Spool(beside) as by_period:
        for rows in dealt.get(key):
            _deal(by_period, rows, np.searchsorted(ends, periods.times_of(imputer, rows)))
        *earlier, final = by_period.keys
        carried: list[pl.DataFrame] = []
        for period in earlier:
            rows = pl.concat([*carried, *by_period.get(period)]).sort(POSITION)
            ready, needed = periods.cut(imputer, rows)
            carried = [rows.filter(needed)]
            if ready.any():
                yield rows.filter(ready)
        yield pl.concat([*carried, *by_period.get(final)]).sort(POSITION)


def _placed(frame: pl.DataFrame, positions: np.ndarray) -> pl.DataFrame:
    return frame.with_columns(pl.Series(POSITION, positions))


def _deal(spool: Spool, frame: pl.DataFrame, keys: np.ndarray) -> None:
    for (key,), rows in frame.group_by(pl.Series("\0key", keys)):
        spool.put(int(key), rows)


def _restored(pieces: Iterable[pl.DataFrame], chunk: TableFile) -> pl.DataFrame:
    if chunk.frame.is_empty():
        return chunk.frame
    return pl.concat(pieces, how="vertical_relaxed").unique(POSITION).sort(POSITION).drop(POSITION)
