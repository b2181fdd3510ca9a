import re
from dataclasses import replace

import h5py
import numpy as np
import pandas as pd
import pytest

import flowgraph as fg
from fixtures import build_points_table, get_link_pairs, render_masks
from flowgraph.io.tracks import dispatch
from flowgraph.units import Calibration
from graphs import add_merges_and_constraints, build_random_graph

SIMULATION = fg.simulate.dividing_cells(12, 20, (130, 130), division_rate=0.03, missed=0.05, seed=3)
LABELS = render_masks(SIMULATION.points, (130, 130), 5)
FILE_NAMES = ["t.h5", "t.csv", "t.geff", "t.xml"]
# Points 0 and 1 merge into 2, which divides into 3 and 4.
MERGE_AND_DIVISION = fg.Tracks(
    build_points_table((0, 0, 0), (0, 9, 0), (1, 5, 1), (2, 0, 2), (3, 9, 3)),
    np.array([[0, 2], [1, 2], [2, 3], [2, 4]]),
)


@pytest.fixture(scope="module")
def tracks():
    return fg.track_labels(LABELS)


def save_and_load(tracks, path, *arguments, **options):
    tracks.save(path, *arguments, **options)
    return fg.read_tracks(path)


def get_link_coordinates(tracks):
    """Return the coordinates of each link's endpoints, in an order independent of the rows."""
    endpoints = tracks.points[["frame", "y", "x"]].to_numpy()[get_link_pairs(tracks)]
    return sorted(endpoints.round(6).tolist())


def test_hdf5_round_trip_is_lossless(tracks, tmp_path):
    row_count = len(tracks.points)
    extra_columns = {
        "a/b.c": pd.array([1, None] * row_count, "Int32")[:row_count],
        "text": (["=1+1", None, "µ", ""] * row_count)[:row_count],
        7: pd.date_range("2020", periods=row_count, tz="Europe/Oslo"),
        "mixed": ([1, "a", 2.5] * row_count)[:row_count],
        ".": pd.Categorical.from_codes(np.arange(row_count) % 3 - 1, [5, 2], ordered=True),
    }
    original = replace(tracks, points=tracks.points.join(pd.DataFrame(extra_columns))).fill_gaps()
    loaded = save_and_load(original, tmp_path / "t.h5")
    pd.testing.assert_frame_equal(loaded.points, original.points)
    pd.testing.assert_frame_equal(loaded.links, original.links)
    assert loaded.record["settings"]["max_gap"] == 2
    assert loaded.record["versions"]["numpy"] == np.__version__
    assert loaded.summary() == original.summary()
    assert (loaded.solution.links == original.solution.links).all()
    assert fg.solve(loaded.solution.graph).objective == loaded.solution.objective


def test_graph_round_trip_is_lossless(tmp_path):
    fg.save_graph(
        graph := add_merges_and_constraints(build_random_graph(5, 6, 5), 1), tmp_path / "g.h5"
    )
    for name, array in vars(fg.read_graph(tmp_path / "g.h5")).items():
        np.testing.assert_array_equal(array, getattr(graph, name))
    with pytest.raises(ValueError, match="it holds something else: graph"):
        fg.read_tracks(tmp_path / "g.h5")


@pytest.mark.parametrize("name", FILE_NAMES)
def test_round_trip_preserves_points_links_and_confidence(tracks, tmp_path, name):
    originals = [
        tracks,
        tracks.fill_gaps(),
        MERGE_AND_DIVISION,
        fg.track_points(build_points_table()),
    ]
    for index, original in enumerate(originals):
        loaded = save_and_load(original, tmp_path / f"{index}{name}")
        assert get_link_coordinates(loaded) == get_link_coordinates(original)
        assert len(loaded.points) == len(original.points)
        assert loaded.points.track_id.nunique() == original.points.track_id.nunique()
        assert sorted(loaded.links.get("confidence", [])) == sorted(
            original.links.get("confidence", [])
        )
        if name != "t.xml" and len(original.points):
            pd.testing.assert_frame_equal(loaded.points, original.points, check_dtype=False)


@pytest.mark.parametrize("name", [*FILE_NAMES, "isbi"])
def test_round_trip_preserves_3d_coordinates(tmp_path, name):
    original = fg.track_points(
        fg.simulate.particles(5, 6, (30, 40, 50), false=0).points, spacing=(2, 1, 1)
    )
    loaded = save_and_load(original, tmp_path / name, name if name == "isbi" else None)
    assert get_link_coordinates(loaded) == get_link_coordinates(original)
    assert sorted(loaded.points.z) == pytest.approx(sorted(original.points.z))


