from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import flowgraph as fg
from flowgraph.motility import compare_speeds, median_speeds, track_speeds
from flowgraph.units import Calibration

UNIT_SPEED_TRAJECTORY = dict(enumerate(np.arange(9.0)))


def build_tracks(*trajectories):
    """Build tracks along the x axis. Each trajectory maps frames to x."""
    rows = [
        (frame, 0.0, x, track_id)
        for track_id, trajectory in enumerate(trajectories)
        for frame, x in trajectory.items()
    ]
    return fg.Tracks(pd.DataFrame(rows, columns=["frame", "y", "x", "track_id"]), None)


def simulate_speeds(step_std, noise_std=0, seed=0):
    """Return the speeds of 60 random walks of 80 frames, observed with localization noise."""
    rng = np.random.default_rng(seed)
    shape = 60, 80
    walks = rng.normal(0, step_std, shape).cumsum(axis=1) + rng.normal(0, noise_std, shape)
    return track_speeds(build_tracks(*(dict(enumerate(walk)) for walk in walks)))


def test_speeds_are_in_physical_units_and_ignore_filled_points():
    points = pd.DataFrame({"frame": [0, 1, 2, 5, 6], "y": 0.0, "x": [0, 2, 4, 4, 2]})
    tracks = fg.track_lap(points, 3, max_gap=2)
    for version in tracks, tracks.fill_gaps():
        speeds = track_speeds(version, pixel_size=0.3, frame_interval=3)
        assert speeds.iloc[0].tolist() == pytest.approx([3, 0.2, 0.2, "given/given"])


def test_localization_noise_does_not_mask_a_decrease_in_speed():
    before = simulate_speeds(step_std=1, noise_std=0.6, seed=0)
    after = simulate_speeds(step_std=0.7, noise_std=0.6, seed=1)
    comparison = compare_speeds(before, after)
    assert comparison.change == pytest.approx(-0.3, abs=0.05)
    assert comparison.p_value < 1e-6
    assert after.raw_speed.median() / before.raw_speed.median() > 0.8


def test_equal_speeds_do_not_differ_significantly():
    assert compare_speeds(simulate_speeds(1, seed=2), simulate_speeds(1, seed=3)).p_value > 0.01


def test_an_empty_table_of_speeds_cannot_be_compared():
    speeds = track_speeds(fg.track_tips(np.zeros((3, 20, 20))))
    with pytest.raises(ValueError, match="before holds no tracks"):
        compare_speeds(speeds, simulate_speeds(1))


def test_histograms_and_medians_show_the_speeds():
    speeds = {0: simulate_speeds(1), 30: simulate_speeds(0.5)}
    histogram_axes, median_axes = Figure().subplots(1, 2)
    fg.plots.draw_speed_histograms(histogram_axes, speeds)
    fg.plots.draw_median_speeds(median_axes, {"cell": median_speeds(speeds)})
    totals = [histogram.get_data().values.sum() for histogram in histogram_axes.patches]
    assert totals == pytest.approx([1, 1])
    assert median_axes.lines[0].get_ydata() == pytest.approx([0.8, 0.4], rel=0.05)


def test_steps_next_to_a_nan_position_are_skipped():
    points = build_tracks(UNIT_SPEED_TRAJECTORY | {4: np.nan}).points.astype({"frame": float})
    assert track_speeds(fg.Tracks(points, None)).iloc[0].tolist() == [6, 1, 1, "pixel/frame"]


def test_two_points_of_a_track_in_one_frame_are_rejected():
    points = build_tracks(UNIT_SPEED_TRAJECTORY, UNIT_SPEED_TRAJECTORY).points.assign(track_id=0)
    with pytest.raises(ValueError, match="track 0 has two points in frame"):
        track_speeds(fg.Tracks(points, None))


def test_speeds_in_different_units_are_not_compared():
    tracks = build_tracks(UNIT_SPEED_TRAJECTORY)
    calibration = Calibration((0.5, 0.5), 2, "micron", "s")
    calibrated_speeds = track_speeds(replace(tracks, calibration=calibration))
    scaled_speeds = track_speeds(tracks, pixel_size=0.5, frame_interval=2)
    assert calibrated_speeds.unit.item() == "µm/s"
    assert compare_speeds(calibrated_speeds, scaled_speeds).change == 0
    for physical_speeds in calibrated_speeds, scaled_speeds:
        with pytest.raises(ValueError, match="different units"):
            compare_speeds(track_speeds(tracks), physical_speeds)
