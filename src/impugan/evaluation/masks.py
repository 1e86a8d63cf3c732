"""Choose which cells to hide under each mechanism of missingness."""

from __future__ import annotations

import numpy as np
import polars as pl
from scipy.optimize import brentq
from scipy.special import expit, ndtri

# Log-odds of being hidden per standard deviation of what drives it.
_STRENGTH = 1.5


def mcar(table: pl.DataFrame, rate: float, rng: np.random.Generator) -> np.ndarray:
    """Every cell has the same chance."""
    return rng.random(table.shape) < rate


def mar(table: pl.DataFrame, rate: float, rng: np.random.Generator) -> np.ndarray:
    """A third of the columns stay whole and decide the chances in the others."""
    scores = _normal_scores(table)
    drivers = rng.permutation(table.width)[: max(1, table.width // 3)]
    hidden = np.zeros(table.shape, dtype=bool)
    for column in np.setdiff1d(np.arange(table.width), drivers):
        hidden[:, column] = _hide(scores[:, drivers] @ rng.normal(size=len(drivers)), rate, rng)
    return hidden


def mnar(table: pl.DataFrame, rate: float, rng: np.random.Generator) -> np.ndarray:
    """A cell's chance rises with its own value."""
    return np.column_stack([_hide(score, rate, rng) for score in _normal_scores(table).T])


def _normal_scores(table: pl.DataFrame) -> np.ndarray:
    shares = table.select((pl.all().rank() - 0.5) / pl.all().count()).fill_null(0.5)
    return ndtri(shares.to_numpy())


def _hide(score: np.ndarray, rate: float, rng: np.random.Generator) -> np.ndarray:
    odds = _STRENGTH * (score - score.mean()) / (score.std() or 1.0)
    offset = brentq(lambda shift: expit(odds + shift).mean() - rate, -60, 60)
    return rng.random(len(score)) < expit(odds + offset)
