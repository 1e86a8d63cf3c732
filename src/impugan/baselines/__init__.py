"""Simple imputers to compare with. Each is a scikit-learn transformer that takes any kind of table."""

from typing import TYPE_CHECKING, Any

from impugan.baselines.simple import FixedValue, GlobalMean, Interpolation, RandomDraws

if TYPE_CHECKING:
    from impugan.baselines.gain import GAIN

__all__ = ["GAIN", "FixedValue", "GlobalMean", "Interpolation", "RandomDraws"]


def __getattr__(name: str) -> Any:
    if name != "GAIN":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from impugan.baselines.gain import GAIN  # the others need no PyTorch

    return GAIN
