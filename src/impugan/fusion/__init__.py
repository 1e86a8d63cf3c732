"""Fuse sources that differ in columns, units, coding, detail and rate."""

from impugan.fusion.plan import read_spec
from impugan.fusion.result import Fusion, fuse
from impugan.fusion.source import Source

__all__ = ["Fusion", "Source", "fuse", "read_spec"]
