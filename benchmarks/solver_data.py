"""Graphs for the solver benchmarks."""

import numpy as np
import pandas as pd

import flowgraph as fg
from flowgraph.association.generative.candidates import (
    NeighborCounts,
    NeighborSearch,
    add_edge_pairs,
)
from flowgraph.association.generative.detection_index import build_detection_index
from flowgraph.association.generative.em import fit_motion_model
from flowgraph.association.generative.potentials import PotentialScorer
from flowgraph.association.settings import LinkingSettings
from flowgraph.graph.grid import build_box_offsets
from flowgraph.inference.candidate_edges import CandidateEdges, EventValues
from flowgraph.tables.detections import validate_detections

# The default size of `cell_movie`, 122 frames of 515 x 650 pixels, at 10 pixels per node.
GRID_FRAME_COUNT = 122
GRID_SHAPE = 52, 65
MISS_RATE = 0.1
CELLS_PER_FALSE_POSITIVE = 30
NEIGHBOR_COUNTS = NeighborCounts(next_frame=5, later_frames=3)
TILE_COUNT = 10
TILE_JITTER_PIXELS = 0.3


def simulate_occupancy_grid(
    frame_count=GRID_FRAME_COUNT, shape=GRID_SHAPE, cell_count=100, seed=2027
):
    """Return a grid graph with positive potentials at the detections of random-walking cells."""
    rng, max_position = np.random.default_rng(seed), np.subtract(shape, 1)
    potential = rng.normal(-3, 0.5, (frame_count, *shape))
    position = rng.uniform(0, max_position, (cell_count, 2))
    for frame_potential in potential:
        step = rng.normal(0, 0.35, position.shape).clip(-0.99, 0.99)  # at most to a neighbour node
        position = np.clip(position + step, 0, max_position)
        detected = position[rng.random(cell_count) > MISS_RATE]
        false_positives = rng.uniform(0, max_position, (cell_count // CELLS_PER_FALSE_POSITIVE, 2))
        y, x = np.round(np.r_[detected, false_positives]).astype(int).T
        frame_potential[y, x] = rng.normal(3, 0.5, len(y))
    step_potential = -0.5 * (build_box_offsets(radius=1, ndim=2) ** 2).sum(axis=1)
    return fg.grid_graph(potential, step_potential=step_potential, border=-2)


def build_unpruned_graph(points):
    """Return the graph of `track_points` without pruning, which would do most of a solver's work.

    Each node has moves to `NEIGHBOR_COUNTS` targets, and a split for each pair in the next frame.
    """
    detections = build_detection_index(validate_detections(points))
    settings = LinkingSettings(max_gap=2)
    posterior = fit_motion_model(detections, settings)
    scorer = PotentialScorer(posterior.model, posterior.state)
    links = NeighborSearch(scorer, NEIGHBOR_COUNTS, settings).find_links(np.arange(len(detections)))
    edges = add_edge_pairs(
        CandidateEdges(links.source, links.target),
        split_score=(links.frame_difference == 1).astype(float),
        merge_score=None,
        threshold=0.0,
    )
    potentials = scorer.unary._replace(
        move=scorer.score_moves(edges).potential, split=scorer.score_pairs("split", edges)
    )
    marginals = EventValues(*map(np.zeros_like, potentials))  # `min_probability=0` keeps all arcs
    posterior = posterior._replace(edges=edges, potentials=potentials, marginals=marginals)
    return posterior.build_graph(min_probability=0)


def tile_points(points, axis):
    """Repeat `points` along the column `axis`, with jitter so that the copies differ."""
    rng, period = np.random.default_rng(0), np.ptp(points[axis]) + 1
    tiled = pd.concat(
        [points.assign(**{axis: points[axis] + index * period}) for index in range(TILE_COUNT)]
    )
    tiled[["y", "x"]] += rng.normal(0, TILE_JITTER_PIXELS, (len(tiled), 2))
    return tiled.sort_values("frame", kind="stable")
