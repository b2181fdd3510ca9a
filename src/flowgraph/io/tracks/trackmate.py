"""Tracks in TrackMate's XML format.

TrackMate calls a point a spot, a link an edge, a lineage a track, and a column a feature. Its
positions are in physical units.
"""

import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np
import pandas as pd

from flowgraph.io.tracks.xml_utils import (
    XML_DECLARATION,
    drop_zero_z,
    format_attributes,
    format_elements,
    group_elements,
    parse_numeric_attributes,
)
from flowgraph.tables.from_solution import remove_short_lineages
from flowgraph.tables.result import ID_COLUMNS, Result, build_result, find_rows, resolve_fragments
from flowgraph.tables.schema import NO_ROW, find_unused_name, get_axes
from flowgraph.units import FRAME, PIXEL, Calibration

TRACKMATE_VERSION = "7.0.0"  # the release whose file layout is written
DEFAULT_SPOT_DIAMETER_PIXELS = 6.0  # if neither the area nor the cell diameter is known
POSITION_FEATURE_BY_AXIS = {"z": "POSITION_Z", "y": "POSITION_Y", "x": "POSITION_X"}
# The attributes of the element <ImageData>.
SPACING_ATTRIBUTES = "voxeldepth", "pixelheight", "pixelwidth"
LENGTH_ATTRIBUTE_BY_AXIS = {"z": "nslices", "frame": "nframes", "y": "height", "x": "width"}
DIMENSION_BY_FEATURE = {
    "POSITION_T": "TIME",
    "RADIUS": "LENGTH",
    "QUALITY": "QUALITY",
    **dict.fromkeys(POSITION_FEATURE_BY_AXIS.values(), "POSITION"),
}
RESERVED_SPOT_ATTRIBUTES = "ID", "name", "ROI_N_POINTS"
# Substituting "_" yields a valid XML name: not empty, and not starting with a digit or "xml".
INVALID_NAME_PARTS = re.compile(r"^(?=\d|$|[xX][mM][lL])|\W", re.ASCII)


def write_trackmate(path: Path, result: Result) -> None:
    """Write the points with their numeric columns, and the links grouped by lineage."""
    spots = _build_spot_table(result)
    if len(spots) and spots["FRAME"].min() < 0:
        raise ValueError("TrackMate XML cannot hold negative frames: save as .h5, .csv or .geff")
    links = result.links
    edges = pd.DataFrame({"SPOT_SOURCE_ID": links["source"], "SPOT_TARGET_ID": links["target"]})
    if "confidence" in links:
        edges["CONFIDENCE"] = links["confidence"]
    edge_lineage_ids = result.points["lineage_id"].to_numpy()[links["source"]]
    lineage_ids = np.unique(edge_lineage_ids)
    tracks = pd.DataFrame({"TRACK_ID": lineage_ids, "TRACK_INDEX": range(len(lineage_ids))})
    units = {
        "spatialunits": result.calibration.space_unit or PIXEL.name,
        "timeunits": result.calibration.time_unit or FRAME.name,
    }
    spot_elements = format_elements("Spot", spots, ' ID="{0}" name="ID{0}"')
    frame_elements = group_elements("SpotsInFrame", spot_elements, spots["FRAME"], ' frame="{key}"')
    track_elements = group_elements(
        "Track",
        format_elements("Edge", edges),
        edge_lineage_ids,
        ' name="Track_{key}" TRACK_ID="{key}" TRACK_INDEX="{index}"',
    )
    image_attributes = format_attributes(_build_image_data(result))

    with path.open("w", encoding="utf-8") as file:
        file.write(f'{XML_DECLARATION}<TrackMate version="{TRACKMATE_VERSION}">\n<Log />\n')
        file.write(f"<Model{format_attributes(units)}>\n<FeatureDeclarations>\n")
        file.writelines(_format_feature_declarations("SpotFeatures", spots))
        file.writelines(_format_feature_declarations("EdgeFeatures", edges))
        file.writelines(_format_feature_declarations("TrackFeatures", tracks))
        file.write(f'</FeatureDeclarations>\n<AllSpots nspots="{len(spots)}">\n')
        file.writelines(frame_elements)
        file.write("</AllSpots>\n<AllTracks>\n")
        file.writelines(track_elements)
        file.write("</AllTracks>\n<FilteredTracks>\n")
        file.writelines(format_elements("TrackID", tracks[["TRACK_ID"]]))
        file.write("</FilteredTracks>\n</Model>\n")
        file.write(f"<Settings>\n<ImageData{image_attributes} />\n</Settings>\n")
        file.write('<GUIState state="ConfigureViews" />\n')
        file.write("<DisplaySettings>{}</DisplaySettings>\n</TrackMate>\n")


