"""Simple imputers to compare with. Each is a scikit-learn transformer that takes any kind of table."""

from impugan.baselines.gain import GAIN
from impugan.baselines.simple import FixedValue, GlobalMean, Interpolation, RandomDraws

__all__ = ["GAIN", "FixedValue", "GlobalMean", "Interpolation", "RandomDraws"]
