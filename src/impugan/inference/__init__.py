"""From completions to conclusions: pooled estimates, uncertainty per cell, and sensitivity analyses."""

from impugan.inference.cells import uncertainty
from impugan.inference.pooling import Pooled, WaldTest, pool
from impugan.inference.shifts import shift_fills
from impugan.inference.tipping import TippingPoint, tipping_point

__all__ = ["Pooled", "TippingPoint", "WaldTest", "pool", "shift_fills", "tipping_point", "uncertainty"]
