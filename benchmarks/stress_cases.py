"""Degenerate and worst-case inputs. Each function returns a result or its description."""

import numpy as np
import pandas as pd

import flowgraph as fg
from solver_data import GRID_FRAME_COUNT, GRID_SHAPE

HUGE_MAX_STEP_PIXELS = 1e12  # every pair of points is within this distance


def solve_and_describe(graph):
    size = str(graph).removeprefix("<FlowGraph: ").removesuffix(">")
    return f"{size}: {fg.solve(graph).verdict}"


def solve_tied_potentials():
    """Solve a dense graph of dividing cells, with potentials that make many solutions optimal."""
    points = fg.simulate.dividing_cells(300, 50, (400, 400), step=4).points
    arrays = vars(fg.PointsProvider(points).graph())
    potentials = {"potential": 1, "move_potential": 0, "split_potential": 0, "enter": 0, "exit": 0}
    return solve_and_describe(fg.FlowGraph(**arrays | potentials))


def solve_constant_grid():
    return solve_and_describe(fg.grid_graph(np.ones((GRID_FRAME_COUNT, *GRID_SHAPE)), border=0))


def solve_random_grid():
    potential = np.random.default_rng(0).normal(0, 2, (GRID_FRAME_COUNT, *GRID_SHAPE))
    return solve_and_describe(fg.grid_graph(potential, border=-2))


def solve_dense_splits():
    """Solve a graph in which each node has 12 random splits of nearly equal, positive potential."""
    frame_count, nodes_per_frame, splits_per_node = 20, 500, 12
    rng = np.random.default_rng(0)
    mother = np.arange((frame_count - 1) * nodes_per_frame).repeat(splits_per_node)
    first_index = rng.integers(0, nodes_per_frame, len(mother))
    second_index = (first_index + rng.integers(1, 20, len(mother))) % nodes_per_frame
    next_frame_start = (mother // nodes_per_frame + 1) * nodes_per_frame
    splits = np.c_[mother, next_frame_start + first_index, next_frame_start + second_index]
    graph = fg.FlowGraph(
        frame=np.arange(frame_count).repeat(nodes_per_frame),
        potential=0,
        moves=splits[:, :2],
        move_potential=1,
        enter=0,
        exit=0,
        splits=splits,
        split_potential=rng.uniform(3, 3.1, len(splits)),
    )
    return solve_and_describe(graph)


def track_coincident_points():
    return fg.track_points(pd.DataFrame({"frame": np.arange(10).repeat(3000), "y": 5.0, "x": 5.0}))


def track_points_with_huge_max_step():
    points = fg.simulate.particles(10_000, 10, (5000, 5000)).points
    return fg.track_points(points, max_step=HUGE_MAX_STEP_PIXELS)


def track_lap_with_huge_max_step():
    points = fg.simulate.particles(10_000, 10, (5000, 5000)).points
    return fg.track_lap(points, max_step=HUGE_MAX_STEP_PIXELS)


def track_random_points():
    frame, y, x = np.random.default_rng(0).integers(0, [50, 1000, 1000], (50_000, 3)).T
    return fg.track_points(pd.DataFrame({"frame": frame, "y": y, "x": x}))


STRESS_CASES = {
    "tied potentials": solve_tied_potentials,
    "grid, constant potentials": solve_constant_grid,
    "grid, random potentials": solve_random_grid,
    "12 positive splits per node": solve_dense_splits,
    "3,000 coincident points per frame": track_coincident_points,
    "track_points, max_step=1e12": track_points_with_huge_max_step,
    "track_lap, max_step=1e12": track_lap_with_huge_max_step,
    "uniformly random points": track_random_points,
}
