"""Weights of trained models, stored as arrays in HDF5. Nothing is pickled."""

from collections.abc import Mapping

import h5py
import numpy as np

from flowgraph.io.hdf5 import create_file, open_file
from flowgraph.io.paths import FilePath, write_atomically

# Indices are stored as float32 too, which represents integers exactly up to this value.
MAX_ARRAY_SIZE = 2**24

# A string is a symbolic dimension: it matches any size, but the same size in every array.
type Shape = tuple[int | str, ...]
type Shapes = Mapping[str, Shape]


def save_weights(
    path: FilePath, kind: str, arrays: Mapping[str, np.ndarray], overwrite: bool
) -> None:
    """Write the named `arrays` atomically. `kind` is the model type, which loading checks."""
    with (
        write_atomically(path, overwrite) as temporary_path,
        create_file(temporary_path, kind) as file,
    ):
        file.update(arrays)


def load_weights(path: FilePath, kind: str, shapes: Shapes) -> dict[str, np.ndarray]:
    """Read the arrays named in `shapes` as float32. Each must be finite and have its shape."""
    symbolic_sizes: dict[str, int] = {}
    with open_file(path, kind) as file:
        return {
            name: _read_array(file, name, shape, symbolic_sizes) for name, shape in shapes.items()
        }


def _read_array(
    file: h5py.File, name: str, shape: Shape, symbolic_sizes: dict[str, int]
) -> np.ndarray:
    """Read one array, and add the symbolic dimensions that it determines to `symbolic_sizes`."""
    dataset = file.get(name)
    if not isinstance(dataset, h5py.Dataset):
        raise ValueError(f"the array {name!r} is missing")
    if (dataset.size or 0) > MAX_ARRAY_SIZE:
        raise ValueError(f"{name!r} has more than {MAX_ARRAY_SIZE:,} elements")
    for size, stored_size in zip(shape, dataset.shape or (), strict=False):
        if isinstance(size, str):
            symbolic_sizes.setdefault(size, stored_size)
    expected_shape = tuple(
        symbolic_sizes.get(size, size) if isinstance(size, str) else size for size in shape
    )
    is_valid = dataset.shape == expected_shape and dataset.dtype.kind == "f"
    if not is_valid or not np.isfinite(dataset[()]).all():
        raise ValueError(f"{name!r} must be finite numbers of shape {expected_shape}")
    return np.asarray(dataset[()], np.float32)