def test_csv_escapes_formulas_and_allows_reordered_rows(tmp_path):
    notes = ["=1+1", "'=1", "-", "@x", "plain"]
    points = MERGE_AND_DIVISION.points.assign(**{"=note": notes, "point_id": 7})
    replace(MERGE_AND_DIVISION, points=points).save(path := tmp_path / "t.csv")
    assert not re.search(r"(^|,)[=@]", path.read_text(), re.MULTILINE)
    pd.read_csv(path)[::-1].to_csv(path, sep=";", index=False)
    loaded = fg.read_tracks(path)
    assert get_link_coordinates(loaded) == get_link_coordinates(MERGE_AND_DIVISION)
    assert loaded.points["=note"].tolist() == notes[::-1]
    assert set(loaded.points.input_point_id) == {7}


def test_a_trackpy_table_is_read_as_tracks(tmp_path):
    (path := tmp_path / "t.csv").write_text("y,x,frame,particle\n1,1,2,4\n5,5,0,0\n1,2,0,4\n")
    assert get_link_pairs(fg.read_tracks(path)).tolist() == [[2, 0]]


def test_ctc_output_passes_the_official_validator(tracks, tmp_path):
    from ctc_metrics import validate_sequence

    loaded = save_and_load(tracks.fill_gaps(), tmp_path / "RES", "challenge")
    assert validate_sequence(str(tmp_path / "RES"), threads=1)["Valid"]
    assert get_link_coordinates(loaded) == get_link_coordinates(tracks)
    without_masks = save_and_load(tracks, tmp_path / "t.h5")
    loaded = save_and_load(
        without_masks, tmp_path / "RES", "challenge", labels=LABELS, overwrite=True
    )
    assert get_link_coordinates(loaded) == get_link_coordinates(tracks)


def test_ctc_masks_are_rendered_for_track_cells(tmp_path):
    from ctc_metrics import validate_sequence

    images = fg.simulate.cell_movie(frames=8, shape=(128, 128), cells=6).images
    fg.track_cells(images).save(tmp_path, "challenge")
    assert validate_sequence(str(tmp_path), threads=1)["Valid"]


@pytest.mark.filterwarnings("ignore:No image path")
def test_the_geff_package_accepts_geff_and_trackmate_output(tracks, tmp_path):
    import geff
    from geff.convert import from_trackmate_xml_to_geff
    from geff.validate.data import ValidationConfig

    tracks = replace(tracks, calibration=Calibration((0.5, 0.5), 2.0, "micrometer", "second"))
    tracks.save(tmp_path / "t.geff")
    tracks.save(tmp_path / "t.xml")
    validation_config = ValidationConfig(graph=True, lineage=True, tracklet=True)
    graph, _ = geff.read(tmp_path / "t.geff", data_validation=validation_config)
    assert sorted(map(list, graph.edges)) == get_link_pairs(tracks).tolist()
    from_trackmate_xml_to_geff(tmp_path / "t.xml", tmp_path / "converted.geff")
    graph, _ = geff.read(tmp_path / "converted.geff")
    assert sorted(map(list, graph.edges)) == get_link_pairs(tracks).tolist()
    assert graph.nodes[9]["POSITION_X"] == tracks.points.x[9] / 2
    assert len(fg.read_tracks(tmp_path / "converted.geff").divisions) == len(tracks.divisions)


def test_xml_escapes_units_and_column_names(tmp_path):
    unit = '"/><Spot &\x01'
    points = MERGE_AND_DIVISION.points.assign(**{'a" b="<': np.inf, "ID": 1})
    loaded = save_and_load(
        replace(MERGE_AND_DIVISION, points=points, calibration=Calibration((1, 1), None, unit)),
        tmp_path / "t.xml",
    )
    assert loaded.calibration.space_unit == unit[:-1]
    assert loaded.points["a__b___"].tolist() == [np.inf] * 5


