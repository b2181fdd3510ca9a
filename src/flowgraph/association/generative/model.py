"""`MotionModel`: the parameters that are fitted to one movie and can be reused for another."""

from dataclasses import dataclass, replace

import numpy as np

from flowgraph._utils.formatting import format_text
from flowgraph._utils.kdtree import FrameKDTree
from flowgraph._utils.statistics import compute_squared_norm, estimate_median, sample_likely_indices
from flowgraph.association.generative.appearance import AppearanceModel
from flowgraph.association.generative.displacement import DisplacementModel
from flowgraph.association.generative.division import DivisionModel
from flowgraph.association.generative.event_rates import (
    EventCovariates,
    EventRates,
    compute_event_covariates,
)
from flowgraph.association.generative.motion_state import MotionState
from flowgraph.association.generative.overlap import OverlapModel
from flowgraph.association.settings import LinkingSettings
from flowgraph.inference.candidate_edges import CandidateEdges, EventValues

INPUT_KIND_BY_SCALAR_COUNT = {0: "points", 2: "masks", 3: "masks with images"}


@dataclass(frozen=True, eq=False, repr=False)
class MotionModel:
    """A fitted model of the motion, appearance and events of the objects in a movie.

    Print it for a summary. Pass it as `motion` to track another movie of the same kind, in the same
    units, without refitting. docs/motion.md gives the equations.

    Attributes
    ----------
    length_scale
        The unit of all other lengths in the model, in the units of the input: the median distance
        between nearest neighbours or, for an image tracker, a multiple of the object size.
    displacement
        The density of a link's displacement.
    rates
        The probabilities of gaps, false positives, entries, exits, divisions and merges.
    division, merge
        The likelihood of each event, or None if it does not occur.
    appearance, overlap
        The terms of a link that need masks, or None without masks.
    typical_link_log_odds
        The median log-odds of the probable links, without the overlap term.
    median_drift_speed, median_local_speed
        Per frame. They appear in the summary, and do not affect tracking.
    move_weight
        The factor by which a provider with its own detector scales the move potentials. Such a
        provider also replaces the false-positive, entry and exit potentials. Otherwise None.

    Examples
    --------
    >>> import flowgraph as fg
    >>> first, second = (fg.simulate.particles(40, 20, seed=seed).points for seed in (0, 1))
    >>> motion = fg.track_points(first).motion
    >>> motion.summary()["division rate"]
    'none'
    >>> tracks = fg.track_points(second, motion=motion)
    """

    length_scale: float
    displacement: DisplacementModel
    rates: EventRates
    division: DivisionModel | None
    merge: DivisionModel | None
    appearance: AppearanceModel | None
    overlap: OverlapModel | None
    typical_link_log_odds: float = 0.0
    median_drift_speed: float = 0.0
    median_local_speed: float = 0.0
    move_weight: float | None = None

    @classmethod
    def from_priors(cls, state: MotionState, max_gap: int) -> MotionModel:
        """Create an initial model. Its steps lead to the nearest detection in the next frame."""
        detections, distribution = state.detections, state.detections.feature_distribution
        step_lengths = detections.successor_distance
        if state.drift.any():
            tree = FrameKDTree(detections.time, state.position)
            step_lengths, _ = tree.query(detections.time + 1, state.position, 1)
        displacement = DisplacementModel.from_step_lengths(
            step_lengths[step_lengths < np.inf], detections.ndim
        )
        return cls(
            length_scale=detections.length_scale,
            displacement=displacement,
            rates=EventRates.from_priors(compute_event_covariates(state, displacement), max_gap),
            division=DivisionModel.from_priors(state, displacement),
            merge=None,
            appearance=AppearanceModel.from_priors(distribution) if distribution else None,
            overlap=OverlapModel.from_priors() if distribution else None,
        )

    def apply_settings(self, state: MotionState, settings: LinkingSettings) -> MotionModel:
        """Return a model with the gaps and events of `settings`. Raise for incompatible input."""
        distribution = state.detections.feature_distribution
        # The merge regression has an intercept and one coefficient per scalar feature.
        fitted_scalar_count = len(self.rates.event_models["merge"].coefficients) - 1
        fitted_kind = _describe_input(self.displacement.ndim, fitted_scalar_count)
        input_kind = _describe_input(
            state.detections.ndim, distribution.scalar_count if distribution else 0
        )
        if fitted_kind != input_kind:
            raise ValueError(f"motion was fitted to {fitted_kind}, so it cannot track {input_kind}")
        merge = None
        if settings.merges:
            merge = self.merge or DivisionModel.from_priors(state, self.displacement)
        rates = self.rates.extend_gaps(settings.max_gap)
        if self.move_weight is not None:  # its rates depend on a detector's log-odds
            covariates = compute_event_covariates(state, self.displacement)
            rates = EventRates.from_priors(covariates, settings.max_gap)
        return replace(
            self,
            rates=rates,
            division=self.division if settings.divisions else None,
            merge=merge,
            move_weight=None,
        )

    def fit_moves(
        self,
        state: MotionState,
        edges: CandidateEdges,
        marginals: EventValues,
        appearance_change: np.ndarray,
    ) -> MotionModel:
        """Refit the displacement and appearance models to the moves between consecutive frames."""
        links = state.detections.build_links(edges.source, edges.target)
        sample = sample_likely_indices(marginals.move * (links.frame_difference == 1))
        if not len(sample):
            return self
        links, weight = links.select(sample), marginals.move[sample]
        appearance = self.appearance
        if appearance and (distribution := state.detections.feature_distribution):
            appearance = appearance.fit(distribution, state, links, weight)
        displacement = self.displacement.fit(state, links, appearance_change[sample], weight)
        return replace(self, displacement=displacement, appearance=appearance)

    def fit_events(
        self,
        state: MotionState,
        covariates: EventCovariates,
        edges: CandidateEdges,
        marginals: EventValues,
        log_odds_without_overlap: np.ndarray,
    ) -> MotionModel:
        """Refit all parameters that `fit_moves` does not."""
        detections = state.detections
        division, merge, overlap = self.division, self.merge, self.overlap
        if division:
            division = division.fit(state, self.displacement, edges, marginals.split)
        if merge:
            merge = merge.fit(
                state.reverse_time(), self.displacement, edges.reverse_time(), marginals.merge
            )
        if overlap and (distribution := detections.feature_distribution):
            links = detections.build_links(edges.source, edges.target)
            overlap = overlap.fit(distribution, links, log_odds_without_overlap, marginals.move)
        return replace(
            self,
            rates=self.rates.fit(covariates, detections, edges, marginals),
            division=division,
            merge=merge,
            overlap=overlap,
            typical_link_log_odds=estimate_median(log_odds_without_overlap[marginals.move > 0.5]),
            median_drift_speed=_estimate_median_norm(np.diff(state.drift, axis=0)),
            median_local_speed=_estimate_median_norm(state.local_velocity),
        )

    def __repr__(self) -> str:
        return format_text(self.summary())

    def summary(self) -> dict[str, str]:
        """Describe the main parameters.

        Returns
        -------
        dict
            A line of text for each parameter, by name. Lengths are in the units of the input.
        """
        displacement, unit = self.displacement, self.length_scale
        rate = {event: model.mean_rate for event, model in self.rates.event_models.items()}
        step_scales = displacement.marginal.median_scale * unit * displacement.axis_scales
        step_text = ", ".join(f"{scale:.3g}" for scale in step_scales)
        lines = {
            "length scale": f"{unit:.3g}, the typical distance between objects",
            "drift": f"{self.median_drift_speed * unit:.2g} per frame, shared by all objects",
            "local velocity": f"{self.median_local_speed * unit:.2g} per frame, shared locally",
            "step scale": f"{step_text} per frame along each axis",
            "persistence": f"{displacement.persistence:.2f} of a step is repeated in the next",
            "gaps": f"{self.rates.gap_rate:.2%} of links skip a frame",
            "false positives": f"{rate['false_positive']:.2%} of detections",
            "entry, exit": f"{rate['enter']:.2%} and {rate['exit']:.2%} per frame",
            "division rate": "none",
        }
        for key, event, model, description in (
            ("division rate", "divide", self.division, "daughters start"),
            ("merge rate", "merge", self.merge, "parents end"),
        ):
            if model:
                distance = model.geometry.median_sibling_distance * unit
                lines[key] = f"{rate[event]:.2%} per frame; {description} {distance:.3g} apart"
        if self.appearance:
            minimum, *_, maximum = self.appearance.calibration
            lines["appearance"] = f"adds {minimum:.1f} to {maximum:.1f} to the log-odds of a link"
        if self.move_weight is not None:
            lines["false positives"] = "scored by the detector"
            lines["entry, exit"] = "scored by the distance from the border"
            lines["move weight"] = f"{self.move_weight:g} (scales the potentials of moves)"
        return lines


def _describe_input(ndim: int, scalar_count: int) -> str:
    return f"{ndim}D {INPUT_KIND_BY_SCALAR_COUNT[scalar_count]}"


def _estimate_median_norm(vectors: np.ndarray) -> float:
    return estimate_median(compute_squared_norm(vectors)) ** 0.5
