"""What a provider declares beyond its graph and points, as one typed value."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
import pandas as pd

from flowgraph.graph.solution import Solution
from flowgraph.tables.hypotheses import Hypotheses
from flowgraph.units import Calibration

# For each of "move", "split" and "merge": the nodes of some arcs, and their potentials.
type ArcsByType = Mapping[str, tuple[np.ndarray, np.ndarray]]


class LabelRenderer(Protocol):
    """Renders tracks as label images."""

    def __call__(self, points: pd.DataFrame, out: Any, /) -> Any:
        """Return `out`, or a new array if it is None, with `track_id` + 1 on each object."""


class CandidateSearch(Protocol):
    """Scores candidates that the graph omits, which a correction can make relevant."""

    def __call__(self, nodes: np.ndarray, links: np.ndarray, /) -> ArcsByType:
        """Return all arcs near `nodes`, and the arcs that the (E, 2) `links` form."""


@dataclass(frozen=True, eq=False)
class ProviderMetadata:
    """The optional members of a provider. None stands for a member that it lacks.

    Attributes
    ----------
    calibration
        The physical size of a pixel and of a frame.
    frame_step
        The difference between the numbers of consecutive frames.
    shape
        The shape of the movie.
    cell_diameter, filament_width
        The size of an object, in pixels.
    motion
        The fitted motion model, which has a `summary()`.
    hypotheses
        The origin of each node, if the nodes are masks and repairs of masks.
    candidates
        A row for every node, if `points` lists only the selected ones.
    allows_merges
        Whether a correction may require a merge.
    known_links
        (E, 2) nodes that the provider's graph requires to be linked.
    corrections
        The fields of each `Correction` that the graph includes. Only with `hypotheses`.
    locate_nodes
        The provider's `points` method.
    render_labels, search_candidates
        Its `label_images` and `arcs_around` methods.
    """

    calibration: Calibration = field(default_factory=Calibration)
    frame_step: int | None = None
    shape: tuple[int, ...] | None = None
    cell_diameter: float | None = None
    filament_width: float | None = None
    motion: Any = None
    hypotheses: Hypotheses | None = None
    candidates: pd.DataFrame | None = None
    allows_merges: bool = False
    known_links: np.ndarray = field(default_factory=lambda: np.empty((0, 2), int))
    corrections: tuple[tuple, ...] = ()
    locate_nodes: Callable[[Solution], pd.DataFrame] | None = None
    render_labels: LabelRenderer | None = None
    search_candidates: CandidateSearch | None = None

    def summarize_estimates(self) -> dict[str, str]:
        """Return a line of text for each quantity that the provider estimated."""
        sizes = {"cell diameter": self.cell_diameter, "filament width": self.filament_width}
        lines = {name: f"{size:.3g} pixels" for name, size in sizes.items() if size is not None}
        return lines | (self.motion.summary() if self.motion else {})
