"""The provider behind `track_labels`: every mask and every segmentation hypothesis is a node."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from flowgraph._utils.validation import validate_flag
from flowgraph.association.alternatives import extend_association
from flowgraph.association.fit import Association
from flowgraph.association.generative.model import MotionModel
from flowgraph.graph.solution import Solution
from flowgraph.providers.points import DetectionsProvider, override_spacing, validate_settings
from flowgraph.segmentation.hypotheses.alternatives import combine_segmentations
from flowgraph.segmentation.hypotheses.proposals import add_hypotheses
from flowgraph.segmentation.label_movie import LabelMovies
from flowgraph.segmentation.region_properties import measure_regions
from flowgraph.segmentation.relabeling import relabel_movie
from flowgraph.tables.detections import validate_spacing
from flowgraph.tables.hypotheses import Hypotheses

# Fewer repairs than this fraction of the objects hardly affect the motion model.
MIN_REFIT_FRACTION = 0.005


class LabelsProvider(DetectionsProvider):
    """The provider of `track_labels`. It measures the masks on construction.

    A first motion model is fitted to the masks as given. Its links show which masks may need
    repair, and it scores those hypotheses. `refit` then fits the model to the repaired masks.

    Parameters
    ----------
    labels : (T, [Z,] Y, X) array-like, or dict of them
        The masks. They are the first nodes, in the order of the result's rows.
    images, repair, occlusions, divisions, merges, max_step, max_gap, spacing, motion, known_links
        See `track_labels`.

    Attributes
    ----------
    hypotheses : Hypotheses
        The masks that each node consists of, and the conflicts between nodes.
    """

    frame_step = 1

    def __init__(
        self,
        labels: Any,
        images: Any = None,
        *,
        repair: bool = True,
        occlusions: bool = True,
        divisions: bool = True,
        merges: bool = False,
        max_step: float | None = None,
        max_gap: int = 2,
        spacing: Sequence[float] | None = None,
        motion: MotionModel | None = None,
        known_links: ArrayLike | None = None,
    ) -> None:
        settings = validate_settings(max_gap, max_step, divisions, merges)
        repair = validate_flag("repair", repair)
        occlusions = validate_flag("occlusions", occlusions)
        self._labels = LabelMovies(labels)
        self.shape = self._labels.shape
        movies = list(self._labels.movies)
        if images is not None:
            images = movies[0].open_matching(images, "images")
            movies.append(images)
        calibration = next((movie.calibration for movie in movies if any(movie.calibration)), None)
        self.calibration = override_spacing(calibration, spacing)
        axes = list("zyx"[1 - len(self.shape) :])
        if spacing is None:  # a file's spacing sets the aspect ratio; lengths stay in pixels
            sizes = self.calibration.get_spacing(len(axes))
            spacing = (sizes / sizes[-1]).tolist()
        pixel_size = validate_spacing(spacing, axes)

        measurements = measure_regions(self._labels, images, pixel_size if repair else None)
        masks = combine_segmentations(*measurements)
        detections = masks.regions.build_detections(pixel_size)
        super().__init__(detections, settings, motion, known_links)
        # A known gap link may cross shared masks, which the fit must not learn as missed objects.
        is_direct = np.diff(detections.time[self._known_links]).ravel() == 1
        self._known_links = self._known_links[is_direct]
        self._is_refitted = False
        self._base_nodes = masks.primary_rows
        association = self._fit(self._base_nodes)
        if len(detections.time):
            self._detections = add_hypotheses(
                self._labels, masks, pixel_size, association.likely_links, repair, occlusions
            )
        self.hypotheses = self._detections.hypotheses or Hypotheses.from_inputs(0)
        self._use(self._extend(association))

    def refit(self, solution: Solution) -> Self | None:
        """Fit the model to the repaired masks, once. Then forbid lone parts and early divisions."""
        repair_count = np.count_nonzero(np.isin(solution.nodes, self._base_nodes, invert=True))
        if not self._is_refitted and repair_count > MIN_REFIT_FRACTION * len(solution.nodes):
            return self._refit_motion(solution)
        refitted = super().refit(solution)
        return (refitted or self)._forbid_lone_parts(solution) or refitted

    def relax_known_links(self) -> Self:
        """Return a copy whose model has learned from the known links, but does not require them."""
        relaxed = copy.copy(self)
        relaxed.required_links = self.required_links[:0]
        return relaxed

    def _refit_motion(self, solution: Solution) -> Self:
        # The fit also needs the base nodes that are false positives, and not merely replaced.
        is_replaced = np.zeros(len(solution.graph.frame) + 1, bool)
        is_replaced[solution.graph.conflicts[solution.conflicts]] = True
        remaining = self._base_nodes[~is_replaced[self._base_nodes]]
        refitted = copy.copy(self)
        refitted._is_refitted, refitted._base_nodes = True, np.union1d(solution.nodes, remaining)
        refitted._use(refitted._extend(refitted._fit(refitted._base_nodes)))
        return refitted

    def _forbid_lone_parts(self, solution: Solution) -> Self | None:
        """Forbid the parts of each mask of which the solution selects only one."""
        selected, is_part = solution.nodes, self.hypotheses.is_part
        mask_rows = self.hypotheses.source_rows[:, 0]
        part_counts = np.bincount(mask_rows[selected[is_part[selected]]], minlength=len(is_part))
        is_forbidden = is_part & (part_counts[mask_rows] == 1)
        if not is_forbidden.any():
            return None
        refitted = copy.copy(self)
        potential = np.where(is_forbidden, -np.inf, self._graph.potential)
        refitted._graph = replace(self._graph, potential=potential)
        return refitted

    def label_images(self, points: pd.DataFrame, out: Any = None) -> Any:
        """Relabel the tracked masks by the `track_id` of `points`; see `Tracks.label_images`."""
        return relabel_movie(self._labels, points, out)

    def _extend(self, association: Association) -> Association:
        return extend_association(association, self._base_nodes, self._detections)
