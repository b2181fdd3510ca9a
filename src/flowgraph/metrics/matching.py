"""Match predicted points to ground-truth points, one to one."""

import numpy as np
import pandas as pd

from flowgraph._utils.assignment import solve_assignment
from flowgraph._utils.radius_search import NeighborPairs, RadiusSearch
from flowgraph._utils.validation import validate_count, validate_positive
from flowgraph.tables.schema import check_point_columns, get_axes

UNMATCHED = -1


def match_points(
    found: pd.DataFrame, truth: pd.DataFrame, radius: float, early: int = 0, late: int = 0
) -> np.ndarray:
    """Match predicted points to ground-truth points, one to one.

    The matching has the maximum number of pairs and, subject to that, the minimum total distance.

    Parameters
    ----------
    found, truth : DataFrame
        The predicted and the ground-truth points, with columns `frame`, (`z`), `y` and `x`.
    radius : float
        The maximum distance of a pair, inclusive, in the units of the coordinates.
    early, late : int
        The maximum number of frames by which a predicted point may precede or follow its match.

    Returns
    -------
    (len(found),) int array
        For each predicted point, the row index of its match in `truth`, or -1.

    Examples
    --------
    >>> import pandas as pd
    >>> import flowgraph as fg
    >>> found = pd.DataFrame({"frame": 0, "y": 0, "x": [9, 1, 30]})
    >>> truth = pd.DataFrame({"frame": 0, "y": 0, "x": [0, 10]})
    >>> fg.metrics.match_points(found, truth, radius=2).tolist()
    [1, 0, -1]
    """
    return match_coordinates(*extract_coordinates(found, truth), radius, early, late)


def extract_coordinates(
    predicted: pd.DataFrame, truth: pd.DataFrame
) -> tuple[np.ndarray, np.ndarray]:
    """Return the frame, (z), y and x of each table as an (N, 1 + D) array.

    Both arrays are shifted by one offset, because `RadiusSearch` needs non-negative coordinates.
    """
    check_point_columns(predicted, "the result")
    check_point_columns(truth, "the truth")
    axes, true_axes = get_axes(predicted), get_axes(truth)
    if axes != true_axes:
        raise ValueError(f"the result has axes {axes}, but the truth has axes {true_axes}")
    columns = "frame", *axes
    coordinates = np.hstack(
        [[table[column].to_numpy(float) for column in columns] for table in (predicted, truth)]
    )
    coordinates -= coordinates.min(axis=1, initial=np.inf, keepdims=True)
    return coordinates.T[: len(predicted)], coordinates.T[len(predicted) :]


def find_candidate_pairs(
    predicted: np.ndarray, true: np.ndarray, radius: float, early: int = 0, late: int = 0
) -> NeighborPairs:
    """Return all pairs that `match_points` may select, from the arrays of `extract_coordinates`.

    `query_index` refers to `predicted`, and `point_index` to `true`.
    """
    exclusive_radius = np.nextafter(validate_positive("radius", radius), np.inf)
    frame_offsets = np.arange(-validate_count("late", late), validate_count("early", early) + 1)
    search = RadiusSearch(true[:, 0], true[:, 1:], predicted[:, 1:].max(initial=0))
    # There is one query for each predicted point and frame offset.
    query_row = np.arange(len(predicted)).repeat(len(frame_offsets))
    query_frame = (predicted[:, :1] + frame_offsets).ravel()
    pairs = search.find_pairs(exclusive_radius, query_frame, predicted[query_row, 1:])
    return pairs._replace(query_index=query_row[pairs.query_index])


def match_coordinates(
    predicted: np.ndarray, true: np.ndarray, radius: float, early: int = 0, late: int = 0
) -> np.ndarray:
    """Compute the matching of `match_points` from the arrays of `extract_coordinates`."""
    predicted_row, true_row, distance = find_candidate_pairs(predicted, true, radius, early, late)
    # The constant term makes one more pair outweigh any reduction of the total distance.
    gain = len(true) + 1 - distance / radius
    selected = solve_assignment(predicted_row, true_row, gain)
    match = np.full(len(predicted), UNMATCHED)
    match[predicted_row[selected]] = true_row[selected]
    return match
