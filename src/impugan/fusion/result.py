"""`fuse`, and the fusion that it returns."""

from __future__ import annotations

import os
from dataclasses import replace
from functools import cached_property
from html import escape
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

from impugan import frames
from impugan.errors import ImpuganError, listing, notice, unknown
from impugan.fusion import bounds
from impugan.fusion.assembly import Assembly, assemble
from impugan.fusion.fitted import Models
from impugan.fusion.native import as_native
from impugan.fusion.part import HIDDEN
from impugan.fusion.plan import FILLED, Plan, named_sources
from impugan.fusion.source import Source
from impugan.imputer import Completions, ImpuGAN
from impugan.model.generator import Progress
from impugan.schema.quantities import to_numbers

_MODEL_KEYS = ("method", "fill", "effort", "settings", "device", "random_state")


def fuse(sources: Any, *, progress: Progress | None = None, **settings: Any) -> Fusion:
    """Combine sources into one table, and fill what each of them lacks.

    Parameters
    ----------
    sources : list or mapping
        `Source` objects, frames or paths. They are stacked by column name, unless a `key` joins them.
    key : column names
        Rows of different sources with the same key describe one unit, and become one row.
    priority : list of source names, or such lists by column
        Whom to believe where sources disagree. Without it, a disagreement is an error.
    units : mapping
        The fused table's unit for a column. By default, that of the first source that names one.
    comparable : column names
        Columns whose sources differ for real, although it looks like another unit or coding.
    every, timezone : str
        With `time`, put feeds on a grid of such steps, as in "1h"; and the zone of the fused times.
    source : str
        The name of the column that says where each row came from, "source" by default.
    **settings
        Any other argument of `ImpuGAN`, such as `columns`, `rules`, `effort` and `random_state`.

    Examples
    --------
    >>> from impugan.examples import cohort
    >>> people = cohort(200, gaps=False)
    >>> a, b = people[:100].drop(columns="chol"), people[100:].drop(columns="height")
    >>> fusion = fuse({"a": a, "b": b}, effort="fast", random_state=0)
    >>> fusion.never_together[["first", "second"]].values.tolist()
    [['height', 'chol']]
    """
    arguments = {key: settings.pop(key) for key in _MODEL_KEYS if key in settings}
    plan = Plan.declared(sources, settings)
    assembly = assemble(plan)
    if not assembly.table.height:
        raise ImpuganError("The sources have no rows, so there is nothing to learn from. Check any `where`.")
    fusion = Fusion(Models.fit(assembly, arguments, progress), assembly, _library(plan))
    fusion._notice_assumptions()
    return fusion


def _library(plan: Plan) -> str:
    """Files and arrays give pandas frames."""
    library = frames.library(next(iter(plan.sources.values())).data)
    return "pandas" if library == "numpy" else library


