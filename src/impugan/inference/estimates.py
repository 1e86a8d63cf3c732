"""Read estimates and their covariance from whatever an analysis returns."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from impugan.errors import ImpuganError, listing


@dataclass(frozen=True)
class Estimates:
    """One fit. Covariances that weren't given are NaN. `df` is its residual degrees of freedom."""

    values: pd.Series
    covariance: pd.DataFrame
    df: float = np.inf

    @classmethod
    def of(cls, fit: Any) -> Estimates:
        if hasattr(fit, "cov_params"):
            return _from_statsmodels(fit)
        if hasattr(fit, "variance_matrix_"):
            return _from_lifelines(fit)
        if isinstance(fit, tuple | list) and len(fit) == 2:
            return _from_numbers(*fit)
        raise ImpuganError(
            f"Can't pool a {type(fit).__name__}. Give fitted statsmodels or lifelines models, "
            "or estimates together with their variances."
        )


def _from_statsmodels(fit: Any) -> Estimates:
    values, covariance = fit.params, fit.cov_params()
    if np.ndim(values) == 2:  # one column for each outcome
        values = pd.DataFrame(values).unstack()
    elif not isinstance(values, pd.Series):
        names = getattr(getattr(fit, "model", None), "exog_names", None) or ()
        values = pd.Series(values, names if len(names) == len(values) else None)
    df = getattr(fit, "df_resid_inference", None) or getattr(fit, "df_resid", None)
    if type(fit).__name__ == "PHRegResults":
        df = np.sum(fit.model.status) - len(values)
    return _from_numbers(values, np.asarray(covariance), np.inf if df is None else df)


def _from_lifelines(fit: Any) -> Estimates:
    """A Cox model has as many observations as events."""
    values, events = fit.params_, np.asarray(fit.event_observed)
    observations = events.sum() if type(fit).__name__.startswith("Cox") else len(events)
    return _from_numbers(values, np.asarray(fit.variance_matrix_), observations - len(values))


def _from_numbers(values: Any, variances: Any, df: float = np.inf) -> Estimates:
    try:
        named = values if isinstance(values, pd.Series | Mapping) else np.ravel(values)
        series = pd.Series(named, ["estimate"] if np.isscalar(values) else None, dtype=float)
        terms = series.index
        if isinstance(variances, pd.DataFrame):
            variances = variances.loc[terms, terms]
        elif isinstance(variances, pd.Series | Mapping):
            variances = pd.Series(variances).loc[terms]
        matrix = np.array(variances, float, ndmin=1)
        if matrix.ndim == 1:
            matrix = np.where(np.eye(len(matrix), dtype=bool), matrix, np.nan)
        covariance = pd.DataFrame(matrix, terms, terms)
    except (KeyError, TypeError, ValueError) as error:
        raise ImpuganError(
            "Estimates must be numbers, with one variance each or a covariance matrix, under the same names."
        ) from error
    if terms.has_duplicates:
        raise ImpuganError(f"More than one term is named {listing(terms[terms.duplicated()])}. Rename them.")
    if (np.diag(matrix) < 0).any():
        raise ImpuganError(
            f"The variance of {listing(terms[np.diag(matrix) < 0])} is negative. Check that fit."
        )
    return Estimates(series, covariance, max(float(df), 1.0))
