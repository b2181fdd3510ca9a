"""The variable types of the integer program, each declared once.

Every constraint equates a sum of variables with the occupancy of its nodes:

    arrival[i]:    sum of the variables that arrive at node i   = occupy[i]
    departure[i]:  sum of the variables that depart from node i = occupy[i]
    conflict[s]:   taken[s]                                     = sum of occupy[i] over set s

`VARIABLE_TYPES` states which variables appear in which constraint. The Pyomo formulation and the
constraint matrix of the decomposition are both built from it.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np

if TYPE_CHECKING:
    from flowgraph.graph.flow_graph import FlowGraph

type ConstraintType = Literal["arrival", "departure", "conflict"]


@dataclass(frozen=True)
class VariableType:
    """An indexed set of binary variables.

    Attributes
    ----------
    name
        The name of the Pyomo component.
    indexed_by
        There is one variable for each node, arc or conflict set.
    potential_field
        The `FlowGraph` array of objective coefficients, or None if they are all zero.
    field
        The `Solution` array of selected indices. For an arc type, it is also the `FlowGraph` array
        that holds the nodes of each arc.
    constraints
        The constraints in which each variable appears. For an arc type, entry k applies to the
        arc's node k. Otherwise, each entry applies to the variable's own index.
    """

    name: str
    indexed_by: Literal["node", "arc", "conflict set"]
    potential_field: str | None
    field: str
    constraints: tuple[ConstraintType, ...]

    def get_potentials(self, graph: "FlowGraph") -> np.ndarray:
        """Return the objective coefficient of each variable, which is -inf if it is forbidden."""
        if self.potential_field is None:
            return np.zeros(len(self.get_nodes(graph)))
        return getattr(graph, self.potential_field)

    def get_nodes(self, graph: "FlowGraph") -> np.ndarray:
        """Return one row of nodes for each variable. Conflict sets are padded with -1."""
        if self.indexed_by == "node":
            return np.arange(len(graph.frame), dtype=np.int32)[:, None]
        return getattr(graph, self.field)

    def get_constraint_indices(self, graph: "FlowGraph", indices: np.ndarray) -> np.ndarray:
        """Return the node or conflict set at which each variable appears in each of `constraints`.

        The result has shape (len(indices), len(constraints)).
        """
        if self.indexed_by == "arc":
            return self.get_nodes(graph).take(indices, axis=0)
        return indices.astype(np.int32)[:, None].repeat(len(self.constraints), axis=1)

    def get_positions(self, constraint: ConstraintType) -> list[int]:
        """Return the positions of `constraint` in `constraints`, such as an arc's head columns."""
        return [position for position, name in enumerate(self.constraints) if name == constraint]

    @property
    def link_columns(self) -> list[list[int]]:
        """The [tail, head] columns of each link that an arc of this type makes."""
        tails, heads = self.get_positions("departure"), self.get_positions("arrival")
        return [[tail, head] for tail in tails for head in heads]


# occupy is the right-hand side of its constraints, and of each conflict set that contains its node.
OCCUPY = VariableType("occupy", "node", "potential", "nodes", ("arrival", "departure"))
ENTER = VariableType("enter", "node", "enter", "enters", ("arrival",))
SPAWN = VariableType("spawn", "node", "spawn", "spawns", ("arrival",))
EXIT = VariableType("exit", "node", "exit", "exits", ("departure",))
MOVE = VariableType("move", "arc", "move_potential", "moves", ("departure", "arrival"))
SPLIT = VariableType(
    "split", "arc", "split_potential", "splits", ("departure", "arrival", "arrival")
)
MERGE = VariableType(
    "merge", "arc", "merge_potential", "merges", ("departure", "departure", "arrival")
)
TAKEN = VariableType("taken", "conflict set", None, "conflicts", ("conflict",))

# In the order of the constraint matrix's columns. OCCUPY is first, so that column i is node i.
VARIABLE_TYPES = (OCCUPY, ENTER, SPAWN, EXIT, MOVE, SPLIT, MERGE, TAKEN)
ARC_TYPES = {entry.name: entry for entry in VARIABLE_TYPES if entry.indexed_by == "arc"}
