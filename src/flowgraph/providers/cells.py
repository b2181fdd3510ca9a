"""The provider behind `track_cells`."""

from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from flowgraph._utils.validation import validate_flag
from flowgraph.association.generative.model import MotionModel
from flowgraph.cells.detection import DETECTION_METHODS, CellDetector, FrameModel
from flowgraph.cells.diameter import prepare_frames
from flowgraph.cells.evidence import CellDetections
from flowgraph.cells.mitosis_classifier import MitosisClassifier
from flowgraph.cells.pixel_classifier import PixelClassifier
from flowgraph.graph.flow_graph import FlowGraph
from flowgraph.graph.solution import Solution
from flowgraph.providers.cell_potentials import CellCandidateProvider
from flowgraph.providers.occupancy_grid import OccupancyGridProvider


class CellProvider:
    """Potentials for a raw movie of cells. Cells are detected when the graph is first needed.

    Parameters
    ----------
    images, cell_diameter, masks, method, foreground, mitosis, divisions
        As for `track_cells`.

    Attributes
    ----------
    detector
        The preprocessed movie, and the models that find cells in it.
    shape
        The movie's (time, y, x) shape.
    calibration
        The pixel size and frame interval of the movie's file, if known.

    Examples
    --------
    >>> import flowgraph as fg
    >>> movie = fg.simulate.cell_movie(5, (96, 96), cells=4)
    >>> provider = fg.CellProvider(movie.images, cell_diameter=20)
    >>> tracks = fg.track(provider)
    """

    def __init__(
        self,
        images: Any,
        cell_diameter: float | None = None,
        masks: Any = None,
        *,
        method: Literal["default", "published"] = "default",
        foreground: PixelClassifier | None = None,
        mitosis: MitosisClassifier | None = None,
        divisions: bool = True,
    ) -> None:
        if method not in DETECTION_METHODS:
            raise ValueError(f"method must be 'default' or 'published', not {method!r}")
        _check_classifier_type("foreground", foreground, PixelClassifier)
        _check_classifier_type("mitosis", mitosis, MitosisClassifier)
        if foreground and masks is not None:
            raise ValueError("pass either masks or foreground, not both")
        if foreground and cell_diameter is None:
            cell_diameter = foreground.cell_diameter
        self._method = method
        self._divisions = validate_flag("divisions", divisions)
        frames = prepare_frames(images, cell_diameter, masks)
        mitosis = mitosis or MitosisClassifier.default()
        model = FrameModel(DETECTION_METHODS[method], mitosis, foreground)
        self.detector = CellDetector(frames, model)
        self.shape = frames.images.shape
        self.calibration = frames.images.calibration

    @property
    def cell_diameter(self) -> float:
        """The specified or estimated diameter of a typical cell, in pixels."""
        return self.detector.frames.diameter

    @cached_property
    def cell_detections(self) -> CellDetections:
        """The detector's output: the candidate cells, with their evidence and log-odds."""
        return self.detector.detect_cells()

    @property
    def motion(self) -> MotionModel | None:
        """The fitted motion model. None for the published method, and without candidates."""
        return self._method_provider.motion

    @property
    def candidates(self) -> pd.DataFrame | None:
        """The frame, y and x of every node. None for the published method's full grid."""
        return self._method_provider.candidates

    def graph(self) -> FlowGraph:
        """Return the graph to solve."""
        return self._method_provider.graph()

    def points(self, solution: Solution) -> pd.DataFrame:
        """Return the frame, y and x, in pixels, of each selected node."""
        return self._method_provider.points(solution)

    def links(self, solution: Solution) -> np.ndarray:
        """Return the (E, 2) linked nodes, including those from mothers to daughters."""
        return self._method_provider.links(solution)

    def label_images(self, points: pd.DataFrame, out: Any = None) -> Any:
        """Render `points` as label images, as `Tracks.label_images` describes."""
        from flowgraph.cells.watershed import render_cell_labels  # scikit-image is slow to import

        return render_cell_labels(self.detector, points, out)

    @cached_property
    def _method_provider(self) -> CellCandidateProvider | OccupancyGridProvider:
        cells = self.cell_detections
        if self._method == "published":
            return OccupancyGridProvider(self.detector, cells.evidence, self._divisions)
        return CellCandidateProvider(cells, self.shape, self.cell_diameter, self._divisions)


def _check_classifier_type(name: str, value: object, expected_type: type) -> None:
    if value is not None and not isinstance(value, expected_type):
        raise TypeError(f"{name} must be a {expected_type.__name__}, not {type(value).__name__}")
