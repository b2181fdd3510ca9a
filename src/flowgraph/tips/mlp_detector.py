"""The default tip detector: a cascade of two multilayer perceptrons on normalised patches.

Both regress a heatmap that is 1 at a tip, and falls as a Gaussian of the distance from it. The
small first stage runs on every pixel with signal, and the second on the few that pass the first.
`training/tips.py` trains both on simulation. All lengths are in pixels of the resampled frame.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import logit

from flowgraph.io.weights import load_weights
from flowgraph.tips.preprocessing import (
    PATCH_FEATURE_COUNT,
    FrameView,
    extract_patches,
    iter_patch_batches,
)

type Layers = Sequence[np.ndarray]  # each (inputs + 1, outputs); the last row is the bias

WEIGHTS_PATH = Path(__file__).parent / "weights" / "network.h5"
FILE_KIND = "tip network"
# In the weights file, layer k of a stage is named "{key}_{k}".
FIRST_STAGE_KEY = "screen"
SECOND_STAGE_KEY = "judge"
HIDDEN_LAYER_SIZES = {FIRST_STAGE_KEY: (32, 16), SECOND_STAGE_KEY: (192, 96, 48)}

HEATMAP_SIGMA_PIXELS = 0.8  # of the Gaussian that the networks were trained to predict
FIRST_STAGE_THRESHOLD = 0.015  # the heatmap value above which a pixel reaches the second stage
MIN_PEAK_PROBABILITY = 0.1  # weaker peaks are dropped
MAX_PEAK_PROBABILITY = 0.98  # keeps the log-odds finite

# A peak is measured in a square window, whose pixels are flattened in row-major order.
WINDOW_RADIUS_PIXELS = 2
WINDOW_SHAPE = (2 * WINDOW_RADIUS_PIXELS + 1,) * 2
WINDOW_OFFSETS = np.argwhere(np.ones(WINDOW_SHAPE)) - WINDOW_RADIUS_PIXELS
SQUARED_DISTANCES = (WINDOW_OFFSETS**2).sum(axis=1)
SMOOTHING_KERNEL = np.exp(-SQUARED_DISTANCES / 2)  # applied before the search for local maxima
SUPPRESSION_FOOTPRINT = SQUARED_DISTANCES <= WINDOW_RADIUS_PIXELS**2
INTEGRATION_SIGMA_PIXELS = 2  # covers a peak, but gives little weight to its neighbours
INTEGRATION_KERNEL = np.exp(-SQUARED_DISTANCES / (2 * INTEGRATION_SIGMA_PIXELS**2))
IDEAL_PEAK_MASS = np.exp(-SQUARED_DISTANCES / (2 * HEATMAP_SIGMA_PIXELS**2)) @ INTEGRATION_KERNEL
# The integration kernel biases a centroid towards the window's centre by this factor.
CENTROID_BIAS_FACTOR = 1 + HEATMAP_SIGMA_PIXELS**2 / INTEGRATION_SIGMA_PIXELS**2


@dataclass(frozen=True, eq=False, repr=False)
class TipNetwork:
    """The two stages, and the filament width in pixels that they were trained at."""

    first_stage: Layers
    second_stage: Layers
    working_width: float = 2.7

    def find(self, view: FrameView) -> tuple[np.ndarray, np.ndarray]:
        """Return the (N, 2) sub-pixel positions and (N,) log-odds of the tips."""
        pixel = select_candidate_pixels(self.first_stage, view)
        heatmap_values = predict_heatmap(self.second_stage, extract_patches(view.image, pixel))
        return _find_peaks(pixel, heatmap_values, view.image.shape)


@cache
def load_default_network() -> TipNetwork:
    """Return the shipped detector."""
    shapes = {}
    for stage, hidden_sizes in HIDDEN_LAYER_SIZES.items():
        for index, (inputs, outputs) in enumerate(
            pairwise([PATCH_FEATURE_COUNT, *hidden_sizes, 1])
        ):
            shapes[f"{stage}_{index}"] = inputs + 1, outputs
    arrays = load_weights(WEIGHTS_PATH, FILE_KIND, shapes)
    return TipNetwork(
        first_stage=[arrays[name] for name in shapes if name.startswith(FIRST_STAGE_KEY)],
        second_stage=[arrays[name] for name in shapes if name.startswith(SECOND_STAGE_KEY)],
    )


def select_candidate_pixels(first_stage: Layers, view: FrameView) -> np.ndarray:
    """Return the (N, 2) pixels with signal that pass the first stage."""
    pixel = np.argwhere(view.visible)
    is_candidate = [
        predict_heatmap(first_stage, patches) > FIRST_STAGE_THRESHOLD
        for patches in iter_patch_batches(view.image, pixel)
    ]
    return pixel[np.concatenate(is_candidate)]


def predict_heatmap(layers: Layers, patches: np.ndarray) -> np.ndarray:
    """Return the (N,) heatmap values, from 0 to 1, at the centres of the (N, 81) `patches`."""
    *hidden_layers, output_layer = layers
    activation = patches
    for layer in hidden_layers:
        activation = activation @ layer[:-1]
        np.maximum(activation + layer[-1], 0, out=activation)
    log_heatmap = activation @ output_layer[:-1, 0] + output_layer[-1]
    return np.exp(np.minimum(log_heatmap, 0))


def _find_peaks(
    pixel: np.ndarray, heatmap_values: np.ndarray, shape: tuple[int, ...]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the centroid and log-odds of each peak of a heatmap that is 0 except at `pixel`.

    A peak's probability is its mass over that of an ideal peak.
    """

    def extract_windows(values: np.ndarray) -> np.ndarray:
        padded = np.zeros(np.add(shape, 2 * WINDOW_RADIUS_PIXELS), np.float32)
        padded[*(pixel + WINDOW_RADIUS_PIXELS).T] = values
        return sliding_window_view(padded, WINDOW_SHAPE)[*pixel.T].reshape(-1, len(WINDOW_OFFSETS))

    windows = extract_windows(heatmap_values)
    smoothed_windows = extract_windows(windows @ SMOOTHING_KERNEL)
    center_index = len(WINDOW_OFFSETS) // 2
    is_peak = np.where(SUPPRESSION_FOOTPRINT, smoothed_windows, 0).argmax(axis=1) == center_index
    weights = windows[is_peak] * INTEGRATION_KERNEL
    mass = weights.sum(axis=1)
    keep_mask = mass > MIN_PEAK_PROBABILITY * IDEAL_PEAK_MASS
    peak_pixel, weights, mass = pixel[is_peak][keep_mask], weights[keep_mask], mass[keep_mask]
    shift = CENTROID_BIAS_FACTOR * weights @ WINDOW_OFFSETS / mass[:, None]
    return peak_pixel + shift, logit(np.minimum(mass / IDEAL_PEAK_MASS, MAX_PEAK_PROBABILITY))
