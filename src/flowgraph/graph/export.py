"""Convert a `FlowGraph` to networkx."""

from typing import TYPE_CHECKING

import networkx as nx
import numpy as np

from flowgraph.graph.variable_types import ARC_TYPES, VariableType

if TYPE_CHECKING:
    from flowgraph.graph.flow_graph import FlowGraph


def convert_graph_to_networkx(graph: "FlowGraph") -> nx.DiGraph:
    """Build the graph that `FlowGraph.to_networkx` describes."""
    network = nx.DiGraph()
    nodes = np.arange(len(graph.frame))
    network.add_nodes_from([*nodes.tolist(), "source", "sink"])
    nx.set_node_attributes(network, dict(enumerate(graph.frame.tolist())), "frame")
    nx.set_node_attributes(network, dict(enumerate(graph.potential.tolist())), "potential")
    _add_edges(network, "source", nodes, graph.enter)
    _add_edges(network, "spawn", nodes, graph.spawn)
    _add_edges(network, nodes, "sink", graph.exit)
    for arc_type in ARC_TYPES.values():
        _add_arcs(network, graph, arc_type)
    conflicts = [set(members) - {-1} for members in graph.conflicts.tolist()]
    network.graph.update(conflicts=conflicts, required=graph.required.tolist())
    return network


def _add_arcs(network: nx.DiGraph, graph: "FlowGraph", arc_type: VariableType) -> None:
    """Add each arc as an edge or, if it has more than two nodes, as a junction node."""
    nodes, potentials = graph.get_arcs(arc_type.name)
    tails = nodes.T[arc_type.get_positions("departure")]
    heads = nodes.T[arc_type.get_positions("arrival")]
    if len(tails) == len(heads) == 1:
        _add_edges(network, tails[0], heads[0], potentials)
        return
    junctions = np.fromiter(((arc_type.name, index) for index in range(len(nodes))), object)
    # The potential goes on the side of the junction that has a single edge.
    zero_potentials = np.where(potentials > -np.inf, 0.0, -np.inf)
    for tail in tails:
        _add_edges(network, tail, junctions, potentials if len(tails) == 1 else zero_potentials)
    for head in heads:
        _add_edges(network, junctions, head, potentials if len(heads) == 1 else zero_potentials)


def _add_edges(
    network: nx.DiGraph, tails: np.ndarray | str, heads: np.ndarray | str, potentials: np.ndarray
) -> None:
    """Add the edges that are not forbidden. A string names a terminal that they all share."""
    # Ascending order, because networkx keeps the last of parallel edges.
    order = np.argsort(potentials, kind="stable")
    order = order[potentials[order] > -np.inf]
    columns = (
        np.broadcast_to(values, len(potentials))[order].tolist()
        for values in (tails, heads, potentials)
    )
    network.add_weighted_edges_from(zip(*columns, strict=True), weight="potential")
