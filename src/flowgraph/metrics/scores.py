"""Score points, links and events against a ground truth that has its own points."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from flowgraph._utils.validation import validate_integers
from flowgraph.metrics.counts import Agreement, is_in_links, normalize_links
from flowgraph.metrics.matching import (
    UNMATCHED,
    extract_coordinates,
    find_candidate_pairs,
    match_coordinates,
    match_points,
)
from flowgraph.tables.result import LinkedPoints
from flowgraph.tables.schema import UNUSED


@dataclass(frozen=True)
class TrackScore:
    """The result of `score_tracks`: an `Agreement` each for `points`, `links` and `divisions`."""

    points: Agreement
    links: Agreement
    divisions: Agreement

    def __str__(self) -> str:
        return f"points: {self.points}\nlinks: {self.links}\ndivisions: {self.divisions}"


def score_tracks(
    tracks: LinkedPoints,
    truth: LinkedPoints,
    radius: float,
    *,
    division_radius: float | None = None,
    early: int = 2,
    late: int = 2,
) -> TrackScore:
    """Score the points, links and divisions of a result against a ground truth.

    Points are matched one to one within each frame, excluding those with a `track_id` of -1. A
    link is correct if the matches of its endpoints are linked in `truth`. Divisions are matched
    one to one by the last point of the mother.

    Parameters
    ----------
    tracks, truth : Tracks, or any object with the tables `points` and `links`
    radius : float
        The maximum distance between matched points, in the units of the coordinates.
    division_radius : float, optional
        The maximum distance between matched mothers. The default is `radius`.
    early, late : int
        The maximum number of frames by which a predicted division may precede or follow the true
        one. Massoudi et al. (see docs/cells.md) use `early=2, late=0`.

    Returns
    -------
    TrackScore

    Examples
    --------
    >>> import flowgraph as fg
    >>> truth = fg.simulate.dividing_cells(cells=10, frames=10)
    >>> tracks = fg.track_points(truth.points)
    >>> fg.metrics.score_tracks(tracks, truth, radius=1).links.f1 > 0.9
    True
    """
    for name, argument in ("tracks", tracks), ("truth", truth):
        if not (hasattr(argument, "points") and hasattr(argument, "links")):
            raise TypeError(f"{name} needs `points` and `links`, as fg.Tracks(points, links) has")
    division_radius = radius if division_radius is None else division_radius
    predicted, true = extract_coordinates(tracks.points, truth.points)

    tracked_rows = _find_tracked_rows(tracks.points)
    true_tracked_rows = _find_tracked_rows(truth.points)
    tracked_match = match_coordinates(predicted[tracked_rows], true[true_tracked_rows], radius)
    match = np.full(len(predicted), UNMATCHED)
    # An index of UNMATCHED selects the appended last element.
    match[tracked_rows] = np.append(true_tracked_rows, UNMATCHED)[tracked_match]

    links = normalize_links("links", tracks.links, len(predicted))
    true_links = normalize_links("truth", truth.links, len(true))
    mothers, true_mothers = predicted[_find_mother_rows(links)], true[_find_mother_rows(true_links)]
    mother_match = match_coordinates(mothers, true_mothers, division_radius, early, late)
    return TrackScore(
        points=_count_matches(tracked_match, len(true_tracked_rows)),
        links=_count_matched_links(links, true_links, match),
        divisions=_count_matches(mother_match, len(true_mothers)),
    )


def score_points(found: pd.DataFrame, truth: pd.DataFrame, radius: float) -> Agreement:
    """Score detections by matching them one to one with ground-truth points in each frame.

    Parameters
    ----------
    found, truth : DataFrame
        The predicted and the ground-truth points, with columns `frame`, (`z`), `y` and `x`.
    radius : float
        The maximum distance between matched points, in the units of the coordinates.

    Returns
    -------
    Agreement
        `recall` is the true positive rate (TPR), and `precision` the positive predictive value
        (PPV).
    """
    return score_events(found, truth, radius, early=0)


def score_matched_links(links: pd.DataFrame, truth: pd.DataFrame, match: np.ndarray) -> Agreement:
    """Score links under a point matching that the caller supplies.

    Parameters
    ----------
    links, truth : DataFrame with columns `source` and `target`, or (E, 2) array_like of int
        Row indices into the predicted points and into the ground-truth points, respectively.
    match : (N,) int array
        For each predicted point, the row index of its ground-truth point, or -1.

    Returns
    -------
    Agreement
        A link is correct if the matches of its endpoints are linked in `truth`.
    """
    match = validate_integers("match", match)
    return _count_matched_links(
        normalize_links("links", links, len(match)), normalize_links("truth", truth), match
    )


def score_events(
    found: pd.DataFrame, truth: pd.DataFrame, radius: float, early: int = 2, late: int = 0
) -> Agreement:
    """Score events, such as mitoses, by one-to-one matching with a tolerance in time.

    Parameters
    ----------
    found, truth : DataFrame
        The predicted and the ground-truth events, with columns `frame`, (`z`), `y` and `x`.
    radius : float
        The maximum distance between matched events, in the units of the coordinates.
    early, late : int
        The maximum number of frames by which a predicted event may precede or follow its match.

    Returns
    -------
    Agreement
    """
    return _count_matches(match_points(found, truth, radius, early, late), len(truth))


def score_responses(
    responses: pd.DataFrame, truth: pd.DataFrame, radius: float, early: int = 2
) -> Agreement:
    """Score a mitosis classifier that may respond several times to one mitosis.

    This is the rule of Massoudi et al. (see docs/cells.md). A mitosis with at least one response in
    range is one true positive. Each response in range of no mitosis is one false positive.

    Parameters
    ----------
    responses, truth : DataFrame
        The positive responses and the true mitoses, with columns `frame`, (`z`), `y` and `x`.
    radius : float
        The maximum distance from a response to its mitosis, in the units of the coordinates.
    early : int
        The maximum number of frames by which a response may precede its mitosis.

    Returns
    -------
    Agreement
    """
    coordinates = extract_coordinates(responses, truth)
    response_row, mitosis_row, _ = find_candidate_pairs(*coordinates, radius, early)
    true_positives = len(np.unique(mitosis_row))
    false_positives = len(responses) - len(np.unique(response_row))
    return Agreement(right=true_positives, found=true_positives + false_positives, true=len(truth))


def mothers_of(tracks: LinkedPoints) -> pd.DataFrame:
    """Return the last point of each cell that divides.

    Parameters
    ----------
    tracks : Tracks, or any object with the tables `points` and `links`

    Returns
    -------
    DataFrame
        The rows of `tracks.points` that have more than one outgoing link.
    """
    links = normalize_links("links", tracks.links, len(tracks.points))
    return tracks.points.iloc[_find_mother_rows(links)]


def _find_tracked_rows(points: pd.DataFrame) -> np.ndarray:
    """Return the indices of the points in tracks: all of them, if there is no `track_id` column."""
    if "track_id" not in points:
        return np.arange(len(points))
    return np.flatnonzero(points["track_id"].to_numpy() != UNUSED)


def _find_mother_rows(links: np.ndarray) -> np.ndarray:
    return np.flatnonzero(np.bincount(links[:, 0]) > 1)


def _count_matched_links(links: np.ndarray, true_links: np.ndarray, match: np.ndarray) -> Agreement:
    correct_count = int(is_in_links(match[links], true_links).sum())
    return Agreement(right=correct_count, found=len(links), true=len(true_links))


def _count_matches(match: np.ndarray, true_count: int) -> Agreement:
    return Agreement(right=int((match != UNMATCHED).sum()), found=len(match), true=true_count)
