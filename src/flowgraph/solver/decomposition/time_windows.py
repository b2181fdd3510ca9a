"""Solve the LP relaxation in overlapping time windows on a cluster, to initialise the search."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from flowgraph._utils.cluster import run_tasks
from flowgraph.graph.flow_graph import FlowGraph
from flowgraph.graph.variable_types import TAKEN, VARIABLE_TYPES, VariableType
from flowgraph.solver.decomposition.constraint_matrix import (
    ARRIVAL,
    DEPARTURE,
    ConstraintMatrix,
    build_constraint_matrix,
)
from flowgraph.solver.decomposition.min_cost_flow import solve_min_cost_flow
from flowgraph.solver.decomposition.row_column_generation import RowColumnGeneration
from flowgraph.solver.timer import PhaseTimer

# A window is extended on both sides, so that the duals at its boundaries match the whole graph's.
MARGIN_FRAMES = 4
# A shorter window would spend too much of its work on the margins.
MIN_WINDOW_FRAMES = 4 * MARGIN_FRAMES


class PrimalDualPair(NamedTuple):
    values: np.ndarray  # by column
    duals: np.ndarray  # by row


def find_boundary_frames(graph: FlowGraph, thread_count: int) -> np.ndarray:
    """Return the frames that divide `graph` into windows with similar node counts.

    The result is empty if the graph is too short, or if there is no cluster (`thread_count` is 0).
    """
    frame_count = len(np.unique(graph.frame)) if thread_count else 0
    window_count = min(max(thread_count, 2), frame_count // MIN_WINDOW_FRAMES)
    if window_count < 2:
        return np.empty(0, int)
    quantiles = np.arange(1, window_count) / window_count
    return np.unique(np.quantile(graph.frame, quantiles, method="lower"))


def solve_time_windows(
    graph: FlowGraph, matrix: ConstraintMatrix, boundary_frames: np.ndarray
) -> PrimalDualPair:
    """Solve each window, and combine the results. They may be inconsistent at the boundaries."""
    frames, frame_indices = np.unique(graph.frame, return_inverse=True)
    boundaries = np.searchsorted(frames, boundary_frames)
    row_windows = _assign_rows_to_windows(graph, frame_indices, boundaries)
    # A column belongs to the window of its first row. Forbidden columns are set to 0 below.
    column_windows = np.append(row_windows[matrix.row_indices], 0)[matrix.column_starts[:-1]]

    node_masks = [
        (frame_indices >= first - MARGIN_FRAMES) & (frame_indices <= last + MARGIN_FRAMES)
        for first, last in pairwise(np.r_[0, boundaries, frame_indices.max()])
    ]
    results = run_tasks(_solve_relaxation, ((_extract_window(graph, mask),) for mask in node_masks))
    values, duals = np.zeros(matrix.column_count), np.zeros(matrix.row_count)
    for window_index, (node_mask, result) in enumerate(zip(node_masks, results, strict=True)):
        masks = _compute_variable_masks(graph, node_mask)
        columns = np.flatnonzero(np.concatenate(list(masks.values())))
        rows = np.flatnonzero(np.r_[node_mask.repeat(2), masks[TAKEN]])
        is_assigned_column = column_windows[columns] == window_index
        is_assigned_row = row_windows[rows] == window_index
        values[columns[is_assigned_column]] = result.values[is_assigned_column]
        duals[rows[is_assigned_row]] = result.duals[is_assigned_row]
    return PrimalDualPair(values * (matrix.potentials > -np.inf), duals)


def _assign_rows_to_windows(
    graph: FlowGraph, frame_indices: np.ndarray, boundaries: np.ndarray
) -> np.ndarray:
    """Return the index of the window that provides each row's dual.

    In a boundary frame, arrivals belong to the earlier window and departures to the later one,
    because those two duals are the most weakly coupled along a track.
    """
    node_windows = np.empty((len(frame_indices), 2), int)
    node_windows[:, ARRIVAL] = np.searchsorted(boundaries, frame_indices)
    node_windows[:, DEPARTURE] = np.searchsorted(boundaries, frame_indices, "right")
    # A conflict set follows its highest node. For an empty set, -1 indexes the appended 0.
    highest_nodes = graph.conflicts.max(axis=1, initial=-1)
    conflict_windows = np.append(node_windows[:, ARRIVAL], 0)[highest_nodes]
    return np.r_[node_windows.ravel(), conflict_windows]


def _compute_variable_masks(
    graph: FlowGraph, node_mask: np.ndarray
) -> dict[VariableType, np.ndarray]:
    """For each variable type, return the mask of the variables with all nodes in `node_mask`."""
    padded_mask = np.append(node_mask, True)  # for the padding of conflict sets
    return {
        variable_type: padded_mask[variable_type.get_nodes(graph)].all(axis=1)
        for variable_type in VARIABLE_TYPES
    }


def _extract_window(graph: FlowGraph, node_mask: np.ndarray) -> FlowGraph:
    """Return the subgraph of `node_mask`. Where it is cut, entering and exiting cost nothing."""
    masks = _compute_variable_masks(graph, node_mask)
    new_indices = np.append(np.cumsum(node_mask) - 1, -1)  # maps the padding, -1, to itself
    frame = graph.frame[node_mask]
    arrays = {"frame": frame}
    for variable_type, mask in masks.items():
        if variable_type.potential_field:
            arrays[variable_type.potential_field] = variable_type.get_potentials(graph)[mask]
        if variable_type.indexed_by != "node":
            arrays[variable_type.field] = new_indices[variable_type.get_nodes(graph)[mask]]
    arrays["enter"][(frame == frame.min()) & (frame > graph.frame.min())] = 0
    arrays["exit"][(frame == frame.max()) & (frame < graph.frame.max())] = 0
    return FlowGraph(**arrays)


def _solve_relaxation(graph: FlowGraph) -> PrimalDualPair:
    selected, duals = solve_min_cost_flow(graph)
    matrix = build_constraint_matrix(graph)
    values = matrix.encode_selection(selected)
    search = RowColumnGeneration(graph, matrix, values, duals, PhaseTimer())
    search.solve_relaxation()
    return PrimalDualPair(search.values, search.duals)
