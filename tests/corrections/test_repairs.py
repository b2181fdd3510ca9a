"""`Tracks.correct` with unions, shared masks and debris, before and after saving."""

import re

import numpy as np
import pandas as pd
import pytest

import flowgraph as fg
from fixtures import build_points_table, get_link_set
from oracles import assert_feasible
from repair_fixtures import (
    CUT,
    CUT_FRAGMENT,
    DEBRIS,
    INSEPARABLE,
    PAIR,
    TRIPLE,
    UNPROPOSED,
    UNPROPOSED_FRAGMENT,
    RepairProvider,
    find_row,
    require_unproposed_unions,
    save_and_read,
)

MEASUREMENTS = ["y", "x", "area", "mean_intensity"]


@pytest.fixture(params=["in memory", "saved"])
def reload(request, tmp_path):
    """A function that returns tracks as they are, or after a round trip through HDF5."""
    if request.param == "in memory":
        return lambda tracks: tracks
    return lambda tracks: save_and_read(tracks, tmp_path / "tracks.h5")


@pytest.fixture
def tracks(reload):
    return reload(fg.track(RepairProvider()))


def test_requiring_all_repairs_and_links_changes_nothing(tracks):
    corrected = tracks.correct(require=tracks.repairs).correct(require=tracks.links)
    pd.testing.assert_frame_equal(corrected.repairs, tracks.repairs)
    assert get_link_set(corrected) == get_link_set(tracks)


def test_forbidding_all_repairs_restores_the_input_masks(tracks):
    corrected = tracks.correct(forbid=tracks.repairs)
    assert corrected.repairs.empty
    assert (corrected.points.track_id >= 0).all()
    inputs = RepairProvider().table.head(len(tracks.points))
    pd.testing.assert_frame_equal(corrected.points[list(inputs)], inputs)


def test_a_union_that_was_never_proposed_can_be_required(tracks, reload):
    corrected = reload(require_unproposed_unions(tracks)).correct()
    assert_feasible(corrected.solution)
    cell = corrected.points.query("label == @UNPROPOSED")
    assert len(cell[[*MEASUREMENTS, "track_id"]].round(9).drop_duplicates()) == 1
    fragments = corrected.points[corrected.points.label == UNPROPOSED_FRAGMENT]
    assert fragments.fragment_of.tolist() == cell.index[2:4].tolist()
    assert corrected.record["corrections"][0].startswith("require fragments (")
    # The added node can be corrected like any other.
    link = tuple(cell.index[2:4])
    assert link not in get_link_set(corrected.correct(forbid=[link]))


def test_a_required_union_replaces_the_hypotheses_that_it_overlaps(tracks):
    rows = [find_row(tracks, 2, label) for label in (CUT_FRAGMENT, TRIPLE, PAIR)]
    points = tracks.correct([fg.Fragments(rows)]).points
    assert points.fragment_of[rows].tolist() == [rows[1], -1, rows[1]]
    assert points.area[[find_row(tracks, 2, CUT), rows[1]]].tolist() == [64, 32 + 192 + 64]


def test_an_unselected_partition_can_be_required(reload):
    provider = RepairProvider()
    provider.hypotheses.prior_log_odds[provider.hypotheses.is_part] = -10
    tracks = reload(fg.track(provider))
    assert tracks.occlusions.empty
    row = find_row(tracks, 2, TRIPLE)
    assert tracks.correct([fg.SharedMask(row)]).occlusions["mask"].tolist() == [row] * 3


@pytest.mark.parametrize(("frame", "label"), [(2, CUT_FRAGMENT), (2, TRIPLE), (3, DEBRIS)])
def test_requiring_a_repaired_row_selects_its_own_mask(tracks, frame, label):
    row = find_row(tracks, frame, label)
    point = tracks.correct([row]).points.loc[row]
    assert point.track_id >= 0
    assert point.area == RepairProvider().table.area[row]


def test_requiring_a_link_at_a_representative_keeps_the_union(tracks):
    link = find_row(tracks, 2, CUT), find_row(tracks, 3, UNPROPOSED)
    corrected = tracks.correct([link])
    assert link in get_link_set(corrected)
    assert corrected.points.fragment_of[find_row(tracks, 2, CUT_FRAGMENT)] == link[0]


