"""Put the rows of a table in order of time."""

from __future__ import annotations

import numpy as np
import polars as pl

from impugan.errors import ImpuganError
from impugan.schema.columns import Schema
from impugan.spec import Spec


def series_of(frame: pl.DataFrame, schema: Schema, spec: Spec) -> list[tuple[np.ndarray, np.ndarray]]:
    """The rows of each group in order, with their times. Rows without a time are left out.

    A time that is spread over several columns is counted in steps.
    """
    if not spec.time:
        raise ImpuganError("This needs `time`, the column that orders the rows. Name it.")
    parts = [schema.modelled[schema.position(name)].encode(frame[name]) for name in spec.time]
    rows = np.flatnonzero(~np.isnan(parts).any(axis=0))
    times = np.column_stack(parts)[rows]
    times = (times if len(parts) == 1 else np.unique(times, axis=0, return_inverse=True)[1]).ravel()
    labels = [np.nan_to_num(schema[name].encode(frame[name])[rows], nan=-1) for name in spec.group]
    groups = np.unique(np.column_stack([np.zeros(len(rows)), *labels]), axis=0, return_inverse=True)[
        1
    ].ravel()
    order = np.lexsort([times, groups])
    starts = np.flatnonzero(np.diff(groups[order])) + 1
    return list(zip(np.split(rows[order], starts), np.split(times[order], starts)))
