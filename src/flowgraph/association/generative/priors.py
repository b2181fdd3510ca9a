"""The priors and fixed hyperparameters of the motion model: one dataclass per component.

The comment on each field ends with [unit; origin]. The origins are:

development
    Chosen while looking at the development movies that docs/benchmarks.md lists. These values were
    neither optimised systematically nor tested by ablation.
geometry
    Follows from a geometric argument.
safeguard
    A numerical safeguard, which bounds a value in degenerate cases.

The unit "length scales" is the median distance between nearest neighbours in a frame. A prior with
a weight in "links", "objects" or "divisions" counts as that many observations.
"""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Normal:
    """A Gaussian prior on a regression coefficient."""

    mean: float
    std: float


@dataclass(frozen=True)
class NeighborhoodPriors:
    """The length scale, and the local density of detections."""

    # The density is measured by the distance to the k-th neighbour. [neighbours; development]
    density_neighbor_rank: int = 4
    # Lower bound on that distance, for coincident detections. [length scales; safeguard]
    min_neighbor_distance: float = 1e-3
    # Bound on the absolute log of the local density over the typical one. [nats; development]
    max_log_relative_density: float = 3.0
    # Lower bound on the length scale: closer detections are duplicates. [median steps; development]
    min_length_scale: float = 2
    # The length scale if most detections are alone in their frame. [median steps; development]
    isolated_length_scale: float = 20
    # If the nearest detection is this much closer two frames later than one frame later, objects
    # are visible in alternate frames. [ratio; development]
    blinking_distance_ratio: float = 2


@dataclass(frozen=True)
class DriftPriors:
    """Displacement of a whole frame: gradual drift, and stage jumps found by a vote."""

    # A frame's mean step is shrunk to 0 below this squared z-score. [ratio; development]
    shrinkage_threshold: float = 3
    # A frame has no drift unless its total link weight exceeds this. [links; development]
    min_link_weight: float = 2
    # A frame with fewer detections has no vote. [detections; development]
    min_detection_count: int = 4
    # A vote is held if the median successor distance exceeds this. [length scales; development]
    jump_suspicion_distance: float = 0.2
    # Central detections of the earlier frame that vote. [detections; development]
    voter_count: int = 48
    # Central detections of the later frame paired with each voter. [detections; development]
    partner_count: int = 1500
    # Bin width of the histogram of displacements. [length scales; development]
    bin_width: float = 0.25
    # Radius around the peak in which the background count is measured. [bins; development]
    background_radius: int = 8
    # Minimum votes for a jump, per voter. [fraction; development]
    min_vote_fraction: float = 0.35
    # Minimum votes for a jump, per vote for no displacement. [ratio; development]
    min_vote_ratio: float = 1.8
    # Maximum expected number of such peaks in a Poisson background. [bins; development]
    max_false_alarms: float = 0.01


@dataclass(frozen=True)
class VelocityFieldPriors:
    """The local velocity field, estimated from the links of each detection's neighbours."""

    # A step with this squared length has robust weight 1/2. [median squared steps; development]
    outlier_squared_step: float = 8
    # Weight of zero velocity in the mean over a ring of neighbours. [links; development]
    ring_prior_weight: float = 0.2
    # Ridge penalty on the coefficient of each ring. [median squared steps; development]
    ridge_penalty: float = 20
    # Added to a squared innovation before its logarithm. [median squared steps; safeguard]
    dispersion_floor: float = 0.05


@dataclass(frozen=True)
class DistributionPriors:
    """Tails of the distributions. They are heavy, because cells and masks both have outliers."""

    # Of each component of an `IsotropicScaleMixture`. [degrees of freedom; development]
    mixture_degrees_of_freedom: float = 8
    # Of a `MultivariateT`. [degrees of freedom; development]
    student_degrees_of_freedom: float = 4
    # Standard deviation of the prior on an `EllipticalMixture`'s scales. [octaves; development]
    elliptical_scale_std: float = 1
    # Lower bound on those scales: pixel quantisation makes many features exactly equal.
    # [Mahalanobis distance; safeguard]
    min_elliptical_scale: float = 0.4


@dataclass(frozen=True)
class RegressionPriors:
    """Regularisation of the regressions that several components share."""

    # Ridge penalty on a coefficient of a log scale. [links; development]
    ridge_penalty: float = 20
    # Added to a squared length before its logarithm. [median squared lengths; safeguard]
    squared_length_floor: float = 0.25
    # The factor by which that floor reduces a coefficient. [ratio; development]
    floor_attenuation: float = 0.8
    # Typical standard deviation of an appearance feature. [feature units; development]
    feature_std: float = 0.2


