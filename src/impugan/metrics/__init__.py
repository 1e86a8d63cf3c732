"""Score completed tables against the truth.

Tables may be pandas, Polars, Arrow or NumPy; rows are matched by position and columns by name.
Numeric and temporal columns count as numbers, all others as levels. A `mask` is a boolean table or
array, true where a cell was hidden. A measure that is undefined for its input is NaN.
"""

from impugan.metrics.joint import detection_auc, energy_distance, proper_score, proper_score_by_column

__all__ = ["detection_auc", "energy_distance", "proper_score", "proper_score_by_column"]
