"""Build a feasible solution from the state of a search that reached its time limit."""

from dataclasses import replace

import numpy as np

from flowgraph._utils.validation import MAX_POTENTIAL
from flowgraph.graph.flow_graph import FlowGraph
from flowgraph.graph.variable_types import ENTER, EXIT, OCCUPY, SPLIT
from flowgraph.solver.decomposition.constraint_matrix import ConstraintMatrix, compute_row_indices
from flowgraph.solver.decomposition.min_cost_flow import solve_min_cost_flow

# The bonus that forces a split, as a multiple of the largest split and node potentials involved.
BIG_M_FACTOR = 1e3


def build_feasible_solution(
    graph: FlowGraph, matrix: ConstraintMatrix, values: np.ndarray, reduced_potentials: np.ndarray
) -> np.ndarray:
    """Return a feasible mask of columns that is at least as good as the min-cost flow.

    The flow is improved first with the rounded `values`, and then with a greedy set of the splits
    that have a positive value or a non-negative reduced potential.
    """
    graph = forbid_conflicting_nodes(graph, values[matrix.get_column_slice(OCCUPY)])
    flow = matrix.encode_selection(solve_min_cost_flow(graph).selected)
    incumbent = _apply_improvements(matrix, flow, values > 0.5)

    split_columns = matrix.get_column_slice(SPLIT)
    split_values, split_reduced = values[split_columns], reduced_potentials[split_columns]
    candidates = np.flatnonzero((split_values > 0) | (split_reduced >= 0))
    candidates = candidates[np.lexsort((-split_reduced[candidates], -split_values[candidates]))]
    candidates = candidates[(graph.potential[graph.splits[candidates]] > -np.inf).all(axis=1)]
    splits = candidates[_select_disjoint(compute_row_indices(graph, SPLIT, candidates))]
    if not len(splits):
        return incumbent
    return _apply_improvements(matrix, incumbent, _solve_flow_with_splits(graph, matrix, splits))


def forbid_conflicting_nodes(graph: FlowGraph, slack_values: np.ndarray) -> FlowGraph:
    """Return `graph` with all nodes of each conflict set forbidden, except the highest-ranked one.

    Nodes are ranked by lowest `slack_values` (1 - occupy), and then by highest potential.
    """
    node_ranks = np.argsort(np.lexsort((graph.potential, -slack_values)))
    # The padding of a conflict set, -1, indexes the appended elements.
    member_ranks = np.append(node_ranks, -1)[graph.conflicts]
    is_outranked = member_ranks < member_ranks.max(axis=1, keepdims=True, initial=-1)
    potential = np.append(graph.potential, 0)
    potential[graph.conflicts[is_outranked]] = -np.inf
    return replace(graph, potential=potential[:-1])


def _select_disjoint(rows: np.ndarray) -> np.ndarray:
    """Greedily select columns that share no row, and return their indices into `rows`.

    `rows[k]` holds the rows of column k, and earlier columns have priority. Each iteration selects
    every remaining column that is the first in all of its rows.
    """
    remaining = np.arange(len(rows))
    selected = [remaining[:0]]
    while len(remaining):
        remaining_rows = rows[remaining]
        _, first_entries, inverse = np.unique(
            remaining_rows, return_index=True, return_inverse=True
        )
        first_columns = (first_entries // rows.shape[1])[inverse.reshape(remaining_rows.shape)]
        is_first = (first_columns == np.arange(len(remaining))[:, None]).all(axis=1)
        selected.append(remaining[is_first])
        remaining = remaining[~np.isin(remaining_rows, remaining_rows[is_first]).any(axis=1)]
    return np.concatenate(selected)


def _solve_flow_with_splits(
    graph: FlowGraph, matrix: ConstraintMatrix, splits: np.ndarray
) -> np.ndarray:
    """Return the mask of columns that consists of `splits` and the best flow around them.

    A bonus makes the mothers exit and the daughters enter, and `splits` then replace those arcs.
    Where the flow does not use such an arc, the result violates a row.
    """
    nodes = graph.splits[splits]
    mothers, daughters = nodes[:, 0], nodes[:, 1:]
    magnitude = np.abs(graph.split_potential[splits]).max() + np.abs(graph.potential[nodes]).max()
    enter, exit = graph.enter.copy(), graph.exit.copy()
    enter[daughters] = exit[mothers] = min(BIG_M_FACTOR * magnitude, MAX_POTENTIAL)
    selected = solve_min_cost_flow(replace(graph, enter=enter, exit=exit)).selected
    selected[ENTER] = np.setdiff1d(selected[ENTER], daughters)
    selected[EXIT] = np.setdiff1d(selected[EXIT], mothers)
    selected[SPLIT] = splits
    return matrix.encode_selection(selected)


def _apply_improvements(
    matrix: ConstraintMatrix, incumbent: np.ndarray, proposal: np.ndarray
) -> np.ndarray:
    """Return the feasible `incumbent`, improved with parts of `proposal`, which may be infeasible.

    Each connected component of their difference is applied if it violates no row and increases the
    objective.
    """
    columns = np.flatnonzero(incumbent != proposal)
    labels = matrix.label_components(np.arange(matrix.row_count), columns)
    is_violated = np.bincount(labels.rows, matrix.compute_residuals(proposal) != 0) > 0
    column_gains = np.where(proposal[columns], 1, -1) * matrix.potentials[columns]
    component_gains = np.bincount(labels.columns, column_gains)
    is_improvement = ~is_violated[labels.columns] & (component_gains[labels.columns] > 0)
    improved = incumbent.copy()
    improved[columns[is_improvement]] ^= True
    return improved