@dataclass(frozen=True)
class DisplacementPriors:
    """The displacement that remains after drift and the local velocity field."""

    # Median of the log-normal prior on the scale of a step. [length scales; development]
    step_scale: float = 0.1
    # Standard deviation of that prior. [octaves; development]
    step_scale_std: float = 1.5
    # Weight of that prior. [links; development]
    step_prior_weight: float = 1
    # Steps that depend on an adjacent step of their track. [fraction; development]
    conditional_fraction: float = 0.93
    # Weight of the unconditional distribution as a prior for those steps. [links; development]
    conditional_prior_weight: float = 10
    # Lower bound on the speed that scales the next step. [typical steps; development]
    min_relative_speed: float = 0.5
    # Just below -0.5, the value for a fixed object with position noise. [coefficient; geometry]
    min_persistence: float = -0.6
    # Lower bound on the persistence in the variance across a gap. [coefficient; development]
    min_gap_persistence: float = -0.2


@dataclass(frozen=True)
class FeaturePriors:
    """The distribution of appearance features over all objects of a movie."""

    # Lower bound on a feature's standard deviation in the prior. [feature units; safeguard]
    min_prior_std: float = 0.1
    # Weight of that prior. [objects; development]
    prior_weight: float = 5
    # Added in quadrature to each fitted standard deviation. [feature units; safeguard]
    min_std: float = 0.025
    # Weight of a broad component for outliers. [fraction; development]
    outlier_fraction: float = 0.01
    # Scatter of that component, relative to the main one. [ratio; development]
    outlier_scatter_ratio: float = 4
    # Its additional standard deviation of the size. [log size; development]
    outlier_log_size_std: float = 1.5


@dataclass(frozen=True)
class AppearancePriors:
    """The change of appearance features along a link."""

    # Autoregressive coefficient of each feature in the first iteration. [coefficient; development]
    initial_retention: float = 0.8
    # Prior mean of that coefficient. [coefficient; development]
    retention: float = 1.0
    # Prior scatter of a change, relative to that between objects. [ratio; development]
    change_scatter_ratio: float = 0.5
    # Weight of those two priors. [links; development]
    prior_weight: float = 5
    # Ridge penalty on the additional growth after a division. [links; development]
    growth_ridge_penalty: float = 8
    # Added in quadrature to the standard deviation of a change. [feature units; safeguard]
    min_change_std: float = 0.025
    # Bound on the absolute coefficient of a scale covariate. [coefficient; development]
    max_scale_coefficient: float = 0.6
    # Range of the centred size as a scale covariate. [log size; development]
    log_size_range: tuple[float, float] = (-2, 1)
    # The scale grows with this power of the frame difference. It is below 1/2 because
    # segmentation noise does not accumulate over a gap. [exponent; development]
    gap_scale_exponent: float = 0.25
    # Upper bound on the squared change per feature. [squared Mahalanobis distance; safeguard]
    max_squared_change: float = 100
    # Added to it before its logarithm. [squared Mahalanobis distance; safeguard]
    squared_change_floor: float = 0.5
    # A smaller mask is a speck. [pixels; development]
    speck_size: float = 5
    # A link between a speck and a mask this much larger is penalised. [ratio; development]
    speck_size_ratio: float = 16
    # That penalty. It is fixed because few movies have examples. [log-odds; development]
    speck_log_odds: float = -15.0


@dataclass(frozen=True)
class CalibrationPriors:
    """The piecewise linear map from a raw appearance log ratio to log-odds."""

    # Raw log ratios at which the map is fitted. [nats; development]
    knots: tuple[float, ...] = (-12, -8, -5, -3, -1.5, 0, 1.5, 3, 5, 8, 12)
    # Neighbours of a link's source that serve as negative samples. [neighbours; development]
    negative_neighbor_count: int = 3
    # Slope of the map without samples. [ratio; development]
    prior_slope: float = 0.5
    # Without samples, the map is constant beyond this raw log ratio. [nats; development]
    max_prior_log_ratio: float = 6


@dataclass(frozen=True)
class OverlapPriors:
    """The evidence from the overlap of two masks."""

    # Centres of the tanh basis functions of a link's other log-odds. [log-odds; development]
    basis_centers: tuple[float, ...] = (-6, -2, 2, 6)
    # Width of those functions. [log-odds; development]
    basis_width: float = 4
    # Prior standard deviation of the intercept and their coefficients. [log-odds; development]
    basis_coefficient_std: float = 3.0
    # Prior standard deviation of the two overlap coefficients. [log-odds; development]
    overlap_coefficient_std: float = 1.0
    # Below 1, because the term is fitted to links that it helped to select. [ratio; development]
    evidence_weight: float = 0.5
    # Lower bound on the term, because a fast cell has no overlap. [log-odds; development]
    min_log_odds: float = -0.5


