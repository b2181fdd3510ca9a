"""Read a table of detections from CSV, as analysis programs and spreadsheets write it."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from flowgraph._utils.messages import Argument, Message
from flowgraph.io.errors import wrap_read_errors
from flowgraph.io.paths import FilePath, validate_input_path
from flowgraph.io.points.column_names import ROLES, find_role_columns
from flowgraph.io.points.csv_dialect import (
    NUMBER_PATTERNS,
    TRACKMATE_SUBHEADER_ROWS,
    Header,
    parse_csv,
)
from flowgraph.tables.schema import convert_integer_columns, find_unused_name
from flowgraph.units import Calibration

# The columns by which CellProfiler distinguishes the movies in one table.
MOVIE_ID_COLUMNS = "Group_Number", "Metadata_Well", "Metadata_Site", "Metadata_Series"
# Other columns with these names get a prefix. `track_points` rejects "Z" as a misspelling of "z".
RESERVED_NAMES = {*ROLES, "Z"}


def read_points(
    path: FilePath, columns: Mapping[str, str] | None = None, *, decimal: str | None = None
) -> pd.DataFrame:
    """Read a CSV table of detections, for `track_points`.

    The encoding, separator, header line and decimal mark are detected.

    Parameters
    ----------
    path : str or path-like
        A CSV file from trackpy, scikit-image, TrackMate, CellProfiler, btrack, ImageJ or a
        spreadsheet.
    columns : mapping, optional
        The file's column name for any of "frame", "z", "y" and "x" that is not recognized, such as
        `{"frame": "Image", "x": "Column"}`.
    decimal : {".", ","}, optional
        The decimal mark. Required only if the numbers are ambiguous, as "1,250" is.

    Returns
    -------
    pandas.DataFrame
        One row per detection: `frame` as integers, (`z`), `y` and `x` in the file's units, and then
        all other columns. A `z` that is 0 throughout is dropped.

    Raises
    ------
    ValueError
        If a required column is missing or ambiguous, or has an invalid value.

    Examples
    --------
    >>> import flowgraph as fg
    >>> points = fg.read_points("spots.csv", columns={"frame": "Image"})  # doctest: +SKIP
    """
    user_columns = dict(columns or {})
    expanded_path = validate_input_path(path)
    if not set(user_columns) <= set(ROLES):
        raise ValueError(
            f"the keys of columns must be among frame, z, y and x, not {list(user_columns)}"
        )
    if decimal not in (None, *NUMBER_PATTERNS):
        raise ValueError(f"decimal must be '.' or ',', not {decimal!r}")
    with wrap_read_errors("points", path):
        return parse_points(expanded_path, user_columns, decimal)


def parse_points(
    path: Path, user_columns: dict[str, str], decimal: str | None = None
) -> pd.DataFrame:
    """Implement `read_points` for validated arguments. Errors do not name the file."""
    table, header, subheader_rows = parse_csv(path, user_columns, decimal)
    table = _drop_blank_rows(table, header)
    header = _select_varying_frame_column(table, header, user_columns)
    _check_duplicate_columns(table, header)
    coordinates = {
        role: _validate_role_column(table[index], header.names[index], role)
        for role, index in header.role_columns.items()
    }
    if "z" in coordinates and not coordinates["z"].any():
        del coordinates["z"]
    other_columns = _collect_other_columns(table, header)
    _check_single_movie(other_columns)
    points = pd.DataFrame(coordinates | other_columns, copy=False).reset_index(drop=True)
    if len(subheader_rows) == TRACKMATE_SUBHEADER_ROWS and "POSITION_T" in points:
        points.attrs["calibration"] = _get_trackmate_calibration(points, header, subheader_rows[-1])
    return points


def _drop_blank_rows(table: pd.DataFrame, header: Header) -> pd.DataFrame:
    lines_without_x = table.index[table[header.role_columns["x"]].isna()]
    if not len(lines_without_x):
        return table
    table = table.drop(index=lines_without_x[table.loc[lines_without_x].isna().all(axis=1)])
    # The NaNs of the blank rows made pandas parse integer columns as floats.
    return convert_integer_columns(table, table.select_dtypes(float).columns)


def _select_varying_frame_column(
    table: pd.DataFrame, header: Header, user_columns: dict[str, str]
) -> Header:
    """Replace a constant frame column by another alias of "frame" that varies, if there is one.

    ImageJ and CellProfiler write several such columns, for example "Frame" and "Slice".
    """
    frame = table[header.role_columns["frame"]]
    if len(frame) and frame.ne(frame.iloc[0]).any():
        return header
    constant_columns = np.flatnonzero(table.nunique() < 2).tolist()
    role_columns = find_role_columns(header.names, user_columns, constant_columns)
    return header._replace(role_columns=header.role_columns | role_columns)


def _check_duplicate_columns(table: pd.DataFrame, header: Header) -> None:
    """Raise if the name of a frame or coordinate column is repeated with different values."""
    for role, role_index in header.role_columns.items():
        for index, name in enumerate(header.names):
            is_duplicate = index != role_index and name == header.names[role_index]
            if is_duplicate and not table[index].equals(table[role_index]):
                raise ValueError(f"two columns named {name!r} could each be {role}")


def _validate_role_column(column: pd.Series, name: str, role: str) -> np.ndarray:
    """Return frames as integers and coordinates as floats, or raise for the first invalid line."""
    if column.dtype.kind == "i" and role == "frame":
        return column.to_numpy(copy=True)
    numbers = column if column.dtype.kind == "f" else pd.to_numeric(column, errors="coerce")
    values = numbers.to_numpy(float, copy=True)
    is_invalid = ~np.isfinite(values) | (column.dtype == bool)
    if role == "frame":
        is_invalid |= values != values.round()
    if is_invalid.any():
        line_number = column.index[int(np.argmax(is_invalid))]
        cell = "no value" if pd.isna(column[line_number]) else repr(str(column[line_number]))
        requirement = (
            t"an integer; select another column with {Argument('columns')}"
            if role == "frame"
            else t"a number"
        )
        problem = f"line {line_number} has {cell} in column {name!r}, where {role} must be "
        raise ValueError(Message(problem, requirement))
    return values.astype(np.int64) if role == "frame" else values


def _collect_other_columns(table: pd.DataFrame, header: Header) -> dict[str, pd.Series]:
    """Return the columns without a role under unique names, except unnamed empty ones."""
    columns: dict[str, pd.Series] = {}
    for index, name in enumerate(header.names):
        if index not in header.role_columns.values() and (name or table[index].notna().any()):
            columns[find_unused_name(name or "unnamed", {*RESERVED_NAMES, *columns})] = table[index]
    return columns


def _check_single_movie(columns: dict[str, pd.Series]) -> None:
    if "point_id" in columns:  # flowgraph wrote this table, so its rows were tracked together
        return
    for name in MOVIE_ID_COLUMNS:
        if name in columns and columns[name].nunique() > 1:
            raise ValueError(f"column {name!r} identifies several movies: keep the rows of one")


def _get_trackmate_calibration(
    points: pd.DataFrame, header: Header, unit_row: list[str]
) -> Calibration:
    space_unit = unit_row[header.role_columns["x"]].strip("() ")
    time_unit = unit_row[header.names.index("POSITION_T")].strip("() ")
    frame_interval = (points["POSITION_T"] / points["frame"].replace(0, np.nan)).median()
    spacing = [1.0] * (3 if "z" in points else 2)  # the positions are in physical units already
    return Calibration.from_metadata(spacing, frame_interval, space_unit, time_unit)
