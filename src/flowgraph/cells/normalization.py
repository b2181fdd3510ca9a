"""Normalisation of cell size and contrast, so that one set of weights serves every movie."""

import numpy as np
from scipy import ndimage

from flowgraph.images.noise import estimate_pixel_noise
from flowgraph.images.resampling import get_resampler

WORKING_DIAMETER_PIXELS = 10.0  # of a typical cell after resampling; defines the working pixel

BACKGROUND_BLOCK_PIXELS = 32  # working pixels; the background is smooth over 3 x 3 blocks
SAMPLES_PER_BLOCK_SIDE = 8  # a block's median is taken over a subsample, for speed
MIN_RELATIVE_STD = 1e-5  # of the largest pixel value: less variation is rounding error

COMPRESSION_KNEE_STDS = 0.3  # higher contrast is compressed, so that dim cells remain detectable
MIN_SIGNAL_STD_FRACTION = 0.5  # of the signal region's standard deviation: bounds the frame's
COMPRESSED_CELL_LEVEL = 2.5  # the typical magnitude of a cell after compression

SIGNAL_PATCH_PIXELS = 3  # working pixels per side that are averaged to test for signal
MIN_SIGNAL_PATCH_INPUT_PIXELS = 4  # per side, so that a few photons are not significant
SIGNAL_THRESHOLD_STDS = 5  # of the noise of a patch


def compute_working_shape(frame_shape: tuple[int, ...], diameter: float) -> tuple[int, ...]:
    """Return the shape in which cells of `diameter` pixels have the working diameter."""
    return tuple(max(round(size * WORKING_DIAMETER_PIXELS / diameter), 1) for size in frame_shape)


def normalize_contrast(image: np.ndarray) -> np.ndarray:
    """Map the background to 0 and cells to about ±1, for any illumination, gain and offset."""
    return compress_contrast(subtract_background(image))


def subtract_background(image: np.ndarray) -> np.ndarray:
    """Return `image` minus its background, or zeros if only rounding error remains."""
    residual = image - _estimate_background(image)
    if residual.std() > MIN_RELATIVE_STD * np.abs(image).max():
        return residual
    return np.zeros_like(residual)


def compress_contrast(residual: np.ndarray, is_signal: np.ndarray | None = None) -> np.ndarray:
    """Scale a background-subtracted image by its standard deviation, and apply arcsinh."""
    std = residual.std()
    if is_signal is not None and is_signal.any():  # a mostly empty frame must not amplify its noise
        std = max(std, MIN_SIGNAL_STD_FRACTION * residual[is_signal].std())
    return np.arcsinh(residual / (COMPRESSION_KNEE_STDS * std or 1)) / COMPRESSED_CELL_LEVEL


def find_signal_mask(residual: np.ndarray, input_image: np.ndarray) -> np.ndarray:
    """Return the pixels of `residual` near structure that pixel noise cannot explain.

    `residual` is `input_image` after resampling and background subtraction. Without this mask, the
    network would detect cells in the amplified noise of an empty frame.
    """
    noise_std = estimate_pixel_noise(input_image)
    patch_counts = np.minimum(
        np.divide(residual.shape, SIGNAL_PATCH_PIXELS),
        np.divide(input_image.shape, MIN_SIGNAL_PATCH_INPUT_PIXELS),
    )
    patch_grid_shape = tuple(np.ceil(patch_counts).astype(int).tolist())
    patch_means = get_resampler(residual.shape, patch_grid_shape)(residual)
    patch_means -= np.median(patch_means)  # the mean of skewed noise differs from its median
    # The resampler's triangle filter passes 2/3 of the noise that a box filter would.
    box_noise_gain = np.sqrt(patch_means.size / input_image.size)
    threshold = SIGNAL_THRESHOLD_STDS * noise_std * 2 / 3 * box_noise_gain
    is_signal = ndimage.binary_dilation(np.abs(patch_means) > threshold, np.ones((3, 3)))
    return get_resampler(patch_grid_shape, residual.shape)(is_signal.astype(np.float32)) > 0


def _estimate_background(image: np.ndarray) -> np.ndarray:
    """Return a fitted plane, plus the median-filtered deviation of the block medians from it."""
    block_counts = tuple(-(-size // BACKGROUND_BLOCK_PIXELS) for size in image.shape)
    sample_counts = [count * SAMPLES_PER_BLOCK_SIDE for count in block_counts]
    rows, columns = (
        ((np.arange(count) + 0.5) * size / count).astype(int)
        for size, count in zip(image.shape, sample_counts, strict=True)
    )
    samples = image[rows][:, columns].reshape(
        block_counts[0], SAMPLES_PER_BLOCK_SIDE, block_counts[1], SAMPLES_PER_BLOCK_SIDE
    )
    block_medians = np.median(samples, axis=(1, 3))
    # The plane is removed first, because filtering and resampling flatten a gradient at the border.
    slopes = [
        np.median(np.diff(block_medians, axis=axis)) * count if count > 1 else 0
        for axis, count in enumerate(block_counts)
    ]
    deviation = block_medians - _evaluate_plane(block_counts, slopes)
    deviation = ndimage.median_filter(deviation, 3, mode="nearest")
    upsampled = get_resampler(block_counts, image.shape)(deviation)
    return upsampled + _evaluate_plane(image.shape, slopes)


def _evaluate_plane(shape: tuple[int, ...], slopes: list[float]) -> np.ndarray:
    """Return an image that rises by `slopes` over its full height and width."""
    ramp_y, ramp_x = (
        (np.arange(size, dtype=np.float32) + 0.5) * (float(slope) / size)
        for size, slope in zip(shape, slopes, strict=True)
    )
    return ramp_y[:, None] + ramp_x
