"""The long form of several completions, as R's mice reads it."""

from __future__ import annotations

from collections.abc import Container

import polars as pl

from impugan.errors import ImpuganError, listing


def check_stackable(names: Container[str], table: str) -> None:
    if taken := [name for name in (".imp", ".id") if name in names]:
        raise ImpuganError(
            f"{table} already has a column {listing(taken)}, which stacked completions need. Rename it."
        )


def stack_labels(number: int, rows: int, first: int = 1) -> pl.DataFrame:
    """The columns that go before completion `number`, or before the original if that is 0."""
    ids = pl.int_range(first, first + rows, eager=True)
    return pl.DataFrame({".imp": ids * 0 + number, ".id": ids})
