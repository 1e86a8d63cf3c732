"""The estimator: frames in, frames out."""

from impugan.imputer.completions import Completions
from impugan.imputer.estimator import ImpuGAN

__all__ = ["Completions", "ImpuGAN"]
