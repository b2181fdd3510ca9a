"""The provider behind `track_tips`: every detected tip is a node."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from flowgraph._utils.validation import validate_count
from flowgraph.association.fit import Association
from flowgraph.association.generative.model import MotionModel
from flowgraph.association.settings import LinkingSettings
from flowgraph.graph.flow_graph import FlowGraph
from flowgraph.graph.solution import Solution
from flowgraph.images.movie import Movie, compute_border_distance
from flowgraph.providers.detector_potentials import fit_relative_association
from flowgraph.tips.detection import MIN_LOG_ODDS, Detector, run_tip_detector

DEFAULT_MAX_GAP_FRAMES = 15  # a tip is occluded for many frames while it crosses another filament


@dataclass(frozen=True)
class TipPriors:
    """Constants of the potentials, whose unit is the potential of a node with `potentials="unit"`.

    All were tuned on simulated movies other than those of the benchmark.

    Attributes
    ----------
    move_weight
        Potential per unit of the motion model's log-odds of a move.
    gap_bonus
        Potential added to a move that skips any frames.
    interior_potential
        Potential of a track's start or end anywhere.
    border_potential
        The same within one filament width of the image border.
    movie_end_potential
        Potential of a start in the movie's first frame, or an end in its last.
    movie_end_decay
        Potential added to that for each frame of distance from the first or last frame.
    max_movie_end_cost
        Potential per frame of the movie. It bounds the cost of `movie_end_potential`, so that a
        movie of very few frames still has tracks.
    log_odds_slope
        With `potentials="log-odds"`, a node's potential per unit of the detector's log-odds.
    neutral_log_odds
        The detector's log-odds at which that potential is 0.
    """

    move_weight: float = 0.18
    gap_bonus: float = 0.5
    interior_potential: float = -6.0
    border_potential: float = -1.5
    movie_end_potential: float = -1.0
    movie_end_decay: float = -0.25
    max_movie_end_cost: float = 0.25
    log_odds_slope: float = 0.5
    neutral_log_odds: float = -1.5


PRIORS = TipPriors()


class TipProvider:
    """Potentials for a movie of filaments. Tips are detected on construction.

    Parameters
    ----------
    images, filament_width, detector, potentials, max_gap
        As for `track_tips`.

    Attributes
    ----------
    detections : pandas.DataFrame
        A row for each node: `frame`, `y` and `x` in pixels, and `log_odds`.
    filament_width
        The specified or estimated width, in pixels.
    calibration
        The pixel size and frame interval of the movie's file, if known.

    Examples
    --------
    >>> import flowgraph as fg
    >>> provider = fg.TipProvider(fg.simulate.filament_movie(5).images, filament_width=3)
    >>> tracks = fg.track(provider)
    """

    frame_step = 1

    def __init__(
        self,
        images: Any,
        filament_width: float | None = None,
        *,
        detector: Detector | None = None,
        potentials: Literal["unit", "log-odds"] = "unit",
        max_gap: int = DEFAULT_MAX_GAP_FRAMES,
    ) -> None:
        if potentials not in ("unit", "log-odds"):
            raise ValueError(f"potentials must be 'unit' or 'log-odds', not {potentials!r}")
        self._uses_log_odds = potentials == "log-odds"
        self._settings = LinkingSettings(validate_count("max_gap", max_gap), divisions=False)
        movie = Movie(images, "images")
        # Weak detections are admitted only if their potentials reflect their log-odds.
        min_log_odds = -np.inf if self._uses_log_odds else MIN_LOG_ODDS
        self._tips = run_tip_detector(movie, filament_width, detector, min_log_odds)
        self._movie_shape = movie.shape
        self.detections = self._tips.detections.table
        self.filament_width = self._tips.filament_width
        self.calibration = movie.calibration

    @property
    def motion(self) -> MotionModel | None:
        """The fitted motion model. None if no tip was detected."""
        return self._association.motion

    def graph(self) -> FlowGraph:
        """Return the graph to solve."""
        graph = self._association.graph
        if self._uses_log_odds:
            potential = PRIORS.log_odds_slope * (self._tips.log_odds - PRIORS.neutral_log_odds)
        else:
            potential = np.ones(len(graph.frame))
        is_gap = np.diff(graph.frame[graph.moves]).ravel() > 1
        last_frame = self._movie_shape[0] - 1
        return replace(
            graph,
            potential=potential,
            move_potential=graph.move_potential + PRIORS.gap_bonus * is_gap,
            enter=self._compute_endpoint_potential(graph.frame),
            exit=self._compute_endpoint_potential(last_frame - graph.frame),
        )

    def points(self, solution: Solution) -> pd.DataFrame:
        """Return a row for each node."""
        return self.detections

    @cached_property
    def _association(self) -> Association:
        detections = self._tips.detections
        if not self._uses_log_odds:
            detections = replace(detections, event_log_odds={})
        return fit_relative_association(detections, self._settings, PRIORS.move_weight)

    def _compute_endpoint_potential(self, frames_to_movie_end: np.ndarray) -> np.ndarray:
        """Return the (N,) potentials of a track's start or end: the best of its explanations."""
        border_distance = compute_border_distance(self._tips.detections.position, self._movie_shape)
        is_at_border = border_distance < self.filament_width
        spatial = np.where(is_at_border, PRIORS.border_potential, PRIORS.interior_potential)
        frame_count = self._movie_shape[0]
        movie_end = max(PRIORS.movie_end_potential, -PRIORS.max_movie_end_cost * frame_count)
        return np.maximum(spatial, movie_end + PRIORS.movie_end_decay * frames_to_movie_end)
