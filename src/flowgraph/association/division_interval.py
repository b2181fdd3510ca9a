"""A minimum interval between divisions in a lineage, which no single arc potential can express."""

from dataclasses import replace

import numpy as np

from flowgraph.association.generative.model import MotionModel
from flowgraph.association.generative.priors import DIVISION_PRIORS as PRIORS
from flowgraph.graph.flow_graph import FlowGraph


def forbid_early_divisions(
    graph: FlowGraph, moves: np.ndarray, splits: np.ndarray, model: MotionModel
) -> FlowGraph | None:
    """Forbid selected divisions that violate the minimum interval.

    Of two successive divisions that are too close, the one with the lower potential is forbidden,
    with all other splits that have the same node as mother or daughter. So is a division whose
    daughter exits at once far from the border: that daughter is probably a fragment of a mask.

    Parameters
    ----------
    graph
        The graph that was solved.
    moves, splits
        Indices or masks of the selected arcs.
    model
        Its division rate sets the interval.

    Returns
    -------
    FlowGraph or None
        A copy in which the forbidden splits have potential -inf, or None if there are none.
    """
    node_count = len(graph.frame)
    split_nodes, potential = graph.splits[splits], graph.split_potential[splits]
    mother = split_nodes[:, 0]
    predecessor = np.arange(node_count)  # the first node of a tracklet maps to itself
    predecessor[graph.moves[moves, 1]] = graph.moves[moves, 0]
    birth_split = np.full(node_count, -1)  # the selected split of which the node is a daughter
    birth_split[split_nodes[:, 1:]] = np.arange(len(split_nodes))[:, None]

    division_rate = model.rates.event_models["divide"].mean_rate
    min_interval = min(
        PRIORS.recent_division_frames, int(PRIORS.min_interval_fraction / (division_rate + 1e-9))
    )
    ancestor = mother
    for _ in range(min_interval):
        ancestor = predecessor[ancestor]
    age = graph.frame[mother] - graph.frame[ancestor]
    is_early = (birth_split[ancestor] >= 0) & (age < min_interval)
    is_later_weaker = potential <= potential[birth_split[ancestor]]
    is_forbidden = np.isin(graph.splits[:, 0], mother[is_early & is_later_weaker])
    is_forbidden |= np.isin(graph.splits[:, 1:], ancestor[is_early & ~is_later_weaker]).any(axis=1)

    if min_interval > 2:  # then a daughter with only one or two detections is implausible too
        is_track_end = np.ones(node_count, bool)
        is_track_end[graph.moves[moves, 0]] = is_track_end[mother] = False
        interior_ends = np.flatnonzero(is_track_end & (graph.exit < PRIORS.interior_exit_log_odds))
        last_nodes = np.r_[interior_ends, predecessor[interior_ends]]
        fragments = last_nodes[birth_split[last_nodes] >= 0]
        is_forbidden |= np.isin(graph.splits[:, 1:], fragments).any(axis=1)

    is_forbidden &= graph.split_potential > -np.inf
    if not is_forbidden.any():
        return None
    return replace(graph, split_potential=np.where(is_forbidden, -np.inf, graph.split_potential))
