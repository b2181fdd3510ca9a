"""Reference solvers and solution checks, which share no code with `flowgraph.solver`."""

from collections import Counter
from functools import cache

import networkx as nx
import numpy as np
import pytest


def solve_by_dynamic_programming(graph):
    """Return the optimal objective of a graph without merges, conflicts and required nodes.

    Nodes are visited in frame order. The state is the set of later nodes that have an incoming arc.
    """
    order = np.argsort(graph.frame, kind="stable").tolist()
    outgoing = {node: [(graph.exit[node], frozenset())] for node in order}
    for arcs, potentials in (
        (graph.moves, graph.move_potential),
        (graph.splits, graph.split_potential),
    ):
        for (tail, *heads), potential in zip(arcs.tolist(), potentials, strict=True):
            outgoing[tail].append((potential, frozenset(heads)))

    @cache
    def maximize_from(index, used_heads):
        if index == len(order):
            return 0.0
        node = order[index]
        if node in used_heads:
            unoccupied_total, arrival_potential = -np.inf, 0
        else:
            unoccupied_total = maximize_from(index + 1, used_heads)
            arrival_potential = max(graph.enter[node], graph.spawn[node])
        departure_total = max(
            potential + maximize_from(index + 1, (used_heads - {node}) | heads)
            for potential, heads in outgoing[node]
            if not heads & used_heads
        )
        return max(unoccupied_total, arrival_potential + graph.potential[node] + departure_total)

    return maximize_from(0, frozenset())


def solve_by_enumeration(graph):
    """Return the optimal objective of any small graph, or -inf if it is infeasible.

    Every set of compatible arcs is combined with every feasible set of occupied nodes.
    """
    arcs = [
        (frozenset(nodes[:tail_count]), frozenset(nodes[tail_count:]), potential)
        for arc_nodes, potentials, tail_count in (
            (graph.moves, graph.move_potential, 1),
            (graph.splits, graph.split_potential, 1),
            (graph.merges, graph.merge_potential, 2),
        )
        for nodes, potential in zip(arc_nodes.tolist(), potentials.tolist(), strict=True)
    ]
    arc_totals = {(frozenset(), frozenset()): 0.0}  # the maximum for each (tails, heads)
    for tails, heads, potential in arcs:
        for (used_tails, used_heads), total in list(arc_totals.items()):
            if not (used_tails & tails or used_heads & heads):
                key = used_tails | tails, used_heads | heads
                arc_totals[key] = max(arc_totals.get(key, -np.inf), total + potential)

    nodes = np.arange(len(graph.frame))
    node_masks = (np.arange(2 ** len(nodes))[:, None] >> nodes & 1).astype(bool)
    node_masks = node_masks[node_masks[:, graph.required].all(axis=1)]
    for members in graph.conflicts:
        node_masks = node_masks[node_masks[:, members[members >= 0]].sum(axis=1) <= 1]

    optimum = -np.inf
    for (used_tails, used_heads), arc_total in arc_totals.items():
        start_potentials, end_potentials = np.maximum(graph.enter, graph.spawn), graph.exit.copy()
        start_potentials[list(used_heads)] = end_potentials[list(used_tails)] = 0
        node_potentials = graph.potential + (start_potentials + end_potentials)
        compatible_masks = node_masks[node_masks[:, list(used_tails | used_heads)].all(axis=1)]
        node_totals = np.where(compatible_masks, node_potentials, 0).sum(axis=1)
        optimum = max(optimum, arc_total + node_totals.max(initial=-np.inf))
    return optimum


def solve_by_network_simplex(graph, scale=10**9):
    """Return the optimal objective of a graph without splits, as a min-cost circulation."""
    network = nx.MultiDiGraph()
    network.add_edge("sink", "source", capacity=len(graph.frame), weight=0)

    def add_edge(tail, head, potential):
        if potential > -np.inf:
            network.add_edge(tail, head, capacity=1, weight=-round(potential * scale))

    for node in range(len(graph.frame)):
        add_edge(("in", node), ("out", node), graph.potential[node])
        add_edge("source", ("in", node), graph.enter[node])
        add_edge("source", ("in", node), graph.spawn[node])
        add_edge(("out", node), "sink", graph.exit[node])
    for (tail, head), potential in zip(graph.moves.tolist(), graph.move_potential, strict=True):
        add_edge(("out", tail), ("in", head), potential)
    return -nx.network_simplex(network)[0] / scale


def assert_feasible(solution):
    """Assert that every constraint holds, and that `links` and `objective` match the selection."""
    graph = solution.graph
    moves = graph.moves[solution.moves]
    splits = graph.splits[solution.splits]
    merges = graph.merges[solution.merges]
    arrivals = [*solution.enters, *solution.spawns, *moves[:, 1], *splits[:, 1:].ravel()]
    arrivals += [*merges[:, 2]]
    departures = [*solution.exits, *moves[:, 0], *splits[:, 0], *merges[:, :2].ravel()]
    assert set(graph.required) <= set(solution.nodes)
    assert (np.isin(graph.conflicts, solution.nodes).sum(axis=1) <= 1).all()
    assert Counter(arrivals) == Counter(departures) == dict.fromkeys(solution.nodes, 1)

    links = moves.tolist()
    links += [[mother, daughter] for mother, *pair in splits.tolist() for daughter in pair]
    links += [[parent, child] for *pair, child in merges.tolist() for parent in pair]
    assert solution.links.tolist() == sorted(links)

    expected_objective = (
        graph.potential[solution.nodes].sum()
        + graph.enter[solution.enters].sum()
        + graph.spawn[solution.spawns].sum()
        + graph.exit[solution.exits].sum()
        + graph.move_potential[solution.moves].sum()
        + graph.split_potential[solution.splits].sum()
        + graph.merge_potential[solution.merges].sum()
    )
    assert solution.objective == pytest.approx(expected_objective, rel=1e-12, abs=1e-9)


def assert_optimal(solution, optimum):
    assert_feasible(solution)
    assert solution.status == "optimal"
    assert solution.objective == solution.bound == pytest.approx(optimum, rel=1e-12, abs=1e-6)
