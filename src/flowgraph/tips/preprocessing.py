"""The input of the tip detectors: a resampled frame, its signal mask, and normalised patches."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from flowgraph._utils.jit import compile_kernel
from flowgraph._utils.threads import split_evenly
from flowgraph.images.noise import estimate_pixel_noise
from flowgraph.images.normalization import normalize_range
from flowgraph.images.resampling import Resampler, get_resampler

PATCH_SIDE_PIXELS = 9  # as published
PATCH_FEATURE_COUNT = PATCH_SIDE_PIXELS**2
PATCH_BATCH_SIZE = 4096  # all patches of a large frame would exhaust the memory
SYMMETRY_COUNT = 8  # of a square

# The ridge filter is the difference of two box filters.
RIDGE_BOX_PIXELS = 3  # one filament width
BACKGROUND_BOX_PIXELS = 11
# Hysteresis thresholds on its response, in standard deviations of the noise.
LOW_THRESHOLD_STDS = 2.0
HIGH_THRESHOLD_STDS = 5.5

MIN_NOISE_STD = 0.004  # of the frame's range, so that quantisation errors are never signal
NOISE_BLOCK_PIXELS = 10
NOISE_QUANTILE = 0.05  # the blocks of lowest energy are assumed to be empty
NOISE_QUANTILE_RATIO = 0.7  # the RMS at that quantile over the standard deviation of pure noise
MAX_NOISE_SKEWNESS = 0.25  # noise is symmetric, so a more skewed response contains filaments
MIN_PEAK_TO_THRESHOLD_RATIO = 2.5  # then the maximum response exceeds the high threshold by this


class FrameView(NamedTuple):
    """One frame, resampled to a detector's `working_width`."""

    image: np.ndarray  # (Y, X) float32, from 0 to 1
    visible: np.ndarray  # (Y, X) bool: on or adjacent to a structure above the noise
    resampler: Resampler  # from the movie's frame to `image`


def preprocess_frame(frame: np.ndarray, zoom: float) -> FrameView:
    """Normalise `frame`, resize it by the factor `zoom`, and find its pixels with signal."""
    input_image = normalize_range(frame)
    working_shape = tuple(max(round(size * zoom), 1) for size in frame.shape)
    resampler = get_resampler(frame.shape, working_shape)
    image = resampler(input_image)
    background = ndimage.uniform_filter(image, BACKGROUND_BOX_PIXELS)
    response = ndimage.uniform_filter(image, RIDGE_BOX_PIXELS) - background

    pixel_noise_std = max(estimate_pixel_noise(input_image), MIN_NOISE_STD)
    noise_std = max(
        pixel_noise_std * _compute_noise_gain(resampler), _estimate_correlated_noise(response)
    )
    components, component_count = ndimage.label(response > LOW_THRESHOLD_STDS * noise_std)
    is_significant = np.zeros(component_count + 1, bool)
    is_significant[components[response > HIGH_THRESHOLD_STDS * noise_std]] = True
    return FrameView(image, _dilate_mask(is_significant[components]), resampler)


def extract_patches(image: np.ndarray, pixel: np.ndarray) -> np.ndarray:
    """Return the (N, 81) patches around (N, 2) pixels, as in equations 1 and 2 of the paper.

    Each is flattened in column-major order, and has mean 0 and standard deviation 1.
    """
    return np.concatenate([*iter_patch_batches(image, pixel)])


def iter_patch_batches(image: np.ndarray, pixel: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the result of `extract_patches` in batches, of which there is at least one."""
    padded = np.pad(image, PATCH_SIDE_PIXELS // 2, mode="edge")
    pixel = np.ascontiguousarray(pixel)
    for batch in split_evenly(len(pixel), PATCH_BATCH_SIZE):
        yield _extract_normalized_patches(padded, pixel[batch])


def augment_patches(patches: np.ndarray) -> np.ndarray:
    """Return (8 N, 81): four rotations of all N `patches`, then four of their mirror images."""
    squares = patches.reshape(-1, PATCH_SIDE_PIXELS, PATCH_SIDE_PIXELS)
    variants = [
        np.rot90(variant, quarter_turns, (1, 2))
        for variant in (squares, squares[:, ::-1])
        for quarter_turns in range(4)
    ]
    return np.reshape(variants, (-1, PATCH_FEATURE_COUNT))


@compile_kernel(nogil=True, fastmath=True)
def _extract_normalized_patches(padded: np.ndarray, top_left: np.ndarray) -> np.ndarray:
    patches = np.empty((len(top_left), PATCH_FEATURE_COUNT), np.float32)
    for index in range(len(top_left)):
        patch, total, sum_of_squares = patches[index], np.float32(0), np.float32(0)
        for row in range(PATCH_SIDE_PIXELS):
            image_row = padded[top_left[index, 0] + row, top_left[index, 1] :]
            for column in range(PATCH_SIDE_PIXELS):
                patch[column * PATCH_SIDE_PIXELS + row] = image_row[column]
                total += image_row[column]
        for k in range(PATCH_FEATURE_COUNT):
            patch[k] -= total / np.float32(PATCH_FEATURE_COUNT)
            sum_of_squares += patch[k] * patch[k]
        is_varying = sum_of_squares > 1e-10  # a constant patch becomes all zeros
        scale = np.float32(np.sqrt((PATCH_FEATURE_COUNT - 1) / sum_of_squares) if is_varying else 0)
        for k in range(PATCH_FEATURE_COUNT):
            patch[k] *= scale
    return patches


@lru_cache(32)
def _compute_noise_gain(resampler: Resampler) -> float:
    """Return the factor by which resampling and the ridge box filter scale white noise."""
    input_pixels_per_box = [
        RIDGE_BOX_PIXELS * max(source / target, 1 / RIDGE_BOX_PIXELS)
        for source, target in zip(resampler.source_shape, resampler.target_shape, strict=True)
    ]
    return float(np.prod([count**-0.5 for count in input_pixels_per_box]))


def _estimate_correlated_noise(response: np.ndarray) -> float:
    """Return the noise's standard deviation in the ridge `response`, from its emptiest blocks.

    In a smoothed movie, differences between adjacent pixels underestimate the noise. The result is
    0 if there are too few blocks.
    """
    side = NOISE_BLOCK_PIXELS
    rows, columns = (size // side for size in response.shape)
    if rows * columns * NOISE_QUANTILE < 1:
        return 0.0
    blocks = response[: rows * side, : columns * side].reshape(rows, side, columns, side)
    block_energy = np.einsum("iyjx,iyjx->ij", blocks, blocks)
    noise_std = np.sqrt(np.quantile(block_energy, NOISE_QUANTILE)) / side / NOISE_QUANTILE_RATIO
    if np.mean(response * response * response) > MAX_NOISE_SKEWNESS * response.std() ** 3:
        # Filaments may fill every block, and must not then be rejected as noise.
        max_noise_std = response.max() / (MIN_PEAK_TO_THRESHOLD_RATIO * HIGH_THRESHOLD_STDS)
        noise_std = min(noise_std, max_noise_std)
    return float(noise_std)


def _dilate_mask(mask: np.ndarray) -> np.ndarray:
    """Dilate with a 3 x 3 square. Shifted slices are much faster than `binary_dilation`."""
    padded = np.pad(mask, 1)
    vertical = padded[:-2] | padded[1:-1] | padded[2:]
    return vertical[:, :-2] | vertical[:, 1:-1] | vertical[:, 2:]