def test_a_forbidden_link_is_absent_under_every_hypothesis(tracks, reload):
    link = find_row(tracks, 2, CUT), find_row(tracks, 3, CUT)
    corrected = reload(tracks.correct(forbid=[link]))
    assert link not in get_link_set(corrected)
    assert link not in get_link_set(corrected.correct(forbid=corrected.repairs))
    link = find_row(tracks, 2, UNPROPOSED), find_row(tracks, 3, UNPROPOSED)
    assert link not in get_link_set(
        require_unproposed_unions(reload(tracks.correct(forbid=[link])))
    )


def test_links_through_shared_masks_can_be_swapped_and_forbidden(tracks, reload):
    first, second = ([find_row(tracks, t, label) for t in (1, 4)] for label in (TRIPLE, TRIPLE + 1))
    swapped = {(first[0], second[1]), (second[0], first[1])}
    corrected = tracks.correct(list(swapped))
    assert swapped <= get_link_set(corrected)
    assert len(corrected.occlusions) == len(tracks.occlusions)
    corrected = reload(tracks.correct(forbid=[first])).correct(forbid=[second])
    assert not {tuple(first), tuple(second)} & get_link_set(corrected)


@pytest.mark.parametrize(
    ("label", "forbidden_labels"),
    [(CUT, [CUT, CUT_FRAGMENT]), (CUT_FRAGMENT, [CUT_FRAGMENT]), (TRIPLE, [TRIPLE])],
)
def test_a_forbidden_detection_is_in_no_selected_node(tracks, label, forbidden_labels):
    corrected = tracks.correct(forbid=[find_row(tracks, 2, label)])
    assert corrected.points.query("reason == 'forbidden'").label.tolist() == forbidden_labels


def test_links_of_filled_cells_in_shared_masks_can_be_corrected(tracks):
    filled = tracks.fill_gaps()
    assert get_link_set(filled.correct(require=filled.links)) == get_link_set(filled)
    is_inseparable = tracks.occlusions["mask"] == find_row(tracks, 0, INSEPARABLE)
    track_id = tracks.occlusions.track_id[is_inseparable].iloc[0]
    rows = filled.points.index[filled.points.track_id == track_id]
    corrected = filled.correct(forbid=[rows[2:4]])
    assert corrected.solution.objective < filled.solution.objective


def test_contradictions_between_repairs_are_named(tracks, reload):
    row, fragment, shared = (find_row(tracks, 2, k) for k in (CUT, CUT_FRAGMENT, TRIPLE))
    union, link = fg.Fragments([row, fragment]), (row, find_row(tracks, 3, CUT))
    union_text = f"require fragments ({row}, {fragment})"
    corrected = reload(tracks.correct([union, fg.SharedMask(shared), link]))
    for arguments, message in [
        ({"forbid": [union]}, f"forbid fragments ({row}, {fragment}): these contradict"),
        ({"forbid": [fragment]}, union_text),
        ({"require": [fragment]}, union_text),
        ({"require": [fg.Fragments([fragment, shared])]}, "these detections compete"),
        ({"require": [shared]}, f"require shared mask {shared}"),
        ({"forbid": [fg.SharedMask(shared)]}, f"require shared mask {shared} and forbid shared"),
        ({"forbid": [link]}, f"require link {link} and forbid link {link}"),
    ]:
        with pytest.raises(ValueError, match=re.escape(message)):
            corrected.correct(**arguments)


def test_invalid_repairs_are_rejected(tracks):
    unions = tracks.repairs.query("kind == 'union'")
    for repairs, message in [
        ([fg.Fragments([0, find_row(tracks, 1, CUT)])], "the rows must be in one frame"),
        ([fg.Fragments([0, 999])], "require holds Fragments(rows=(0, 999))"),
        ([fg.SharedMask(0)], "require shared mask 0: the tracker proposed no partition"),
        (unions.assign(row=0), "kind 'union' at row 0, which these tracks do not have"),
    ]:
        with pytest.raises(ValueError, match=re.escape(message)):
            tracks.correct(repairs)


