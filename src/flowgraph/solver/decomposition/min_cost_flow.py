"""The exact optimum without splits, merges and conflicts, by shortest augmenting paths.

This min-cost flow is solved as an assignment problem on the conservation rows. Each row is matched
by one arc: a move, which joins a departure to an arrival; a slack arc, which joins the two rows of
an unoccupied node; or a terminal arc (enter, spawn or exit), which has only one row.

The reduced cost of an arc is the sum of the duals of its rows minus its potential. It is always
non-negative, and zero for a matched arc, so the solution is optimal when every row is matched.

For a row r, `r >> 1` is its node and `r ^ 1` is the node's other row.
"""

import heapq
from typing import NamedTuple

import numpy as np

from flowgraph._utils.jit import compile_kernel
from flowgraph._utils.threads import run_concurrently
from flowgraph.graph.flow_graph import FlowGraph
from flowgraph.graph.solution import SelectedVariables
from flowgraph.graph.variable_types import ENTER, EXIT, MOVE, OCCUPY, SPAWN, TAKEN, VARIABLE_TYPES
from flowgraph.solver.decomposition.constraint_matrix import ARRIVAL, DEPARTURE

# Values of `matched_arcs` other than the index of a move. The search relies on their order.
SLACK_ARC = -1
TERMINAL_ARC = -2
UNMATCHED = -3

# A search stops after scanning this many rows, and is retried with a larger limit. Few long
# searches remain after the short ones, so the total work is about linear in the size of the graph.
INITIAL_SCAN_LIMIT_ROWS = 8
SCAN_LIMIT_GROWTH_FACTOR = 8
# The kernel returns to Python after scanning this many rows, so that Ctrl-C is handled.
MAX_SCANS_PER_CALL = 200_000


class FlowSolution(NamedTuple):
    selected: SelectedVariables
    duals: np.ndarray  # by conservation row


class _Network(NamedTuple):
    node_potentials: np.ndarray
    terminal_potentials: np.ndarray  # by row: the larger of enter and spawn, or exit
    moves: np.ndarray
    move_potentials: np.ndarray
    # The allowed moves of row r are move_indices[row_starts[r] : row_starts[r + 1]].
    row_starts: np.ndarray
    move_indices: np.ndarray


class _SearchState(NamedTuple):
    """Arrays indexed by row. The last two are scratch space for Dijkstra's algorithm."""

    matched_arcs: np.ndarray
    duals: np.ndarray
    distances: np.ndarray
    predecessor_arcs: np.ndarray


def is_flow_problem(graph: FlowGraph) -> bool:
    """Return whether `graph` has only the variable types that `solve_min_cost_flow` optimises."""
    other_types = set(VARIABLE_TYPES) - {OCCUPY, ENTER, SPAWN, EXIT, MOVE}
    return not any(len(variable_type.get_nodes(graph)) for variable_type in other_types)


def solve_min_cost_flow(graph: FlowGraph) -> FlowSolution:
    """Solve `graph` without splits and merges, ignoring its conflicts and required nodes."""
    row_count = 2 * len(graph.frame)
    terminal_potentials = np.empty(row_count)
    terminal_potentials[ARRIVAL::2] = np.maximum(graph.enter, graph.spawn)
    terminal_potentials[DEPARTURE::2] = graph.exit
    arc_arrays = graph.potential, terminal_potentials, graph.moves, graph.move_potential
    matched_arcs = np.full(row_count, SLACK_ARC, np.int32)
    duals = np.empty(row_count)
    (row_starts, move_indices), _ = run_concurrently(
        len(graph.moves),
        lambda: _index_moves_by_row(graph.moves, graph.move_potential, row_count),
        lambda: _initialize_duals(*arc_arrays, matched_arcs, duals),
    )
    network = _Network(*arc_arrays, row_starts, move_indices)
    state = _SearchState(
        matched_arcs,
        duals,
        distances=np.full(row_count, np.inf),
        predecessor_arcs=np.empty_like(matched_arcs),
    )
    roots = np.flatnonzero(matched_arcs == UNMATCHED)
    scan_limit = INITIAL_SCAN_LIMIT_ROWS
    while len(roots):
        start = 0
        while start < len(roots):
            start += _match_rows(network, state, roots[start:], scan_limit, MAX_SCANS_PER_CALL)
        roots = roots[matched_arcs[roots] == UNMATCHED]
        scan_limit *= SCAN_LIMIT_GROWTH_FACTOR
    duals[duals == np.inf] = 0  # the rows of forbidden nodes
    return FlowSolution(_decode_matching(graph, matched_arcs), duals)


