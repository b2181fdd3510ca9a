"""The errors E1 to E4. A path is a dict from frame to x coordinate."""

import itertools

import numpy as np
import pandas as pd
import pytest

import flowgraph as fg
from flowgraph.metrics import score_pairing

RADIUS = 2  # the default of score_pairing


def build_tracks(*paths):
    rows = [
        (frame, 0.0, x, track_id)
        for track_id, path in enumerate(paths)
        for frame, x in path.items()
    ]
    return fg.Tracks(pd.DataFrame(rows, columns=["frame", "y", "x", "track_id"]), None)


def build_path(x, frames=range(10)):
    """Return a stationary path."""
    return dict.fromkeys(frames, x)


def compute_pair_cost(true_path, predicted_path):
    """Evaluate equation 3 directly. An empty path represents the absence of a partner."""
    common_frames = true_path.keys() & predicted_path.keys()
    distances = [abs(true_path[frame] - predicted_path[frame]) for frame in common_frames]
    if true_path and predicted_path and min(distances, default=RADIUS) >= RADIUS:
        return np.inf
    other_frames = true_path.keys() ^ predicted_path.keys()
    return np.minimum(distances, RADIUS).sum() + RADIUS * len(other_frames)


@pytest.mark.parametrize(
    ("predicted_paths", "expected_errors"),
    [
        pytest.param([build_path(1), build_path(50)], (0, 0, 0, 0), id="correct"),
        pytest.param([], (0, 1, 0, 0), id="empty"),
        pytest.param([build_path(0), build_path(52)], (1 / 2, 1 / 2, 0, 0), id="at the radius"),
        pytest.param(
            [build_path(0, range(7)), build_path(0, range(7, 10)), build_path(50)],
            (1 / 3, 0, 3 / 20, 0),
            id="fragmented",
        ),
        pytest.param([build_path(0, range(15))], (0, 1 / 2, 0, 5 / 15), id="too long"),
        pytest.param(
            [
                build_path(0) | build_path(50, range(6, 10)),
                build_path(50) | build_path(0, range(6, 10)),
            ],
            (0, 0, 0, 0.4),
            id="identity swap",
        ),
        pytest.param(
            [build_path(1.5), build_path(0, range(4))],
            (1 / 2, 1 / 2, 0, 0),
            id="longer track costs less",  # 15 + 8, against 12 + 20
        ),
        pytest.param(
            [build_path(1.9, range(6)), build_path(0, range(4))],
            (1 / 2, 1 / 2, 0.6, 0),
            id="closer track costs less",  # 24, against 27.4
        ),
    ],
)
def test_errors_match_worked_examples(predicted_paths, expected_errors):
    truth = build_tracks(build_path(0), build_path(50))
    score = score_pairing(build_tracks(*predicted_paths), truth)
    assert (score.e1, score.e2, score.e3, score.e4) == pytest.approx(expected_errors)


@pytest.mark.parametrize("seed", range(20))
def test_pairing_agrees_with_exhaustive_enumeration(seed):
    rng = np.random.default_rng(seed)
    paths = [{frame: rng.uniform(0, 9) for frame in rng.choice(6, 4).tolist()} for _ in range(6)]
    true_paths, predicted_paths = paths[:3], paths[3:]

    padded_true = true_paths + [{}] * 3
    best_order = min(
        itertools.permutations(predicted_paths + [{}] * 3),
        key=lambda order: sum(map(compute_pair_cost, padded_true, order, strict=True)),
    )
    expected_pairs = [pair for pair in zip(padded_true, best_order, strict=True) if all(pair)]

    score = score_pairing(build_tracks(*predicted_paths), build_tracks(*true_paths))
    assert score.paired == len(expected_pairs)
    assert score.missed_points == sum(
        len(true.keys() - predicted.keys()) for true, predicted in expected_pairs
    )
