"""The default foreground model: a small convolutional network, trained only on simulation.

Its input is a frame and its two neighbours, resampled and normalised as in `CellFrames`. The layers
run as NumPy matrix products. `training/foreground.py` trains the same architecture in PyTorch.
"""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from flowgraph.io.weights import load_weights


class NetworkOutput(NamedTuple):
    """A (Y, X) map for each output channel, in the order of the channels."""

    cell_logit: np.ndarray  # the pixel lies in a cell
    center_logit: np.ndarray  # it lies at a cell's centre
    log2_scale: np.ndarray  # log2 of the cells' diameter over the working diameter
    mother_logit: np.ndarray  # the cell is in its last frame before a division
    newborn_logit: np.ndarray  # the cell is in its first frame after a division


class LayerShape(NamedTuple):
    kernel_size: int
    input_channels: int
    output_channels: int


WEIGHTS_PATH = Path(__file__).parent / "weights" / "foreground.h5"
FILE_KIND = "foreground network"
INPUT_FRAMES = 3
FINE_CHANNELS = 24  # at half resolution
COARSE_CHANNELS = 48  # at quarter resolution
# The keys are those of the weights file. A factor of 4 is the 2 x 2 block of `_space_to_depth`.
LAYER_SHAPES = {
    "fine_1": LayerShape(3, 4 * INPUT_FRAMES, FINE_CHANNELS),
    "fine_2": LayerShape(3, FINE_CHANNELS, FINE_CHANNELS),
    "down": LayerShape(1, 4 * FINE_CHANNELS, COARSE_CHANNELS),
    "coarse_1": LayerShape(3, COARSE_CHANNELS, COARSE_CHANNELS),
    "coarse_2": LayerShape(3, COARSE_CHANNELS, COARSE_CHANNELS),
    "coarse_3": LayerShape(3, COARSE_CHANNELS, COARSE_CHANNELS),
    "up": LayerShape(1, COARSE_CHANNELS, 4 * FINE_CHANNELS),
    "fine_3": LayerShape(3, FINE_CHANNELS, FINE_CHANNELS),
    "out": LayerShape(1, FINE_CHANNELS, 4 * len(NetworkOutput._fields)),
}
STRIP_PIXELS = 1024  # per matrix product, so that the copied patches stay in the CPU cache


def predict_maps(frames: np.ndarray) -> NetworkOutput:
    """Run the network on (Y, X, 3) `frames`: the previous, current and next frame."""
    height, width, _ = frames.shape
    # The resolution is halved twice, so both sizes must be multiples of 4.
    padded = np.pad(frames, [(0, -height % 4), (0, -width % 4), (0, 0)], mode="symmetric")
    fine = _apply_layer("fine_2", _apply_layer("fine_1", _space_to_depth(padded)))
    coarse = _apply_layer("down", _space_to_depth(fine))
    for name in "coarse_1", "coarse_2", "coarse_3":
        coarse += _apply_layer(name, coarse)
    fine += _depth_to_space(_apply_layer("up", coarse))
    maps = _depth_to_space(_apply_layer("out", _apply_layer("fine_3", fine)))[:height, :width]
    return NetworkOutput(*np.moveaxis(maps, 2, 0))


@cache
def _load_layer_weights() -> dict[str, np.ndarray]:
    """Return each layer's matrix: a row for each (y, x, channel) of a patch, then the bias."""
    shapes = {
        name: (layer.kernel_size**2 * layer.input_channels + 1, layer.output_channels)
        for name, layer in LAYER_SHAPES.items()
    }
    return load_weights(WEIGHTS_PATH, FILE_KIND, shapes)


def _apply_layer(name: str, features: np.ndarray) -> np.ndarray:
    """Convolve with zero padding, add the bias and, except in the last layer, apply a ReLU."""
    kernel_size, input_channels, output_channels = LAYER_SHAPES[name]
    height, width, _ = features.shape
    weights = _load_layer_weights()[name]
    kernel, bias = weights[:-1], weights[-1]
    if margin := kernel_size // 2:
        features = np.pad(features, [(margin, margin), (margin, margin), (0, 0)])
    patches = sliding_window_view(features, (kernel_size, kernel_size, input_channels))
    output = np.empty((height, width, output_channels), np.float32)
    strip_height = max(STRIP_PIXELS // width, 1)
    for top in range(0, height, strip_height):
        rows = slice(top, top + strip_height)
        strip = output[rows].reshape(-1, output_channels)
        np.matmul(patches[rows].reshape(len(strip), -1), kernel, out=strip)
        strip += bias
        if name != "out":
            np.maximum(strip, 0, out=strip)
    return output


def _space_to_depth(features: np.ndarray) -> np.ndarray:
    """Halve the resolution by concatenating the channels of each 2 x 2 block."""
    height, width, channels = features.shape
    blocks = features.reshape(height // 2, 2, width // 2, 2 * channels).swapaxes(1, 2)
    return blocks.reshape(height // 2, width // 2, 4 * channels)


def _depth_to_space(features: np.ndarray) -> np.ndarray:
    """Invert `_space_to_depth`."""
    height, width, channels = features.shape
    blocks = features.reshape(height, width, 2, channels // 2).swapaxes(1, 2)
    return blocks.reshape(2 * height, 2 * width, channels // 4)