def read_trackmate(root: Element) -> Result:
    """Read all spots and edges, ignoring TrackMate's filters. Positions are converted to pixels."""
    spots = parse_numeric_attributes(
        [spot.attrib for spot in root.iterfind("Model/AllSpots/*/Spot")],
        ["FRAME", *POSITION_FEATURE_BY_AXIS.values(), "ID"],
    )
    endpoint_columns = ["SPOT_SOURCE_ID", "SPOT_TARGET_ID"]
    edges = parse_numeric_attributes(
        [edge.attrib for edge in root.iterfind("Model/AllTracks/*/Edge")], endpoint_columns
    )
    pairs = find_rows(edges[endpoint_columns].to_numpy(), spots["ID"])
    if (pairs < 0).any():
        raise ValueError("an edge refers to a spot ID that does not exist")
    is_backward = np.diff(spots["FRAME"].to_numpy()[pairs]) < 0  # TrackMate's edges are undirected
    pairs = np.where(is_backward, pairs[:, ::-1], pairs)

    image_data = _get_attributes(root, "Settings/ImageData")
    stored_spacing = map(image_data.get, SPACING_ATTRIBUTES)
    spacing = Calibration.from_metadata(stored_spacing, None, None, None).get_spacing(3)
    coordinates = {"frame": spots.pop("FRAME")}
    for (axis, feature), size in zip(POSITION_FEATURE_BY_AXIS.items(), spacing, strict=True):
        coordinates[axis] = spots.pop(feature) / size
    spots = drop_zero_z(pd.DataFrame(coordinates).join(spots))

    validated = build_result(spots, pairs, edges.get("CONFIDENCE"))
    spots = spots.assign(frame=validated.points["frame"])
    # A spot without edges belongs to no TrackMate track, so it becomes an unused point.
    points, links = remove_short_lineages(spots, validated.links, 2, "isolated")
    if "fragment_of" in spots:
        renamed = find_unused_name("fragment_of", spots)
        points = points.drop(columns=renamed).assign(fragment_of=spots["fragment_of"])
        points = resolve_fragments(points, spots["ID"])
    if "fragment_of" in points:
        points.loc[(points["fragment_of"] != NO_ROW) & (points["track_id"] < 0), "reason"] = (
            "fragment"
        )
    if "filled" in spots:  # restore the column of `fill_gaps`, which `track_speeds` depends on
        points = points.drop(columns="input_filled").assign(filled=spots["filled"] > 0)

    model = _get_attributes(root, "Model")
    calibration = Calibration.from_metadata(
        spacing=spacing[-len(get_axes(points)) :],
        frame_interval=image_data.get("timeinterval"),
        space_unit=model.get("spatialunits"),
        time_unit=model.get("timeunits"),
    )
    return Result(points, links, calibration=calibration)


def _get_attributes(root: Element, element_path: str) -> dict[str, str]:
    element = root.find(element_path)
    return {} if element is None else element.attrib


def _build_image_data(result: Result) -> dict[str, Any]:
    """Describe the movie. If its shape is unknown, use the smallest that contains all points."""
    points, calibration = result.points, result.calibration
    image_data: dict[str, Any] = {"filename": "", "folder": ""}
    for axis, attribute in LENGTH_ATTRIBUTE_BY_AXIS.items():
        image_data[attribute] = math.ceil(np.max(np.asarray(points.get(axis, 0)), initial=0)) + 1
    for axis, length in zip(
        ["frame", *get_axes(points)], result.metadata.shape or (), strict=False
    ):
        image_data[LENGTH_ATTRIBUTE_BY_AXIS[axis]] = length
    image_data |= dict(zip(SPACING_ATTRIBUTES, calibration.get_spacing(3).tolist(), strict=True))
    image_data["timeinterval"] = calibration.frame_interval or 1.0
    return image_data


def _build_spot_table(result: Result) -> pd.DataFrame:
    """Return the features that TrackMate requires, and every numeric column of the points."""
    points = result.points.reset_index(drop=True)
    spacing = result.calibration.get_spacing(3)
    spots = pd.DataFrame({"FRAME": points["frame"]})
    for (axis, feature), size in zip(POSITION_FEATURE_BY_AXIS.items(), spacing, strict=True):
        spots[feature] = points.get(axis, 0.0) * size
    spots["POSITION_T"] = points["frame"] * (result.calibration.frame_interval or 1.0)

    other_columns = points.drop(columns=["frame", *get_axes(points), *ID_COLUMNS])
    for name, values in other_columns.select_dtypes(["number", "bool"]).items():
        feature = INVALID_NAME_PARTS.sub("_", str(name))
        feature = find_unused_name(feature, {*spots, *RESERVED_SPOT_ATTRIBUTES})
        spots[feature] = values.astype(np.int64 if _fits_java_int(values) else float)

    radius = _compute_radius(points, spacing, result.metadata.cell_diameter)
    defaults = {"RADIUS": radius, "QUALITY": 1.0, "VISIBILITY": 1}
    return spots.assign(**{name: value for name, value in defaults.items() if name not in spots})


def _fits_java_int(values: pd.Series) -> bool:
    return values.dtype.kind in "biu" and not values.hasnans and bool((values.abs() < 2**31).all())


def _compute_radius(
    points: pd.DataFrame, spacing: np.ndarray, cell_diameter: float | None
) -> pd.Series | float:
    """Return the physical radius of the disk or ball with each point's `area`, or a default."""
    x_spacing = spacing[-1]
    default_radius = (cell_diameter or DEFAULT_SPOT_DIAMETER_PIXELS) / 2
    if "area" not in points or not pd.api.types.is_numeric_dtype(points["area"]):
        return default_radius * x_spacing
    ndim = len(get_axes(points))
    unit_ball_volume = np.pi if ndim == 2 else np.pi * 4 / 3
    # In isotropic pixels whose side is the spacing along x.
    volume = points["area"].astype(float) * spacing[-ndim:].prod() / x_spacing**ndim
    return ((volume / unit_ball_volume) ** (1 / ndim)).fillna(default_radius) * x_spacing


def _format_feature_declarations(tag: str, table: pd.DataFrame) -> Iterator[str]:
    yield f"<{tag}>\n"
    for name, dtype in table.dtypes.items():
        attributes = {
            "feature": name,
            "name": name,
            "shortname": name,
            "dimension": DIMENSION_BY_FEATURE.get(str(name), "NONE"),
            "isint": "true" if dtype.kind == "i" else "false",
        }
        yield f"<Feature{format_attributes(attributes)} />\n"
    yield f"</{tag}>\n"
