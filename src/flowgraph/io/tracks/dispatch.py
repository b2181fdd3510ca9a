"""Select the writer for an output path, and the reader for an existing file of tracks."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import h5py

from flowgraph.io.errors import wrap_read_errors
from flowgraph.io.paths import (
    FilePath,
    validate_input_path,
    validate_output_path,
    write_atomically,
)
from flowgraph.io.tracks import csv, ctc, geff, hdf5, isbi, trackmate
from flowgraph.io.tracks.xml_utils import parse_xml
from flowgraph.tables.result import Result

FORMAT_BY_SUFFIX = {
    ".h5": "hdf5",
    ".hdf5": "hdf5",
    ".csv": "csv",
    ".geff": "geff",
    ".xml": "trackmate",
}
WRITER_BY_FORMAT: dict[str, Callable[..., None]] = {
    "hdf5": hdf5.write_hdf5,
    "csv": csv.write_csv,
    "geff": geff.write_geff,
    "trackmate": trackmate.write_trackmate,
    "isbi": isbi.write_isbi,
    "challenge": ctc.write_ctc,
}
DIRECTORY_LAYOUT_BY_FORMAT = {"geff": geff.DIRECTORY_LAYOUT, "challenge": ctc.DIRECTORY_LAYOUT}
# Byte-order marks, the zero bytes of UTF-16, and whitespace may precede the first "<" of XML.
XML_LEADING_BYTES = b"\xef\xbb\xbf\xff\xfe\x00 \t\r\n"
XML_PROBE_BYTES = 200


def resolve_format(path: FilePath, format: str | None, overwrite: bool) -> str:
    """Return `format`, or by default that of the suffix. Raise if `path` must not be written."""
    format = format or FORMAT_BY_SUFFIX.get(Path(path).suffix.lower())
    if format not in WRITER_BY_FORMAT:
        raise ValueError(
            f"unknown output format for {path}: use one of the suffixes "
            f"{', '.join(FORMAT_BY_SUFFIX)}, or one of the formats {', '.join(WRITER_BY_FORMAT)}"
        )
    validate_output_path(path, overwrite, DIRECTORY_LAYOUT_BY_FORMAT.get(format))
    return format


def save_result(
    result: Result, path: FilePath, format: str | None, overwrite: bool, labels: Any
) -> None:
    """Write `result` atomically. The other arguments are those of `Tracks.save`."""
    format = resolve_format(path, format, overwrite)
    if labels is not None and format != "challenge":
        raise ValueError(
            "labels applies only to format='challenge'; for label images of the tracks, use "
            "tracks.relabel(labels)"
        )
    writer_options = {} if labels is None else {"labels": labels}
    layout = DIRECTORY_LAYOUT_BY_FORMAT.get(format)
    with write_atomically(path, overwrite, layout) as temporary_path:
        WRITER_BY_FORMAT[format](temporary_path, result, **writer_options)


def read_result(path: FilePath) -> Result:
    """Read tracks in the format that the content of the file or directory indicates."""
    input_path = validate_input_path(path)
    if input_path.is_file() and h5py.is_hdf5(input_path):
        return hdf5.read_hdf5(input_path)
    if input_path.name in ctc.MASK_PATTERN_BY_TABLE_NAME:
        input_path = input_path.parent
    with wrap_read_errors("tracks", path):
        if input_path.is_dir():
            is_geff = (input_path / "nodes").is_dir()
            return geff.read_geff(input_path) if is_geff else ctc.read_ctc(input_path)
        is_xml = _is_xml(input_path)
        if FORMAT_BY_SUFFIX.get(input_path.suffix.lower()) == "hdf5":
            raise ValueError("it is not HDF5")
        if not is_xml:
            return csv.read_csv(input_path)
        root = parse_xml(input_path)
        return trackmate.read_trackmate(root) if root.tag == "TrackMate" else isbi.read_isbi(root)


def _is_xml(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(XML_PROBE_BYTES).lstrip(XML_LEADING_BYTES).startswith(b"<")
