"""`track_points`, from the input table to the tracks."""

import re

import numpy as np
import pandas as pd
import pytest

import flowgraph as fg
from fixtures import build_points_table, count_link_errors, get_link_pairs, track_with_both_solvers

SIMULATION = fg.simulate.dividing_cells(20, 25, (300, 300), seed=1)


def compute_links(points, **settings):
    """Track `points`, and return the links as a list of [source, target] rows."""
    return get_link_pairs(fg.track_points(points, **settings)).tolist()


@pytest.mark.parametrize("shape", [(400, 400), (120, 150, 150)])
def test_simulated_lineages_are_recovered(shape):
    simulation = fg.simulate.dividing_cells(40, 40, shape, seed=7)
    score = fg.metrics.score_links(fg.track_points(simulation.points).links, simulation.links)
    assert score.links.f1 > 0.99
    assert score.divisions.true > 10
    assert score.divisions.f1 > 0.8


def test_both_solvers_reach_the_same_objective():
    track_with_both_solvers(fg.track_points, SIMULATION.points)


def test_divisions_can_be_disabled():
    assert len(fg.track_points(SIMULATION.points).divisions)
    assert fg.track_points(SIMULATION.points, divisions=False).divisions.empty


def test_time_reversed_divisions_are_merges():
    simulation = fg.simulate.dividing_cells(30, 30, (300, 300), seed=5)
    ground_truth = fg.Tracks(
        simulation.points.assign(frame=29 - simulation.points.frame),
        simulation.links.set_axis(["target", "source"], axis=1),
    )
    points = ground_truth.points[["frame", "y", "x"]]
    assert fg.track_points(points).merges.empty
    tracks = track_with_both_solvers(fg.track_points, points, merges=True)
    assert (
        fg.metrics.score_links(get_link_pairs(tracks)[:, ::-1], simulation.links).divisions.f1
        > 0.85
    )
    assert count_link_errors(tracks.links, ground_truth) < 15
    assert tracks.divisions.empty
    assert "parents end" in str(tracks.motion)


def test_a_merge_ends_two_tracks_and_starts_a_third_in_one_lineage():
    parents = [(t, 0, side * (8 - t)) for t in range(5) for side in (-1, 1)]
    points = build_points_table(*parents, *[(t, 0.2 * t, 0) for t in range(6, 10)])
    tracks = fg.track_points(points, merges=True).correct([(8, 10), (9, 10)]).fill_gaps()
    assert tracks.points.track_id.tolist() == [0, 1] * 5 + [2] * 4 + [0, 1]
    assert set(tracks.points.lineage_id) == {0}
    assert tracks.merges[["frame", "child_track", "parent_1_track"]].values.tolist() == [[6, 2, 0]]


def test_input_rows_and_columns_are_preserved():
    points = SIMULATION.points.assign(name=lambda df: "cell " + df.index.astype(str), track_id=7)
    points = points.sample(frac=1, random_state=0).assign(frame=lambda df: df.frame * 10.0 + 500)
    original = points.copy()
    tracks = fg.track_points(points.set_index(points.index % 3))
    pd.testing.assert_frame_equal(points, original)
    input_columns = tracks.points[["frame", "y", "x", "name", "input_track_id"]]
    assert input_columns.to_numpy().tolist() == points.to_numpy().tolist()
    assert sorted(points.index.to_numpy()[get_link_pairs(tracks)].tolist()) == compute_links(
        SIMULATION.points
    )


@pytest.mark.parametrize(
    "transform",
    [
        lambda df: df.assign(y=df.y * 1e-7, x=df.x * 1e-7),
        lambda df: df.assign(y=df.y + 1e6, x=df.x - 1e6),
        lambda df: df.assign(z=0),
        lambda df: df.convert_dtypes(),
        lambda df: df.astype(str),
    ],
)
def test_links_are_invariant_to_units_offsets_and_dtypes(transform):
    assert compute_links(transform(SIMULATION.points)) == compute_links(SIMULATION.points)


def test_spacing_compensates_for_anisotropic_coordinates():
    points = fg.simulate.dividing_cells(30, 15, (80, 80, 80), step=4).points
    anisotropic = points.assign(z=points.z / 16)
    assert (
        compute_links(anisotropic, spacing=(16, 1, 1))
        == compute_links(points)
        != compute_links(anisotropic)
    )


@pytest.mark.parametrize(
    ("points", "expected"),
    [
        (build_points_table(), []),
        (build_points_table((3, 1, 1)), [0]),
        (build_points_table((3, 1, 1), (3, 9, 9)), [0, 1]),
        (build_points_table((0, 1, 1), (1, 1, 2), (2, 2, 2)), [0, 0, 0]),
        (build_points_table((0, 1, 1), (1, 1, 1), (2, 1, 1)), [0, 0, 0]),
        (build_points_table((0, 1, 1), (1, 1, 2), (3, 2, 2)), [0, 0, 0]),
        (build_points_table(*[(t, y, 0) for t in range(3) for y in (0, 50)]), [0, 1] * 3),
        (
            build_points_table(*[(t, 0, t) for t in range(7)], *[(t, 50, t) for t in (0, 2, 4, 6)]),
            [0] * 7 + [1] * 4,
        ),
        (build_points_table((0, 1, 1), (1, 1, 2), (10**9, 1, 1), (10**9 + 1, 1, 2)), [0, 0, 1, 1]),
    ],
)
def test_minimal_inputs_give_the_expected_track_ids(points, expected):
    tracks = fg.track_points(points)
    assert tracks.points.track_id.tolist() == expected
    assert tracks.divisions.empty
    assert tracks.fill_gaps().points.track_id.tolist()[: len(expected)] == expected


