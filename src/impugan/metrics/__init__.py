"""Score completed tables against the truth.

Tables may be pandas, Polars, Arrow or NumPy; rows are matched by position and columns by name.
Numeric and temporal columns count as numbers, all others as levels. A `mask` is a boolean table or
array, true where a cell was hidden. A measure that is undefined for its input is NaN.
"""

from impugan.metrics.cells import emd, jsd, ks, mae, rmse
from impugan.metrics.downstream import downstream_accuracy, downstream_r2, split
from impugan.metrics.joint import detection_auc, energy_distance, proper_score, proper_score_by_column
from impugan.metrics.pairs import chi_square_deviation, mutual_information_deviation, pearson_deviation

__all__ = [
    "chi_square_deviation",
    "detection_auc",
    "downstream_accuracy",
    "downstream_r2",
    "emd",
    "energy_distance",
    "jsd",
    "ks",
    "mae",
    "mutual_information_deviation",
    "pearson_deviation",
    "proper_score",
    "proper_score_by_column",
    "rmse",
    "split",
]
