"""Heavy-tailed distributions that are fitted to weighted samples.

Each `fit` method returns a new distribution, and uses `self` as a prior that counts as
`prior_weight` samples.
"""

import math
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from numpy.typing import ArrayLike

from flowgraph._utils.jit import compile_kernel
from flowgraph._utils.statistics import compute_squared_norm
from flowgraph.association.generative.priors import DISTRIBUTION_PRIORS as PRIORS

MIXTURE_SCALES = 2.0 ** np.arange(-7, 5.1, 0.5)  # of the components, at half-octave intervals
# Mixture densities are tabulated over the log of the squared distance, at intervals of 0.1.
TABLE_MIN_LOG_SQUARE = -20.0
TABLE_MAX_LOG_SQUARE = 14.0
TABLE_SIZE = 341
MIXTURE_EM_ITERATIONS = 25
MIXTURE_START_OFFSET = 1e-3  # added to the initial weights: EM is slow to raise a tiny weight
IRLS_ITERATIONS = 3  # of iteratively reweighted least squares


def compute_log_ball_volume(ndim: int) -> float:
    """Return the log volume of the unit ball."""
    return ndim / 2 * math.log(math.pi) - math.lgamma(ndim / 2 + 1)


def compute_log_radial_jacobian(log_radius: np.ndarray, ndim: int) -> np.ndarray:
    """Return log p(log |x|) - log p(x) for an isotropic vector x."""
    return math.log(ndim) + compute_log_ball_volume(ndim) + ndim * log_radius


@dataclass(frozen=True, eq=False)
class IsotropicScaleMixture:
    """A mixture of zero-mean isotropic t distributions, one for each of `MIXTURE_SCALES`.

    The mixture lets one movie contain both stationary and fast objects.
    """

    weights: np.ndarray
    ndim: int

    @classmethod
    def from_log_normal(cls, scale: float, std_octaves: float, ndim: int) -> IsotropicScaleMixture:
        """Create a mixture with log-normal weights around the median `scale`."""
        weights = np.exp(-0.5 * (np.log2(MIXTURE_SCALES / scale) / std_octaves) ** 2)
        return cls(weights / weights.sum(), ndim)

    @cached_property
    def median_scale(self) -> float:
        return float(np.interp(0.5, np.cumsum(self.weights) - self.weights / 2, MIXTURE_SCALES))

    def compute_log_density(
        self, squared_norm: np.ndarray, log_scale: np.ndarray | float = 0
    ) -> np.ndarray:
        """Return the log density of vectors, with all scales multiplied by exp(`log_scale`)."""
        position = _compute_table_position(np.log(squared_norm + 1e-30) - 2 * log_scale)
        log_density = _interpolate_table(self._log_density_table, position.ravel())
        return log_density.reshape(position.shape) - self.ndim * log_scale

    def fit(
        self, squared_norm: np.ndarray, weight: np.ndarray, prior_weight: float
    ) -> IsotropicScaleMixture:
        """Fit the mixture weights by EM on a histogram of the samples."""
        nearest_bin = (_compute_table_position(np.log(squared_norm + 1e-30)) + 0.5).astype(np.intp)
        counts = np.bincount(nearest_bin, weight, TABLE_SIZE)
        likelihood = _tabulate_component_densities(self.ndim)[counts > 0]
        counts = counts[counts > 0]
        weights = self.weights + MIXTURE_START_OFFSET * (self.weights > 0)
        for _ in range(MIXTURE_EM_ITERATIONS):
            update_factor = counts / (likelihood @ weights) @ likelihood
            weights = weights * update_factor + prior_weight * self.weights
        return IsotropicScaleMixture(weights / weights.sum(), self.ndim)

    @cached_property
    def _log_density_table(self) -> np.ndarray:
        return np.log(_tabulate_component_densities(self.ndim) @ self.weights)


