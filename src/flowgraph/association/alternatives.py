"""Extend a fitted association to the nodes of other segmentation hypotheses.

The motion model is fitted to one conflict-free segmentation, the *base*. Its link potentials are
rewards, so an explanation with more objects would always win. The potential of each node therefore
cancels the reward of its links, and adds the value of the pixels that it stands for:

    potential = value of its pixels - reward of its links + weight * prior log-odds

Two explanations of the same pixels then differ only by their priors, by links that are worse than
typical, and by the entries, exits and divisions that they need.
"""

from dataclasses import replace

import numpy as np

from flowgraph._utils.indexing import find_largest_neighbors
from flowgraph.association.fit import Association
from flowgraph.association.generative.alternative_arcs import score_alternative_arcs
from flowgraph.association.generative.potentials import PotentialScorer
from flowgraph.association.generative.priors import ALTERNATIVE_PRIORS as PRIORS
from flowgraph.association.generative.state_extension import extend_state
from flowgraph.graph.flow_graph import FlowGraph
from flowgraph.tables.detections import Detections
from flowgraph.tables.hypotheses import Hypotheses
from flowgraph.tables.metadata import ArcsByType


def extend_association(
    association: Association, base_nodes: np.ndarray, detections: Detections
) -> Association:
    """Build the graph of all `detections` from an `association` that was fitted to `base_nodes`.

    Where a base node has no alternative and cannot be debris, its potentials do not change.
    """
    model, state, base_graph = association.motion, association.state, association.graph
    hypotheses, coverage = detections.hypotheses, detections.coverage
    if model is None or state is None or hypotheses is None or coverage is None:
        return association
    is_base = np.zeros(len(detections.time), bool)
    is_base[base_nodes] = True
    base_coverage, graph = coverage[base_nodes], base_graph
    if not is_base.all():
        # A node's proxy is the base node with which it has most in common.
        common = (coverage @ base_coverage.T).tocoo()
        proxy = find_largest_neighbors(np.column_stack(common.coords), common.data, len(is_base))
        proxy[base_nodes] = np.arange(len(base_nodes))
        state = extend_state(state, base_nodes, proxy, detections)
        scorer = PotentialScorer(model, state)
        new_arcs = score_alternative_arcs(scorer, association.settings, is_base, hypotheses)
        graph = _embed_graph(base_graph, base_nodes, new_arcs, scorer, hypotheses)

    best_moves = np.full((2, len(is_base)), model.typical_link_log_odds - PRIORS.link_tolerance)
    for best_potential, nodes in zip(best_moves, graph.moves.T, strict=True):
        np.maximum.at(best_potential, nodes, graph.move_potential)
    reward = best_moves.mean(axis=0)
    prior = PRIORS.prior_weight * hypotheses.prior_log_odds

    # The value of a base node is what a track gains from it, apart from its prior. The node divides
    # it among its input masks by area. A mask that may be debris is worth less.
    base_value = base_graph.potential + reward[base_nodes] - prior[base_nodes]
    inputs = slice(hypotheses.input_count)
    area = detections.table["area"].to_numpy()[inputs]
    value_per_pixel = base_value / (base_coverage @ area)
    value = base_coverage.T @ value_per_pixel * area
    value = np.minimum(value, -PRIORS.prior_weight * hypotheses.debris_log_odds[inputs])
    graph = replace(
        graph,
        potential=coverage @ value - reward + prior,
        **_bound_events(graph, hypotheses, reward, model.typical_link_log_odds),
    )
    likely_links = base_nodes[association.likely_links]
    return replace(association, graph=graph, state=state, likely_links=likely_links)


def _embed_graph(
    base_graph: FlowGraph,
    base_nodes: np.ndarray,
    new_arcs: ArcsByType,
    scorer: PotentialScorer,
    hypotheses: Hypotheses,
) -> FlowGraph:
    """Return a graph of all nodes with the base's events and `new_arcs`. Node potentials are 0."""
    index, arrays = scorer.state.detections, {}
    for name, (new_nodes, new_potential) in new_arcs.items():
        nodes, potential = base_graph.get_arcs(name)
        arrays[f"{name}s"] = np.r_[base_nodes[nodes], new_nodes]
        arrays[f"{name}_potential"] = np.r_[potential, new_potential]
    for name in "enter", "exit":
        arrays[name] = getattr(scorer.unary, name)[index.row_to_node]
        arrays[name][base_nodes] = getattr(base_graph, name)
    return FlowGraph(index.time[index.row_to_node], 0, conflicts=hypotheses.conflicts, **arrays)


def _bound_events(
    graph: FlowGraph, hypotheses: Hypotheses, reward: np.ndarray, typical_link_log_odds: float
) -> dict[str, np.ndarray]:
    """Return the potentials of entries, exits, splits and merges, lowered where nodes conflict."""
    # A model that was fitted to faulty masks learns their errors as likely divisions and exits.
    is_suspect, bound = _find_suspect_nodes(hypotheses), PRIORS.max_suspect_event_log_odds
    # Each of a split's three nodes cancels half of its reward on that side.
    max_split_potential = reward[graph.splits].sum(axis=1) / 2 + bound
    max_split_potential[~is_suspect[graph.splits].any(axis=1)] = np.inf
    has_part = hypotheses.is_part[graph.merges].any(axis=1)  # no gap link can express that merge
    potentials = {
        "split_potential": np.minimum(graph.split_potential, max_split_potential),
        "merge_potential": np.where(has_part, -np.inf, graph.merge_potential),
    }

    is_plausible = graph.move_potential > typical_link_log_odds - PRIORS.continuation_margin
    is_plausible &= np.diff(graph.frame[graph.moves]).ravel() == 1
    for name, end_frame, column in ("enter", graph.frame.min(), 1), ("exit", graph.frame.max(), 0):
        potential = getattr(graph, name).copy()
        np.minimum(potential, bound, out=potential, where=is_suspect & (graph.frame != end_frame))
        # A cell does not appear or vanish inside a mask that continues.
        nodes = graph.moves[is_plausible, column]
        potential[nodes[hypotheses.is_part[nodes]]] = -np.inf
        potentials[name] = potential
    return potentials


def _find_suspect_nodes(hypotheses: Hypotheses) -> np.ndarray:
    """Return whether each node conflicts with a node of higher prior log-odds."""
    sets = hypotheses.conflicts
    prior = np.append(hypotheses.prior_log_odds, -np.inf)[sets]
    is_suspect = np.zeros(len(hypotheses.kind) + 1, bool)  # the last entry receives the padding
    is_suspect[sets[prior < prior.max(axis=1, keepdims=True, initial=-np.inf)]] = True
    return is_suspect[:-1]
