"""`Tracks.correct`: required and forbidden detections, links and divisions."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import flowgraph as fg
from fixtures import build_points_table, count_link_errors, get_link_pairs, get_link_set
from oracles import assert_feasible

SIMULATION = fg.simulate.dividing_cells(30, 20, (200, 200), step=3.5, division_rate=0.02, seed=4)
# Row 2t is one object in frame t, and row 2t + 1 is another.
PARALLEL_POINTS = build_points_table(*[(t, y, 3 * t) for t in range(8) for y in (0, 40)])


@pytest.fixture(scope="module")
def tracks():
    return fg.track_points(SIMULATION.points)


@pytest.mark.parametrize("solver", ["auto", "highs"])
def test_requiring_a_non_candidate_link_reassigns_its_neighbors(solver):
    tracks = fg.track_points(PARALLEL_POINTS)
    assert [6, 9] not in tracks.solution.graph.moves.tolist()
    swapped = tracks.correct(require=[(6, 9)], solver=solver)
    assert get_link_set(tracks) - get_link_set(swapped) == {(6, 8), (7, 9)}
    assert get_link_set(swapped) - get_link_set(tracks) in ({(6, 9), (7, 8)}, {(6, 9)})
    assert swapped.links.query("source == 6").confidence.item() > 0.999
    assert swapped.solution.status == "optimal"


def test_divisions_links_and_detections_can_be_corrected(tracks):
    division = tracks.divisions.head(1)
    mother, first, second = division[["mother", "daughter_1", "daughter_2"]].iloc[0]
    without_division = tracks.correct(forbid=division)
    assert not {(mother, first), (mother, second)} <= get_link_set(without_division)
    undivided = fg.track_points(SIMULATION.points, divisions=False)
    assert undivided.correct(require=[(mother, second, first)]).divisions.mother.tolist() == [
        mother
    ]

    link = tracks.links.iloc[[50]]
    assert tuple(get_link_pairs(tracks)[50]) not in get_link_set(tracks.correct(forbid=link))
    unused_row = tracks.points.query("track_id < 0").index[0]
    corrected = tracks.correct(require=[unused_row], forbid=[100])
    assert corrected.points.track_id[unused_row] >= 0
    assert corrected.points.reason[100] == "forbidden"


def test_requiring_selected_links_changes_nothing(tracks):
    assert get_link_set(tracks.correct(require=tracks.links.head(300))) == get_link_set(tracks)
    assert get_link_set(tracks.correct()) == get_link_set(tracks)


def test_corrections_can_reproduce_the_ground_truth(tracks):
    false_links = get_link_set(tracks) - get_link_set(SIMULATION)
    corrected = tracks.correct(
        require=get_link_pairs(SIMULATION).tolist(), forbid=list(false_links)
    )
    assert (
        count_link_errors(corrected.links, SIMULATION)
        <= 1
        < count_link_errors(tracks.links, SIMULATION)
    )


def test_random_corrections_accumulate_and_agree_between_solvers(tracks):
    rng, frame_rows = np.random.default_rng(0), SIMULATION.points.groupby("frame").indices
    required, forbidden = set(), set()
    for t in range(0, 16, 4):
        required_link = rng.choice(frame_rows[t]), rng.choice(frame_rows[t + rng.integers(1, 4)])
        forbidden_link = tuple(rng.choice(get_link_pairs(tracks)[tracks.links.confidence < 0.9999]))
        required.add(required_link)
        forbidden.add(forbidden_link)
        reference = tracks.correct([required_link], [forbidden_link], solver="highs")
        tracks = tracks.correct([required_link], [forbidden_link])
        assert_feasible(tracks.solution)
        assert tracks.solution.objective == pytest.approx(reference.solution.objective, abs=1e-6)
        assert required <= get_link_set(tracks)
        assert not forbidden & get_link_set(tracks)


def test_rows_refer_to_the_result_being_corrected():
    """The cell tracker's rows are only its selected nodes, and some are interpolated."""
    movie = fg.simulate.cell_movie(frames=12, shape=(128, 128), cells=6)
    tracks = fg.track_cells(movie.images)
    for t in 4, 7:
        row = tracks.points.query(f"frame == {t} and not filled").index[-1]
        point = tracks.points.loc[row, ["frame", "y", "x"]]
        tracks = tracks.correct(forbid=[row])
        assert not (tracks.points[point.index] == point).all(axis=1).any()
    assert tracks.label_images().shape == movie.images.shape
    assert len(tracks.correct().points) == len(tracks.points)


