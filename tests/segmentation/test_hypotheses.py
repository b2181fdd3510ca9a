"""Tracking with segmentation hypotheses: shared masks and alternative segmentations."""

import numpy as np
import pytest

import flowgraph as fg
from fixtures import build_points_table, get_link_pairs, render_masks, track_with_both_solvers

CELL_RADII = [7, 6, 5, 6, 7, 8, 6, 7]  # in pixels, for labels 1 to 8
SHARED_LABEL = 9


def render_orbiting_cells(shared_frames):
    """Render cells 1 and 2 in a close orbit around each other, and six isolated cells.

    Returns the true labels, and a copy in which both cells have `SHARED_LABEL` in `shared_frames`.
    """
    labels = np.zeros((16, 120, 160), np.int32)
    y, x = np.indices(labels.shape[1:])
    jitter = np.random.default_rng(0).normal(0, 0.5, (16, 8, 2))
    isolated_positions = [(85, 15 + 25 * index) for index in range(6)]
    for t, frame in enumerate(labels):
        offset = 7 * np.array([np.sin(t / 6), np.cos(t / 6)])
        center = np.array([30, 40 + 2 * t])
        positions = np.array([center - offset, center + offset, *isolated_positions]) + jitter[t]
        for label, (radius, position) in enumerate(zip(CELL_RADII, positions, strict=True), 1):
            frame[np.hypot(y - position[0], x - position[1]) < radius] = label
    undersegmented = labels.copy()
    undersegmented[shared_frames][np.isin(labels[shared_frames], [1, 2])] = SHARED_LABEL
    return labels, undersegmented


@pytest.mark.parametrize("duration", [1, 2, 4])
def test_cells_that_share_a_mask_keep_their_identities(duration):
    labels, undersegmented = render_orbiting_cells(np.s_[6 : 6 + duration])
    tracks = track_with_both_solvers(fg.track_labels, undersegmented)
    points = tracks.points
    is_shared = points.label == SHARED_LABEL
    assert points.reason[is_shared].tolist() == ["shared"] * duration
    assert points[~is_shared].groupby("label").track_id.nunique().tolist() == [1] * 8
    assert tracks.divisions.empty
    assert set(points.label[tracks.occlusions["mask"]]) == {SHARED_LABEL}
    added = tracks.fill_gaps().points.query("filled")
    true_labels = labels[added.frame, *added[["y", "x"]].round().to_numpy(int).T]
    assert true_labels.tolist() == (added.track_id + 1).tolist() == [1] * duration + [2] * duration
    assert "shared" not in set(fg.track_labels(undersegmented, occlusions=False).points.reason)


def test_links_across_a_shared_mask_can_be_corrected():
    _, undersegmented = render_orbiting_cells(np.s_[6:8])
    tracks = fg.track_labels(undersegmented)
    first, second = tracks.occlusions[["source", "target"]].drop_duplicates().to_numpy().tolist()
    assert get_link_pairs(tracks.correct([first])).tolist() == get_link_pairs(tracks).tolist()
    assert first not in get_link_pairs(tracks.correct(forbid=[first])).tolist()
    swapped = [first[0], second[1]]
    assert swapped in get_link_pairs(tracks.correct([swapped])).tolist()


@pytest.mark.parametrize("speed", [3, 5])
def test_two_discs_that_touch_while_passing_remain_two_tracks(speed):
    rows = [(t, 30 + 7 * sign, 80 + sign * speed * (t - 10)) for t in range(21) for sign in (-1, 1)]
    tracks = fg.track_labels(render_masks(build_points_table(*rows), (60, 160), 10) > 0)
    y_deviation = tracks.points.query("track_id >= 0").groupby("track_id").y.std()
    assert y_deviation.round().tolist() == [0, 0]
    assert tracks.links.confidence.min() > 0.3


def test_two_faulty_segmentations_combine_to_the_ground_truth():
    labels, undersegmented = render_orbiting_cells(np.s_[10:])
    oversegmented = labels.copy()
    oversegmented[3:6, :85][labels[3:6, :85] == 6] = 10
    segmentations = {"under": undersegmented, "over": oversegmented}
    tracks = track_with_both_solvers(fg.track_labels, segmentations)
    assert (tracks.relabel(segmentations) == labels).all()
    assert (tracks.label_images() == labels).all()
    assert set(tracks.points.query("track_id >= 0 and segmentation == 'over'").label) == {1, 2}
    assert set(tracks.points.query("track_id < 0").reason) == {"rival"}

    shared_row = tracks.points.query(f"frame == 12 and label == {SHARED_LABEL}").index[0]
    cell_row = tracks.points.query("frame == 12 and label == 1").index[0]
    assert tracks.correct([shared_row]).points.reason[cell_row] == "rival"
    with pytest.raises(ValueError, match="these detections compete"):
        tracks.correct([shared_row, cell_row])
    with pytest.raises(ValueError, match=r"must be a dict of \['over', 'under'\]"):
        tracks.relabel(labels)


def test_masks_on_which_segmentations_agree_are_deduplicated():
    points = fg.simulate.dividing_cells(30, 30, (300, 300), seed=5).points
    labels = render_masks(points, (300, 300), 6)
    single = fg.track_labels(labels)
    combined = fg.track_labels({"original": labels, "shifted": np.roll(labels, 1, axis=2)})
    assert set(combined.points.query("area > 60").segmentation) == {"original"}
    assert abs(len(combined.links) - len(single.links)) < 3


def test_a_short_list_of_movies_is_rejected_as_ambiguous():
    with pytest.raises(ValueError, match="pass a dict of names for competing segmentations"):
        fg.track_labels(list(render_orbiting_cells(np.s_[:1])))
