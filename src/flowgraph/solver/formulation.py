"""The Pyomo formulation. Every model that HiGHS solves is built here.

All variables are binary. Maximise the sum of the selected potentials, subject to, for each node i:

    occupy[i] = enter[i] + spawn[i] + moves, splits and merges into i      (arrival)
    occupy[i] = exit[i]             + moves, splits and merges out of i    (departure)
    occupy[i] = 1, if it is required                                       (requirement)

and for each conflict set s:

    taken[s] = the sum of occupy[i] over its nodes                         (conflict)

`flowgraph.graph.variable_types` declares which variables appear in which constraint.
"""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
import pyomo.core as pyo
from pyomo.common.gc_manager import PauseGC
from pyomo.core.expr import LinearExpression, MonomialTermExpression

from flowgraph.graph.flow_graph import FlowGraph
from flowgraph.graph.variable_types import OCCUPY, VARIABLE_TYPES, ConstraintType, VariableType


class VariableSubset(NamedTuple):
    """The variables of one type that a model includes, and their objective coefficients."""

    indices: np.ndarray
    potentials: np.ndarray


def build_model(graph: FlowGraph) -> pyo.ConcreteModel:
    """Build the integer program of a graph as a Pyomo model, to inspect, extend and `solve`.

    Parameters
    ----------
    graph : FlowGraph

    Returns
    -------
    pyomo.core.ConcreteModel
        The binary variables `occupy`, `enter`, `spawn` and `exit` are indexed by node, and `move`,
        `split`, `merge` and `taken` by row of `graph.moves`, `splits`, `merges` and `conflicts`.
        A forbidden arc has no variable, and a forbidden node's `occupy` has upper bound 0. The
        constraints `arrival`, `departure` and `requirement` are indexed by node, and `conflict` by
        set. The objective is `total_potential`, and the attribute `graph` is the graph.

    Examples
    --------
    >>> import pyomo.environ as pyo
    >>> import flowgraph as fg
    >>> model = fg.build_model(fg.grid_graph([[[1.0, 2.0, 3.0]]]))
    >>> model.one_object = pyo.Constraint(expr=sum(model.occupy.values()) <= 1)
    >>> fg.solve(model).nodes.tolist()
    [2]
    """
    if not isinstance(graph, FlowGraph):
        raise TypeError(f"graph must be a FlowGraph, not {type(graph).__name__}")
    nodes = np.arange(len(graph.frame))
    variables = {}
    for variable_type in VARIABLE_TYPES:
        potentials = variable_type.get_potentials(graph)
        indices = nodes if variable_type is OCCUPY else np.flatnonzero(potentials > -np.inf)
        coefficients = np.nan_to_num(potentials[indices], neginf=0)
        variables[variable_type] = VariableSubset(indices, coefficients)
    model = build_submodel(graph, variables, nodes, nodes, np.arange(len(graph.conflicts)))
    _add_requirement(model)
    return model


def build_submodel(
    graph: FlowGraph,
    variables: dict[VariableType, VariableSubset],
    arrival_nodes: np.ndarray,
    departure_nodes: np.ndarray,
    conflict_sets: np.ndarray,
) -> pyo.ConcreteModel:
    """Build a model with only `variables`, and constraints at only the given nodes and sets."""
    with PauseGC():
        model = pyo.ConcreteModel("flowgraph")
        model.graph = graph
        _add_variables(model, variables)
        _add_objective(model, variables)
        _add_arrival(model, arrival_nodes)
        _add_departure(model, departure_nodes)
        _add_conflict(model, conflict_sets)
    return model


def get_indices(variable: pyo.Var) -> np.ndarray:
    return np.fromiter(variable, int, len(variable))


def get_values(variable: pyo.Var) -> np.ndarray:
    """Return the values of an indexed variable, in index order. An unset value is 0."""
    return np.array([element.value or 0 for element in variable.values()], float)


def _add_variables(model: pyo.ConcreteModel, variables: dict[VariableType, VariableSubset]) -> None:
    for variable_type, subset in variables.items():
        model.add_component(variable_type.name, pyo.Var(subset.indices.tolist(), domain=pyo.Binary))
    nodes = variables[OCCUPY].indices
    for node in nodes[model.graph.potential[nodes] == -np.inf].tolist():
        model.occupy[node].setub(0)


def _add_objective(model: pyo.ConcreteModel, variables: dict[VariableType, VariableSubset]) -> None:
    terms: list[MonomialTermExpression] = []
    for variable_type, subset in variables.items():
        elements = model.component(variable_type.name).values()
        terms += map(MonomialTermExpression, zip(subset.potentials.tolist(), elements, strict=True))
    model.total_potential = pyo.Objective(expr=LinearExpression(terms), sense=pyo.maximize)


def _add_arrival(model: pyo.ConcreteModel, nodes: np.ndarray) -> None:
    """An occupied node has exactly one incoming arc."""
    incoming = _collect_terms(model, "arrival")
    model.arrival = pyo.Constraint(
        nodes.tolist(), rule=lambda model, i: LinearExpression(incoming[i]) == model.occupy[i]
    )


def _add_departure(model: pyo.ConcreteModel, nodes: np.ndarray) -> None:
    """An occupied node has exactly one outgoing arc."""
    outgoing = _collect_terms(model, "departure")
    model.departure = pyo.Constraint(
        nodes.tolist(), rule=lambda model, i: LinearExpression(outgoing[i]) == model.occupy[i]
    )


def _add_conflict(model: pyo.ConcreteModel, sets: np.ndarray) -> None:
    """At most one node of each conflict set is occupied."""
    taken = _collect_terms(model, "conflict")

    def build_constraint(model: pyo.ConcreteModel, s: int) -> pyo.Expression:
        occupied = [model.occupy[i] for i in model.graph.conflicts[s].tolist() if i >= 0]
        return sum(taken[s]) - LinearExpression(occupied) == 0

    model.conflict = pyo.Constraint(sets.tolist(), rule=build_constraint)


def _add_requirement(model: pyo.ConcreteModel) -> None:
    """A required node is occupied."""
    nodes = model.graph.required.tolist()
    model.requirement = pyo.Constraint(nodes, rule=lambda model, i: model.occupy[i] == 1)


def _collect_terms(model: pyo.ConcreteModel, constraint: ConstraintType) -> defaultdict[int, list]:
    """List the variables other than `occupy` that appear in `constraint`, by node or set."""
    terms = defaultdict(list)
    for variable_type in VARIABLE_TYPES:
        if variable_type is OCCUPY or constraint not in variable_type.constraints:
            continue
        variable = model.component(variable_type.name)
        elements = list(variable.values())
        indices = variable_type.get_constraint_indices(model.graph, get_indices(variable))
        for position in variable_type.get_positions(constraint):
            for index, element in zip(indices[:, position].tolist(), elements, strict=True):
                terms[index].append(element)
    return terms