@dataclass(frozen=True)
class EventPriors:
    """Logistic regressions for the events at a detection."""

    # Prior rate of each event. [probability per detection; development]
    false_positive_rate: float = 0.01
    entry_rate: float = 0.005
    exit_rate: float = 0.005
    division_rate: float = 0.01
    merge_rate: float = 0.01
    # Prior standard deviation of the logit of each rate. [log-odds; development]
    intercept_std: float = 1.5
    # Priors on the coefficient of each covariate. [log-odds per unit; development]
    appearance: Normal = Normal(0.0, 0.5)
    speed: Normal = Normal(0.0, 0.5)
    log_density: Normal = Normal(-0.5, 0.3)
    recent_division: Normal = Normal(-4.0, 0.1)
    detector_log_odds: Normal = Normal(1.0, 0.3)
    # Added to the squared speed before its logarithm. [squared typical steps; safeguard]
    squared_speed_floor: float = 0.5
    # A standardised feature saturates at this value. [standard deviations; development]
    max_z_score: float = 3
    # Added to the denominator in the standardisation. [feature units; safeguard]
    standardization_floor: float = 0.05


@dataclass(frozen=True)
class BorderPriors:
    """Two covariates of entry and exit, which decay with the distance from the border."""

    # Priors on their coefficients. [log-odds per unit; development]
    short_range: Normal = Normal(3.0, 1.0)
    long_range: Normal = Normal(2.0, 1.0)
    # The part of each decay length that depends on the motion. [typical steps; development]
    short_range_steps: float = 1.5
    long_range_steps: float = 2
    # The constant part of each decay length. [length scales; development]
    short_range_offset: float = 0.05
    long_range_offset: float = 0.4
    # Outside the field, the short-range covariate grows up to here. [decay lengths; development]
    max_outside_distance: float = 0.7
    # Detections with a smaller extent do not locate the border. [length scales; development]
    min_extent: float = 2.5


@dataclass(frozen=True)
class GapPriors:
    """The distribution of the number of frames that a link skips."""

    # Links that skip at least one frame. [fraction; development]
    gap_rate: float = 0.03
    # Weight of that prior, and of the geometric prior on gap lengths. [links; development]
    prior_weight: float = 20
    # Lower bound on the probability that a gap continues. [probability; development]
    min_continuation_probability: float = 0.3


@dataclass(frozen=True)
class DivisionPriors:
    """When a cell can divide again, and whether a movie has divisions."""

    # The duration of the effect of a division on its daughters. [frames; development]
    recent_division_frames: int = 4
    # Decay of the recent-division weight. [factor per frame; development]
    recent_division_decay: float = 0.85
    # The minimum interval between divisions, up to `recent_division_frames`.
    # [fraction of the mean interval; development]
    min_interval_fraction: float = 0.15
    # An exit below this is far from the border and from the last frame. [log-odds; development]
    interior_exit_log_odds: float = -2.5
    # The evidence that a movie needs to keep its divisions. [log-odds; development]
    min_evidence: float = 1.0
    # Subtracted from it, for the fit to coincidental pairs. [log-odds per division; development]
    overfitting_penalty: float = 0.5
    # Upper bound on the total of that penalty. [log-odds; development]
    max_overfitting_penalty: float = 8.0


@dataclass(frozen=True)
class DivisionGeometryPriors:
    """The positions of two daughters relative to their mother."""

    # Prior median of the distance between the daughters. [length scales; development]
    sibling_distance: float = 0.6
    # Prior scale of its logarithm. [log length; development]
    log_sibling_distance_std: float = 0.55
    # Added to it in quadrature, for duplicate detections of one object. [length scales; safeguard]
    min_sibling_distance: float = 0.05
    # Added in quadrature to the typical step, for the prior scale of the offset between the mother
    # and the daughters' midpoint. [length scales; development]
    min_offset_scale: float = 0.06
    # Standard deviation of the prior on that scale. [octaves; development]
    offset_scale_std: float = 0.7
    # Weight of those priors. [divisions; development]
    prior_weight: float = 5
    # Daughters whose next step depends on the division. [fraction; development]
    conditional_fraction: float = 0.95
    # Weight of the distribution of all steps as a prior for those steps. [links; development]
    next_step_prior_weight: float = 20
    # Upper bound on the likelihood ratio of such a step. [ratio; safeguard]
    max_next_step_ratio: float = 1e3


