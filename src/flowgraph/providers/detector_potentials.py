"""Link potentials for providers whose detector decides which detections are real."""

from dataclasses import replace

import numpy as np

from flowgraph.association.fit import Association, fit_association
from flowgraph.association.settings import LinkingSettings
from flowgraph.tables.detections import Detections

TYPICAL_MOVE_LOG_ODDS = 3.0  # few moves between false positives reach this


def fit_relative_association(
    detections: Detections, settings: LinkingSettings, move_weight: float
) -> Association:
    """Fit an association in which a typical move has potential 0, and a worse one less.

    With positive move potentials, stationary debris would form tracks. The potentials of moves are
    multiplied by `move_weight`. The caller replaces those of nodes, entries and exits.
    """
    association = fit_association(detections, settings, min_probability=0)
    graph, motion = association.graph, association.motion
    move_potential = move_weight * np.minimum(graph.move_potential - TYPICAL_MOVE_LOG_ODDS, 0)
    return replace(
        association,
        graph=replace(graph, move_potential=move_potential),
        motion=motion and replace(motion, move_weight=move_weight),
    )
