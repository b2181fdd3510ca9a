"""The baseline of Massoudi et al.: mitosis detection by the classifier alone, without tracking."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
import pandas as pd
from scipy import ndimage

from flowgraph._utils.threads import map_in_threads
from flowgraph.cells.detection import CellDetector
from flowgraph.cells.foreground import FOREGROUND_THRESHOLD
from flowgraph.cells.hog import WINDOW_SIDE_PIXELS
from flowgraph.cells.preprocessing import FrameWindow

COLUMNS = ["threshold", "frame", "y", "x"]


class HasCellDetector(Protocol):
    """A `CellProvider`, or a wrapper that forwards its attributes."""

    @property
    def detector(self) -> CellDetector: ...


def mitosis_responses(
    provider: HasCellDetector,
    thresholds: Sequence[float],
    least_pixels: int = WINDOW_SIDE_PIXELS // 2,
) -> pd.DataFrame:
    """Classify every foreground pixel, and find the connected components above each threshold.

    Parameters
    ----------
    provider
        A `CellProvider`, such as `tracks.provider`. Its movie and classifiers are used.
    thresholds
        Log-odds of the mitosis classifier.
    least_pixels
        The minimum area of a component, in pixels of a frame that is resampled to a cell diameter
        of 10. The default is the published one: half the side of the classifier's window.

    Returns
    -------
    pandas.DataFrame
        A row for each component: `threshold`, `frame`, and the centroid `y`, `x` in pixels of the
        movie. `fg.metrics.score_responses` scores it.

    Examples
    --------
    >>> import flowgraph as fg
    >>> movie = fg.simulate.cell_movie(3, (96, 96), cells=4)
    >>> responses = fg.cells.mitosis_responses(fg.CellProvider(movie.images, 20), [-2, 0])
    >>> responses.columns.tolist()
    ['threshold', 'frame', 'y', 'x']
    """
    detector = getattr(provider, "detector", None)
    if not isinstance(detector, CellDetector):
        type_name = type(provider).__name__
        raise TypeError(
            f"provider must be a CellProvider, such as tracks.provider, not {type_name}"
        )
    frames, model = detector.frames, detector.model
    no_rows = np.empty((0, len(COLUMNS)))

    def find_responses(window: FrameWindow) -> np.ndarray:
        is_cell = model.compute_foreground(window).cell_probability > FOREGROUND_THRESHOLD
        pixel = np.argwhere(is_cell)
        log_odds = np.full(is_cell.shape, -np.inf)
        log_odds[is_cell] = model.mitosis_classifier.log_odds(window.image, pixel)
        rows = [no_rows]
        for threshold in thresholds:
            components, _ = ndimage.label(is_cell & (log_odds >= threshold))
            label = components[is_cell]
            area = np.bincount(label)[1:]
            centroid = np.transpose([np.bincount(label, axis)[1:] / area for axis in pixel.T])
            y, x = frames.resampler.to_source(centroid[area >= least_pixels]).T
            rows.append(np.column_stack(np.broadcast_arrays(threshold, window.frame, y, x)))
        return np.concatenate(rows)

    rows = np.concatenate([no_rows, *map_in_threads(find_responses, frames)])
    return pd.DataFrame(rows, columns=COLUMNS).astype({"frame": int})
