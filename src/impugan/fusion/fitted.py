"""The models of a fusion: how they are fitted, fill a table in stages, and are saved."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from impugan import archive
from impugan.errors import ImpuganError, listing, notice
from impugan.fusion.assembly import Assembly
from impugan.fusion.part import HIDDEN, WEIGHT, Part, limit_of
from impugan.fusion.plan import Plan
from impugan.fusion.totals import Totals
from impugan.imputer import ImpuGAN
from impugan.model.generator import Progress
from impugan.schema import quantities
from impugan.spec import ColumnSpec, Spec

_ENOUGH_STEPS = 20


@dataclass(frozen=True)
class Models:
    """One imputer for the fused table, and one for each feed that is joined by time to unordered rows.

    `columns` are those of the fused table, `lookups` those of each looked-up source, and `even` those
    whose totals are split evenly because no source shows how they vary from step to step.
    """

    plan: Plan
    imputer: ImpuGAN
    feeds: dict[str, ImpuGAN]
    columns: list[str]
    lookups: dict[str, list[str]]
    even: list[str]

    @classmethod
    def fit(cls, assembly: Assembly, arguments: Mapping[str, Any], progress: Progress | None) -> Models:
        plan, table = assembly.plan, assembly.table
        if bare := [name for name in assembly.cells.limits if not table[name].count()]:
            raise ImpuganError(
                f"No source has exact values of {listing(bare)}, so there is no finer scale to refine to. "
                "Add a source that has them, or leave the labels as they are."
            )
        even = [name for name in assembly.cells.totals if table[name].count() < _ENOUGH_STEPS]
        if even:
            notice(
                f"No source shows how {listing(even)} varies from step to step, so each total is split evenly."
            )
        frame = _model_frame(assembly, even)
        spec = _model_spec(assembly, frame)
        frame = frame.drop(name for name in assembly.unmodelled() if name not in {*spec.key, *spec.columns})
        imputer = ImpuGAN(**spec.to_mapping(), **arguments)
        imputer.fit(frame, within=_within(assembly.cells.limits), progress=progress)
        timed = [
            part for part in assembly.layout.lookups if part.source.tolerance is not None and not spec.time
        ]
        feeds = {
            part.name: _fit_feed(part, assembly, imputer, arguments) for part in timed if len(part.frame)
        }
        formulas = [name for name in spec.columns if name not in table and not name.startswith(HIDDEN)]
        columns = [*table.columns[:-1], *formulas, plan.source_column]
        by_key = [part for part in assembly.layout.lookups if not (plan.every and part.has([str(plan.time)]))]
        return cls(plan, imputer, feeds, columns, {part.name: part.columns for part in by_key}, even)

    def completed(self, assembly: Assembly, number: int | None) -> tuple[pl.DataFrame, dict[str, str]]:
        """Completion `number`, or by default the first with its notices and the reasons for any gaps left."""
        frame = _model_frame(assembly, self.even)
        frame = frame.with_columns(
            pl.lit(None).alias(name) for name in self.imputer.schema_.names if name not in frame
        )
        frame = frame.select(self.imputer.schema_.names)
        within = _within({name: limits for name, limits in assembly.cells.limits.items() if name in frame})
        for part in assembly.layout.lookups:
            if part.name in self.feeds:
                frame = self._from_feed(frame, assembly, part, number)
            frame = self._once_per_unit(frame, assembly, part, within, number)
        frame = self._adding_up(frame, assembly, within, number)
        if number is None:
            completions = self.imputer.impute(frame, 1, within=within)
            return self._output(completions[0], assembly, completions.unfilled)
        return self._output(self.imputer.draw(frame, number, within=within), assembly, {})

    def _from_feed(
        self, frame: pl.DataFrame, assembly: Assembly, part: Part, number: int | None
    ) -> pl.DataFrame:
        """Fill a feed along its own times, with those that rows asked for in vain, and hand the rows its values."""
        imputer = self.feeds[part.name]
        names = [name for name in imputer.schema_.names if name in part.columns]
        drawn = imputer.draw(part.frame.select(names), number, within=_feed_limits(part, names))
        values = drawn.drop(assembly.layout.join_columns(part, self.plan))
        return _fill(frame, values[assembly.layout.positions[part.name]])

    def _once_per_unit(
        self,
        frame: pl.DataFrame,
        assembly: Assembly,
        part: Part,
        within: dict[str, pl.Series],
        number: int | None,
    ) -> pl.DataFrame:
        """Fill the fullest row of each plane or household, and copy what describes the unit to its other rows."""
        modelled = {column.name for column in self.imputer.schema_.modelled}
        names = [
            n
            for n in part.columns
            if n in modelled and n not in assembly.layout.join_columns(part, self.plan)
        ]
        if not any(frame[name].has_nulls() for name in names):
            return frame
        rows = frame.select(
            unit=assembly.layout.positions[part.name],
            gaps=pl.sum_horizontal(pl.all().is_null()),
            needy=pl.any_horizontal(frame[name].is_null() for name in names),
        ).with_row_index("row")
        rows = rows.filter(pl.col("unit").is_not_null(), pl.col("needy").any().over("unit"))
        chosen = rows.sort("needy", "gaps", "row").unique("unit", keep="first", maintain_order=True)
        if chosen.is_empty():
            return frame
        picked = chosen["row"]
        if (
            self.imputer.spec_.time or self.imputer.spec_.group
        ):  # a row's neighbours are part of what it knows
            drawn = self.imputer.draw(frame, number, within=within)[picked]
        else:
            limits = {name: series.gather(picked) for name, series in within.items()}
            drawn = self.imputer.draw(frame[picked], number, within=limits, first_row=picked.to_numpy())
        units = assembly.layout.positions[part.name]
        order = units.replace_strict(chosen["unit"], range(len(chosen)), default=None, return_dtype=pl.UInt32)
        return _fill(frame, drawn[names][order])

    def _adding_up(
        self, frame: pl.DataFrame, assembly: Assembly, within: dict[str, pl.Series], number: int | None
    ) -> pl.DataFrame:
        names = [name for name in assembly.cells.totals if name not in self.even and name in frame]
        drawn = self.imputer.draw(frame, number, within=within) if names else frame
        for name in names:
            column = self.imputer.schema_[name]
            totals = Totals(assembly, name, column.low)
            if number is None:
                totals.report_misfits()
            frame = frame.with_columns(pl.coalesce(totals.split(drawn[name], column.step), frame[name]))
        return frame

    def _output(
        self, filled: pl.DataFrame, assembly: Assembly, reasons: Mapping[str, str]
    ) -> tuple[pl.DataFrame, dict[str, str]]:
        table, layout = assembly.table, assembly.layout
        as_given = {name for part in layout.lookups for name in layout.join_columns(part, self.plan)}
        as_given.add(self.plan.source_column)
        columns = [
            filled[name] if name in filled and name not in as_given else table.get_column(name, default=None)
            for name in dict.fromkeys([*self.columns, *table.columns])
        ]
        output = pl.DataFrame([series for series in columns if series is not None])
        default = "keys, weights, identifiers and columns that the model lacks are never filled"
        return output, {
            series.name: reasons.get(series.name, default) for series in output if series.has_nulls()
        }

    def save(self, path: str | os.PathLike[str]) -> None:
        config = {
            "plan": self.plan.to_mapping(),
            "columns": self.columns,
            "lookups": self.lookups,
            "even": self.even,
        }
        states = [imputer.state() for imputer in (self.imputer, *self.feeds.values())]
        arrays = {
            k: v for i, (_, own) in enumerate(states) for k, v in archive.nest(f"model{i}", own).items()
        }
        archive.write(
            path, "fusion", config | {"feeds": list(self.feeds), "models": [c for c, _ in states]}, arrays
        )

    @classmethod
    def load(cls, path: str | os.PathLike[str], device: str) -> Models:
        config, arrays = archive.read(path, "fusion")
        imputer, *feeds = (
            ImpuGAN.from_state(state, archive.unnest(f"model{number}", arrays), device)
            for number, state in enumerate(config["models"])
        )
        rest = config["columns"], config["lookups"], config["even"]
        return cls(Plan.from_mapping(config["plan"]), imputer, dict(zip(config["feeds"], feeds)), *rest)


def _fill(frame: pl.DataFrame, values: pl.DataFrame) -> pl.DataFrame:
    return frame.with_columns(
        pl.coalesce(frame[series.name], series) for series in values if series.name in frame
    )


def _model_frame(assembly: Assembly, even: list[str]) -> pl.DataFrame:
    """The table as the model sees it: one source a row, and what weights, totals and formulas add."""
    plan, frame = assembly.plan, assembly.table
    if not plan.every:
        frame = frame.with_columns(assembly.layout.source_names(first_only=True).alias(plan.source_column))
    elif plan.source_column not in plan.key:
        frame = frame.drop(plan.source_column)  # on a grid it only tells which feeds were down
    if not plan.spec.weights and (weights := assembly.training_weights()) is not None:
        frame = frame.with_columns(weights)
    for name, given in assembly.cells.totals.items():
        if name in even:
            frame = frame.with_columns(Totals(assembly, name).split(None, frame[name].dtype.is_integer()))
        else:
            frame = frame.with_columns(
                given.struct["per_step"].alias(f"{HIDDEN}mean of {name} over its period")
            )
    formulas = [name for name, column in plan.spec.columns.items() if column.formula and name not in frame]
    return frame.with_columns(pl.lit(None, pl.Float64).alias(name) for name in formulas)


def _model_spec(assembly: Assembly, frame: pl.DataFrame) -> Spec:
    spec = assembly.plan.spec
    # Codes were cleared before units were converted; afterwards the same number is a real value.
    columns = {
        name: replace(c, missing=None if c.missing is None else ()) for name, c in spec.columns.items()
    }
    kinds = {
        name: "category"
        for name, limits in assembly.cells.limits.items()
        if _skips_values(frame[name], limits)
    }
    for part in assembly.layout.parts:
        for old, column in part.file.spec.columns.items() if part.file else ():
            name = part.source.rename.get(old, old)
            if column.kind and name in frame and name not in {*part.source.units, *part.source.bands}:
                kinds.setdefault(name, column.kind)
    kinds |= {name: "text" for name in assembly.unmodelled() if name in columns or _in_expression(name, spec)}
    kinds |= {WEIGHT: "text"} if WEIGHT in frame else {}
    for name, kind in kinds.items():
        declared = columns.get(name, ColumnSpec())
        columns[name] = declared if declared.kind or declared.levels else replace(declared, kind=kind)
    source = spec.source if spec.source in frame and not assembly.plan.every else None
    return replace(spec, columns=columns, source=source, weights=WEIGHT if WEIGHT in frame else spec.weights)


def _skips_values(values: pl.Series, limits: pl.Series) -> bool:
    """Whether a merged level such as [1, 3] leaves out a value between its ends, so that it is no range."""
    seen = np.unique(quantities.to_numbers(values))
    for levels in limits.struct["levels"].drop_nulls().unique():
        members = quantities.to_numbers(levels)
        if np.setdiff1d(seen[(seen > members.min()) & (seen < members.max())], members).size:
            return True
    return False


def _in_expression(name: str, spec: Spec) -> bool:
    """Whether a rule, formula or condition may tie this column to others."""
    own = spec.column(name)
    texts = [*spec.rules, *(text for c in spec.columns.values() for text in (c.formula, c.applies) if text)]
    mention = re.compile(rf"(?<!\w){re.escape(name)}(?!\w)", re.IGNORECASE)
    return bool(own.formula or own.applies) or any(map(mention.search, texts))


def _within(limits: Mapping[str, pl.Series]) -> dict[str, pl.Series]:
    """Limits as the imputer takes them: lists of levels where all are lists, and ranges otherwise."""
    return {
        name: levels if (levels := series.struct["levels"]).count() == series.count() else series
        for name, series in limits.items()
    }


def _feed_limits(part: Part, names: list[str]) -> dict[str, pl.Series]:
    exact = [name for name in names if limit_of(name) in part.frame and part.frame[name].count()]
    return _within({name: part.frame[limit_of(name)] for name in exact})


def _fit_feed(part: Part, assembly: Assembly, main: ImpuGAN, arguments: Mapping[str, Any]) -> ImpuGAN:
    """Columns that a rule ties to others are left to the main model, which can enforce it."""
    *group, time = assembly.layout.join_columns(part, assembly.plan)
    modelled = [
        column.name for column in main.schema_.modelled if not _in_expression(column.name, main.spec_)
    ]
    names = list(dict.fromkeys([*group, time, *(name for name in part.columns if name in modelled)]))
    columns = {name: main.spec_.column(name).to_mapping() for name in names if name not in (*group, time)}
    past_only = part.source.direction == "backward"
    imputer = ImpuGAN(time=time, group=group, past_only=past_only, columns=columns, **arguments)
    return imputer.fit(part.frame[names], within=_feed_limits(part, names))
