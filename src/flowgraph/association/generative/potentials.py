"""The potentials of all events: log-odds against a Poisson process of detections."""

from typing import Literal, NamedTuple

import numpy as np

from flowgraph._utils.logistic import log_sigmoid
from flowgraph._utils.threads import CHUNK_SIZE, map_chunks
from flowgraph.association.generative.detection_index import Links
from flowgraph.association.generative.division import DivisionModel
from flowgraph.association.generative.event_rates import EventCovariates, compute_event_covariates
from flowgraph.association.generative.model import MotionModel
from flowgraph.association.generative.motion_state import MotionState
from flowgraph.association.generative.priors import CANDIDATE_PRIORS
from flowgraph.inference.candidate_edges import NO_VALUES, CandidateEdges, EventValues

type PairType = Literal["split", "merge"]


class MoveScores(NamedTuple):
    """The potentials of M moves, with two intermediate values that the next fit needs."""

    potential: np.ndarray
    appearance_change: np.ndarray  # a covariate of the displacement model
    log_odds_without_overlap: np.ndarray  # a covariate of the overlap model

    def select(self, indices: np.ndarray | slice) -> MoveScores:
        return MoveScores(*(values[indices] for values in self))


class _PairTerms(NamedTuple):
    """The inputs for scoring splits, or for scoring merges as splits in reversed time."""

    model: DivisionModel
    state: MotionState
    log_rate: np.ndarray  # (N,) the log-probability of the event at each node


