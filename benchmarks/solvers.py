"""Compare the warm time and peak memory of solvers on the same graphs, from arrays to solution.

    python benchmarks/solvers.py [--reference DIRECTORY] [PART...]

The part `divisions` requires --reference. Each measurement runs in its own process.
"""

import math
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

import flowgraph as fg
from common import (
    Part,
    get_peak_memory,
    import_reference_cases,
    measure_time,
    print_header,
    print_row,
    run_in_subprocess,
    run_parts,
)
from solver_baselines import (
    solve_with_flowgraph,
    solve_with_highs,
    solve_with_ortools,
    solve_with_pyomo,
)
from solver_data import GRID_FRAME_COUNT, build_unpruned_graph, simulate_occupancy_grid, tile_points

DEFAULT_SOLVER = "fg.solve"
ORTOOLS = "OR-Tools"
HIGHS_LP = "HiGHS LP, presolve off"
HIGHS_LP_PRESOLVE = "HiGHS LP, presolve on"
HIGHS_MIP = "HiGHS MIP, presolve off"
HIGHS_MIP_PRESOLVE = "HiGHS MIP, presolve on"
FULL_MODEL = 'fg.solve, solver="highs"'
PYOMO_LP = "Pyomo's HiGHS interface, LP"
SOLVERS = {
    DEFAULT_SOLVER: solve_with_flowgraph,
    ORTOOLS: solve_with_ortools,
    HIGHS_LP: partial(solve_with_highs, integer=False, presolve="off"),
    HIGHS_LP_PRESOLVE: partial(solve_with_highs, integer=False, presolve="on"),
    HIGHS_MIP: partial(solve_with_highs, integer=True, presolve="off"),
    HIGHS_MIP_PRESOLVE: partial(solve_with_highs, integer=True, presolve="on"),
    FULL_MODEL: partial(solve_with_flowgraph, solver="highs"),
    PYOMO_LP: solve_with_pyomo,
}
LP_RELAXATIONS = {HIGHS_LP, HIGHS_LP_PRESOLVE, PYOMO_LP}


class SolverMeasurement(NamedTuple):
    seconds: float
    added_bytes: int  # the peak memory, excluding the libraries and the input arrays
    objective: float
    seconds_by_phase: dict[str, float]


def measure_solver(solver_name, graph_path, warm_up_path):
    solve = SOLVERS[solver_name]
    solve(dict(np.load(warm_up_path)))
    arrays = dict(np.load(graph_path))
    initial_bytes = get_peak_memory()
    seconds, result = measure_time(partial(solve, arrays))
    added_bytes = get_peak_memory() - initial_bytes
    return SolverMeasurement(seconds, added_bytes, result.objective, result.seconds_by_phase)


def save_graph_arrays(graph, path):
    """Save the arrays of `graph` with 64-bit node indices, which NumPy gives users by default."""
    arrays = {
        name: array.astype(np.int64) if array.dtype == np.int32 else array
        for name, array in vars(graph).items()
    }
    np.savez(path, **arrays)


def build_warm_up_graph(has_splits):
    """Return a small graph that exercises the same code as the measured one."""
    if has_splits:
        return build_unpruned_graph(fg.simulate.dividing_cells(30, 20, (150, 150), step=5).points)
    return simulate_occupancy_grid(4, (8, 8), cell_count=3)


def compare_solvers(title, graph, baseline_names=()):
    """Print a table of the default solver and the baselines. Return the former's measurement."""
    print_header(
        f"{title}: {graph}",
        [
            *("solver", "seconds", "relative time", "objective"),
            *("MB", "bytes per move", "seconds by phase"),
        ],
    )
    has_splits, measurements = len(graph.splits) > 0, {}
    with tempfile.TemporaryDirectory() as directory:
        graph_path, warm_up_path = Path(directory, "graph.npz"), Path(directory, "warm_up.npz")
        save_graph_arrays(graph, graph_path)
        save_graph_arrays(build_warm_up_graph(has_splits), warm_up_path)
        for name in (DEFAULT_SOLVER, *baseline_names):
            measurements[name] = run_in_subprocess(measure_solver, name, graph_path, warm_up_path)
            current, default = measurements[name], measurements[DEFAULT_SOLVER]
            # Without splits the matrix is totally unimodular, so the relaxation is exact.
            may_exceed_optimum = has_splits and name in LP_RELAXATIONS
            assert math.isclose(current.objective, default.objective, rel_tol=1e-8) or (
                may_exceed_optimum and current.objective > default.objective
            ), f"{name} has objective {current.objective}, expected {default.objective}"
            phases = current.seconds_by_phase.items()
            print_row(
                name,
                f"{current.seconds:.3f}",
                f"{current.seconds / default.seconds:.1f}",
                f"{current.objective:.3f}",
                f"{current.added_bytes / 1e6:.0f}",
                f"{current.added_bytes / len(graph.moves):.0f}",
                ", ".join(f"{phase} {seconds:.3f}" for phase, seconds in phases),
            )
    return measurements[DEFAULT_SOLVER]


def compare_scaling(title, graph, reference):
    """Print the default solver's table, and its growth from the measurement `reference`."""
    current = compare_solvers(title, graph)
    time_ratio = current.seconds / reference.seconds
    memory_ratio = current.added_bytes / reference.added_bytes
    print(f"\n{time_ratio:.1f}x the time and {memory_ratio:.1f}x the memory.")


def measure_import_seconds():
    script = (
        "import time; start = time.perf_counter(); import flowgraph; "
        "print(time.perf_counter() - start)"
    )
    return min(float(subprocess.check_output([sys.executable, "-c", script])) for _ in range(3))


def benchmark_grids(arguments):
    print(f"import flowgraph: {measure_import_seconds():.3f} s")
    compare_solvers(
        "Grid, 20 frames",
        simulate_occupancy_grid(20),
        [ORTOOLS, HIGHS_LP, HIGHS_LP_PRESOLVE, FULL_MODEL, PYOMO_LP],
    )
    reference = compare_solvers("Grid", simulate_occupancy_grid(), [ORTOOLS, HIGHS_LP])
    compare_scaling("Grid, 10x frames", simulate_occupancy_grid(10 * GRID_FRAME_COUNT), reference)
    compare_scaling(
        "Grid, 10x area", simulate_occupancy_grid(shape=(164, 206), cell_count=1000), reference
    )


def benchmark_divisions(arguments):
    name = "c2c12:every5:noisy"
    points = import_reference_cases(arguments.reference).load(name).points
    baseline_names = [HIGHS_LP, HIGHS_LP_PRESOLVE, HIGHS_MIP, HIGHS_MIP_PRESOLVE]
    reference = compare_solvers(name, build_unpruned_graph(points), baseline_names)
    for title, axis in ("10x frames", "frame"), ("10x area", "x"):
        compare_scaling(title, build_unpruned_graph(tile_points(points, axis)), reference)


if __name__ == "__main__":
    parts = {"grids": Part(benchmark_grids), "divisions": Part(benchmark_divisions, "reference")}
    run_parts(__doc__, parts, ["highspy", "pyomo", "ortools"])
