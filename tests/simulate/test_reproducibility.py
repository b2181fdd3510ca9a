"""Benchmarks and the shipped weights depend on the output for each seed."""

import numpy as np
import pytest

from flowgraph import simulate


def simulate_random_cell_movie(seed):
    look = simulate.random_look(np.random.default_rng(seed))
    return simulate.cell_movie(4, (96, 96), 6, look=look, seed=seed)


def simulate_random_filament_movie(seed):
    scene = simulate.random_scene(np.random.default_rng(seed), side=16)
    return simulate.filament_movie(4, scene, seed=seed)


@pytest.mark.parametrize(
    ("simulator", "expected_x"),
    [
        (simulate.dividing_cells, [376.2872, 477.2533, 17.1263]),
        (simulate.particles, [119.7689, 138.4294, 42.6773]),
        (simulate_random_cell_movie, [13.5667, 26.184, 57.8298]),
        (simulate_random_filament_movie, [22.1943, 31.866, 31.3392]),
    ],
)
def test_output_for_a_seed_is_stable(simulator, expected_x):
    # The last rows depend on every earlier random draw.
    assert simulator(seed=1).points.x.tail(3).tolist() == pytest.approx(expected_x, abs=1e-3)
