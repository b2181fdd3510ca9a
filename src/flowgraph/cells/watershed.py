"""Label images of tracked cells, by a seeded watershed of the foreground."""

from typing import Any

import numpy as np
import pandas as pd
from skimage.segmentation import watershed

from flowgraph._utils.threads import map_in_threads
from flowgraph.cells.detection import CellDetector
from flowgraph.cells.foreground import FOREGROUND_THRESHOLD, ForegroundMaps
from flowgraph.cells.preprocessing import FrameWindow
from flowgraph.images.movie import prepare_label_output
from flowgraph.images.resampling import get_resampler
from flowgraph.tables.schema import UNUSED


def render_cell_labels(detector: CellDetector, points: pd.DataFrame, out: Any) -> Any:
    """Return `out`, or a new array if it is None, with `track_id` + 1 on each tracked cell."""
    movie_shape = detector.frames.images.shape
    points = points[points["track_id"] != UNUSED]
    rows_by_frame = points.groupby("frame").indices
    position, label = points[["y", "x"]].to_numpy(), points["track_id"].to_numpy() + 1
    out = prepare_label_output(out, movie_shape, label.max(initial=0))

    def render_frame(window: FrameWindow) -> np.ndarray:
        rows = rows_by_frame.get(window.frame, [])
        seeds = _place_seeds(movie_shape[1:], position[rows], label[rows])
        return _segment_foreground(detector.model.compute_foreground(window), seeds)

    for t, label_image in enumerate(map_in_threads(render_frame, detector.frames)):
        out[t] = label_image
    return out


def _place_seeds(shape: tuple[int, ...], position: np.ndarray, label: np.ndarray) -> np.ndarray:
    """Return an image with each `label` on one pixel, at its (N, 2) `position` if that is free."""
    seeds = np.zeros(shape, np.int32)
    flat_index = np.ravel_multi_index(np.round(position).astype(int).T, shape, "clip")
    # A seed on an occupied pixel moves to the next one, so that no label is overwritten.
    while len(label) <= seeds.size and (is_duplicate := pd.Index(flat_index).duplicated()).any():
        flat_index = (flat_index + is_duplicate) % seeds.size
    seeds.flat[flat_index] = label
    return seeds


def _segment_foreground(maps: ForegroundMaps, seeds: np.ndarray) -> np.ndarray:
    """Divide the foreground among `seeds`, at the resolution of the input images."""
    resampler = get_resampler(maps.cell_probability.shape, seeds.shape)
    is_foreground = (resampler(maps.cell_probability) > FOREGROUND_THRESHOLD) | (seeds > 0)
    return watershed(-resampler(maps.center_heatmap), seeds, mask=is_foreground)
