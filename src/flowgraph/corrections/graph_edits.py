"""Express corrections in a graph, as required nodes and forbidden (-inf) potentials."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from flowgraph._utils.indexing import encode_pairs, pair_equal_values
from flowgraph.corrections.constraints import Correction
from flowgraph.graph.flow_graph import LINK_COLUMNS, FlowGraph
from flowgraph.inference.candidate_edges import CandidateEdges
from flowgraph.tables.metadata import ArcsByType


def apply_corrections(graph: FlowGraph, corrections: Sequence[Correction]) -> FlowGraph:
    """Return the graph whose solutions are those that satisfy `corrections`.

    The number of its nodes determines whether a correction is a detection, a link or a division.
    """

    def get_nodes(is_required: bool, width: int) -> np.ndarray:
        nodes = [
            c.nodes for c in corrections if (c.is_required, len(c.nodes)) == (is_required, width)
        ]
        return np.array(nodes, np.int64).reshape(-1, width)

    divisions = get_nodes(True, 3)
    links = np.unique(np.r_[get_nodes(True, 2), divisions[:, [0, 1]], divisions[:, [0, 2]]], axis=0)
    graph = _require_nodes(graph, get_nodes(True, 1).ravel())
    graph = require_links(add_link_arcs(graph, links), links)
    return _forbid(graph, get_nodes(False, 1), get_nodes(False, 2), get_nodes(False, 3))


def add_arcs(graph: FlowGraph, arcs: ArcsByType) -> FlowGraph:
    """Append those of `arcs` that `graph` lacks."""
    changes = {}
    for arc_type, (nodes, potential) in arcs.items():
        old_nodes, old_potential = graph.get_arcs(arc_type)
        nearby = old_nodes[np.isin(old_nodes[:, 0], nodes)]
        # The sorted nodes identify an arc, because their frames determine their roles.
        keys = np.sort(np.r_[nearby, nodes], axis=1)
        first_indices = np.unique(keys, axis=0, return_index=True)[1] - len(nearby)
        missing = first_indices[first_indices >= 0]
        changes[f"{arc_type}s"] = np.r_[old_nodes, nodes[missing]]
        changes[f"{arc_type}_potential"] = np.r_[old_potential, potential[missing]]
    return replace(graph, **changes)


def add_link_arcs(graph: FlowGraph, links: np.ndarray) -> FlowGraph:
    """Append, as forbidden arcs, the missing moves, splits and merges that sorted `links` form."""
    if not len(links):
        return graph
    source, target = links.T
    edges = CandidateEdges(source, target, pair_equal_values(source), pair_equal_values(target))
    arcs = {
        name: (nodes, np.full(len(nodes), -np.inf)) for name, nodes in edges.get_arc_nodes().items()
    }
    return add_arcs(graph, arcs)


def require_links(graph: FlowGraph, links: np.ndarray) -> FlowGraph:
    """Require both nodes of each of the (E, 2) `links`, and forbid every arc that competes with it.

    `graph` must have the arcs of `add_link_arcs`. The indices of its arcs do not change.
    """
    if not len(links):
        return graph
    out_degree, in_degree = (np.bincount(nodes, minlength=len(graph.frame)) for nodes in links.T)
    changes = {}
    for arc_type in LINK_COLUMNS:
        source, target, potential = _get_arc_links(graph, arc_type)
        is_required = np.isin(encode_pairs(source, target), encode_pairs(*links.T))
        # An arc is feasible only if it contains all required links that leave its sources and all
        # that enter its targets. The two links of a split share a source; of a merge, a target.
        required_count = is_required.sum(axis=1, keepdims=True)
        leaving_count = required_count if arc_type == "split" else is_required
        entering_count = required_count if arc_type == "merge" else is_required
        is_competing = (leaving_count < out_degree[source]) | (entering_count < in_degree[target])
        potential = np.where(is_required.all(axis=1), _make_finite(potential), potential)
        changes[f"{arc_type}_potential"] = np.where(is_competing.any(axis=1), -np.inf, potential)
    graph = _require_nodes(graph, links.ravel())
    return replace(
        graph,
        enter=np.where(in_degree, -np.inf, graph.enter),
        spawn=np.where(in_degree, -np.inf, graph.spawn),
        exit=np.where(out_degree, -np.inf, graph.exit),
        **changes,
    )


def _require_nodes(graph: FlowGraph, nodes: np.ndarray) -> FlowGraph:
    """Require `nodes`, and allow each to start and end a track, so that the graph is feasible."""
    if not len(nodes):
        return graph
    changes = {name: getattr(graph, name).copy() for name in ("potential", "enter", "exit")}
    for potential in changes.values():
        potential[nodes] = _make_finite(potential)[nodes]
    return replace(graph, required=np.r_[graph.required, nodes], **changes)


def _forbid(
    graph: FlowGraph, nodes: np.ndarray, links: np.ndarray, divisions: np.ndarray
) -> FlowGraph:
    changes = {"potential": graph.potential.copy()}
    changes["potential"][nodes] = -np.inf
    for arc_type in LINK_COLUMNS:
        source, target, potential = _get_arc_links(graph, arc_type)
        is_forbidden = np.isin(encode_pairs(source, target), encode_pairs(*links.T)).any(axis=1)
        changes[f"{arc_type}_potential"] = np.where(is_forbidden, -np.inf, potential)
    splits = np.flatnonzero(np.isin(graph.splits[:, 0], divisions[:, 0]))
    is_equal = np.sort(graph.splits[splits], axis=1)[:, None] == np.sort(divisions, axis=1)
    changes["split_potential"][splits[is_equal.all(axis=2).any(axis=1)]] = -np.inf
    return replace(graph, **changes)


def _get_arc_links(graph: FlowGraph, arc_type: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the sources and the targets, each (arcs, links per arc), and the arcs' potentials."""
    nodes, potential = graph.get_arcs(arc_type)
    source_columns, target_columns = np.transpose(LINK_COLUMNS[arc_type])
    return nodes[:, source_columns], nodes[:, target_columns], potential


def _make_finite(potential: np.ndarray) -> np.ndarray:
    """Replace -inf by the lowest finite potential, or by 0 if that is lower."""
    return np.maximum(potential, potential[potential > -np.inf].min(initial=0))
