"""The result of solving a `FlowGraph`."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from flowgraph._utils.formatting import format_html
from flowgraph._utils.indexing import encode_pairs
from flowgraph._utils.validation import copy_read_only
from flowgraph.graph.flow_graph import FlowGraph
from flowgraph.graph.variable_types import ARC_TYPES, OCCUPY, VARIABLE_TYPES, VariableType

Status = Literal["optimal", "time limit", "infeasible"]

# For each variable type: the indices of its variables that equal 1.
type SelectedVariables = dict[VariableType, np.ndarray]


@dataclass(frozen=True, eq=False, repr=False)
class Solution:
    """The selected nodes and arcs of a graph, as sorted, read-only index arrays.

    Attributes
    ----------
    graph : FlowGraph
        The graph that was solved.
    status : {"optimal", "time limit", "infeasible"}
        "optimal" is proved. "time limit" is feasible, but not proved optimal. "infeasible" means
        that required nodes or added constraints cannot be satisfied; nothing is then selected.
    objective, bound : float
        The objective value, and a bound on the optimal value. Both are NaN if infeasible.
    nodes : ndarray of int
        The occupied nodes.
    enters, exits, spawns : ndarray of int
        The nodes at which a track enters, exits or is spawned.
    moves, splits, merges : ndarray of int
        The selected rows of `graph.moves`, `graph.splits` and `graph.merges`.
    conflicts : ndarray of int
        The rows of `graph.conflicts` that contain an occupied node.
    seconds : dict of str to float
        The wall-clock time of each phase that ran: "network" (min-cost flow), "windows" (time
        windows on a cluster), "prices" (dual descent), "core" (restricted problem), "pyomo" and
        "highs".
    """

    graph: FlowGraph
    status: Status
    objective: float
    bound: float
    nodes: np.ndarray
    enters: np.ndarray
    exits: np.ndarray
    spawns: np.ndarray
    moves: np.ndarray
    splits: np.ndarray
    merges: np.ndarray
    conflicts: np.ndarray
    seconds: dict[str, float]

    @property
    def links(self) -> np.ndarray:
        """The sorted (E, 2) node pairs of the selected arcs: two for each split and merge."""
        links_by_type = []
        for arc_type in ARC_TYPES.values():
            arcs = arc_type.get_nodes(self.graph)[getattr(self, arc_type.field)]
            links_by_type += [arcs[:, columns] for columns in arc_type.link_columns]
        links = np.concatenate(links_by_type)
        return links.astype(np.int64)[np.argsort(encode_pairs(*links.T))]

    @property
    def verdict(self) -> str:
        """A description of `status`, with the optimality gap if the time limit was reached."""
        gap = abs(self.bound - self.objective)
        return {
            "optimal": "optimal, proved",
            "time limit": f"not proved optimal, but within {gap:.4g} of it",
            "infeasible": "infeasible",
        }[self.status]

    def _repr_html_(self) -> str:
        rows = {"status": self.verdict, "objective": f"{self.objective:.10g}"}
        for variable_type in OCCUPY, *ARC_TYPES.values():
            if total_count := len(variable_type.get_potentials(self.graph)):
                selected_count = len(getattr(self, variable_type.field))
                rows[variable_type.field] = f"{selected_count:,} of {total_count:,}"
        rows["seconds"] = ", ".join(f"{phase} {time:.2g}" for phase, time in self.seconds.items())
        return format_html("Solution", rows)

    def __repr__(self) -> str:
        merges = f", {len(self.merges):,} merges" if len(self.merges) else ""
        return (
            f"<Solution: {self.status}, objective {self.objective:.10g}, bound {self.bound:.10g}; "
            f"{len(self.nodes):,} nodes, {len(self.moves):,} moves, {len(self.splits):,} splits"
            f"{merges}>"
        )


def compute_objective(graph: FlowGraph, selected: SelectedVariables) -> float:
    """Return the total potential of the `selected` variables."""
    return math.fsum(
        variable_type.get_potentials(graph)[indices].sum()
        for variable_type, indices in selected.items()
    )


def build_solution(
    graph: FlowGraph,
    selected: SelectedVariables,
    status: Status,
    objective: float,
    bound: float,
    seconds: dict[str, float],
) -> Solution:
    """Build a `Solution`. A variable type that `selected` omits has no selected variable."""
    arrays = {
        variable_type.field: copy_read_only(selected.get(variable_type, []), np.int64)
        for variable_type in VARIABLE_TYPES
    }
    return Solution(graph, status, objective, bound, seconds=seconds, **arrays)


def build_infeasible_solution(graph: FlowGraph, seconds: dict[str, float]) -> Solution:
    return build_solution(graph, {}, "infeasible", math.nan, math.nan, seconds)
