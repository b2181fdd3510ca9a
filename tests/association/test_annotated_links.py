import re

import numpy as np
import pandas as pd
import pytest

import flowgraph as fg
from fixtures import build_points_table, count_link_errors, get_link_pairs


def test_known_links_resolve_the_direction_of_a_moving_lattice():
    rows = [
        (t, y, x + 7 * t) for t in range(8) for y in range(0, 80, 10) for x in range(0, 300, 10)
    ]
    points = build_points_table(*rows) + np.random.default_rng(0).normal(
        0, [0, 0.2, 0.2], (len(rows), 3)
    )
    frame_size = 240
    known_links = [
        (frame_size * t + k, frame_size * (t + 1) + k) for t in range(7) for k in (35, 100)
    ]

    def compute_accuracy(**settings):
        return np.mean(np.diff(get_link_pairs(fg.track_points(points, **settings))) == frame_size)

    assert compute_accuracy() < 0.5
    assert compute_accuracy(known_links=known_links) > 0.99


def test_improbable_known_links_are_selected():
    simulation = fg.simulate.dividing_cells(60, 30, (400, 400), missed=0, false=0, seed=2)
    rows = simulation.points.groupby("frame").indices
    known_links = [(rows[3][0], rows[4][5]), (rows[3][0], rows[4][9]), (rows[8][1], rows[15][2])]
    links = get_link_pairs(fg.track_points(simulation.points, known_links=known_links))
    assert set(known_links) < set(map(tuple, links))
    assert count_link_errors(links, simulation) < 30


@pytest.mark.parametrize(
    ("known_links", "message"),
    [
        ([(0, 9)], "known_links[0, 1] is 9: there are 5 rows"),
        ([(2, 0)], "known_links[0] is [2, 0]: it must go forward"),
        ([(0, 2), (1, 2)], "2 links into row 2"),
        ([(0, 2), (0, 3), (0, 4)], "3 links out of row 0"),
        (pd.DataFrame({"a": [0], "b": [2]}), "needs the columns source and target"),
    ],
)
def test_invalid_known_links_are_rejected(known_links, message):
    points = build_points_table((0, 0, 0), (0, 9, 9), (1, 0, 0), (1, 9, 9), (1, 5, 5))
    with pytest.raises(ValueError, match=re.escape(message)):
        fg.track_points(points, known_links=known_links)
