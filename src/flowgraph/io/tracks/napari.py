"""Convert tracks to the arguments of napari's Tracks layer."""

from typing import Any

import numpy as np

from flowgraph.tables.result import Result
from flowgraph.tables.schema import UNUSED, get_axes


def build_layer_arguments(result: Result, calibrated: bool) -> dict[str, Any]:
    """Return the layer's `data`, `graph` and `features`, and its `scale` if `calibrated`."""
    points, links = result.points, result.links
    axes = get_axes(points)
    is_used = points["track_id"] != UNUSED
    if not is_used.any():
        raise ValueError("there are no tracks, and napari cannot show an empty Tracks layer")
    if "confidence" in links:
        incoming_confidence = links.groupby("target")["confidence"].min()
        points = points.assign(confidence=incoming_confidence.reindex(points.index, fill_value=1.0))
    points = points[is_used].sort_values(["track_id", "frame"], ignore_index=True)
    features = points.drop(columns=["frame", *axes]).select_dtypes(["number", "bool"])
    arguments = {
        "data": points[["track_id", "frame", *axes]].to_numpy(float),
        "graph": _find_parent_tracks(result),
        "features": features.astype(float).rename(columns=str),
    }
    if calibrated:
        arguments["scale"] = [1.0, *result.calibration.get_spacing(len(axes))]
    return arguments


def _find_parent_tracks(result: Result) -> dict[int, list[int]]:
    """Map the id of each track that starts at a division or merge to the ids of its parents."""
    track_id = result.points["track_id"].to_numpy()
    source_track = track_id[result.links["source"].to_numpy()]
    target_track = track_id[result.links["target"].to_numpy()]
    parents_by_track: dict[int, list[int]] = {}
    for parent, child in np.c_[source_track, target_track][source_track != target_track].tolist():
        parents_by_track.setdefault(child, []).append(parent)
    return parents_by_track
