"""The likelihood of a division. A merge is scored as a division in reversed time."""

from dataclasses import dataclass

import numpy as np

from flowgraph._utils.statistics import compute_squared_norm, sample_likely_indices
from flowgraph.association.generative.detection_index import Links
from flowgraph.association.generative.displacement import DisplacementModel
from flowgraph.association.generative.division_appearance import DaughterAppearanceModel
from flowgraph.association.generative.division_geometry import (
    DivisionGeometry,
    DivisionGeometryModel,
)
from flowgraph.association.generative.motion_state import MotionState
from flowgraph.association.generative.priors import CANDIDATE_PRIORS
from flowgraph.inference.candidate_edges import CandidateEdges


@dataclass(frozen=True, eq=False)
class DivisionModel:
    """The positions and the appearance of two daughters, given their mother."""

    geometry: DivisionGeometryModel
    appearance: DaughterAppearanceModel | None  # None without masks

    @classmethod
    def from_priors(cls, state: MotionState, displacement: DisplacementModel) -> DivisionModel:
        distribution = state.detections.feature_distribution
        return cls(
            DivisionGeometryModel.from_priors(displacement),
            DaughterAppearanceModel.from_priors(distribution) if distribution else None,
        )

    def compute_log_likelihood(
        self, state: MotionState, displacement: DisplacementModel, edges: CandidateEdges
    ) -> np.ndarray:
        """Return each split's log density of positions plus its appearance log ratio."""
        geometry = DivisionGeometry.from_splits(state, displacement, edges)
        log_likelihood = self.geometry.compute_log_density(geometry, displacement)
        if self.appearance and (distribution := state.detections.feature_distribution):
            log_likelihood += self.appearance.compute_log_ratio(distribution, edges)
        return log_likelihood

    def compute_optimistic_log_likelihood(self, state: MotionState, links: Links) -> np.ndarray:
        """Return a term per link. The sum for two links is an optimistic estimate for a split."""
        priors, distance = CANDIDATE_PRIORS, self.geometry.typical_daughter_distance
        squared_width = (priors.daughter_density_width * distance) ** 2 * links.frame_difference
        squared_distance = compute_squared_norm(state.compute_innovation(links)) / squared_width
        log_peak = np.log(priors.daughter_density_peak / distance**state.detections.ndim)
        return log_peak - priors.daughter_density_exponent * np.log1p(squared_distance)

    def fit(
        self,
        state: MotionState,
        displacement: DisplacementModel,
        edges: CandidateEdges,
        split_probability: np.ndarray,
    ) -> DivisionModel:
        sample = sample_likely_indices(split_probability)
        edges = edges._replace(split_edge_pairs=edges.split_edge_pairs[sample])
        weight = split_probability[sample]
        geometry = DivisionGeometry.from_splits(state, displacement, edges)
        appearance = None
        if self.appearance and (distribution := state.detections.feature_distribution):
            appearance = self.appearance.fit(distribution, edges, weight)
        return DivisionModel(self.geometry.fit(geometry, displacement, weight), appearance)
