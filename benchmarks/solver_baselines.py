"""Solvers behind one interface: each takes a dict of the arguments of `FlowGraph`."""

import time
from typing import NamedTuple

import highspy
import numpy as np
import pyomo.environ as pyo
from ortools.graph.python.min_cost_flow import SimpleMinCostFlow
from scipy.sparse import coo_array

import flowgraph as fg

COST_SCALE = 10_000  # OR-Tools requires integer costs, and a larger scale makes it slower


class SolverResult(NamedTuple):
    objective: float
    seconds_by_phase: dict[str, float]


def solve_with_flowgraph(arrays, solver="auto"):
    start = time.perf_counter()
    graph = fg.FlowGraph(**arrays)
    graph_seconds = time.perf_counter() - start
    solution = fg.solve(graph, solver)
    assert solution.status == "optimal"
    return SolverResult(solution.objective, {"graph": graph_seconds, **solution.seconds})


def solve_with_ortools(arrays):
    """Solve as a min-cost flow, which cannot represent splits.

    Node i becomes an arc of capacity 1 from vertex 2i to vertex 2i + 1.
    """
    build_start = time.perf_counter()
    nodes, moves = np.arange(len(arrays["frame"])), arrays["moves"]
    source, sink = 2 * len(nodes), 2 * len(nodes) + 1
    entry_nodes, exit_nodes = (nodes[arrays[name] > -np.inf] for name in ("enter", "exit"))
    entry_count, exit_count = len(entry_nodes), len(exit_nodes)
    # The arcs are in the order: nodes, moves, entries, exits.
    tails = np.r_[2 * nodes, 2 * moves[:, 0] + 1, np.full(entry_count, source), 2 * exit_nodes + 1]
    heads = np.r_[2 * nodes + 1, 2 * moves[:, 1], 2 * entry_nodes, np.full(exit_count, sink)]
    potentials = np.r_[
        arrays["potential"],
        arrays["move_potential"],
        arrays["enter"][entry_nodes],
        arrays["exit"][exit_nodes],
    ]
    solver = SimpleMinCostFlow()
    arcs = solver.add_arcs_with_capacity_and_unit_cost(
        tails, heads, np.ones(len(tails), int), np.round(-COST_SCALE * potentials).astype(int)
    )
    solver.add_arc_with_capacity_and_unit_cost(source, sink, entry_count, 0)  # for unused supply
    solver.set_node_supply(source, entry_count)
    solver.set_node_supply(sink, -entry_count)

    solve_start = time.perf_counter()
    status = solver.solve()
    assert status == solver.OPTIMAL
    objective = (potentials * solver.flows(arcs)).sum()
    return SolverResult(objective, _compute_phase_seconds(build_start, solve_start))


def solve_with_highs(arrays, *, integer, presolve):
    """Solve the full model, or its LP relaxation, from a matrix that is built without Pyomo."""
    build_start = time.perf_counter()
    matrix, cost = _build_conservation_matrix(arrays)
    row_count, column_count = matrix.shape
    solver = highspy.Highs()
    solver.silent()
    for option, value in {"mip_rel_gap": 0.0, "presolve": presolve}.items():
        status = solver.setOptionValue(option, value)
        assert status == highspy.HighsStatus.kOk
    column_lower, column_upper = np.zeros(column_count), np.ones(column_count)
    row_lower = row_upper = np.zeros(row_count)
    solver.passModel(
        column_count, row_count, matrix.nnz,
        int(highspy.MatrixFormat.kColwise), int(highspy.ObjSense.kMaximize), 0.0,
        cost, column_lower, column_upper, row_lower, row_upper,
        matrix.indptr, matrix.indices, matrix.data, np.full(column_count, integer, np.int32),
    )  # fmt: skip

    solve_start = time.perf_counter()
    solver.run()
    assert solver.getModelStatus() == highspy.HighsModelStatus.kOptimal
    seconds_by_phase = _compute_phase_seconds(build_start, solve_start)
    return SolverResult(solver.getObjectiveValue(), seconds_by_phase)


def solve_with_pyomo(arrays):
    """Solve the LP relaxation of `fg.build_model` through Pyomo's own HiGHS interface."""
    build_start = time.perf_counter()
    model = fg.build_model(fg.FlowGraph(**arrays))
    pyo.TransformationFactory("core.relax_integer_vars").apply_to(model)

    solve_start = time.perf_counter()
    pyo.SolverFactory("highs").solve(model, options={"presolve": "off"})
    seconds_by_phase = _compute_phase_seconds(build_start, solve_start)
    return SolverResult(pyo.value(model.total_potential), seconds_by_phase)


def _build_conservation_matrix(arrays):
    """Return the matrix A of the constraints A x = 0, and the objective coefficients of x.

    With N nodes, row i is the inflow of node i minus its occupancy, and row N + i is its outflow
    minus its occupancy. A variable with potential -inf has no column.
    """
    node_count, moves, splits = len(arrays["frame"]), arrays["moves"], arrays["splits"]
    inflow_rows = np.arange(node_count)
    outflow_rows = inflow_rows + node_count
    variable_types = [  # the potentials, the coefficient, and the rows that have it
        (arrays["potential"], -1, [inflow_rows, outflow_rows]),
        (arrays["enter"], 1, [inflow_rows]),
        (arrays["exit"], 1, [outflow_rows]),
        (arrays["move_potential"], 1, [moves[:, 0] + node_count, moves[:, 1]]),
        (arrays["split_potential"], 1, [splits[:, 0] + node_count, splits[:, 1], splits[:, 2]]),
    ]
    costs, entries, column_count = [], [], 0
    for potentials, coefficient, row_arrays in variable_types:
        is_allowed = potentials > -np.inf
        columns = column_count + np.arange(is_allowed.sum())
        column_count += len(columns)
        values = np.full(len(columns), coefficient, float)
        entries += [(values, rows[is_allowed], columns) for rows in row_arrays]
        costs.append(potentials[is_allowed])
    values, rows, columns = map(np.concatenate, zip(*entries, strict=True))
    matrix = coo_array((values, (rows, columns)), shape=(2 * node_count, column_count))
    return matrix.tocsc(), np.concatenate(costs)


def _compute_phase_seconds(build_start, solve_start):
    """Return the durations of both phases, of which the second ends now."""
    return {"build": solve_start - build_start, "solve": time.perf_counter() - solve_start}
