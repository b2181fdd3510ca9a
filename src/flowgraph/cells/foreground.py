"""The foreground maps of one frame, from the default network or from a user's mask."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.special import expit

from flowgraph.cells import convnet
from flowgraph.cells.normalization import normalize_contrast
from flowgraph.cells.preprocessing import FrameWindow

FOREGROUND_THRESHOLD = 0.5  # a pixel with a higher probability is foreground
NEUTRAL_DIVISION_LOGIT = -3.0  # the network's output that is no evidence for or against a division
# The centre heatmap of a label image has a cone at each centroid.
CONE_HEIGHT = 0.95
CONE_SLOPE_PER_PIXEL = 0.3
CONE_SIDE_PIXELS = 7
MIN_CONFIDENT_AREA_PIXELS = 12  # a seventh of a typical cell; smaller labels get lower cones


class ForegroundMaps(NamedTuple):
    """(Y, X) maps in working pixels. With a mask, the two log-odds are 0."""

    cell_probability: np.ndarray
    center_heatmap: np.ndarray  # near 1 at a cell's centre, and about 0.1 at its boundary
    log2_scale: np.ndarray  # log2 of the cells' diameter over the working diameter
    mother_log_odds: np.ndarray  # that the cell is in its last frame before a division
    newborn_log_odds: np.ndarray  # that the cell is in its first frame after a division


def compute_foreground(window: FrameWindow) -> ForegroundMaps:
    """Return the maps of `window`: from its mask if it has one, else from its images."""
    if (mask := window.mask) is not None:
        if mask.centroid is None or mask.area is None:
            return _convert_probability(mask.probability)
        return _convert_labels(mask.probability, mask.centroid, mask.area)
    output = convnet.predict_maps(window.stack)
    return ForegroundMaps(
        cell_probability=expit(output.cell_logit) * window.is_signal,
        center_heatmap=expit(output.center_logit) * window.is_signal,
        log2_scale=output.log2_scale,
        mother_log_odds=output.mother_logit - NEUTRAL_DIVISION_LOGIT,
        newborn_log_odds=output.newborn_logit - NEUTRAL_DIVISION_LOGIT,
    )


def _convert_probability(probability: np.ndarray) -> ForegroundMaps:
    """Run the network on the mask as if it were an image, which separates touching cells."""
    stack = np.dstack([normalize_contrast(probability)] * convnet.INPUT_FRAMES)
    output = convnet.predict_maps(stack)
    heatmap = expit(output.center_logit) * np.minimum(probability / FOREGROUND_THRESHOLD, 1)
    zeros = np.zeros_like(probability)
    return ForegroundMaps(probability, heatmap, output.log2_scale, zeros, zeros)


def _convert_labels(
    probability: np.ndarray, centroid: np.ndarray, area: np.ndarray
) -> ForegroundMaps:
    """Give each label one peak in the centre heatmap."""
    # Peaks on the outermost pixels would be discarded, so they are moved inwards.
    max_index = np.maximum(np.subtract(probability.shape, 2), 0)
    pixel = np.round(centroid).astype(int).clip(1, max_index)
    apexes = np.zeros_like(probability)
    height = CONE_HEIGHT * np.minimum(area / MIN_CONFIDENT_AREA_PIXELS, 1)
    np.maximum.at(apexes, tuple(pixel.T), height)
    offset = np.indices((CONE_SIDE_PIXELS, CONE_SIDE_PIXELS)) - CONE_SIDE_PIXELS // 2
    cones = ndimage.grey_dilation(apexes, structure=-CONE_SLOPE_PER_PIXEL * np.hypot(*offset))
    zeros = np.zeros_like(probability)
    return ForegroundMaps(probability, np.maximum(cones, 0), zeros, zeros, zeros)
