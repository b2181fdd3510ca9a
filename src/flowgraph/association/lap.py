"""The LAP baseline: the two linear assignments of Jaqaman et al. (2008), on squared distances.

The paper's block matrices compare each link with leaving both of its endpoints unlinked. Here that
difference is one gain per link, which gives the same links from a matrix a quarter of the size.
"""

import numpy as np

from flowgraph._utils.assignment import solve_assignment
from flowgraph._utils.radius_search import RadiusSearch
from flowgraph._utils.validation import validate_count, validate_positive
from flowgraph.tables.detections import Detections

# The cost of not linking, as in laptrack and TrackMate: a multiple of a reference link cost.
ALTERNATIVE_COST_FACTOR = 1.05
ALTERNATIVE_COST_PERCENTILE = 90  # the reference cost in the second assignment


def compute_lap_links(
    detections: Detections,
    max_step: float,
    max_gap: int,
    gap_distance: float,
    split_distance: float,
    merge_distance: float,
) -> np.ndarray:
    """Link consecutive frames, then join the resulting tracklets by gaps, splits and merges.

    Parameters
    ----------
    detections
        The points to link.
    max_step
        The maximum length of a link between consecutive frames, in the units of the positions.
    max_gap
        The maximum number of frames that a link skips.
    gap_distance, split_distance, merge_distance
        The maximum length of each kind of link between tracklets. 0 disables that kind.

    Returns
    -------
    (E, 2) int
        The source and target row of each link.
    """
    search = RadiusSearch(detections.time, detections.position)
    frame_links = _link_frames(detections, search, validate_positive("max_step", max_step))
    tracklet_links = _link_tracklets(
        detections,
        search,
        frame_links,
        validate_count("max_gap", max_gap),
        validate_positive("gap_distance", gap_distance, allow_zero=True),
        validate_positive("split_distance", split_distance, allow_zero=True),
        validate_positive("merge_distance", merge_distance, allow_zero=True),
    )
    return np.concatenate([frame_links, tracklet_links])


def _link_frames(detections: Detections, search: RadiusSearch, max_step: float) -> np.ndarray:
    source, target, distance = search.query_rows(max_step, np.arange(len(detections.time)), 1)
    cost = distance**2
    frames, frame_index = np.unique(detections.time[source], return_inverse=True)
    min_cost, max_cost = np.full(len(frames), np.inf), np.zeros(len(frames))
    np.minimum.at(min_cost, frame_index, cost)
    np.maximum.at(max_cost, frame_index, cost)
    alternative_cost = ALTERNATIVE_COST_FACTOR * np.where(max_cost > 0, max_cost, 1)
    # A link avoids two alternative costs, and adds the frame's minimum in the auxiliary block.
    gain = (2 * alternative_cost - min_cost)[frame_index] - cost
    return np.column_stack([source, target])[solve_assignment(source, target, gain)]


def _link_tracklets(
    detections: Detections,
    search: RadiusSearch,
    frame_links: np.ndarray,
    max_gap: int,
    gap_distance: float,
    split_distance: float,
    merge_distance: float,
) -> np.ndarray:
    row_count = len(detections.time)
    is_end, is_start = (np.bincount(rows, minlength=row_count) == 0 for rows in frame_links.T)
    ends, starts = np.flatnonzero(is_end), np.flatnonzero(is_start)

    # Candidates are (source, target, distance). As the mother of a split or the target of a merge,
    # a point is assigned independently of its role as an end or a start, so it gets a second index.
    daughter, mother, distance = search.query_rows(split_distance, starts, -1)
    candidates = [(mother + row_count, daughter, distance)]
    parent, merged, distance = search.query_rows(merge_distance, ends, 1)
    candidates.append((parent, merged + row_count, distance))
    for frame_difference in range(1, min(max_gap + 1, detections.time.max(initial=0)) + 1):
        end, successor, distance = search.query_rows(gap_distance, ends, frame_difference)
        keep_mask = is_start[successor]
        candidates.append((end[keep_mask], successor[keep_mask], distance[keep_mask]))
    source, target, distance = map(np.concatenate, zip(*candidates, strict=True))
    if not len(source):
        return np.empty((0, 2), int)

    cost = distance**2
    reference_cost = np.percentile(cost, ALTERNATIVE_COST_PERCENTILE, method="lower")
    # If the reference is 0, links of length 0 must still have a positive gain.
    alternative_cost = ALTERNATIVE_COST_FACTOR * reference_cost or cost[cost > 0].min(initial=1) / 2
    selected = solve_assignment(source, target, alternative_cost - cost)
    # The same pair of rows can be selected more than once: as a gap, a split or a merge.
    return np.unique(np.column_stack([source, target])[selected] % row_count, axis=0)
