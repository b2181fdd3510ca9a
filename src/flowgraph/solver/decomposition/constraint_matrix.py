"""The integer program of a graph as a sparse 0/1 matrix, with one column for each variable.

The column of `occupy[i]` represents its complement, the slack variable `1 - occupy[i]`. Then every
coefficient is 1, and there are two kinds of row:

- Conservation rows: 2i is the arrival of node i, and 2i + 1 is its departure. Exactly one column
  of the row is selected.
- Conflict rows, one for each conflict set, after those. Exactly one column is *not* selected.

Dual descent and row and column generation therefore do not depend on the variable types.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from flowgraph._utils.components import label_components
from flowgraph._utils.jit import compile_kernel
from flowgraph.graph.flow_graph import FlowGraph
from flowgraph.graph.solution import SelectedVariables
from flowgraph.graph.variable_types import OCCUPY, TAKEN, VARIABLE_TYPES, VariableType

# Offsets of the conservation rows of node i from 2i.
ARRIVAL = 0
DEPARTURE = 1
_ROW_OFFSETS = {"arrival": ARRIVAL, "departure": DEPARTURE}


class ComponentLabels(NamedTuple):
    """The connected component of each row and of each column of a submatrix."""

    rows: np.ndarray
    columns: np.ndarray


class ConstraintMatrix(NamedTuple):
    """The sparsity pattern in both CSC and CSR form. It is a tuple, so that Numba accepts it."""

    potentials: np.ndarray  # by column; a forbidden column has -inf, and no entries
    type_starts: np.ndarray  # the first column of each of VARIABLE_TYPES, then the column count
    conservation_row_count: int
    # Column c has entries in the rows row_indices[column_starts[c] : column_starts[c + 1]].
    column_starts: np.ndarray
    row_indices: np.ndarray
    # Row r has entries in the sorted columns column_indices[row_starts[r] : row_starts[r + 1]].
    row_starts: np.ndarray
    column_indices: np.ndarray

    @property
    def row_count(self) -> int:
        return len(self.row_starts) - 1

    @property
    def column_count(self) -> int:
        return len(self.potentials)

    def get_column_slice(self, variable_type: VariableType) -> slice:
        index = VARIABLE_TYPES.index(variable_type)
        return slice(self.type_starts[index], self.type_starts[index + 1])

    def split_by_type(self, columns: np.ndarray) -> dict[VariableType, np.ndarray]:
        """Convert sorted `columns` to the indices of their variables within each type."""
        groups = np.split(columns, np.searchsorted(columns, self.type_starts[1:-1]))
        return {
            variable_type: groups[index] - self.type_starts[index]
            for index, variable_type in enumerate(VARIABLE_TYPES)
        }

    def encode_selection(self, selected: SelectedVariables) -> np.ndarray:
        """Convert `selected` to a boolean mask of columns."""
        is_selected = np.zeros(self.column_count, bool)
        for variable_type, indices in selected.items():
            is_selected[self.get_column_slice(variable_type)][indices] = True
        is_selected[self.get_column_slice(OCCUPY)] ^= True
        return is_selected

    def decode_selection(self, is_selected: np.ndarray) -> SelectedVariables:
        """Convert a boolean mask of columns to the selected variables of each type."""
        is_one = is_selected.copy()
        is_one[self.get_column_slice(OCCUPY)] ^= True
        return self.split_by_type(np.flatnonzero(is_one))

    def gather_columns(self, rows: np.ndarray) -> np.ndarray:
        """Return the column index of every entry in `rows`, including duplicates."""
        return _gather_segments(self.row_starts, self.column_indices, rows)

    def gather_rows(self, columns: np.ndarray) -> np.ndarray:
        """Return the row index of every entry in `columns`, including duplicates."""
        return _gather_segments(self.column_starts, self.row_indices, columns).astype(np.intp)

    def gather_column_positions(self, columns: np.ndarray) -> np.ndarray:
        """For each entry of `gather_rows(columns)`, return its column's position in `columns`."""
        entry_counts = self.column_starts[columns + 1] - self.column_starts[columns]
        return np.repeat(np.arange(len(columns)), entry_counts)

    def get_slack_columns(self, rows: np.ndarray) -> np.ndarray:
        """Return the slack columns of `rows`, which keep any subproblem on those rows feasible."""
        is_conflict = rows >= self.conservation_row_count
        return np.r_[rows[~is_conflict] // 2, self.gather_columns(rows[is_conflict])]

    def compute_residuals(self, values: np.ndarray) -> np.ndarray:
        """Return `A @ values - b`, which is zero in each satisfied row."""
        residuals = np.full(self.row_count, -1.0)
        _add_product(self.column_starts, self.row_indices, np.asarray(values, float), residuals)
        # The right-hand side of a conflict row is its entry count minus 1, instead of 1.
        conflict_entry_counts = np.diff(self.row_starts[self.conservation_row_count :])
        residuals[self.conservation_row_count :] -= conflict_entry_counts - 2
        return residuals

    def label_components(self, rows: np.ndarray, columns: np.ndarray) -> ComponentLabels:
        """Label the independent blocks of a submatrix. Each column needs an entry in `rows`."""
        row_positions = np.full(self.row_count, -1)
        row_positions[rows] = np.arange(len(rows))
        entry_rows = row_positions[self.gather_rows(columns)]
        is_inside = entry_rows >= 0
        entry_rows = entry_rows[is_inside]
        entry_columns = self.gather_column_positions(columns)[is_inside]
        # Connect all rows of a column to an arbitrary one of them.
        representative_rows = np.empty(len(columns), int)
        representative_rows[entry_columns] = entry_rows
        edges = np.c_[representative_rows[entry_columns], entry_rows]
        row_labels = label_components(edges, len(rows))
        return ComponentLabels(row_labels, row_labels[representative_rows])


class _ColumnBlock(NamedTuple):
    """The columns of one variable type."""

    potentials: np.ndarray
    entry_counts: np.ndarray
    row_indices: np.ndarray


def build_constraint_matrix(graph: FlowGraph) -> ConstraintMatrix:
    """Build the matrix of the arrival, departure and conflict constraints of `graph`."""
    is_forbidden_node = graph.potential == -np.inf
    blocks = [
        _build_slack_block(graph, is_forbidden_node)
        if variable_type is OCCUPY
        else _build_block(graph, variable_type, is_forbidden_node)
        for variable_type in VARIABLE_TYPES
    ]
    potentials = np.concatenate([block.potentials for block in blocks])
    entry_counts = np.concatenate([block.entry_counts for block in blocks])
    row_indices = np.concatenate([block.row_indices for block in blocks])
    column_starts = np.cumulative_sum(entry_counts, dtype=np.int32, include_initial=True)
    conservation_row_count = 2 * len(graph.frame)
    transpose = csr_array(
        (np.ones(len(row_indices), bool), row_indices, column_starts),
        shape=(len(potentials), conservation_row_count + len(graph.conflicts)),
    ).tocsc()
    return ConstraintMatrix(
        potentials=potentials,
        type_starts=np.cumsum([0, *(len(block.potentials) for block in blocks)]),
        conservation_row_count=conservation_row_count,
        column_starts=column_starts,
        row_indices=row_indices,
        row_starts=transpose.indptr,
        column_indices=transpose.indices,
    )


def compute_row_indices(
    graph: FlowGraph, variable_type: VariableType, indices: np.ndarray
) -> np.ndarray:
    """Return the row of each of `variable_type.constraints`, for each variable in `indices`."""
    constraint_indices = variable_type.get_constraint_indices(graph, indices)
    if variable_type.constraints == ("conflict",):
        return 2 * len(graph.frame) + constraint_indices
    offsets = [_ROW_OFFSETS[constraint] for constraint in variable_type.constraints]
    return 2 * constraint_indices + np.array(offsets, np.int32)


def _build_block(
    graph: FlowGraph, variable_type: VariableType, is_forbidden_node: np.ndarray
) -> _ColumnBlock:
    potentials = variable_type.get_potentials(graph)
    # The matrix has no variable bounds, so a node is forbidden by forbidding all of its arcs.
    if variable_type is not TAKEN and is_forbidden_node.any():
        has_forbidden_node = is_forbidden_node[variable_type.get_nodes(graph)].any(axis=1)
        potentials = np.where(has_forbidden_node, -np.inf, potentials)
    is_allowed = potentials > -np.inf
    rows = compute_row_indices(graph, variable_type, np.flatnonzero(is_allowed))
    return _ColumnBlock(potentials, is_allowed * np.int32(rows.shape[1]), rows.ravel())


def _build_slack_block(graph: FlowGraph, is_forbidden_node: np.ndarray) -> _ColumnBlock:
    """Build the columns of `1 - occupy`: a node's conservation rows, then its conflict rows."""
    node_count = len(graph.frame)
    rows = compute_row_indices(graph, OCCUPY, np.arange(node_count))
    width = rows.shape[1]
    is_member = graph.conflicts >= 0
    member_nodes, member_sets = graph.conflicts[is_member], np.nonzero(is_member)[0]
    column_ends = width * (member_nodes + 1)
    return _ColumnBlock(
        potentials=np.where(is_forbidden_node, 0, -graph.potential),
        entry_counts=width + np.bincount(member_nodes, minlength=node_count).astype(np.int32),
        row_indices=np.insert(rows.ravel(), column_ends, 2 * node_count + member_sets),
    )


def _gather_segments(starts: np.ndarray, entries: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Concatenate `entries[starts[i] : starts[i + 1]]` for each i in `indices`."""
    lengths = starts[indices + 1] - starts[indices]
    offsets = np.repeat(starts[indices + 1] - np.cumsum(lengths), lengths)
    return entries[np.arange(len(offsets)) + offsets]


@compile_kernel()
def _add_product(
    column_starts: np.ndarray, row_indices: np.ndarray, values: np.ndarray, output: np.ndarray
) -> None:
    """Add `A @ values` to `output`."""
    for column in range(len(values)):
        if values[column]:
            for entry in range(column_starts[column], column_starts[column + 1]):
                output[row_indices[entry]] += values[column]
