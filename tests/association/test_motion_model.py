import re

import numpy as np
import pandas as pd
import pytest

import flowgraph as fg
from fixtures import build_points_table, count_link_errors, get_link_pairs, get_link_set
from flowgraph.simulate import dividing_cells, particles

SIMULATION = dividing_cells(60, 30, (400, 400), missed=0, false=0, seed=2)


def test_printed_parameters_match_the_simulation():
    simulation = particles(100, step=2, persistence=0.6, drift=(3, 4), missed=0.08, false=0.04)
    text = str(fg.track_points(simulation.points).motion)
    lines = dict(re.split(r" {2,}", line) for line in text.splitlines())
    expected = {"step scale": 2, "persistence": 0.6, "drift": 5, "gaps": 8, "false positives": 4.2}
    for name, value in expected.items():
        assert float(re.search(r"[\d.]+", lines[name])[0]) == pytest.approx(value, rel=0.2), name
    assert lines["division rate"] == "none"


def test_a_rotating_velocity_field_is_tracked():
    start = np.random.default_rng(0).uniform(-150, 150, (150, 2)) @ [1, 1j]
    position = np.concatenate([start * np.exp(0.08j * t) for t in range(12)])
    frame = np.repeat(range(12), 150)
    points = pd.DataFrame({"frame": frame, "y": position.real, "x": position.imag})
    source, target = get_link_pairs(fg.track_points(points)).T
    assert np.mean(target - source == 150) > 0.98


def test_fast_persistent_motion_has_fewer_errors_than_lap():
    simulation = particles(80, 25, (400, 400), step=12, persistence=0.98)
    lap_errors = min(
        count_link_errors(fg.track_lap(simulation.points, max_step).links, simulation)
        for max_step in (20, 30, 45)
    )
    assert count_link_errors(fg.track_points(simulation.points).links, simulation) < lap_errors / 5


def test_a_reused_model_is_not_refitted():
    motion = fg.track_points(dividing_cells(60, 30, (400, 400), seed=9).points).motion
    tracks = fg.track_points(SIMULATION.points, motion=motion, max_gap=5)
    assert str(tracks.motion) == str(motion)
    assert count_link_errors(tracks.links, SIMULATION) <= 6
    without_divisions = fg.track_points(particles(60, 30, (400, 400)).points).motion
    assert fg.track_points(SIMULATION.points, motion=without_divisions).divisions.empty


def test_a_model_with_other_dimensions_is_rejected():
    motion = fg.track_points(SIMULATION.points).motion
    with pytest.raises(ValueError, match="fitted to 2D points, so it cannot track 3D points"):
        fg.track_points(particles(9, 5, (50, 50, 50)).points, motion=motion)


def test_small_random_tables_give_finite_parameters():
    for seed in range(150):
        rng = np.random.default_rng(seed)
        rows = rng.integers(0, rng.integers(1, 9, 4), (rng.integers(1, 30), 4))
        points = pd.DataFrame(rows, columns=["frame", "z", "y", "x"])
        tracks = fg.track_points(points, max_gap=seed % 4)
        assert tracks.solution.status == "optimal"
        assert "nan" not in str(tracks.motion)


def test_small_random_masks_give_finite_parameters():
    for seed in range(100):
        rng = np.random.default_rng(seed)
        shape = rng.integers(1, 5), *rng.choice([1, 2, 5, 8], 2 + seed % 2)
        labels = rng.integers(0, 5, shape) * (rng.random(shape) < rng.random())
        tracks = fg.track_labels(labels, rng.normal(0, seed % 3, shape))
        assert len(tracks.points) >= sum(len(np.unique(frame[frame > 0])) for frame in labels)
        assert "nan" not in str(tracks.motion)


def test_an_empty_frame_does_not_break_tracks():
    points = particles(40, 30, step=1, missed=0, false=0).points
    complete = fg.track_points(points)
    with_empty_frame = fg.track_points(points.query("frame != 15"))
    assert with_empty_frame.points.track_id.max() <= complete.points.track_id.max() + 2


def test_objects_visible_in_alternate_frames_have_separate_tracks():
    tracks = fg.track_points(build_points_table(*[(t, 0, 300 * (t % 2)) for t in range(20)]))
    assert tracks.points.track_id.tolist() == [0, 1] * 10


def test_timestamps_in_the_frame_column_are_rejected():
    with pytest.raises(ValueError, match="number the frames 0, 1, 2"):
        fg.track_points(build_points_table(*[(round(33.3 * t), 0, t) for t in range(9)]))


def test_a_model_fitted_to_raw_images_tracks_points():
    movie = fg.simulate.cell_movie(6, (128, 128), cells=6)
    tracks = fg.track_points(movie.points, motion=fg.track_cells(movie.images).motion)
    assert get_link_set(tracks) == get_link_set(movie)
