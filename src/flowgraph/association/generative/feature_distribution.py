"""The distribution of appearance features over all detections of a movie."""

import math
from typing import NamedTuple

import numpy as np

from flowgraph._utils.statistics import get_subsample_slice
from flowgraph.association.generative.distributions import EllipticalMixture, MultivariateT
from flowgraph.association.generative.priors import FEATURE_PRIORS as PRIORS
from flowgraph.tables.detections import AppearanceFeatures

LOG_SIZE_COLUMN = 0  # of `AppearanceFeatures.scalars`


class FeatureDistribution(NamedTuple):
    """The features of N detections, and their density: the null model of the appearance terms."""

    features: AppearanceFeatures
    centered: np.ndarray  # (N, K) the scalars and then the orientation, minus their centre
    scatter: np.ndarray  # (K, K) of `centered`
    log_density: np.ndarray  # (N,) of all K features
    scalar_log_density: np.ndarray  # (N,) of the scalars only

    @classmethod
    def from_features(
        cls, features: AppearanceFeatures, reference: np.ndarray | slice = slice(None)
    ) -> FeatureDistribution:
        """Fit the density to the detections `reference`, and evaluate it for all."""
        values = np.c_[features.scalars, features.orientation]
        ellipsoid, log_density = _fit_density(values, reference)
        _, scalar_log_density = _fit_density(features.scalars, reference)
        centered = values - ellipsoid.center
        return cls(features, centered, ellipsoid.scatter, log_density, scalar_log_density)

    @property
    def scalar_count(self) -> int:
        return self.features.scalars.shape[1]

    @property
    def centered_scalars(self) -> np.ndarray:
        return self.centered[:, : self.scalar_count]

    def get_overlap(self, source: np.ndarray, target: np.ndarray) -> np.ndarray:
        """Return the number of pixels that each source shares with its target in the next frame."""
        return self.features.overlap[source, target] if len(source) else np.empty(0)

    def get_size(self, nodes: np.ndarray) -> np.ndarray:
        """Return the area or volume of each mask."""
        return np.exp(self.features.scalars[nodes, LOG_SIZE_COLUMN])


def _fit_density(
    values: np.ndarray, reference: np.ndarray | slice
) -> tuple[MultivariateT, np.ndarray]:
    """Return the ellipsoid of the `reference` rows, and the log density of all, with outliers."""
    sample = values[reference]
    sample = sample[get_subsample_slice(len(sample))]
    prior_std = np.maximum(sample.std(axis=0), PRIORS.min_prior_std)
    prior = EllipticalMixture.from_ellipsoid(
        MultivariateT.from_scales(np.median(sample, axis=0), prior_std)
    )
    inliers = prior.fit(sample, np.ones(len(sample)), PRIORS.prior_weight, PRIORS.min_std)
    ellipsoid = inliers.ellipsoid

    outlier_scatter = PRIORS.outlier_scatter_ratio * ellipsoid.scatter
    outlier_scatter[LOG_SIZE_COLUMN, LOG_SIZE_COLUMN] += PRIORS.outlier_log_size_std**2
    outliers = MultivariateT(ellipsoid.center, outlier_scatter)
    return ellipsoid, np.logaddexp(
        inliers.compute_log_density(ellipsoid.compute_squared_distance(values)),
        math.log(PRIORS.outlier_fraction) + outliers.compute_log_density(values),
    )
