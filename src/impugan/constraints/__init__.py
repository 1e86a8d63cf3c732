"""What filled cells must obey: the user's rules, and exact relations found in the data."""

from impugan.constraints.constraints import Constraints
from impugan.constraints.limits import RowLimits

__all__ = ["Constraints", "RowLimits"]