def _decode_matching(graph: FlowGraph, matched_arcs: np.ndarray) -> SelectedVariables:
    nodes = np.flatnonzero(matched_arcs[ARRIVAL::2] != SLACK_ARC)
    incoming_arcs = matched_arcs[2 * nodes + ARRIVAL]
    outgoing_arcs = matched_arcs[2 * nodes + DEPARTURE]
    start_nodes = nodes[incoming_arcs == TERMINAL_ARC]
    is_spawned = graph.spawn[start_nodes] > graph.enter[start_nodes]
    return dict.fromkeys(VARIABLE_TYPES, np.empty(0, int)) | {
        OCCUPY: nodes,
        ENTER: start_nodes[~is_spawned],
        SPAWN: start_nodes[is_spawned],
        EXIT: nodes[outgoing_arcs == TERMINAL_ARC],
        MOVE: np.sort(outgoing_arcs[outgoing_arcs >= 0]),
        TAKEN: np.flatnonzero(graph.count_conflict_members(nodes)),
    }


def _index_moves_by_row(
    moves: np.ndarray, move_potentials: np.ndarray, row_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the `row_starts` and `move_indices` of a `_Network`, by a counting sort."""
    # The arrays are allocated here, because NumPy requests huge pages and Numba does not.
    row_starts = np.zeros(row_count + 2, np.uint32)
    _scatter_moves(moves, move_potentials, row_starts[2:], np.empty(0, np.int32))
    np.cumsum(row_starts, out=row_starts)
    # Now row_starts[r + 1] is the start of row r. The second pass advances it to the row's end.
    move_indices = np.empty(row_starts[-1], np.int32)
    _scatter_moves(moves, move_potentials, row_starts[1:], move_indices)
    return row_starts[:-1].astype(np.int64), move_indices


@compile_kernel(nogil=True)
def _scatter_moves(
    moves: np.ndarray, move_potentials: np.ndarray, cursors: np.ndarray, output: np.ndarray
) -> None:
    """Write each allowed move at the cursors of its rows, and increment them.

    If `output` is empty, this only counts the moves of each row.
    """
    for move in range(len(moves)):
        if move_potentials[move] > -np.inf:
            for position in range(2):
                row = np.uint64(2 * moves[move, position] + (ARRIVAL if position else DEPARTURE))
                cursor = cursors[row]
                cursors[row] = cursor + 1
                if len(output):
                    output[cursor] = move


@compile_kernel(nogil=True)
def _initialize_duals(
    node_potentials: np.ndarray,
    terminal_potentials: np.ndarray,
    moves: np.ndarray,
    move_potentials: np.ndarray,
    matched_arcs: np.ndarray,
    duals: np.ndarray,
) -> None:
    """Start with all slack arcs matched, and raise duals until no reduced cost is negative.

    Raising a dual makes the reduced cost of its slack arc positive, which unmatches both rows.
    """
    for row in range(len(matched_arcs)):
        duals[row] = -node_potentials[row >> 1] / 2
        if duals[row] < terminal_potentials[row]:
            duals[row] = terminal_potentials[row]
            matched_arcs[row] = matched_arcs[row ^ 1] = UNMATCHED
    for move in range(len(moves)):
        tail_row, head_row = 2 * moves[move, 0] + DEPARTURE, 2 * moves[move, 1] + ARRIVAL
        violation = move_potentials[move] - duals[tail_row] - duals[head_row]
        if violation > 0:
            # The row with the lower dual is more likely to be unmatched already.
            row = tail_row if duals[tail_row] <= duals[head_row] else head_row
            duals[row] += violation
            matched_arcs[row] = matched_arcs[row ^ 1] = UNMATCHED


@compile_kernel()
def _match_rows(
    network: _Network, state: _SearchState, roots: np.ndarray, scan_limit: int, max_scans: int
) -> int:
    """Match each unmatched row in `roots` by a shortest augmenting path.

    Dijkstra's algorithm on the reduced costs ends at the first arc that unmatches no other row. A
    search that exceeds `scan_limit` still updates the duals, which shortens the next attempt.
    Return the number of roots processed before the total number of scans exceeded `max_scans`.
    """
    node_potentials, terminal_potentials, moves, move_potentials, row_starts, move_indices = network
    matched_arcs, duals, distances, predecessor_arcs = state
    heap, visited_rows = [(0.0, 0)], [0]  # Numba infers the element types from these values
    scan_count = 0
    for root_index, root in enumerate(roots):
        if scan_count > max_scans:
            return root_index
        if matched_arcs[root] != UNMATCHED:
            continue
        heap.clear()
        visited_rows.clear()
        # The shortest augmenting path so far ends by matching last_row with last_arc.
        path_length, last_row, last_arc = np.inf, root, UNMATCHED
        row, distance = root, 0.0
        final_scan = scan_count + scan_limit
        while True:
            scan_count += 1
            terminal_cost = duals[row] - terminal_potentials[row]
            if distance + terminal_cost < path_length:
                path_length = distance + max(terminal_cost, 0.0)
                last_row, last_arc = row, TERMINAL_ARC
            for entry in range(row_starts[row] - 1, row_starts[row + 1]):
                # The extra first iteration scans the slack arc.
                arc = SLACK_ARC if entry < row_starts[row] else move_indices[entry]
                other_row = _get_other_row(moves, arc, row)
                potential = -node_potentials[row >> 1] if arc == SLACK_ARC else move_potentials[arc]
                # A reduced cost that is negative by rounding would reopen a scanned row.
                new_distance = distance + max(duals[row] + duals[other_row] - potential, 0.0)
                if new_distance >= path_length:
                    continue
                if matched_arcs[other_row] <= TERMINAL_ARC:  # or UNMATCHED: it has no partner row
                    path_length, last_row, last_arc = new_distance, row, arc
                elif new_distance < distances[other_row]:
                    if distances[other_row] == np.inf:
                        visited_rows.append(other_row)
                    distances[other_row], predecessor_arcs[other_row] = new_distance, arc
                    heapq.heappush(heap, (new_distance, other_row))
            while heap and heap[0][0] > distances[heap[0][1]]:  # discard stale entries
                heapq.heappop(heap)
            if not heap or heap[0][0] >= path_length:
                break
            distance, other_row = heapq.heappop(heap)
            if scan_count > final_scan:
                path_length, last_arc = distance, UNMATCHED
                break
            row = _get_other_row(moves, matched_arcs[other_row], other_row)

        # This update keeps all reduced costs non-negative, and makes those on the path zero.
        duals[root] -= path_length
        for other_row in visited_rows:
            if distances[other_row] < path_length:
                step = path_length - distances[other_row]
                duals[other_row] += step
                duals[_get_other_row(moves, matched_arcs[other_row], other_row)] -= step
            distances[other_row] = np.inf
        if last_arc != UNMATCHED:
            _augment_matching(moves, matched_arcs, predecessor_arcs, last_row, last_arc)
    return len(roots)


@compile_kernel()
def _augment_matching(
    moves: np.ndarray, matched_arcs: np.ndarray, predecessor_arcs: np.ndarray, row: int, arc: int
) -> None:
    """Match `row` with `arc`, and rematch each displaced row along the path back to the root."""
    while True:
        previous_arc, matched_arcs[row] = matched_arcs[row], arc
        if arc != TERMINAL_ARC:
            matched_arcs[_get_other_row(moves, arc, row)] = arc
        if previous_arc == UNMATCHED:
            return
        displaced_row = _get_other_row(moves, previous_arc, row)
        arc = predecessor_arcs[displaced_row]
        row = _get_other_row(moves, arc, displaced_row)


@compile_kernel()
def _get_other_row(moves: np.ndarray, arc: int, row: int) -> int:
    """Return the row at the other end of a move or slack arc."""
    # An arrival (offset 0) is joined to the departure of the tail (column 0), and vice versa.
    offset = row & 1
    return row ^ 1 if arc == SLACK_ARC else 2 * moves[arc, offset] + 1 - offset
