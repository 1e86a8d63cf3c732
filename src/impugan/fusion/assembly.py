"""Stack and join the harmonised sources into one table with gaps."""

from __future__ import annotations

from dataclasses import dataclass, replace

import polars as pl

from impugan.errors import ImpuganError, unknown
from impugan.fusion.cells import Cells, merge_cells
from impugan.fusion.compare import compare
from impugan.fusion.grid import on_grid
from impugan.fusion.harmonise import harmonise
from impugan.fusion.layout import Layout
from impugan.fusion.part import WEIGHT, Part, unify
from impugan.fusion.plan import Plan
from impugan.schema.inference import infer_schema
from impugan.spec import Spec

_FEW_VALUES = 20


@dataclass(frozen=True)
class Assembly:
    """The fused table before filling. `plan` also holds what the data settled, such as a feed's period."""

    plan: Plan
    layout: Layout
    cells: Cells
    differences: pl.DataFrame

    @property
    def table(self) -> pl.DataFrame:
        return self.cells.values

    def training_weights(self) -> pl.Series | None:
        """Each row's weight in the first of its sources that has weights, or 1."""
        weighted = [self.layout.gather(part, WEIGHT) for part in self.layout.own if WEIGHT in part.frame]
        return pl.select(pl.coalesce(*weighted, 1.0).alias(WEIGHT)).to_series() if weighted else None

    def unmodelled(self) -> list[str]:
        """Weights, keys and identifiers. Joining repeats them, after which they would pass for levels."""
        parts, plan = self.layout.parts, self.plan
        keys = [name for part in self.layout.lookups if not plan.every for name in part.source.key]
        names = [name for name in keys if name != plan.time and self.table[name].n_unique() > _FEW_VALUES]
        names += [*plan.spec.key, *_weights(parts), *_identifiers(parts)]
        declared = {*plan.spec.time, *plan.spec.group, plan.spec.weights, plan.source_column}
        return [name for name in names if name not in declared and plan.spec.column(name).kind is None]


def assemble(plan: Plan, compared: bool = True) -> Assembly:
    """Read, harmonise and combine the plan's sources. A new batch for a fitted fusion isn't `compared`."""
    parts = [harmonise(source, plan) for source in plan.sources.values()]
    if plan.source_column in (*plan.key, *plan.spec.group):
        parts = [part.with_columns(pl.lit(part.name).alias(plan.source_column)) for part in parts]
    keys = {*plan.key, *(name for part in parts for name in part.source.key), *filter(None, [plan.time])}
    parts, steps, removed = unify(parts, keys), None, {}
    if plan.every:
        parts, steps, removed = _with_feeds_on_grid(parts, plan)
    names = list(dict.fromkeys(name for part in parts for name in part.columns))
    if compared:
        _check_names(plan, names)
    skipped = {*keys, *_weights(parts), *_identifiers(parts), plan.spec.weights} if compared else set(names)
    differences = compare(parts, [name for name in names if name not in skipped], plan)
    layout = Layout.of(unify(parts, names), plan, steps, removed)
    return Assembly(_settled(plan, layout), layout, merge_cells(layout, plan), differences)


def _with_feeds_on_grid(parts: list[Part], plan: Plan) -> tuple[list[Part], pl.DataFrame, dict[str, int]]:
    time = str(plan.time)
    for part in parts:
        if not part.has([time]) and not part.source.key:
            raise unknown(
                "column", time, part.columns, f"{part.source.label}, which needs a `time` or a `key`"
            )
    feeds = [part for part in parts if part.has([time])]
    if not feeds:
        raise ImpuganError(f"No source has the column {time!r}, so there is nothing to put on a grid.")
    steps, stepped, removed = on_grid(feeds, plan)
    by_name = {part.name: part for part in stepped}
    return [by_name.get(part.name, part) for part in parts], steps, removed


def _check_names(plan: Plan, names: list[str]) -> None:
    by_column = plan.priority if isinstance(plan.priority, dict) else ()
    for setting, declared in (
        ("units", plan.units),
        ("comparable", plan.comparable),
        ("priority", by_column),
    ):
        for name in declared:
            if name not in names:
                raise unknown("column", name, names, repr(setting))
    plan.spec.check_names(
        [*names, plan.source_column, *(n for n, c in plan.spec.columns.items() if c.formula)]
    )


def _weights(parts: list[Part]) -> list[str]:
    return [part.source.weights for part in parts if part.source.weights]


def _identifiers(parts: list[Part]) -> list[str]:
    """Columns with many values that each source, taken alone, would carry through as identifiers or text."""
    verdicts: dict[str, bool] = {}
    for part in parts:
        frame = part.frame.select(name for name in part.columns if part.frame[name].count())
        candidates = [
            s.name for s in frame if s.n_unique() > max(_FEW_VALUES, s.count() / 2) and not s.dtype.is_float()
        ]
        carried = {
            column.name for column in infer_schema(frame.select(candidates), Spec()).columns if column.reason
        }
        verdicts |= {name: verdicts.get(name, True) and name in carried for name in frame.columns}
    return [name for name, is_identifier in verdicts.items() if is_identifier]


def _settled(plan: Plan, layout: Layout) -> Plan:
    """The plan without its data, and with what was worked out, so that later batches are treated alike."""
    sources = {name: replace(source, data=None) for name, source in plan.sources.items()}
    for part in layout.parts:
        settled = {"period": part.source.period} if plan.every else {"key": part.source.key}
        sources[part.name] = replace(sources[part.name], **settled)
    return replace(
        plan, sources=sources, spec=replace(plan.spec, key=() if plan.every else tuple(layout.key))
    )
