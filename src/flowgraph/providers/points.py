"""The provider behind `track_points`: every detection is a node."""

import copy
import math
from collections.abc import Sequence
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from flowgraph._utils.indexing import find_sorted_indices
from flowgraph._utils.validation import (
    validate_count,
    validate_flag,
    validate_numbers,
    validate_positive,
)
from flowgraph.association.division_interval import forbid_early_divisions
from flowgraph.association.fit import Association, fit_association
from flowgraph.association.generative.model import MotionModel
from flowgraph.association.settings import LinkingSettings
from flowgraph.corrections.constraints import validate_known_links
from flowgraph.corrections.graph_edits import add_link_arcs, require_links
from flowgraph.graph.flow_graph import FlowGraph
from flowgraph.graph.solution import Solution
from flowgraph.tables.detections import Detections, check_frame_numbers, validate_detections
from flowgraph.units import Calibration


class DetectionsProvider:
    """A provider whose potentials are those of an association model fitted to `detections`.

    A subclass completes its construction by calling `_use`.
    """

    def __init__(
        self,
        detections: Detections,
        settings: LinkingSettings,
        motion: MotionModel | None,
        known_links: ArrayLike | None,
    ) -> None:
        if not isinstance(motion, MotionModel | None):
            raise TypeError(f"motion must be another result's .motion, not {type(motion).__name__}")
        self._detections, self._settings, self._fixed_motion = detections, settings, motion
        self.merges = settings.merges
        self.required_links = self._known_links = validate_known_links(
            known_links, detections.time, settings.divisions, settings.merges
        )

    def _fit(self, nodes: np.ndarray | None = None) -> Association:
        """Fit to all detections, or to the ascending `nodes`, which are then renumbered from 0."""
        detections, links = self._detections, self._known_links
        if nodes is not None:
            detections, links = detections.select(nodes), find_sorted_indices(nodes, links)
            links = links[(links >= 0).all(axis=1)]
        return fit_association(
            detections, self._settings, motion=self._fixed_motion, known_links=links
        )

    def _use(self, association: Association) -> None:
        self.motion = association.motion
        self.arcs_around = association.search_candidates
        self._graph = add_link_arcs(association.graph, self.required_links)

    def graph(self) -> FlowGraph:
        """Return the graph, in which the known links are required."""
        return require_links(self._graph, self.required_links)

    def points(self, solution: Solution) -> pd.DataFrame:
        """Return a row for each node."""
        return self._detections.table

    def refit(self, solution: Solution) -> Self | None:
        """Forbid the less likely of two selected divisions that follow each other too closely."""
        if self.motion is None:
            return None
        graph = forbid_early_divisions(self._graph, solution.moves, solution.splits, self.motion)
        if graph is None:
            return None
        refitted = copy.copy(self)
        refitted._graph = graph
        return refitted


class PointsProvider(DetectionsProvider):
    """The provider of `track_points`. It fits the motion model on construction.

    Parameters
    ----------
    table : DataFrame
        One row per detection, with columns frame, (z), y, x. Row i becomes node i.
    divisions, merges, max_step, max_gap, spacing, motion, known_links
        See `track_points`.

    Examples
    --------
    >>> import flowgraph as fg
    >>> provider = fg.PointsProvider(fg.simulate.particles(10, 5).points)
    >>> solution = fg.solve(fg.build_model(provider.graph()))
    >>> tracks = fg.Tracks.from_solution(provider, solution)
    """

    def __init__(
        self,
        table: pd.DataFrame,
        *,
        divisions: bool = True,
        merges: bool = False,
        max_step: float | None = None,
        max_gap: int = 2,
        spacing: Sequence[float] | None = None,
        motion: MotionModel | None = None,
        known_links: ArrayLike | None = None,
    ) -> None:
        detections = validate_detections(table, spacing)
        settings = validate_settings(max_gap, max_step, divisions, merges)
        check_frame_numbers(detections.time, settings.max_gap)
        self.calibration = override_spacing(table.attrs.get("calibration"), spacing)
        super().__init__(detections, settings, motion, known_links)
        self._use(self._fit())


def validate_settings(
    max_gap: int, max_step: float | None, divisions: bool, merges: bool
) -> LinkingSettings:
    """Check the arguments of `track_points` that restrict the candidates."""
    return LinkingSettings(
        validate_count("max_gap", max_gap),
        math.inf if max_step is None else validate_positive("max_step", max_step),
        validate_flag("divisions", divisions),
        validate_flag("merges", merges),
    )


def override_spacing(
    calibration: Calibration | None, spacing: Sequence[float] | None
) -> Calibration:
    """Replace the spacing in a file's `calibration` by the user's, whose unit is unknown."""
    calibration = calibration or Calibration()
    if spacing is None:
        return calibration
    sizes = tuple(validate_numbers("spacing", spacing).astype(float).ravel().tolist())
    if sizes == calibration.spacing:
        return calibration
    return calibration._replace(spacing=sizes, space_unit=None)
