"""Open movies that are stored as one image file per frame."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import tifffile

from flowgraph.io.movies.lazy_array import UNKNOWN_AXIS, ImageStack, PlaneArray
from flowgraph.io.movies.tiff import open_tiff

IMAGE_SUFFIXES = ".tif", ".tiff", ".png", ".jpg", ".jpeg", ".bmp"


@dataclass
class _FrameReader:
    """A `PlaneReader` whose planes are files. Each must match the first in shape and dtype."""

    paths: list[Path]
    shape: tuple[int, ...]
    dtype: np.dtype

    def __call__(self, plane_index: int, out: np.ndarray) -> None:
        path = self.paths[plane_index]
        image = _read_image(path)
        if image.shape != self.shape:
            raise ValueError(
                f"{path.name} has shape {image.shape}, but the first frame has {self.shape}"
            )
        if not np.can_cast(image.dtype, self.dtype):
            raise ValueError(
                f"{path.name} has dtype {image.dtype}, but the first frame has {self.dtype}"
            )
        out[...] = image


def sort_frame_files(paths: Iterable[Path]) -> list[Path]:
    """Return the image files among `paths`, sorted by the frame number in their names.

    The names must differ in one number only, and the numbers must be evenly spaced.
    """
    image_paths = [
        path
        for path in paths
        if path.suffix.lower() in IMAGE_SUFFIXES and not path.name.startswith(".")
    ]
    if not image_paths:
        raise ValueError(f"it has no files that end in {', '.join(IMAGE_SUFFIXES)}")
    frame_numbers = _parse_frame_numbers(image_paths)
    order = np.argsort(frame_numbers, kind="stable")
    sorted_paths = [image_paths[index] for index in order]
    steps = np.diff(frame_numbers[order])
    is_irregular = (steps != steps.min(initial=np.inf)) | (steps == 0)
    if is_irregular.any():
        index = is_irregular.argmax()
        raise ValueError(
            f"the frame numbers are not evenly spaced from {sorted_paths[index].name} to "
            f"{sorted_paths[index + 1].name}: a frame is missing or duplicated"
        )
    return sorted_paths


def open_image_sequence(paths: list[Path]) -> ImageStack:
    """Open `paths` as consecutive frames. The first file supplies the metadata."""
    image = _read_image(paths[0])
    if _is_tiff(paths[0]):
        first_stack = open_tiff(paths[0])
    else:
        first_stack = ImageStack(image, "YXS"[: image.ndim], scales={})  # S: color samples
    if first_stack.array.shape[-image.ndim :] == image.shape:
        frame_axes = first_stack.axes[-image.ndim :]
    else:
        frame_axes = UNKNOWN_AXIS * (image.ndim - 2) + "YX"
    # The files are the time axis, so an unknown, page (I) or time axis within a file is depth.
    frame_axes = re.sub(f"[{UNKNOWN_AXIS}IT]", "Z", frame_axes)
    read_frame = _FrameReader(paths, image.shape, image.dtype)
    array = PlaneArray((len(paths),), image.shape, image.dtype, read_frame)
    return first_stack._replace(array=array, axes="T" + frame_axes)


def _parse_frame_numbers(paths: list[Path]) -> np.ndarray:
    """Return the one number that varies between the file names, plus a constant offset."""
    name_patterns = {re.sub(r"\d+", "*", path.name) for path in paths}
    if len(name_patterns) == 1:
        numbers = np.array([re.findall(r"\d+", path.stem) for path in paths], float)
        varying_count = (numbers != numbers[0]).any(axis=0).sum()
        if varying_count <= 1:
            return numbers.sum(axis=1)
    raise ValueError(
        f"the file names, from {min(paths).name} to {max(paths).name}, differ in more than one "
        "number: select one movie with a pattern, such as 'directory/t*_c1.tif', or pass a list "
        "of files in frame order"
    )


def _is_tiff(path: Path) -> bool:
    return path.suffix.lower().startswith(".tif")


def _read_image(path: Path) -> np.ndarray:
    if _is_tiff(path):
        return tifffile.imread(path, is_ome=False)  # OME mode would also read the sibling files
    # Pillow returns the indices of a palette image, which are its labels, and not the colors.
    from PIL import Image

    with Image.open(path) as image:
        return np.asarray(image)
