"""The image evidence for each candidate cell, and its conversion to log-odds."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from flowgraph._utils.kdtree import FrameKDTree
from flowgraph.tables.detections import Detections


class CellEvidence(NamedTuple):
    """Measurements of N candidate cells. Each grid bin holds at most one, and they are in order."""

    frame: np.ndarray  # (N,)
    bin_index: np.ndarray  # (N,) the flat index into the frame's (rows, columns) grid
    position: np.ndarray  # (N, 2), in pixels of the input images
    occupancy: np.ndarray  # (N,) from 0 to 1
    saddle_height: np.ndarray  # (N,) see `compute_saddle_heights`
    mitosis_log_odds: np.ndarray  # (N,) from the `MitosisClassifier`
    mother_log_odds: np.ndarray  # (N,) see `ForegroundMaps`
    newborn_log_odds: np.ndarray  # (N,) see `ForegroundMaps`


class CellDetections(NamedTuple):
    """The output of the cell detector, for N candidate cells."""

    evidence: CellEvidence
    detections: Detections  # with the log-odds of a false positive and of a division
    cell_log_odds: np.ndarray  # (N,) that the candidate is a cell
    newborn_log_odds: np.ndarray  # (N,) that it is a daughter in its first frame; clipped


@dataclass(frozen=True)
class EvidencePriors:
    """Constants that convert `CellEvidence` to log-odds.

    All were tuned on simulated movies and on the real development movies of docs/benchmarks.md.

    Attributes
    ----------
    occupancy_slope
        Log-odds per unit of occupancy.
    neutral_occupancy
        The occupancy at which a candidate has log-odds 0.
    confident_log_odds
        The log-odds of a candidate whose false positive rate is that of the motion model.
    saddle_penalty
        Occupancy subtracted per unit of saddle height, in a movie in which no cells touch.
    confident_occupancy
        The occupancy above which a candidate counts in the fraction of isolated cells.
    contact_distance
        Cell diameters between two centres, up to which the cells touch.
    mitosis_weight, mother_weight
        Dimensionless factors on the two log-odds in `CellEvidence` that a cell is about to divide.
    division_log_odds_range
        Those and the log-odds of a newborn are clipped to this range. Negative evidence is limited
        more, because real cells may divide unlike the simulated ones that trained the models.
    length_scale
        The motion model's unit of length, in cell diameters.
    """

    occupancy_slope: float = 10.0
    neutral_occupancy: float = 0.45
    confident_log_odds: float = 4.0
    saddle_penalty: float = 1.5
    confident_occupancy: float = 0.7
    contact_distance: float = 1.5
    mitosis_weight: float = 0.4
    mother_weight: float = 0.85
    division_log_odds_range: tuple[float, float] = (-2.0, 6.0)
    length_scale: float = 2.0


PRIORS = EvidencePriors()


def score_evidence(evidence: CellEvidence, cell_diameter: float) -> CellDetections:
    """Convert `evidence` to log-odds. `cell_diameter` is in pixels of the input images."""
    # Where cells seldom touch, a peak on the flank of a higher one is probably the same cell.
    isolated_fraction = _estimate_isolated_fraction(evidence, cell_diameter)
    saddle_penalty = PRIORS.saddle_penalty * isolated_fraction**2
    occupancy = evidence.occupancy - saddle_penalty * evidence.saddle_height
    cell_log_odds = PRIORS.occupancy_slope * (occupancy - PRIORS.neutral_occupancy)

    mitosis, mother, newborn = np.clip(
        [evidence.mitosis_log_odds, evidence.mother_log_odds, evidence.newborn_log_odds],
        *PRIORS.division_log_odds_range,
    )
    event_log_odds = {
        "false_positive": PRIORS.confident_log_odds - cell_log_odds,
        "divide": PRIORS.mitosis_weight * mitosis + PRIORS.mother_weight * mother,
    }
    y, x = evidence.position.T
    table = pd.DataFrame({"frame": evidence.frame, "y": y, "x": x})
    length_scale = PRIORS.length_scale * cell_diameter
    detections = Detections.from_image_table(table, length_scale, event_log_odds)
    return CellDetections(evidence, detections, cell_log_odds, newborn)


def _estimate_isolated_fraction(evidence: CellEvidence, cell_diameter: float) -> float:
    """Return the fraction of the confident candidates that touch no other confident one."""
    is_confident = evidence.occupancy > PRIORS.confident_occupancy
    if not is_confident.any():
        return 1.0
    frame, position = evidence.frame[is_confident], evidence.position[is_confident]
    distances = FrameKDTree(frame, position).query(frame, position, 2)[0]
    neighbor_distance = distances[:, 1]  # the nearest point is the candidate itself
    return float(np.mean(neighbor_distance > PRIORS.contact_distance * cell_diameter))
