"""Replace the labels of tracked masks by their track ids, and divide shared masks."""

import math
from typing import Any

import numpy as np
import pandas as pd

from flowgraph._utils.indexing import find_sorted_indices, is_duplicated
from flowgraph._utils.progress import show_progress
from flowgraph._utils.threads import CHUNK_SIZE, map_buffered
from flowgraph._utils.validation import raise_if_invalid
from flowgraph.images.movie import prepare_label_output
from flowgraph.segmentation.label_movie import LabelMovies, encode_label_frame
from flowgraph.segmentation.run_length import Runs, render_runs
from flowgraph.tables.schema import get_axes
from flowgraph.units import Calibration


def relabel_movie(labels: LabelMovies, points: pd.DataFrame, out: Any = None) -> Any:
    """Return `out`, or a new array, with `track_id` + 1 on the mask of each row of `points`.

    A mask that several tracked rows name is divided among them by distance, with the spacing of
    `points.attrs["calibration"]`. `build_mask_table` makes such a table.
    """
    spacing = points.attrs.get("calibration", Calibration()).get_spacing(len(labels.shape) - 1)
    if "label" not in points:
        raise ValueError("these tracks have no column 'label', which identifies each point's mask")
    if points["label"].hasnans:
        points = points[points["label"].notna()]  # interpolated points have no mask
    frame, label, track_id = (
        points[column].to_numpy(np.int64) for column in ("frame", "label", "track_id")
    )
    position = points[get_axes(points)].to_numpy(float)
    frame_count, segmentation_count = labels.shape[0], len(labels.movies)
    is_invalid = (frame < 0) | (frame >= frame_count)
    raise_if_invalid("frame", frame, is_invalid, f"labels has {frame_count} frames")
    renders_in_place = out is None  # a user's `out` may be on disk, or hold other values
    out = prepare_label_output(out, labels.shape, track_id.max(initial=0) + 1)

    # Group the rows by frame and segmentation.
    group = frame * segmentation_count + _get_segmentation_indices(labels, points)
    order = np.argsort(group, kind="stable")
    boundaries = np.searchsorted(group[order], np.arange(1, frame_count * segmentation_count))
    rows_by_group = np.split(order, boundaries)

    def render_frame(t: int) -> np.ndarray:
        image = out[t] if renders_in_place else np.zeros(labels.shape[1:], np.int32)
        for index in reversed(range(segmentation_count)):  # the first overwrites the others
            rows = rows_by_group[t * segmentation_count + index]
            runs, label_indices = _find_masks(labels, index, t, label[rows])
            is_tracked = track_id[rows] >= 0
            rows, label_indices = rows[is_tracked], label_indices[is_tracked]
            values = np.zeros(len(runs.labels), np.int32)
            values[label_indices] = track_id[rows] + 1
            render_runs(runs, values, image)
            if (is_shared := is_duplicated(label_indices)).any():
                rows, label_indices = rows[is_shared], label_indices[is_shared]
                pixels, cells = _divide_masks(
                    runs, image.shape, label_indices, position[rows], spacing
                )
                image.reshape(-1)[pixels] = track_id[rows[cells]] + 1
        return image

    map_frames = map_buffered if math.prod(labels.shape[1:]) > CHUNK_SIZE else map
    images = map_frames(render_frame, range(frame_count))
    for t, image in enumerate(show_progress(images, "Relabeling", frame_count, "frames")):
        if not renders_in_place:
            out[t] = image
    return out


def _find_masks(
    labels: LabelMovies, segmentation_index: int, t: int, old_labels: np.ndarray
) -> tuple[Runs, np.ndarray]:
    """Encode frame `t` of a segmentation. Also return the index of each of `old_labels` in it."""
    movie = labels.movies[segmentation_index]
    name = f"{movie.name}[{t}]"
    runs = encode_label_frame(movie[t], labels.is_binary[segmentation_index], name)
    label_indices = find_sorted_indices(runs.labels, old_labels)
    if (label_indices < 0).any():
        raise ValueError(
            f"{name} has no label {old_labels[label_indices.argmin()]}: "
            "these are not the masks that were tracked"
        )
    return runs, label_indices


def _divide_masks(
    runs: Runs,
    shape: tuple[int, ...],
    label_indices: np.ndarray,
    centers: np.ndarray,
    spacing: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Assign the pixels of shared masks to C cells, with (C,) masks and (C, D) `centers`.

    Returns the flat index of each pixel, and the index of the nearest cell of its mask.
    """
    is_shared = np.isin(runs.label_index, label_indices)
    start, length = runs.start[is_shared], (runs.stop - runs.start)[is_shared]
    pixels = np.arange(length.sum()) + np.repeat(start - (length.cumsum() - length), length)
    pixel_masks = np.repeat(runs.label_index[is_shared], length)
    coordinates = np.unravel_index(pixels, shape)

    def compute_squared_distance(cells: np.ndarray | int) -> np.ndarray:
        axes = zip(coordinates, centers.T, spacing, strict=True)
        return np.sum([((x - center[cells]) * size) ** 2 for x, center, size in axes], axis=0)

    # Iteration k compares every pixel with cell k of its mask, or with its last cell.
    order = np.argsort(label_indices, kind="stable")
    cell_counts = np.bincount(label_indices)
    first_cell, last_offset = (
        (cell_counts.cumsum() - cell_counts)[pixel_masks],
        cell_counts[pixel_masks] - 1,
    )
    nearest, min_distance = np.zeros(len(pixels), np.intp), np.full(len(pixels), np.inf)
    for offset in range(cell_counts.max()):
        cells = order[first_cell + np.minimum(offset, last_offset)]
        distance = compute_squared_distance(cells)
        is_nearer = distance < min_distance
        nearest[is_nearer], min_distance[is_nearer] = cells[is_nearer], distance[is_nearer]

    # The Challenge's format needs a pixel for each cell, even if its centre is nearest to none.
    for cell in np.flatnonzero(np.bincount(nearest, minlength=len(centers)) == 0).tolist():
        is_spare = (pixel_masks == label_indices[cell]) & is_duplicated(nearest)
        if is_spare.any():
            nearest[np.where(is_spare, compute_squared_distance(cell), np.inf).argmin()] = cell
    return pixels, nearest


def _get_segmentation_indices(labels: LabelMovies, points: pd.DataFrame) -> np.ndarray:
    """Return the index in `labels.movies` of each point's segmentation."""
    has_names = "segmentation" in points
    if not labels.names and (not has_names or points["segmentation"].nunique() < 2):
        return np.zeros(len(points), int)
    if not has_names:
        raise ValueError("labels must be one movie, as it was for tracking")
    names = pd.Index(points["segmentation"].astype(str))
    if not names.isin(labels.names).all():
        raise ValueError(f"labels must be a dict of {sorted(set(names))}, as it was for tracking")
    return pd.Index(labels.names).get_indexer(names)
