"""Label images in which fragments are joined, shared masks divided and debris removed."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from ctc_metrics import validate_sequence

import flowgraph as fg
from flowgraph.units import Calibration
from repair_fixtures import LABELS, TRUTH, RepairProvider, require_unproposed_unions, save_and_read


@pytest.fixture(scope="module")
def tracks():
    return require_unproposed_unions(fg.track(RepairProvider()))


def assert_equal_up_to_renumbering(actual, expected):
    pairs = np.unique([actual.ravel(), expected.ravel()], axis=1)
    assert pairs.shape[1] == len(np.unique(actual)) == len(np.unique(expected))
    assert ((actual == 0) == (expected == 0)).all()


def build_shared_mask_tracks(centers, spacing=None):
    """Return tracks of one frame, in which label 1 holds a cell at each of the 3D `centers`."""
    points = pd.DataFrame({"frame": [0], "z": 0.0, "y": 0.0, "x": 0.0, "label": 1})
    ids = np.arange(len(centers))
    occlusions = pd.DataFrame(centers, columns=["z", "y", "x"], dtype=float).assign(
        frame=0, mask=0, source=-1, target=-1, track_id=ids, lineage_id=ids
    )
    points = points.assign(track_id=-1, lineage_id=-1, reason="shared")
    links = pd.DataFrame({"source": [], "target": []}, dtype=int)
    return fg.Tracks(points, links, occlusions=occlusions, calibration=Calibration(spacing))


@pytest.mark.parametrize("is_filled", [False, True])
def test_relabel_restores_the_true_masks(tracks, is_filled, tmp_path):
    tracks = tracks.fill_gaps() if is_filled else tracks
    relabeled = tracks.relabel(LABELS)
    assert_equal_up_to_renumbering(relabeled, TRUTH)
    cells = pd.concat([tracks.points.query("track_id >= 0"), tracks.occlusions])
    assert (relabeled[cells.frame, *cells[["y", "x"]].to_numpy(int).T] == cells.track_id + 1).all()
    out = np.full_like(LABELS, 99)
    save_and_read(tracks, tmp_path / "tracks.h5").relabel(LABELS, out)
    assert (out == relabeled).all()


def test_relabel_accepts_a_subset_of_the_points(tracks):
    subset = replace(tracks, points=tracks.points.query("frame >= 2"))
    assert (subset.relabel(LABELS)[2:] == tracks.relabel(LABELS)[2:]).all()


@pytest.mark.parametrize("is_filled", [False, True])
def test_a_cell_keeps_its_ctc_label_in_shared_masks(tracks, is_filled, tmp_path):
    stored = save_and_read(tracks.fill_gaps() if is_filled else tracks, tmp_path / "tracks.h5")
    stored.save(tmp_path / "RES", "challenge", labels=LABELS)
    assert validate_sequence(str(tmp_path / "RES"), threads=1)["Valid"]
    assert_equal_up_to_renumbering(np.asarray(fg.read_movie(tmp_path / "RES/mask*.tif")), TRUTH)


@pytest.mark.parametrize("spacing", [(1, 1, 1), (4, 1, 1)])
def test_a_shared_mask_is_divided_in_physical_units(spacing):
    centers = np.array([[1, 2, 2], [3.2, 6, 5], [2, 1.1, 7]])
    labels = np.ones((1, 5, 8, 9), np.int32)
    offsets = np.moveaxis(np.indices(labels.shape[1:]), 0, -1)[..., None, :] - centers
    expected = ((offsets * spacing) ** 2).sum(axis=-1).argmin(axis=-1) + 1
    assert (build_shared_mask_tracks(centers, spacing).relabel(labels)[0] == expected).all()


def test_every_cell_gets_a_pixel():
    labels = np.zeros((1, 5, 8, 9), np.int32)
    labels[0, 0, 0, :4] = 1
    relabeled = build_shared_mask_tracks([[0, 0, 1], [0, 0, 8]]).relabel(labels)
    assert relabeled[0, 0, 0, :5].tolist() == [1, 1, 1, 2, 0]


@pytest.mark.parametrize(("shape", "spacing"), [((128, 128), None), ((16, 64, 64), (2, 1, 1))])
def test_track_labels_renders_its_repairs(shape, spacing, tmp_path):
    extent = np.multiply(shape, spacing or 1)
    scene = fg.simulate.dividing_cells(25, 15, tuple(extent), missed=0, false=0)
    labels = fg.simulate.render_masks(scene, shape, 7, spacing).masks
    masks = fg.simulate.corrupt_masks(labels, cut=0.08, spacing=spacing).masks
    tracks = fg.track_labels(masks, spacing=spacing)
    assert {"union", "shared"} <= set(tracks.repairs.kind)
    relabeled = tracks.label_images()
    assert (save_and_read(tracks, tmp_path / "tracks.h5").relabel(masks) == relabeled).all()
    cells = pd.concat([tracks.points.query("track_id >= 0"), tracks.occlusions])
    rendered = {(t, k - 1) for t, image in enumerate(relabeled) for k in np.unique(image)[1:]}
    assert rendered == set(zip(cells.frame, cells.track_id, strict=True))
    exported = save_and_read(tracks, tmp_path / "RES", "challenge")
    assert validate_sequence(str(tmp_path / "RES"), threads=1)["Valid"]
    assert len(exported.points) == len(cells)