def test_two_objects_at_one_position_are_two_tracks():
    tracks = fg.track_points(build_points_table(*[(t, 5, 5) for t in range(4)] * 2))
    assert tracks.points.track_id.value_counts().tolist() == [4, 4]


@pytest.mark.parametrize("unit", [1, 1e-6])
@pytest.mark.parametrize("path", [lambda t: t // 3, lambda t: 5 * max(t - 11, 0)])
def test_an_object_that_pauses_is_one_track(path, unit):
    tracks = fg.track_points(build_points_table(*[(t, 0, path(t) * unit) for t in range(20)]))
    assert tracks.points.track_id.tolist() == [0] * 20


@pytest.mark.parametrize("jitter", [0, 0.1])
def test_moving_objects_are_linked_among_a_stationary_majority(jitter):
    rng = np.random.default_rng(0)
    steps = rng.normal(0, np.where(np.arange(40) < 30, jitter, 5)[:, None], (20, 40, 2))
    y, x = (rng.uniform(0, 800, (40, 2)) + steps.cumsum(axis=0)).reshape(-1, 2).T
    points = pd.DataFrame({"frame": np.repeat(np.arange(20), 40), "y": y, "x": x})
    assert compute_links(points) == [[row, row + 40] for row in range(19 * 40)]


def test_duplicate_detections_do_not_set_the_length_scale():
    path = [(t, 0, 5 * t) for t in range(20)]
    assert (
        fg.track_points(build_points_table(*path, (7, 0.3, 35))).points.track_id.tolist().count(0)
        == 20
    )
    duplicated = fg.track_points(build_points_table(*path, *[(t, y + 0.1, x) for t, y, x in path]))
    assert duplicated.points.track_id.value_counts().tolist() == [20, 20]


def test_the_division_of_a_single_cell_is_detected():
    mother = [(t, t / 2, 0) for t in range(5)]
    daughters = [(t, t / 2, side * t) for t in range(5, 10) for side in (-1, 1)]
    assert fg.track_points(build_points_table(*mother, *daughters)).divisions.mother.tolist() == [4]


def test_max_step_and_max_gap_bound_the_links():
    def measure_links(**settings):
        """Return the maximum frame difference and the maximum displacement per frame."""
        source, target = SIMULATION.points.to_numpy()[
            np.transpose(compute_links(SIMULATION.points, **settings))
        ]
        frame_difference = (target - source)[:, 0]
        distance = np.linalg.norm((target - source)[:, 1:], axis=1)
        return frame_difference.max(), (distance / frame_difference).max()

    max_frame_difference, max_speed = measure_links()
    assert max_frame_difference > 1 == measure_links(max_gap=0)[0]
    assert max_speed > 4 >= measure_links(max_step=4)[1]


VALID_POINTS = build_points_table((0, 1, 1), (1, 1, 2), (2, 2, 2))


@pytest.mark.parametrize(
    ("points", "settings", "message"),
    [
        (VALID_POINTS.assign(frame=[0, 0.5, 1]), {}, "frame[1] is 0.5"),
        (VALID_POINTS.assign(x=[0, 1, np.nan]), {}, "column 'x' holds nan in row 2"),
        (
            VALID_POINTS.assign(x=[0, None, 1]).convert_dtypes(),
            {},
            "column 'x' holds <NA> in row 1",
        ),
        (VALID_POINTS.assign(z=[0, np.inf, 0]), {}, "column 'z' holds inf in row 1"),
        (VALID_POINTS.assign(y=["1", "1,5", "2"]), {}, "column 'y' holds '1,5' in row 1"),
        (
            VALID_POINTS.assign(frame=pd.to_timedelta([0, 1, 2])),
            {},
            "column 'frame' must hold real",
        ),
        (VALID_POINTS.rename(columns={"frame": "t"}), {}, "one column named 'frame' and has 0"),
        (VALID_POINTS.assign(Z=[0, 5, 9]), {}, "rename it to 'z'"),
        (pd.concat([VALID_POINTS, VALID_POINTS.x], axis=1), {}, "one column named 'x' and has 2"),
        (VALID_POINTS, {"spacing": (1, 1, 1)}, "one size for each of y, x"),
        (VALID_POINTS, {"spacing": (1, 0)}, "spacing[1] is 0"),
        (VALID_POINTS, {"max_step": -1}, "max_step must be a positive number"),
        (VALID_POINTS, {"divisions": "no"}, "divisions must be True or False"),
        (VALID_POINTS, {"max_gap": 1.5}, "max_gap must be an integer"),
    ],
)
def test_errors_name_the_invalid_input(points, settings, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        fg.track_points(points, **settings)