def test_a_link_to_an_interpolated_row_refers_to_its_gap_link():
    tracks = fg.track_points(PARALLEL_POINTS.drop(index=6)).fill_gaps()
    filled_row = tracks.points.query("filled").index[0]
    with pytest.raises(ValueError, match=f"row {filled_row} is interpolated"):
        tracks.correct(forbid=[filled_row])
    corrected = tracks.correct(forbid=tracks.links.query("target == @filled_row"))
    assert get_link_set(tracks) - get_link_set(corrected) == {(4, filled_row), (filled_row, 7)}


@pytest.mark.parametrize(
    ("require", "forbid", "message"),
    [
        ([(2, 4)], [(2, 4)], "require link (2, 4) and forbid link (2, 4): these contradict"),
        ([(2, 4)], [4], "require link (2, 4) and forbid detection 4"),
        ([(2, 4, 5)], [(2, 5)], "require division (2, 4, 5) and forbid link (2, 5)"),
        ([(2, 4), (2, 5)], [(2, 5, 4)], "and require link (2, 5) and forbid division (2, 5, 4)"),
        (
            [(2, 4), (3, 4)],
            [],
            "require link (2, 4) and require link (3, 4): too many links lead into",
        ),
        ([(2, 4, 5), (2, 6)], [], "too many links lead out of"),
        ([(4, 2)], [], "require link (4, 2): the first row must be in an earlier frame"),
        ([(2, 99)], [], "require holds (2, 99)"),
        ([], [-1], "forbid holds (-1,)"),
        ([], [0.5], "forbid holds (0.5,)"),
        ((2, 4), [], "require must be a list"),
    ],
)
def test_errors_name_contradictions_and_invalid_rows(require, forbid, message):
    with pytest.raises((ValueError, TypeError), match=re.escape(message)):
        fg.track_points(PARALLEL_POINTS).correct(require, forbid)


def test_a_contradiction_with_an_earlier_correction_is_named():
    with pytest.raises(ValueError, match=re.escape("require link (2, 5) and forbid detection 5")):
        fg.track_points(PARALLEL_POINTS).correct([(2, 5)]).correct(forbid=[5])


def test_the_lap_baseline_cannot_be_corrected():
    with pytest.raises(ValueError, match="no graph to solve again"):
        fg.track_lap(PARALLEL_POINTS, 5).correct([(2, 5)])


def track_shared_masks():
    movie = fg.simulate.cell_movie(14, (128, 128), cells=14, seed=4)
    return fg.track_labels(movie.masks > 0)


@pytest.mark.parametrize(
    "build_tracks",
    [
        lambda: fg.track_points(fg.simulate.dividing_cells(12, 20, (130, 130)).points).fill_gaps(),
        track_shared_masks,
        lambda: fg.track_cells(fg.simulate.cell_movie(12, (128, 128), cells=8).images, 20),
    ],
)
def test_tracks_can_be_saved_and_corrected_repeatedly(build_tracks, tmp_path):
    original = current = build_tracks()
    assert build_tracks is not track_shared_masks or original.provider.hypotheses.is_part.any()
    for iteration in range(3):
        current.save(path := tmp_path / f"{iteration}.h5")
        stored = fg.read_tracks(path)
        pd.testing.assert_frame_equal(stored.correct().points, current.points)
        pd.testing.assert_frame_equal(stored.correct().links, current.links)
        least_confident = stored.links.nsmallest(1, "confidence")
        current = stored.correct(forbid=least_confident)
        assert current.solution.objective < stored.solution.objective
    assert len(current.record["corrections"]) == 3
    assert current.record["estimated"] == original.record["estimated"]


def test_correcting_rejects_points_that_were_reordered_before_saving(tmp_path):
    tracks = fg.track_points(fg.simulate.dividing_cells(5, 5).points)
    replace(tracks, points=tracks.points[::-1]).save(tmp_path / "tracks.h5")
    with pytest.raises(ValueError, match="not the nodes of their graph"):
        fg.read_tracks(tmp_path / "tracks.h5").correct()
