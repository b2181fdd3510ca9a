"""The appearance term of a link: how well the source's features predict the target's.

The raw likelihood ratio is overconfident, because masks have outliers and features correlate with
position. It is therefore calibrated on each movie, with the links from a source's neighbours to
its target as negative samples.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from flowgraph.association.generative.detection_index import Links
from flowgraph.association.generative.distributions import EllipticalMixture, MultivariateT
from flowgraph.association.generative.feature_distribution import (
    LOG_SIZE_COLUMN,
    FeatureDistribution,
)
from flowgraph.association.generative.motion_state import MotionState
from flowgraph.association.generative.priors import APPEARANCE_PRIORS as PRIORS
from flowgraph.association.generative.priors import CALIBRATION_PRIORS
from flowgraph.association.generative.regression import fit_autoregression, fit_log_scale, fit_ridge


class ScaleCovariates(NamedTuple):
    """Covariates of the scale of a link's feature residual, for each of N nodes."""

    as_source: np.ndarray  # (N, 3) recent-division weight, log size, change on the incoming link
    as_target: np.ndarray  # (N,) change on the outgoing link


class AppearanceScores(NamedTuple):
    log_odds: np.ndarray  # (M,) the calibrated appearance term of each link
    change: np.ndarray  # (M,) the log size of its feature residual, relative to a typical one


