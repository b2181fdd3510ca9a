"""`Result`: the data of `Tracks`, which the lower layers read and write."""

from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
import pandas as pd

from flowgraph._utils.indexing import pair_equal_values
from flowgraph._utils.validation import raise_if_invalid, validate_integers
from flowgraph.graph.solution import Solution
from flowgraph.tables.from_solution import REASONS, build_tables_from_links, decode_reasons
from flowgraph.tables.metadata import ProviderMetadata
from flowgraph.tables.schema import (
    NO_ROW,
    UNUSED,
    build_links_table,
    check_point_columns,
    check_time_order,
    find_unused_name,
    get_axes,
    validate_links,
)
from flowgraph.units import Calibration

ID_COLUMNS = {"track_id", "lineage_id", "reason"}


class LinkedPoints(Protocol):
    """A points table with a links table, such as `Tracks` or a simulator's ground truth."""

    @property
    def points(self) -> pd.DataFrame: ...
    @property
    def links(self) -> pd.DataFrame: ...


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """The fields of `Tracks`, which documents them."""

    points: pd.DataFrame
    links: pd.DataFrame
    solution: Solution | None = None
    occlusions: pd.DataFrame | None = None
    calibration: Calibration = field(default_factory=Calibration)
    record: dict[str, Any] = field(default_factory=dict)
    nodes: pd.DataFrame | None = None
    metadata: ProviderMetadata = field(default_factory=ProviderMetadata)
    occlusion_links: pd.DataFrame | None = None

    def __post_init__(self) -> None:
        """Validate tables that have no ids, such as a ground truth, and compute their ids."""
        if "track_id" not in getattr(self.points, "columns", ()):
            is_table = isinstance(self.links, pd.DataFrame)
            confidence = self.links.get("confidence") if is_table else None
            result = build_result(self.points, self.links, confidence, name="points")
            vars(self).update(points=result.points, links=result.links)


def build_result(
    points: pd.DataFrame,
    pairs: Any,
    confidence: Any = None,
    name: str = "the file",
    point_ids: Any = None,
    **fields: Any,
) -> Result:
    """Validate external `points` and linked `pairs` of rows. Compute the ids if they are missing.

    Error messages call the points `name`. The column `fragment_of` refers to `point_ids`, by
    default the row numbers. `fields` are passed to `Result`.
    """
    check_point_columns(points, name)
    points = points.reset_index(drop=True)
    points = points.assign(frame=validate_integers("frame", points["frame"]).astype(np.int64))
    for axis in get_axes(points):
        values = points[axis].to_numpy(float)
        raise_if_invalid(axis, values, ~np.isfinite(values), "it must be finite")
    pairs = validate_links("links", pairs, len(points))
    check_time_order("links", pairs, points["frame"].to_numpy())
    columns = {} if confidence is None else {"confidence": np.asarray(confidence, float)}
    links = build_links_table(pairs, **columns)
    if not set(points) >= ID_COLUMNS:
        return Result(*build_tables_from_links(points, links), **fields)
    # A missing or unknown reason becomes "", whose code is 0.
    indices, reasons = pd.factorize(points["reason"])
    reason_codes = np.append(pd.Index(REASONS).get_indexer(reasons).clip(0), 0)[indices]
    points = points.assign(reason=decode_reasons(reason_codes))
    if "fragment_of" in points:
        points = resolve_fragments(points, points.index if point_ids is None else point_ids)
    return Result(points, links, **fields)


def resolve_fragments(points: pd.DataFrame, point_ids: Any) -> pd.DataFrame:
    """Convert `fragment_of` from `point_ids` to rows, since another tool may have reordered them.

    An id that is not in `point_ids` becomes -1. A column that refers to other frames, or that is
    not numeric, does not describe unions, and is renamed to `input_fragment_of`.
    """
    column, frame = points["fragment_of"], points["frame"].to_numpy()
    if column.dtype.kind in "iuf" or column.empty:
        ids = column.fillna(NO_ROW).to_numpy(np.int64)
        rows = np.where(ids == NO_ROW, NO_ROW, find_rows(ids, point_ids))
        if (frame[rows] == frame)[rows != NO_ROW].all():
            return points.assign(fragment_of=rows)
    return points.rename(columns={"fragment_of": find_unused_name("fragment_of", points)})


def find_rows(query_ids: np.ndarray, ids: Any) -> np.ndarray:
    """Return the index in `ids` of each of `query_ids`, or -1, in the shape of `query_ids`."""
    return pd.Index(ids).get_indexer(pd.Index(query_ids.ravel())).reshape(query_ids.shape)


def link_by_track_id(frame: np.ndarray, track_id: Any) -> np.ndarray:
    """Return the (E, 2) consecutive rows of each track. A missing or negative id is no track."""
    ids = pd.Series(track_id).reset_index(drop=True)
    track_index = pd.factorize(ids.where(~(pd.to_numeric(ids, errors="coerce") < 0)))[0]
    rows = np.argsort(frame, kind="stable")
    rows = rows[track_index[rows] != UNUSED]
    pairs = rows[pair_equal_values(track_index[rows])]
    if (is_same_frame := np.diff(frame[pairs]).ravel() == 0).any():
        row = pairs[is_same_frame.argmax(), 0]
        raise ValueError(
            f"track {ids[row]} has two points in frame {frame[row]}, so its links are unknown: "
            "read a format that holds them, such as TrackMate's XML"
        )
    return pairs
