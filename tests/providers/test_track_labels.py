"""`track_labels`, from label movies to tracks and back to label movies."""

import re
import tracemalloc

import h5py
import numpy as np
import pandas as pd
import pytest
from skimage.measure import label

import flowgraph as fg
from fixtures import (
    build_points_table,
    count_link_errors,
    get_link_pairs,
    get_links_by_label,
    render_masks,
    track_with_both_solvers,
)

SHAPE = (160, 160)
SIMULATION = fg.simulate.dividing_cells(15, 25, SHAPE, division_rate=0.02, seed=3)
LABELS = render_masks(SIMULATION.points, SHAPE, 6)


@pytest.mark.parametrize("shape", [(300, 300), (40, 90, 90)])
def test_simulated_lineages_are_recovered(shape):
    simulation = fg.simulate.dividing_cells(30, 30, shape, seed=7)
    tracks = fg.track_labels(render_masks(simulation.points, shape, 6))
    score = fg.metrics.score_links(get_links_by_label(tracks), simulation.links)
    assert score.links.f1 > 0.98
    assert score.divisions.f1 > 0.7
    expected_columns = ["frame", *"zyx"[-len(shape) :], "label", "area"]
    assert list(tracks.points)[: len(expected_columns)] == expected_columns


def test_both_solvers_reach_the_same_objective():
    track_with_both_solvers(fg.track_labels, LABELS)


def test_informative_brightness_reduces_errors_and_random_brightness_adds_few():
    simulation = fg.simulate.particles(80, 20, SHAPE, step=3.5, missed=0, false=0)
    labels, rng = render_masks(simulation.points, SHAPE, 2.5), np.random.default_rng(0)
    brightness = rng.lognormal(5, 0.5, len(simulation.points))
    for source, target in simulation.links.to_numpy():
        brightness[target] = brightness[source] * rng.lognormal(0, 0.03)

    def count_errors(images):
        return count_link_errors(get_links_by_label(fg.track_labels(labels, images)), simulation)

    baseline_errors = count_errors(None)
    assert count_errors(np.r_[0, brightness][labels]) < baseline_errors / 2
    assert count_errors(np.r_[0, rng.permutation(brightness)][labels]) < 1.15 * baseline_errors


@pytest.mark.parametrize(
    "transform",
    [
        lambda movie: movie.astype(np.uint64) * 10**12,
        lambda movie: movie.astype(np.float32),
        lambda movie: movie.astype(">u2"),
        lambda movie: list(movie),
        lambda movie: np.asfortranarray(movie),
        lambda movie: movie[:, None],
        lambda movie: np.array([np.unique(frame, return_inverse=True)[1] for frame in movie]),
    ],
)
def test_links_are_invariant_to_label_values_dtypes_and_memory_layouts(transform):
    assert (
        get_link_pairs(fg.track_labels(transform(LABELS)))
        == get_link_pairs(fg.track_labels(LABELS))
    ).all()


def test_memory_does_not_grow_with_the_largest_label():
    fg.track_labels(large_labels := LABELS.astype(np.int64) * 10**9)
    tracemalloc.start()
    fg.track_labels(large_labels).relabel(large_labels)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 3 * large_labels.nbytes


@pytest.mark.parametrize("binary", [LABELS > 0, (LABELS > 0) * np.uint8(255)])
def test_a_binary_mask_is_tracked_as_its_connected_components(binary):
    components = np.array([label(frame) for frame in binary])
    tracks, expected = fg.track_labels(binary), fg.track_labels(components)
    pd.testing.assert_frame_equal(tracks.points, expected.points)
    assert (tracks.relabel(binary) == expected.relabel(components)).all()


def test_a_single_cell_keeps_its_label():
    labels = 7 * (
        render_masks(build_points_table(*[(t, 10, 10 + t) for t in range(5)]), (30, 30), 4) > 0
    )
    assert fg.track_labels(labels).points[["label", "track_id"]].values.tolist() == [[7, 0]] * 5


@pytest.mark.parametrize("frame_count", [0, 1, 4])
def test_empty_movies_have_no_tracks(frame_count):
    empty_movie = np.zeros((frame_count, 20, 20), int)
    tracks = fg.track_labels(empty_movie, empty_movie)
    assert tracks.points.empty
    assert {"label", "area", "mean_intensity", "track_id"} < set(tracks.points)
    assert tracks.relabel(empty_movie).shape == empty_movie.shape


def test_empty_frames_count_as_gaps():
    labels = render_masks(
        build_points_table(*[(t, y, 10 + t) for t in (2, 3, 5, 6) for y in (9, 30)]), (40, 40), 4
    )
    tracks = fg.track_labels(np.r_[labels, 0 * labels[:2]])
    assert tracks.points.track_id.tolist() == [0, 1] * 4
    assert tracks.fill_gaps().points.query("filled").frame.tolist() == [4, 4]


def test_single_pixel_masks_beside_a_cell_are_not_daughters():
    cells = build_points_table(
        *[(t, y, x + t) for t in range(12) for y in (15, 45) for x in (15, 45)]
    )
    labels = render_masks(cells, (60, 70), 6)
    for t in range(5, 12):
        labels[t, 23, 15 + t] = 999
    tracks = fg.track_labels(labels)
    assert tracks.divisions.empty
    assert tracks.points.query("area > 1").track_id.value_counts().tolist() == [12] * 4


def test_relabel_assigns_each_mask_its_track_id(tmp_path):
    tracks = fg.track_labels(LABELS)
    expected = np.zeros(LABELS.max() + 1, int)
    expected[tracks.points.label] = tracks.points.track_id + 1
    assert (tracks.points.track_id < 0).any()
    assert (tracks.relabel(LABELS) == expected[LABELS]).all()
    with h5py.File(tmp_path / "out.h5", "w") as file:
        tracks.fill_gaps().label_images(file.create_dataset("out", LABELS.shape, "u2"))
        assert (file["out"][()] == expected[LABELS]).all()
    with pytest.raises(ValueError, match="not the masks that were tracked"):
        tracks.relabel(LABELS[::-1])
    with pytest.raises(ValueError, match="no column 'label'"):
        fg.track_points(SIMULATION.points).relabel(LABELS)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"labels": LABELS[0]}, "(time, y, x) or (time, z, y, x), not shape (160, 160)"),
        ({"labels": LABELS / 7}, "labels must be non-negative integers"),
        ({"labels": LABELS - 1}, "labels[0] holds -1"),
        ({"labels": np.zeros((4, 20, 20, 3), int)}, "looks like colour"),
        ({"images": LABELS[:3]}, "images has shape (3, 160, 160), which does not match"),
        ({"spacing": (1, 1, 1)}, "one size for each of y, x"),
    ],
)
def test_errors_name_the_invalid_input(arguments, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        fg.track_labels(**{"labels": LABELS} | arguments)


def test_the_frames_of_masks_are_never_renumbered():
    labels = render_masks(
        build_points_table(*[(t, 10, 10 + 3 * t) for t in range(0, 12, 2)]), (20, 60), 4
    )
    assert fg.track_labels(labels, max_step=4).fill_gaps().points.track_id.tolist() == [0] * 11


def test_a_raw_movie_is_rejected_as_labels():
    with pytest.raises(ValueError, match=r"changes from pixel to pixel.*track_cells"):
        fg.track_labels(fg.simulate.cell_movie(2, (128, 128), cells=6).images)
