"""Fit the motion model to a movie by expectation-maximisation.

The M step uses marginal probabilities and not one best solution, so that early errors do not
reinforce themselves.
"""

import math
from dataclasses import replace

from flowgraph._utils.progress import show_progress
from flowgraph.association.generative.annotated_links import AnnotatedLinks
from flowgraph.association.generative.candidates import (
    FULL_NEIGHBOR_COUNTS,
    INITIAL_NEIGHBOR_COUNTS,
)
from flowgraph.association.generative.detection_index import DetectionIndex
from flowgraph.association.generative.drift import estimate_stage_jumps
from flowgraph.association.generative.event_rates import compute_event_covariates
from flowgraph.association.generative.model import MotionModel
from flowgraph.association.generative.motion_state import MotionState
from flowgraph.association.generative.posterior import (
    Posterior,
    compute_posterior,
    search_posterior,
)
from flowgraph.association.generative.potentials import PotentialScorer
from flowgraph.association.generative.priors import DIVISION_PRIORS
from flowgraph.association.settings import LinkingSettings
from flowgraph.inference.candidate_edges import NO_PAIRS, CandidateEdges, prune_edges

MAX_ITERATIONS = 14  # E steps, including the initial one, which is iteration 0
FIRST_FULL_SEARCH_ITERATION = 2  # earlier models are too broad to prune a full search
# The fit has converged when the marginal variance per detection changes by less than these.
ABSOLUTE_TOLERANCE = 0.0002
RELATIVE_TOLERANCE = 0.01
SEARCH_VARIANCE_DECREASE = 0.02  # such a decrease since the last search triggers a new search
MIN_CANDIDATE_PROBABILITY = 1e-6  # a candidate below this is pruned before the next iteration


def fit_motion_model(
    detections: DetectionIndex,
    settings: LinkingSettings,
    fixed_model: MotionModel | None = None,
    annotated: AnnotatedLinks | None = None,
) -> Posterior:
    """Run EM, and return the last posterior. With a `fixed_model`, only the state is fitted."""
    is_model_fixed = fixed_model is not None
    state = MotionState.from_drift(detections, estimate_stage_jumps(detections))
    settings = settings.limit_max_gap(detections.duration, len(detections))
    model = fixed_model or MotionModel.from_priors(state, settings.max_gap)
    model = model.apply_settings(state, settings)
    if annotated:
        state, model = annotated.initialize_fit(state, model, is_model_fixed)
    posterior = search_posterior(
        PotentialScorer(model, state), INITIAL_NEIGHBOR_COUNTS, settings, annotated
    )

    variance, variance_at_search = posterior.compute_marginal_variance(), math.inf
    for iteration in show_progress(range(1, MAX_ITERATIONS), "Fitting", None, "iterations"):
        scorer, edges = _run_m_step(posterior, is_model_fixed)
        del posterior  # two posteriors of a large movie may not fit in memory
        needs_search = (
            iteration >= FIRST_FULL_SEARCH_ITERATION
            and variance < variance_at_search - SEARCH_VARIANCE_DECREASE
        )
        if needs_search:
            posterior = search_posterior(scorer, FULL_NEIGHBOR_COUNTS, settings, annotated)
        else:
            posterior = compute_posterior(scorer, edges, annotated)
        del scorer, edges

        previous_variance, variance = variance, posterior.compute_marginal_variance()
        tolerance = ABSOLUTE_TOLERANCE + RELATIVE_TOLERANCE * previous_variance
        if needs_search:
            variance_at_search = variance
        elif (
            iteration > FIRST_FULL_SEARCH_ITERATION
            and abs(variance - previous_variance) < tolerance
        ):
            break

    if (
        posterior.model.division
        and not is_model_fixed
        and posterior.compute_division_evidence() < DIVISION_PRIORS.min_evidence
    ):
        scorer = PotentialScorer(replace(posterior.model, division=None), posterior.state)
        edges = posterior.edges._replace(split_edge_pairs=NO_PAIRS)
        posterior = compute_posterior(scorer, edges, annotated)
        posterior = compute_posterior(*_run_m_step(posterior, is_model_fixed), annotated)
    return posterior


def _run_m_step(
    posterior: Posterior, is_model_fixed: bool
) -> tuple[PotentialScorer, CandidateEdges]:
    """Refit the state and the model. Return their scorer, and the candidates that remain."""
    edges, indices = prune_edges(posterior.edges, posterior.marginals, MIN_CANDIDATE_PROBABILITY)
    marginals = posterior.marginals.select_arcs(indices)
    state = posterior.state.fit(edges, marginals)
    if is_model_fixed:
        return PotentialScorer(posterior.model, state), edges
    appearance_change = posterior.appearance_change[indices.move]
    model = posterior.model.fit_moves(state, edges, marginals, appearance_change)
    covariates = compute_event_covariates(state, model.displacement)
    log_odds_without_overlap = posterior.log_odds_without_overlap[indices.move]
    model = model.fit_events(state, covariates, edges, marginals, log_odds_without_overlap)
    return PotentialScorer(model, state, covariates), edges
