import numpy as np

from flowgraph.cells.peaks import (
    compute_normalized_depth,
    compute_saddle_heights,
    pool_maxima,
    refine_peak_positions,
)


def test_depth_is_normalized_per_component_and_thresholded():
    mask = np.zeros((11, 18), bool)
    mask[1:10, 1:10] = mask[4:7, 13:16] = True
    expected = [0, 0, 0, 0, 0.8, 1, 0.8, *[0] * 7, 1, 0, 0, 0]
    assert compute_normalized_depth(mask)[5].tolist() == expected


def test_pooling_returns_the_maximum_of_each_bin_and_its_pixel():
    maximum, pixel = pool_maxima(np.array([[1, 2, 0], [4, 3, 9], [0, 5, 7]]), 2)
    assert maximum.tolist() == [[4, 9], [5, 7]]
    assert pixel.tolist() == [[[1, 0], [1, 2]], [[2, 1], [2, 2]]]


def test_only_the_lower_of_two_nearby_peaks_has_a_saddle():
    heatmap = np.array([[0.9, 0.8, 0.6, 0.5, 0.4, 0.5, 0.5, 0.6, 0.7, *[0] * 15, 0.3]])
    position = np.array([[0, 0], [0, 8], [0, 24]])
    assert compute_saddle_heights(heatmap, position, heatmap[*position.T]).tolist() == [0, 0.4, 0]


def test_refinement_finds_the_vertex_of_a_paraboloid():
    y, x = np.indices((7, 7))
    position = refine_peak_positions(-((y - 3.3) ** 2) - 2 * (x - 1.6) ** 2, np.array([[3, 2]]))
    np.testing.assert_allclose(position, [[3.3, 1.6]])
