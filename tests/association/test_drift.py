import numpy as np
import pytest

import flowgraph as fg
from fixtures import count_link_errors
from flowgraph.association.generative.drift import estimate_shift_by_vote


def test_a_stage_jump_causes_few_link_errors():
    simulation = fg.simulate.dividing_cells(60, 30, (400, 400), missed=0, false=0, seed=2)
    shifted = simulation.points.assign(x=simulation.points.x + 90 * (simulation.points.frame > 14))
    assert count_link_errors(fg.track_points(shifted).links, simulation) <= 6


@pytest.mark.parametrize(("shifted_count", "expected"), [(12, 0), (24, 5)])
def test_a_stage_jump_needs_a_minimum_vote_fraction(shifted_count, expected):
    positions = np.random.default_rng(0).uniform(0, 12, (48, 2))
    shift = estimate_shift_by_vote(positions, positions[:shifted_count] + 5)
    assert shift == pytest.approx([expected] * 2, abs=0.1)