@pytest.mark.parametrize("rows", [3, [3], [3, 3], [1.5, 2], [[1, 2], [3, 4]], "ab"])
def test_fragments_need_several_distinct_rows(rows):
    with pytest.raises(ValueError, match="rows"):
        fg.Fragments(rows)


def test_tracks_of_points_cannot_be_repaired():
    tracks = fg.track_points(build_points_table((0, 0, 0), (0, 9, 0), (1, 0, 1)))
    with pytest.raises(ValueError, match="only the masks of track_labels can be repaired"):
        tracks.correct([fg.Fragments([0, 1])])


class DividingPartProvider:
    """Cell A divides inside the masks 2 and 3, which it shares with cell B."""

    wholes = np.array([2, 2, 3, 3, 3])
    table = build_points_table(
        *[(0, 0, 0), (0, 9, 0), (1, 5, 0), (2, 5, 0), (3, 0, 0), (3, 3, 0), (3, 9, 0)],
        *[(1, 0, 0), (1, 9, 0), (2, 0, 0), (2, 3, 0), (2, 9, 0)],
    )

    def graph(self):
        return fg.FlowGraph(
            frame=self.table.frame,
            potential=5,
            moves=[[0, 7], [7, 9], [9, 4], [10, 5], [1, 8], [8, 11], [11, 6]],
            move_potential=0,
            splits=[[7, 9, 10]],
            split_potential=0,
            enter=-2,
            exit=-2,
            conflicts=np.c_[self.wholes, 7:12],
        )

    def points(self, solution):
        return self.table


def test_a_division_inside_shared_masks_can_be_filled_and_corrected(reload):
    tracks = reload(fg.track(DividingPartProvider()))
    assert get_link_set(tracks) == {(0, 4), (0, 5), (1, 6)}
    filled = tracks.fill_gaps()
    assert len(filled.links) == 8
    assert filled.divisions[["frame", "y"]].to_numpy().tolist() == [[1, 0]]
    assert tracks.correct(tracks.divisions).occlusions.equals(tracks.occlusions)
    assert tracks.correct(forbid=tracks.divisions).divisions.empty
    assert filled.correct(forbid=filled.divisions).divisions.empty
    assert get_link_set(filled.correct(filled.links)) == get_link_set(filled)


def test_crossings_of_track_labels_can_be_confirmed_and_forbidden():
    scene = fg.simulate.dividing_cells(30, 20, (150, 150), missed=0, false=0, division_rate=0.02)
    labels = fg.simulate.render_masks(scene, (150, 150), radius=7).masks
    tracks = fg.track_labels(fg.simulate.corrupt_masks(labels, cut=0.06).masks)
    assert get_link_set(tracks.correct(tracks.repairs)) == get_link_set(tracks)
    crossings = tracks.occlusions.query("source >= 0 and target >= 0").drop_duplicates("source")
    corrected = tracks.correct(forbid=crossings)
    assert not set(zip(crossings.source, crossings.target, strict=True)) & get_link_set(corrected)
    assert (corrected.repairs.query("kind == 'shared'").member_count > 1).all()


def test_track_labels_accepts_the_true_unions(reload):
    scene = fg.simulate.dividing_cells(20, 12, (160, 160), missed=0, false=0, seed=1)
    labels = fg.simulate.render_masks(scene, (160, 160), radius=7).masks
    corrupted = fg.simulate.corrupt_masks(labels, cut=0.1, shared=0, debris=0)
    tracks = reload(fg.track_labels(corrupted.masks, repair=False))
    truth = tracks.points.reset_index().merge(corrupted.truth, on=["frame", "label"])
    groups = truth.query("kind == 'fragment'").groupby(["frame", "track"])["index"]
    corrected = tracks.correct([fg.Fragments(rows) for _, rows in groups])
    assert (corrected.repairs.kind == "union").sum() == len(groups) > 10
    expected = fg.track_labels(labels)
    assert fg.metrics.score_tracks(corrected, expected, radius=3).links.errors <= 4
