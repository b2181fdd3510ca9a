"""The Pyomo model from `build_model`, and solving it after modifications."""

import numpy as np
import pyomo.environ as pyo
import pytest

import flowgraph as fg
from graphs import build_division_graph, build_odd_cycle_graph, build_random_graph
from oracles import assert_optimal, solve_by_dynamic_programming


def test_components_are_named_and_forbidden_arcs_have_no_variable():
    model = fg.build_model(build_division_graph())
    assert type(model) is pyo.ConcreteModel
    components = model.component_objects((pyo.Var, pyo.Constraint))
    sizes = {component.name: len(component) for component in components}
    assert sizes == dict.fromkeys(["merge", "taken", "conflict", "requirement"], 0) | {
        "occupy": 4, "enter": 1, "spawn": 0, "exit": 2, "move": 3, "split": 1,
        "arrival": 4, "departure": 4,
    }  # fmt: skip
    assert str(model.arrival[2].expr) == "move[1] + split[0]  ==  occupy[2]"


@pytest.mark.parametrize("interface", ["highs", "appsi_highs"])
def test_pyomo_solver_interfaces_reach_the_optimum(interface):
    for seed in range(1, 20):
        graph = build_random_graph(seed, width=4)
        model = fg.build_model(graph)
        pyo.SolverFactory(interface).solve(model, options={"mip_rel_gap": 0})
        assert pyo.value(model.total_potential) == pytest.approx(
            solve_by_dynamic_programming(graph)
        )


def test_added_constraint_is_enforced_and_solution_is_loaded_into_model():
    model = fg.build_model(build_division_graph())
    assert_optimal(fg.solve(model), 6)
    model.no_divisions = pyo.Constraint(expr=sum(model.split.values()) <= 0)
    assert_optimal(fg.solve(model), 3)
    assert pyo.value(model.total_potential) == 3


def test_fixed_variables_are_included_in_solution():
    model = fg.build_model(build_division_graph())
    model.move[2].fix(1)
    solution = fg.solve(model)
    assert_optimal(solution, 2)
    assert solution.links.tolist() == [[0, 1], [1, 3]]


def test_cloned_model_is_independent():
    model = fg.build_model(build_division_graph())
    clone = model.clone()
    clone.occupy[3].fix(0)
    assert (fg.solve(clone).objective, fg.solve(model).objective) == (3, 6)


def test_replaced_objective_with_added_variables_is_minimized():
    model = fg.build_model(build_division_graph())
    model.total_potential.deactivate()
    model.deviation = pyo.Var()
    model.above = pyo.Constraint(expr=model.deviation >= sum(model.occupy.values()) - 2.75)
    model.below = pyo.Constraint(expr=(2.75, model.deviation + sum(model.occupy.values()), 100))
    model.total_deviation = pyo.Objective(expr=model.deviation + 10)
    solution = fg.solve(model)
    assert solution.objective == solution.bound == pytest.approx(10.25)
    assert len(solution.nodes) == 3


@pytest.mark.parametrize(
    "rule",
    [
        lambda model: sum(model.occupy.values()) >= 7,
        lambda model: sum(model.split.values()) == 1.5,  # the relaxation allows this
        lambda model: 0 * model.occupy[0] >= 1,
    ],
)
def test_infeasible_model_has_infeasible_status(rule):
    model = fg.build_model(build_odd_cycle_graph())
    model.added_constraint = pyo.Constraint(rule=rule)
    solution = fg.solve(model)
    assert solution.status == "infeasible"
    assert np.isnan(solution.objective)
    assert len(solution.nodes) == len(solution.links) == 0


@pytest.mark.parametrize(("exit_value", "status"), [(0, "optimal"), (1, "infeasible")])
def test_feasibility_is_checked_when_all_variables_are_fixed(exit_value, status):
    model = fg.build_model(build_division_graph())
    for variable in model.component_data_objects(pyo.Var):
        variable.fix(0)
    model.exit[2].fix(exit_value)
    assert fg.solve(model).status == status


def add_second_objective(model):
    model.other = pyo.Objective(expr=model.occupy[0])


def add_nan_coefficient(model):
    model.total_potential.expr += np.nan * model.occupy[0]


def add_nonlinear_constraint(model):
    model.product = pyo.Constraint(expr=model.occupy[0] * model.occupy[1] <= 0)


def relax_integrality(model):
    pyo.TransformationFactory("core.relax_integer_vars").apply_to(model)


def add_unbounded_variable(model):
    model.free = pyo.Var()
    model.total_potential.expr += model.free


@pytest.mark.parametrize(
    ("modify_model", "message"),
    [
        (add_second_objective, "one active objective and has 2"),
        (add_nan_coefficient, "NaN or infinite number in the model's objective"),
        (add_nonlinear_constraint, "nonlinear"),
        (relax_integrality, r"occupy\[0\] is 0.5|is 0.5, which describes no tracks"),
        (add_unbounded_variable, "unbounded"),
    ],
)
def test_unsupported_model_raises_value_error(modify_model, message):
    model = fg.build_model(build_odd_cycle_graph())
    modify_model(model)
    with pytest.raises(ValueError, match=message):
        fg.solve(model)


def test_integrality_tolerance_does_not_bypass_big_m_constraint():
    model = fg.build_model(build_division_graph())
    model.indicator = pyo.Var(domain=pyo.Binary)
    model.big_m = pyo.Constraint(expr=sum(model.occupy.values()) <= 1e7 * model.indicator)
    model.total_potential.expr -= 9 * model.indicator
    assert_optimal(fg.solve(model), 0)


def test_fixing_forbidden_node_to_one_is_infeasible():
    model = fg.build_model(fg.FlowGraph([0], -np.inf, [], [], 0, 0))
    model.occupy[0].fix(1, skip_validation=True)
    assert fg.solve(model).status == "infeasible"
