"""`known_links` are required in the same way as the links of `Tracks.correct`."""

import re

import pytest

import flowgraph as fg
from fixtures import build_points_table, get_link_set, render_masks

# Row 2t is one object in frame t, and row 2t + 1 is another, 40 pixels away.
POINTS = build_points_table(*[(t, y, 10 + 3 * t) for t in range(8) for y in (10, 50)])
CROSSING_LINK = (6, 9)  # from one object to the other; no tracker would select it
CONTRADICTION = "require link (6, 9) and forbid link (6, 9): these contradict each other"
TRACKERS = {
    "points": lambda **settings: fg.track_points(POINTS, **settings),
    "labels": lambda **settings: fg.track_labels(render_masks(POINTS, (60, 40), 4), **settings),
}


@pytest.fixture(scope="module", params=TRACKERS)
def tracker(request):
    return TRACKERS[request.param]


@pytest.fixture(scope="module", params=["known_links", "correct"])
def tracks(request, tracker):
    """Tracks that require `CROSSING_LINK`, by either mechanism."""
    if request.param == "known_links":
        return tracker(known_links=[CROSSING_LINK])
    return tracker().correct(require=[CROSSING_LINK])


def assert_link_is_certain(tracks, link):
    confidence = tracks.links.set_index(["source", "target"]).confidence
    assert confidence[link] == pytest.approx(1, abs=1e-6)


def test_the_link_is_not_selected_unless_required(tracker):
    assert CROSSING_LINK not in get_link_set(tracker())


def test_a_required_link_has_confidence_one(tracks):
    assert_link_is_certain(tracks, CROSSING_LINK)


def test_a_required_link_survives_later_corrections(tracks):
    corrected = tracks.correct(forbid=[(4, 6)]).correct(require=[(7, 8)], forbid=[(9, 11)])
    assert_link_is_certain(corrected, CROSSING_LINK)
    assert not {(4, 6), (9, 11)} & get_link_set(corrected)


def test_a_required_link_survives_saving(tracks, tmp_path):
    tracks.save(tmp_path / "tracks.h5")
    stored = fg.read_tracks(tmp_path / "tracks.h5")
    assert_link_is_certain(stored.correct(forbid=[(4, 6), (9, 11)]), CROSSING_LINK)
    with pytest.raises(ValueError, match=re.escape("forbid link (6, 9)")):
        stored.correct(forbid=[CROSSING_LINK])


def test_forbidding_a_required_link_names_both_constraints(tracks):
    with pytest.raises(ValueError, match=re.escape(CONTRADICTION)):
        tracks.correct(forbid=[CROSSING_LINK])
    with pytest.raises(ValueError, match=re.escape(CONTRADICTION)):
        tracks.correct(forbid=[0]).correct(forbid=[CROSSING_LINK])
    with pytest.raises(ValueError, match=re.escape("require link (6, 9) and forbid detection 9")):
        tracks.correct(forbid=[9])


def test_two_known_links_from_one_row_are_a_division(tracker):
    tracks = tracker(known_links=[(6, 8), CROSSING_LINK])
    division = tracks.divisions.set_index("mother").loc[6]
    assert [division.daughter_1, division.daughter_2] == [8, 9]
    assert division.confidence == pytest.approx(1, abs=1e-6)
