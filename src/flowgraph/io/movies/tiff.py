"""Open plain, ImageJ and OME TIFF files."""

import math
import os
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tifffile

from flowgraph.io.movies.lazy_array import UNKNOWN_AXIS, ImageStack, PlaneArray
from flowgraph.units import MICROMETER, PIXEL, SECOND, convert_length

IMAGEJ_ESCAPED_MICROMETER = r"\u00B5m"  # ImageJ writes its metadata in ASCII
IMAGEJ_UNCALIBRATED_UNITS = PIXEL.name, "inch"  # inches come from a default print resolution


class _ScaleMetadata(NamedTuple):
    """The fields of `ImageStack` that describe the physical scale."""

    scales: dict[str, Any]
    space_unit: str | None
    time_unit: str | None


class _PageReader:
    """A thread-safe `PlaneReader` whose planes are the pages of a TIFF file.

    A forked process or an unpickled copy reopens the file, so as not to share the file offset.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._file_by_process = {os.getpid(): _open_with_lock(path)}
        series = self.file.series
        # None unless all pixels are stored contiguously and uncompressed.
        self._data_offset = series[0].dataoffset if len(series) == 1 else None
        self._is_native_byte_order = np.dtype(f"{self.file.byteorder}i2").isnative

    @property
    def file(self) -> tifffile.TiffFile:
        """The open file of the current process."""
        process_id = os.getpid()
        if process_id not in self._file_by_process:
            self._file_by_process.setdefault(process_id, _open_with_lock(self._path))
        return self._file_by_process[process_id]

    def __call__(self, plane_index: int, out: np.ndarray) -> None:
        if self._data_offset is None:
            self._decode_page(plane_index, out)
            return
        # Reading by offset needs no lock, and also works for large ImageJ files, in which only the
        # first page has a directory entry.
        with self._path.open("rb") as file:
            file.seek(self._data_offset + plane_index * out.nbytes)
            if file.readinto(out.data) < out.nbytes:
                raise ValueError("it is truncated")
        if not self._is_native_byte_order:
            out.byteswap(inplace=True)

    def _decode_page(self, plane_index: int, out: np.ndarray) -> None:
        file = self.file
        with file.filehandle.lock:
            pages_per_series = file.series[0].size // out.size
            series_index, page_index = divmod(plane_index, pages_per_series)
            page: Any = file.series[series_index].pages[page_index]
            if page.parent is not file:
                # tifffile keeps the other files of a multi-file OME-TIFF closed between reads.
                with closing(page.parent.filehandle) as handle:
                    handle.open()
                    page.asarray(out=out)
                return
        page.asarray(out=out)  # holds the lock while reading, but not while decompressing

    def __reduce__(self) -> tuple[type, tuple]:
        return _PageReader, (self._path,)

    def __del__(self) -> None:
        for file in getattr(self, "_file_by_process", {}).values():  # unset if opening failed
            file.close()


def open_tiff(path: Path) -> ImageStack:
    """Open a TIFF file. It is read lazily, unless its last axes are not those of its pages."""
    reader = _PageReader(path)
    file = reader.file
    series = file.series[0]
    page = series.keyframe
    if _has_broken_page_chain(file):
        raise ValueError("it is truncated: its last page points to a page that does not exist")
    leading_shape = series.shape[: -page.ndim]

    if len(file.series) > 1:  # appending one frame at a time creates a series per frame
        layouts = {(other.shape, other.dtype, len(other.pages)) for other in file.series}
        expected_layout = leading_shape + page.shape, series.dtype, math.prod(leading_shape)
        if layouts != {expected_layout} or (leading_shape and file.ome_metadata):
            raise ValueError(
                f"it has {len(file.series)} image series: save the one to track as a separate file"
            )
        array = PlaneArray((len(file.series), *leading_shape), page.shape, series.dtype, reader)
        return ImageStack(array, UNKNOWN_AXIS + series.axes, scales={})

    imagej_metadata = file.imagej_metadata or {}
    if file.ome_metadata:
        scale_metadata = _parse_ome_scales(file.ome_metadata)
    else:
        scale_metadata = _parse_imagej_scales(imagej_metadata, page)
    if series.shape[-page.ndim :] != page.shape:
        return ImageStack(series.asarray(), series.axes, **scale_metadata._asdict())
    declared_image_count = imagej_metadata.get("images", 0)
    if declared_image_count > math.prod(series.shape[:-2]):
        raise ValueError(f"it is truncated: its metadata declares {declared_image_count} images")
    array = PlaneArray(leading_shape, page.shape, series.dtype, reader)
    return ImageStack(array, series.axes, **scale_metadata._asdict())


def _open_with_lock(path: Path) -> tifffile.TiffFile:
    file = tifffile.TiffFile(path)
    file.filehandle.set_lock(True)
    return file


def _has_broken_page_chain(file: tifffile.TiffFile) -> bool:
    """Check for the zero offset that must follow the last page. tifffile only logs its absence."""
    file.filehandle.seek(file.pages.next_page_offset or 0)
    return file.filehandle.read(file.tiff.offsetsize) != bytes(file.tiff.offsetsize)


def _parse_imagej_scales(metadata: dict[str, Any], page: tifffile.TiffPage) -> _ScaleMetadata:
    scales = {"T": metadata.get("finterval")}
    space_unit = _unescape_imagej_unit(metadata.get("unit"))
    if space_unit in IMAGEJ_UNCALIBRATED_UNITS:
        space_unit = None
    if space_unit:
        for axis, pixels_per_unit in zip("XY", page.resolution, strict=True):
            if pixels_per_unit:
                scales[axis] = 1 / pixels_per_unit
        z_spacing = metadata.get("spacing", 1.0)  # ImageJ omits a spacing of 1
        z_unit = _unescape_imagej_unit(metadata.get("zunit"))
        scales["Z"] = convert_length(z_spacing, z_unit, space_unit)
    return _ScaleMetadata(scales, space_unit, metadata.get("tunit", SECOND.symbol))


def _unescape_imagej_unit(unit: str | None) -> str | None:
    return MICROMETER.symbol if unit == IMAGEJ_ESCAPED_MICROMETER else unit


def _parse_ome_scales(xml: str) -> _ScaleMetadata:
    """Return the scales in the unit of x. The OME schema defaults to micrometers and seconds."""
    from defusedxml import ElementTree

    attributes = ElementTree.fromstring(xml).find(".//{*}Pixels").attrib
    units = {axis: attributes.get(f"PhysicalSize{axis}Unit", MICROMETER.symbol) for axis in "ZYX"}
    scales = {"T": attributes.get("TimeIncrement")}
    for axis, unit in units.items():
        if size := attributes.get(f"PhysicalSize{axis}"):
            scales[axis] = convert_length(float(size), unit, units["X"])
    return _ScaleMetadata(scales, units["X"], attributes.get("TimeIncrementUnit", SECOND.symbol))