@dataclass(frozen=True)
class DaughterAppearancePriors:
    """The features of two daughters. Tuples are (log size, elongation, log brightness)."""

    # Regression coefficient of the daughters' mean on the mother. [coefficient; development]
    inheritance: tuple[float, ...] = (1.0, 0.0, 1.0)
    # Mean residual of that regression: a daughter has half the size. [feature units; geometry]
    mean_residual: tuple[float, ...] = (-math.log(2), 0.0, 0.0)
    # Scale of that residual. [feature units; development]
    mean_residual_std: tuple[float, ...] = (0.35, 0.3, 0.4)
    # Scale of the difference between the daughters. [feature units; development]
    difference_std: tuple[float, ...] = (0.25, 0.25, 0.2)
    # Weight of those priors. [divisions; development]
    prior_weight: float = 8
    # Divisions that follow this model; the others have random features. [fraction; development]
    inlier_fraction: float = 0.7
    # Weight of that prior. [divisions; development]
    inlier_prior_weight: float = 2
    # Daughters with a larger ratio of sizes are forbidden. [ratio; development]
    max_size_ratio: float = 16


@dataclass(frozen=True)
class AlternativePriors:
    """How segmentation hypotheses compete; see `association.alternatives`."""

    # Multiplies the log-odds of `Hypotheses`, because link potentials count some evidence twice.
    # [ratio; development]
    prior_weight: float = 2.0
    # The reward of a node's links is at least that of a typical link minus this, so that worse
    # links count against it. [log-odds; development]
    link_tolerance: float = 1.0
    # The outline of a part is a guess, so its moves have a lower bound: that least reward, minus
    # these. [log-odds per squared radius of displacement, and per squared log area; development]
    part_displacement_penalty: float = 2.5
    part_size_penalty: float = 8.0
    # A part continues if it has a move within this of a typical link. [log-odds; development]
    continuation_margin: float = 6.0
    # Upper bound on a division, entry or exit at a node that has a likelier alternative.
    # [log-odds; development]
    max_suspect_event_log_odds: float = -4.0


@dataclass(frozen=True)
class CandidatePriors:
    """Heuristics that exclude candidates before they are scored in full."""

    # Nearest detections per source, in the next frame and in each later one: in the first search,
    # and in all other searches. [detections; development]
    initial_next_frame_count: int = 4
    initial_later_frame_count: int = 1
    next_frame_count: int = 7
    later_frame_count: int = 3
    # A link this far below the best events of its endpoints is pruned. [log-odds; development]
    pruning_margin: float = 14.0
    # Additional margin for a gap. [log-odds per skipped frame; development]
    gap_pruning_margin: float = 0.5
    # A detection with such a link to the adjacent frame is resolved. [probability; development]
    resolved_probability: float = 0.999
    # A faster source is not resolved, because it may be a mother. [typical steps; development]
    max_resolved_speed: float = 2.0
    # Search radius for gap links from a resolved source. [length scales; development]
    resolved_search_radius: float = 2.5
    # Minimum optimistic estimate for a split or a merge. [probability; development]
    min_pair_score: float = 1e-3
    # The optimistic density of a daughter at distance d, for a typical distance r, is
    # peak / r^D * (1 + (d / (width * r))^2)^-exponent. [ratios; development]
    daughter_density_peak: float = 3
    daughter_density_width: float = 2
    daughter_density_exponent: float = 3
    # Weight of the gap log-probability in the optimistic score. [ratio; development]
    pair_gap_weight: float = 0.75


NEIGHBORHOOD_PRIORS = NeighborhoodPriors()
DRIFT_PRIORS = DriftPriors()
VELOCITY_FIELD_PRIORS = VelocityFieldPriors()
DISTRIBUTION_PRIORS = DistributionPriors()
REGRESSION_PRIORS = RegressionPriors()
DISPLACEMENT_PRIORS = DisplacementPriors()
FEATURE_PRIORS = FeaturePriors()
APPEARANCE_PRIORS = AppearancePriors()
CALIBRATION_PRIORS = CalibrationPriors()
OVERLAP_PRIORS = OverlapPriors()
EVENT_PRIORS = EventPriors()
BORDER_PRIORS = BorderPriors()
GAP_PRIORS = GapPriors()
DIVISION_PRIORS = DivisionPriors()
DIVISION_GEOMETRY_PRIORS = DivisionGeometryPriors()
DAUGHTER_APPEARANCE_PRIORS = DaughterAppearancePriors()
ALTERNATIVE_PRIORS = AlternativePriors()
CANDIDATE_PRIORS = CandidatePriors()