class Fusion:
    """A fused table, what is known about it, and the fitted models that can fuse further batches.

    Every table here is of the first source's kind: pandas, Polars or Arrow.
    """

    def __init__(self, models: Models, assembly: Assembly | None = None, library: str = "pandas") -> None:
        self._models, self._assembly, self._library = models, assembly, library
        self._first = models.completed(assembly, None) if assembly else None

    @property
    def assembly(self) -> Assembly:
        """The sources combined but not filled, in Polars."""
        if self._assembly is None:
            raise ImpuganError("A saved fusion holds no rows. Give it sources with .apply(sources).")
        return self._assembly

    @property
    def imputer(self) -> ImpuGAN:
        return self._models.imputer

    @cached_property
    def table(self) -> Any:
        """One completion, with a column that names each row's sources."""
        return self._native(self.completion(0))

    @property
    def unfilled(self) -> dict[str, str]:
        """The columns that still have gaps, with the reasons."""
        return dict(self._first[1]) if self._first else {}

    def completion(self, number: int) -> pl.DataFrame:
        """One completion in Polars. Number 0 is `table`."""
        return (
            self._first[0] if self._first and not number else self._models.completed(self.assembly, number)[0]
        )

    def impute(self, m: int = 5) -> Completions:
        """`m` completions, for `pool`. They can't show doubt about the pairs in `never_together`."""
        check_draws(m, self.imputer.fill)
        tables = [self._native(self.completion(number)) for number in range(m)]
        return Completions(self._native(self.observed()), tables, self.unfilled)

    def observed(self) -> pl.DataFrame:
        """The table before filling, in Polars."""
        table = self.assembly.table
        return pl.DataFrame([table.get_column(s.name, default=s.clear(len(s))) for s in self.completion(0)])

    def cell_origins(self) -> pl.DataFrame:
        """`origins` in Polars."""
        given, columns = self.assembly.cells.origins, []
        for series in self.completion(0).drop(self.assembly.plan.source_column):
            origin = given.get_column(
                series.name, default=pl.Series(dtype=given.dtypes[0]).clear(len(series))
            )
            columns.append(pl.when(series.is_not_null()).then(origin.fill_null(FILLED)).alias(series.name))
        return pl.select(columns)

    @property
    def origins(self) -> Any:
        """For each cell of `table`, the name of the source that gave it, "filled", or a gap if it is empty."""
        return self._native(self.cell_origins().cast(pl.String), typed=False)

    @property
    def sources(self) -> Any:
        """For each source: its rows, how it was combined, and how many rows repeated a key or found no match."""
        layout, plan = self.assembly.layout, self.assembly.plan
        rows = []
        for part in layout.parts:
            key = (
                layout.join_columns(part, plan)
                if part in layout.lookups
                else layout.key * part.has(layout.key)
            )
            how = "looked up" if part in layout.lookups else "on the grid" if plan.every else "joined"
            unmatched = layout.unmatched.filter(pl.col("source") == part.name)["row"].n_unique()
            counts = (
                layout.sizes[part.name],
                len(part.columns),
                layout.duplicates.get(part.name, 0),
                unmatched,
            )
            rows.append((part.name, f"{how} by {', '.join(key)}" if key else "stacked", *counts))
        names = ["source", "combined", "rows", "columns", "duplicates", "unmatched"]
        return self._native(pl.DataFrame(rows, schema=names, orient="row"), typed=False)

    @property
    def coverage(self) -> Any:
        """For each column, the `cells` of each `origin`: a source, "filled", or a gap for those left empty.

        `refined` counts the filled cells that a band, a merged level or a partial sum narrowed.
        """
        limits, rows = self.assembly.cells.limits, []
        for series in self.cell_origins():
            for origin, cells in (
                series.alias("origin").value_counts().sort("origin", nulls_last=True).iter_rows()
            ):
                refined = limits[series.name].count() if origin == FILLED and series.name in limits else 0
                rows.append((series.name, origin, cells, refined))
        schema = {"column": pl.String, "origin": pl.String, "cells": pl.Int64, "refined": pl.Int64}
        return self._native(pl.DataFrame(rows, schema=schema, orient="row"), typed=False)

    @property
    def differences(self) -> Any:
        """Each shared column in each source. `distance` from the reference source runs from 0 to 1."""
        return self._native(self.assembly.differences, typed=False)

    @property
    def conflicts(self) -> Any:
        """For each column and two sources, the `cells` on which they disagree, of those `compared`."""
        return self._native(self.assembly.cells.conflicts, typed=False)

    @property
    def unmatched(self) -> Any:
        """Each `row` of a `source` (from 0) with no match in what it `lacks`, and whether it was `kept`."""
        return self._native(self.assembly.layout.unmatched, typed=False)

    @property
    def never_together(self) -> Any:
        """The pairs of columns that no row has both of. They are drawn as independent, `given` these columns."""
        return self._native(self._pairs, typed=False)

    @cached_property
    def bounds(self) -> Any:
        """For those pairs, the range of each correlation or joint share that the data allow."""
        assembly, columns = self.assembly, self.imputer.schema_.modelled
        declared = assembly.plan.spec.weights
        weights = assembly.table[declared] if declared else assembly.training_weights()
        table, seen = self.completion(0), self._seen
        relative = np.ones(len(table)) if weights is None else to_numbers(weights)
        return self._native(bounds.link_bounds(self._pairs, columns, table, seen, relative), typed=False)

    @cached_property
    def _seen(self) -> pl.DataFrame:
        cells, modelled = self.assembly.cells, {column.name for column in self.imputer.schema_.modelled}
        names = [name for name in cells.origins.columns if name in modelled and not name.startswith(HIDDEN)]
        return pl.DataFrame(
            {
                name: cells.values[name].is_not_null()
                | cells.limits.get(name, cells.totals.get(name, cells.values[name])).is_not_null()
                for name in names
            }
        )

    @cached_property
    def _pairs(self) -> pl.DataFrame:
        if not self._seen.width:
            return pl.DataFrame(schema=bounds.PAIRS)
        formulas = [name for name, column in self.assembly.plan.spec.columns.items() if column.formula]
        return bounds.never_together(self._seen, formulas)

    def _notice_assumptions(self) -> None:
        if len(pairs := self._pairs):
            named = listing((f"{first} with {second}" for first, second, _ in pairs.iter_rows()), 6)
            shared = "the columns their sources share" if pairs["given"].list.len().sum() else "nothing"
            notice(
                f"No row has {named}. Each pair is filled as if independent given {shared}, which the data "
                "can't confirm. See the bounds for what they allow; a source with both would settle it."
            )

    def apply(self, sources: Any) -> Fusion:
        """Fuse new batches of some of the same sources, given by name, with no more training."""
        plan, given = self._models.plan, named_sources(sources)
        for name in given.keys() - plan.sources.keys():
            raise unknown("source", name, plan.sources, "this fusion")
        batch = {}
        for name, source in plan.sources.items():
            if name in given:
                batch[name] = replace(source, data=given[name].data, file=given[name].file or source.file)
            elif name in self._models.lookups:  # with no rows, it still says which rows must be filled alike
                empty = pl.DataFrame(schema=dict.fromkeys(self._models.lookups[name], pl.Null))
                batch[name] = Source(
                    empty, name, key=source.key, tolerance=source.tolerance, direction=source.direction
                )
        library = _library(replace(plan, sources=given))
        return Fusion(self._models, assemble(replace(plan, sources=batch), compared=False), library)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the settings and the models to one file. It holds no row of any source."""
        self._models.save(path)

    @classmethod
    def load(cls, path: str | os.PathLike[str], device: str = "auto", **changes: Any) -> Fusion:
        """A saved fusion, with another `fill` or `random_state` if given. It has no table until it is applied."""
        for name in changes.keys() - {"fill", "random_state"}:
            raise unknown("setting", name, ["device", "fill", "random_state"])
        models = Models.load(path, device)
        for imputer in (models.imputer, *models.feeds.values()):
            imputer.set_params(**changes)
        return cls(models)

    def _native(self, frame: pl.DataFrame, typed: bool = True) -> Any:
        return as_native(frame, self._library, self.assembly.layout.parts if typed else ())

    def __repr__(self) -> str:
        if self._assembly is None:
            return f"<fitted fusion of {listing(self._models.plan.sources)}>"
        rows, columns = self.completion(0).shape
        filled = sum(int((series == FILLED).sum()) for series in self.cell_origins())
        return (
            f"<fusion of {len(self.assembly.plan.sources)} sources: {rows:,} rows, {columns:,} columns, "
            f"{filled:,} cells filled, {len(self._pairs):,} pairs of columns never observed together>"
        )

    def _repr_html_(self) -> str:
        page = [f"<p>{escape(repr(self)[1:-1])}</p>"]
        if self._assembly is not None:
            sections = {
                "Sources": self.sources,
                "Conflicts": self.conflicts,
                "Never observed together": self._pairs.with_columns(pl.col("given").list.join(", ")),
                "First rows": self.completion(0).head(5),
            }
            for title, table in sections.items():
                shown: pd.DataFrame = frames.to_polars(table).to_pandas()
                page += [f"<h4>{title}</h4>", shown.to_html(index=False, max_rows=20, max_cols=30)] * bool(
                    len(shown)
                )
        return "".join(page)


def check_draws(m: Any, fill: str) -> None:
    if not isinstance(m, int | np.integer) or m < 1:
        raise ImpuganError(f"`m` must be a whole number, 1 or more, not {m!r}.")
    if fill == "best" and m > 1:
        raise ImpuganError('Best guesses are all alike, so pooling them would be wrong. Use fill="draw".')
