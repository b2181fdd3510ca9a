"""Open a movie of any supported format as a lazy array with axes (time, (z), y, x)."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from flowgraph._utils.messages import Argument, Message
from flowgraph._utils.validation import validate_count
from flowgraph.io.errors import wrap_read_errors
from flowgraph.io.movies.hdf5_zarr import open_hdf5, open_zarr
from flowgraph.io.movies.image_sequence import open_image_sequence, sort_frame_files
from flowgraph.io.movies.lazy_array import UNKNOWN_AXIS, ImageStack, get_indexed_shape
from flowgraph.io.movies.tiff import open_tiff
from flowgraph.io.paths import FilePath, validate_input_path
from flowgraph.units import Calibration

ZARR_METADATA_FILES = "zarr.json", ".zgroup", ".zarray"
TIFF_SIGNATURES = b"II", b"MM"  # little-endian and big-endian
SUPPORTED_AXES = frozenset("TCZYX")


class MovieFile:
    """One channel of a movie on disk, as `read_movie` returns it.

    NumPy-style indexing reads only the selected frames, and `numpy.asarray` reads all of them.

    Attributes
    ----------
    shape : tuple of int
        The lengths of the axes (time, (z), y, x).
    ndim : int
        3, or 4 if the movie has more than one z plane.
    dtype : numpy.dtype
        The pixel type, in native byte order.
    calibration : Calibration
        The pixel size and frame interval from the file's metadata.
    """

    # Reads are thread-safe, and a pickled copy reopens the file, so workers can read it directly.
    is_shareable = True

    def __init__(self, path: FilePath, stack: ImageStack, channel: int, frames: slice) -> None:
        self._path = path
        self._stack = stack
        self._channel = channel
        stored_frame_count = stack.get_axis_length("T")
        self._stored_frames = range(stored_frame_count)[frames]
        if frames != slice(None) and (not self._stored_frames or self._stored_frames.step < 0):
            raise ValueError(
                f"frames must select at least one of its {stored_frame_count} frames, in "
                "ascending order"
            )
        self._spatial_axes = "ZYX" if stack.get_axis_length("Z") > 1 else "YX"
        self.shape = (len(self._stored_frames), *map(stack.get_axis_length, self._spatial_axes))
        self.ndim = len(self.shape)
        self.dtype = np.dtype(stack.array.dtype).newbyteorder("=")
        self.calibration = Calibration.from_metadata(
            spacing=[stack.scales.get(axis) for axis in self._spatial_axes],
            frame_interval=float(stack.scales.get("T") or 0) * self._stored_frames.step,
            space_unit=stack.space_unit,
            time_unit=stack.time_unit,
        )

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[np.ndarray]:
        return map(self._read_frames, self._stored_frames)

    def __getitem__(self, index: Any) -> np.ndarray:
        indices = index if isinstance(index, tuple) else (index,)
        if not indices or not _indexes_one_axis(indices[0]):
            return np.asarray(self)[index]
        time_index, spatial_index = indices[0], indices[1:]

        if isinstance(time_index, slice) and not spatial_index:
            selected = self._stored_frames[time_index]
            if selected and selected.step > 0:  # one read, which can run in parallel
                return self._read_frames(slice(selected.start, selected.stop, selected.step))

        stored = self._stored_frames
        frames = np.arange(stored.start, stored.stop, stored.step)[time_index]
        if any(map(np.ndim, spatial_index)):
            # NumPy broadcasts index arrays against the time index, so apply them all at once.
            if isinstance(time_index, slice):
                return self[time_index][:, *spatial_index]
            unique_frames, inverse = np.unique(frames, return_inverse=True)
            pixels = self._read_cropped_frames(unique_frames, ())
            return pixels[inverse.reshape(frames.shape), *spatial_index]
        if frames.ndim == 0:
            return self._read_frames(int(frames))[spatial_index]
        return self._read_cropped_frames(frames, spatial_index)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype)

    def __repr__(self) -> str:
        return f"<MovieFile {self._path}: {self.shape} {self.dtype}, {self.calibration}>"

    def _read_cropped_frames(self, frames: np.ndarray, crop: tuple) -> np.ndarray:
        """Read the stored `frames` one at a time, and keep only `image[crop]` of each."""
        pixels = np.empty(frames.shape + get_indexed_shape(self.shape[1:], crop), self.dtype)
        for index, frame in np.ndenumerate(frames):
            pixels[index] = self._read_frames(int(frame))[crop]
        return pixels

    def _read_frames(self, frames: int | slice) -> np.ndarray:
        """Read one frame or a slice of frames, numbered as in the file, in standard axis order."""
        stored_axes = self._stack.axes
        is_slice = isinstance(frames, slice)
        index_by_axis: dict[str, int | slice] = {"T": frames, "C": self._channel}
        index_by_axis |= dict.fromkeys(self._spatial_axes, slice(None))
        index = tuple(index_by_axis.get(axis, 0) for axis in stored_axes)
        with wrap_read_errors("frames" if is_slice else f"frame {frames}", self._path):
            pixels = np.asarray(self._stack.array[index], self.dtype)
        output_axes = ("T" if is_slice and "T" in stored_axes else "") + self._spatial_axes
        remaining_axes = [axis for axis in stored_axes if axis in output_axes]
        pixels = pixels.transpose([remaining_axes.index(axis) for axis in output_axes])
        return pixels.reshape(-1, *self.shape[1:]) if is_slice else pixels


def read_movie(
    path: FilePath | list[FilePath],
    *,
    frames: slice = slice(None),
    channel: int | None = None,
    axes: str | None = None,
    dataset: str | None = None,
) -> MovieFile:
    """Open a movie without loading its pixels.

    Parameters
    ----------
    path : str, path-like or list
        A TIFF, HDF5 or Zarr file, a directory of numbered images, a pattern such as "01/t*.tif",
        or a list of image files in frame order.
    frames : slice, optional
        The frames to use, such as `slice(150, 250)`. They are renumbered from 0.
    channel : int, optional
        The channel to use, counted from 0. Required if there are several.
    axes : str, optional
        The order of the stored axes, such as "TZYX" or "TCYX". Overrides the file's metadata.
    dataset : str, optional
        The name of the array in an HDF5 or Zarr file. Required if there are several.

    Returns
    -------
    MovieFile
        A lazy array of shape (time, (z), y, x) with a `calibration`. Every tracker that takes
        images accepts it.

    Raises
    ------
    ValueError
        If the file is unreadable or ambiguous. The message names the argument that is needed.

    Examples
    --------
    >>> import flowgraph as fg
    >>> movie = fg.read_movie("movie.tif", frames=slice(150, 250), channel=1)  # doctest: +SKIP
    >>> tracks = fg.track_cells(movie)  # doctest: +SKIP
    """
    if not isinstance(frames, slice):
        raise TypeError(f"frames must be a slice, such as slice(150, 250), not {frames!r}")
    frame_files = []
    if isinstance(path, list):
        frame_files = [validate_input_path(file).absolute() for file in path]
        path = frame_files[0] if frame_files else Path()
    absolute_path = Path(path).expanduser().absolute()
    is_pattern = "*" in absolute_path.name and not absolute_path.exists()
    validate_input_path(absolute_path.parent if is_pattern else path)

    with wrap_read_errors("a movie", path):
        if is_pattern:
            frame_files = sort_frame_files(absolute_path.parent.glob(absolute_path.name))
        if frame_files:
            stack = open_image_sequence(frame_files)
        else:
            stack = _open_stack(absolute_path, dataset)
        shape = stack.array.shape
        axes = _infer_axes(stack.axes, shape) if axes is None else _validate_axes(axes, shape)
        stack = stack._replace(axes=axes)
        return MovieFile(path, stack, _validate_channel(channel, stack), frames)


def _indexes_one_axis(index: Any) -> bool:
    """Return False for `...`, `None` and a boolean mask over several axes."""
    if index is Ellipsis or index is None:
        return False
    return np.ndim(index) <= 1 or np.asarray(index).dtype != bool


def _open_stack(path: Path, dataset: str | None) -> ImageStack:
    """Open a file or directory in the format that its content indicates."""
    if path.is_dir():
        if any((path / name).exists() for name in ZARR_METADATA_FILES):
            return open_zarr(path, dataset)
        return open_image_sequence(sort_frame_files(path.iterdir()))
    with path.open("rb") as file:
        signature = file.read(2)
    if signature in TIFF_SIGNATURES:
        return open_tiff(path)
    if h5py.is_hdf5(path):
        return open_hdf5(path, dataset)
    raise ValueError("it is not TIFF or HDF5; for one image per frame, pass their directory")


def _validate_axes(axes: str, shape: tuple[int, ...]) -> str:
    """Return a letter for each axis of `shape`. The user's `axes` may omit those of length 1."""
    names_all_axes = len(axes) == len(shape)
    named_indices = [index for index, length in enumerate(shape) if length > 1 or names_all_axes]
    axes = axes.upper()
    has_one_letter_per_axis = len(set(axes)) == len(axes) == len(named_indices)
    if not (has_one_letter_per_axis and set("YX") <= set(axes) <= SUPPORTED_AXES):
        raise ValueError(
            f"axes must name each axis of its shape {shape} once, from TCZYX, not {axes!r}"
        )
    letter_by_index = dict(zip(named_indices, axes, strict=True))
    return "".join(letter_by_index.get(index, UNKNOWN_AXIS) for index in range(len(shape)))


