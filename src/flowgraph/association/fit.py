"""The entry point of association: fit a motion model to `Detections`, and score candidates."""

from dataclasses import dataclass

import numpy as np

from flowgraph.association.generative.annotated_links import AnnotatedLinks
from flowgraph.association.generative.detection_index import build_detection_index
from flowgraph.association.generative.em import fit_motion_model
from flowgraph.association.generative.local_candidates import score_local_candidates
from flowgraph.association.generative.model import MotionModel
from flowgraph.association.generative.motion_state import MotionState
from flowgraph.association.settings import LinkingSettings
from flowgraph.graph.flow_graph import FlowGraph
from flowgraph.inference.candidate_edges import NO_PAIRS
from flowgraph.tables.detections import Detections
from flowgraph.tables.metadata import ArcsByType

MIN_ARC_PROBABILITY = 1e-5  # less probable arcs only enlarge the solver's problem


@dataclass(frozen=True, eq=False)
class Association:
    """The scored candidates of one movie.

    Attributes
    ----------
    graph
        A node for each detection, with log-odds as potentials.
    motion
        The model that gave those potentials. None if there was no detection to fit it to.
    settings, state
        The restrictions on the candidates, and the context in which `motion` scored them.
    likely_links : (E, 2) int
        The links whose marginal probability exceeds one half.
    """

    graph: FlowGraph
    motion: MotionModel | None
    settings: LinkingSettings
    state: MotionState | None
    likely_links: np.ndarray

    def search_candidates(self, nodes: np.ndarray, links: np.ndarray) -> ArcsByType:
        """Score all arcs near `nodes`, and the (E, 2) `links`, including those that were pruned."""
        if self.motion is None or self.state is None:
            return {}
        return score_local_candidates(self.motion, self.state, self.settings, nodes, links)


def fit_association(
    detections: Detections,
    settings: LinkingSettings,
    *,
    motion: MotionModel | None = None,
    known_links: np.ndarray | None = None,
    min_probability: float = MIN_ARC_PROBABILITY,
) -> Association:
    """Fit a motion model to `detections`, and build the graph of its likely candidates.

    Parameters
    ----------
    detections
        The output of a detector. Detection i becomes node i.
    settings
        Restrictions on the candidates.
    motion
        A model to use in place of fitting one.
    known_links
        (E, 2) detections that the fit treats as linked. The graph does not require these links.
    min_probability
        Arcs with a lower marginal probability are omitted from the graph.

    Returns
    -------
    Association
        The graph, and the model that gave its potentials.
    """
    if not len(detections.time):
        return Association(FlowGraph([], [], [], [], [], []), motion, settings, None, NO_PAIRS)
    index = build_detection_index(
        detections, motion.length_scale if motion else detections.length_scale
    )
    annotated = None
    if known_links is not None and len(known_links):
        annotated = AnnotatedLinks.from_rows(index, known_links)
    posterior = fit_motion_model(index, settings, motion, annotated)
    graph = posterior.build_graph(min_probability)
    return Association(
        graph, posterior.model, settings, posterior.state, posterior.find_likely_links()
    )
