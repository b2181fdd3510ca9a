"""The overlap term of a link: what the overlap of its masks adds to its other log-odds."""

from dataclasses import dataclass

import numpy as np

from flowgraph._utils.logistic import LogisticModel
from flowgraph._utils.statistics import get_subsample_slice
from flowgraph.association.generative.detection_index import Links
from flowgraph.association.generative.feature_distribution import FeatureDistribution
from flowgraph.association.generative.priors import OVERLAP_PRIORS as PRIORS

# The design matrix has an intercept and the basis functions, followed by the overlap columns.
BASELINE_COLUMN_COUNT = 1 + len(PRIORS.basis_centers)
OVERLAP_COLUMN_COUNT = 2


@dataclass(frozen=True, eq=False)
class OverlapModel:
    """Two nested logistic regressions of a link's marginal probability."""

    baseline: LogisticModel  # on the link's other log-odds
    full: LogisticModel  # on those and the overlap

    @classmethod
    def from_priors(cls) -> OverlapModel:
        """Create an initial model, whose log-odds are 0."""
        return cls(
            LogisticModel(np.zeros(BASELINE_COLUMN_COUNT)),
            LogisticModel(np.zeros(BASELINE_COLUMN_COUNT + OVERLAP_COLUMN_COUNT)),
        )

    def compute_log_odds(
        self, distribution: FeatureDistribution, links: Links, other_log_odds: np.ndarray
    ) -> np.ndarray:
        """Return the overlap term of each link. It is 0 for a link that skips a frame."""
        consecutive = np.flatnonzero(links.frame_difference == 1)
        design = _build_design(distribution, links.select(consecutive), other_log_odds[consecutive])
        baseline = self.baseline.compute_log_odds(design[:, :BASELINE_COLUMN_COUNT])
        difference = np.zeros(len(other_log_odds))
        difference[consecutive] = self.full.compute_log_odds(design) - baseline
        return np.maximum(PRIORS.evidence_weight * difference, PRIORS.min_log_odds)

    def fit(
        self,
        distribution: FeatureDistribution,
        links: Links,
        other_log_odds: np.ndarray,
        probability: np.ndarray,
    ) -> OverlapModel:
        consecutive = np.flatnonzero(links.frame_difference == 1)
        sample = consecutive[get_subsample_slice(len(consecutive) // 2)]  # twice the default size
        design = _build_design(distribution, links.select(sample), other_log_odds[sample])
        prior_std = np.repeat(
            [PRIORS.basis_coefficient_std, PRIORS.overlap_coefficient_std],
            [BASELINE_COLUMN_COUNT, OVERLAP_COLUMN_COUNT],
        )

        def fit_columns(model: LogisticModel) -> LogisticModel:
            count = len(model.coefficients)
            return model.fit(
                design[:, :count], probability[sample], np.zeros(count), prior_std[:count]
            )

        return OverlapModel(fit_columns(self.baseline), fit_columns(self.full))


def _build_design(
    distribution: FeatureDistribution, links: Links, other_log_odds: np.ndarray
) -> np.ndarray:
    """Return the design matrix. An overlap column is the square root of a shared fraction."""
    centers = np.array(PRIORS.basis_centers)[:, None]
    basis = np.tanh((other_log_odds - centers) / PRIORS.basis_width)
    overlap = distribution.get_overlap(links.source, links.target)
    source_coverage = np.sqrt(overlap / distribution.get_size(links.source))
    target_coverage = np.sqrt(overlap / distribution.get_size(links.target))
    return np.array([np.ones(len(other_log_odds)), *basis, source_coverage, target_coverage]).T
