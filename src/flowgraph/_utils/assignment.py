"""Sparse maximum-weight bipartite matching, on top of SciPy's assignment solver."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import min_weight_full_bipartite_matching

from flowgraph._utils.components import label_components
from flowgraph._utils.indexing import is_duplicated

# The approximate number of edges per call of SciPy's solver, whose run time is quadratic in it.
BATCH_EDGE_COUNT = 2_000


def solve_assignment(source: np.ndarray, target: np.ndarray, gain: np.ndarray) -> np.ndarray:
    """Select the edges of maximum total gain that share no source and no target.

    Parameters
    ----------
    source, target : (E,) int arrays
        The non-negative endpoint indices of each edge. No pair may occur twice.
    gain : (E,) float array
        The weight of each edge. An edge whose gain is not positive is never selected.

    Returns
    -------
    int array
        The indices of the selected edges, unsorted.
    """
    edges = np.flatnonzero(gain > 0)
    is_isolated = ~is_duplicated(source[edges]) & ~is_duplicated(target[edges])
    isolated, competing = edges[is_isolated], edges[~is_isolated]
    if not len(competing):
        return isolated
    selected = [
        batch[_solve_batch(source[batch], target[batch], gain[batch])]
        for batch in _split_into_batches(competing, source[competing], target[competing])
    ]
    return np.concatenate([isolated, *selected])


def _split_into_batches(
    edges: np.ndarray, source: np.ndarray, target: np.ndarray
) -> list[np.ndarray]:
    """Partition `edges` into batches of whole connected components."""
    source_vertex, target_vertex = 2 * source, 2 * target + 1  # disjoint vertex indices
    vertex_count = max(source_vertex.max(), target_vertex.max()) + 1
    vertex_component = label_components(np.c_[source_vertex, target_vertex], vertex_count)
    component = vertex_component[source_vertex]
    batch_index = (np.cumsum(np.bincount(component)) // BATCH_EDGE_COUNT)[component]
    order = np.argsort(batch_index, kind="stable")
    return np.split(edges[order], np.flatnonzero(np.diff(batch_index[order])) + 1)


def _solve_batch(source: np.ndarray, target: np.ndarray, gain: np.ndarray) -> np.ndarray:
    """Return a mask of the edges in a maximum-weight matching."""
    _, row = np.unique(source, return_inverse=True)
    _, column = np.unique(target, return_inverse=True)
    # SciPy matches every row, so each row has a dummy column that represents "unmatched".
    dummy_row = np.arange(row.max() + 1)
    dummy_column = column.max() + 1 + dummy_row
    offset = 2 * gain.max()  # keeps all costs positive: SciPy treats a zero as a missing edge
    cost = np.r_[offset - gain, np.full(len(dummy_row), offset)]
    cost_matrix = coo_array((cost, (np.r_[row, dummy_row], np.r_[column, dummy_column])))
    _, matched_column = min_weight_full_bipartite_matching(cost_matrix.tocsr())
    return matched_column[row] == column
