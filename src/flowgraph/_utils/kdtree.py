"""k-nearest-neighbor search within the frames of a movie, with one k-d tree per frame.

These queries dominate the fitting of the motion model, and this implementation is faster for them
than `scipy.spatial.KDTree`. Its inner loops are branchless: they use arithmetic on booleans in
place of conditional jumps that the processor would mispredict.
"""

from typing import NamedTuple

import numpy as np

from flowgraph._utils.jit import compile_kernel
from flowgraph._utils.threads import map_chunks

MAX_LEAF_POINTS = 16
# Chunks of these sizes take about equally long, and amortise the overhead of a thread task.
MIN_QUERIES_PER_CHUNK = 2_000
BUILD_POINTS_PER_CHUNK = 20_000
MAX_QUERY_CHUNKS = 200
# Each level halves the extent of one of three axes, which float64 allows about 2,100 times.
MAX_TREE_DEPTH = 6_400
# A key is a float64 squared distance whose lowest 30 bits are replaced by the row index of the
# point, so that `min` and `max` order the distances and carry the indices with them.
ROW_MASK = 2**30 - 1
# Added to each squared distance: a subnormal key may be flushed to zero, losing its row index.
SQUARED_DISTANCE_OFFSET = 2.0**-1000
# Replaces an infinite search radius. Its square is still finite.
MAX_DISTANCE = 2.0**500


class _Forest(NamedTuple):
    """The k-d trees of F frames, with N points in total, as flat arrays.

    The points of a subtree are contiguous. The index of an internal node is the index of the first
    point of its upper child, so no two nodes have the same index. Leaves are not stored.
    """

    points: np.ndarray  # (D, N) coordinates, in tree order
    input_row: np.ndarray  # (N,) the index of each point in the input
    frame_offsets: np.ndarray  # (F + 2,) the point range of each frame, then of an empty sentinel
    split_axis: np.ndarray  # (N,) by node
    split_value: np.ndarray  # (N,) by node
    children: np.ndarray  # (N + F + 1, 2) lower and upper child; [N + f, 0] is the root of frame f


