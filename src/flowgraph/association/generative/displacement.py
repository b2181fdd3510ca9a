"""The density of a link's innovation: its displacement without drift and local velocity."""

from dataclasses import dataclass, replace

import numpy as np

from flowgraph._utils.jit import compile_kernel
from flowgraph._utils.statistics import compute_squared_norm, estimate_median
from flowgraph.association.generative.detection_index import Links
from flowgraph.association.generative.distributions import IRLS_ITERATIONS, IsotropicScaleMixture
from flowgraph.association.generative.motion_state import BestLinks, MotionState
from flowgraph.association.generative.priors import DISPLACEMENT_PRIORS as PRIORS
from flowgraph.association.generative.priors import REGRESSION_PRIORS, VELOCITY_FIELD_PRIORS
from flowgraph.association.generative.regression import fit_log_scale

MAX_LOG_DENSITY_RATIO = 20  # of the conditional to the unconditional density; prevents overflow


@dataclass(frozen=True, eq=False)
class DisplacementModel:
    """A first-order autoregressive model of steps. A step is the innovation over one frame.

    Attributes
    ----------
    axis_scales : (D,) float
        The relative scale of steps along each axis, with geometric mean 1.
    source_scale_coefficients : (3,) float
        Coefficients of a step's log scale for the log relative density, the log dispersion and the
        recent-division weight of its source.
    appearance_scale_coefficient
        The coefficient for the link's appearance change.
    marginal
        The distribution of all steps, divided by `axis_scales`.
    standardized
        The same, with each step also divided by its predicted scale.
    persistence
        The autoregressive coefficient: the fraction of a step that the next one repeats.
    speed_exponent
        The scale of a step is proportional to this power of the adjacent step's length.
    conditional
        The distribution of a standardised step's residual, given the adjacent step. None before
        the first fit.
    """

    axis_scales: np.ndarray
    source_scale_coefficients: np.ndarray
    appearance_scale_coefficient: float
    marginal: IsotropicScaleMixture
    standardized: IsotropicScaleMixture
    persistence: float = 0.0
    speed_exponent: float = 0.0
    conditional: IsotropicScaleMixture | None = None

    @classmethod
    def from_step_lengths(cls, lengths: np.ndarray, ndim: int) -> DisplacementModel:
        """Create an initial model, which is isotropic and has no covariates."""
        mixture = _fit_step_mixture(lengths**2, np.ones(len(lengths)), ndim)
        return cls(np.ones(ndim), np.zeros(3), 0.0, mixture, mixture)

    @property
    def ndim(self) -> int:
        return len(self.axis_scales)

    @property
    def typical_step(self) -> float:
        """The median scale of a standardised step along one axis, in length scales."""
        return self.standardized.median_scale

    def predict_velocity(
        self, state: MotionState, adjacent: BestLinks, nodes: slice = slice(None)
    ) -> np.ndarray:
        """Return the local velocity of `nodes` plus the persistent part of the `adjacent` step."""
        coefficient = max(self.persistence, 0) * adjacent.probability[nodes, None]
        return state.local_velocity[nodes] + coefficient * adjacent.velocity[nodes]

    def compute_source_log_scale(self, state: MotionState) -> np.ndarray:
        """Return the (N,) part of a step's log scale that depends only on its source."""
        return _stack_scale_covariates(state) @ self.source_scale_coefficients

    def compute_log_density(
        self,
        state: MotionState,
        links: Links,
        source_log_scale: np.ndarray,
        appearance_change: np.ndarray,
    ) -> np.ndarray:
        """Return the log density of each link's innovation, given the steps before and after it."""
        log_scale = (
            source_log_scale[links.source] + self.appearance_scale_coefficient * appearance_change
        )
        innovation, inverse_variance = state.compute_innovation(links), np.exp(-2 * log_scale)
        # The scale grows as a power of time: 1/2 for a random walk, 1 for constant velocity.
        gap_exponent = np.log2(2 + 2 * max(self.persistence, PRIORS.min_gap_persistence)) / 2
        unconditional = self.standardized.compute_log_density(
            np.square(innovation) @ self.axis_scales**-2 * inverse_variance,
            gap_exponent * np.log(links.frame_difference),
        )
        log_density = unconditional - self.ndim * log_scale
        if self.conditional is None:
            return log_density
        for adjacent, node in (state.predecessor, links.source), (state.successor, links.target):
            squared_residual, residual_log_scale = self._compute_conditional_residual(
                innovation,
                adjacent.velocity.take(node, 0),
                links.frame_difference,
                inverse_variance,
            )
            conditional = self.conditional.compute_log_density(squared_residual, residual_log_scale)
            ratio = np.exp(np.minimum(conditional - unconditional, MAX_LOG_DENSITY_RATIO))
            mixture_weight = PRIORS.conditional_fraction * adjacent.probability[node]
            log_density += np.log1p(mixture_weight * (ratio - 1))
        return log_density

    def fit(
        self, state: MotionState, links: Links, appearance_change: np.ndarray, weight: np.ndarray
    ) -> DisplacementModel:
        """Fit to weighted `links` between consecutive frames."""
        step, ndim = state.compute_innovation(links), self.ndim
        squared_length = compute_squared_norm(step)
        median_square = estimate_median(squared_length) + 1e-8
        outlier_square = VELOCITY_FIELD_PRIORS.outlier_squared_step * median_square
        robust_weight = weight / (1 + squared_length / outlier_square)
        isotropic_prior = REGRESSION_PRIORS.ridge_penalty * median_square / ndim
        axis_scales = np.sqrt(robust_weight @ step**2 + isotropic_prior)
        axis_scales /= np.exp(np.log(axis_scales).mean())

        covariates = np.c_[_stack_scale_covariates(state)[links.source], appearance_change]
        squared_step = compute_squared_norm(step / axis_scales)
        coefficients = fit_log_scale(covariates, squared_step, weight)
        inverse_variance = np.exp(-2 * covariates @ coefficients)
        model = DisplacementModel(
            axis_scales,
            source_scale_coefficients=coefficients[:-1],
            appearance_scale_coefficient=coefficients[-1],
            marginal=_fit_step_mixture(squared_step, weight, ndim),
            standardized=_fit_step_mixture(squared_step * inverse_variance, weight, ndim),
            persistence=self.persistence,
        )

        inverse_scale = np.sqrt(inverse_variance)[:, None]
        previous_step = state.predecessor.velocity.take(links.source, 0)
        return model._fit_conditional(
            step * inverse_scale / axis_scales,
            previous_step * inverse_scale / axis_scales,
            weight * state.predecessor.probability[links.source],
        )

    def _fit_conditional(
        self, step: np.ndarray, previous_step: np.ndarray, weight: np.ndarray
    ) -> DisplacementModel:
        """Fit the dependence of each standardised `step` on the previous one."""
        squared_speed = compute_squared_norm(previous_step)
        outlier_square = 2 * VELOCITY_FIELD_PRIORS.outlier_squared_step * self.typical_step**2
        robust_weight = weight / (1 + squared_speed / outlier_square)
        persistence = _fit_persistence(step, previous_step, robust_weight, self.persistence)

        squared_residual = compute_squared_norm(step - persistence * previous_step)
        log_speed = self._compute_log_relative_speed(squared_speed)
        (exponent,) = fit_log_scale(log_speed[:, None], squared_residual, weight).clip(0, 1)
        conditional = self.standardized.fit(
            squared_residual * np.exp(-2 * exponent * log_speed),
            weight,
            PRIORS.conditional_prior_weight,
        )
        return replace(
            self, persistence=persistence, speed_exponent=float(exponent), conditional=conditional
        )

    def _compute_log_relative_speed(self, squared_speed: np.ndarray) -> np.ndarray:
        return np.log(squared_speed / (2 * self.typical_step**2) + PRIORS.min_relative_speed**2) / 2

    def _compute_conditional_residual(
        self,
        innovation: np.ndarray,
        velocity: np.ndarray,
        frame_difference: np.ndarray,
        inverse_variance: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the squared standardised residual given `velocity`, and its log scale."""
        # Over k frames, a velocity contributes gain[k] = persistence + ... + persistence**k times.
        gain = np.cumsum(self.persistence ** np.arange(frame_difference.max(initial=1) + 1)) - 1
        gap_variance = np.cumsum((1 + np.maximum(gain, PRIORS.min_gap_persistence)) ** 2)
        gap_log_scale = np.log(gap_variance) / 2
        squared_residual, squared_speed = _compute_squared_residual_and_speed(
            innovation,
            velocity,
            gain.take(frame_difference),
            self.axis_scales**-2,
            inverse_variance,
        )
        speed_log_scale = self.speed_exponent * self._compute_log_relative_speed(squared_speed)
        return squared_residual, gap_log_scale.take(frame_difference - 1) + speed_log_scale


@compile_kernel(nogil=True)
def _compute_squared_residual_and_speed(
    innovation: np.ndarray,
    velocity: np.ndarray,
    gain: np.ndarray,
    axis_weight: np.ndarray,
    inverse_variance: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the weighted squared norms of `innovation - gain * velocity` and of `velocity`."""
    squared_residual, squared_speed = np.zeros(len(innovation)), np.zeros(len(innovation))
    for axis in range(len(axis_weight)):
        for k in range(len(innovation)):
            residual = innovation[k, axis] - gain[k] * velocity[k, axis]
            squared_residual[k] += residual**2 * axis_weight[axis] * inverse_variance[k]
            squared_speed[k] += velocity[k, axis] ** 2 * axis_weight[axis] * inverse_variance[k]
    return squared_residual, squared_speed


def _fit_step_mixture(
    squared_step: np.ndarray, weight: np.ndarray, ndim: int
) -> IsotropicScaleMixture:
    prior = IsotropicScaleMixture.from_log_normal(PRIORS.step_scale, PRIORS.step_scale_std, ndim)
    return prior.fit(squared_step, weight, PRIORS.step_prior_weight)


def _fit_persistence(
    step: np.ndarray, previous_step: np.ndarray, weight: np.ndarray, initial_slope: float
) -> float:
    """Return the slope of `step` on `previous_step`, by IRLS with Cauchy weights."""
    cross_product = (step * previous_step).sum(axis=1)
    squared_previous = compute_squared_norm(previous_step)
    slope, penalty = initial_slope, REGRESSION_PRIORS.ridge_penalty / 2
    for _ in range(IRLS_ITERATIONS):
        squared_residual = compute_squared_norm(step - slope * previous_step)
        robust_weight = weight / (estimate_median(squared_residual) + squared_residual + 1e-8)
        slope = robust_weight @ cross_product / (robust_weight @ squared_previous + penalty)
    return float(np.clip(slope, PRIORS.min_persistence, 1))


def _stack_scale_covariates(state: MotionState) -> np.ndarray:
    """Return the (N, 3) design matrix for `source_scale_coefficients`."""
    log_density = state.detections.log_relative_density
    return np.array([log_density, state.log_dispersion, state.recent_division]).T
