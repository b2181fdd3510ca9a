"""Solve a full Pyomo model with HiGHS, including the user's added variables and constraints."""

from dataclasses import replace
from itertools import compress

import numpy as np
import pyomo.core as pyo
from pyomo.common.errors import InfeasibleConstraintException

from flowgraph.graph.flow_graph import FlowGraph
from flowgraph.graph.solution import (
    SelectedVariables,
    Solution,
    build_infeasible_solution,
    build_solution,
)
from flowgraph.graph.variable_types import VARIABLE_TYPES
from flowgraph.solver.decomposition.min_cost_flow import solve_min_cost_flow
from flowgraph.solver.decomposition.primal_heuristic import forbid_conflicting_nodes
from flowgraph.solver.formulation import get_indices, get_values
from flowgraph.solver.highs import (
    FEASIBILITY_TOLERANCE,
    HighsResult,
    StandardForm,
    compile_model,
    run_highs,
)
from flowgraph.solver.timer import PhaseTimer

# Time allowed after the time limit, to find values of added variables for the fallback solution.
FALLBACK_TIME_LIMIT_SECONDS = 1.0


def solve_full_model(
    model: pyo.ConcreteModel, time_limit: float | None, timer: PhaseTimer
) -> Solution:
    """Solve the LP relaxation and, if it is fractional, the integer program.

    The solution is also loaded into the variables of `model`.
    """
    graph = getattr(model, "graph", None)
    if not isinstance(model, pyo.ConcreteModel) or not isinstance(graph, FlowGraph):
        raise TypeError(
            f"solve needs a FlowGraph or a model from build_model, not {type(model).__name__}"
        )
    try:
        with timer.measure_phase("pyomo"):
            if _has_variable_fixed_out_of_bounds(model):
                return build_infeasible_solution(graph, timer.seconds)
            form = compile_model(model)
    except InfeasibleConstraintException:
        return build_infeasible_solution(graph, timer.seconds)

    timer.set_time_limit(time_limit)
    with timer.measure_phase("highs"):
        result = run_highs(form, relax=True, seconds=timer.remaining_seconds)
        relaxation_bound = result.bound
        if result.status == "optimal" and not _is_feasible(form, result.values):
            result = run_highs(form, relax=False, seconds=timer.remaining_seconds)
    if result.status == "infeasible":
        return build_infeasible_solution(graph, timer.seconds)

    with timer.measure_phase("network" if result.status == "time limit" else "pyomo"):
        values = form.round_integers(_select_incumbent(model, form, result))
    with timer.measure_phase("pyomo"):
        objective = form.compute_objective(values)
        form.load_values(values)
        selected = _read_selected_variables(model)
    if result.status == "optimal":
        bound = objective
    else:
        # Take the tightest bound, but never one that rounding has put beyond the objective.
        bounds = np.array([relaxation_bound, result.bound, form.compute_trivial_bound()])
        bound = form.sense * max(float((form.sense * bounds).min()), form.sense * objective)
    return build_solution(graph, selected, result.status, objective, bound, timer.seconds)


def _is_feasible(form: StandardForm, values: np.ndarray | None) -> bool:
    return values is not None and form.is_feasible(values)


def _select_incumbent(
    model: pyo.ConcreteModel, form: StandardForm, result: HighsResult
) -> np.ndarray:
    """Return HiGHS's solution or, after a time limit, the fallback solution if that is better."""
    if result.status == "optimal":
        if result.values is None or not form.is_feasible(result.values):
            raise ValueError(
                "HiGHS's solution violates a constraint after rounding to integers: use smaller "
                "coefficients, such as a big M below 1e6"
            )
        return result.values
    candidates = result.values, _build_fallback_solution(model, form)
    feasible = [values for values in candidates if values is not None and form.is_feasible(values)]
    if not feasible:
        raise TimeoutError(
            "time_limit was reached before a solution that satisfies the added constraints was "
            "found"
        )
    return max(feasible, key=lambda values: form.sense * form.compute_objective(values))


def _build_fallback_solution(model: pyo.ConcreteModel, form: StandardForm) -> np.ndarray | None:
    """Return the min-cost flow solution, with any added variables optimised for it.

    The result may violate added constraints. It is None if the added variables have no solution.
    """
    graph = forbid_conflicting_nodes(model.graph, np.zeros(len(model.graph.frame)))
    value_by_id: dict[int, float] = {}
    for variable_type, indices in solve_min_cost_flow(graph).selected.items():
        selected_indices = set(indices.tolist())
        for index, variable in model.component(variable_type.name).items():
            value_by_id[id(variable)] = index in selected_indices
    values = np.array([value_by_id.get(id(variable), np.nan) for variable in form.variables], float)
    is_added = np.isnan(values)
    if not is_added.any():
        return values
    fixed_activity = form.matrix[:, ~is_added] @ values[~is_added]
    added_form = replace(
        form,
        variables=list(compress(form.variables, is_added)),
        cost=form.cost[is_added],
        matrix=form.matrix[:, is_added],
        row_lower=form.row_lower - fixed_activity,
        row_upper=form.row_upper - fixed_activity,
        column_lower=form.column_lower[is_added],
        column_upper=form.column_upper[is_added],
        is_integer=form.is_integer[is_added],
    )
    added_values = run_highs(added_form, relax=False, seconds=FALLBACK_TIME_LIMIT_SECONDS).values
    if added_values is None:
        return None
    values[is_added] = added_values
    return values


def _has_variable_fixed_out_of_bounds(model: pyo.ConcreteModel) -> bool:
    """Check the bounds that Pyomo's compiler ignores, such as that of a fixed forbidden node."""
    return any(
        (variable.has_lb() and variable.value < variable.lb)
        or (variable.has_ub() and variable.value > variable.ub)
        for variable in model.component_data_objects(pyo.Var)
        if variable.fixed and variable.value is not None
    )


def _read_selected_variables(model: pyo.ConcreteModel) -> SelectedVariables:
    selected = {}
    for variable_type in VARIABLE_TYPES:
        variable = model.component(variable_type.name)
        indices, values = get_indices(variable), get_values(variable)
        is_nonbinary = np.minimum(np.abs(values), np.abs(values - 1)) > FEASIBILITY_TOLERANCE
        if is_nonbinary.any():
            raise ValueError(
                f"{variable_type.name}[{indices[is_nonbinary][0]}] is {values[is_nonbinary][0]:g}, "
                "which describes no tracks: keep the variables binary, or solve the relaxation "
                "with Pyomo's SolverFactory"
            )
        selected[variable_type] = indices[values > 0.5]
    return selected
