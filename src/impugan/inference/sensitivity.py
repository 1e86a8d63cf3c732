"""What if the gaps aren't missing at random? Move the fills, and see whether a conclusion survives."""

from __future__ import annotations

import datetime as dt
import numbers
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from html import escape
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from impugan import frames
from impugan.encoding.matrix import encode
from impugan.errors import ImpuganError, notice, unknown
from impugan.inference.estimates import Estimates
from impugan.inference.pooling import Pooled
from impugan.schema.columns import Column

if TYPE_CHECKING:
    from impugan.imputer import Completions
    from impugan.imputer.filling import Filling

_DAY = 86_400
_HALVINGS = 8
_GOLDEN = (5**0.5 - 1) / 2


def shift_fills(
    draws: Completions,
    shift: Mapping[Any, Any] | None = None,
    scale: Mapping[Any, float] | None = None,
    *,
    rows: Any = None,
) -> Completions:
    """New completions in which each fill of the named columns is `fill * scale + shift`.

    `rows`, one boolean a row, limits the change, say to one arm of a trial. Dates shift by a timedelta or a
    number of days. In a column that can't hold the result, such as one of integers, fills are rounded up or
    down so that their mean moves by the amount asked. Bounds and rules still hold: a fill stops at its
    limit, and filled cells that rules tie to it, such as a formula's, follow it. No other cell changes.
    """
    shifted, held_back = _Mover(draws, rows).moved(shift or {}, scale or {})
    if held_back:
        notice(
            f"Bounds, rules or types stopped {held_back:.1%} of the shifted fills short of the amount asked."
        )
    return shifted


class _Mover:
    def __init__(self, draws: Completions, rows: Any) -> None:
        if (filling := getattr(draws, "filling", None)) is None:
            raise ImpuganError("Shifting needs the completions as `ImpuGAN.impute` returns them.")
        self.draws, self.schema = draws, filling.fitted.schema
        self.filling: Filling = filling
        height = filling.frame.height
        self.rows = np.ones(height, bool) if rows is None else np.asarray(rows)
        if self.rows.dtype != bool or self.rows.shape != (height,):
            raise ImpuganError(f"`rows` must be true or false for each of the {height:,} rows.")
        self.frames = [frames.to_polars(table) for table in draws]
        if frames.library(draws.original) == "numpy":
            self.frames = [frame.rename(dict(zip(frame.columns, self.schema.names))) for frame in self.frames]
        self.values = [encode(self.schema, frame) for frame in self.frames]

    def position(self, name: Any) -> int:
        position = self.schema.position(str(name))
        if self.schema.modelled[position].levels is not None:
            raise ImpuganError(f"Column {name!r} holds levels. Only numbers, dates and times can be shifted.")
        if not self.rows[self.filling.gaps.get(position, [])].any():
            raise ImpuganError(f"Column {name!r} has no filled cell to shift. Choose one with gaps.")
        return position

    def moved(self, shift: Mapping[Any, Any], scale: Mapping[Any, float]) -> tuple[Completions, float]:
        """The new completions, and the share of the fills that couldn't move all the way."""
        if not (isinstance(shift, Mapping) and isinstance(scale, Mapping) and (shift or scale)):
            raise ImpuganError('Say what to move, as in shift={"sbp": 5} or scale={"income": 1.2}.')
        changes = {}
        for name in (*shift, *scale):
            position = self.position(name)
            changes[position] = _amounts(
                self.schema.modelled[position], shift.get(name, 0), scale.get(name, 1)
            )
        tables, held_back = zip(*(self._move(number, changes) for number in range(len(self.draws))))
        moved = type(self.draws)(self.draws.original, tables, self.draws.unfilled, self.filling)
        return moved, float(np.mean(held_back))

    def _move(self, number: int, changes: Mapping[int, tuple[float, float]]) -> tuple[Any, float]:
        filling, values = self.filling, self.values[number].copy()
        limits: Any = filling.rows.limits
        wishes = []
        for position, (offset, factor) in changes.items():
            rows = filling.gaps[position]
            rows = rows[self.rows[rows] & ~np.isnan(values[rows, position])]
            wish, bounds = values[rows, position] * factor + offset, limits.declared(position, rows)
            step, least, most = self._capacity(position)
            low, high = np.maximum(bounds.low, least), np.minimum(bounds.high, most)
            if step:
                dither = (np.arange(len(rows)) + number * len(rows) + 0.5) * _GOLDEN % 1
                wish = np.floor(np.round(wish / step, 6) + dither) * step
                low, high = np.ceil(low / step - 1e-9) * step, np.floor(high / step + 1e-9) * step
            values[rows, position] = wish.clip(low, high)
            wishes.append((rows, position, wish))
        values = limits.nearest(values, np.flatnonzero(self.rows), first=tuple(changes))
        short = [~np.isclose(values[rows, position], wish, 1e-12, 0) for rows, position, wish in wishes]
        return self._patched(number, values), np.concatenate(short).mean() if any(map(len, short)) else 0.0

    def _patched(self, number: int, values: np.ndarray) -> Any:
        frame, fills = self.frames[number], {}
        for position, rows in self.filling.gaps.items():
            column, before = self.schema.modelled[position], self.values[number][rows, position]
            rows = rows[~np.isclose(values[rows, position], before, 0, 0, equal_nan=True)]
            if len(rows):
                fills[column.name] = rows, column.decode(values[rows, position], frame[column.name].dtype)
        return frames.patch(self.draws[number], frame, fills)

    def _capacity(self, position: int) -> tuple[float, float, float]:
        """The spacing and the range of the values that the column's type can hold."""
        column = self.schema.modelled[position]
        cells = self.frames[0][column.name]
        if cells.dtype.is_integer():
            return 1.0, float(cells.lower_bound()[0]), float(cells.upper_bound()[0])
        return 0.0 if cells.dtype.is_float() else column.step, -np.inf, np.inf