class PotentialScorer:
    """Evaluates a `MotionModel` in a `MotionState`, with the per-node terms computed once.

    `covariates` must be those of this state and model. By default they are computed.

    Attributes
    ----------
    unary
        The entry, exit and false-positive potentials. Its arrays for arcs are empty.
    """

    def __init__(
        self, model: MotionModel, state: MotionState, covariates: EventCovariates | None = None
    ) -> None:
        self.model, self.state = model, state
        detections = state.detections
        log_odds = model.rates.compute_log_odds(
            covariates or compute_event_covariates(state, model.displacement)
        )
        log_survival = log_sigmoid(-log_odds["exit"])
        self._log_move_rate = log_survival
        self._pair_terms: dict[PairType, _PairTerms] = {}
        if model.division:
            self._log_move_rate = log_survival + log_sigmoid(-log_odds["divide"])
            log_split_rate = log_survival + log_sigmoid(log_odds["divide"])
            self._pair_terms["split"] = _PairTerms(model.division, state, log_split_rate)
        if model.merge:
            log_merge_rate = log_sigmoid(log_odds["merge"])
            self._pair_terms["merge"] = _PairTerms(
                model.merge, state.reverse_time(), log_merge_rate
            )
        self._log_density = detections.log_density
        self._source_log_scale = model.displacement.compute_source_log_scale(state)
        self._gap_log_probabilities = np.log(model.rates.gap_probabilities)
        if model.appearance and (distribution := detections.feature_distribution):
            self._scale_covariates = model.appearance.compute_scale_covariates(distribution, state)
        self.unary = self._score_nodes(log_odds)

    def score_links(self, links: Links) -> MoveScores:
        """Score `links` as moves, in one pass."""
        model, state = self.model, self.state
        distribution = state.detections.feature_distribution
        appearance_log_odds = appearance_change = np.zeros(len(links.source))
        if model.appearance and distribution:
            appearance_log_odds, appearance_change = model.appearance.score_links(
                distribution, state, links, self._scale_covariates
            )
        log_odds = appearance_log_odds + model.displacement.compute_log_density(
            state, links, self._source_log_scale, appearance_change
        )
        log_odds += (
            self._get_gap_log_probability(links.gap_length) + self._log_move_rate[links.source]
        )
        log_odds -= self._log_density[links.target]
        potential = log_odds
        if model.overlap and distribution:
            potential = log_odds + model.overlap.compute_log_odds(distribution, links, log_odds)
        return MoveScores(potential, appearance_change, log_odds)

    def score_moves(self, edges: CandidateEdges) -> MoveScores:
        """Score all `edges` as moves, in parallel chunks."""
        edge_count = len(edges.source)
        scores = MoveScores(*(np.empty(edge_count) for _ in MoveScores._fields))

        def score_chunk(chunk: slice) -> None:
            links = self.state.detections.build_links(edges.source[chunk], edges.target[chunk])
            for output, values in zip(scores, self.score_links(links), strict=True):
                output[chunk] = values

        map_chunks(score_chunk, edge_count, CHUNK_SIZE)
        return scores

    def score_pairs(self, pair_type: PairType, edges: CandidateEdges) -> np.ndarray:
        """Return the potential of each split or each merge; -inf if the model has no such event."""
        if pair_type == "merge":
            edges = edges.reverse_time()
        pairs = edges.split_edge_pairs
        if pair_type not in self._pair_terms or not len(pairs):
            return np.full(len(pairs), -np.inf)
        model, state, log_rate = self._pair_terms[pair_type]
        detections = state.detections

        def score_chunk(chunk: slice) -> np.ndarray:
            splits = edges._replace(split_edge_pairs=pairs[chunk])
            mother, daughters = splits.mother, splits.daughters
            first, second = (
                detections.build_links(mother, nodes).gap_length for nodes in daughters
            )
            # The shorter gap is attributed to the mother, and the remainder to one daughter.
            mother_gap = self._get_gap_log_probability(np.minimum(first, second))
            daughter_gap = self._get_gap_log_probability(np.abs(first - second))
            log_odds = model.compute_log_likelihood(state, self.model.displacement, splits)
            log_odds += log_rate[mother]
            log_odds += mother_gap + daughter_gap
            log_odds -= self._log_density[daughters].sum(axis=0)
            return log_odds

        return np.concatenate(map_chunks(score_chunk, len(pairs), CHUNK_SIZE))

    def compute_optimistic_weights(self, pair_type: PairType, edges: CandidateEdges) -> np.ndarray:
        """Return edge factors whose product is an optimistic estimate of a pair's weight."""
        if pair_type not in self._pair_terms:
            return np.zeros(len(edges.source))
        if pair_type == "merge":
            edges = edges.reverse_time()
        model, state, log_rate = self._pair_terms[pair_type]

        def score_chunk(chunk: slice) -> np.ndarray:
            links = state.detections.build_links(edges.source[chunk], edges.target[chunk])
            log_gap = self._get_gap_log_probability(links.gap_length)
            log_prior = CANDIDATE_PRIORS.pair_gap_weight * log_gap + log_rate[links.source] / 2
            return np.exp(log_prior + model.compute_optimistic_log_likelihood(state, links))

        return np.concatenate(map_chunks(score_chunk, len(edges.source), CHUNK_SIZE))

    def _score_nodes(self, log_odds: dict[str, np.ndarray]) -> EventValues:
        frame_index = self.state.detections.frame_index
        # An object k frames from an end of the movie may have been missed in all k of them.
        gap_tail = np.r_[np.cumsum(self.model.rates.gap_probabilities[::-1])[::-1], 0]

        def score_track_end(event: str, frames_to_end: np.ndarray) -> np.ndarray:
            probability = np.exp(log_sigmoid(log_odds[event]))
            return np.log(probability + gap_tail.take(frames_to_end, mode="clip"))

        return EventValues(
            move=NO_VALUES,
            split=NO_VALUES,
            merge=NO_VALUES,
            enter=score_track_end("enter", frame_index),
            exit=score_track_end("exit", frame_index[-1] - frame_index),
            false_positive=log_sigmoid(log_odds["false_positive"]),
        )

    def _get_gap_log_probability(self, gap_length: np.ndarray) -> np.ndarray:
        return self._gap_log_probabilities.take(gap_length, mode="clip")