@dataclass(frozen=True, eq=False)
class AppearanceModel:
    """A first-order autoregressive model of K centred features.

    Attributes
    ----------
    retention : (K,) float
        The autoregressive coefficient of each feature.
    growth : (K,) float
        The additional change per frame just after a division.
    residual
        The distribution of the prediction error.
    source_scale_coefficients, target_scale_coefficient
        Coefficients of its log scale for the `ScaleCovariates`.
    calibration
        The log-odds for a raw log ratio at each of `CalibrationPriors.knots`, ascending.
    """

    retention: np.ndarray
    growth: np.ndarray
    residual: EllipticalMixture
    source_scale_coefficients: np.ndarray
    target_scale_coefficient: float
    calibration: np.ndarray

    @classmethod
    def from_priors(cls, distribution: FeatureDistribution) -> AppearanceModel:
        """Create an initial model, whose calibrated log-odds are 0."""
        feature_count = distribution.centered.shape[1]
        return cls(
            retention=np.full(feature_count, PRIORS.initial_retention),
            growth=np.zeros(feature_count),
            residual=_build_residual_prior(distribution),
            source_scale_coefficients=np.zeros(3),
            target_scale_coefficient=0.0,
            calibration=np.zeros(len(CALIBRATION_PRIORS.knots)),
        )

    def compute_scale_covariates(
        self, distribution: FeatureDistribution, state: MotionState
    ) -> ScaleCovariates:
        def compute_change(source: np.ndarray, target: np.ndarray) -> np.ndarray:
            residual = self._compute_residual(distribution, state, source, target)
            return self._compute_change(self.residual.ellipsoid.compute_squared_distance(residual))

        nodes = np.arange(len(state.detections))
        predecessor, successor = state.predecessor, state.successor
        incoming_change = predecessor.probability * compute_change(predecessor.node, nodes)
        outgoing_change = successor.probability * compute_change(nodes, successor.node)
        log_size = distribution.centered[:, LOG_SIZE_COLUMN].clip(*PRIORS.log_size_range)
        as_source = np.array([state.recent_division, log_size, incoming_change]).T
        return ScaleCovariates(as_source, outgoing_change)

    def score_links(
        self,
        distribution: FeatureDistribution,
        state: MotionState,
        links: Links,
        covariates: ScaleCovariates,
    ) -> AppearanceScores:
        log_ratio, squared_distance = self._compute_raw_log_ratio(
            distribution, state, links, covariates
        )
        log_size = distribution.features.scalars[:, LOG_SIZE_COLUMN]
        source_size, target_size = log_size[links.source], log_size[links.target]
        is_mismatch = np.minimum(source_size, target_size) < np.log(PRIORS.speck_size)
        is_mismatch &= np.abs(source_size - target_size) > np.log(PRIORS.speck_size_ratio)
        log_odds = np.interp(log_ratio, CALIBRATION_PRIORS.knots, self.calibration)
        log_odds += PRIORS.speck_log_odds * is_mismatch
        return AppearanceScores(log_odds, self._compute_change(squared_distance))

    def fit(
        self,
        distribution: FeatureDistribution,
        state: MotionState,
        links: Links,
        weight: np.ndarray,
    ) -> AppearanceModel:
        """Fit to weighted `links` between consecutive frames."""
        source, target = links.source, links.target
        ellipsoid = self.residual.ellipsoid
        residual = self._compute_residual(distribution, state, source, target)
        robust_weight = weight * ellipsoid.compute_robust_weights(residual)
        earlier, later = distribution.centered[source], distribution.centered[target]
        retention = fit_autoregression(
            earlier, later, robust_weight, PRIORS.retention, PRIORS.prior_weight
        )
        (growth,) = fit_ridge(
            state.recent_division[source, None],
            later - retention * earlier,
            weight,
            PRIORS.growth_ridge_penalty,
        )
        model = replace(self, retention=retention, growth=growth)

        residual = model._compute_residual(distribution, state, source, target)
        covariates = self.compute_scale_covariates(distribution, state)
        design = np.c_[covariates.as_source[source], covariates.as_target[target]]
        coefficients = fit_log_scale(design, ellipsoid.compute_squared_distance(residual), weight)
        coefficients = coefficients.clip(
            -PRIORS.max_scale_coefficient, PRIORS.max_scale_coefficient
        )
        residual *= np.exp(-design @ coefficients)[:, None]
        model = replace(
            model,
            residual=_build_residual_prior(distribution).fit(
                residual, weight, PRIORS.prior_weight, PRIORS.min_change_std
            ),
            source_scale_coefficients=coefficients[:-1],
            target_scale_coefficient=coefficients[-1],
        )

        negative_links = _sample_negative_links(state, links)
        positive, _ = model._compute_raw_log_ratio(distribution, state, links, covariates)
        negative, _ = model._compute_raw_log_ratio(distribution, state, negative_links, covariates)
        return replace(model, calibration=_fit_calibration(positive, negative, weight))

    def _compute_raw_log_ratio(
        self,
        distribution: FeatureDistribution,
        state: MotionState,
        links: Links,
        covariates: ScaleCovariates,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the log likelihood ratio against a random target, and the squared residual."""
        log_scale = (covariates.as_source @ self.source_scale_coefficients)[links.source]
        log_scale += self.target_scale_coefficient * covariates.as_target[links.target]
        log_scale += PRIORS.gap_scale_exponent * np.log(links.frame_difference)
        residual = self._compute_residual(distribution, state, links.source, links.target)
        squared_distance = self.residual.ellipsoid.compute_squared_distance(residual)
        log_density = self.residual.compute_log_density(squared_distance, log_scale)
        return log_density - distribution.log_density[links.target], squared_distance

    def _compute_residual(
        self,
        distribution: FeatureDistribution,
        state: MotionState,
        source: np.ndarray,
        target: np.ndarray,
    ) -> np.ndarray:
        predicted = self.retention * distribution.centered.take(source, 0)
        predicted += self.growth * state.recent_division[source, None]
        return distribution.centered.take(target, 0) - predicted

    def _compute_change(self, squared_distance: np.ndarray) -> np.ndarray:
        per_feature = np.minimum(squared_distance / len(self.retention), PRIORS.max_squared_change)
        return np.log(per_feature + PRIORS.squared_change_floor) / 2


def _build_residual_prior(distribution: FeatureDistribution) -> EllipticalMixture:
    scatter = PRIORS.change_scatter_ratio * distribution.scatter
    return EllipticalMixture.from_ellipsoid(MultivariateT(np.zeros(len(scatter)), scatter))


def _sample_negative_links(state: MotionState, links: Links) -> Links:
    """Replace each source by one of its neighbours, or without neighbours by another source."""
    rank = np.arange(len(links.source)) % CALIBRATION_PRIORS.negative_neighbor_count
    neighbor = state.detections.neighbor_indices[links.source, rank]
    has_neighbor = neighbor < len(state.detections)
    return links._replace(source=np.where(has_neighbor, neighbor, links.source[::-1]))


def _fit_calibration(positive: np.ndarray, negative: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Return the log ratio of the histograms of two samples of raw log ratios, made monotonic."""
    bound = CALIBRATION_PRIORS.max_prior_log_ratio
    prior_log_odds = CALIBRATION_PRIORS.prior_slope * np.clip(
        CALIBRATION_PRIORS.knots, -bound, bound
    )
    pseudocount = np.exp(prior_log_odds / 2)
    positive_count = _bin_linearly(positive, weight) + pseudocount
    negative_count = _bin_linearly(negative, weight) + 1 / pseudocount
    return np.sort(np.log(positive_count / negative_count))


def _bin_linearly(log_ratio: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Return a histogram in which each weight is divided between the two adjacent knots."""
    knots = CALIBRATION_PRIORS.knots
    position = np.interp(log_ratio, knots, range(len(knots))) * (1 - 1e-9)  # below the last knot
    fraction, lower = np.modf(position)
    bins = np.r_[lower, lower + 1].astype(int)
    return np.bincount(bins, np.r_[1 - fraction, fraction] * np.tile(weight, 2), len(knots))
