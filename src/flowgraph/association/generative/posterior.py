"""The E step: score the candidates under a model, and compute their marginal probabilities."""

import math
from typing import NamedTuple

import numpy as np

from flowgraph.association.division_interval import forbid_early_divisions
from flowgraph.association.generative.annotated_links import AnnotatedLinks
from flowgraph.association.generative.candidates import (
    NeighborCounts,
    NeighborSearch,
    add_plausible_pairs,
)
from flowgraph.association.generative.model import MotionModel
from flowgraph.association.generative.motion_state import MotionState
from flowgraph.association.generative.potentials import MoveScores, PotentialScorer
from flowgraph.association.generative.priors import DIVISION_PRIORS
from flowgraph.association.settings import LinkingSettings
from flowgraph.graph.flow_graph import FlowGraph
from flowgraph.inference.belief_propagation import propagate_beliefs
from flowgraph.inference.candidate_edges import CandidateEdges, EventValues, prune_edges

SCREENING_SWEEP_COUNT = 3  # of belief propagation on the moves, to select splits and merges
MIN_SCREENING_PROBABILITY = 1e-8  # a move below this after those sweeps is pruned


class Posterior(NamedTuple):
    """The candidates of a movie, with their potentials and marginals under `model` in `state`."""

    model: MotionModel
    state: MotionState
    edges: CandidateEdges
    potentials: EventValues  # without the bonus of annotated links
    marginals: EventValues
    appearance_change: np.ndarray  # these two are those of `MoveScores`
    log_odds_without_overlap: np.ndarray

    def compute_marginal_variance(self) -> float:
        """Return the total Bernoulli variance of all arcs, per detection."""
        marginals = self.marginals.move, self.marginals.split, self.marginals.merge
        total = sum(probability @ (1 - probability) for probability in marginals)
        return total / len(self.state.detections)

    def compute_division_evidence(self) -> float:
        """Estimate the log-odds of this model against one without divisions.

        In that model, one daughter of each division enters, and the entry rate rises to match.
        """
        frame_index = self.state.detections.frame_index
        probability = np.bincount(self.edges.mother, self.marginals.split, len(frame_index))
        probability = probability.clip(max=1 - 1e-9)
        division_count = probability.sum()
        entry_count = self.marginals.enter[frame_index > 0].sum() + 1
        division_gain = -np.log1p(-probability).sum()
        entry_gain = (division_count + entry_count) * math.log1p(division_count / entry_count)
        penalty = DIVISION_PRIORS.overfitting_penalty * division_count
        return division_gain - entry_gain - min(penalty, DIVISION_PRIORS.max_overfitting_penalty)

    def find_likely_links(self) -> np.ndarray:
        """Return the (E, 2) input rows whose link, in any arc, is more probable than not."""
        probability = self.edges.sum_by_edge(self.marginals)
        is_likely = probability > 0.5
        links = np.c_[self.edges.source[is_likely], self.edges.target[is_likely]]
        return self.state.detections.node_to_row[links]

    def build_graph(self, min_probability: float) -> FlowGraph:
        """Build a graph with a node per input row, and the arcs of at least `min_probability`."""
        detections, potentials = self.state.detections, self.potentials
        node_to_row, row_to_node = detections.node_to_row, detections.row_to_node
        arcs, is_probable = {}, {}
        for arc_type, nodes in self.edges.get_arc_nodes().items():
            probability = getattr(self.marginals, arc_type)
            keep_mask = probability >= min_probability
            arcs[f"{arc_type}s"] = node_to_row[nodes.compress(keep_mask, axis=0)]
            arcs[f"{arc_type}_potential"] = getattr(potentials, arc_type)[keep_mask]
            is_probable[arc_type] = probability[keep_mask] > 0.5
        graph = FlowGraph(
            frame=detections.time[row_to_node],
            potential=-potentials.false_positive[row_to_node],
            enter=potentials.enter[row_to_node],
            exit=potentials.exit[row_to_node],
            **arcs,
        )
        moves, splits = is_probable["move"], is_probable["split"]
        return forbid_early_divisions(graph, moves, splits, self.model) or graph


def compute_posterior(
    scorer: PotentialScorer,
    edges: CandidateEdges,
    annotated: AnnotatedLinks | None,
    move_scores: MoveScores | None = None,
) -> Posterior:
    """Compute the posterior over the candidates `edges`. `move_scores` avoids rescoring them."""
    if move_scores is None:
        move_scores = scorer.score_moves(edges)
    potentials = scorer.unary._replace(
        move=move_scores.potential,
        split=scorer.score_pairs("split", edges),
        merge=scorer.score_pairs("merge", edges),
    )
    clamped = annotated.add_bonus(edges, potentials) if annotated else potentials
    return Posterior(
        scorer.model,
        scorer.state,
        edges,
        potentials,
        propagate_beliefs(edges, clamped).marginals,
        move_scores.appearance_change,
        move_scores.log_odds_without_overlap,
    )


def search_posterior(
    scorer: PotentialScorer,
    counts: NeighborCounts,
    settings: LinkingSettings,
    annotated: AnnotatedLinks | None,
) -> Posterior:
    """Search for new candidates, and compute the posterior over them."""
    edges = NeighborSearch(scorer, counts, settings).generate_pruned_candidates()
    if annotated:
        edges = annotated.add_edges(edges)
    move_scores = scorer.score_moves(edges)
    if scorer.model.division or scorer.model.merge:
        edges, edge_indices = _screen_candidates(scorer, edges, move_scores.potential, annotated)
        move_scores = move_scores.select(edge_indices)
    if annotated:
        edges = annotated.add_edge_pairs(edges)
    return compute_posterior(scorer, edges, annotated, move_scores)


def _screen_candidates(
    scorer: PotentialScorer,
    edges: CandidateEdges,
    move_potential: np.ndarray,
    annotated: AnnotatedLinks | None,
) -> tuple[CandidateEdges, np.ndarray | slice]:
    """Add plausible splits and merges, and prune moves, by approximate marginals of the moves.

    Returns the new candidates, and the indices of their edges in `edges`.
    """
    potentials = scorer.unary._replace(move=move_potential)
    if annotated:
        potentials = annotated.add_bonus(edges, potentials)
    beliefs = propagate_beliefs(edges, potentials, SCREENING_SWEEP_COUNT)
    edges = add_plausible_pairs(edges, scorer, beliefs)
    if annotated:  # then these marginals are too inaccurate for pruning
        return edges, slice(None)
    marginals = beliefs.marginals._replace(  # keeps every pair
        split=np.ones(len(edges.split_edge_pairs)), merge=np.ones(len(edges.merge_edge_pairs))
    )
    edges, indices = prune_edges(edges, marginals, MIN_SCREENING_PROBABILITY)
    return edges, indices.move
