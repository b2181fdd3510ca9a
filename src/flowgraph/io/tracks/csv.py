"""Tracks as one CSV table, in which each point refers to its predecessor by id."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from flowgraph.io.points.reader import parse_points
from flowgraph.tables.result import Result, build_result, link_by_track_id
from flowgraph.tables.schema import find_unused_name, get_text_columns
from flowgraph.units import Calibration


class LinkColumns(NamedTuple):
    """The names of the columns that describe one incoming link of a point."""

    source_id: str
    confidence: str


POINT_ID_COLUMN = "point_id"
FIRST_LINK = LinkColumns("previous_id", "link_confidence")
SECOND_LINK = LinkColumns("other_previous_id", "other_link_confidence")  # of a merge
TRACK_ID_COLUMNS = "track_id", "particle", "TRACK_ID"  # of flowgraph, trackpy and TrackMate

# Text that a spreadsheet would evaluate as a formula or strip of leading zeros is escaped with a
# leading apostrophe. Such text that has apostrophes already gets one more, so escaping is lossless.
UNSAFE_TEXT_LOOKAHEAD = r"(?='*(?:[=+\-@\t\r]|0\d))"
ESCAPE_POSITION = re.compile(f"^{UNSAFE_TEXT_LOOKAHEAD}")
ESCAPE_APOSTROPHE = re.compile(f"^'{UNSAFE_TEXT_LOOKAHEAD}")


def write_csv(path: Path, result: Result) -> None:
    """Write a row per point, with the id of its predecessor, or of both after a merge."""
    points, links = result.points, result.links
    reserved_names = POINT_ID_COLUMN, *FIRST_LINK, *SECOND_LINK
    table = points.rename(columns={name: find_unused_name(name, points) for name in reserved_names})
    table[POINT_ID_COLUMN] = np.arange(len(table))

    is_second_link = links["target"].duplicated()
    if links["target"][is_second_link].duplicated().any():
        raise ValueError("CSV cannot hold a merge of more than two objects: save as .h5")
    links_by_columns = {FIRST_LINK: links[~is_second_link]}
    if is_second_link.any():
        links_by_columns[SECOND_LINK] = links[is_second_link]
    for columns, incoming_links in links_by_columns.items():
        links_by_target = incoming_links.set_index("target")
        table[columns.source_id] = links_by_target["source"].astype("Int64")
        if "confidence" in links:
            table[columns.confidence] = links_by_target["confidence"]
    _substitute_text(table, ESCAPE_POSITION, "'").to_csv(path, index=False, encoding="utf-8")


def read_csv(path: Path) -> Result:
    """Read a table from `write_csv`, or any table of points that has a column of track ids."""
    table = _substitute_text(parse_points(path, user_columns={}), ESCAPE_APOSTROPHE, "")
    if {POINT_ID_COLUMN, FIRST_LINK.source_id} <= set(table):
        return _build_from_point_ids(table)
    return _build_from_track_ids(table)


def _build_from_track_ids(table: pd.DataFrame) -> Result:
    id_column = next((name for name in TRACK_ID_COLUMNS if name in table), None)
    if id_column is None:
        raise ValueError(f"it has points, but no column of track ids, such as {TRACK_ID_COLUMNS}")
    pairs = link_by_track_id(table["frame"].to_numpy(), table[id_column])
    return build_result(table, pairs, calibration=table.attrs.get("calibration", Calibration()))


def _build_from_point_ids(table: pd.DataFrame) -> Result:
    """Build the links from the id and link columns, which are removed from `table`."""
    point_ids = pd.Index(table.pop(POINT_ID_COLUMN))
    if point_ids.equals(table.index):
        point_ids = table.index  # lookups in a RangeIndex need no hash table
    if not point_ids.is_unique:
        raise ValueError(f"{POINT_ID_COLUMN} {point_ids[point_ids.duplicated()][0]} is in two rows")
    pair_arrays, confidence_arrays = [], []
    for columns in FIRST_LINK, SECOND_LINK:
        if columns.source_id not in table:
            continue
        source_ids = table.pop(columns.source_id).dropna()
        source_rows = point_ids.get_indexer(pd.Index(source_ids.astype(np.int64)))
        target_rows = source_ids.index
        if (source_rows < 0).any():
            unknown_id = source_ids.iloc[source_rows.argmin()]
            raise ValueError(f"{columns.source_id} {unknown_id:g} matches no {POINT_ID_COLUMN}")
        pair_arrays.append(np.c_[source_rows, target_rows])
        if columns.confidence in table:
            confidence_arrays.append(table.pop(columns.confidence).to_numpy()[target_rows])
    confidence = np.concatenate(confidence_arrays) if confidence_arrays else None
    return build_result(table, np.concatenate(pair_arrays), confidence, point_ids=point_ids)


def _substitute_text(table: pd.DataFrame, pattern: re.Pattern, replacement: str) -> pd.DataFrame:
    """Return a copy of `table` with `pattern` replaced in every string, including column names."""

    def substitute_value(value: object) -> object:
        return pattern.sub(replacement, value) if isinstance(value, str) else value

    table = table.copy(deep=False)
    for name in get_text_columns(table):
        strings = (value for value in table[name].unique() if isinstance(value, str))
        if changes := {old: new for old in strings if (new := substitute_value(old)) != old}:
            table[name] = table[name].astype(object).replace(changes)
    return table.rename(columns=substitute_value)
