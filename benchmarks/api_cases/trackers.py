"""Cases for the trackers and the solver."""

from functools import partial

import numpy as np
import pyomo.environ as pyo

import flowgraph as fg
from api_cases.inputs import (
    SEED,
    compute_simulation_size,
    get_cell_movie,
    get_detections,
    get_filament_movie,
    get_tracks,
)
from api_cases.registry import Calls, register_case
from flowgraph.tips.width import WORKING_WIDTH_PIXELS
from image_baselines import LAP_SETTINGS, detect_skeleton_endpoints, track_cells_with_watershed
from link_baselines import (
    compute_centroids,
    link_with_btrack,
    link_with_laptrack,
    link_with_trackpy,
)
from solver_baselines import solve_with_ortools
from solver_data import GRID_SHAPE, simulate_occupancy_grid


def compute_grid_frame_count(size):
    return max(round(20 * size), 3)


@register_case("track_points", "laptrack")
def prepare_track_points(size, directory, link_baseline=link_with_laptrack):
    points = get_detections(size).points
    return Calls(partial(fg.track_points, points), partial(link_baseline, points, LAP_SETTINGS))


@register_case("track_points", "btrack")
def prepare_track_points_and_btrack(size, directory):
    return prepare_track_points(size, directory, link_with_btrack)


@register_case("track_points, no divisions", "trackpy")
def prepare_track_particles(size, directory):
    points = fg.simulate.particles(*compute_simulation_size(size), seed=SEED).points
    return Calls(
        partial(fg.track_points, points, divisions=False),
        partial(link_with_trackpy, points, LAP_SETTINGS),
    )


@register_case("track_lap", "laptrack")
def prepare_track_lap(size, directory):
    points = get_detections(size).points
    return Calls(
        partial(fg.track_lap, points, **LAP_SETTINGS),
        partial(link_with_laptrack, points, LAP_SETTINGS),
    )


@register_case("track_labels", "regionprops, laptrack")
def prepare_track_labels(size, directory):
    masks = get_cell_movie(size).masks
    return Calls(
        partial(fg.track_labels, masks),
        lambda: link_with_laptrack(compute_centroids(masks), LAP_SETTINGS),
    )


@register_case("track_cells", "scikit-image, laptrack")
def prepare_track_cells(size, directory):
    images = get_cell_movie(size).images
    return Calls(partial(fg.track_cells, images), partial(track_cells_with_watershed, images))


@register_case("track_tips", "scikit-image, laptrack")
def prepare_track_tips(size, directory):
    images = get_filament_movie(size).images
    return Calls(
        partial(fg.track_tips, images),
        lambda: link_with_laptrack(detect_skeleton_endpoints(images), LAP_SETTINGS),
    )


@register_case("detect_tips", "scikit-image's skeleton")
def prepare_detect_tips(size, directory):
    images = get_filament_movie(size).images
    return Calls(
        partial(fg.tips.detect_tips, images, WORKING_WIDTH_PIXELS),
        partial(detect_skeleton_endpoints, images),
    )


@register_case("correct", "track_points from scratch")
def prepare_correct(size, directory):
    tracks = get_tracks(size)
    return Calls(
        partial(tracks.correct, forbid=tracks.links.nsmallest(3, "confidence")),
        partial(fg.track_points, get_detections(size).points),
    )


@register_case("track")
def prepare_track(size, directory):
    return Calls(partial(fg.track, get_tracks(size).provider))


@register_case("solve", "OR-Tools")
def prepare_solve(size, directory):
    options = {"shape": (10, 10), "cell_count": 4} if size < 1 else {}
    graph = simulate_occupancy_grid(compute_grid_frame_count(size), seed=SEED, **options)
    return Calls(partial(fg.solve, graph), partial(solve_with_ortools, vars(graph)))


@register_case("grid_graph")
def prepare_grid_graph(size, directory):
    return Calls(partial(fg.grid_graph, np.zeros((compute_grid_frame_count(size), *GRID_SHAPE))))


@register_case("build_model", "Pyomo with sum(), without splits")
def prepare_build_model(size, directory):
    graph = get_tracks(size).solution.graph
    return Calls(partial(fg.build_model, graph), partial(build_baseline_model, graph))


def build_baseline_model(graph):
    """Build the flow model, without splits, from Python sums as in Pyomo's tutorials."""
    model, nodes = pyo.ConcreteModel(), range(len(graph.frame))
    potentials = {
        "occupy": graph.potential,
        "enter": graph.enter,
        "exit": graph.exit,
        "move": graph.move_potential,
    }
    for name, values in potentials.items():
        model.add_component(name, pyo.Var(range(len(values)), domain=pyo.Binary))
    objective = sum(
        potential * variable
        for name, values in potentials.items()
        for potential, variable in zip(values, model.component(name).values(), strict=True)
    )
    model.objective = pyo.Objective(expr=objective, sense=pyo.maximize)

    # Outflow and inflow of each node both equal its occupancy.
    model.conservation = pyo.ConstraintList()
    sources, targets = graph.moves.T
    for endpoints, track_end in (sources, model.exit), (targets, model.enter):
        flows = [[track_end[node]] for node in nodes]
        for move_index, node in enumerate(endpoints.tolist()):
            flows[node].append(model.move[move_index])
        for node in nodes:
            model.conservation.add(sum(flows[node]) == model.occupy[node])
    return model
