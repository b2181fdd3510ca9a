"""flowgraph's HDF5 container: its header, its validation, and the storage of tables.

docs/formats.md specifies the layout.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import quote

import h5py
import numpy as np
import pandas as pd

from flowgraph.io.errors import wrap_read_errors
from flowgraph.io.paths import FilePath, validate_input_path

# Declared array bytes per byte of file. A corrupt header could otherwise exhaust the memory.
MAX_COMPRESSION_RATIO = 1000


def create_file(path: FilePath, kind: str, version: int = 1) -> h5py.File:
    """Create a file whose header records the `kind` of its content, such as "tracks"."""
    file = h5py.File(path, "w")
    file.attrs.update(flowgraph=kind, version=version)
    return file


@contextmanager
def open_file(path: FilePath, kind: str, max_version: int = 1) -> Iterator[h5py.File]:
    """Open and validate a file from `create_file`. Errors raised in the block name the file."""
    expanded_path = validate_input_path(path)
    subject = kind if kind == "tracks" else f"a {kind}"
    with wrap_read_errors(subject, path), h5py.File(expanded_path, "r") as file:
        stored_kind = str(file.attrs.get("flowgraph", ""))
        if stored_kind != kind:
            raise ValueError(f"it holds something else{f': {stored_kind}' if stored_kind else ''}")
        stored_version = str(file.attrs.get("version"))
        readable_versions = [str(version) for version in range(1, max_version + 1)]
        if stored_version not in readable_versions:
            raise ValueError(
                f"it has format version {stored_version}, and this release reads "
                f"{' and '.join(readable_versions)}"
            )
        declared_bytes = sum(dataset.nbytes for dataset in find_datasets(file).values())
        if declared_bytes > MAX_COMPRESSION_RATIO * expanded_path.stat().st_size:
            raise ValueError(
                f"its datasets declare {declared_bytes:,} bytes, over {MAX_COMPRESSION_RATIO} "
                "times the file size"
            )
        yield file


def find_datasets(file: h5py.File) -> dict[str, h5py.Dataset]:
    """Return all datasets of `file` by their path.

    External links, external storage and virtual datasets are rejected, because they could expose
    any other file on the machine.
    """
    links: dict[str, Any] = {}
    file.visititems_links(links.__setitem__)
    for name, link in links.items():
        item = file[name] if isinstance(link, h5py.HardLink) else None
        has_external_data = isinstance(item, h5py.Dataset) and (item.external or item.is_virtual)
        if isinstance(link, h5py.ExternalLink) or has_external_data:
            raise ValueError(f"{name!r} points into another file, which is never followed")
    return {name: item for name in links if isinstance(item := file.get(name), h5py.Dataset)}


def write_table(parent: h5py.Group, name: str, table: pd.DataFrame) -> None:
    """Store `table`, without its index, as a group with one member per column."""
    group = parent.create_group(name, track_order=True)
    for column_name, values in table.items():
        member = _write_column(group, _encode_column_name(column_name), values)
        member.attrs["name"] = json.dumps(column_name)


def read_table(group: h5py.Group) -> pd.DataFrame:
    """Read a table that `write_table` stored."""
    columns = {json.loads(member.attrs["name"]): _read_column(member) for member in group.values()}
    return pd.DataFrame(columns, copy=False)


def _encode_column_name(name: object) -> str:
    """Return a unique, valid member name. In HDF5, "/", "." and "" have special meanings."""
    if isinstance(name, str):
        return quote(name, safe=" ").replace(".", "%2E") or "%"
    if isinstance(name, int):
        return f"#{name}"
    raise ValueError(f"column name {name!r} must be a string or an integer")


def _write_column(group: h5py.Group, key: str, values: pd.Series) -> h5py.HLObject:
    dtype = values.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "biufc":
        return group.create_dataset(key, data=values.to_numpy())
    member = group.create_group(key)
    member.attrs["dtype"] = str(dtype)
    if isinstance(dtype, pd.CategoricalDtype):
        member["codes"] = values.cat.codes.to_numpy()
        member.attrs["ordered"] = bool(dtype.ordered)
        _write_column(member, "categories", pd.Series(dtype.categories, name=values.name))
    elif dtype.kind in "mM":  # timedelta or datetime
        naive_times = values.dt.tz_convert(None) if getattr(dtype, "tz", None) else values
        member["ticks"] = naive_times.to_numpy().view(np.int64)
        member.attrs["tick"] = str(naive_times.dtype)
    elif dtype.kind in "biuf":  # pandas' nullable types
        member["missing"] = values.isna().to_numpy()
        member["values"] = values.to_numpy(dtype.numpy_dtype, na_value=0)  # type: ignore[union-attr]
    else:
        try:
            member["codes"], unique_values = pd.factorize(values)
            member["json"] = json.dumps(unique_values.tolist(), default=np.generic.item)
        except TypeError:
            raise ValueError(
                f"column {values.name!r} holds objects that cannot be stored: convert it to strings"
            ) from None
    return member


def _read_column(member: h5py.HLObject) -> Any:
    if isinstance(member, h5py.Dataset):
        return member[()]
    dtype = member.attrs["dtype"]
    if "categories" in member:
        categories = pd.Index(_read_column(member["categories"]))
        is_ordered = bool(member.attrs["ordered"])
        return pd.Categorical.from_codes(member["codes"][()], categories, is_ordered)
    if "ticks" in member:
        naive_dtype = member.attrs["tick"]
        times = pd.Series(member["ticks"][()].astype(naive_dtype))
        return times if dtype == naive_dtype else times.dt.tz_localize("UTC").astype(dtype)
    if "missing" in member:
        return pd.Series(member["values"][()], dtype=dtype).mask(member["missing"][()])
    # The code of a missing value, -1, selects the appended NaN.
    unique_values = pd.Series([*json.loads(member["json"][()]), np.nan], dtype=dtype)
    return unique_values.iloc[member["codes"][()]].reset_index(drop=True)