@dataclass(frozen=True, eq=False)
class MultivariateT:
    """A multivariate t distribution in K dimensions, with fixed degrees of freedom."""

    center: np.ndarray  # (K,)
    scatter: np.ndarray  # (K, K)

    @classmethod
    def from_scales(cls, center: ArrayLike, scales: ArrayLike) -> MultivariateT:
        """Create a distribution with a diagonal scatter matrix."""
        return cls(np.asarray(center, float), np.diag(np.square(np.asarray(scales, float))))

    @property
    def log_volume(self) -> float:
        """Half the log determinant of the scatter matrix."""
        return np.linalg.slogdet(self.scatter).logabsdet / 2

    def compute_squared_distance(self, values: np.ndarray) -> np.ndarray:
        """Return the squared Mahalanobis distance of each row of `values`."""
        whitening = np.linalg.inv(np.linalg.cholesky(self.scatter)).T
        return compute_squared_norm((values - self.center) @ whitening)

    def compute_log_density(self, values: np.ndarray) -> np.ndarray:
        standard_log_density = _compute_standard_t_log_density(
            self.compute_squared_distance(values),
            len(self.center),
            PRIORS.student_degrees_of_freedom,
        )
        return standard_log_density - self.log_volume

    def compute_robust_weights(self, values: np.ndarray) -> np.ndarray:
        """Return the IRLS weights with which least squares maximises this likelihood."""
        degrees = PRIORS.student_degrees_of_freedom
        return (degrees + len(self.center)) / (degrees + self.compute_squared_distance(values))

    def fit(self, values: np.ndarray, weight: np.ndarray, prior_weight: float) -> MultivariateT:
        """Fit the centre and the scatter matrix by IRLS."""
        estimate = self
        for _ in range(IRLS_ITERATIONS):
            robust_weight = weight * estimate.compute_robust_weights(values)
            total_weight = robust_weight.sum() + prior_weight
            center = (robust_weight @ values + prior_weight * self.center) / total_weight
            residual = values - center
            scatter_sum = (residual.T * robust_weight) @ residual + prior_weight * self.scatter
            estimate = MultivariateT(center, scatter_sum / total_weight)
        return estimate


@dataclass(frozen=True, eq=False)
class EllipticalMixture:
    """A scale mixture in the Mahalanobis distance of `ellipsoid`, so its tails are fitted too."""

    ellipsoid: MultivariateT
    radial: IsotropicScaleMixture

    @classmethod
    def from_ellipsoid(cls, ellipsoid: MultivariateT) -> EllipticalMixture:
        """Create a weakly informative prior, with scales around 1."""
        ndim = len(ellipsoid.center)
        radial = IsotropicScaleMixture.from_log_normal(1, PRIORS.elliptical_scale_std, ndim)
        weights = radial.weights * (PRIORS.min_elliptical_scale < MIXTURE_SCALES)
        return cls(ellipsoid, IsotropicScaleMixture(weights / weights.sum(), ndim))

    def compute_log_density(
        self, squared_distance: np.ndarray, log_scale: np.ndarray | float = 0
    ) -> np.ndarray:
        """Return the log density at squared Mahalanobis distances, scaled by exp(`log_scale`)."""
        log_density = self.radial.compute_log_density(squared_distance, log_scale)
        return log_density - self.ellipsoid.log_volume

    def fit(
        self, values: np.ndarray, weight: np.ndarray, prior_weight: float, min_std: float
    ) -> EllipticalMixture:
        """Fit the ellipsoid, add `min_std` in quadrature along each axis, then fit the mixture."""
        estimate = self.ellipsoid.fit(values, weight, prior_weight)
        scatter = estimate.scatter + min_std**2 * np.eye(len(estimate.center))
        ellipsoid = MultivariateT(estimate.center, scatter)
        radial = self.radial.fit(ellipsoid.compute_squared_distance(values), weight, prior_weight)
        return EllipticalMixture(ellipsoid, radial)


def _compute_table_position(log_square: np.ndarray) -> np.ndarray:
    """Return a fractional index that is below the last entry, so that it has an upper neighbour."""
    entries_per_unit = (TABLE_SIZE - 1) / (TABLE_MAX_LOG_SQUARE - TABLE_MIN_LOG_SQUARE)
    return ((log_square - TABLE_MIN_LOG_SQUARE) * entries_per_unit).clip(0, TABLE_SIZE - 1.001)


@compile_kernel(nogil=True)
def _interpolate_table(table: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Interpolate linearly at fractional indices, without the binary search of `np.interp`."""
    values = np.empty(len(positions))
    for k, position in enumerate(positions):
        lower = min(np.uint32(position), np.uint32(TABLE_SIZE - 2))
        values[k] = table[lower] + (position - lower) * (table[lower + 1] - table[lower])
    return values


@cache
def _tabulate_component_densities(ndim: int) -> np.ndarray:
    """Return the density at each table entry (rows) for each of `MIXTURE_SCALES` (columns)."""
    log_square = np.linspace(TABLE_MIN_LOG_SQUARE, TABLE_MAX_LOG_SQUARE, TABLE_SIZE)
    standardized = np.exp(log_square)[:, None] / MIXTURE_SCALES**2
    log_density = _compute_standard_t_log_density(
        standardized, ndim, PRIORS.mixture_degrees_of_freedom
    )
    return np.exp(log_density) / MIXTURE_SCALES**ndim


def _compute_standard_t_log_density(
    squared_norm: np.ndarray, ndim: int, degrees: float
) -> np.ndarray:
    log_gamma_ratio = math.lgamma((degrees + ndim) / 2) - math.lgamma(degrees / 2)
    log_peak = log_gamma_ratio - ndim / 2 * math.log(degrees * math.pi)
    return log_peak - (degrees + ndim) / 2 * np.log1p(squared_norm / degrees)
