"""The solver's entry point: dispatch to the decomposition or to the full model."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from flowgraph._utils.cluster import get_cluster_thread_count, use_client
from flowgraph._utils.validation import MAX_POTENTIAL, validate_positive
from flowgraph.graph.flow_graph import FlowGraph
from flowgraph.graph.solution import (
    SelectedVariables,
    Solution,
    Status,
    build_infeasible_solution,
    build_solution,
    compute_objective,
)
from flowgraph.graph.variable_types import OCCUPY, VARIABLE_TYPES
from flowgraph.solver.decomposition.constraint_matrix import build_constraint_matrix
from flowgraph.solver.decomposition.min_cost_flow import is_flow_problem, solve_min_cost_flow
from flowgraph.solver.decomposition.primal_heuristic import build_feasible_solution
from flowgraph.solver.decomposition.row_column_generation import RowColumnGeneration
from flowgraph.solver.decomposition.time_windows import find_boundary_frames, solve_time_windows
from flowgraph.solver.timer import PhaseTimer, TimeLimitExceeded

if TYPE_CHECKING:
    from pyomo.core import ConcreteModel

Solver = Literal["auto", "highs"]

# The default time limit is the sum of these two terms, far more than a real movie needs.
BASE_TIME_LIMIT_SECONDS = 30.0
TIME_LIMIT_SECONDS_PER_COLUMN = 5e-6
# The bonus of required nodes grows in steps: a small one preserves precision, and usually suffices.
BONUS_GROWTH_FACTOR = 32


def solve(
    problem: "FlowGraph | ConcreteModel",
    solver: Solver = "auto",
    *,
    time_limit: float | None = None,
    client: Any = None,
) -> Solution:
    """Find the tracks with the maximum total potential, and prove that they are optimal.

    Parameters
    ----------
    problem : FlowGraph or pyomo.core.ConcreteModel
        A graph, or a model from `build_model` with any linear additions. A model is always passed
        to HiGHS in full, and its variables hold the solution afterwards.
    solver : {"auto", "highs"}
        "auto" is a decomposition: it solves a min-cost flow, improves the dual variables, and
        passes only the remaining subproblem, often empty, through Pyomo to HiGHS. "highs" passes
        the full model. Both are exact.
    time_limit : float, optional
        The limit in seconds, counted from when the min-cost flow is solved or the full model is
        built. If it is reached, the status is "time limit", and the solution is feasible and at
        least as good as the optimum with no splits or merges and one allowed node per conflict
        set. The default for "auto" is 30 s, plus 5 s per million variables. The full model has no
        default limit. Pass `math.inf` for no limit.
    client : dask.distributed.Client, optional
        If `time_limit` is None, "auto" solves the relaxation of a long graph in time windows on
        the client's workers, and finishes in this process. The objective is the same.

    Returns
    -------
    Solution

    Raises
    ------
    TimeoutError
        If the time limit is reached before any solution that satisfies the required nodes and
        added constraints is found.

    Examples
    --------
    >>> import flowgraph as fg
    >>> graph = fg.FlowGraph(
    ...     frame=[0, 1, 1],
    ...     potential=2,
    ...     moves=[[0, 1], [0, 2]],
    ...     move_potential=0,
    ...     enter=[0, -5, -5],
    ...     exit=0,
    ...     splits=[[0, 1, 2]],
    ...     split_potential=-1,
    ... )
    >>> fg.solve(graph)
    <Solution: optimal, objective 5, bound 5; 3 nodes, 0 moves, 1 splits>
    """
    return solve_with_warm_start(WarmStart(), problem, solver, time_limit, client)


class WarmStart:
    """The last optimal solution of the decomposition, to start from on a similar graph."""

    graph: FlowGraph | None = None  # the other fields are unset while this is None
    is_selected: np.ndarray  # by column of the constraint matrix
    duals: np.ndarray  # by row

    def is_compatible(self, graph: FlowGraph) -> bool:
        """Return whether `graph` differs from the stored one only in split and merge potentials."""
        names = vars(graph).keys() - {"split_potential", "merge_potential"}
        return self.graph is not None and all(
            np.array_equal(getattr(self.graph, name), getattr(graph, name)) for name in names
        )


def solve_with_warm_start(
    warm_start: WarmStart,
    problem: "FlowGraph | ConcreteModel",
    solver: Solver,
    time_limit: float | None,
    client: Any,
) -> Solution:
    """Run `solve`, starting from `warm_start` if it is compatible, and update `warm_start`."""
    if solver not in ("auto", "highs"):
        raise ValueError(f"solver must be 'auto' or 'highs', not {solver!r}")
    if time_limit is not None:
        time_limit = validate_positive("time_limit", time_limit, allow_zero=True)
    timer = PhaseTimer()
    if isinstance(problem, FlowGraph) and solver == "auto":
        with use_client(client):
            return _solve_with_required_nodes(problem, time_limit, timer, warm_start)

    # Pyomo is slow to import.
    from flowgraph.solver.formulation import build_model
    from flowgraph.solver.full_model import solve_full_model

    with timer.measure_phase("pyomo"):
        model = build_model(problem) if isinstance(problem, FlowGraph) else problem
    return solve_full_model(model, time_limit, timer)


def _solve_with_required_nodes(
    graph: FlowGraph, time_limit: float | None, timer: PhaseTimer, warm_start: WarmStart
) -> Solution:
    """Run the decomposition, enforcing `graph.required` with a big-M bonus on those nodes.

    For any bonus, an optimum that contains all required nodes is also the constrained optimum.
    """
    for graph_with_bonus in _generate_graphs_with_bonus(graph):
        selected, status, gap = _run_decomposition(graph_with_bonus, time_limit, timer, warm_start)
        if np.isin(graph.required, selected[OCCUPY], assume_unique=True).all():
            objective = compute_objective(graph, selected)
            bound = objective + gap
            return build_solution(graph, selected, status, objective, bound, timer.seconds)
        if status == "time limit":
            raise TimeoutError(
                "time_limit was reached before a solution with all required nodes was found"
            )
        if time_limit:
            time_limit = timer.remaining_seconds
    return build_infeasible_solution(graph, timer.seconds)


def _generate_graphs_with_bonus(graph: FlowGraph) -> Iterator[FlowGraph]:
    """Yield `graph` with a growing bonus on required nodes, until it exceeds all other terms."""
    if not len(graph.required):
        yield graph
        return
    potentials = np.concatenate([entry.get_potentials(graph) for entry in VARIABLE_TYPES])
    magnitudes = np.abs(potentials[potentials > -np.inf])
    sufficient_bonus = min(magnitudes.sum(), MAX_POTENTIAL)
    bonus = magnitudes.max(initial=0) or 1.0
    while True:
        bonus *= BONUS_GROWTH_FACTOR
        potential = graph.potential.copy()
        potential[graph.required] = np.minimum(potential[graph.required] + bonus, MAX_POTENTIAL)
        yield replace(graph, potential=potential)
        if bonus > sufficient_bonus:
            return


class _DecompositionResult(NamedTuple):
    selected: SelectedVariables
    status: Status
    duality_gap: float


def _run_decomposition(
    graph: FlowGraph, time_limit: float | None, timer: PhaseTimer, warm_start: WarmStart
) -> _DecompositionResult:
    """Solve `graph`, ignoring its required nodes.

    The initial values and duals come from `warm_start`, from time windows if there is a cluster,
    or else from the min-cost flow.
    """
    cluster_thread_count = get_cluster_thread_count() if time_limit is None else 0
    if warm_start.is_compatible(graph):
        with timer.measure_phase("prices"):
            matrix = build_constraint_matrix(graph)
            values = warm_start.is_selected & (matrix.potentials > -np.inf)
            duals = warm_start.duals
    elif len(boundary_frames := find_boundary_frames(graph, cluster_thread_count)):
        with timer.measure_phase("windows"):
            matrix = build_constraint_matrix(graph)
            values, duals = solve_time_windows(graph, matrix, boundary_frames)
    else:
        with timer.measure_phase("network"):
            selected, duals = solve_min_cost_flow(graph)
        if is_flow_problem(graph):
            return _DecompositionResult(selected, "optimal", 0.0)
        with timer.measure_phase("prices"):
            matrix = build_constraint_matrix(graph)
            values = matrix.encode_selection(selected)

    if time_limit is None:
        time_limit = BASE_TIME_LIMIT_SECONDS + TIME_LIMIT_SECONDS_PER_COLUMN * matrix.column_count
    timer.set_time_limit(time_limit)
    with timer.measure_phase("prices"):
        search = RowColumnGeneration(graph, matrix, values, duals, timer)
    try:
        search.solve_integer_program()
    except TimeLimitExceeded:
        with timer.measure_phase("core"):
            is_selected = build_feasible_solution(
                graph, matrix, search.values, search.reduced_potentials
            )
            gap = search.compute_duality_gap(is_selected)
            return _DecompositionResult(matrix.decode_selection(is_selected), "time limit", gap)
    is_selected = search.values > 0.5
    warm_start.graph = graph
    warm_start.is_selected = is_selected
    warm_start.duals = search.bound_duals
    return _DecompositionResult(matrix.decode_selection(is_selected), "optimal", 0.0)
