"""Regularised linear regressions on weighted samples."""

import numpy as np
from numpy.typing import ArrayLike

from flowgraph._utils.statistics import estimate_median
from flowgraph.association.generative.priors import REGRESSION_PRIORS as PRIORS


def fit_ridge(
    covariates: np.ndarray, response: np.ndarray, weight: np.ndarray, penalty: float
) -> np.ndarray:
    """Return the coefficients of weighted least squares with an L2 `penalty`, without intercept."""
    weighted = covariates.T * weight
    gram = weighted @ covariates + penalty * np.eye(len(weighted))
    return np.linalg.solve(gram, weighted @ response)


def fit_log_scale(
    covariates: np.ndarray, squared_length: np.ndarray, weight: np.ndarray
) -> np.ndarray:
    """Regress the logarithm of a length on (S, K) `covariates`, and return the K slopes."""
    floor = PRIORS.squared_length_floor * estimate_median(squared_length)
    log_length = np.log(squared_length + floor + 1e-8) / 2
    slopes = fit_ridge(
        subtract_weighted_mean(covariates, weight),
        subtract_weighted_mean(log_length, weight),
        weight,
        PRIORS.ridge_penalty,
    )
    return slopes / PRIORS.floor_attenuation


def fit_autoregression(
    earlier: np.ndarray,
    later: np.ndarray,
    weight: np.ndarray,
    prior_mean: ArrayLike,
    prior_weight: float,
) -> np.ndarray:
    """Return the slope, in [0, 1], of each column of `later` on the same column of `earlier`."""
    penalty = prior_weight * PRIORS.feature_std**2
    cross_product = weight @ (earlier * later) + penalty * np.asarray(prior_mean)
    return (cross_product / (weight @ earlier**2 + penalty)).clip(0, 1)


def subtract_weighted_mean(values: np.ndarray, weight: np.ndarray) -> np.ndarray:
    return values - weight @ values / (weight.sum() + 1e-9)
