"""Render simulated points as a 2D or 3D label movie."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from flowgraph._utils.jit import compile_kernel
from flowgraph._utils.validation import (
    raise_if_invalid,
    validate_count,
    validate_integers,
    validate_numbers,
    validate_positive,
)
from flowgraph.simulate.detections import Scene
from flowgraph.tables.detections import validate_spacing
from flowgraph.tables.lineage import add_track_ids
from flowgraph.tables.schema import (
    build_links_table,
    check_point_columns,
    get_axes,
    validate_links,
)


class MaskMovie(NamedTuple):
    """A simulated label movie and its ground truth.

    Attributes
    ----------
    masks : (T, [Z,] Y, X) int32 array
        Label images, with `track_id` + 1 for each object and 0 for the background.
    points : DataFrame
        The points of the scene, in the same order and units, with `track_id` and `lineage_id`.
    links : DataFrame
        Columns `source` and `target`, with row indices into `points`.
    """

    masks: np.ndarray
    points: pd.DataFrame
    links: pd.DataFrame


def render_masks(
    scene: Scene, shape: Sequence[int], radius: float, spacing: Sequence[float] | None = None
) -> MaskMovie:
    """Render each point as a ball. Where balls overlap, a pixel belongs to the nearest centre.

    Parameters
    ----------
    scene : Scene
        The points and links, as from `dividing_cells`. Each daughter starts a new track, and a
        point without links is a track of one frame.
    shape : sequence of int
        The shape of one frame along (z), y and x, in pixels.
    radius : float
        The radius of the balls, in the units of the points.
    spacing : sequence of float, optional
        The size of a pixel along each axis, in the units of the points: pixel `index` has its
        centre at `index * spacing`. Defaults to 1.

    Returns
    -------
    MaskMovie
        `masks`, from frame 0 to the last frame of the points, and `points` and `links`.

    Examples
    --------
    >>> import flowgraph as fg
    >>> scene = fg.simulate.dividing_cells(10, 5, (48, 96, 96), missed=0, false=0)
    >>> fg.simulate.render_masks(scene, (16, 96, 96), radius=7, spacing=(3, 1, 1)).masks.shape
    (5, 16, 96, 96)
    """
    if not isinstance(scene, tuple) or len(scene) != len(Scene._fields):
        raise TypeError(f"scene must be a tuple of points and links, not {type(scene).__name__}")
    points, links = scene
    check_point_columns(points, "points")
    links = build_links_table(validate_links("links", links, len(points)))
    axes = get_axes(points)
    if np.shape(shape) != (len(axes),):
        raise ValueError(f"shape must give one size for each of {', '.join(axes)}, not {shape}")
    shape = [validate_count("each size in shape", size, minimum=1) for size in shape]
    radius = validate_positive("radius", radius)
    pixel_size = validate_spacing(spacing, axes)
    frame = validate_integers("frame", points["frame"])
    raise_if_invalid("frame", frame, frame < 0, "it must be 0 or more")
    position = validate_numbers("coordinates", points[axes].to_numpy()).astype(float)
    raise_if_invalid("coordinates", position, ~np.isfinite(position), "it must be finite")

    reason = pd.Categorical([""] * len(points))  # every point is used
    points = add_track_ids(points, links, reason).drop(columns="reason")
    label = points["track_id"].to_numpy() + 1
    masks = np.zeros((int(frame.max()) + 1 if len(frame) else 0, *shape), np.int32)
    volumes = masks
    if len(axes) == 2:  # a single z slice
        volumes = masks[:, None]
        position, pixel_size = np.insert(position, 0, 0, axis=1), np.insert(pixel_size, 0, 1)
    rows_by_frame = pd.Series(frame).groupby(frame).indices
    for t in np.unique(frame):
        rows = rows_by_frame[t]
        _rasterize_spheres(volumes[t], position[rows], label[rows], radius, pixel_size)
    return MaskMovie(masks, points, links)


@compile_kernel()
def _rasterize_spheres(
    volume: np.ndarray, center: np.ndarray, label: np.ndarray, radius: float, spacing: np.ndarray
) -> None:
    """Write into `volume` the `label` of the nearest of the (N, 3) centres within `radius`."""
    shape = np.array(volume.shape, np.float64)
    min_squared_distance = np.full(volume.shape, np.inf)
    for i in range(len(center)):
        start = np.clip(np.floor((center[i] - radius) / spacing), 0, shape).astype(np.int64)
        stop = np.clip(np.ceil((center[i] + radius) / spacing) + 1, 0, shape).astype(np.int64)
        for z in range(start[0], stop[0]):
            for y in range(start[1], stop[1]):
                for x in range(start[2], stop[2]):
                    squared_distance = (
                        (z * spacing[0] - center[i, 0]) ** 2
                        + (y * spacing[1] - center[i, 1]) ** 2
                        + (x * spacing[2] - center[i, 2]) ** 2
                    )
                    is_nearest = squared_distance < min_squared_distance[z, y, x]
                    if is_nearest and squared_distance <= radius**2:
                        min_squared_distance[z, y, x] = squared_distance
                        volume[z, y, x] = label[i]
