"""Open movies that are stored as arrays in HDF5, Zarr or OME-Zarr."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from flowgraph._utils.messages import Argument, Message
from flowgraph.io.errors import import_optional
from flowgraph.io.hdf5 import find_datasets
from flowgraph.io.movies.lazy_array import UNKNOWN_AXIS, ImageStack
from flowgraph.units import MICROMETER

AXIS_LETTER_BY_NAME = {"time": "T", "frame": "T", "channel": "C"} | {
    name: name.upper() for name in "tczyx"
}


@dataclass
class _Hdf5Array:
    """A dataset that reopens its file for each read, so it holds no lock and can be pickled."""

    path: Path
    name: str
    shape: tuple[int, ...]
    dtype: np.dtype

    def __getitem__(self, index: tuple) -> np.ndarray:
        with h5py.File(self.path, "r") as file:
            return file[self.name][index]


def open_hdf5(path: Path, dataset: str | None) -> ImageStack:
    """Open the named `dataset`, or by default the only one that could be a movie."""
    with h5py.File(path, "r") as file:
        images = {name: array for name, array in find_datasets(file).items() if array.ndim > 1}
        movie_names = [name for name, array in images.items() if array.ndim > 2]
        name = _select_dataset(dataset, movie_names or list(images), list(images))
        array = images[name]
        axis_names = [dimension.label for dimension in array.dims]
        if "axistags" in array.attrs:  # written by ilastik
            axis_names = [axis["key"] for axis in json.loads(array.attrs["axistags"])["axes"]]
        spacing = array.attrs.get("element_size_um", [])  # written by Fiji, as (z), y, x
        return ImageStack(
            _Hdf5Array(path, name, array.shape, array.dtype),
            axes=_get_axis_letters(axis_names),
            scales=dict(zip("XYZ", spacing[::-1], strict=False)),
            space_unit=MICROMETER.symbol,
        )


def open_zarr(path: Path, dataset: str | None) -> ImageStack:
    """Open the array or OME-Zarr image at `dataset`, or by default the only one in the store."""
    zarr = import_optional("zarr", extra="zarr")
    root = zarr.open(path, mode="r")
    node = root[dataset] if dataset else root
    if isinstance(node, zarr.Array):
        axis_names = (
            getattr(node.metadata, "dimension_names", None)  # Zarr version 3
            or node.attrs.get("_ARRAY_DIMENSIONS")  # xarray's convention for version 2
            or [""] * node.ndim
        )
        return ImageStack(node, _get_axis_letters(axis_names), scales={})
    if multiscales := node.attrs.get("ome", node.attrs).get("multiscales"):
        return _open_ome_zarr(node, multiscales[0])
    child_names = sorted(node)
    child_name = _select_dataset(None, child_names, child_names)
    return open_zarr(path, f"{dataset}/{child_name}" if dataset else child_name)


def _open_ome_zarr(group: Any, multiscale: dict[str, Any]) -> ImageStack:
    """Open the full-resolution level of the pyramid that the metadata `multiscale` describes."""
    level = multiscale["datasets"][0]
    # Early versions of the format list only the names of the axes, or omit them.
    axes = [
        axis if isinstance(axis, dict) else {"name": axis}
        for axis in multiscale.get("axes", "tczyx")
    ]
    letters = _get_axis_letters(
        [axis["type"] if axis.get("type") in AXIS_LETTER_BY_NAME else axis["name"] for axis in axes]
    )
    scale_factors = [
        transformation["scale"]
        for metadata in (level, multiscale)
        for transformation in metadata.get("coordinateTransformations", ())
        if "scale" in transformation
    ]
    scales = {}
    if scale_factors:
        scales = dict(zip(letters, np.prod(scale_factors, axis=0).tolist(), strict=True))
    units = {letter: axis.get("unit") for letter, axis in zip(letters, axes, strict=True)}
    return ImageStack(group[level["path"]], letters, scales, units.get("X"), units.get("T"))


def _select_dataset(dataset: str | None, default_names: list[str], all_names: list[str]) -> str:
    """Return `dataset` if it is in `all_names`; if it is None, the only one of `default_names`."""
    if dataset is None and len(default_names) == 1:
        return default_names[0]
    if dataset is None or dataset.strip("/") not in all_names:
        raise ValueError(
            Message(t"it has the arrays {all_names[:20]}: select one with {Argument('dataset')}")
        )
    return dataset.strip("/")


def _get_axis_letters(names: list[str | None]) -> str:
    return "".join(AXIS_LETTER_BY_NAME.get((name or "").lower(), UNKNOWN_AXIS) for name in names)
