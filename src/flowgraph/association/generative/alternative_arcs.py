"""Search and score the arcs of nodes that the fit did not include."""

import numpy as np

from flowgraph._utils.kdtree import FrameKDTree
from flowgraph._utils.statistics import compute_squared_norm
from flowgraph.association.generative.candidates import (
    NeighborCounts,
    NeighborSearch,
    add_edge_pairs,
)
from flowgraph.association.generative.detection_index import Links
from flowgraph.association.generative.potentials import PairType, PotentialScorer
from flowgraph.association.generative.priors import ALTERNATIVE_PRIORS as PRIORS
from flowgraph.association.settings import LinkingSettings
from flowgraph.inference.candidate_edges import CandidateEdges
from flowgraph.tables.hypotheses import Hypotheses
from flowgraph.tables.metadata import ArcsByType

NEIGHBOR_COUNTS = NeighborCounts(next_frame=8, later_frames=3)  # hypotheses crowd the neighbours
MIN_PAIR_WEIGHT = 1e-6  # optimistic weight below which a split or a merge is not scored
MIN_PAIR_POTENTIAL = -5.0  # a worse split or merge is omitted
MOVE_PRUNING_MARGIN = 14.0  # a move this far below a typical one is omitted
SIBLING_COLUMNS: dict[PairType, list[int]] = {"split": [1, 2], "merge": [0, 1]}


def score_alternative_arcs(
    scorer: PotentialScorer, settings: LinkingSettings, is_base: np.ndarray, hypotheses: Hypotheses
) -> ArcsByType:
    """Return the rows and potentials of the plausible arcs that have a node outside the base."""
    index = scorer.state.detections
    is_base, is_part = is_base[index.node_to_row], hypotheses.is_part[index.node_to_row]
    settings = settings.limit_max_gap(index.duration, len(index))
    sources = _find_sources(scorer, np.flatnonzero(~is_base), settings.max_gap)
    links = NeighborSearch(scorer, NEIGHBOR_COUNTS, settings).find_links(sources)
    is_new = ~(is_base[links.source] & is_base[links.target])

    new_links = links.select(is_new)
    potential = scorer.score_moves(CandidateEdges(new_links.source, new_links.target)).potential
    has_part = is_part[new_links.source] | is_part[new_links.target]
    bounded = np.flatnonzero(has_part & (new_links.frame_difference == 1))
    floor = _compute_part_move_floor(scorer, new_links.select(bounded))
    potential[bounded] = np.maximum(potential[bounded], floor)
    keep_mask = potential > scorer.model.typical_link_log_odds - MOVE_PRUNING_MARGIN
    moves = np.c_[new_links.source, new_links.target][keep_mask]
    arcs = {"move": (index.node_to_row[moves], potential[keep_mask])}

    direct = links.select(links.frame_difference == 1)
    edges = CandidateEdges(direct.source, direct.target)
    split_weight = scorer.compute_optimistic_weights("split", edges)
    merge_weight = scorer.compute_optimistic_weights("merge", edges) if settings.merges else None
    edges = add_edge_pairs(edges, split_weight, merge_weight, MIN_PAIR_WEIGHT)
    nodes = edges.get_arc_nodes()
    edges = edges._replace(
        split_edge_pairs=edges.split_edge_pairs[~is_base[nodes["split"]].all(axis=1)],
        merge_edge_pairs=edges.merge_edge_pairs[~is_base[nodes["merge"]].all(axis=1)],
    )
    nodes = edges.get_arc_nodes()
    for name, siblings in SIBLING_COLUMNS.items():
        potential = scorer.score_pairs(name, edges)
        rows = index.node_to_row[nodes[name]]
        first, second = hypotheses.source_rows[rows[:, siblings].T]
        is_shared = (first[:, :, None] == second[:, None]) & (first[:, :, None] >= 0)
        are_parts = hypotheses.is_part[rows[:, siblings]].all(axis=1)
        is_conflict = is_shared.any(axis=(1, 2)) & ~are_parts
        keep_mask = (potential > MIN_PAIR_POTENTIAL) & ~is_conflict
        arcs[name] = rows[keep_mask], potential[keep_mask]
    return arcs


def _find_sources(scorer: PotentialScorer, nodes: np.ndarray, max_gap: int) -> np.ndarray:
    """Return `nodes`, and their nearest nodes in each of the frames from which a link can come."""
    time, position = scorer.state.detections.time, scorer.state.position
    tree = FrameKDTree(time, position)
    is_source = np.zeros(len(time) + 1, bool)  # the last entry receives the padding
    is_source[nodes] = True
    counts = [NEIGHBOR_COUNTS.next_frame] + [NEIGHBOR_COUNTS.later_frames] * max_gap
    for frame_difference, count in enumerate(counts, 1):
        is_source[tree.query(time[nodes] - frame_difference, position[nodes], count)[1]] = True
    return np.flatnonzero(is_source[:-1])


def _compute_part_move_floor(scorer: PotentialScorer, links: Links) -> np.ndarray:
    index = scorer.state.detections
    assert index.feature_distribution is not None
    distribution = index.feature_distribution
    source_size, target_size = map(distribution.get_size, (links.source, links.target))
    radius = distribution.features.radius[links.target] / index.length_scale
    squared_radii = compute_squared_norm(scorer.state.compute_innovation(links)) / radius**2
    return (
        scorer.model.typical_link_log_odds
        - PRIORS.link_tolerance
        - PRIORS.part_displacement_penalty * squared_radii
        - PRIORS.part_size_penalty * np.log(target_size / source_size) ** 2
    )