def _amounts(column: Column, shift: Any, scale: Any) -> tuple[float, float]:
    is_time = column.kind == "datetime"
    if is_time and isinstance(shift, dt.timedelta | np.timedelta64):
        shift = pd.Timedelta(shift) / pd.Timedelta(days=1)
    if not all(isinstance(amount, numbers.Real) and np.isfinite(float(amount)) for amount in (shift, scale)):
        raise ImpuganError(f"The shift and scale of {column.name!r} must be finite numbers.")
    if is_time and scale != 1:
        raise ImpuganError(f"Column {column.name!r} holds dates or times. Shift it instead of scaling it.")
    return float(shift) * (_DAY if is_time else 1), float(scale)


@dataclass(frozen=True, repr=False)
class TippingPoint:
    """`point` is the least shift or scale that changes the conclusion, or None if none tried does.

    `table` has the term's pooled result and its `conclusion` for each amount on the grid.
    """

    point: float | None
    table: pd.DataFrame
    summary: str

    def __repr__(self) -> str:
        return f"{self.summary}\n{self.table.to_string(float_format='{:.4g}'.format)}"

    def _repr_html_(self) -> str:
        return f"<p>{escape(self.summary)}</p>{self.table.to_html(float_format='{:.4g}'.format)}"


def tipping_point(
    draws: Completions,
    analysis: Callable[[Any], Any],
    term: Any,
    column: Any,
    shifts: Iterable[float] | None = None,
    *,
    scales: Iterable[float] | None = None,
    rows: Any = None,
    null: float = 0.0,
    level: float = 0.95,
) -> TippingPoint:
    """How far the fills of `column` must move before the conclusion about `term` changes.

    The conclusion is whether the term's pooled interval lies above `null`, below it, or includes it. It is
    found for each of `shifts` (by default up to three standard deviations either way) or of `scales`, and the
    change nearest to no move at all is then narrowed down by halving. `rows` is as in `shift_fills`.
    """
    if shifts is not None and scales is not None:
        raise ImpuganError("Give `shifts` or `scales`, not both.")
    mover = _Mover(draws, rows)
    position = mover.position(column)
    kind, origin = ("shift", 0.0) if scales is None else ("scale", 1.0)
    if shifts is None and scales is None:
        spread = np.nanstd(mover.values[0][:, position]) / _amounts(mover.schema.modelled[position], 1, 1)[0]
        shifts = float(f"{spread / 2:.1g}") * np.arange(-6, 7)

    def result(amount: float) -> dict[str, Any]:
        change = {column: amount}
        moved, held_back = mover.moved(change, {}) if scales is None else mover.moved({}, change)
        table = Pooled([Estimates.of(analysis(table)) for table in moved], level=level).table
        if term not in table.index:
            raise unknown("term", term, table.index)
        line = table.loc[term]
        if np.isnan(line["std_error"]):
            raise ImpuganError(
                f"At a {kind} of {amount:g}, some fits have no estimate of {term!r}. Try less."
            )
        side = "above" if line["ci_low"] > null else "below" if line["ci_high"] < null else "includes"
        return {**line, "held_back": held_back, "conclusion": f"{side} {null:g}"}

    grid = sorted({origin, *map(float, shifts if scales is None else scales)})  # type: ignore[arg-type]
    table = pd.DataFrame([result(amount) for amount in grid], pd.Index(grid, name=kind))
    start = table.loc[origin, "conclusion"]
    points = []
    for outwards in (grid[grid.index(origin) :], grid[grid.index(origin) :: -1]):
        changed = (pair for pair in pairwise(outwards) if table.loc[pair[1], "conclusion"] != start)
        if bracket := next(changed, None):
            points.append(_narrowed(lambda amount: result(amount)["conclusion"] != start, *bracket))
    point = min(points, key=lambda amount: abs(amount - origin), default=None)
    outcome = (
        f"No {kind} of the fills of {column!r} tried, from {grid[0]:g} to {grid[-1]:g}, changes that"
        if point is None
        else f"That changes at a {kind} of {point:.3g} in the fills of {column!r}"
    )
    verb = "" if start.startswith("includes") else "lies "
    return TippingPoint(point, table, f"The {100 * level:g}% interval of {term!r} {verb}{start}. {outcome}.")


def _narrowed(has_changed: Callable[[float], bool], before: float, after: float) -> float:
    for _ in range(_HALVINGS):
        middle = (before + after) / 2
        before, after = (before, middle) if has_changed(middle) else (middle, after)
    return after
