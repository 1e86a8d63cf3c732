"""The default method: one generator that conditions on every observed cell."""

from impugan.model.hybrid.generator import HybridGenerator

__all__ = ["HybridGenerator"]
