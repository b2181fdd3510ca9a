"""Time limits and Ctrl-C."""

import _thread
import itertools
import threading

import pyomo.environ as pyo
import pytest

import flowgraph as fg
from flowgraph.solver import full_model, timer
from flowgraph.solver.decomposition import min_cost_flow
from graphs import build_division_graph, build_random_graph, build_set_packing_graph, remove_splits
from oracles import assert_feasible, assert_optimal, solve_by_network_simplex


def assert_valid_bounds(solution, optimum):
    """Assert that min-cost flow objective <= objective <= `optimum` <= bound."""
    assert_feasible(solution)
    flow_objective = fg.solve(remove_splits(solution.graph)).objective
    assert flow_objective - 1e-9 <= solution.objective <= optimum + 1e-9 <= solution.bound + 2e-9
    if solution.status != "time limit":
        assert_optimal(solution, optimum)


@pytest.mark.parametrize("solver", ["auto", "highs"])
def test_zero_time_limit_gives_feasible_solution_and_bound(solver):
    statuses = set()
    for seed in range(100):
        graph = build_random_graph(seed, frames=6, width=4)
        solution = fg.solve(graph, solver, time_limit=0)
        assert_valid_bounds(solution, fg.solve(graph).objective)
        statuses.add(solution.status)
    assert "time limit" in statuses


def test_time_limit_in_any_phase_gives_valid_bounds(monkeypatch):
    """The mock clock advances by 1 s per call, so each limit expires at a different step."""
    monkeypatch.setattr(timer, "perf_counter", itertools.count().__next__)
    statuses, intermediate_count = set(), 0
    for seed in range(12):
        graph = build_random_graph(seed, frames=20, width=6)
        optimum = fg.solve(graph, time_limit=float("inf")).objective
        flow_objective = fg.solve(remove_splits(graph), time_limit=float("inf")).objective
        for limit in [*range(0, 30, 3), *range(30, 450, 13), 10**6]:
            solution = fg.solve(graph, time_limit=limit)
            assert_valid_bounds(solution, optimum)
            statuses.add(solution.status)
            intermediate_count += flow_objective < solution.objective < optimum
    assert statuses == {"optimal", "time limit"}
    assert intermediate_count


@pytest.mark.parametrize("solver", ["auto", "highs"])
def test_hard_graph_has_time_limit_status(solver):
    graph = build_set_packing_graph(150)
    solution = fg.solve(graph, solver, time_limit=0.5)
    assert_feasible(solution)
    assert solution.status == "time limit"
    assert fg.solve(remove_splits(graph)).objective <= solution.objective < solution.bound


def test_timeout_error_if_fallback_violates_added_constraint():
    model = fg.build_model(build_set_packing_graph(150))
    model.divisions = pyo.Constraint(expr=sum(model.split.values()) >= 100)
    with pytest.raises(TimeoutError, match="added constraints"):
        fg.solve(model, time_limit=0)


@pytest.mark.parametrize("limit", [-1, float("nan"), "1"])
def test_invalid_time_limit_raises_value_error(limit):
    with pytest.raises(ValueError, match="time_limit"):
        fg.solve(build_division_graph(), time_limit=limit)


def test_keyboard_interrupt_stops_highs_and_next_solve_succeeds(monkeypatch):
    def run_highs_with_interrupt(form, *, relax, seconds, run=full_model.run_highs):
        if not relax:
            threading.Timer(0.2, _thread.interrupt_main).start()
        return run(form, relax=relax, seconds=seconds)

    monkeypatch.setattr(full_model, "run_highs", run_highs_with_interrupt)
    with pytest.raises(KeyboardInterrupt):
        fg.solve(build_set_packing_graph(150), "highs")
    for thread in threading.enumerate():
        if thread.name.startswith("HiGHS"):
            thread.join(60)
            assert not thread.is_alive()
    assert_optimal(fg.solve(build_division_graph(), "highs"), 6)


def test_min_cost_flow_resumes_across_kernel_calls(monkeypatch):
    monkeypatch.setattr(min_cost_flow, "MAX_SCANS_PER_CALL", 3)
    graph = build_random_graph(1, frames=20, width=8, splits=False)
    assert_optimal(fg.solve(graph), solve_by_network_simplex(graph))


def test_fallback_solution_assigns_added_variables():
    model = fg.build_model(build_division_graph())
    model.count = pyo.Var(bounds=(0, None))
    model.counting = pyo.Constraint(expr=model.count == sum(model.occupy.values()))
    solution = fg.solve(model, time_limit=0)
    assert solution.objective >= 3
    assert model.count.value == len(solution.nodes)


def test_primal_heuristic_selects_splits():
    graph = build_set_packing_graph(100, 3)
    solution = fg.solve(graph, time_limit=0)
    assert_feasible(solution)
    assert solution.objective > 2 * fg.solve(remove_splits(graph)).objective
