"""The user's known links: they initialise the fit, and have probability near 1 throughout it."""

from dataclasses import dataclass

import numpy as np

from flowgraph._utils.indexing import decode_pairs, encode_pairs, pair_equal_values
from flowgraph.association.generative.detection_index import DetectionIndex
from flowgraph.association.generative.model import MotionModel
from flowgraph.association.generative.motion_state import MotionState
from flowgraph.inference.candidate_edges import CandidateEdges, EventValues

BONUS_LOG_ODDS = 40.0  # per annotated link: a big-M that exceeds any potential of the model
INITIAL_FIT_ITERATIONS = 2  # on the annotated links alone


@dataclass(frozen=True, eq=False)
class AnnotatedLinks:
    """Links that are known to be correct, between nodes of a `DetectionIndex`."""

    keys: np.ndarray  # `encode_pairs` of each link, ascending

    @classmethod
    def from_rows(cls, detections: DetectionIndex, rows: np.ndarray) -> AnnotatedLinks:
        """Convert (E, 2) rows of the input, which must be mutually consistent links."""
        source, target = detections.row_to_node[rows.T]
        return cls(np.unique(encode_pairs(source, target)))

    def add_edges(self, edges: CandidateEdges) -> CandidateEdges:
        """Add the annotated links to `edges`, which must have no splits or merges yet."""
        keys = np.union1d(encode_pairs(edges.source, edges.target), self.keys)
        return CandidateEdges(*decode_pairs(keys))

    def add_edge_pairs(self, edges: CandidateEdges) -> CandidateEdges:
        """Add a split or a merge for each two annotated links that share an endpoint."""
        annotated = np.flatnonzero(self._is_annotated(edges))

        def add_pairs(pairs: np.ndarray, endpoint: np.ndarray) -> np.ndarray:
            annotated_pairs = annotated[pair_equal_values(endpoint[annotated])]
            return np.unique(np.r_[pairs, annotated_pairs], axis=0)

        return edges._replace(
            split_edge_pairs=add_pairs(edges.split_edge_pairs, edges.source),
            merge_edge_pairs=add_pairs(edges.merge_edge_pairs, edges.target),
        )

    def add_bonus(self, edges: CandidateEdges, potentials: EventValues) -> EventValues:
        """Add `BONUS_LOG_ODDS` to the potential of each arc, once per annotated link in it."""
        is_annotated = self._is_annotated(edges)

        def add_to_arcs(potential: np.ndarray, edge_mask: np.ndarray) -> np.ndarray:
            # A fully annotated arc must be selected even if the model forbids it.
            potential = np.where(edge_mask.all(axis=1), potential.clip(0), potential)
            return potential + BONUS_LOG_ODDS * edge_mask.sum(axis=1)

        return potentials._replace(
            move=add_to_arcs(potentials.move, is_annotated[:, None]),
            split=add_to_arcs(potentials.split, is_annotated[edges.split_edge_pairs]),
            merge=add_to_arcs(potentials.merge, is_annotated[edges.merge_edge_pairs]),
        )

    def initialize_fit(
        self, state: MotionState, model: MotionModel, is_model_fixed: bool
    ) -> tuple[MotionState, MotionModel]:
        """Fit to the annotated links alone, for movies in which nearest neighbours are wrong."""
        edges = self.add_edge_pairs(CandidateEdges(*decode_pairs(self.keys)))
        state = state.initialize_drift(state.detections.build_links(edges.source, edges.target))
        if is_model_fixed:
            return state, model

        move_probability = np.ones(len(edges.source))
        move_probability[edges.split_edge_pairs] = move_probability[edges.merge_edge_pairs] = 0
        zeros = np.zeros(len(state.detections))
        marginals = EventValues(
            move=move_probability,
            split=np.ones(len(edges.split_edge_pairs)),
            merge=np.ones(len(edges.merge_edge_pairs)),
            enter=zeros,
            exit=zeros,
            false_positive=zeros,
        )
        appearance_change = np.zeros(len(edges.source))
        for _ in range(INITIAL_FIT_ITERATIONS):
            state = state.fit(edges, marginals)
            model = model.fit_moves(state, edges, marginals, appearance_change)
        return state, model

    def _is_annotated(self, edges: CandidateEdges) -> np.ndarray:
        return np.isin(encode_pairs(edges.source, edges.target), self.keys)
