"""The graph of `track_cells(method="default")`: a node for each candidate cell."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from flowgraph.association.settings import LinkingSettings
from flowgraph.cells.evidence import CellDetections
from flowgraph.graph.flow_graph import FlowGraph
from flowgraph.graph.solution import Solution
from flowgraph.images.movie import compute_border_distance
from flowgraph.providers.detector_potentials import fit_relative_association


@dataclass(frozen=True)
class CellPriors:
    """Constants of the arc potentials. `EvidencePriors` holds those of the detector.

    All were tuned on simulated movies and on the real development movies of docs/benchmarks.md.

    Attributes
    ----------
    max_gap
        Consecutive frames in which a cell may be missed.
    move_weight
        The dimensionless factor on the motion model's log-odds of a move.
    gap_bonus
        Log-odds added to a move for each frame that it skips.
    border_potential
        Log-odds of a track's start or end on the image border.
    border_decay
        Log-odds added to that per squared cell diameter of distance from the border.
    interior_potential
        Log-odds of a track's start or end anywhere: the lower bound of the above.
    split_offset
        Log-odds added to every division.
    newborn_weight
        The dimensionless factor on the detector's log-odds that each daughter is newborn.
    """

    max_gap: int = 4
    move_weight: float = 0.8
    gap_bonus: float = 0.7
    border_potential: float = -3.0
    border_decay: float = -8.0
    interior_potential: float = -12.0
    split_offset: float = -5.0
    newborn_weight: float = 0.8


PRIORS = CellPriors()


class CellCandidateProvider:
    """Combines the detector's log-odds for `cells` with a motion model that is fitted to them."""

    def __init__(
        self,
        cells: CellDetections,
        movie_shape: tuple[int, ...],
        cell_diameter: float,
        divisions: bool,
    ) -> None:
        settings = LinkingSettings(PRIORS.max_gap, divisions=divisions)
        association = fit_relative_association(cells.detections, settings, PRIORS.move_weight)
        self.motion = association.motion
        self.candidates = cells.detections.table
        self._graph = _apply_potentials(association.graph, cells, movie_shape, cell_diameter)

    def graph(self) -> FlowGraph:
        return self._graph

    def points(self, solution: Solution) -> pd.DataFrame:
        """Return a row for each selected node."""
        return self.candidates.iloc[solution.nodes].reset_index(drop=True)

    def links(self, solution: Solution) -> np.ndarray:
        return solution.links


def _apply_potentials(
    graph: FlowGraph, cells: CellDetections, movie_shape: tuple[int, ...], cell_diameter: float
) -> FlowGraph:
    """Return the association's `graph` with the detector's log-odds and the priors."""
    frame = cells.evidence.frame
    border_distance = compute_border_distance(cells.evidence.position, movie_shape) / cell_diameter
    endpoint_potential = np.maximum(
        PRIORS.border_potential + PRIORS.border_decay * border_distance**2,
        PRIORS.interior_potential,
    )
    gap_length = np.diff(frame[graph.moves]).ravel() - 1
    daughters = graph.splits[:, 1:]
    daughter_log_odds = PRIORS.newborn_weight * cells.newborn_log_odds[daughters].sum(axis=1)
    return replace(
        graph,
        potential=cells.cell_log_odds,
        move_potential=graph.move_potential + PRIORS.gap_bonus * gap_length,
        enter=np.where(frame == 0, 0, endpoint_potential),
        exit=np.where(frame == movie_shape[0] - 1, 0, endpoint_potential),
        split_potential=graph.split_potential + PRIORS.split_offset + daughter_log_odds,
    )
