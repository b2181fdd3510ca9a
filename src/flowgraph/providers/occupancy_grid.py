"""The graph of `track_cells(method="published")`: a node for each bin of a grid.

Equation numbers refer to Massoudi, Semenovich and Sowmya, "Cell Tracking and Mitosis Detection
using Splitting Flow Networks in Phase-Contrast Imaging". docs/cells.md lists the departures.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import logit

from flowgraph._utils.assignment import solve_assignment
from flowgraph._utils.radius_search import RadiusSearch
from flowgraph.cells.detection import CellDetector
from flowgraph.cells.evidence import CellEvidence
from flowgraph.graph.flow_graph import FlowGraph
from flowgraph.graph.grid import grid_graph
from flowgraph.graph.solution import Solution


@dataclass(frozen=True)
class OccupancyGridPriors:
    """Constants that the published method needs, but that the paper does not give.

    Attributes
    ----------
    min_probability
        A move's probability is clipped to this distance from 0 and 1, where eq. 10 is infinite.
    max_mother_distance
        The maximum distance from the first node of a spawned track to its mother in the previous
        frame. The unit is the side of a grid bin, which is one cell diameter.
    """

    min_probability: float = 0.01
    max_mother_distance: float = 2.5


PRIORS = OccupancyGridPriors()


class OccupancyGridProvider:
    """The published graph for the `evidence` that `detector` measured."""

    motion = None  # moves between adjacent bins have no displacement cost
    candidates = None  # the grid has too many nodes to list

    def __init__(self, detector: CellDetector, evidence: CellEvidence, divisions: bool) -> None:
        self._detector = detector
        self._graph = build_occupancy_graph(evidence, detector.grid_shape, divisions)

    def graph(self) -> FlowGraph:
        return self._graph

    def points(self, solution: Solution) -> pd.DataFrame:
        """Return the centre of each selected bin."""
        y, x = self._detector.locate_bins(solution.nodes).T
        return pd.DataFrame({"frame": solution.graph.frame[solution.nodes], "y": y, "x": x})

    def links(self, solution: Solution) -> np.ndarray:
        """Return the selected moves, and a link from a mother to each spawned track with one."""
        if not len(solution.spawns):
            return solution.links
        return np.r_[solution.links, _assign_mothers(solution, self._detector.grid_shape)]


def build_occupancy_graph(
    evidence: CellEvidence, grid_shape: tuple[int, ...], divisions: bool
) -> FlowGraph:
    """Return the grid graph, with occupancy log-odds on moves and mitosis log-odds on spawns."""
    _, rows, columns = grid_shape
    occupied_nodes = evidence.frame * rows * columns + evidence.bin_index
    occupancy, spawn = np.zeros(grid_shape), np.full(grid_shape, -np.inf)
    occupancy.flat[occupied_nodes] = evidence.occupancy
    spawn.flat[occupied_nodes] = evidence.mitosis_log_odds
    graph = grid_graph(np.zeros(grid_shape), spawn=spawn if divisions else None)
    # Eq. 9 has the sum of the two occupancies, which can exceed 1.
    probability = occupancy.ravel()[graph.moves].mean(axis=1)
    probability = probability.clip(PRIORS.min_probability, 1 - PRIORS.min_probability)
    return replace(graph, move_potential=logit(probability))


def _assign_mothers(solution: Solution, grid_shape: tuple[int, ...]) -> np.ndarray:
    """Match spawned tracks one to one with nearby continuing tracks in the previous frame.

    Returns (E, 2) nodes: the mother and the daughter.
    """
    frame, row, column = np.unravel_index(solution.nodes, grid_shape)
    search = RadiusSearch(frame, np.transpose([row, column]).astype(float))
    spawned = np.searchsorted(solution.nodes, solution.spawns)
    radius = PRIORS.max_mother_distance
    daughter, mother, distance = search.query_rows(radius, spawned, frame_offset=-1)
    is_continuing = ~np.isin(solution.nodes[mother], solution.exits)
    # The assignment maximises the total weight. A weight decreases with distance, and the offset of
    # 2 * radius keeps it positive. A mother whose track exits has weight 0, so is never matched.
    weight = is_continuing * (2 * radius - distance)
    selected = solve_assignment(mother, daughter, weight)
    return solution.nodes[np.column_stack([mother, daughter])[selected]]
