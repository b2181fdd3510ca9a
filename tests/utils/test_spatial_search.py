import numpy as np
import pytest
from scipy.spatial.distance import cdist

from flowgraph._utils.kdtree import FrameKDTree
from flowgraph._utils.radius_search import RadiusSearch

POINT_DISTRIBUTIONS = {
    "normal": lambda rng, size: rng.normal(size=size),
    "lattice": lambda rng, size: rng.integers(0, 4, size).astype(float),
    "coincident": lambda rng, size: np.ones(size),
    "collinear": lambda rng, size: rng.random((size[0], 1)) * np.ones(size),
    "log-uniform over 100 decades": lambda rng, size: 10 ** rng.uniform(-50, 50, size),
}


def compute_distance_matrix(time, position, query_time, query_position):
    """Return the (queries, points) distances, with inf between different frames."""
    return np.where(query_time[:, None] == time, cdist(query_position, position), np.inf)


@pytest.mark.parametrize("distribution", POINT_DISTRIBUTIONS)
@pytest.mark.parametrize("ndim", [1, 2, 3])
@pytest.mark.parametrize(("count", "max_distance"), [(1, 1e100), (7, 1e100), (11, 0.7)])
def test_kdtree_agrees_with_brute_force(distribution, ndim, count, max_distance):
    rng, sample_points = np.random.default_rng(ndim), POINT_DISTRIBUTIONS[distribution]
    time = np.repeat([-2, 0, 1, 5], [400, 3, 17, 150])
    position, queries = sample_points(rng, (len(time), ndim)), sample_points(rng, (300, ndim))
    query_time = rng.integers(-3, 7, len(queries))
    distance, row = FrameKDTree(time, position).query(query_time, queries, count, max_distance)

    missing_row = len(time)
    expected = compute_distance_matrix(time, position, query_time, queries)
    expected[expected >= max_distance] = np.inf
    expected = np.c_[expected, np.full(len(queries), np.inf)]  # the column of missing_row
    np.testing.assert_allclose(distance, np.sort(expected)[:, :count], 1e-6)
    np.testing.assert_allclose(distance, np.take_along_axis(expected, row, 1), 1e-6)
    assert ((row == missing_row) == np.isinf(distance)).all()
    sorted_rows = np.sort(row)
    assert ((np.diff(sorted_rows) > 0) | (sorted_rows[:, 1:] == missing_row)).all()  # no duplicates


def test_empty_kdtree_returns_only_missing_neighbors():
    tree = FrameKDTree(np.empty(0, int), np.empty((0, 2)))
    distance, row = tree.query(np.arange(2), np.ones((2, 2)), 3)
    assert np.isinf(distance).all()
    assert (row == 0).all()


def test_radius_search_agrees_with_brute_force():
    rng = np.random.default_rng(0)
    time, position = rng.integers(0, 4, 200), rng.random((200, 2))
    rows = np.arange(0, 200, 3)
    pairs = RadiusSearch(time, position).query_rows(0.2, rows, frame_offset=1)
    distance = compute_distance_matrix(time, position, time[rows] + 1, position[rows])
    expected = {(rows[query], point) for query, point in np.argwhere(distance < 0.2)}
    assert set(zip(pairs.query_index, pairs.point_index, strict=True)) == expected
