"""`Movie`: lazy, validated access to the frames of a user's array."""

import copy
import threading
from collections.abc import Mapping
from contextlib import nullcontext
from os import PathLike
from typing import Any

import numpy as np

from flowgraph._utils.cluster import is_dask_collection
from flowgraph.units import Calibration

COLOR_CHANNEL_COUNTS = (3, 4)  # RGB and RGBA

_READ_LOCK = threading.RLock()  # few file readers are thread-safe


class Movie:
    """Reads and validates one frame at a time.

    Parameters
    ----------
    source
        Anything that returns frame t as `source[t]`: an array, a list, HDF5, Zarr or Dask. If its
        attribute `is_shareable` is true, threads may read it concurrently, and it can be pickled.
    name
        The name of the user's argument, for error messages.
    volumes
        Whether axes (time, z, y, x) are accepted as well as (time, y, x).
    """

    def __init__(self, source: Any, name: str, *, allow_volumes: bool = False) -> None:
        self.name = name
        self.shape = _validate_movie_shape(source, name, allow_volumes)
        self.calibration: Calibration = getattr(source, "calibration", None) or Calibration()
        self._source = source
        self._source_frame_shape = self.shape[1:]
        self._first_frame = 0  # the frame that `_source[0]` holds
        self._crop_slices: tuple[slice, slice] = np.s_[:, :]
        self._is_shareable = getattr(source, "is_shareable", False)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, t: int) -> np.ndarray:
        with nullcontext() if self._is_shareable else _READ_LOCK:
            frame = np.asarray(self._source[int(t) - self._first_frame])
        if frame.shape != self._source_frame_shape:
            raise ValueError(
                f"{self.name}[{t}] has shape {frame.shape}, but the first frame has shape "
                f"{self._source_frame_shape}"
            )
        if frame.dtype.kind not in "buif":
            raise ValueError(f"{self.name} must hold real numbers, not {frame.dtype}")
        if frame.dtype.kind == "f" and not np.isfinite(frame).all():
            index = np.argwhere(~np.isfinite(frame))[0].tolist()
            raise ValueError(
                f"{self.name}{[int(t), *index]} is {frame[*index]}: "
                "pixels must not be NaN or infinite"
            )
        return frame[self._crop_slices]

    def detach_source(self, frames: range) -> tuple[Movie, Any]:
        """Return a copy without its source, and the data of `frames`, to send to another process.

        A shareable movie is returned unchanged, with None as its data.
        """
        if self._is_shareable:
            return self, None
        detached = copy.copy(self)
        detached._source, detached._first_frame = None, frames.start
        if is_dask_collection(self._source):
            return detached, self._source[frames.start : frames.stop]
        return detached, np.array([self[t] for t in frames])

    def attach_source(self, source: Any) -> Movie:
        """Return a copy that reads from `source`, the data that `detach_source` returned."""
        movie = copy.copy(self)
        movie._source = source
        return movie

    def open_matching(self, source: Any, name: str) -> Movie:
        """Wrap another `source`, which must have this movie's shape."""
        other = Movie(source, name, allow_volumes=len(self.shape) > 3)
        if other.shape != self.shape:
            raise ValueError(
                f"{name} has shape {other.shape}, which does not match {self.shape} of {self.name}"
            )
        return other

    def crop_around(self, center: np.ndarray, max_side: int) -> Movie:
        """Crop a TYX movie to at most `max_side` pixels per axis, as near `center` as fits."""
        size = np.minimum(self._source_frame_shape, max_side)
        top, left = np.clip(center - size / 2, 0, self._source_frame_shape - size).astype(int)
        height, width = size.tolist()
        cropped = copy.copy(self)
        cropped._crop_slices = np.s_[top : top + height, left : left + width]
        cropped.shape = len(self), height, width
        return cropped

    def sample_frame_indices(self, max_count: int) -> np.ndarray:
        """Return up to `max_count` distinct, evenly spaced frame indices."""
        indices = ((np.arange(max_count) + 0.5) / max_count * len(self)).astype(int)
        return np.unique(indices)[: len(self)]


def compute_border_distance(position: np.ndarray, movie_shape: tuple[int, ...]) -> np.ndarray:
    """Return the distance in pixels from each of the (N, 2) positions to the nearest border."""
    return np.minimum(position, np.subtract(movie_shape[1:], 1) - position).min(axis=1)


def prepare_label_output(out: Any, shape: tuple[int, ...], max_label: int) -> Any:
    """Validate the user's array for label images, or allocate one if `out` is None."""
    out = np.zeros(shape, np.int32) if out is None else out
    if (out_shape := getattr(out, "shape", None)) != shape:
        raise ValueError(f"out must be an array of the movie's shape {shape}, not {out_shape}")
    if out.dtype.kind not in "iu" or np.iinfo(out.dtype).max < max_label:
        raise ValueError(f"out is {out.dtype}; it must hold integers up to {max_label}")
    return out


def _validate_movie_shape(source: Any, name: str, allow_volumes: bool) -> tuple[int, ...]:
    if isinstance(source, str | bytes | Mapping) or not hasattr(source, "__getitem__"):
        hint = "; open a file with read_movie" if isinstance(source, str | PathLike) else ""
        raise TypeError(
            f"{name} must be an array or a sequence of frames, not {type(source).__name__}{hint}"
        )
    shape = getattr(source, "shape", None)
    if shape is None:
        shape = (len(source), *(np.shape(source[0]) if len(source) else (1, 1)))
    shape = tuple(shape)
    axes = "(time, y, x) or (time, z, y, x)" if allow_volumes else "(time, y, x)"
    if len(shape) not in ((3, 4) if allow_volumes else (3,)) or 0 in shape[1:]:
        selection = "one channel" if allow_volumes else "one channel and one plane"
        raise ValueError(
            f"{name} must have axes {axes}, not shape {shape}: choose {selection}, "
            "or add a time axis"
        )
    if shape[-1] in COLOR_CHANNEL_COUNTS and shape[-2] > max(COLOR_CHANNEL_COUNTS):
        raise ValueError(
            f"{name} has shape {shape}, which looks like colour: it must have axes {axes}"
        )
    return shape
