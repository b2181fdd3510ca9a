"""Both solvers return the optimum, as computed by independent reference solvers."""

import numpy as np
import pytest

import flowgraph as fg
from flowgraph.solver.decomposition import restricted_problem, row_column_generation
from flowgraph.solver.highs import compile_model, run_highs
from flowgraph.solver.solve import WarmStart, solve_with_warm_start
from graphs import (
    add_merges_and_constraints,
    build_division_graph,
    build_odd_cycle_graph,
    build_random_graph,
    replace_fields,
)
from oracles import (
    assert_feasible,
    assert_optimal,
    solve_by_dynamic_programming,
    solve_by_enumeration,
    solve_by_network_simplex,
)

SOLVERS = ["auto", "highs"]


@pytest.fixture(params=["default", "minimal"])
def search_settings(request, monkeypatch):
    """Optionally disable the heuristics, so that exactness depends on the optimality checks."""
    if request.param == "minimal":
        monkeypatch.setattr(row_column_generation, "MAX_SWEEPS", 0)
        monkeypatch.setattr(row_column_generation, "INITIAL_EXPANSION_DEPTH", 0)
        monkeypatch.setattr(row_column_generation, "RELAXATION_BATCH_COLUMNS", 8)
        monkeypatch.setattr(restricted_problem, "INITIAL_COLUMNS_PER_ROW", 1)


def compute_relaxation_bound(graph):
    return run_highs(compile_model(fg.build_model(graph)), relax=True, seconds=np.inf).bound


def test_solvers_match_dynamic_programming():
    fractional_count = 0
    for seed in range(2000):
        graph = build_random_graph(seed, width=4)
        optimum = solve_by_dynamic_programming(graph)
        for solver in SOLVERS:
            assert_optimal(fg.solve(graph, solver), optimum)
        fractional_count += compute_relaxation_bound(graph) > optimum + 1e-6
    assert fractional_count > 100


def test_merges_conflicts_and_requirements_match_enumeration():
    infeasible_count = merging_count = 0
    for seed in range(600):
        graph = add_merges_and_constraints(build_random_graph(seed), seed)
        optimum = solve_by_enumeration(graph)
        for solver in SOLVERS:
            solution = fg.solve(graph, solver)
            if optimum == -np.inf:
                assert solution.status == "infeasible"
            else:
                assert_optimal(solution, optimum)
        infeasible_count += optimum == -np.inf
        merging_count += len(solution.merges) > 0
    assert min(infeasible_count, merging_count) > 20


@pytest.mark.usefixtures("search_settings")
def test_decomposition_matches_full_model_with_merges_and_conflicts():
    for seed in range(40):
        graph = add_merges_and_constraints(
            build_random_graph(seed, frames=20, width=6), seed, required=0
        )
        full_solution = fg.solve(graph, "highs")
        assert_optimal(fg.solve(graph), full_solution.objective)
        for solver in SOLVERS:
            assert_feasible(time_limited := fg.solve(graph, solver, time_limit=0))
            assert (
                time_limited.objective - 1e-9
                <= full_solution.objective
                <= time_limited.bound + 1e-9
            )


def test_solvers_match_network_simplex_without_splits():
    for seed in range(1000):
        graph = build_random_graph(seed, frames=3 + seed % 6, width=2 + seed % 7, splits=False)
        optimum = solve_by_network_simplex(graph)
        for solver in SOLVERS:
            assert_optimal(fg.solve(graph, solver), optimum)


@pytest.mark.usefixtures("search_settings")
def test_decomposition_matches_full_model_on_long_graphs():
    for seed in range(80):
        graph = build_random_graph(seed, frames=25, width=6)
        assert_optimal(fg.solve(graph), fg.solve(graph, "highs").objective)


@pytest.mark.usefixtures("search_settings")
def test_decomposition_matches_full_model_on_dense_dividing_cells():
    simulation = fg.simulate.dividing_cells(40, 12, (120, 120), step=5, missed=0.1, false=0.1)
    graph = fg.PointsProvider(simulation.points).graph()
    graph = replace_fields(graph, split_potential=graph.split_potential + 6)
    assert_optimal(fg.solve(graph), fg.solve(graph, "highs").objective)


