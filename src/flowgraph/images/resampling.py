"""Resizing of 2D frames, and conversion of positions between the two sizes."""

from functools import lru_cache

import numpy as np
from scipy import sparse


class Resampler:
    """Bilinear resizing between two fixed shapes, with anti-aliasing when it downsamples.

    Integer positions are pixel centres, and the outer edges of the two images coincide.
    """

    def __init__(self, source_shape: tuple[int, ...], target_shape: tuple[int, ...]) -> None:
        self.source_shape, self.target_shape = source_shape, target_shape
        self._row_weights, self._column_weights = map(
            _build_triangle_filter, source_shape, target_shape, strict=True
        )

    def __call__(self, image: np.ndarray) -> np.ndarray:
        """Resize `image` from `source_shape` to `target_shape`."""
        return np.ascontiguousarray((self._column_weights @ (self._row_weights @ image).T).T)

    def to_target(self, position: np.ndarray) -> np.ndarray:
        """Convert (..., 2) positions from source pixels to target pixels."""
        return (position + 0.5) * np.divide(self.target_shape, self.source_shape) - 0.5

    def to_source(self, position: np.ndarray) -> np.ndarray:
        """Convert (..., 2) positions from target pixels to source pixels, clipped to the image."""
        converted = (position + 0.5) * np.divide(self.source_shape, self.target_shape) - 0.5
        return converted.clip(0, np.subtract(self.source_shape, 1))


@lru_cache(32)
def get_resampler(source_shape: tuple[int, ...], target_shape: tuple[int, ...]) -> Resampler:
    """Return a cached `Resampler`, so that all frames of a movie share its matrices."""
    return Resampler(source_shape, target_shape)


def _build_triangle_filter(source_size: int, target_size: int) -> sparse.csr_array:
    """Return the (target_size, source_size) matrix that resizes one axis, replicating its ends."""
    radius = max(source_size / target_size, 1)
    center = (np.arange(target_size)[:, None] + 0.5) * source_size / target_size - 0.5
    tap_offsets = np.arange(1, 2 * np.ceil(radius).astype(int) + 2)
    source_index = np.floor(center - radius).astype(int) + tap_offsets
    weight = np.maximum(1 - np.abs(source_index - center) / radius, 0)
    weight /= weight.sum(axis=1, keepdims=True)
    row, tap = np.nonzero(weight)
    column = source_index[row, tap].clip(0, source_size - 1)
    values = weight[row, tap].astype(np.float32)
    return sparse.csr_array((values, (row, column)), (target_size, source_size))
