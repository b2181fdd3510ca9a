"""Rendered label movies and simulated segmentation errors, against brute-force references."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy import ndimage
from scipy.spatial.distance import cdist

from flowgraph.simulate import corrupt_masks, dividing_cells, render_masks

GEOMETRIES = [((90, 100), (1, 1)), ((12, 50, 56), (4, 1, 1))]
with_geometries = pytest.mark.parametrize(("shape", "spacing"), GEOMETRIES, ids=["2d", "3d"])


def simulate_detections(shape, spacing, frame_count=8):
    extent = np.multiply(shape, spacing)
    return dividing_cells(25, frame_count, extent, division_rate=0.05, missed=0, false=0)


def simulate_labels(shape, spacing):
    return render_masks(simulate_detections(shape, spacing), shape, 7, spacing).masks


def build_square_grid(frame_count, second_square=False):
    """Return 100 isolated stationary 10 x 10 squares, or 100 isolated touching pairs of them."""
    tile = np.zeros((24, 34), int)
    tile[7:17, 7:17], tile[7:17, 17:27] = 1, 2 * second_square
    first_label = np.kron(2 * np.arange(100).reshape(10, 10), tile > 0)
    return np.tile(first_label + np.tile(tile, (10, 10)), (frame_count, 1, 1))


def get_error_states(truth, kind):
    """Return a (T, tracks) array of whether each track has an error of `kind`."""
    has_error = (truth["kind"] == kind).groupby([truth["frame"], truth["track"]]).any()
    return has_error.unstack().to_numpy(bool)


@with_geometries
def test_rendered_pixels_have_the_label_of_the_nearest_center(shape, spacing):
    masks, points, _ = render_masks(simulate_detections(shape, spacing), shape, 9, spacing)
    pixel_centers = np.argwhere(np.ones(shape)) * spacing
    assert masks.shape == (8, *shape)
    for t, rows in points.groupby("frame"):
        distance = cdist(pixel_centers, rows[list("zyx"[-len(shape) :])])
        nearest_label = rows["track_id"].to_numpy()[distance.argmin(axis=1)] + 1
        expected = np.where(distance.min(axis=1) <= 9, nearest_label, 0)
        np.testing.assert_array_equal(masks[t].ravel(), expected)


def test_rendered_tracks_continue_across_gaps_and_end_at_divisions():
    points = pd.DataFrame({"frame": [0, 2, 3, 3], "y": 2.0, "x": [5.0, 5.0, 2.0, 8.0]})
    masks = render_masks((points, [(0, 1), (1, 2), (1, 3)]), (5, 11), 1).masks
    assert masks[:, 2, [2, 5, 8]].tolist() == [[0, 1, 0], [0, 0, 0], [0, 1, 0], [2, 0, 3]]


@with_geometries
def test_truth_equals_the_overlaps_between_masks_and_objects(shape, spacing):
    labels = simulate_labels(shape, spacing)
    original = labels.copy()
    result = corrupt_masks(labels, cut=0.2, shared=0.5, debris=0.3, spacing=spacing)
    np.testing.assert_array_equal(labels, original)
    index = np.nonzero(result.masks)
    pixels = pd.DataFrame({"frame": index[0], "label": result.masks[index], "track": labels[index]})
    expected = pixels.groupby(["frame", "label", "track"]).size().reset_index(name="area")
    pd.testing.assert_frame_equal(result.truth.drop(columns="kind"), expected, check_dtype=False)

    object_count = expected.groupby(["frame", "label"])["track"].transform("size")
    mask_count = expected.groupby(["frame", "track"])["label"].transform("size")
    conditions = [expected["track"] == 0, object_count > 1, mask_count > 1]
    kind = np.select(conditions, ["debris", "shared", "fragment"], "correct")
    assert result.truth["kind"].tolist() == kind.tolist()
    assert set(mask_count[kind == "fragment"]) == {2, 3}
    assert object_count.max() >= 3
    for t, rows in result.truth.groupby("frame"):
        assert set(rows["track"]) | {0} == set(np.unique(labels[t]))
        erased_tracks = set(np.unique(labels[t][result.masks[t] == 0])) - {0}
        assert erased_tracks <= set(rows["track"][rows["kind"] == "fragment"])


def test_zero_rates_only_shuffle_the_labels():
    labels = build_square_grid(2, second_square=True)
    result = corrupt_masks(labels, cut=0, shared=0, debris=0)
    np.testing.assert_array_equal(result.masks > 0, labels > 0)
    assert set(result.truth["kind"]) == {"correct"}
    assert (result.masks[0] != result.masks[1])[labels[0] > 0].mean() > 0.9


@with_geometries
def test_all_neighbors_and_no_other_objects_are_joined_at_fraction_one(shape, spacing):
    labels = simulate_labels(shape, spacing)[:3]
    truth = corrupt_masks(labels, cut=0, shared=1, debris=0, spacing=spacing).truth
    for t, frame in enumerate(labels):
        group = {track: {track} for track in np.unique(frame)[1:]}
        for first, second in combinations(group, 2):
            pixels = np.argwhere(frame == first), np.argwhere(frame == second)
            is_near = cdist(pixels[0] * spacing, pixels[1] * spacing).min() <= 3
            if is_near or cdist(*pixels).min() == 1:
                union = group[first] | group[second]
                group |= dict.fromkeys(union, union)
        actual = {frozenset(rows["track"]) for _, rows in truth[truth.frame == t].groupby("label")}
        assert actual == set(map(frozenset, group.values()))


@pytest.mark.parametrize(("parameter", "kind"), [("cut", "fragment"), ("shared", "shared")])
@pytest.mark.parametrize(("fraction", "duration"), [(0.3, 4), (0.2, 1), (0.7, 6)])
def test_runs_have_the_requested_fraction_and_duration(parameter, kind, fraction, duration):
    rates = {"cut": 0, "shared": 0, "debris": 0, parameter: fraction}
    truth = corrupt_masks(build_square_grid(60, True), duration=duration, **rates).truth
    state = get_error_states(truth, kind)
    assert state.mean() == pytest.approx(fraction, abs=0.04)
    assert state[[0, -1]].mean(axis=1) == pytest.approx(fraction, abs=0.15)
    end_probability = 1 - state[1:][state[:-1]].mean()
    assert end_probability == pytest.approx(1 / duration, rel=0.15)


def test_fragments_are_unequal_and_move_with_the_object():
    frame = build_square_grid(1)[0]
    labels = np.stack([frame, np.roll(frame, 3, axis=1)])
    result = corrupt_masks(labels, cut=1, debris=0)
    first, second = result.masks[0], np.roll(result.masks[1], -3, axis=1)
    label_pairs = set(zip(first.ravel(), second.ravel(), strict=True))
    assert len(label_pairs) == len(np.unique(first)) == len(np.unique(second))
    area = result.truth.query("frame == 0").groupby("track")["area"]
    assert 0.1 < (area.sum() < 100).mean() < 0.6  # cuts with a gap
    assert (area.max() > area.min()).all()


def test_cut_orientation_is_isotropic_in_physical_space():
    spacing = np.array([4, 1, 1])
    points = pd.DataFrame({"frame": range(300), "z": 16.0, "y": 16.0, "x": 16.0})
    labels = render_masks((points, []), (9, 33, 33), 15, spacing).masks
    masks = corrupt_masks(labels, cut=1, debris=0, spacing=spacing).masks
    offset = np.array([np.argwhere(frame == 1).mean(axis=0) * spacing - 16 for frame in masks])
    direction = offset / np.linalg.norm(offset, axis=1, keepdims=True)
    assert (direction**2).mean(axis=0) == pytest.approx(1 / 3, abs=0.07)


def test_debris_is_small_transient_and_mostly_beside_objects():
    labels = np.pad(build_square_grid(40), [(0, 0), (0, 0), (0, 340)])
    result = corrupt_masks(labels, cut=0, debris=0.2)
    debris = result.truth.query("kind == 'debris'")
    assert len(debris) / (40 * 100) == pytest.approx(0.2, rel=0.15)
    assert (debris["area"].min(), debris["area"].max()) == (1, 10)
    is_debris = (result.masks > 0) & (labels == 0)
    assert is_debris[1:][is_debris[:-1]].mean() == pytest.approx(0.5, abs=0.1)
    distance = ndimage.distance_transform_edt(labels[0] == 0)
    assert 0.7 < (np.broadcast_to(distance, labels.shape)[is_debris] < 8).mean() < 0.95


def test_the_seed_determines_the_result():
    labels = simulate_labels(*GEOMETRIES[0])
    first, second, other = (corrupt_masks(labels, seed=seed) for seed in (1, 1, 2))
    np.testing.assert_array_equal(first.masks, second.masks)
    pd.testing.assert_frame_equal(first.truth, second.truth)
    assert not first.truth.equals(other.truth)


def test_empty_frames_single_pixels_and_large_labels_are_supported():
    labels = np.zeros((4, 6, 7), np.uint64)
    labels[0], labels[2, 0, 0], labels[2, 5, 5:] = 9, 2**40, 3
    truth = corrupt_masks(labels, cut=1, debris=2).truth
    kinds = truth.query("frame == 2 and track > 0").sort_values("track")["kind"]
    assert kinds.tolist() == ["fragment", "fragment", "correct"]
    assert set(truth["track"]) - {0} == {3, 9, 2**40}
    assert corrupt_masks(labels[1:2]).truth.dtypes.equals(truth.dtypes)


@pytest.mark.parametrize(
    "arguments",
    [
        {"labels": np.zeros((8, 8), int)},
        {"labels": np.full((2, 8, 8), -1)},
        {"labels": np.full((2, 8, 8), 0.5)},
        {"labels": np.ones((2, 8, 8), bool)},
        {"cut": 1.5},
        {"shared": -0.1},
        {"debris": np.nan},
        {"debris": np.inf},
        {"duration": 0.5},
        {"spacing": (2, 1, 1)},
        {"seed": -1},
    ],
)
def test_corrupt_masks_names_the_invalid_argument(arguments):
    with pytest.raises(ValueError, match=next(iter(arguments))):
        corrupt_masks(**{"labels": np.zeros((2, 8, 8), int)} | arguments)


@pytest.mark.parametrize(
    "arguments", [{"shape": (4, 8, 8)}, {"shape": (0, 8)}, {"radius": 0}, {"spacing": (1, 0)}]
)
def test_render_masks_names_the_invalid_argument(arguments):
    with pytest.raises(ValueError, match=next(iter(arguments))):
        render_masks(dividing_cells(3, 2), **{"shape": (8, 8), "radius": 2} | arguments)
