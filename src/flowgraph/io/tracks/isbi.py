"""Tracks in the XML format of the ISBI 2012 Particle Tracking Challenge."""

from pathlib import Path
from xml.etree.ElementTree import Element

import pandas as pd

from flowgraph.io.tracks.xml_utils import (
    XML_DECLARATION,
    drop_zero_z,
    format_elements,
    group_elements,
    parse_numeric_attributes,
)
from flowgraph.tables.result import Result, build_result, link_by_track_id
from flowgraph.tables.schema import UNUSED


def write_isbi(path: Path, result: Result) -> None:
    """Write each track as a particle. Unused points and other columns are omitted."""
    for endpoint, events in ("source", "divisions"), ("target", "merges"):
        if result.links[endpoint].duplicated().any():
            raise ValueError(
                f"ISBI XML cannot hold {events}: save as .h5, .csv, .geff or TrackMate's .xml"
            )
    points = result.points[result.points["track_id"] != UNUSED].sort_values("frame", kind="stable")
    detections = pd.DataFrame(
        {"t": points["frame"], "x": points["x"], "y": points["y"], "z": points.get("z", 0.0)}
    )
    detection_elements = format_elements("detection", detections)
    with path.open("w", encoding="utf-8") as file:
        file.write(XML_DECLARATION)
        file.write('<root>\n<TrackContestISBI2012 SNR="?" density="?" scenario="?">\n')
        file.writelines(group_elements("particle", detection_elements, points["track_id"]))
        file.write("</TrackContestISBI2012>\n</root>\n")


def read_isbi(root: Element) -> Result:
    """Read ISBI XML, or TrackMate's "Export tracks to XML", which has the same particles."""
    is_trackmate_export = root.tag == "Tracks"
    if not is_trackmate_export and next(root.iter("TrackContestISBI2012"), None) is None:
        raise ValueError(f"it is XML with the root <{root.tag}>, not TrackMate or ISBI XML")
    rows = [
        detection.attrib | {"particle": particle_index}
        for particle_index, particle in enumerate(root.iter("particle"))
        for detection in particle
    ]
    points = parse_numeric_attributes(rows, ["t", "z", "y", "x", "particle"])
    points = points.rename(columns={"t": "frame"})
    pairs = link_by_track_id(points["frame"].to_numpy(), points.pop("particle"))
    return build_result(drop_zero_z(points), pairs)
