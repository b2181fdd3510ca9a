"""The columns of the points table and the links table, and their validation."""

from collections import Counter
from collections.abc import Container

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from flowgraph._utils.indexing import encode_pairs
from flowgraph._utils.validation import MAX_EXACT_INTEGER, raise_if_invalid, validate_integers

UNUSED = -1  # the track_id and lineage_id of a point that no track uses
NO_ROW = -1  # in a column that refers to rows of the points table, such as fragment_of
# The columns that a result adds to those of the input.
RESULT_COLUMNS = ("track_id", "lineage_id", "reason", "fragment_of", "filled")


def get_axes(points: pd.DataFrame) -> list[str]:
    """Return the names of the coordinate columns, in axis order."""
    return ["z", "y", "x"] if "z" in points else ["y", "x"]


def check_point_columns(points: pd.DataFrame, name: str) -> None:
    """Check that `points` is a table with frame, y and x, and with no duplicate column name."""
    if not isinstance(points, pd.DataFrame):
        raise TypeError(
            f"{name} must be a pandas DataFrame with columns frame, (z), y, x, "
            f"not {type(points).__name__}"
        )
    columns = points.columns.tolist()
    counts = Counter(columns)
    for column in ["frame", *get_axes(points), *columns]:
        if counts[column] != 1:
            raise ValueError(
                f"{name} needs one column named {column!r} and has {counts[column]}; "
                f"its columns are {columns}"
            )


def infer_frame_step(frame: np.ndarray) -> int:
    """Return the greatest common divisor of the frame differences: 10 for frames 0, 10, 30."""
    return int(np.gcd.reduce(np.diff(frame))) or 1


def find_unused_name(name: str, existing_names: Container) -> str:
    """Prefix `name` with "input_" until it is not in `existing_names`."""
    while name in existing_names:
        name = f"input_{name}"
    return name


def rename_result_columns(points: pd.DataFrame) -> pd.DataFrame:
    """Reset the index, and rename input columns in `RESULT_COLUMNS`, as to `input_track_id`."""
    renamed = {name: find_unused_name(name, points) for name in RESULT_COLUMNS if name in points}
    return (points.rename(columns=renamed) if renamed else points).reset_index(drop=True)


def get_text_columns(table: pd.DataFrame) -> pd.Index:
    """Return the names of the columns of string, categorical or object dtype."""
    return table.columns[[dtype.kind in "OUT" for dtype in table.dtypes]]


def convert_integer_columns(table: pd.DataFrame, columns: pd.Index) -> pd.DataFrame:
    """Return `table` with int64 for each of the float `columns` that holds only exact integers."""
    values = table[columns]
    is_integer = ((values % 1 == 0) & (values.abs() <= MAX_EXACT_INTEGER)).all()
    return table.astype(dict.fromkeys(columns[is_integer], np.int64))


def validate_links(name: str, links: ArrayLike, row_count: int | None = None) -> np.ndarray:
    """Convert pairs, or a table with `source` and `target`, to (E, 2) int64 row indices.

    With `row_count`, the length of the points table, also check that the indices are in range.
    """
    if isinstance(links, pd.DataFrame):
        if not {"source", "target"} <= set(links):
            raise ValueError(f"{name} needs the columns source and target, not {list(links)}")
        links = np.column_stack(get_endpoints(links))
    pairs = validate_integers(name, links).astype(np.int64)
    if pairs.size and (pairs.ndim != 2 or pairs.shape[1] != 2):
        raise ValueError(f"{name} must have shape (E, 2), not {pairs.shape}")
    if row_count is not None:
        check_row_indices(name, pairs, row_count)
    return pairs.reshape(-1, 2)


def check_row_indices(name: str, rows: np.ndarray, row_count: int) -> None:
    """Check that 0 <= `rows` < `row_count`."""
    if rows.size and not 0 <= rows.min() <= rows.max() < row_count:  # valid input needs no mask
        is_invalid = ~((rows >= 0) & (rows < row_count))
        raise_if_invalid(name, rows, is_invalid, f"there are {row_count} rows, counted from 0")


def check_time_order(name: str, pairs: np.ndarray, frame: np.ndarray) -> None:
    """Check that the target of each of the (E, 2) `pairs` is in a later frame than its source."""
    is_invalid = frame[pairs[:, 1]] <= frame[pairs[:, 0]]
    raise_if_invalid(name, pairs, is_invalid, "it must go forward in time")


def get_endpoints(links: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Return the columns `source` and `target` as arrays."""
    return links["source"].to_numpy(), links["target"].to_numpy()


def build_links_table(pairs: np.ndarray, **attributes: np.ndarray) -> pd.DataFrame:
    """Tabulate (E, 2) rows of the points table and (E,) `attributes`, by source and then target."""
    source, target = pairs.astype(np.int64).T
    order = np.argsort(encode_pairs(source, target))
    columns = {"source": source, "target": target, **attributes}
    return pd.DataFrame({name: values[order] for name, values in columns.items()}, copy=False)


def get_link_attributes(links: pd.DataFrame, indices: np.ndarray) -> dict[str, np.ndarray]:
    """Return every column but `source` and `target` at `indices`, for `build_links_table`."""
    names = links.columns.drop(["source", "target"])
    return {name: links[name].to_numpy()[indices] for name in names}
