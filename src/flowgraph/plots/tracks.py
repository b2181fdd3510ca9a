"""Plot tracks over a movie. 3D tracks and images are projected along z."""

from typing import Any

import numpy as np
from matplotlib.animation import FuncAnimation
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from flowgraph.plots._drawing import LINEAGE_PALETTE, draw_image, draw_markers
from flowgraph.tables.lineage import find_divisions
from flowgraph.tables.result import Result
from flowgraph.tables.schema import UNUSED, infer_frame_step

ANIMATION_INTERVAL_MS = 120  # slow enough to follow a division


def draw_tracks(
    axes: Axes, tracks: Result, images: Any = None, frame: int | None = None, tail: int = 15
) -> None:
    """Draw links coloured by lineage, and mark divisions and unused points.

    Parameters
    ----------
    axes : matplotlib.axes.Axes
    tracks : Tracks
    images : (T, Y, X) or (T, Z, Y, X) array_like, optional
        The background movie. A 3D frame is drawn as its maximum projection.
    frame : int, optional
        Draw this frame's image and points, and the links that end in the last `tail` frames. The
        default is to draw all links over the last image.
    tail : int
        The length of the paths, in frames, if `frame` is given.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> import flowgraph as fg
    >>> tracks = fg.track_points(fg.simulate.dividing_cells(cells=10, frames=10).points)
    >>> fg.plots.draw_tracks(Figure().subplots(), tracks, frame=9, tail=5)
    """
    points, links = tracks.points, tracks.links
    xy, point_frame = points[["x", "y"]].to_numpy(float), points["frame"].to_numpy()
    color_index = points["lineage_id"].to_numpy() % len(LINEAGE_PALETTE)
    is_used = points["track_id"].to_numpy() != UNUSED
    if frame is None:
        is_current = is_in_tail = np.ones(len(points), bool)
    else:
        is_current = point_frame == frame
        tail_start = frame - tail * infer_frame_step(point_frame)
        is_in_tail = (point_frame > tail_start) & (point_frame <= frame)

    if images is not None:
        draw_image(axes, images, len(images) - 1 if frame is None else frame)
    endpoints = links[["source", "target"]].to_numpy()[is_in_tail[links["target"]]]
    _draw_links(axes, xy[endpoints], color_index[endpoints[:, 0]])
    if frame is not None:
        is_marked = is_current & is_used
        draw_markers(axes, xy[is_marked], s=10, c=LINEAGE_PALETTE[color_index[is_marked]])

    mothers = find_divisions(points, links)["mother"]
    division_xy, unused_xy = xy[mothers[is_in_tail[mothers]]], xy[is_current & ~is_used]
    if len(division_xy):
        color = "black" if images is None else "gold"
        draw_markers(
            axes,
            division_xy,
            s=30,
            facecolors="none",
            edgecolors=color,
            label="division",
            zorder=3,
        )
    if len(unused_xy):
        draw_markers(
            axes, unused_xy, s=12, marker="x", color="grey", linewidths=0.8, label="unused"
        )
    if len(division_xy) or len(unused_xy):
        axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.1), ncols=2, frameon=False)
    title = "" if frame is None else f"frame {frame}"
    axes.set(aspect="equal", xlabel="x", ylabel="y", title=title)
    axes.yaxis.set_inverted(True)


def animate(figure: Figure, tracks: Result, images: Any = None, tail: int = 15) -> FuncAnimation:
    """Animate `draw_tracks` over the frames of `tracks`.

    Parameters
    ----------
    figure : matplotlib.figure.Figure
        An empty figure.
    tracks : Tracks
    images : (T, Y, X) or (T, Z, Y, X) array_like, optional
        The background movie.
    tail : int
        The length of the paths, in frames.

    Returns
    -------
    matplotlib.animation.FuncAnimation
        Write it to a file with `save("tracks.gif")`, or embed it in a notebook with `to_jshtml()`.
    """
    axes = figure.subplots()
    draw_tracks(axes, tracks, images)  # determines axis limits that contain every frame
    x_limits, y_limits = axes.get_xlim(), axes.get_ylim()

    def draw_frame(frame: int) -> list:
        axes.clear()
        draw_tracks(axes, tracks, images, frame, tail)
        axes.set(xlim=x_limits, ylim=y_limits)
        return []

    point_frame = tracks.points["frame"].to_numpy()
    frames = range(1)
    if len(point_frame):
        frames = range(point_frame.min(), point_frame.max() + 1, infer_frame_step(point_frame))
    return FuncAnimation(figure, draw_frame, frames, interval=ANIMATION_INTERVAL_MS)


def _draw_links(axes: Axes, segments: np.ndarray, color_index: np.ndarray) -> None:
    """Draw (E, 2, 2) `segments` as one NaN-separated line per colour, which renders quickly."""
    for index in np.unique(color_index):
        vertices = np.insert(segments[color_index == index], 2, np.nan, axis=1).reshape(-1, 2)
        axes.plot(*vertices.T, color=LINEAGE_PALETTE[index], linewidth=1.2)
