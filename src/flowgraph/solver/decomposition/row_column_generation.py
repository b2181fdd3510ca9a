"""Row and column generation: from initial duals to the optimum of the whole graph.

Outside the restricted problem, a column is selected if its reduced potential is positive. Inside,
HiGHS solves each connected component, with the excluded rows dualised in the objective. The result
is optimal if it violates no row, and no excluded column could improve it. Otherwise, the violated
rows and the entering columns are added, and the changed components are solved again.

This runs twice: for the LP relaxation, and then as an integer program around its fractional values.
"""

import itertools

import numpy as np

from flowgraph.graph.flow_graph import FlowGraph
from flowgraph.solver.decomposition.constraint_matrix import ConstraintMatrix
from flowgraph.solver.decomposition.dual_descent import (
    compute_reduced_potentials,
    run_descent_sweep,
)
from flowgraph.solver.decomposition.restricted_problem import (
    RestrictedProblem,
    Subproblem,
    solve_subproblem,
)
from flowgraph.solver.timer import PhaseTimer, TimeLimitExceeded

# After this many sweeps of dual descent, HiGHS resolves the remaining rows faster.
MAX_SWEEPS = 300
# The number of steps by which violated rows are expanded. It increases by 1 in each iteration.
INITIAL_EXPANSION_DEPTH = 3
# Large enough to amortise the set-up of a model, and small enough for the CPU cache.
RELAXATION_BATCH_COLUMNS = 5_000
# The tolerance for the integrality of a value and for the residual of a row.
FEASIBILITY_TOLERANCE = 1e-6


class RowColumnGeneration:
    """The primal and dual state of the search.

    Attributes
    ----------
    values
        The value of each column. It may violate rows until a solve method returns.
    duals, reduced_potentials
        The dual of each row, and the resulting reduced potential of each column.
    bound_duals
        The duals at the end of the last phase, which give the bound if the time limit is reached.
    """

    def __init__(
        self,
        graph: FlowGraph,
        matrix: ConstraintMatrix,
        values: np.ndarray,
        duals: np.ndarray,
        timer: PhaseTimer,
    ) -> None:
        """Start from `values` and `duals`. If `duals` omits the conflict rows, they start at 0."""
        self._graph, self._matrix, self._timer = graph, matrix, timer
        self.values = values.astype(float)
        self.duals = np.r_[duals, np.zeros(matrix.row_count - len(duals))]
        self.reduced_potentials = self._compute_all_reduced_potentials(self.duals)
        self.bound_duals = self.duals.copy()

    def solve_integer_program(self) -> None:
        """Set `values` to an optimal binary solution, or raise `TimeLimitExceeded`."""
        self.solve_relaxation()
        with self._timer.measure_phase("core"):
            self.bound_duals = self.duals.copy()
            # Rounding down violates the rows of fractional columns, so the search starts there.
            self.values = (self.values > 1 - FEASIBILITY_TOLERANCE).astype(float)
            self._generate_rows_and_columns(relax=False)

    def solve_relaxation(self) -> None:
        """Set `values` and `duals` to an optimum of the LP relaxation."""
        reduced, values = self.reduced_potentials, self.values
        violates_slackness = np.where(reduced > 0, values < 1, (reduced < 0) & (values > 0))
        active_rows = np.r_[
            self._matrix.gather_rows(np.flatnonzero(violates_slackness)),
            self._find_violated_rows(),
        ]
        if not len(active_rows):
            return
        with self._timer.measure_phase("prices"):
            self._run_dual_descent(active_rows)
        self._timer.check_deadline()
        with self._timer.measure_phase("core"):
            self._generate_rows_and_columns(relax=True)

    def compute_duality_gap(self, is_selected: np.ndarray) -> float:
        """Return the bound of `bound_duals` minus the objective of a feasible solution."""
        reduced = self._compute_all_reduced_potentials(self.bound_duals)
        unselected_positive_sum = reduced[~is_selected & (reduced > 0)].sum()
        selected_negative_sum = reduced[is_selected & (reduced < 0)].sum()
        return float(unselected_positive_sum - selected_negative_sum)

    def _run_dual_descent(self, active_rows: np.ndarray) -> None:
        is_active = np.zeros(self._matrix.row_count, bool)
        is_active[active_rows] = True
        for _ in range(MAX_SWEEPS):
            if not self._timer.remaining_seconds:
                break
            if not run_descent_sweep(self._matrix, self.duals, self.reduced_potentials, is_active):
                break
        self.bound_duals = self.duals.copy()
        # Recompute, to discard the rounding errors that the sweeps accumulated.
        self.reduced_potentials = self._compute_all_reduced_potentials(self.duals)
        np.copyto(self.values, self.reduced_potentials > 0, where=self.reduced_potentials != 0)

    def _generate_rows_and_columns(self, *, relax: bool) -> None:
        problem = RestrictedProblem(self._matrix)
        entering_columns = np.empty(0, int)
        batch_column_count = RELAXATION_BATCH_COLUMNS if relax else 1
        for depth in itertools.count(INITIAL_EXPANSION_DEPTH):
            violated_rows = self._find_violated_rows()
            if not len(violated_rows) and not len(entering_columns):
                return
            problem.expand(
                violated_rows, entering_columns, self.reduced_potentials, self.values, depth
            )
            for subproblem in problem.iterate_changed_subproblems(batch_column_count):
                self._update_from_subproblem(subproblem, relax=relax)
            entering_columns = self._find_entering_columns(problem, relax=relax)

    def _update_from_subproblem(self, subproblem: Subproblem, *, relax: bool) -> None:
        matrix = self._matrix
        result = solve_subproblem(
            self._graph, matrix, subproblem, self.reduced_potentials, relax=relax, timer=self._timer
        )
        self.values[subproblem.columns] = result.values
        if not result.is_optimal:
            raise TimeLimitExceeded
        if relax:
            # The subproblem's objective is the reduced potential, so its duals are increments.
            self.duals[subproblem.rows] += result.duals
            columns = matrix.gather_columns(subproblem.rows)
            self.reduced_potentials[columns] = compute_reduced_potentials(
                matrix, self.duals, columns
            )

    def _find_entering_columns(self, problem: RestrictedProblem, *, relax: bool) -> np.ndarray:
        """Return the excluded columns that could improve the solution (reduced-cost fixing).

        A column can do so only if its reduced cost is less than the duality gap of the adjacent
        components. An LP relaxation has no gap.
        """
        columns = problem.find_excluded_columns()
        max_gains = self.reduced_potentials[columns]
        if not relax:
            max_gains += problem.sum_adjacent_gaps(columns, self.reduced_potentials, self.values)
        return columns[max_gains > 0]

    def _find_violated_rows(self) -> np.ndarray:
        residuals = self._matrix.compute_residuals(self.values)
        return np.flatnonzero(np.abs(residuals, out=residuals) > FEASIBILITY_TOLERANCE)

    def _compute_all_reduced_potentials(self, duals: np.ndarray) -> np.ndarray:
        columns = np.arange(self._matrix.column_count, dtype=np.int32)
        return compute_reduced_potentials(self._matrix, duals, columns)
