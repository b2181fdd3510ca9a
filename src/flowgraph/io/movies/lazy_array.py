"""The format-independent description of an array on disk, and lazy access to it by plane."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np

from flowgraph._utils.threads import get_thread_count, split_evenly

UNKNOWN_AXIS = "Q"  # tifffile's code for an axis that the file does not name
PIXELS_PER_TASK = 2**22  # enough to amortize the overhead of a thread

# read_plane(plane_index, out) fills `out` with that plane.
type PlaneReader = Callable[[int, np.ndarray], None]


class ImageStack(NamedTuple):
    """A lazily read array, with the axis metadata of its file."""

    array: Any  # has `shape` and `dtype`; indexed by a tuple with an int or a slice per axis
    axes: str  # a letter per axis: one of TCZYX, or another of tifffile's codes
    scales: dict[str, Any]  # the physical size of one step along each of TZYX, where known
    space_unit: str | None = None
    time_unit: str | None = None

    def get_axis_length(self, axis: str) -> int:
        """Return the length of the axis with this letter, or 1 if there is none."""
        return dict(zip(self.axes, self.array.shape, strict=True)).get(axis, 1)


class PlaneArray:
    """An array of shape `leading_shape + plane_shape` that is read one plane at a time.

    A plane is the unit of storage, such as a TIFF page or one file of an image sequence. Planes are
    numbered in C order over the leading axes.
    """

    def __init__(
        self,
        leading_shape: tuple[int, ...],
        plane_shape: tuple[int, ...],
        dtype: np.dtype,
        read_plane: PlaneReader,
    ) -> None:
        self.shape = leading_shape + plane_shape
        self.dtype = dtype.newbyteorder("=")
        self._read_plane = read_plane
        self._plane_indices = np.arange(math.prod(leading_shape)).reshape(leading_shape)

    def __getitem__(self, index: tuple) -> np.ndarray:
        leading_ndim = self._plane_indices.ndim
        plane_indices = np.asarray(self._plane_indices[index[:leading_ndim]])
        plane_shape = self.shape[leading_ndim:]
        crop = index[leading_ndim:]
        cropped_shape = get_indexed_shape(plane_shape, crop)
        planes = np.empty((plane_indices.size, *cropped_shape), self.dtype)

        def read_chunk(chunk: slice) -> None:
            buffer = None if cropped_shape == plane_shape else np.empty(plane_shape, self.dtype)
            chunk_indices = plane_indices.ravel()[chunk].tolist()
            for plane_index, plane in zip(chunk_indices, planes[chunk], strict=True):
                if buffer is None:
                    self._read_plane(plane_index, plane)
                else:
                    self._read_plane(plane_index, buffer)
                    plane[...] = buffer[crop]

        chunks = split_evenly(plane_indices.size, PIXELS_PER_TASK // math.prod(plane_shape) + 1)
        if len(chunks) == 1:
            read_chunk(chunks[0])
        else:
            # The shared pool could deadlock, because all its workers may be waiting for this read.
            with ThreadPoolExecutor(get_thread_count()) as pool:
                list(pool.map(read_chunk, chunks))
        return planes.reshape(plane_indices.shape + cropped_shape)


def get_indexed_shape(shape: tuple[int, ...], index: tuple) -> tuple[int, ...]:
    """Return the shape of `array[index]` for an array of `shape`, without allocating that array."""
    return np.broadcast_to(0, shape)[index].shape
