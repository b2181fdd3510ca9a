"""The restricted problem: the subset of rows and columns that is passed through Pyomo to HiGHS."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from flowgraph.graph.flow_graph import FlowGraph
from flowgraph.graph.variable_types import OCCUPY
from flowgraph.solver.decomposition.constraint_matrix import ARRIVAL, DEPARTURE, ConstraintMatrix
from flowgraph.solver.decomposition.dual_descent import find_best_columns
from flowgraph.solver.timer import PhaseTimer, TimeLimitExceeded

# A row's best columns are those of highest reduced potential (lowest, for a conflict row).
# A change in a row most likely propagates through its two best columns.
EXPANSION_COLUMNS_PER_ROW = 2
# The best columns that are added with a new row. Others enter when they could improve the solution.
INITIAL_COLUMNS_PER_ROW = 3
# An estimate, used to skip a model that cannot be built within the time limit.
PYOMO_SECONDS_PER_VARIABLE = 1e-5


class Subproblem(NamedTuple):
    """Connected components of the restricted problem, as sorted row and column indices."""

    rows: np.ndarray
    columns: np.ndarray


class SubproblemResult(NamedTuple):
    values: np.ndarray  # by column of the subproblem
    duals: np.ndarray  # by row of the subproblem; valid only for an LP relaxation
    is_optimal: bool


class RestrictedProblem:
    """A growing set of `rows` and `columns`, partitioned into connected components."""

    def __init__(self, matrix: ConstraintMatrix) -> None:
        self.rows = np.empty(0, int)
        self.columns = np.empty(0, int)
        self._matrix = matrix
        self._has_row = np.zeros(matrix.row_count, bool)
        self._has_column = np.zeros(matrix.column_count, bool)
        self._row_labels = np.full(matrix.row_count, -1)  # by matrix row; -1 if excluded
        self._column_labels = np.empty(0, int)  # by position in self.columns
        self._changed_labels = np.empty(0, int)

    def expand(
        self,
        violated_rows: np.ndarray,
        entering_columns: np.ndarray,
        reduced_potentials: np.ndarray,
        values: np.ndarray,
        depth: int,
    ) -> None:
        """Add `violated_rows`, the rows within `depth` steps of them, and `entering_columns`.

        A step leads from a row to the other rows of its best columns by `reduced_potentials`.
        """
        matrix, new_rows = self._matrix, violated_rows
        for _ in range(depth):
            best_columns = find_best_columns(
                matrix, reduced_potentials, new_rows, EXPANSION_COLUMNS_PER_ROW
            )
            new_rows = _sort_unique(np.r_[new_rows, matrix.gather_rows(best_columns)])
        new_rows = new_rows[~self._has_row[new_rows]]
        if not len(new_rows) and not len(entering_columns):
            raise RuntimeError("HiGHS returned a solution that violates the restricted problem")
        self._has_row[new_rows] = True

        incident_columns = matrix.gather_columns(new_rows)
        is_in_use = (values[incident_columns] > 0) | (reduced_potentials[incident_columns] > 0)
        new_columns = np.r_[
            matrix.get_slack_columns(new_rows),
            incident_columns[is_in_use],
            find_best_columns(matrix, reduced_potentials, new_rows, INITIAL_COLUMNS_PER_ROW),
            entering_columns,
        ]
        self._has_column[new_columns] = True

        self.rows = np.flatnonzero(self._has_row)
        self.columns = np.flatnonzero(self._has_column)
        labels = matrix.label_components(self.rows, self.columns)
        self._row_labels[self.rows], self._column_labels = labels.rows, labels.columns
        changed_rows = np.r_[new_rows, matrix.gather_rows(entering_columns)]
        changed_labels = _sort_unique(self._row_labels[changed_rows])
        self._changed_labels = changed_labels[changed_labels >= 0]

    def iterate_changed_subproblems(self, batch_column_count: int) -> Iterator[Subproblem]:
        """Yield the components that the last `expand` changed, in order of increasing size.

        Small components are combined into batches of about `batch_column_count` columns.
        """
        sizes = np.bincount(self._column_labels)
        labels = self._changed_labels[np.argsort(sizes[self._changed_labels], kind="stable")]
        batch_by_label = np.full(len(sizes), -1)
        batch_by_label[labels] = np.cumsum(sizes[labels]) // batch_column_count
        row_batches = _split_by_group(self.rows, batch_by_label[self._row_labels[self.rows]])
        column_batches = _split_by_group(self.columns, batch_by_label[self._column_labels])
        yield from map(Subproblem, row_batches, column_batches, strict=True)

    def find_excluded_columns(self) -> np.ndarray:
        """Return the columns that have an entry in `rows`, but are not in `columns`."""
        incident_columns = self._matrix.gather_columns(self.rows)
        return incident_columns[~self._has_column[incident_columns]]

    def sum_adjacent_gaps(
        self, excluded_columns: np.ndarray, reduced_potentials: np.ndarray, values: np.ndarray
    ) -> np.ndarray:
        """For each excluded column, sum the duality gaps of the components of its rows.

        A component is counted once per row, so this is an upper bound on their total gap.
        """
        included = reduced_potentials[self.columns]
        column_gaps = np.maximum(included, 0) - included * values[self.columns]
        # An excluded row has the label -1, which indexes the appended 0.
        component_gaps = np.append(np.bincount(self._column_labels, column_gaps), 0)
        entry_gaps = component_gaps[self._row_labels[self._matrix.gather_rows(excluded_columns)]]
        positions = self._matrix.gather_column_positions(excluded_columns)
        return np.bincount(positions, entry_gaps, len(excluded_columns))


def solve_subproblem(
    graph: FlowGraph,
    matrix: ConstraintMatrix,
    subproblem: Subproblem,
    reduced_potentials: np.ndarray,
    *,
    relax: bool,
    timer: PhaseTimer,
) -> SubproblemResult:
    """Maximise the reduced potential of `subproblem`, or of its LP relaxation if `relax`.

    The subproblem must include the slack columns of its rows. Raise `TimeLimitExceeded` if there is
    no usable solution within the time limit.
    """
    # Pyomo is slow to import, and many graphs have no subproblem.
    from flowgraph.solver.formulation import VariableSubset, build_submodel, get_values
    from flowgraph.solver.highs import compile_model, run_highs

    rows, columns = subproblem
    timer.check_deadline(PYOMO_SECONDS_PER_VARIABLE * len(columns))
    # Row 2i is the arrival constraint of node i, and row 2i + 1 is its departure constraint. The
    # conflict rows follow those of the last node.
    is_conflict = rows >= matrix.conservation_row_count
    is_arrival = ~is_conflict & (rows % 2 == ARRIVAL)
    is_departure = ~is_conflict & (rows % 2 == DEPARTURE)
    with timer.measure_phase("pyomo"):
        variables = {}
        for variable_type, indices in matrix.split_by_type(columns).items():
            sign = -1 if variable_type is OCCUPY else 1  # the column is 1 - occupy
            coefficients = reduced_potentials[matrix.get_column_slice(variable_type)][indices]
            variables[variable_type] = VariableSubset(indices, sign * coefficients)
        model = build_submodel(
            graph,
            variables,
            arrival_nodes=rows[is_arrival] // 2,
            departure_nodes=rows[is_departure] // 2,
            conflict_sets=rows[is_conflict] - matrix.conservation_row_count,
        )
        form = compile_model(model)

    with timer.measure_phase("highs"):
        result = run_highs(form, relax=relax, seconds=timer.remaining_seconds)
    is_optimal = result.status == "optimal"
    if result.status == "infeasible":
        raise RuntimeError(
            "HiGHS reported an infeasible subproblem, but selecting no node is valid"
        )
    if result.values is None or (relax and not is_optimal):
        raise TimeLimitExceeded

    with timer.measure_phase("pyomo"):
        form.load_values(result.values if relax else form.round_integers(result.values))
        values = {entry: get_values(model.component(entry.name)) for entry in variables}
    values[OCCUPY] = 1 - values[OCCUPY]
    # The model has all arrival constraints first, then departures, then conflicts.
    model_order = [np.flatnonzero(mask) for mask in (is_arrival, is_departure, is_conflict)]
    duals = np.empty(len(rows))
    duals[np.concatenate(model_order)] = result.duals
    return SubproblemResult(np.concatenate(list(values.values())), duals, is_optimal)


def _sort_unique(values: np.ndarray) -> np.ndarray:
    """Equivalent to `np.unique` for integers of at least -1, and faster than its hash table."""
    values = np.sort(values)
    return values[np.diff(values, prepend=-2) > 0]


def _split_by_group(values: np.ndarray, groups: np.ndarray) -> list[np.ndarray]:
    """Split `values` by group, preserving their order. Group -1 is dropped."""
    order = np.flatnonzero(groups >= 0)
    order = order[np.argsort(groups[order], kind="stable")]
    return np.split(values[order], np.flatnonzero(np.diff(groups[order])) + 1)
