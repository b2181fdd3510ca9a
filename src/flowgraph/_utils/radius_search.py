"""Fixed-radius neighbor search within the frames of a movie."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

MAX_PAIR_COUNT = 3 * 10**7  # processing this many pairs takes about 4 GB
PAIR_COUNT_SAMPLE_SIZE = 200  # the number of queries from which the pair count is estimated


class NeighborPairs(NamedTuple):
    """The result of a radius search, as three (P,) arrays."""

    query_index: np.ndarray
    point_index: np.ndarray
    distance: np.ndarray


class RadiusSearch:
    """A radius-search index of the points of a movie, which is queried frame by frame.

    One k-d tree holds all frames. Time is an extra coordinate, scaled so that the distance between
    frames exceeds any distance within a frame.

    Parameters
    ----------
    time : (N,) array
        The integer-valued frame of each point.
    position : (N, D) float array
        Non-negative coordinates, with D at most 3.
    max_query_coordinate : float
        The largest coordinate of any query. Required only if it exceeds those of `position`.
    """

    def __init__(
        self, time: np.ndarray, position: np.ndarray, max_query_coordinate: float = 0
    ) -> None:
        self._time, self._position = time, position
        max_coordinate = max(float(position.max(initial=0)), max_query_coordinate)
        self._max_radius = 2 * max_coordinate or 1.0  # exceeds the diagonal of the bounding box
        self._tree = _build_tree(self._embed_time(time, position))

    def find_pairs(self, radius: float, time: np.ndarray, position: np.ndarray) -> NeighborPairs:
        """Pair each query with every point of the same frame at a distance below `radius`.

        The queries are `time`, (Q,), and `position`, (Q, D). Raise `ValueError` if the estimated
        number of pairs exceeds `MAX_PAIR_COUNT`.
        """
        queries = self._embed_time(time, position)
        search_radius = min(radius, self._max_radius)
        if len(queries) * len(self._time) > MAX_PAIR_COUNT:
            stride = len(queries) // PAIR_COUNT_SAMPLE_SIZE + 1
            sample = queries[::stride]
            neighbor_counts = self._tree.query_ball_point(sample, search_radius, return_length=True)
            if (pair_count := stride * neighbor_counts.sum()) > MAX_PAIR_COUNT:
                raise ValueError(
                    f"a distance of {radius:g} gives about {pair_count:,} pairs of points, and the "
                    f"limit is {MAX_PAIR_COUNT:,}: give a shorter one"
                )
        pairs = _build_tree(queries).sparse_distance_matrix(
            self._tree, search_radius, output_type="ndarray"
        )
        pairs = pairs[pairs["v"] < radius]
        return NeighborPairs(pairs["i"], pairs["j"], pairs["v"])

    def query_rows(self, radius: float, rows: np.ndarray, frame_offset: int) -> NeighborPairs:
        """Search around the indexed points `rows`, `frame_offset` frames after their own.

        `frame_offset` may be negative. In the result, `query_index` holds elements of `rows`.
        """
        rows = rows if radius else rows[:0]
        pairs = self.find_pairs(radius, self._time[rows] + frame_offset, self._position[rows])
        return pairs._replace(query_index=rows[pairs.query_index])

    def _embed_time(self, time: np.ndarray, position: np.ndarray) -> np.ndarray:
        """Prepend the scaled time to `position` as an extra coordinate."""
        return np.column_stack([time * 2 * self._max_radius, position])


def _build_tree(points: np.ndarray) -> KDTree:
    return KDTree(points, balanced_tree=False)  # midpoint splits build faster than median splits
