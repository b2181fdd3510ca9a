import re

import numpy as np
import pytest

import flowgraph as fg


@pytest.mark.parametrize(
    ("shape", "neighbourhood", "is_allowed"),
    [
        ((3, 4, 5), 1, lambda step: abs(step).max() <= 1),
        ((3, 4, 5), 0, lambda step: not step.any()),
        ((2, 2, 3, 3), (0, 1, 1), lambda step: not step[0] and abs(step).max() <= 1),
        ((2, 3, 2, 4), 2, lambda step: abs(step).max() <= 2),
        (
            (3, 4, 5),
            [[0, 0], [0, 1], [-1, 0]],
            lambda step: tuple(step) in [(0, 0), (0, 1), (-1, 0)],
        ),
    ],
)
def test_moves_match_neighbourhood(shape, neighbourhood, is_allowed):
    positions = np.argwhere(np.ones(shape))
    expected = [
        [tail, head]
        for tail, tail_position in enumerate(positions)
        for head, head_position in enumerate(positions)
        if head_position[0] == tail_position[0] + 1
        and is_allowed((head_position - tail_position)[1:])
    ]
    graph = fg.grid_graph(np.zeros(shape), neighbourhood=neighbourhood)
    assert sorted(graph.moves.tolist()) == expected


def test_terminal_potentials_depend_on_frame_and_border():
    shape = (3, 3, 4)
    graph = fg.grid_graph(np.zeros(shape), border=-2, interior=-9, spawn=-5)
    middle_frame = [[-2, -2, -2, -2], [-2, -9, -9, -2], [-2, -2, -2, -2]]
    zeros = np.zeros(shape[1:]).tolist()
    assert graph.enter.reshape(shape).tolist() == [zeros, middle_frame, middle_frame]
    assert graph.exit.reshape(shape).tolist() == [middle_frame, middle_frame, zeros]
    assert graph.spawn.reshape(shape)[:, 1, 1].tolist() == [-np.inf, -5, -np.inf]


def test_track_bridges_missed_detection_with_lowest_cost_steps():
    potential = np.full((3, 5, 5), -1.0)
    potential[0, 2, 1] = potential[2, 2, 3] = 5
    offsets = np.array([[0, 0], [0, 1], [1, 1], [-1, 1]])
    graph = fg.grid_graph(
        potential, neighbourhood=offsets, step_potential=-(offsets**2).sum(axis=1), border=-9
    )
    path = np.unravel_index(fg.solve(graph).nodes, potential.shape)
    assert np.transpose(path).tolist() == [[0, 2, 1], [1, 2, 2], [2, 2, 3]]


@pytest.mark.parametrize("shape", [(0, 3, 3), (1, 3, 3), (2, 0, 3)])
def test_grid_without_moves_is_solved(shape):
    assert fg.solve(fg.grid_graph(np.ones(shape))).objective == np.prod(shape)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"potential": np.zeros((3, 3))}, "axes TYX or TZYX"),
        ({"potential": [[[0, np.nan]]]}, "potential[0, 0, 1] is nan"),
        ({"neighbourhood": -1}, "neighbourhood is -1: a radius must not be negative"),
        ({"neighbourhood": [[0, 0, 0]]}, "neighbourhood must have shape (K, 2)"),
        ({"step_potential": [0, 0]}, "step_potential must have shape (9,)"),
        ({"border": np.nan}, "border is nan"),
    ],
)
def test_error_names_invalid_argument(arguments, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        fg.grid_graph(**{"potential": np.zeros((2, 3, 3))} | arguments)
