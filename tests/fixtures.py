"""Functions that build small inputs and read results, shared by the tests."""

import numpy as np
import pandas as pd
import pytest
from scipy.spatial import KDTree

import flowgraph as fg


def build_points_table(*rows):
    """Build a points table from (frame, y, x) tuples."""
    return pd.DataFrame(list(rows), columns=["frame", "y", "x"])


def get_link_pairs(tracks):
    """Return the links of `tracks` as an (E, 2) array of source and target rows."""
    return tracks.links[["source", "target"]].to_numpy()


def render_masks(points, shape, radius):
    """Render a label movie with frames of `shape`, and a ball of `radius` around each point.

    A ball's label is its row + 1. A pixel within several balls belongs to the nearest point.
    """
    labels = np.zeros((points.frame.max() + 1, *shape), np.int32)
    pixels = np.indices(shape).reshape(len(shape), -1).T
    for t, frame_points in points.groupby("frame"):
        tree = KDTree(frame_points[list("zyx"[-len(shape) :])])
        _, nearest = tree.query(pixels, distance_upper_bound=radius)
        labels[t] = np.r_[frame_points.index + 1, 0][nearest].reshape(shape)
    return labels


def get_links_by_label(tracks):
    """Return the (E, 2) links of tracked masks, as rows of the table given to `render_masks`."""
    return tracks.points.label.to_numpy()[get_link_pairs(tracks)] - 1


def count_link_errors(links, ground_truth):
    """Count the false and the missing `links`, relative to `ground_truth.links`."""
    return fg.metrics.score_links(links, ground_truth.links).links.errors


def get_link_set(tracks):
    """Return the links of `tracks` as a set of (source, target) tuples."""
    return set(map(tuple, get_link_pairs(tracks).tolist()))


def track_with_both_solvers(tracker, data, **settings):
    """Assert that "auto" and "highs" reach the same objective. Return the tracks of "auto"."""
    auto, highs = (tracker(data, solver=solver, **settings) for solver in ("auto", "highs"))
    assert auto.solution.objective == pytest.approx(highs.solution.objective, abs=1e-6)
    return auto
