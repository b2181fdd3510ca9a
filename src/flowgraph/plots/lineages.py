"""Plot lineage trees."""

from collections.abc import Sequence

import networkx as nx
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from flowgraph._utils.indexing import is_duplicated
from flowgraph.plots._drawing import LINEAGE_PALETTE
from flowgraph.tables.result import Result, find_rows

DEFAULT_LINEAGE_COUNT = 8
MAX_LABEL_COUNT = 60  # more tick labels would overlap
MERGE_OFFSET = 0.3  # separates tracks that merge, in units of the spacing between leaves


def draw_lineages(axes: Axes, tracks: Result, lineages: Sequence[int] | None = None) -> None:
    """Draw lineage trees, with one vertical line per track and time increasing downward.

    If there are at most 60 leaves, each is labelled with its `track_id`.

    Parameters
    ----------
    axes : matplotlib.axes.Axes
    tracks : Tracks
    lineages : sequence of int, optional
        The `lineage_id` values to draw. The default is the eight lineages with the most tracks.
    """
    points = tracks.points[tracks.points["track_id"] >= 0]
    track_counts = points.groupby("lineage_id")["track_id"].nunique()
    lineage_ids = (
        track_counts.nlargest(DEFAULT_LINEAGE_COUNT).index if lineages is None else lineages
    )
    if unknown_ids := set(lineage_ids) - set(track_counts.index):
        raise ValueError(f"lineages contains {min(unknown_ids)}, which is no lineage_id of tracks")
    by_track = points[points["lineage_id"].isin(lineage_ids)].groupby("track_id")
    track_table = by_track.agg(
        first_frame=("frame", "min"),
        last_frame=("frame", "max"),
        lineage_id=("lineage_id", "first"),
    )
    # The (parent, child) track IDs of each link between two of the drawn tracks.
    edges = tracks.points["track_id"].to_numpy()[tracks.links[["source", "target"]].to_numpy()]
    edges = edges[(edges[:, 0] != edges[:, 1]) & np.isin(edges[:, 0], track_table.index)]
    parent, child = find_rows(edges, track_table.index).T

    x, leaf_ids = _compute_tree_layout(track_table, edges)
    # Tracks that merge would coincide above their common child, so offset them alternately.
    merge_edges = np.flatnonzero(is_duplicated(child))
    merge_edges = merge_edges[np.argsort(child[merge_edges], kind="stable")]
    x[parent[merge_edges]] += MERGE_OFFSET * (-1) ** np.arange(len(merge_edges))

    start, end = np.c_[x, track_table["first_frame"]], np.c_[x, track_table["last_frame"]]
    track_segments = np.stack([start, end], axis=1)
    edge_segments = np.stack([end[parent], start[child]], axis=1)
    colors = LINEAGE_PALETTE[track_table["lineage_id"].to_numpy() % len(LINEAGE_PALETTE)]
    axes.add_collection(
        LineCollection(np.r_[track_segments, edge_segments], colors=np.r_[colors, colors[parent]])
    )
    axes.autoscale()
    labels = list(map(str, leaf_ids)) if len(leaf_ids) <= MAX_LABEL_COUNT else []
    axes.set_xticks(range(len(labels)), labels, size=7, rotation=90)
    x_label = f"track, in {len(lineage_ids)} of {len(track_counts):,} lineages"
    axes.set(xlabel=x_label, ylabel="frame")
    axes.yaxis.set_inverted(True)


def _compute_tree_layout(
    track_table: pd.DataFrame, edges: np.ndarray
) -> tuple[np.ndarray, list[int]]:
    """Return the x coordinate of each row of `track_table`, and the leaf IDs from left to right.

    Leaves are at consecutive integers. Every other track is at the mean of its children.
    """
    graph = nx.DiGraph()
    graph.add_nodes_from(track_table.sort_values(["lineage_id", "first_frame"]).index)
    graph.add_edges_from(edges.tolist())
    x_by_id: dict[int, float] = {}
    leaf_ids: list[int] = []
    for track_id in nx.dfs_postorder_nodes(graph):
        if child_x := [x_by_id[child_id] for child_id in graph[track_id]]:
            x_by_id[track_id] = float(np.mean(child_x))
        else:
            x_by_id[track_id] = len(leaf_ids)
            leaf_ids.append(track_id)
    return track_table.index.map(x_by_id).to_numpy(float, copy=True), leaf_ids