def _infer_axes(stored_axes: str, shape: tuple[int, ...]) -> str:
    """Complete the file's `stored_axes`, so that each axis longer than 1 is one of TCZYX."""
    if "X" not in stored_axes:
        stored_axes = stored_axes[:-2] + "YX"
    stored_axes = stored_axes.replace("S", "C")  # color samples are channels
    letters = [
        letter if length > 1 or letter in "YX" else UNKNOWN_AXIS
        for letter, length in zip(stored_axes, shape, strict=True)
    ]
    long_indices = [index for index, length in enumerate(shape) if length > 1]
    stack_indices = [index for index in long_indices if letters[index] not in "CYX"]
    if len(stack_indices) == 1:  # ImageJ labels a plain stack as z, even if it is a time series
        letters[stack_indices[0]] = "T"
    long_letters = [letters[index] for index in long_indices]
    if len(set(long_letters)) < len(long_letters) or not set(long_letters) <= SUPPORTED_AXES:
        raise ValueError(
            Message(
                t"the axes of its shape {shape} are ambiguous: specify them, such as "
                t"{Argument('axes', 'TZYX')} or {Argument('axes', 'TCYX')}"
            )
        )
    return "".join(letters)


def _validate_channel(channel: int | None, stack: ImageStack) -> int:
    """Return the index of the channel to read. None is valid only if there is a single channel."""
    channel_count = stack.get_axis_length("C")
    if channel is None and channel_count <= 1:
        return 0
    if channel is not None and validate_count("channel", channel) < channel_count:
        return channel
    noun = "channels" if channel_count > 1 else "channel"
    message = t"it has {channel_count} {noun}: select one with {Argument('channel')}, from 0"
    if "T" not in stack.axes:
        message += t"; if they are frames, pass {Argument('axes', stack.axes.replace('C', 'T'))}"
    raise ValueError(Message(message))
