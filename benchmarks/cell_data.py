"""Readers for real cell movies. Each movie is a directory with `images/` and ground truth."""

import numpy as np
import pandas as pd
import tifffile

from flowgraph.simulate import Scene
from link_baselines import compute_centroids


def read_frames(directory, frames=slice(None)):
    """Read a slice of the TIFF files of `directory`, in natural order, into one array."""
    paths = tifffile.natural_sorted(map(str, directory.glob("*.tif")))
    return np.stack([tifffile.imread(path) for path in paths[frames]])


def read_marker_truth(directory):
    """Return a `Scene` from the Cell Tracking Challenge's `markers/` and `man_track.txt`."""
    points = compute_centroids(read_frames(directory / "markers"))
    points = points.rename(columns={"label": "track"})
    lineage = np.loadtxt(directory / "man_track.txt", dtype=int, ndmin=2)
    parent_by_track = {track: parent for track, _first_frame, _last_frame, parent in lineage}
    last_row_by_track, links = {}, []
    for row, track in enumerate(points.track):
        source_track = track if track in last_row_by_track else parent_by_track[track]
        if source_track in last_row_by_track:
            links.append((last_row_by_track[source_track], row))
        last_row_by_track[track] = row
    return Scene(points, pd.DataFrame(links, columns=["source", "target"]))


def read_partial_truth(directory, first_frame):
    """Return a `Scene` from `points.csv`, and the table of `divisions.csv`.

    Frames are counted from `first_frame`. Only links between consecutive frames are known.
    """
    points, divisions = (
        pd.read_csv(directory / name).eval(f"frame = frame - {first_frame}")
        for name in ("points.csv", "divisions.csv")
    )
    sources = points.reset_index(names="source").assign(frame=points.frame + 1)
    pairs = sources.merge(points.reset_index(names="target"), on=["track", "frame"])
    return Scene(points, pairs[["source", "target"]]), divisions


def match_points_to_masks(points, masks, truth):
    """Return, for each point, the row of `truth.points` whose mask contains it, or -1.

    The labels of `masks` are track ids. Only the first point in each mask is matched.
    """
    y, x = points[["y", "x"]].round().to_numpy(int).T
    labels = masks[points.frame, y, x]
    true_cells = pd.MultiIndex.from_frame(truth.points[["frame", "track"]])
    true_rows = true_cells.get_indexer(pd.MultiIndex.from_arrays([points.frame, labels]))
    return np.where(pd.Series(true_rows).duplicated(), -1, true_rows)
