"""Plot a flow graph and its solution."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import CenteredNorm

from flowgraph.graph.flow_graph import LINK_COLUMNS
from flowgraph.graph.solution import Solution
from flowgraph.plots._drawing import draw_image, draw_markers
from flowgraph.tables.result import Result

MAX_NODE_COUNT = 300  # the node labels of a larger graph are unreadable
ARC_COLORS = {"move": "tab:blue", "split": "tab:red", "merge": "tab:purple"}
ENDPOINT_MARKER_OFFSET = 0.22  # from the node, as a fraction of the spacing between frames


def draw_graph(axes: Axes, solution: Solution) -> None:
    """Draw a small graph with one column per frame, and highlight the solution.

    Candidate arcs are grey, and selected nodes and arcs are coloured. Triangles mark the nodes at
    which tracks enter, spawn and exit.

    Parameters
    ----------
    axes : matplotlib.axes.Axes
    solution : Solution
        The solution of a graph with at most 300 nodes.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> import flowgraph as fg
    >>> solution = fg.solve(fg.grid_graph([[[1.0, -1.0]], [[-1.0, 1.0]]]))
    >>> fg.plots.draw_graph(Figure().subplots(), solution)
    """
    graph = solution.graph
    if len(graph.frame) > MAX_NODE_COUNT:
        raise ValueError(f"{graph} is too large to draw: the limit is {MAX_NODE_COUNT} nodes")
    # The nodes of a frame are in index order from top to bottom, centred on y = 0.
    by_frame = pd.Series(graph.frame).groupby(graph.frame)
    xy = np.c_[graph.frame, (by_frame.transform("size") - 1) / 2 - by_frame.cumcount()]
    _draw_arcs(axes, solution, xy)
    _draw_track_endpoints(axes, solution, xy)
    is_selected = np.isin(np.arange(len(xy)), solution.nodes)
    node_colors = np.where(is_selected, "lightskyblue", "white")
    draw_markers(axes, xy, s=280, c=node_colors, edgecolors="grey")
    for node, position in enumerate(xy):
        axes.annotate(str(node), position, ha="center", va="center", size=8)
    axes.set(xticks=np.unique(graph.frame), yticks=[], xlabel="frame")
    axes.margins(0.08, 0.2)
    if len(solution.nodes):
        axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)


def draw_potentials(axes: Axes, tracks: Result, frame: int, images: Any = None) -> None:
    """Draw the nodes of one frame coloured by potential, and circle the selected ones.

    Parameters
    ----------
    axes : matplotlib.axes.Axes
    tracks : Tracks
        The result of a tracker, with its `solution` and `provider`.
    frame : int
    images : (T, Y, X) or (T, Z, Y, X) array_like, optional
        The background movie.
    """
    solution, locate_nodes = tracks.solution, tracks.metadata.locate_nodes
    if solution is None or locate_nodes is None:
        raise ValueError("tracks has no provider or no solution, so its nodes have no positions")
    potential = solution.graph.potential
    # A solution that selects every node makes the provider return the position of each.
    node_table = locate_nodes(replace(solution, nodes=np.arange(len(potential))))
    xy = node_table[["x", "y"]].to_numpy(float)
    nodes = np.flatnonzero((node_table["frame"] == frame) & (potential > -np.inf))
    if images is not None:
        draw_image(axes, images, frame)
    norm = CenteredNorm(halfrange=np.abs(potential[nodes]).max(initial=0) or 1)
    markers = draw_markers(
        axes, xy[nodes], c=potential[nodes], s=16, marker="s", cmap="coolwarm", norm=norm
    )
    selected = np.intersect1d(nodes, solution.nodes)
    draw_markers(axes, xy[selected], s=90, facecolors="none", edgecolors="gold")
    if potential[nodes].any():  # some providers put all potentials on the arcs
        axes.figure.colorbar(markers, label="potential", shrink=0.8)
    axes.set(aspect="equal", title=f"frame {frame}")
    axes.yaxis.set_inverted(True)


def _draw_arcs(axes: Axes, solution: Solution, xy: np.ndarray) -> None:
    """Draw the allowed arcs in grey and the selected arcs in colour, between the nodes at `xy`."""
    for arc_type, link_columns in LINK_COLUMNS.items():
        arc_nodes, potential = solution.graph.get_arcs(arc_type)
        allowed_links = arc_nodes[potential > -np.inf][:, link_columns].reshape(-1, 2)
        axes.add_collection(
            LineCollection(list(xy[allowed_links]), colors="lightgrey", lw=1, zorder=0)
        )
        selected_arcs = getattr(solution, f"{arc_type}s")
        selected_links = arc_nodes[selected_arcs][:, link_columns].reshape(-1, 2)
        if segments := list(xy[selected_links]):
            color = ARC_COLORS[arc_type]
            axes.add_collection(
                LineCollection(segments, colors=color, lw=2.5, label=arc_type, zorder=1)
            )


def _draw_track_endpoints(axes: Axes, solution: Solution, xy: np.ndarray) -> None:
    """Draw a triangle left of each node that starts a track, and right of each that ends one."""
    frames = np.unique(solution.graph.frame)
    frame_spacing = np.diff(frames).min() if len(frames) > 1 else 1
    offset = ENDPOINT_MARKER_OFFSET * frame_spacing
    for label, nodes, x_offset, color in (
        ("enter", solution.enters, -offset, "tab:green"),
        ("spawn", solution.spawns, -offset, "tab:red"),
        ("exit", solution.exits, offset, "tab:orange"),
    ):
        if len(nodes):
            axes.plot(xy[nodes, 0] + x_offset, xy[nodes, 1], ">", c=color, label=label)
