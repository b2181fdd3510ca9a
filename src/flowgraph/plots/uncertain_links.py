"""Plot the links of lowest confidence, for manual review."""

import math
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke

from flowgraph._utils.validation import validate_count
from flowgraph.plots._drawing import draw_image, draw_markers
from flowgraph.tables.lineage import find_first_unmarked
from flowgraph.tables.result import Result

MAX_COLUMN_COUNT = 3  # of panels, each of which has two axes
# The half-width of a crop, relative to the mean distance from its centre to the two nearest points.
CROP_HALF_WIDTH_RATIO = 2.5
MIN_CROP_HALF_WIDTH = 1e-9  # keeps the axis limits distinct for a stationary, isolated point
LABEL_STYLE: dict[str, Any] = {
    "textcoords": "offset points",
    "size": 9,
    "ha": "center",
    "clip_on": True,
    "path_effects": [withStroke(linewidth=2, foreground="black")],
}


def draw_doubts(figure: Figure, tracks: Result, images: Any = None, count: int = 6) -> None:
    """Draw one panel for each link of lowest confidence, with its source and target frames.

    The endpoints of the link are orange. Every detection is labelled with its row index in
    `tracks.points`, which is what `tracks.correct` takes. A filled gap is drawn as one link between
    the detections at its ends. Interpolated points are hollow and have no label.

    Parameters
    ----------
    figure : matplotlib.figure.Figure
        An empty figure.
    tracks : Tracks
        Its `links` must have the column `confidence`.
    images : (T, Y, X) or (T, Z, Y, X) array_like, optional
        The background movie.
    count : int
        The maximum number of links to draw.
    """
    if "confidence" not in tracks.links:
        raise ValueError("tracks.links has no confidence column, so its links cannot be ranked")
    is_filled = np.zeros(len(tracks.points), bool)
    if "filled" in tracks.points:
        is_filled = tracks.points["filled"].to_numpy(bool)
    links = _contract_filled_gaps(tracks.links, is_filled)
    links = links.nsmallest(validate_count("count", count, 1), "confidence")
    xy, frame = tracks.points[["x", "y"]].to_numpy(float), tracks.points["frame"].to_numpy()

    panel_count = max(len(links), 1)
    grid_shape = math.ceil(panel_count / MAX_COLUMN_COUNT), min(panel_count, MAX_COLUMN_COUNT)
    panels = figure.subfigures(*grid_shape, squeeze=False).flat
    link_rows = links[["source", "target", "confidence"]].itertuples(index=False)
    for panel, (source, target, confidence) in zip(panels, link_rows, strict=False):
        center = xy[[source, target]].mean(axis=0)
        distance = np.abs(xy - center).max(axis=1)  # Chebyshev, because the crop is square
        neighbor_distance = np.sort(distance[(frame == frame[source]) & ~is_filled])[:2].mean()
        half_width = max(
            CROP_HALF_WIDTH_RATIO * neighbor_distance, 2 * distance[source], MIN_CROP_HALF_WIDTH
        )
        (left, top), (right, bottom) = center - half_width, center + half_width
        panel.suptitle(f"{source} to {target}: {confidence:.0%}", fontsize="medium")
        for axes, row in zip(panel.subplots(1, 2), (source, target), strict=True):
            if images is not None:
                _draw_crop(axes, images, frame[row], center, half_width)
            is_visible = (frame == frame[row]) & (distance < half_width)
            draw_markers(
                axes, xy[is_visible & is_filled], s=16, facecolors="none", edgecolors="cyan"
            )
            detection_rows = np.flatnonzero(is_visible & ~is_filled)
            _draw_labeled_points(axes, xy, detection_rows, highlighted_row=row)
            axes.set(xlim=(left, right), ylim=(bottom, top), aspect="equal")
            axes.set(xticks=[], yticks=[], xlabel=f"frame {frame[row]}", anchor="N")


def _contract_filled_gaps(links: pd.DataFrame, is_filled: np.ndarray) -> pd.DataFrame:
    """Replace each chain of links through interpolated points with one link between detections."""
    source, target = links[["source", "target"]].to_numpy().T
    next_detection = find_first_unmarked(is_filled, source, target)
    return links.assign(target=next_detection[target])[~is_filled[source]]


def _draw_crop(axes: Axes, images: Any, frame: int, center: np.ndarray, half_width: float) -> None:
    """Draw a frame with the intensity range of the crop, so that dim objects are visible."""
    artist = draw_image(axes, images, frame)
    left, top = (center - half_width).clip(0).astype(int)
    right, bottom = (center + (half_width + 1)).clip(0).astype(int)
    crop = np.asarray(artist.get_array())[top:bottom, left:right]
    if crop.size:
        artist.set_clim(float(crop.min()), float(crop.max()))
    axes.set_facecolor("dimgrey")


def _draw_labeled_points(
    axes: Axes, xy: np.ndarray, rows: np.ndarray, highlighted_row: int
) -> None:
    colors = np.where(rows == highlighted_row, "orange", "cyan")
    draw_markers(axes, xy[rows], c=colors, s=16)
    for row, color in zip(rows, colors, strict=True):
        axes.annotate(str(row), xy[row], (0, 4), c=color, **LABEL_STYLE)