@pytest.mark.filterwarnings("ignore")
def test_napari_accepts_the_layer_arguments(tracks):
    from napari.layers import Tracks

    for original in tracks, MERGE_AND_DIVISION:
        layer = Tracks(**original.to_napari(calibrated=True))
        assert len(layer.data) == (original.points.track_id >= 0).sum()
        parent_count = sum(map(len, layer.graph.values()))
        assert parent_count == 2 * (len(original.divisions) + len(original.merges))
    assert layer.graph == {2: [0, 1], 3: [2], 4: [2]}


@pytest.mark.parametrize(
    ("name", "format", "message"),
    [
        ("t.xml", "isbi", "ISBI XML cannot hold divisions"),
        ("RES", "challenge", "requires masks: .* labels="),
        ("t.tif", None, "unknown output format"),
    ],
)
def test_unsupported_content_is_rejected_without_writing(tmp_path, name, format, message):
    with pytest.raises(ValueError, match=message):
        MERGE_AND_DIVISION.save(tmp_path / name, format)
    assert not [*tmp_path.iterdir()]


def test_ctc_rejects_merges_and_too_many_labels(tmp_path):
    with pytest.raises(ValueError, match="cannot hold merges"):
        MERGE_AND_DIVISION.save(tmp_path / "RES", "challenge", labels=LABELS)
    points = pd.DataFrame({"frame": 0, "y": 0.0, "x": 0.0, "label": range(1, 65_537)})
    with pytest.raises(ValueError, match="65,536 labels"):
        fg.Tracks(points, np.empty((0, 2))).save(tmp_path / "RES", "challenge", labels=LABELS)


@pytest.mark.parametrize("name", FILE_NAMES)
def test_a_rejected_or_interrupted_save_keeps_the_existing_file(
    tracks, tmp_path, monkeypatch, name
):
    MERGE_AND_DIVISION.save(path := tmp_path / name)
    with pytest.raises(FileExistsError, match="overwrite=True"):
        tracks.save(path)
    format = dispatch.FORMAT_BY_SUFFIX[path.suffix]
    write = dispatch.WRITER_BY_FORMAT[format]

    def write_and_interrupt(*arguments):
        write(*arguments)
        raise KeyboardInterrupt

    monkeypatch.setitem(dispatch.WRITER_BY_FORMAT, format, write_and_interrupt)
    with pytest.raises(KeyboardInterrupt):
        tracks.save(path, overwrite=True)
    assert [*tmp_path.iterdir()] == [path]
    assert get_link_coordinates(fg.read_tracks(path)) == get_link_coordinates(MERGE_AND_DIVISION)


def test_a_directory_with_unrelated_files_is_never_replaced(tracks, tmp_path):
    (tmp_path / "thesis.tex").touch()
    with pytest.raises(IsADirectoryError, match="thesis"):
        tracks.save(tmp_path, "challenge", overwrite=True)


def test_masks_without_a_track_table_are_never_replaced(tracks, tmp_path):
    (tmp_path / "mask000.tif").touch()
    with pytest.raises(IsADirectoryError, match="mask000"):
        tracks.save(tmp_path, "challenge", overwrite=True)


@pytest.mark.parametrize("name", ["t.h5", "t.xml"])
def test_the_error_for_a_truncated_file_names_it(tracks, tmp_path, name):
    tracks.save(path := tmp_path / name)
    path.write_bytes(path.read_bytes()[:-2000])
    with pytest.raises(ValueError, match=f"cannot read tracks from .*{name}"):
        fg.read_tracks(path)


def test_entities_and_external_links_are_not_followed(tracks, tmp_path):
    (path := tmp_path / "t.xml").write_text(
        '<!DOCTYPE r [<!ENTITY e SYSTEM "t.txt">]><TrackMate>&e;</TrackMate>'
    )
    with pytest.raises(ValueError, match="XML entities"):
        fg.read_tracks(path)
    tracks.save(path := tmp_path / "t.h5")
    tracks.save(tmp_path / "other.h5")
    with h5py.File(path, "a") as file:
        del file["points"]
        file["points"] = h5py.ExternalLink("other.h5", "points")
    with pytest.raises(ValueError, match="'points' points into another file"):
        fg.read_tracks(path)


def test_tracks_from_tables_keep_large_numbers_in_xml(tmp_path):
    truth = fg.Tracks(SIMULATION.points.assign(mass=1e20), SIMULATION.links)
    assert len(truth.divisions) == SIMULATION.links.source.duplicated().sum() > 0
    assert (save_and_load(truth, tmp_path / "t.xml").points.mass == 1e20).all()
