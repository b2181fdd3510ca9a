"""The confidence of a link: its marginal probability among all solutions of the graph."""

from typing import NamedTuple

import numpy as np

from flowgraph._utils.indexing import decode_pairs, encode_pairs, find_sorted_indices
from flowgraph.graph.flow_graph import LINK_COLUMNS
from flowgraph.graph.solution import Solution
from flowgraph.inference.belief_propagation import propagate_beliefs
from flowgraph.inference.candidate_edges import CandidateEdges, EventValues
from flowgraph.inference.node_confidence import compute_node_confidence
from flowgraph.tables.hypotheses import Hypotheses

# Divides the potentials, which count some evidence twice. Chosen on the development movies.
TEMPERATURE = 1.5
MIN_REDUCED_POTENTIAL = -100.0  # prevents underflow in products of weights
MAX_REDUCED_POTENTIAL = 60.0  # prevents overflow in products of weights
MIN_NODE_POTENTIAL = -1e13  # keeps the offsets of a forbidden node finite


class _LocalProblem(NamedTuple):
    """The part of a graph that is adjacent to a solution."""

    edges: CandidateEdges
    edge_keys: np.ndarray  # `encode_pairs` of each edge, ascending
    reduced_potentials: EventValues


def compute_link_confidence(
    solution: Solution, links: np.ndarray, hypotheses: Hypotheses | None = None
) -> np.ndarray:
    """Compute the marginal probability of each link, as a move or in a split or a merge.

    Parameters
    ----------
    solution
        A feasible solution. Only the arcs near it are considered.
    links : (E, 2) int
        Source and target nodes.
    hypotheses
        If given, a link is at most as probable as the segmentation of each of its nodes.

    Returns
    -------
    (E,) float
        Probabilities. For a link that is not in the graph, the probability that a track starts at
        its target.
    """
    edges, edge_keys, reduced_potentials = _build_local_problem(solution)
    tempered = (
        np.clip(potential / TEMPERATURE, MIN_REDUCED_POTENTIAL, MAX_REDUCED_POTENTIAL)
        for potential in reduced_potentials
    )
    marginals = propagate_beliefs(edges, EventValues(*tempered)).marginals
    edge_probability = edges.sum_by_edge(marginals)
    edge_index = find_sorted_indices(edge_keys, encode_pairs(*links.T))
    link_probability = np.append(edge_probability, 0)[edge_index]  # -1 is valid without edges too
    confidence = np.where(edge_index >= 0, link_probability, marginals.enter[links[:, 1]])
    if hypotheses is not None:
        # Segmentation errors persist, so those of a link's two nodes are strongly correlated.
        confidence *= compute_node_confidence(solution, hypotheses)[links].min(axis=1)
    return confidence.clip(0, 1)


def _build_local_problem(solution: Solution) -> _LocalProblem:
    """Collect the arcs at nodes that are selected or have a positive potential."""
    graph = solution.graph
    incoming_offset, outgoing_offset = _compute_node_offsets(solution)
    is_relevant = graph.potential > 0  # excludes most nodes of a dense grid
    is_relevant[solution.nodes] = True
    # The marginals are conditional on the selected member of each conflict set.
    is_excluded = np.zeros(len(graph.frame) + 1, bool)  # the last entry receives the padding
    is_excluded[graph.conflicts[solution.conflicts]] = True
    is_excluded[solution.nodes] = False

    keys, reduced = {}, {}
    for arc_type, link_columns in LINK_COLUMNS.items():
        nodes, potential = graph.get_arcs(arc_type)
        rows = np.flatnonzero(np.logical_or.reduce(is_relevant[nodes.T]) & (potential > -np.inf))
        if len(graph.conflicts):
            rows = rows[~is_excluded[nodes[rows]].any(axis=1)]
        rows = rows[np.argsort(nodes[rows, 0], kind="stable")]
        nodes = nodes[rows]
        source_columns, target_columns = np.transpose(link_columns)
        keys[arc_type] = encode_pairs(nodes[:, source_columns], nodes[:, target_columns])
        offsets = (
            outgoing_offset[nodes[:, np.unique(source_columns)]],
            incoming_offset[nodes[:, np.unique(target_columns)]],
        )
        reduced[arc_type] = potential[rows] - np.hstack(offsets).sum(axis=1)

    all_keys = np.concatenate([arc_keys.ravel() for arc_keys in keys.values()])
    edge_keys, edge_indices = np.unique(all_keys, return_inverse=True)
    move_edges, split_edges, merge_edges = np.split(
        edge_indices, np.cumsum([keys["move"].size, keys["split"].size])
    )
    edges = CandidateEdges(
        *decode_pairs(edge_keys), split_edges.reshape(-1, 2), merge_edges.reshape(-1, 2)
    )
    move = np.full(len(edge_keys), -np.inf)
    np.maximum.at(move, move_edges, reduced["move"])
    false_positive = -graph.potential - incoming_offset - outgoing_offset
    false_positive[graph.required] = -np.inf
    reduced_potentials = EventValues(
        move=move,
        split=reduced["split"],
        merge=reduced["merge"],
        enter=np.maximum(graph.enter, graph.spawn) - incoming_offset,
        exit=graph.exit - outgoing_offset,
        false_positive=false_positive,
    )
    return _LocalProblem(edges, edge_keys, reduced_potentials)


def _compute_node_offsets(solution: Solution) -> tuple[np.ndarray, np.ndarray]:
    """Return the (N,) offsets to subtract from each node's incoming and outgoing events.

    They give every selected event a reduced potential of 0. This reparametrisation changes no
    probability, and keeps the weights in floating-point range for potentials of any magnitude.
    """
    graph = solution.graph
    incoming = -np.maximum(graph.potential, MIN_NODE_POTENTIAL) / 2
    outgoing = incoming.copy()
    incoming[solution.nodes] = 0
    incoming[solution.enters] = graph.enter[solution.enters]
    incoming[solution.spawns] = graph.spawn[solution.spawns]
    outgoing[solution.exits] = graph.exit[solution.exits]
    for arc_type, selected, source_count in (
        ("move", solution.moves, 1),
        ("split", solution.splits, 1),
        ("merge", solution.merges, 2),
    ):
        nodes, potential = graph.get_arcs(arc_type)
        outgoing[nodes[selected, :source_count]] = potential[selected, None] / source_count
    return incoming, outgoing
