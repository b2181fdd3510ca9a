"""Validation of the point annotations that classifiers are trained on."""

import numpy as np
import pandas as pd

from flowgraph.tables.detections import validate_detections
from flowgraph.tables.schema import check_point_columns


def validate_annotations(
    name: str, table: pd.DataFrame, movie_shape: tuple[int, ...]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the (N,) frames and (N, 2) positions of the argument `name`.

    `table` must have at least one row, and all its points must lie inside the TYX movie.
    """
    check_point_columns(table, name)
    if not len(table):
        raise ValueError(f"{name} is empty: annotate at least one point")
    points = validate_detections(table).table[["frame", "y", "x"]].to_numpy(float)
    # Pixel i covers the interval from i - 0.5 to i + 0.5.
    is_outside = ((points < -0.5) | (points > np.subtract(movie_shape, 0.5))).any(axis=1)
    if is_outside.any():
        row = int(np.argmax(is_outside))
        raise ValueError(
            f"row {row} of {name}, at (frame, y, x) = {points[row].tolist()}, lies outside the "
            f"movie of shape {movie_shape}"
        )
    return points[:, 0].astype(int), points[:, 1:]
