"""Make new rows that meet conditions."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl
from scipy.special import ndtr

from impugan.encoding.conditions import Request
from impugan.encoding.margins import Margin, Scale
from impugan.errors import ImpuganError, listing, notice, unknown
from impugan.imputer.fitted import Fitted, complete
from impugan.model import noise
from impugan.model.paper import PaperGenerator

# Rows are dealt among this many completions, so that a sample averages over what the model is unsure of.
_COMPLETIONS = 10


def sample(fitted: Fitted, count: int, where: Mapping[Any, Any], seed: int, conditioning: str) -> Any:
    schema, generator = fitted.schema, fitted.generator
    if conditioning not in ("hard", "soft"):
        raise unknown("conditioning", conditioning, ("hard", "soft"))
    if conditioning == "soft":
        if not isinstance(generator, PaperGenerator):
            raise ImpuganError(
                'Soft conditioning belongs to method="paper". The default meets every condition.'
            )
        generator = generator.with_conditioning("soft")
    if not schema.modelled:
        raise ImpuganError(
            "The model has no modelled column to sample. Fit it on a table with observed values."
        )
    request = Request(schema, count, where)
    seeds = noise.row_seeds(seed, np.arange(count), request.values)
    for position, members in request.choices.items():
        request.values[:, position] = _choose(fitted.margins[position], members, noise.mix(seeds, position))
    values = np.empty_like(request.values)
    for number in range(min(count, _COMPLETIONS)):
        part = slice(number, None, _COMPLETIONS)
        given = {position: allowed[part] for position, allowed in request.given.items()}
        rows = fitted.rows(request.values[part], given, seeds[part])
        values[part] = complete(generator, rows, number)
        if rows.limits.stuck.any() or np.isnan(values[part][:, list(given)]).any():
            raise ImpuganError(f"No row can meet both the rules and the conditions on {listing(where)}.")
    if carried := [column.name for column in schema.columns if column.reason]:
        notice(
            f"The sample leaves out {listing(carried)}, which the model carries through but doesn't learn."
        )
    frame = pl.DataFrame(
        column.decode(values[:, position], fitted.template.empty[column.name].dtype)
        for position, column in enumerate(schema.modelled)
    )
    return fitted.template.table(frame, schema.names)


def _choose(margin: Margin, members: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    """One of several exact numbers for each row, as often as the column has them."""
    assert isinstance(margin, Scale)
    low, high = margin.interval(members)
    totals = np.cumsum(ndtr(high) - ndtr(low) + 1e-9)
    return members[np.searchsorted(totals, noise.uniform(seeds, 0, 1)[:, 0] * totals[-1])]
