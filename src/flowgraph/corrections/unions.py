"""Add a union that the tracker did not propose. It needs only the graph and the table of nodes."""

from dataclasses import replace

import numpy as np
import pandas as pd

from flowgraph.corrections.graph_edits import add_arcs
from flowgraph.graph.flow_graph import LINK_COLUMNS, FlowGraph
from flowgraph.tables.hypotheses import Hypotheses, NodeKind, stack_padded
from flowgraph.tables.schema import get_axes

NODE_FIELDS = "frame", "potential", "enter", "exit", "spawn"  # of `FlowGraph`


def find_union(hypotheses: Hypotheses, rows: tuple[int, ...]) -> int | None:
    """Return the node that consists of exactly the masks `rows`, if there is one."""
    source_rows = hypotheses.source_rows
    nodes = np.flatnonzero(np.isin(source_rows[:, 0], rows))
    is_member = np.isin(source_rows[nodes], rows)
    is_match = (is_member.sum(axis=1) == len(rows)) & (is_member | (source_rows[nodes] < 0)).all(1)
    return int(nodes[is_match][0]) if is_match.any() else None


def measure_union(members: pd.DataFrame) -> pd.DataFrame:
    """Return the row of the largest of `members`, with the measurements of their union."""
    area = members["area"].to_numpy(float) if "area" in members else np.ones(len(members))
    union = members.iloc[[int(area.argmax())]]
    averaged = members.columns.intersection([*get_axes(members), "mean_intensity"])
    means = {name: np.average(members[name].to_numpy(float), weights=area) for name in averaged}
    return union.assign(**means, **({"area": members["area"].sum()} if "area" in members else {}))


def add_union(
    graph: FlowGraph, hypotheses: Hypotheses, rows: np.ndarray
) -> tuple[FlowGraph, Hypotheses]:
    """Append a node for the masks `rows`, of which the first is the representative.

    It has the highest potentials of its members, their arcs, and their conflicts.
    """
    union = len(graph.frame)
    overlapping = np.r_[
        np.flatnonzero(np.isin(hypotheses.source_rows, rows).any(axis=1)),
        graph.conflicts[np.isin(graph.conflicts, rows).any(axis=1)].ravel(),
    ]
    overlapping = np.unique(overlapping[overlapping >= 0])
    conflicts = np.c_[overlapping, np.full(len(overlapping), union)]
    arcs = _inherit_arcs(graph, rows, union)
    node_values = {name: getattr(graph, name) for name in NODE_FIELDS}
    graph = replace(
        graph,
        conflicts=stack_padded(graph.conflicts, conflicts),
        **{name: np.append(values, values[rows].max()) for name, values in node_values.items()},
    )
    hypotheses = replace(
        hypotheses.append(NodeKind.UNION, rows[None]),
        conflicts=stack_padded(hypotheses.conflicts, conflicts),
    )
    return add_arcs(graph, arcs), hypotheses


def _inherit_arcs(
    graph: FlowGraph, members: np.ndarray, union: int
) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Return the arcs of `members` with `union` in their place, by descending potential."""
    arcs = {}
    for arc_type in LINK_COLUMNS:
        nodes, potential = graph.get_arcs(arc_type)
        is_member = np.isin(nodes, members)
        is_incident = is_member.any(axis=1)
        arcs[arc_type] = np.where(is_member, union, nodes)[is_incident], potential[is_incident]

    # A split into two members, or a merge of two, becomes a move.
    for arc_type in "split", "merge":
        (nodes, potential), (moves, move_potential) = arcs[arc_type], arcs["move"]
        is_move = (nodes == union).sum(axis=1) == 2
        arcs[arc_type] = nodes[~is_move], potential[~is_move]
        arcs["move"] = (
            np.r_[moves, nodes[is_move][:, [0, 2]]],
            np.r_[move_potential, potential[is_move]],
        )

    # Of duplicate arcs, `add_arcs` keeps the first.
    for arc_type, (nodes, potential) in arcs.items():
        order = np.argsort(-potential, kind="stable")
        arcs[arc_type] = nodes[order], potential[order]
    return arcs
