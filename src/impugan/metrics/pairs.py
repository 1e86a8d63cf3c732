"""The paper's measures of how well relations between columns survive (Table III). Lower is better.

Each is the mean absolute change in a statistic over pairs of columns. Without a `mask` a pair is
measured on all rows. With one it is measured once for each of its columns, on the rows where that
column was hidden. A pair whose true statistic is undefined is left out. If the fills make a
statistic undefined, as a constant does, the measure is NaN.
"""

from __future__ import annotations

from collections.abc import Callable
from itertools import permutations
from typing import Any

import numpy as np
from scipy.special import rel_entr

from impugan.metrics.columns import Compared, compare_all, mean

_Statistic = Callable[[np.ndarray, np.ndarray], float]


def chi_square_deviation(truth: Any, completed: Any, mask: Any = None) -> float:
    """For pairs of columns of levels, with χ² put on a scale from 0 to 1 as Cramér's V."""
    columns = compare_all(truth, [completed], mask)
    return _deviation(_cramers_v, [(column, column.sides) for column in columns if not column.is_number])


def mutual_information_deviation(truth: Any, completed: Any, mask: Any = None, *, bins: int = 10) -> float:
    """For all pairs, in nats, with numbers in `bins` bins of equal width."""
    columns = compare_all(truth, [completed], mask)
    return _deviation(_mutual_information, [(column, column.binned(bins)) for column in columns])


def pearson_deviation(truth: Any, completed: Any, mask: Any = None) -> float:
    """For pairs of columns of numbers."""
    columns = compare_all(truth, [completed], mask)
    return _deviation(_correlation, [(column, column.sides) for column in columns if column.is_number])


def _deviation(statistic: _Statistic, columns: list[tuple[Compared, np.ndarray]]) -> float:
    changes = []
    for (column, first), (_, second) in permutations(columns, 2):
        rows = column.scored & ~np.isnan(second).any(axis=0)
        if rows.any():
            true, filled = map(statistic, first[:, rows], second[:, rows])
            changes += [] if np.isnan(true) else [abs(filled - true)]
    return mean(changes)


def _shares(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
    """Each combination's share, the share that independence implies, and the lesser count of levels."""
    (_, rows, row_counts), (_, columns, column_counts) = (
        np.unique(codes, return_inverse=True, return_counts=True) for codes in (first, second)
    )
    cells, counts = np.unique(rows * len(column_counts) + columns, return_counts=True)
    expected = row_counts[cells // len(column_counts)] * column_counts[cells % len(column_counts)]
    return counts / len(first), expected / len(first) ** 2, min(len(row_counts), len(column_counts))


def _cramers_v(first: np.ndarray, second: np.ndarray) -> float:
    observed, expected, levels = _shares(first, second)
    chi_square_per_row = max((observed**2 / expected).sum() - 1, 0)
    return np.sqrt(chi_square_per_row / (levels - 1)) if levels > 1 else np.nan


def _mutual_information(first: np.ndarray, second: np.ndarray) -> float:
    observed, expected, _ = _shares(first, second)
    return rel_entr(observed, expected).sum()


def _correlation(first: np.ndarray, second: np.ndarray) -> float:
    return np.corrcoef(first, second)[0, 1] if np.ptp(first) and np.ptp(second) else np.nan
