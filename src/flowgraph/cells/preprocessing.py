"""Resampled, normalised frames: the input of the foreground models and of the classifiers."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from flowgraph.cells.masks import Mask, read_mask
from flowgraph.cells.normalization import (
    compress_contrast,
    compute_working_shape,
    find_signal_mask,
    subtract_background,
)
from flowgraph.images.movie import Movie
from flowgraph.images.normalization import normalize_range
from flowgraph.images.resampling import get_resampler


class FrameWindow(NamedTuple):
    """One frame with its temporal neighbours, in working pixels."""

    frame: int
    stack: np.ndarray  # (Y, X, 3): frames t - 1, t and t + 1, clamped to the movie
    is_signal: np.ndarray  # (Y, X): where frame t has structure above the noise
    mask: Mask | None  # the user's foreground for frame t

    @property
    def image(self) -> np.ndarray:
        """Frame t, (Y, X)."""
        return self.stack[..., 1]


class _NormalizedFrame(NamedTuple):
    image: np.ndarray
    is_signal: np.ndarray


class CellFrames:
    """A lazy sequence of `FrameWindow`, for a movie whose cells are `diameter` pixels across."""

    def __init__(self, images: Movie, diameter: float, masks: Movie | None = None) -> None:
        self.images, self.diameter, self.masks = images, diameter, masks
        frame_shape = images.shape[1:]
        self.resampler = get_resampler(frame_shape, compute_working_shape(frame_shape, diameter))

    def __iter__(self) -> Iterator[FrameWindow]:
        return self.iter_windows(range(len(self.images)))

    def __getitem__(self, t: int) -> FrameWindow:
        return next(self.iter_windows(range(t, t + 1)))

    def iter_windows(self, frames: range) -> Iterator[FrameWindow]:
        """Yield a window for each of `frames`. Each image is read and normalised once."""
        normalize_frame = lru_cache(3)(self._normalize_frame)
        for t in frames:
            indices = np.clip([t - 1, t, t + 1], 0, len(self.images) - 1).tolist()
            previous, current, following = map(normalize_frame, indices)
            stack = np.dstack([previous.image, current.image, following.image])
            mask = None if self.masks is None else self._resample_mask(read_mask(self.masks, t))
            yield FrameWindow(t, stack, current.is_signal, mask)

    def _normalize_frame(self, t: int) -> _NormalizedFrame:
        input_image = normalize_range(self.images[t])
        residual = subtract_background(self.resampler(input_image))
        is_signal = find_signal_mask(residual, input_image)
        return _NormalizedFrame(compress_contrast(residual, is_signal), is_signal)

    def _resample_mask(self, mask: Mask) -> Mask:
        probability = self.resampler(mask.probability)
        if mask.centroid is None or mask.area is None:
            return Mask(probability)
        area_ratio = probability.size / mask.probability.size
        return Mask(probability, self.resampler.to_target(mask.centroid), mask.area * area_ratio)
