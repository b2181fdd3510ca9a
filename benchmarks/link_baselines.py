"""Baseline trackers behind one interface.

Each `link_with_*` function takes a table of points and a dict of the keyword arguments of
`fg.track_lap`. Except for btrack, it returns the links as an (E, 2) array of row indices.
Each tracker is imported on use, so that it does not add to the start-up time of the others.
"""

import logging
import os
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import pandas as pd
from scipy.spatial import KDTree
from skimage.measure import regionprops_table

import flowgraph as fg
from flowgraph.tables.schema import get_axes

SOLVER_TIMEOUT_SECONDS = 20  # for the integer programs of motile and btrack
STDOUT_DESCRIPTOR = 1


def link_with_lap(points, settings):
    """Link with flowgraph's own LAP implementation."""
    return fg.track_lap(points, **settings).links.to_numpy()


def link_with_laptrack(points, settings):
    """Link with laptrack's array interface, which is faster than its DataFrame interface."""
    from laptrack import LapTrack

    rows_by_frame = list(points.groupby("frame").indices.values())
    position = points[get_axes(points)].to_numpy()
    tracker = LapTrack(  # its cutoffs are squared distances, and False disables a stage
        cutoff=settings["max_step"] ** 2,
        gap_closing_cutoff=settings["gap_distance"] ** 2 or False,
        splitting_cutoff=settings["split_distance"] ** 2 or False,
        gap_closing_max_frame_count=settings["max_gap"] + 1,
    )
    graph = tracker.predict([position[rows] for rows in rows_by_frame])
    return np.array(
        [[rows_by_frame[frame][index] for frame, index in edge] for edge in graph.edges]
    )


def link_with_trackpy(points, settings):
    """Link without divisions. Adaptive search avoids trackpy's error on oversized subnetworks."""
    import trackpy

    trackpy.quiet()
    max_step = settings["max_step"]
    table = points[["frame", *get_axes(points)]].assign(row=np.arange(len(points)))
    linked = trackpy.link(
        table, max_step, memory=settings["max_gap"], adaptive_stop=max_step / 20, adaptive_step=0.8
    )
    previous_row = linked.groupby("particle").row.shift()
    return pd.concat([previous_row, linked.row], axis=1).dropna().to_numpy(int)


def link_with_motile(points, settings):
    """Link consecutive frames. A link costs its length minus `max_step`, a split `max_step`/10."""
    import motile
    import networkx as nx
    from motile import constraints, costs

    max_step, graph = settings["max_step"], nx.DiGraph()
    graph.add_nodes_from((row, {"t": frame}) for row, frame in enumerate(points.frame.tolist()))

    # Time is an extra coordinate, scaled so that a source is near only the next frame's targets.
    position, frame_separation = points[get_axes(points)].to_numpy(), 2 * max_step
    sources = KDTree(np.c_[(points.frame + 1) * frame_separation, position])
    targets = KDTree(np.c_[points.frame * frame_separation, position])
    edges = sources.sparse_distance_matrix(targets, max_step, output_type="ndarray")
    graph.add_weighted_edges_from(edges.tolist(), "length")

    solver = motile.Solver(motile.TrackGraph(graph))
    solver.add_cost(costs.EdgeSelectedCost(weight=1, attribute="length", constant=-max_step))
    solver.add_cost(costs.NodeSplitCost(weight=0, constant=max_step / 10))
    solver.add_constraint(constraints.MaxParents(1))
    solver.add_constraint(constraints.MaxChildren(2))
    solver.solve(timeout=SOLVER_TIMEOUT_SECONDS)
    return np.array(list(solver.get_selected_subgraph().edges)).reshape(-1, 2)


def is_btrack_available():
    """Return whether btrack's shared library loads. Its wheel requires a recent libstdc++."""
    script = "import btrack; btrack.BayesianTracker()"
    return subprocess.run([sys.executable, "-c", script], capture_output=True).returncode == 0


@contextmanager
def _suppress_stdout():
    """Redirect the file descriptor of stdout, to which btrack's optimiser writes from C."""
    saved_descriptor = os.dup(STDOUT_DESCRIPTOR)
    with open(os.devnull, "w") as null_file:
        os.dup2(null_file.fileno(), STDOUT_DESCRIPTOR)
    try:
        yield
    finally:
        os.dup2(saved_descriptor, STDOUT_DESCRIPTOR)
        os.close(saved_descriptor)


def link_with_btrack(points, settings):
    """Track with a constant-velocity Kalman filter, approximate updates and global optimisation.

    Returns the row indices of each track. The configuration is for timing, and is not tuned.
    """
    import btrack
    from btrack import models

    logging.getLogger("btrack").setLevel(logging.ERROR)
    identity, zeros, max_step = np.eye(3), np.zeros((3, 3)), settings["max_step"]
    motion_model = models.MotionModel(
        measurements=3,
        states=6,
        max_lost=settings["max_gap"],
        accuracy=7.5,
        prob_not_assign=0.001,
        A=np.block([[identity, identity], [zeros, identity]]),  # state transition
        H=np.c_[identity, zeros],  # observation
        R=5 * identity,  # measurement covariance
        P=150 * np.diag([0.1] * 3 + [1] * 3),  # initial covariance
        G=15 * np.array([[0.5] * 3 + [1] * 3]),  # process noise
    )
    hypothesis_model = models.HypothesisModel(
        hypotheses=["P_FP", "P_init", "P_term", "P_link", "P_branch"],
        lambda_time=5,
        lambda_dist=3,
        lambda_link=10,
        lambda_branch=50,
        eta=1e-10,
        theta_dist=20,
        theta_time=5,
        dist_thresh=2 * max_step,
        time_thresh=2,
        apop_thresh=5,
        segmentation_miss_rate=0.1,
        apoptosis_rate=0.001,
        relax=True,
    )
    with _suppress_stdout(), btrack.BayesianTracker(verbose=False) as tracker:
        tracker.configure(
            btrack.config.TrackerConfig(
                motion_model=motion_model, hypothesis_model=hypothesis_model
            )
        )
        tracker.update_method = btrack.constants.BayesianUpdates.APPROXIMATE
        tracker.max_search_radius = max_step
        coordinates = {axis: points[axis].to_numpy() for axis in "xy"}
        tracker.append({"t": points.frame.to_numpy(), **coordinates})
        tracker.volume = tuple((0, points[axis].max()) for axis in "xy")
        tracker.track()
        tracker.optimize(
            options={"tm_lim": 1000 * SOLVER_TIMEOUT_SECONDS, "msg_lev": "GLP_MSG_OFF"}
        )
        return tracker.refs


def compute_centroids(labels):
    """Return the label, (z), y, x and frame of each mask: the input of a point tracker."""
    tables = [
        pd.DataFrame(regionprops_table(image, properties=("label", "centroid"))).assign(frame=frame)
        for frame, image in enumerate(labels)
    ]
    axis_count = np.ndim(labels) - 1
    columns = ["label", *"zyx"[-axis_count:], "frame"]
    return pd.concat(tables, ignore_index=True).set_axis(columns, axis=1)
