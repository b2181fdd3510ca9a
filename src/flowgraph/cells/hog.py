"""Histograms of oriented gradients (HOG), computed only for windows around given points.

Orientations are signed (0 to 360 degrees), so that a bright disc differs from a dark one. To avoid
confusion with biological cells, the cells of the HOG literature are called tiles.
"""

import numpy as np

from flowgraph._utils.jit import compile_kernel

ORIENTATION_COUNT = 8
TILE_SIDE_PIXELS = 4
WINDOW_SIDE_TILES = 4
WINDOW_SIDE_PIXELS = TILE_SIDE_PIXELS * WINDOW_SIDE_TILES  # covers a rounded cell and its halo
BLOCKS_PER_SIDE = WINDOW_SIDE_TILES - 1  # blocks are 2 x 2 tiles, and overlap by one tile
BLOCK_FEATURE_COUNT = 4 * ORIENTATION_COUNT
HOG_FEATURE_COUNT = BLOCKS_PER_SIDE**2 * BLOCK_FEATURE_COUNT
L2_HYS_CLIP = 0.2  # the standard value
L2_HYS_EPSILON = 1e-5  # avoids division by zero in constant blocks


def compute_hog_features(image: np.ndarray, position: np.ndarray) -> np.ndarray:
    """Return the (N, HOG_FEATURE_COUNT) descriptors of windows centred on (N, 2) positions."""
    padded = np.pad(image.astype(np.float32), WINDOW_SIDE_PIXELS // 2, mode="edge")
    top_left = np.floor(position).astype(np.int64).clip(-1, np.subtract(image.shape, 1)) + 1
    return _compute_descriptors(padded, top_left)


@compile_kernel(nogil=True)
def _compute_descriptors(image: np.ndarray, top_left: np.ndarray) -> np.ndarray:
    features = np.empty((len(top_left), HOG_FEATURE_COUNT), np.float32)
    histograms = np.empty((WINDOW_SIDE_TILES, WINDOW_SIDE_TILES, ORIENTATION_COUNT))
    last = WINDOW_SIDE_PIXELS - 1
    for window in range(len(top_left)):
        top, left = top_left[window, 0], top_left[window, 1]
        histograms[:] = 0
        for row in range(WINDOW_SIDE_PIXELS):
            for column in range(WINDOW_SIDE_PIXELS):
                y, x = top + row, left + column
                gradient_y = image[y + 1, x] - image[y - 1, x] if 0 < row < last else 0.0
                gradient_x = image[y, x + 1] - image[y, x - 1] if 0 < column < last else 0.0
                angle = np.arctan2(gradient_y, gradient_x)
                orientation = round(angle / (2 * np.pi) * ORIENTATION_COUNT) % ORIENTATION_COUNT
                weight = np.hypot(gradient_y, gradient_x) / TILE_SIDE_PIXELS**2
                tile_row, tile_column = row // TILE_SIDE_PIXELS, column // TILE_SIDE_PIXELS
                histograms[tile_row, tile_column, orientation] += weight
        _normalize_blocks(histograms, features[window])
    return features


@compile_kernel()
def _normalize_blocks(histograms: np.ndarray, out: np.ndarray) -> None:
    """Write each block to `out` after L2-Hys: L2 normalisation, clipping and renormalisation."""
    for block_index in range(BLOCKS_PER_SIDE**2):
        top, left = divmod(block_index, BLOCKS_PER_SIDE)
        block = out[block_index * BLOCK_FEATURE_COUNT : (block_index + 1) * BLOCK_FEATURE_COUNT]
        for k in range(BLOCK_FEATURE_COUNT):
            tile, orientation = divmod(k, ORIENTATION_COUNT)
            block[k] = histograms[top + tile // 2, left + tile % 2, orientation]
        for max_value in L2_HYS_CLIP, 1.0:
            squared_norm = L2_HYS_EPSILON**2
            for value in block:
                squared_norm += value**2
            for k in range(BLOCK_FEATURE_COUNT):
                block[k] = min(block[k] / np.sqrt(squared_norm), max_value)
