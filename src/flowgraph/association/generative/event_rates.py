"""The probability of each event at a detection, and the distribution of gap lengths.

The events are "false_positive", "enter", "exit", "divide" and "merge". These names are
also the keys of `Detections.event_log_odds`.
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import logit

from flowgraph._utils.logistic import LogisticModel
from flowgraph._utils.statistics import compute_squared_norm, estimate_median
from flowgraph._utils.threads import CHUNK_SIZE, map_chunks
from flowgraph.association.generative.detection_index import DetectionIndex
from flowgraph.association.generative.displacement import DisplacementModel
from flowgraph.association.generative.motion_state import MotionState
from flowgraph.association.generative.priors import BORDER_PRIORS, GAP_PRIORS, Normal
from flowgraph.association.generative.priors import EVENT_PRIORS as PRIORS
from flowgraph.inference.candidate_edges import CandidateEdges, EventValues

PRIOR_RATES = {
    "false_positive": PRIORS.false_positive_rate,
    "enter": PRIORS.entry_rate,
    "exit": PRIORS.exit_rate,
    "divide": PRIORS.division_rate,
    "merge": PRIORS.merge_rate,
}
MIN_GAP_PROBABILITY = 1e-100  # keeps the logarithm finite for very long gaps


class Covariate(NamedTuple):
    values: np.ndarray  # (N,)
    prior: Normal  # on its coefficient


type EventCovariates = dict[str, list[Covariate]]


def compute_event_covariates(
    state: MotionState, displacement: DisplacementModel
) -> EventCovariates:
    """Return the covariates of each event. The first one is the intercept."""
    detections, predecessor = state.detections, state.predecessor
    distribution = detections.feature_distribution
    appearance, appearance_change = [], []
    for feature in distribution.centered_scalars.T if distribution else ():
        appearance.append(Covariate(_standardize(feature), PRIORS.appearance))
        change = _standardize(feature - feature[predecessor.node]) * predecessor.probability
        appearance_change.append(Covariate(change, PRIORS.appearance))
    squared_speed = compute_squared_norm(predecessor.velocity) / displacement.typical_step**2
    log_speed = np.log(squared_speed + PRIORS.squared_speed_floor) * predecessor.probability / 2
    density = Covariate(detections.log_relative_density, PRIORS.log_density)

    covariates = {
        "false_positive": [density, *appearance],
        "enter": [density, *_compute_border_covariates(state, displacement, -1), *appearance],
        "exit": [
            *_compute_border_covariates(state, displacement, 1),
            *appearance,
            *appearance_change,
        ],
        "divide": [
            Covariate(state.recent_division, PRIORS.recent_division),
            Covariate(log_speed, PRIORS.speed),
            *appearance,
            *appearance_change,
        ],
        "merge": [*appearance],
    }
    for event, log_odds in detections.detector_log_odds.items():
        covariates[event].append(Covariate(log_odds, PRIORS.detector_log_odds))
    ones = np.ones(len(detections))
    for event, rate in PRIOR_RATES.items():
        covariates[event].insert(
            0, Covariate(ones, Normal(float(logit(rate)), PRIORS.intercept_std))
        )
    return covariates


@dataclass(frozen=True, eq=False)
class EventRates:
    """A logistic regression for each event, and a categorical distribution of gap lengths."""

    event_models: dict[str, LogisticModel]
    gap_probabilities: np.ndarray  # that a link skips 0, 1, ... frames

    @classmethod
    def from_priors(cls, covariates: EventCovariates, max_gap: int) -> EventRates:
        event_models = {
            event: LogisticModel(np.array([c.prior.mean for c in covariates[event]]), rate)
            for event, rate in PRIOR_RATES.items()
        }
        return cls(event_models, _compute_gap_prior(GAP_PRIORS.gap_rate, max_gap))

    @property
    def gap_rate(self) -> float:
        """The fraction of links that skip at least one frame."""
        return 1 - self.gap_probabilities[0]

    def extend_gaps(self, max_gap: int) -> EventRates:
        """Append prior probabilities for the gap lengths up to `max_gap` that have none."""
        prior = _compute_gap_prior(max(self.gap_rate, GAP_PRIORS.gap_rate), max_gap)
        fitted = self.gap_probabilities
        return EventRates(self.event_models, np.r_[fitted, prior[len(fitted) :]])

    def compute_log_odds(self, covariates: EventCovariates) -> dict[str, np.ndarray]:
        """Return the (N,) log-odds of each event."""
        node_count = len(covariates["false_positive"][0].values)
        log_odds = {event: np.zeros(node_count) for event in covariates}

        def accumulate_chunk(chunk: slice) -> None:
            for event, model in self.event_models.items():
                for slope, covariate in zip(model.coefficients, covariates[event], strict=True):
                    log_odds[event][chunk] += slope * covariate.values[chunk]

        map_chunks(accumulate_chunk, node_count, 4 * CHUNK_SIZE)
        return log_odds

    def fit(
        self,
        covariates: EventCovariates,
        detections: DetectionIndex,
        edges: CandidateEdges,
        marginals: EventValues,
    ) -> EventRates:
        node_count, frame_index = len(detections), detections.frame_index
        # An event is not observable in the first frame, the last frame or both.
        second_frame, last_frame = np.searchsorted(frame_index, [1, frame_index[-1]])
        not_first, not_last = slice(second_frame, None), slice(last_frame)
        observations = {
            "false_positive": (marginals.false_positive, slice(second_frame, last_frame)),
            "enter": (marginals.enter, not_first),
            "exit": (marginals.exit, not_last),
            "divide": (np.bincount(edges.mother, marginals.split, node_count), not_last),
        }
        if len(edges.merge_edge_pairs):
            merge_probability = np.bincount(edges.merge_target, marginals.merge, node_count)
            observations["merge"] = merge_probability, not_first

        event_models = dict(self.event_models)
        for event, (probability, observable) in observations.items():
            nodes = np.arange(node_count)[observable]
            event_models[event] = self.event_models[event].fit_stratified(
                [covariate.values for covariate in covariates[event]],
                nodes,
                probability[nodes],
                prior_mean=np.array([covariate.prior.mean for covariate in covariates[event]]),
                prior_std=np.array([covariate.prior.std for covariate in covariates[event]]),
            )
        gap_length = detections.build_links(edges.source, edges.target).gap_length
        max_gap = len(self.gap_probabilities) - 1
        return EventRates(event_models, _fit_gap_probabilities(gap_length, marginals.move, max_gap))


def _fit_gap_probabilities(gap_length: np.ndarray, weight: np.ndarray, max_gap: int) -> np.ndarray:
    """Smooth the histogram of gap lengths with a geometric prior at the observed gap rate."""
    counts = np.bincount(gap_length.clip(max=max_gap), weight, max_gap + 1)
    prior_weight = GAP_PRIORS.prior_weight
    gap_rate = (counts[1:].sum() + prior_weight * GAP_PRIORS.gap_rate) / (
        counts.sum() + prior_weight
    )
    smoothed = counts + prior_weight * _compute_gap_prior(gap_rate, max_gap)
    return smoothed / smoothed.sum()


def _compute_gap_prior(gap_rate: float, max_gap: int) -> np.ndarray:
    """Return the probabilities of the gap lengths 0 to `max_gap`, with a geometric tail."""
    continuation = max(gap_rate, GAP_PRIORS.min_continuation_probability)
    tail = gap_rate * (1 - continuation) * continuation ** np.arange(max_gap)
    return np.r_[1 - gap_rate, tail] + MIN_GAP_PROBABILITY


def _standardize(values: np.ndarray) -> np.ndarray:
    """Return z-scores about the median, with soft saturation."""
    saturation = PRIORS.max_z_score * values.std() + PRIORS.standardization_floor
    return PRIORS.max_z_score * np.tanh((values - estimate_median(values)) / saturation)


def _compute_border_covariates(
    state: MotionState, displacement: DisplacementModel, direction: Literal[-1, 1]
) -> list[Covariate]:
    """Measure the proximity to the border of each position, extrapolated by `direction` frames."""
    detections, priors = state.detections, BORDER_PRIORS
    drift_step = np.diff(state.drift, axis=0, prepend=0, append=state.drift[-1:])
    if direction > 0:
        frame_shift, adjacent = drift_step[1:], state.predecessor
    else:
        frame_shift, adjacent = -drift_step[:-1], state.successor
    short_length = priors.short_range_steps * displacement.typical_step + priors.short_range_offset
    long_length = priors.long_range_steps * displacement.typical_step + priors.long_range_offset
    short_range, long_range = np.empty(len(detections)), np.empty(len(detections))

    def measure_chunk(chunk: slice) -> None:
        velocity = displacement.predict_velocity(state, adjacent, chunk)
        shift = frame_shift.take(detections.frame_index[chunk], 0) + direction * velocity
        position = detections.position[chunk] + shift
        distance = np.full(len(position), np.inf)  # negative outside the field of view
        for coordinate, extent in zip(position.T, detections.extent, strict=True):
            if extent > priors.min_extent:
                distance = np.minimum(distance, np.minimum(coordinate, extent - coordinate))
        short_range[chunk] = np.exp(
            -np.maximum(distance / short_length, -priors.max_outside_distance)
        )
        long_range[chunk] = np.exp(-np.maximum(distance, 0) / long_length)

    map_chunks(measure_chunk, len(detections), CHUNK_SIZE)
    return [Covariate(short_range, priors.short_range), Covariate(long_range, priors.long_range)]
