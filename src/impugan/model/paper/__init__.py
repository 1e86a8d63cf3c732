"""Algorithms 1 and 2 of the ImpuGAN paper, as published."""

from impugan.model.paper.sampling import PaperGenerator

__all__ = ["PaperGenerator"]
