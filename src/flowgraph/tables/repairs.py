"""The repairs that a result makes to the segmentation: unions, shared masks and debris."""

import numpy as np
import pandas as pd

from flowgraph.tables.occlusions import append_occlusion_rows
from flowgraph.tables.result import Result
from flowgraph.tables.schema import NO_ROW, UNUSED, get_axes
from flowgraph.units import Calibration

REPAIR_KINDS = ["union", "shared", "debris"]
UNKNOWN_COUNT = -1  # the cells of a shared mask, in a format that does not store occlusions


def find_repairs(result: Result) -> pd.DataFrame:
    """Return the table of `Tracks.repairs`."""
    points, hypotheses = result.points, result.metadata.hypotheses
    reason = points.get("reason", pd.Series("", points.index))
    fragment_of = points.get("fragment_of", pd.Series([], dtype=np.int64))
    is_debris = reason == "debris"
    if hypotheses is not None:  # confirming that a mask is debris forbids it
        candidates = np.flatnonzero(np.isfinite(hypotheses.debris_log_odds))
        is_debris |= (reason == "forbidden") & points.index.isin(candidates)
    if result.occlusions is None:
        cell_counts = pd.Series(UNKNOWN_COUNT, points.index[reason == "shared"])
    else:
        cell_counts = result.occlusions["mask"].value_counts()
    counts_by_kind = [
        fragment_of[fragment_of != NO_ROW].value_counts() + 1,
        cell_counts,
        pd.Series(1, points.index[is_debris]),
    ]
    rows = np.concatenate([counts.index.to_numpy(np.int64) for counts in counts_by_kind])
    repairs = points[["frame", *get_axes(points)]].reindex(rows)
    repairs.insert(0, "kind", np.repeat(REPAIR_KINDS, list(map(len, counts_by_kind))))
    repairs = repairs.assign(row=rows, member_count=np.concatenate(counts_by_kind))
    return repairs[repairs["frame"].notna()].sort_values(["frame", "row"], ignore_index=True)


def check_occlusions_are_stored(result: Result) -> None:
    """Raise if rendering `result` would erase its shared masks."""
    if result.occlusions is None and (find_repairs(result)["kind"] == "shared").any():
        raise ValueError(
            "these tracks have shared masks, but their file does not store the cells in them: "
            "save the tracks as .h5, which does"
        )


def build_mask_table(
    points: pd.DataFrame, occlusions: pd.DataFrame | None, calibration: Calibration
) -> pd.DataFrame:
    """Return the table from which the corrected segmentation is rendered.

    A fragment has the `track_id` of its union, and a shared mask has one more row for each of its
    cells. `attrs["calibration"]` holds the spacing by which such a mask is divided.
    """
    table = points.copy(deep=False)
    if "fragment_of" in points:
        union_ids = points["track_id"].reindex(points["fragment_of"], fill_value=UNUSED)
        table["track_id"] = np.maximum(points["track_id"], union_ids.to_numpy())
    if occlusions is not None and len(occlusions):
        table = append_occlusion_rows(table, occlusions[occlusions["mask"].isin(points.index)])
    table.attrs = {"calibration": calibration}
    return table