class FrameKDTree:
    """A nearest-neighbor index of the points of a movie, which is queried frame by frame.

    Parameters
    ----------
    time : (N,) int array
        The frame of each point, in ascending order.
    position : (N, D) float array
    """

    def __init__(self, time: np.ndarray, position: np.ndarray) -> None:
        point_count = len(time)
        frame_starts = np.flatnonzero(np.diff(time, prepend=time[:1] - 1))
        frame_count = len(frame_starts)
        self._frame_times = np.append(time[frame_starts], np.iinfo(np.int64).max)
        self._forest = _Forest(
            points=np.array(position.T, float, order="C"),
            input_row=np.arange(point_count, dtype=np.int32),
            frame_offsets=np.append(frame_starts, [point_count, point_count]),
            split_axis=np.empty(point_count, np.uint8),
            split_value=np.empty(point_count),
            children=np.empty((point_count + frame_count + 1, 2), np.int32),
        )
        frames_per_chunk = BUILD_POINTS_PER_CHUNK * frame_count // max(point_count, 1) + 1
        map_chunks(
            lambda chunk: _build_trees(self._forest, chunk.start, chunk.stop),
            frame_count,
            frames_per_chunk,
        )

    def query(
        self, time: np.ndarray, position: np.ndarray, count: int, max_distance: float = np.inf
    ) -> tuple[np.ndarray, np.ndarray]:
        """Find the `count` nearest points to each query position, within the query's frame.

        Parameters
        ----------
        time : (Q,) int array
        position : (Q, D) float array
        count : int
            The number of neighbors per query.
        max_distance : float
            An exclusive upper bound on the distance.

        Returns
        -------
        distance : (Q, count) float array
            In ascending order, with a relative error of about 1e-7. A missing neighbor has inf.
        row : (Q, count) int32 array
            The input index of each neighbor. A missing neighbor has N.
        """
        query_count = len(time)
        distance, row = np.empty((query_count, count)), np.empty((query_count, count), np.int32)
        max_squared_distance = min(max_distance, MAX_DISTANCE) ** 2
        sentinel_frame = len(self._frame_times) - 1

        def query_chunk(chunk: slice) -> None:
            frame_index = np.searchsorted(self._frame_times, time[chunk])
            frame_index[self._frame_times[frame_index] != time[chunk]] = sentinel_frame
            queries = np.ascontiguousarray(position[chunk], float)
            _find_neighbors(
                self._forest,
                frame_index,
                queries,
                max_squared_distance,
                distance[chunk],
                row[chunk],
            )

        chunk_size = max(MIN_QUERIES_PER_CHUNK, query_count // MAX_QUERY_CHUNKS)
        map_chunks(query_chunk, query_count, chunk_size)
        return distance, row


@compile_kernel(nogil=True)
def _build_trees(forest: _Forest, start_frame: int, stop_frame: int) -> None:
    """Build the trees of a range of frames, splitting at the midpoint of the longest extent."""
    points, input_row, frame_offsets, split_axis, split_value, children = forest
    stack = np.empty((MAX_TREE_DEPTH, 2), np.int64)  # point ranges of pending upper children
    for frame in range(start_frame, stop_frame):
        start, stop = frame_offsets[frame], frame_offsets[frame + 1]
        parent, side, depth = len(input_row) + frame, 0, 0
        while depth or stop - start > MAX_LEAF_POINTS:
            if stop - start <= MAX_LEAF_POINTS:
                depth -= 1
                start, stop, side = stack[depth, 0], stack[depth, 1], 1
                parent = start
                continue

            axis, max_extent, midpoint = 0, -1.0, 0.0
            for k in range(len(points)):
                low = high = points[k, start]
                for value in points[k, start:stop]:
                    low, high = min(low, value), max(high, value)
                if high - low > max_extent:
                    axis, max_extent, midpoint = k, high - low, (low + high) / 2

            node = start  # branchless Lomuto partition: [start, node) is below the midpoint
            for i in range(start, stop):
                is_below = points[axis, i] < midpoint
                for k in range(len(points)):
                    points[k, i], points[k, node] = points[k, node], points[k, i]
                input_row[i], input_row[node] = input_row[node], input_row[i]
                node += is_below
            if node == start:  # all points coincide
                node = (start + stop) // 2

            split_axis[node], split_value[node], children[parent, side] = axis, midpoint, node
            stack[depth, 0], stack[depth, 1] = node, stop
            stop, parent, side, depth = node, node, 0, depth + 1


@compile_kernel(nogil=True, fastmath={"nnan", "nsz"})
def _find_neighbors(
    forest: _Forest,
    frame_indices: np.ndarray,
    queries: np.ndarray,
    max_squared_distance: float,
    out_distance: np.ndarray,
    out_row: np.ndarray,
) -> None:
    """Search depth first, nearer child first, and write the results to the `out_` arrays.

    Indices are cast to unsigned integers so that Numba omits its check for negative ones.
    """
    points, input_row, frame_offsets, split_axis, split_value, children = forest
    best_keys = np.empty(out_row.shape[1])  # ascending
    leaf_keys = np.empty(MAX_LEAF_POINTS)
    missing_key = _pack_key(max_squared_distance, len(input_row))
    # The pending far children: (start, stop, node), and a lower bound on their squared distance.
    stack = np.empty((MAX_TREE_DEPTH, 3), np.int64)
    stack_bound = np.empty(MAX_TREE_DEPTH)
    for query, frame in enumerate(frame_indices):
        for k in range(len(best_keys)):
            best_keys[k] = missing_key
        start, stop = frame_offsets[frame], frame_offsets[frame + 1]
        node = children[len(input_row) + frame, 0]
        worst_key, depth = missing_key, 0
        while True:
            # Descend to a leaf. Push each far child that may contain a better neighbor.
            while stop - start > MAX_LEAF_POINTS:
                index, top = np.uint64(node), np.uint64(depth)
                plane_distance = queries[query, split_axis[index]] - split_value[index]
                is_above = np.int64(plane_distance >= 0)
                lower_shift, upper_shift = is_above * (node - start), is_above * (stop - node)
                stack_bound[top] = plane_distance * plane_distance + 2 * SQUARED_DISTANCE_OFFSET
                stack[top, 2] = children[index, np.uint64(1 - is_above)]
                stack[top, 0], stack[top, 1] = node - lower_shift, stop - upper_shift
                start, stop = start + lower_shift, node + upper_shift
                node = children[index, np.uint64(is_above)]
                depth += stack_bound[top] < worst_key

            # Collect the points of the leaf that beat the worst key, and insertion-sort them.
            candidate_count = 0
            for i in range(np.uint64(start), np.uint64(stop)):
                squared_distance = SQUARED_DISTANCE_OFFSET
                for axis in range(len(points)):
                    squared_distance += (points[axis, i] - queries[query, axis]) ** 2
                key = _pack_key(squared_distance, input_row[i])
                leaf_keys[np.uint64(candidate_count)] = key
                candidate_count += key < worst_key
            for i in range(candidate_count):
                key = leaf_keys[i]
                for k in range(len(best_keys)):
                    best_keys[k], key = min(best_keys[k], key), max(best_keys[k], key)
            worst_key = best_keys[-1]

            # Pop the next subtree that may still contain a better neighbor.
            depth -= 1
            while depth >= 0 and stack_bound[depth] >= worst_key:
                depth -= 1
            if depth < 0:
                break
            start, stop, node = stack[depth, 0], stack[depth, 1], stack[depth, 2]

        for k in range(len(best_keys)):
            key = best_keys[k]
            out_row[query, k] = np.float64(key).view(np.int64) & ROW_MASK
            if key < missing_key:
                out_distance[query, k] = np.sqrt(_pack_key(key, 0) - SQUARED_DISTANCE_OFFSET)
            else:
                out_distance[query, k] = np.inf


@compile_kernel(inline="always")
def _pack_key(squared_distance: float, row: int) -> float:
    """Replace the lowest mantissa bits of `squared_distance` with `row`."""
    bits = np.float64(squared_distance).view(np.int64)
    return np.int64(bits & ~ROW_MASK | row).view(np.float64)
