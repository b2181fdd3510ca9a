"""The user's restrictions on candidate links."""

import math
from typing import NamedTuple

MAX_NEIGHBOR_QUERIES = 3 * 10**8  # one per detection and later frame; about ten minutes in total
MAX_GAP_FRAMES = 1000  # each frame of a gap needs its own pass over the detections


class LinkingSettings(NamedTuple):
    """Which links and events are candidates.

    Attributes
    ----------
    max_gap
        The maximum number of consecutive frames in which an object is not detected.
    max_step
        The maximum displacement per frame, in the units of `Detections.position`.
    divisions, merges
        Whether objects may divide, and whether they may merge.
    """

    max_gap: int
    max_step: float = math.inf
    divisions: bool = True
    merges: bool = False

    def limit_max_gap(self, duration: int, detection_count: int) -> LinkingSettings:
        """Clip `max_gap` to a movie's `duration` in frames. Raise if the search is too large."""
        max_gap = min(self.max_gap, duration)
        limit = min(MAX_NEIGHBOR_QUERIES // detection_count, MAX_GAP_FRAMES)
        if max_gap > limit:
            raise ValueError(
                f"max_gap={self.max_gap} is too large for a search among {detection_count:,} "
                f"detections: the maximum is {limit}"
            )
        return self._replace(max_gap=max_gap)
