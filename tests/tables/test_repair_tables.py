"""How unions, shared masks and debris appear in the tables of a result, and in files."""

from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest

import flowgraph as fg
from fixtures import build_points_table, get_link_set
from flowgraph.io.hdf5 import open_file
from flowgraph.tables.lineage import remove_rows
from repair_fixtures import (
    CUT,
    CUT_FRAGMENT,
    DEBRIS,
    FRAME_COUNT,
    INSEPARABLE,
    PAIR,
    TRIPLE,
    TRUTH,
    RepairProvider,
    find_row,
    require_unproposed_unions,
    save_and_read,
)

RELEASED_LABELS = Path(__file__).parents[1] / "data" / "released" / "labels.h5"


@pytest.fixture(scope="module")
def tracks():
    return fg.track(RepairProvider())


def list_fragments(points):
    """Return the frame, the label and the representative's label of each fragment."""
    fragments = points.query("fragment_of >= 0")
    assert (fragments.reason == "fragment").all()
    representatives = points.loc[fragments.fragment_of]
    assert representatives.frame.tolist() == fragments.frame.tolist()
    return sorted(zip(fragments.frame, fragments.label, representatives.label, strict=True))


def test_the_representative_row_shows_the_union(tracks):
    points = tracks.points
    assert len(points) == tracks.provider.hypotheses.input_count
    assert list_fragments(points) == [(2, CUT_FRAGMENT, CUT), (3, CUT_FRAGMENT, CUT)]
    assert (points.track_id[points.label == CUT_FRAGMENT] == -1).all()
    cell = points[points.label == CUT]
    assert len(cell[["x", "area", "mean_intensity", "track_id"]].drop_duplicates()) == 1
    assert set(zip(cell.index, cell.index[1:], strict=False)) <= get_link_set(tracks)


def test_repairs_are_listed_and_counted(tracks):
    repairs = tracks.repairs.assign(label=lambda table: tracks.points.label[table.row].to_numpy())
    assert list(tracks.repairs) == ["kind", "frame", "y", "x", "row", "member_count"]
    assert repairs.groupby(["kind", "label", "member_count"]).frame.agg(list).to_dict() == {
        ("union", CUT, 2): [2, 3],
        ("shared", TRIPLE, 3): [2, 3],
        ("shared", PAIR, 2): [0, 1, 5],
        ("shared", INSEPARABLE, 2): list(range(FRAME_COUNT)),
        ("debris", DEBRIS, 1): [3],
    }
    assert tracks.points.reason[find_row(tracks, 3, DEBRIS)] == "debris"
    assert tracks.summary()["repairs"] == "2 unions, 11 shared masks, 1 debris"
    assert tracks.summary()["tracks"] == "10 in 10 lineages"


def test_tracks_of_points_have_no_repairs():
    tracks = fg.track_points(build_points_table((0, 0, 0), (1, 0, 1)).assign(fragment_of=7))
    assert tracks.repairs.empty
    assert "repairs" not in tracks.summary()
    assert "fragment_of" not in tracks.points
    assert tracks.points.input_fragment_of.tolist() == [7, 7]


def test_an_input_column_named_fragment_of_is_kept(tmp_path):
    provider = RepairProvider()
    provider.table["fragment_of"] = provider.table.area
    tracks = fg.track(provider)
    assert tracks.points.input_fragment_of.equals(tracks.points.area)
    stored = save_and_read(tracks, tmp_path / "tracks.h5")
    pd.testing.assert_frame_equal(stored.correct().points, tracks.points)


def test_tracks_can_start_and_end_in_shared_masks(tracks):
    occlusions = tracks.occlusions.assign(
        label=tracks.points.label[tracks.occlusions["mask"]].array
    )
    is_open = occlusions[["source", "target"]] == -1
    assert is_open.source.equals(occlusions.eval("frame < 2 or label == @INSEPARABLE"))
    assert is_open.target.equals(occlusions.eval("frame == 5 or label == @INSEPARABLE"))
    inseparable_ids = set(occlusions.track_id[occlusions.label == INSEPARABLE])
    assert len(inseparable_ids - set(tracks.points.track_id)) == 2


