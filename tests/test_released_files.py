"""Files that an earlier release wrote must stay readable."""

import json
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest

import flowgraph as fg

DIRECTORY = Path(__file__).parent / "data" / "released"
EXPECTED = json.loads((DIRECTORY / "expected.json").read_text("utf-8"))
HDF5_TRACK_FILES = ["points.h5", "labels.h5", "cells.h5", "tips.h5"]


def read_contents(path):
    """Return every dataset and attribute of an HDF5 file, keyed by its path in the file."""
    contents = {}

    def add_item(name, item):
        contents.update({f"{name}@{key}": value for key, value in item.attrs.items()})
        if isinstance(item, h5py.Dataset):
            contents[name] = item[()]

    with h5py.File(path) as file:
        add_item("", file)
        file.visititems(add_item)
    return contents


def assert_same_contents(actual_path, expected_path):
    actual, expected = read_contents(actual_path), read_contents(expected_path)
    assert actual.keys() == expected.keys()
    for name, value in expected.items():
        np.testing.assert_array_equal(actual[name], value, err_msg=name)


def get_link_set(tracks):
    """Identify links by the frame and position of their endpoints, since rows can change."""
    coordinates = list(tracks.points[["frame", "y", "x"]].itertuples(index=False))
    endpoints = zip(tracks.links.source, tracks.links.target, strict=True)
    return {(coordinates[source], coordinates[target]) for source, target in endpoints}


@pytest.mark.parametrize("name", [*HDF5_TRACK_FILES, "points.csv"])
def test_tracks_are_read_as_the_release_read_them(name):
    tracks = fg.read_tracks(DIRECTORY / name)
    assert {
        "point_count": len(tracks.points),
        "link_count": len(tracks.links),
        "division_count": len(tracks.divisions),
        "occlusion_count": 0 if tracks.occlusions is None else len(tracks.occlusions),
        "x_sum": round(tracks.points.x.sum(), 2),
        "confidence_sum": round(tracks.links.confidence.sum(), 2),
        "columns": list(tracks.points),
    } == EXPECTED[name]


@pytest.mark.parametrize("name", HDF5_TRACK_FILES)
def test_saving_tracks_again_reproduces_every_dataset(name, tmp_path):
    fg.read_tracks(DIRECTORY / name).save(tmp_path / name)
    assert_same_contents(tmp_path / name, DIRECTORY / name)


def test_text_categorical_and_nullable_columns_keep_their_values():
    hdf5_points = fg.read_tracks(DIRECTORY / "points.h5").points
    csv_points = fg.read_tracks(DIRECTORY / "points.csv").points
    assert hdf5_points["note"][:2].tolist() == ["007", "=well A1"]
    assert hdf5_points["kind"].dtype == "category"
    assert hdf5_points["count"].dtype == "Int64"
    assert hdf5_points["count"][0] is pd.NA
    pd.testing.assert_frame_equal(csv_points.astype(hdf5_points.dtypes), hdf5_points)


@pytest.mark.parametrize("name", HDF5_TRACK_FILES)
def test_tracks_can_be_corrected(name):
    tracks = fg.read_tracks(DIRECTORY / name)
    forbidden_link = tracks.links.nlargest(1, "confidence")
    corrected = tracks.correct(forbid=forbidden_link)
    links, corrected_links = get_link_set(tracks), get_link_set(corrected)
    assert corrected.solution.status == "optimal"
    assert not get_link_set(fg.Tracks(tracks.points, forbidden_link)) & corrected_links
    assert len(links & corrected_links) > 0.95 * len(links)
    assert corrected.record["corrections"][:-1] == tracks.record.get("corrections", [])


def test_graph_has_the_same_optimum(tmp_path):
    graph = fg.read_graph(DIRECTORY / "graph.h5")
    assert fg.solve(graph).objective == pytest.approx(EXPECTED["graph.h5"]["objective"], abs=1e-3)
    fg.save_graph(graph, tmp_path / "graph.h5")
    assert_same_contents(tmp_path / "graph.h5", DIRECTORY / "graph.h5")


@pytest.mark.parametrize(
    ("name", "model_class"),
    [
        ("mitosis_classifier.h5", fg.cells.MitosisClassifier),
        ("pixel_classifier.h5", fg.cells.PixelClassifier),
        ("tip_forest.h5", fg.tips.TipForest),
    ],
)
def test_models_load_all_their_weights(name, model_class, tmp_path):
    model_class.load(DIRECTORY / name).save(tmp_path / name)
    actual, expected = read_contents(tmp_path / name), read_contents(DIRECTORY / name)
    assert actual.keys() == expected.keys()
    for key, value in expected.items():
        if "@" not in key:  # loading rounds the weights to float32
            np.testing.assert_allclose(actual[key], value, rtol=1e-6, err_msg=key)
