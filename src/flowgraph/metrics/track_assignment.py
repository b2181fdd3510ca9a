"""Track-level errors E1 to E4, from an optimal assignment of predicted to ground-truth tracks.

The definitions are those of the tip-tracking paper (see docs/tips.md).
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from flowgraph._utils.assignment import solve_assignment
from flowgraph.metrics.counts import Agreement, normalize_links
from flowgraph.metrics.matching import extract_coordinates, find_candidate_pairs
from flowgraph.tables.from_solution import build_tables_from_links
from flowgraph.tables.result import LinkedPoints
from flowgraph.tables.schema import UNUSED


@dataclass(frozen=True)
class PairingErrors:
    """The errors E1 to E4, and the counts that define them. Sum the counts to pool movies.

    Attributes
    ----------
    paired : int
        The number of pairs of a predicted and a ground-truth track.
    found, true : int
        The numbers of predicted and of ground-truth tracks.
    true_points : int
        The number of points in paired ground-truth tracks.
    missed_points : int
        How many of `true_points` are in a frame where the paired track has no point.
    found_points : int
        The number of points in paired predicted tracks.
    wrong_points : int
        How many of `found_points` are not within `radius` of the paired track in their frame.
    """

    paired: int
    found: int
    true: int
    true_points: int
    missed_points: int
    found_points: int
    wrong_points: int

    @property
    def e1(self) -> float:
        """The fraction of predicted tracks that are unpaired."""
        return 1 - Agreement(self.paired, self.found, self.true).precision

    @property
    def e2(self) -> float:
        """The fraction of ground-truth tracks that are unpaired."""
        return 1 - Agreement(self.paired, self.found, self.true).recall

    @property
    def e3(self) -> float:
        """The fraction `missed_points / true_points`."""
        return self.missed_points / max(self.true_points, 1)

    @property
    def e4(self) -> float:
        """The fraction `wrong_points / found_points`."""
        return self.wrong_points / max(self.found_points, 1)

    @property
    def total(self) -> float:
        """The sum of E1 to E4."""
        return self.e1 + self.e2 + self.e3 + self.e4

    def __str__(self) -> str:
        return (
            f"E1 {self.e1:.3f}, E2 {self.e2:.3f}, E3 {self.e3:.3f}, E4 {self.e4:.3f}; "
            f"total {self.total:.3f}"
        )


def score_pairing(tracks: LinkedPoints, truth: LinkedPoints, radius: float = 2.0) -> PairingErrors:
    """Pair predicted with ground-truth tracks at minimum total cost, and count the errors.

    The cost is equation 3 of the tip-tracking paper (see docs/tips.md). A pair costs
    `min(distance, radius)` in each frame that has both tracks, and `radius` in each frame that has
    only one. An unpaired track costs `radius` per point. Two tracks can be paired only if their
    distance is below `radius` in at least one frame.

    Parameters
    ----------
    tracks, truth : Tracks, or any object with the tables `points` and `links`
    radius : float
        The distance cutoff d_max, in the units of the coordinates.

    Returns
    -------
    PairingErrors

    Examples
    --------
    >>> import flowgraph as fg
    >>> truth = fg.simulate.particles(count=5, frames=10)
    >>> print(fg.metrics.score_pairing(truth, truth))
    E1 0.000, E2 0.000, E3 0.000, E4 0.000; total 0.000
    """
    predicted, true = _select_tracked_points(tracks), _select_tracked_points(truth)
    candidates = _find_candidate_track_pairs(predicted, true, radius)
    candidates["common_frame_count"] = _count_common_frames(candidates, predicted, true)
    # In a common frame, pairing replaces a cost of 2 * radius by min(distance, radius).
    gain = candidates["total_margin"] + radius * candidates["common_frame_count"]
    predicted_id, true_id = candidates[["predicted_id", "true_id"]].to_numpy(int).T
    pairs = candidates.iloc[solve_assignment(predicted_id, true_id, gain.to_numpy(float))]
    true_point_count = int(true["track_id"].isin(pairs["true_id"]).sum())
    predicted_point_count = int(predicted["track_id"].isin(pairs["predicted_id"]).sum())
    return PairingErrors(
        paired=len(pairs),
        found=predicted["track_id"].nunique(),
        true=true["track_id"].nunique(),
        true_points=true_point_count,
        missed_points=true_point_count - int(pairs["common_frame_count"].sum()),
        found_points=predicted_point_count,
        wrong_points=predicted_point_count - int(pairs["close_frame_count"].sum()),
    )


def _select_tracked_points(tracks: LinkedPoints) -> pd.DataFrame:
    """Return the points that belong to a track. A missing `track_id` is derived from the links."""
    points = tracks.points
    if "track_id" not in points:
        points, _ = build_tables_from_links(points, normalize_links("links", tracks.links))
    return points[points["track_id"] != UNUSED]


def _find_candidate_track_pairs(
    predicted: pd.DataFrame, true: pd.DataFrame, radius: float
) -> pd.DataFrame:
    """Return one row per `predicted_id` and `true_id` that come closer than `radius`.

    `close_frame_count` counts their frames within `radius`, and `total_margin` is the sum of
    `radius - distance` over those frames.
    """
    coordinates = extract_coordinates(predicted, true)
    predicted_row, true_row, distance = find_candidate_pairs(*coordinates, radius)
    point_pairs = pd.DataFrame(
        {
            "predicted_id": predicted["track_id"].to_numpy()[predicted_row],
            "true_id": true["track_id"].to_numpy()[true_row],
            "margin": radius - distance,
        }
    )
    margins = point_pairs.groupby(["predicted_id", "true_id"])["margin"]
    track_pairs = margins.agg(total_margin="sum", close_frame_count="size")
    return track_pairs[track_pairs["total_margin"] > 0].reset_index()


def _count_common_frames(
    track_pairs: pd.DataFrame, predicted: pd.DataFrame, true: pd.DataFrame
) -> np.ndarray:
    """Count, for each row of `track_pairs`, the frames in which both tracks have a point."""
    joined = track_pairs[["predicted_id", "true_id"]].reset_index(names="pair_index")
    for id_column, points in ("predicted_id", predicted), ("true_id", true):
        joined = joined.merge(points[["track_id", "frame"]].rename(columns={"track_id": id_column}))
    return np.bincount(joined["pair_index"].to_numpy(int), minlength=len(track_pairs))
