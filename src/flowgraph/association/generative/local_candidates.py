"""Unpruned candidates near a user's correction, which can make improbable arcs optimal."""

import numpy as np

from flowgraph.association.generative.candidates import (
    FULL_NEIGHBOR_COUNTS,
    NeighborSearch,
    add_edge_pairs,
)
from flowgraph.association.generative.model import MotionModel
from flowgraph.association.generative.motion_state import MotionState
from flowgraph.association.generative.potentials import PotentialScorer
from flowgraph.association.settings import LinkingSettings
from flowgraph.inference.candidate_edges import CandidateEdges
from flowgraph.tables.metadata import ArcsByType

MAX_PAIR_GAP_FRAMES = 1  # for an edge of a split or a merge; bounds the number of pairs


def score_local_candidates(
    model: MotionModel,
    state: MotionState,
    settings: LinkingSettings,
    rows: np.ndarray,
    row_pairs: np.ndarray,
) -> ArcsByType:
    """Score all arcs from the sources that have a candidate link at `rows`, and (E, 2) `row_pairs`.

    Returns the rows and the potentials of the arcs of each type, without the forbidden ones.
    """
    detections = state.detections
    scorer = PotentialScorer(model, state)
    settings = settings.limit_max_gap(detections.duration, len(detections))
    nodes = detections.row_to_node[rows]
    source_times = detections.time[nodes, None] - np.arange(settings.max_gap + 2)
    sources = np.flatnonzero(np.isin(detections.time, source_times))
    links = NeighborSearch(scorer, FULL_NEIGHBOR_COUNTS, settings).find_links(sources)
    is_incident = np.isin(links.source, nodes) | np.isin(links.target, nodes)
    is_local = np.isin(links.source, links.source[is_incident])
    local_pairs = np.c_[links.source, links.target][is_local]
    node_pairs = np.unique(np.r_[local_pairs, detections.row_to_node[row_pairs]], axis=0)

    edges = CandidateEdges(*node_pairs.T.copy())
    gap_length = detections.build_links(edges.source, edges.target).gap_length
    pair_score = (gap_length <= MAX_PAIR_GAP_FRAMES).astype(float)
    edges = add_edge_pairs(edges, pair_score, pair_score, threshold=0.0)
    potentials = {
        "move": scorer.score_moves(edges).potential,
        "split": scorer.score_pairs("split", edges),
        "merge": scorer.score_pairs("merge", edges),
    }
    arcs = {}
    for arc_type, arc_nodes in edges.get_arc_nodes().items():
        is_allowed = potentials[arc_type] > -np.inf
        arc_rows = detections.node_to_row[arc_nodes[is_allowed]]
        arcs[arc_type] = arc_rows, potentials[arc_type][is_allowed]
    return arcs
