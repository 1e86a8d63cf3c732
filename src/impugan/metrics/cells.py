"""The paper's measures of hidden cells (Tables I and II). Lower is better.

Each is worked out per column on its hidden cells and averaged over the columns. Numbers are first
divided by their column's true range. Only `jsd` also counts columns of levels.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy

from impugan.metrics.columns import compare, mean


def rmse(truth: Any, completed: Any, mask: Any = None) -> float:
    """Root mean squared error."""
    return _over_numbers(
        lambda true, filled: np.sqrt(np.square(true - filled).mean()), truth, completed, mask
    )


def mae(truth: Any, completed: Any, mask: Any = None) -> float:
    """Mean absolute error."""
    return _over_numbers(lambda true, filled: np.abs(true - filled).mean(), truth, completed, mask)


def ks(truth: Any, completed: Any, mask: Any = None) -> float:
    """The Kolmogorov-Smirnov statistic: the widest gap between the two distribution functions."""
    with np.errstate(all="ignore"):  # The p-value, which isn't used, divides by zero for a single cell.
        return _over_numbers(
            lambda *pair: scipy.stats.ks_2samp(*pair, method="asymp").statistic, truth, completed, mask
        )


def emd(truth: Any, completed: Any, mask: Any = None) -> float:
    """The earth mover's (Wasserstein-1) distance."""
    return _over_numbers(scipy.stats.wasserstein_distance, truth, completed, mask)


def jsd(truth: Any, completed: Any, mask: Any = None, *, bins: int = 20) -> float:
    """The Jensen-Shannon divergence in bits, from 0 to 1, with numbers in `bins` bins of equal width."""
    divergences = []
    for column in compare(truth, [completed], mask):
        codes = column.binned(bins)[:, column.scored].astype(int)
        true, filled = (np.bincount(side, minlength=codes.max() + 1) for side in codes)
        divergences.append(scipy.spatial.distance.jensenshannon(true, filled, base=2) ** 2)
    return mean(divergences)


def _over_numbers(
    measure: Callable[[np.ndarray, np.ndarray], float], truth: Any, completed: Any, mask: Any
) -> float:
    numbers = [column for column in compare(truth, [completed], mask) if column.is_number]
    return mean(measure(*(column.sides[:, column.scored] / column.span)) for column in numbers)
