"""Fit and fill tables that are larger than memory, on one machine or on a Dask cluster."""

from impugan.streaming.chunks import fill_chunks
from impugan.streaming.cluster import connected
from impugan.streaming.job import Tally, fill_file, fit_file
from impugan.streaming.lazy import fill_lazily
from impugan.streaming.sampling import FittingSample, fitting_sample

__all__ = [
    "FittingSample",
    "Tally",
    "connected",
    "fill_chunks",
    "fill_file",
    "fill_lazily",
    "fit_file",
    "fitting_sample",
]
