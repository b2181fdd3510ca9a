"""Point matching, and the scores that depend on it."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

import flowgraph as fg
from flowgraph.metrics import (
    Agreement,
    TrackScore,
    match_points,
    score_events,
    score_points,
    score_responses,
    score_tracks,
)
from flowgraph.simulate import Scene


def build_points(*rows):
    return pd.DataFrame(list(rows), columns=["frame", "y", "x"])


def test_matching_is_one_to_one_and_maximizes_the_pair_count_before_distance():
    predicted = build_points((0, 0, 0), (0, 0, 3), (0, 0, 3.5), (1, 0, 1))
    truth = build_points((0, 0, 1), (0, 0, -3))
    assert match_points(predicted, truth, 3).tolist() == [1, 0, -1, -1]


def test_matching_agrees_with_scipy():
    rng = np.random.default_rng(0)
    predicted = build_points(*[(0, y, x) for y, x in rng.uniform(0, 30, (60, 2))])
    truth = build_points(*[(0, y, x) for y, x in rng.uniform(0, 30, (50, 2))])
    distance = cdist(predicted, truth)
    expected = distance[linear_sum_assignment(np.where(distance <= 4, distance, 1e6))]
    match = match_points(predicted, truth, 4)
    actual = distance[match >= 0, match[match >= 0]]
    np.testing.assert_allclose(np.sort(actual), np.sort(expected[expected <= 4]))


def test_score_points_uses_optimal_assignment_instead_of_nearest_neighbors():
    predicted = build_points(*[(0, 0, x) for x in (1, -2, 50)])
    truth = build_points(*[(0, 0, x) for x in (0, 3, 20, 30)])
    score = score_points(predicted, truth, 3)
    assert (score.recall, score.precision, score.f1) == pytest.approx((2 / 4, 2 / 3, 4 / 7))


def test_events_match_up_to_two_frames_early_and_never_late():
    truth = build_points((10, 0, 0))
    scores = [score_events(build_points((frame, 0, 1)), truth, 5) for frame in range(7, 12)]
    assert [score.right for score in scores] == [0, 1, 1, 1, 0]


def test_repeated_responses_are_false_positives_only_for_score_events():
    truth = build_points((10, 0, 0))
    responses = build_points((8, 0, 0), (9, 0, 0), (10, 0, 0), (10, 0, 9))
    assert score_events(responses, truth, 5) == Agreement(1, 4, 1)
    assert score_responses(responses, truth, 5) == Agreement(1, 2, 1)


def test_score_tracks_compares_links_through_matched_points():
    true_points = build_points((0, 0, 0), (1, 0, 0), (2, 0, -5), (2, 0, 5))
    truth = Scene(true_points, [[0, 1], [1, 2], [1, 3]])
    # The predicted division is one frame early, and the last point is unused.
    points = build_points((0, 0, 1), (1, 0, -1), (1, 0, 9), (2, 0, -4), (2, 0, 6), (2, 0, 5))
    tracks = Scene(points.assign(track_id=[0, 1, 2, 1, 2, -1]), [[0, 1], [0, 2], [1, 3], [2, 4]])
    expected = TrackScore(Agreement(4, 5, 4), Agreement(2, 4, 3), Agreement(1, 1, 1))
    assert score_tracks(tracks, truth, 2) == expected
    assert score_tracks(tracks, truth, 2, early=0).divisions.right == 0


def test_score_tracks_rejects_out_of_range_row_indices():
    simulation = fg.simulate.particles(3, 3)
    with pytest.raises(ValueError, match=r"truth.* rows, counted from 0"):
        score_tracks(simulation, simulation._replace(links=simulation.links + 50), 1)


def test_score_tracks_excludes_unused_points_of_both_arguments():
    tracks = fg.track_points(fg.simulate.dividing_cells(false=0.1).points)
    assert (tracks.points.track_id < 0).any()
    assert score_tracks(tracks, tracks, 1).points.errors == 0
