"""Application of a tip detector to every frame of a movie."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np
import pandas as pd

from flowgraph.images.blockwise import map_blocks
from flowgraph.images.movie import Movie
from flowgraph.tables.detections import Detections
from flowgraph.tips.mlp_detector import load_default_network
from flowgraph.tips.preprocessing import FrameView, preprocess_frame
from flowgraph.tips.width import resolve_width

MIN_LOG_ODDS = -0.8  # negative, because a tip whose position is uncertain has a low, wide peak


@runtime_checkable
class Detector(Protocol):
    """Finds tips in one preprocessed frame."""

    @property
    def working_width(self) -> float:
        """The filament width, in pixels, to which frames are resampled."""

    def find(self, view: FrameView) -> tuple[np.ndarray, np.ndarray]:
        """Return the (N, 2) positions of the tips in `view.image`, and their (N,) log-odds."""


@dataclass(frozen=True)
class DetectionPriors:
    """Constants that convert a detector's output to `Detections`.

    Both were tuned on simulated movies other than those of the benchmark.

    Attributes
    ----------
    max_log_odds
        The detector's log-odds are clipped to this value for tracking.
    length_scale
        The motion model's unit of length, in filament widths.
    """

    max_log_odds: float = 2.0
    length_scale: float = 4.0


PRIORS = DetectionPriors()


class TipDetections(NamedTuple):
    """The N tips of a movie."""

    detections: Detections  # the table of `detect_tips`, and the log-odds of a false positive
    log_odds: np.ndarray  # (N,) that each is a tip, at most `max_log_odds`
    filament_width: float  # specified or estimated, in pixels


def detect_tips(
    images: Any,
    filament_width: float | None = None,
    *,
    detector: Detector | None = None,
    least_log_odds: float = MIN_LOG_ODDS,
) -> pd.DataFrame:
    """Detect the tips of filaments in each frame, without linking them.

    Parameters
    ----------
    images, filament_width, detector
        As for `track_tips`.
    least_log_odds
        Detections with lower log-odds are dropped.

    Returns
    -------
    pandas.DataFrame
        A row for each tip: `frame`, `y` and `x` in pixels, and `log_odds`.

    Examples
    --------
    >>> import flowgraph as fg
    >>> tips = fg.tips.detect_tips(fg.simulate.filament_movie(2).images, filament_width=3)
    >>> tips.columns.tolist()
    ['frame', 'y', 'x', 'log_odds']
    """
    movie = Movie(images, "images")
    return run_tip_detector(movie, filament_width, detector, least_log_odds).detections.table


def run_tip_detector(
    movie: Movie, filament_width: float | None, detector: Detector | None, min_log_odds: float
) -> TipDetections:
    """Detect tips in parallel. None selects the estimated width, or the default detector."""
    if not isinstance(detector, Detector | None) or isinstance(detector, type):
        raise TypeError(f"detector must be a trained TipForest or Skeleton(), not {detector!r}")
    detector = detector or load_default_network()
    width = resolve_width(movie, filament_width)
    detect_block = partial(_detect_in_block, detector, detector.working_width / width, min_log_odds)
    frame_tips = list(map_blocks(detect_block, [movie], "Finding tips"))

    y, x = np.concatenate([np.empty((0, 2)), *(position for position, _ in frame_tips)]).T
    log_odds = np.concatenate([np.empty(0), *(log_odds for _, log_odds in frame_tips)])
    frame = np.repeat(np.arange(len(movie)), [len(position) for position, _ in frame_tips])
    table = pd.DataFrame({"frame": frame, "y": y, "x": x, "log_odds": log_odds})
    clipped = log_odds.clip(max=PRIORS.max_log_odds)
    length_scale = PRIORS.length_scale * width
    detections = Detections.from_image_table(table, length_scale, {"false_positive": -clipped})
    return TipDetections(detections, clipped, width)


def _detect_in_block(
    detector: Detector, zoom: float, min_log_odds: float, frames: range, movie: Movie
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield each frame's (N, 2) positions, in pixels of the movie, and (N,) log-odds."""
    for t in frames:
        view = preprocess_frame(movie[t], zoom)
        position, log_odds = detector.find(view)
        keep_mask = log_odds >= min_log_odds
        yield view.resampler.to_source(position)[keep_mask], log_odds[keep_mask]
