"""Coordinate descent on the Lagrangian dual, which has one dual variable for each row.

The reduced potential of a column is its potential minus the duals of its rows. For any duals,
`b @ duals` plus the sum of the positive reduced potentials is an upper bound on the objective. A
feasible solution that selects every positive column and no negative column attains this bound, so
good duals determine most of the solution without a search.
"""

import numpy as np

from flowgraph._utils.jit import compile_kernel
from flowgraph.solver.decomposition.constraint_matrix import ConstraintMatrix

# A reduced potential below this fraction of the summed absolute duals is rounding error.
RELATIVE_ZERO_TOLERANCE = 1e-13

# The next three constants affect speed, but not the optimum.
# A step is extended by this fraction, which about halves the number of sweeps.
OVER_RELAXATION_FACTOR = 0.7
# The extension is limited to this fraction of the distance to either column, to avoid ties.
MAX_STEP_FRACTION = 0.9
# A step that exceeds this fraction of a column's reduced potential activates that column's rows.
ACTIVATION_THRESHOLD = 0.25


def compute_reduced_potentials(
    matrix: ConstraintMatrix, duals: np.ndarray, columns: np.ndarray
) -> np.ndarray:
    """Return the reduced potentials of `columns`, with rounding errors around 0 set to 0."""
    output = np.empty(len(columns))  # NumPy requests huge pages, and Numba does not
    _fill_reduced_potentials(matrix, duals, columns, output)
    return output


@compile_kernel()
def _fill_reduced_potentials(
    matrix: ConstraintMatrix, duals: np.ndarray, columns: np.ndarray, output: np.ndarray
) -> None:
    potentials = matrix.potentials
    column_starts, row_indices = matrix.column_starts, matrix.row_indices
    for position, column in enumerate(columns):
        total, magnitude = potentials[column], 0.0
        for entry in range(column_starts[column], column_starts[column + 1]):
            total -= duals[row_indices[entry]]
            magnitude += abs(duals[row_indices[entry]])
        output[position] = total if abs(total) > RELATIVE_ZERO_TOLERANCE * magnitude else 0.0


@compile_kernel()
def run_descent_sweep(
    matrix: ConstraintMatrix,
    duals: np.ndarray,
    reduced_potentials: np.ndarray,
    is_active: np.ndarray,
) -> bool:
    """Minimise the bound over the dual of each active row in turn, updating the arrays in place.

    For a conservation row, any dual that leaves only its best column positive is a minimiser. For
    a conflict row, it leaves only its worst column negative. Return whether any row was active.
    """
    column_starts, row_indices = matrix.column_starts, matrix.row_indices
    row_starts, column_indices = matrix.row_starts, matrix.column_indices
    has_active_row = False
    for row in range(len(is_active)):
        if not is_active[row]:
            continue
        has_active_row = True
        sign = 1.0 if row < matrix.conservation_row_count else -1.0
        best = second_best = -np.inf
        for entry in range(row_starts[row], row_starts[row + 1]):
            score = sign * reduced_potentials[column_indices[entry]]
            second_best = max(second_best, min(best, score))
            best = max(best, score)
        if second_best == -np.inf:  # the row has only its slack column
            step = sign * min(2 * best, 0.0)
        else:
            midpoint = (best + second_best) / 2
            max_extension = MAX_STEP_FRACTION * (best - second_best) / 2
            extension = min(max(OVER_RELAXATION_FACTOR * midpoint, -max_extension), max_extension)
            step = sign * (midpoint + extension)
        duals[row] += step
        for entry in range(row_starts[row], row_starts[row + 1]):
            column = column_indices[entry]
            reduced_potentials[column] -= step
            if abs(step) > ACTIVATION_THRESHOLD * abs(reduced_potentials[column]):
                for column_entry in range(column_starts[column], column_starts[column + 1]):
                    is_active[row_indices[column_entry]] = True
        is_active[row] = False
    return has_active_row


@compile_kernel()
def find_best_columns(
    matrix: ConstraintMatrix, reduced_potentials: np.ndarray, rows: np.ndarray, count: int
) -> np.ndarray:
    """Return the `count` columns of each row with the highest reduced potential, concatenated.

    For a conflict row, these are the lowest. A shorter row is padded with its first column.
    """
    row_starts, column_indices = matrix.row_starts, matrix.column_indices
    best_columns = np.empty((len(rows), count), np.int32)
    best_scores = np.empty(count)
    for position, row in enumerate(rows):
        for rank in range(count):
            best_columns[position, rank] = column_indices[row_starts[row]]
            best_scores[rank] = -np.inf
        sign = 1.0 if row < matrix.conservation_row_count else -1.0
        for column in column_indices[row_starts[row] : row_starts[row + 1]]:
            score = sign * reduced_potentials[column]
            for rank in range(count):  # insertion sort
                if score > best_scores[rank]:
                    best_columns[position, rank], column = column, best_columns[position, rank]
                    best_scores[rank], score = score, best_scores[rank]
    return best_columns.ravel()