@pytest.mark.parametrize("interior", [-np.inf, -4])
@pytest.mark.parametrize("shape", [(6, 5, 6), (4, 3, 3, 4)])
def test_random_grid_matches_network_simplex(shape, interior):
    rng = np.random.default_rng(0)
    potential, spawn = rng.normal(-0.5, 2, shape), rng.normal(-4, 2, shape)
    graph = fg.grid_graph(potential, step_potential=-0.3, border=-1, interior=interior, spawn=spawn)
    assert_optimal(fg.solve(graph), solve_by_network_simplex(graph))


@pytest.mark.parametrize("solver", SOLVERS)
def test_fractional_relaxation_gives_integer_optimum(solver):
    assert compute_relaxation_bound(build_odd_cycle_graph()) == pytest.approx(3.15)
    solution = fg.solve(build_odd_cycle_graph(), solver)
    assert_optimal(solution, 2.2)
    assert solution.links.tolist() == [[2, 3], [2, 5]]


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("scale", [1e-12, 1e10])
def test_optimum_is_invariant_to_scaling_of_potentials(solver, scale):
    for seed in range(100):
        graph = build_random_graph(seed, width=4)
        scaled = {
            name: array * scale for name, array in vars(graph).items() if array.dtype == float
        }
        objective = fg.solve(replace_fields(graph, **scaled), solver).objective
        assert objective / scale == pytest.approx(solve_by_dynamic_programming(graph), abs=1e-9)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("large_potential", [1e9, -1e9, -1e12])
def test_large_potentials_preserve_precision_of_small_ones(solver, large_potential):
    for seed in range(100):
        graph, rng = build_random_graph(seed, width=4), np.random.default_rng(seed)
        graph = replace_fields(graph, **{
            name: np.where(rng.random(len(values)) < 0.15, large_potential, values)
            for name, values in vars(graph).items() if values.dtype == float
        })  # fmt: skip
        optimum = solve_by_dynamic_programming(graph)
        assert fg.solve(graph, solver).objective == pytest.approx(optimum, rel=0, abs=1e-3)


@pytest.mark.parametrize("solver", SOLVERS)
def test_empty_graph_has_empty_solution(solver):
    solution = fg.solve(fg.FlowGraph([], [], [], [], [], []), solver)
    assert_optimal(solution, 0)
    assert solution.links.shape == (0, 2)


@pytest.mark.parametrize("solver", SOLVERS)
def test_tie_breaking_is_deterministic(solver):
    graph = build_random_graph(3, frames=30, width=6)
    graph = replace_fields(
        graph, potential=1, move_potential=0, enter=-1, exit=-1, split_potential=1
    )
    first, *others = (fg.solve(graph, solver).links.tolist() for _ in range(4))
    assert first
    assert others == [first] * 3


def test_highs_is_skipped_if_no_split_has_positive_reduced_potential():
    solution = fg.solve(replace_fields(build_division_graph(), split_potential=[-50]))
    assert_optimal(solution, 3)
    assert "highs" not in solution.seconds
    assert {"network", "prices", "core", "pyomo", "highs"} == set(
        fg.solve(build_odd_cycle_graph()).seconds
    )


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        (
            (build_division_graph(), "gurobi"),
            ValueError,
            "solver must be 'auto' or 'highs', not 'gurobi'",
        ),
        (([1, 2],), TypeError, "FlowGraph or a model from build_model, not list"),
    ],
)
def test_invalid_argument_raises_descriptive_error(arguments, error, message):
    with pytest.raises(error, match=message):
        fg.solve(*arguments)


def test_warm_started_search_is_exact(search_settings):
    for seed in range(150):
        rng, warm_start = np.random.default_rng(seed), WarmStart()
        graph = (
            add_merges_and_constraints(build_random_graph(seed, width=4), seed)
            if seed % 2
            else build_random_graph(seed)
        )
        graph = replace_fields(graph, required=[])
        for _ in range(3):
            solution = solve_with_warm_start(warm_start, graph, "auto", None, None)
            assert_optimal(solution, fg.solve(graph, "highs").objective)
            shift = rng.choice([-np.inf, 0, 3], len(graph.splits))
            graph = replace_fields(graph, split_potential=graph.split_potential + shift)
            assert warm_start.is_compatible(graph) or not len(graph.splits)