def test_fill_gaps_places_every_cell_in_every_frame(tracks):
    filled = require_unproposed_unions(tracks).fill_gaps()
    used = filled.points.query("track_id >= 0")
    cells = TRUTH[used.frame, *used[["y", "x"]].to_numpy(int).T]
    assert used.groupby([cells, used.track_id, used.lineage_id]).size().tolist() == [6] * 9
    source, target = (filled.points.loc[filled.links[end]] for end in ("source", "target"))
    assert source.track_id.tolist() == target.track_id.tolist()
    assert (source.frame + 1).tolist() == target.frame.tolist()
    assert len(filled.links) == 9 * (FRAME_COUNT - 1)
    assert filled.links.confidence.between(0, 1).all()
    assert filled.points.fragment_of.dtype == np.int64
    pd.testing.assert_frame_equal(filled.fill_gaps().points, filled.points)


@pytest.mark.parametrize("suffix", [".h5", ".csv", ".geff", ".xml"])
@pytest.mark.parametrize("is_filled", [False, True])
def test_fragments_survive_every_format(tracks, suffix, is_filled, tmp_path):
    tracks = tracks.fill_gaps() if is_filled else tracks
    stored = save_and_read(tracks, tmp_path / f"tracks{suffix}")
    assert list_fragments(stored.points) == list_fragments(tracks.points)
    assert stored.points.fragment_of.dtype == np.int64
    assert stored.summary()["repairs"].startswith("2 unions")


def test_fragments_survive_reordering_and_removal_of_rows(tracks, tmp_path):
    tracks.save(path := tmp_path / "tracks.csv")
    pd.read_csv(path)[::-1].to_csv(path, index=False)
    assert list_fragments(fg.read_tracks(path).points) == list_fragments(tracks.points)
    points, _ = remove_rows(tracks.points, tracks.links, (tracks.points.frame == 0).to_numpy())
    assert list_fragments(points) == list_fragments(tracks.points)
    # Without point ids, the row numbers of a reordered table cannot be recovered.
    tracks.points[::-1].to_csv(path, index=False)
    assert "input_fragment_of" in fg.read_tracks(path).points


def test_hdf5_keeps_all_tables_and_hypotheses(tracks, tmp_path):
    stored = save_and_read(tracks, tmp_path / "tracks.h5")
    for name in "points", "links", "occlusions", "occlusion_links", "nodes", "repairs":
        pd.testing.assert_frame_equal(getattr(stored, name), getattr(tracks, name))
    for name in "kind", "source_rows", "prior_log_odds", "debris_log_odds", "conflicts":
        actual, expected = (getattr(t.metadata.hypotheses, name) for t in (stored, tracks))
        np.testing.assert_array_equal(actual, expected)
    corrected = stored.correct()
    pd.testing.assert_frame_equal(corrected.provider.points(None), tracks.provider.table)


def test_only_tracks_with_hypotheses_need_format_version_2(tracks, tmp_path):
    tracks.save(path := tmp_path / "tracks.h5")
    with pytest.raises(ValueError, match="format version 2"), open_file(path, "tracks"):
        pass
    with h5py.File(path, "r+") as file:
        file.attrs["version"] = 3
    with pytest.raises(ValueError, match="format version 3, and this release reads 1 and 2"):
        fg.read_tracks(path)
    fg.track_points(tracks.provider.table).save(path, overwrite=True)
    with open_file(path, "tracks") as file:
        assert file.attrs["version"] == 1


def test_hypotheses_of_another_graph_are_rejected(tracks, tmp_path):
    hypotheses = replace(tracks.metadata.hypotheses, prior_log_odds=np.zeros(3))
    tracks = replace(tracks, metadata=replace(tracks.metadata, hypotheses=hypotheses))
    with pytest.raises(ValueError, match="hypotheses/prior_log_odds has 3 entries"):
        save_and_read(tracks, tmp_path / "tracks.h5")


def test_repairs_of_a_version_1_file_can_be_corrected(tmp_path):
    tracks = fg.read_tracks(RELEASED_LABELS)
    assert tracks.repairs[["kind", "member_count"]].to_numpy().tolist() == [["shared", 2]]
    assert tracks.occlusions.track_id.tolist() == [
        *tracks.points.track_id[tracks.occlusions.source]
    ]
    filled, expected = tracks.fill_gaps(), tracks.correct().fill_gaps()
    assert get_link_set(filled) == get_link_set(expected)
    assert tracks.correct(require=tracks.repairs).repairs.equals(tracks.repairs)
    assert tracks.correct(forbid=tracks.repairs).occlusions.empty
    corrected = save_and_read(tracks.correct([fg.Fragments([0, 1])]), tmp_path / "tracks.h5")
    assert corrected.correct().repairs.kind.tolist() == ["union", "shared"]
