"""Things in a column that its owner should hear about before trusting the fills."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator

import numpy as np
import polars as pl

from impugan.errors import listing
from impugan.schema import quantities
from impugan.schema.columns import Column
from impugan.schema.labels import as_text
from impugan.spec import Spec

_CODE = re.compile(r"-\d+|9+[789]|7{2,}|8{2,}|9{2,}\.9+")


def oddities(column: Column, series: pl.Series, spec: Spec) -> Iterator[str]:
    if column.reason:
        return
    if column.levels is not None:
        yield from _spellings(column, series)
        return
    values = column.encode(series)
    if infinite := int((np.isnan(values) & ~column.gaps(series)).sum()):
        yield f"Column {column.name!r} has {infinite:,} infinite values. They are kept, and not learnt from."
    if outside := int(((values < column.low) | (values > column.high)).sum()):
        yield (
            f"Column {column.name!r} has {outside:,} observed values beyond its `min` or `max`. "
            "They are kept; fills stay inside."
        )
    if column.kind != "datetime" and spec.column(column.name).missing is None:
        yield from _missing_codes(column, values[~np.isnan(values)])


def _spellings(column: Column, series: pl.Series) -> Iterator[str]:
    text = as_text(series.filter(~column.gaps(series))).unique().sort()
    if variants := [label for label in text if label not in (column.levels or ())]:
        yield (
            f"Column {column.name!r} has other spellings of its levels: {listing(variants, 5)}. They are kept "
            "as typed and learnt as the level they resemble; list them under `levels` to keep them apart."
        )


def _missing_codes(column: Column, values: np.ndarray) -> Iterator[str]:
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) < 4:
        return
    for end, rest in ((0, distinct[1:]), (-1, distinct[:-1])):
        value, count = distinct[end], counts[end]
        distance = np.abs(rest - value).min()
        far = distance > 0.75 * np.ptp(rest) or (value < -1 and rest[0] >= 0)
        code = f"{value:.{quantities.decimals(quantities.number_step(distinct[[end]]))}f}"
        if far and count > 1 and _CODE.fullmatch(code):
            name = column.name if re.fullmatch(r"[\w-]+", column.name, re.ASCII) else json.dumps(column.name)
            yield (
                f"Column {column.name!r} holds {code} in {count:,} rows, far from its other values. It is kept "
                f"as a real value. If it means missing, add under [columns] in the spec: "
                f"{name} = {{ missing = [{code}] }}"
            )
