"""Tables that say which source gave what."""

from __future__ import annotations

import polars as pl

from impugan.fusion.assembly import Assembly
from impugan.fusion.plan import FILLED


def cell_origins(assembly: Assembly, table: pl.DataFrame) -> pl.DataFrame:
    """For each cell of a completion, the source that gave it, "filled", or null if it is empty."""
    given, columns = assembly.cells.origins, []
    for series in table.drop(assembly.plan.source_column):
        origin = given.get_column(series.name, default=given.to_series().clear(len(series)))
        columns.append(pl.when(series.is_not_null()).then(origin.fill_null(FILLED)).alias(series.name))
    return pl.select(columns)


def sources(assembly: Assembly) -> pl.DataFrame:
    layout, rows = assembly.layout, []
    for part in layout.parts:
        if part in layout.lookups:
            how, key = "looked up", layout.join_columns(part)
        else:
            how, key = "on the grid" if assembly.plan.every else "joined", layout.key * part.has(layout.key)
        unmatched = assembly.unmatched.filter(pl.col("source") == part.name)["row"].n_unique()
        counts = layout.sizes[part.name], len(part.columns), layout.duplicates.get(part.name, 0), unmatched
        rows.append((part.name, f"{how} by {', '.join(key)}" if key else "stacked", *counts))
    names = ["source", "combined", "rows", "columns", "duplicates", "unmatched"]
    return pl.DataFrame(rows, schema=names, orient="row")


def coverage(assembly: Assembly, origins: pl.DataFrame) -> pl.DataFrame:
    limits, rows = assembly.cells.limits, []
    for series in origins:
        for origin, cells in series.alias("origin").value_counts().sort("origin", nulls_last=True).rows():
            refined = limits[series.name].count() if origin == FILLED and series.name in limits else 0
            rows.append((series.name, origin, cells, refined))
    schema = {"column": pl.String, "origin": pl.String, "cells": pl.Int64, "refined": pl.Int64}
    return pl.DataFrame(rows, schema=schema, orient="row")


def seen(assembly: Assembly, names: list[str]) -> pl.DataFrame:
    """Which cells of these columns a source says anything about: a value, a band or a total."""
    cells = assembly.cells
    return pl.select(
        pl.any_horizontal(
            known[name].is_not_null() for known in (cells.values, cells.limits, cells.totals) if name in known
        ).alias(name)
        for name in names
        if name in cells.origins
    )
