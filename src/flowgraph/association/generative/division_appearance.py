"""The likelihood ratio of two daughters' features: given their mother, against random objects."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, logit

from flowgraph.association.generative.distributions import MultivariateT
from flowgraph.association.generative.feature_distribution import (
    LOG_SIZE_COLUMN,
    FeatureDistribution,
)
from flowgraph.association.generative.priors import DAUGHTER_APPEARANCE_PRIORS as PRIORS
from flowgraph.association.generative.regression import fit_autoregression, subtract_weighted_mean
from flowgraph.inference.candidate_edges import CandidateEdges


@dataclass(frozen=True, eq=False)
class DaughterAppearanceModel:
    """A mixture over K scalar features: inliers depend on the mother, and outliers are random.

    The features are log size, elongation and, if there are images, log brightness.

    Attributes
    ----------
    inheritance : (K,) float
        The regression coefficient of the daughters' mean on the mother's value.
    residual
        The joint distribution of the K residuals of that regression and the K differences between
        the daughters.
    inlier_fraction
        The mixture weight of the inliers.
    """

    inheritance: np.ndarray
    residual: MultivariateT
    inlier_fraction: float

    @classmethod
    def from_priors(cls, distribution: FeatureDistribution) -> DaughterAppearanceModel:
        count = distribution.scalar_count
        residual = MultivariateT.from_scales(
            center=np.r_[PRIORS.mean_residual[:count], np.zeros(count)],
            scales=np.r_[PRIORS.mean_residual_std[:count], PRIORS.difference_std[:count]],
        )
        return cls(np.array(PRIORS.inheritance[:count]), residual, PRIORS.inlier_fraction)

    def compute_log_ratio(
        self, distribution: FeatureDistribution, edges: CandidateEdges
    ) -> np.ndarray:
        """Return the log likelihood ratio of each split; -inf for very unequal daughters."""
        inlier_log_odds = self._compute_inlier_log_odds(distribution, edges)
        log_ratio = np.logaddexp(inlier_log_odds, 0) + math.log(1 - self.inlier_fraction)
        log_size_ratio = np.ptp(distribution.centered[edges.daughters, LOG_SIZE_COLUMN], axis=0)
        return np.where(log_size_ratio > math.log(PRIORS.max_size_ratio), -np.inf, log_ratio)

    def fit(
        self, distribution: FeatureDistribution, edges: CandidateEdges, weight: np.ndarray
    ) -> DaughterAppearanceModel:
        """Take one EM step on the weighted splits of `edges`."""
        prior = DaughterAppearanceModel.from_priors(distribution)
        features = distribution.centered_scalars
        inlier_weight = weight * expit(self._compute_inlier_log_odds(distribution, edges))
        residual = self._compute_residual(distribution, edges)
        robust_weight = inlier_weight * self.residual.compute_robust_weights(residual)
        inheritance = fit_autoregression(
            subtract_weighted_mean(features[edges.mother], robust_weight),
            subtract_weighted_mean(features[edges.daughters].mean(axis=0), robust_weight),
            robust_weight,
            prior.inheritance,
            PRIORS.prior_weight,
        )

        # Both orders of the daughters make the distribution symmetric in their difference.
        pairs = edges.split_edge_pairs
        both_orders = edges._replace(split_edge_pairs=np.r_[pairs, pairs[:, ::-1]])
        model = replace(self, inheritance=inheritance)
        residual = model._compute_residual(distribution, both_orders)
        prior_inliers = PRIORS.inlier_prior_weight * PRIORS.inlier_fraction
        return DaughterAppearanceModel(
            inheritance,
            prior.residual.fit(residual, np.tile(inlier_weight / 2, 2), PRIORS.prior_weight),
            (inlier_weight.sum() + prior_inliers) / (weight.sum() + PRIORS.inlier_prior_weight),
        )

    def _compute_inlier_log_odds(
        self, distribution: FeatureDistribution, edges: CandidateEdges
    ) -> np.ndarray:
        inlier = self.residual.compute_log_density(self._compute_residual(distribution, edges))
        outlier = distribution.scalar_log_density[edges.daughters].sum(axis=0)
        return inlier + logit(self.inlier_fraction) - outlier

    def _compute_residual(
        self, distribution: FeatureDistribution, edges: CandidateEdges
    ) -> np.ndarray:
        mother = distribution.centered_scalars[edges.mother]
        first, second = distribution.centered_scalars[edges.daughters]
        return np.c_[(first + second) / 2 - self.inheritance * mother, first - second]
