"""Tracks in the Graph Exchange File Format (GEFF), through the optional `geff` package."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from flowgraph.io.errors import import_optional
from flowgraph.io.paths import DirectoryLayout
from flowgraph.tables.result import Result, build_result, find_rows
from flowgraph.tables.schema import UNUSED, get_axes
from flowgraph.units import FRAME, PIXEL, Calibration, Unit, get_unit

DIRECTORY_LAYOUT = DirectoryLayout(
    required="edges", optional=("nodes", r"\.zattrs", r"\.zgroup", r"zarr\.json")
)
ID_COLUMN_BY_GEFF_NAME = {"tracklet": "track_id", "lineage": "lineage_id"}
# Each property is stored as a directory, so its name has no slash and no leading dot.
VALID_PROPERTY_NAME = re.compile(r"[^./\\][^/\\]*")

# For each property: an array of "values", and a "missing" mask or None.
type Properties = dict[str, dict[str, Any]]


def write_geff(path: Path, result: Result) -> None:
    """Write positions in pixels and frames, with the calibration as the scale of each axis."""
    geff = import_optional("geff", extra="geff")
    core_io = import_optional("geff.core_io", extra="geff")
    points, links = result.points, result.links
    node_properties = _convert_to_properties(points)
    for name in ID_COLUMN_BY_GEFF_NAME.values():
        # In GEFF an isolated node is a track of its own, so it gets a unique negative id.
        ids = node_properties[name]["values"]
        node_properties[name]["values"] = np.where(ids == UNUSED, UNUSED - np.arange(len(ids)), ids)
    metadata = geff.GeffMetadata(
        directed=True,
        axes=_build_axes(get_axes(points), result.calibration),
        node_props_metadata={},
        edge_props_metadata={},
        track_node_props=ID_COLUMN_BY_GEFF_NAME,
        extra={"flowgraph": {"columns": list(node_properties)}},  # GEFF does not keep the order
    )
    node_ids = np.arange(len(points), dtype=np.uint64)
    edge_ids = links[["source", "target"]].to_numpy(np.uint64)
    edge_properties = _convert_to_properties(links.drop(columns=["source", "target"]))
    core_io.write_arrays(path, node_ids, node_properties, edge_ids, edge_properties, metadata)


def read_geff(path: Path) -> Result:
    """Read a graph that has one time axis and two or three space axes."""
    graph = import_optional("geff.core_io", extra="geff").read_to_memory(path)
    metadata = graph["metadata"]
    time_axis, space_axes = _find_axes(metadata.axes or [])

    nodes = _convert_to_table(graph["node_props"])
    # A graph converted from TrackMate has a physical time axis, and the frame as another property.
    frame_name = next((name for name in ("frame", "FRAME") if name in nodes), time_axis.name)
    stored_names = [frame_name, *(axis.name for axis in space_axes.values())]
    coordinates = nodes[stored_names].set_axis(["frame", *space_axes], axis=1)
    points = coordinates.join(nodes.drop(columns=[*coordinates, *stored_names], errors="ignore"))
    if flowgraph_metadata := metadata.extra.get("flowgraph"):
        ids = {name: points[name].clip(lower=UNUSED) for name in ID_COLUMN_BY_GEFF_NAME.values()}
        points = points[flowgraph_metadata["columns"]].assign(**ids)

    pairs = find_rows(graph["edge_ids"], graph["node_ids"])
    confidence = _convert_to_table(graph["edge_props"]).get("confidence")
    calibration = Calibration.from_metadata(
        spacing=[axis.scale for axis in space_axes.values()],
        frame_interval=time_axis.scale,
        space_unit=space_axes["x"].scaled_unit,
        time_unit=time_axis.scaled_unit,
    )
    return build_result(
        points, pairs, confidence, point_ids=graph["node_ids"], calibration=calibration
    )


def _find_axes(axes: list[Any]) -> tuple[Any, dict[str, Any]]:
    """Return GEFF's time axis, and its space axes keyed by (z), y, x in that order."""
    time_axes = [axis for axis in axes if axis.type == "time"]
    space_axes = [axis for axis in axes if axis.type == "space"]
    if len(time_axes) != 1 or len(space_axes) not in (2, 3):
        raise ValueError("it must have one time axis, and two or three space axes")
    letters = "zyx"[-len(space_axes) :]
    # Names such as "POSITION_X" identify the axes. Otherwise their stored order does.
    axis_by_letter = {axis.name[-1].lower(): axis for axis in space_axes}
    if set(axis_by_letter) == set(letters):
        space_axes = [axis_by_letter[letter] for letter in letters]
    return time_axes[0], dict(zip(letters, space_axes, strict=True))


def _build_axes(space_names: list[str], calibration: Calibration) -> list[dict[str, Any]]:
    axes = [_build_axis("frame", "time", FRAME, calibration.frame_interval, calibration.time_unit)]
    for name, size in zip(space_names, calibration.get_spacing(len(space_names)), strict=True):
        scale = size if calibration.spacing else None
        axes.append(_build_axis(name, "space", PIXEL, scale, calibration.space_unit))
    return axes


def _build_axis(
    name: str, axis_type: str, unit: Unit, scale: float | None, scaled_unit: str | None
) -> dict[str, Any]:
    axis: dict[str, Any] = {"name": name, "type": axis_type, "unit": unit.name}
    if scale:
        axis |= {"scale": scale, "scaled_unit": scaled_unit and get_unit(scaled_unit).name}
    return axis


def _convert_to_properties(table: pd.DataFrame) -> Properties:
    """Convert each column to a numeric array, or else to an array of strings."""
    properties = {}
    for name, column in table.items():
        if not VALID_PROPERTY_NAME.fullmatch(str(name)):
            raise ValueError(f"GEFF cannot hold a column named {name!r}: rename it")
        if column.dtype.kind in "biuf":
            values = column.to_numpy(column.dtype.type, na_value=0)
        else:
            codes, unique_values = pd.factorize(column)
            values = np.array([*map(str, unique_values), ""])[codes]  # code -1 is missing
        missing = column.isna().to_numpy()
        properties[str(name)] = {"values": values, "missing": missing if missing.any() else None}
    return properties


def _convert_to_table(properties: Properties) -> pd.DataFrame:
    """Convert the scalar properties to columns, and skip the others."""
    columns = {}
    for name, arrays in properties.items():
        values, missing = arrays["values"], arrays["missing"]
        if values.ndim != 1 or values.dtype == object:
            continue
        column = pd.Series(values)
        if missing is not None:
            if values.dtype.kind in "biu":
                column = column.convert_dtypes()  # nullable, so that masking keeps the type
            column = column.mask(missing)
        columns[name] = column
    return pd.DataFrame(columns)
