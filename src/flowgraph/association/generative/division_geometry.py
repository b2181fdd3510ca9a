"""The density of two daughters' positions: their midpoint, their distance and their next steps."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from flowgraph._utils.statistics import compute_squared_norm
from flowgraph.association.generative.displacement import DisplacementModel
from flowgraph.association.generative.distributions import (
    IsotropicScaleMixture,
    MultivariateT,
    compute_log_radial_jacobian,
)
from flowgraph.association.generative.motion_state import MotionState
from flowgraph.association.generative.priors import DIVISION_GEOMETRY_PRIORS as PRIORS
from flowgraph.association.generative.regression import fit_ridge
from flowgraph.inference.candidate_edges import CandidateEdges


class DivisionGeometry(NamedTuple):
    """Vectors of S candidate splits. They are innovations, divided by the axis scales."""

    midpoint: np.ndarray  # (S, D) from the mother to the daughters' midpoint
    daughter_offset: np.ndarray  # (2, S, D) from the midpoint to each daughter
    mother_velocity: np.ndarray  # (S, D) the mother's previous step, times its probability
    next_velocity: np.ndarray  # (2, S, D) each daughter's most probable next step
    next_probability: np.ndarray  # (2, S) the probability of that step
    skipped_frames: np.ndarray  # (S,) the mean over the two edges

    @classmethod
    def from_splits(
        cls, state: MotionState, displacement: DisplacementModel, edges: CandidateEdges
    ) -> DivisionGeometry:
        mother, daughters, axis_scales = edges.mother, edges.daughters, displacement.axis_scales
        daughter_links = [state.detections.build_links(mother, daughter) for daughter in daughters]
        skipped_frames = np.array([links.frame_difference - 1 for links in daughter_links])
        next_velocity = state.successor.velocity.take(daughters, 0)
        next_probability = state.successor.probability[daughters]
        # Extrapolate a daughter that was detected late back to the frame after the division.
        gap_steps = max(displacement.persistence, 0) * skipped_frames * next_probability
        innovation = np.array([state.compute_innovation(links) for links in daughter_links])
        daughter_position = (innovation - gap_steps[..., None] * next_velocity) / axis_scales
        midpoint = daughter_position.mean(axis=0)
        predecessor = state.predecessor
        mother_velocity = predecessor.probability[mother, None] * predecessor.velocity.take(
            mother, 0
        )
        return cls(
            midpoint=midpoint,
            daughter_offset=daughter_position - midpoint,
            mother_velocity=mother_velocity / axis_scales,
            next_velocity=next_velocity / axis_scales,
            next_probability=next_probability,
            skipped_frames=skipped_frames.mean(axis=0),
        )

    @property
    def log_sibling_distance(self) -> np.ndarray:
        squared_distance = 4 * compute_squared_norm(self.daughter_offset[0])
        return np.log(squared_distance + PRIORS.min_sibling_distance**2) / 2


@dataclass(frozen=True, eq=False)
class DivisionGeometryModel:
    """The distribution of a `DivisionGeometry`.

    Attributes
    ----------
    momentum
        The regression coefficient of the midpoint on the mother's previous step.
    midpoint_residual
        The distribution of the residual of that regression.
    log_sibling_distance
        The distribution of the log distance between the daughters.
    midpoint_coefficient, offset_coefficient
        Regression coefficients of a daughter's next step on the midpoint and on its own offset.
    next_step_residual
        The distribution of the residual of that regression. None before the first fit.
    """

    momentum: float
    midpoint_residual: IsotropicScaleMixture
    log_sibling_distance: MultivariateT
    midpoint_coefficient: float = 0.0
    offset_coefficient: float = 0.0
    next_step_residual: IsotropicScaleMixture | None = None

    @classmethod
    def from_priors(cls, displacement: DisplacementModel) -> DivisionGeometryModel:
        scale = math.hypot(displacement.typical_step, PRIORS.min_offset_scale)
        return cls(
            momentum=0.0,
            midpoint_residual=IsotropicScaleMixture.from_log_normal(
                scale, PRIORS.offset_scale_std, displacement.ndim
            ),
            log_sibling_distance=MultivariateT.from_scales(
                [math.log(PRIORS.sibling_distance)], [PRIORS.log_sibling_distance_std]
            ),
        )

    @property
    def median_sibling_distance(self) -> float:
        return math.exp(self.log_sibling_distance.center[0])

    @property
    def typical_daughter_distance(self) -> float:
        """From the mother, in length scales."""
        return self.median_sibling_distance / 2 + self.midpoint_residual.median_scale

    def compute_log_density(
        self, geometry: DivisionGeometry, displacement: DisplacementModel
    ) -> np.ndarray:
        """Return the log density of each unordered pair of daughter positions."""
        log_density = math.log(2) + self.midpoint_residual.compute_log_density(
            self._compute_squared_midpoint_residual(geometry),
            np.log(self._compute_gap_scale(geometry, displacement)),
        )
        log_distance = geometry.log_sibling_distance
        log_jacobian = compute_log_radial_jacobian(log_distance, displacement.ndim)
        log_density += (
            self.log_sibling_distance.compute_log_density(log_distance[:, None]) - log_jacobian
        )
        if self.next_step_residual is None:
            return log_density

        squared_residual = self._compute_squared_next_step_residual(geometry)
        conditional = self.next_step_residual.compute_log_density(squared_residual)
        squared_step = compute_squared_norm(geometry.next_velocity)
        marginal = displacement.marginal.compute_log_density(squared_step)
        ratio = np.minimum(np.exp(conditional - marginal), PRIORS.max_next_step_ratio)
        mixture_weight = PRIORS.conditional_fraction * geometry.next_probability
        log_density += np.log(mixture_weight * ratio + 1 - mixture_weight).sum(axis=0)
        return log_density

    def fit(
        self, geometry: DivisionGeometry, displacement: DisplacementModel, weight: np.ndarray
    ) -> DivisionGeometryModel:
        prior, ndim = DivisionGeometryModel.from_priors(displacement), displacement.ndim
        penalty = PRIORS.prior_weight * ndim * prior.midpoint_residual.median_scale**2
        # In both regressions, each axis of each vector is one sample.
        (momentum,) = fit_ridge(
            geometry.mother_velocity.reshape(-1, 1),
            geometry.midpoint.ravel(),
            np.repeat(weight, ndim),
            penalty,
        )
        next_weight = (weight * geometry.next_probability).ravel()
        midpoint_coefficient, offset_coefficient = fit_ridge(
            np.c_[np.tile(geometry.midpoint.ravel(), 2), geometry.daughter_offset.ravel()],
            geometry.next_velocity.ravel(),
            np.repeat(next_weight, ndim),
            penalty,
        )
        model = replace(
            self,
            momentum=float(momentum.clip(0, 1)),
            midpoint_coefficient=midpoint_coefficient,
            offset_coefficient=offset_coefficient,
        )
        gap_scale = self._compute_gap_scale(geometry, displacement)
        return replace(
            model,
            midpoint_residual=prior.midpoint_residual.fit(
                model._compute_squared_midpoint_residual(geometry) / gap_scale**2,
                weight,
                PRIORS.prior_weight,
            ),
            log_sibling_distance=prior.log_sibling_distance.fit(
                geometry.log_sibling_distance[:, None], weight, PRIORS.prior_weight
            ),
            next_step_residual=displacement.marginal.fit(
                model._compute_squared_next_step_residual(geometry).ravel(),
                next_weight,
                PRIORS.next_step_prior_weight,
            ),
        )

    def _compute_squared_midpoint_residual(self, geometry: DivisionGeometry) -> np.ndarray:
        return compute_squared_norm(geometry.midpoint - self.momentum * geometry.mother_velocity)

    def _compute_squared_next_step_residual(self, geometry: DivisionGeometry) -> np.ndarray:
        return compute_squared_norm(
            geometry.next_velocity
            - self.midpoint_coefficient * geometry.midpoint
            - self.offset_coefficient * geometry.daughter_offset
        )

    def _compute_gap_scale(
        self, geometry: DivisionGeometry, displacement: DisplacementModel
    ) -> np.ndarray:
        """Return the factor by which steps in skipped frames widen `midpoint_residual`."""
        relative_step = displacement.typical_step / self.midpoint_residual.median_scale
        return np.sqrt(1 + geometry.skipped_frames / 2 * relative_step**2)
