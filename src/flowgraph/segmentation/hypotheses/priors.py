"""The priors of unions, parts and debris. Each movie updates them.

The comment on each field ends with [unit; origin]. "development" stands for a round value that was
chosen on the development movies; docs/benchmarks.md gives the result of leaving each of them out.
The size of a mask is the log of its area over that of the movie's typical mask.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class HistoryPriors:
    """How masks are followed through time, and what is typical of a movie."""

    # An unlinked mask continues in the mask that covers this much of it. [fraction; development]
    min_coverage: float = 0.3
    # Lower bound on the standard deviation of sizes. [log area; safeguard]
    min_size_std: float = 0.15
    # Masks touch if their shared boundary is this large. [cross-sections; development]
    min_touching_boundary: float = 0.2
    # Above this product of touching pairs per mask and the median change in size along a link,
    # neighbours start to match a mask's area by chance. [log area; development]
    coincidence_threshold: float = 0.04
    # Added to the number of masks, so that a tiny movie is not dense. [masks; safeguard]
    density_pseudocount: float = 100


@dataclass(frozen=True)
class UnionPriors:
    """A logistic regression of "one object" on the features of a contact."""

    # The means of the coefficients, in the order of `unions.ContactFeatures`, after the intercept.
    # [log-odds per unit of the feature; development]
    intercept: float = -3.0
    boundary_size: float = 2.0
    gap: float = -1.0
    smaller_size: float = -3.0
    union_size: float = -2.0
    size_log_ratio: float = 1.0
    boundary_contrast: float = 3.0
    compactness: float = 2.0
    # Their standard deviations. [log-odds; development]
    intercept_std: float = 2.0
    slope_std: float = 1.0
    # A pair recurs in consecutive frames, so each occurrence counts less. [ratio; development]
    sample_weight: float = 0.25
    # How far a pair is followed forward. [frames; development]
    horizon_frames: int = 8
    # The probability of each `unions.Outcome`: for the fragments of one object; and for two
    # objects, as the mean of a prior with the weight `outcome_prior_weight`. [development]
    fragment_outcomes: tuple[float, ...] = (0.6, 0.04, 0.2, 0.16)
    distinct_outcomes: tuple[float, ...] = (0.05, 0.3, 0.15, 0.5)
    outcome_prior_weight: float = 20
    # Penalty per unit of `MaskHistory.log_coincidence`. [log-odds; development]
    coincidence_penalty: float = 2.0
    # Below this rate of likely fragments, the log of the ratio is added, down to a bound.
    # [per mask; log-odds; development]
    rare_fragment_rate: float = 0.01
    max_rarity_penalty: float = 2.5
    # A less likely union is not proposed. [log-odds; development]
    min_log_odds: float = -2.5
    # Upper bound per contact, so that tracking can overrule it. [log-odds; development]
    max_log_odds: float = 2.0


@dataclass(frozen=True)
class PartPriors:
    """The log-odds of a run of consecutive masks that hold several cells."""

    # Constant term. [log-odds; development]
    intercept: float = -2.0
    # Multiplies the log of the movie's rate of merging masks. [ratio; development]
    rate_weight: float = 0.25
    # The prior of that rate: so many merges among so many masks. [development]
    prior_merge_count: float = 0.5
    prior_mask_count: float = 500
    # Multiplies the log-likelihood ratio of the sizes. [ratio; development]
    size_weight: float = 1.0
    # Multiplies the log of the run's length. [log-odds; development]
    length_penalty: float = 0.75
    # Added for a closed run, which starts with a merge and ends with a separation.
    # [log-odds; development]
    closed_log_odds: float = 2.0
    # Penalty per unit of `MaskHistory.log_coincidence`. [log-odds; development]
    coincidence_penalty: float = 2.5
    # A less likely run is not proposed. [log-odds; development]
    min_log_odds: float = -5.0
    # Upper bound per frame, so that tracking can overrule it. [log-odds; development]
    max_frame_log_odds: float = 0.25
    # A smaller mask is not counted as a cell, or not divided. [log area; development]
    min_cell_size: float = -1.5
    min_mask_size: float = -0.3
    # Followed backward from a separation, a mask needs this area per cell. [typical masks;
    # development]
    min_area_per_cell: float = 0.7
    # A mask keeps its cells if it has this much of their area. [fraction; development]
    min_area_fraction: float = 0.65


@dataclass(frozen=True)
class DebrisPriors:
    """A logistic regression of "transient" on the largest size that a mask's track reaches."""

    # The means of the coefficients. [log-odds, and log-odds per log area; development]
    intercept: float = -5.0
    slope: float = -2.0
    # Their standard deviations. [the same units; development]
    intercept_std: float = 2.0
    slope_std: float = 1.0
    # The masks of a track are not independent, so each counts less. [ratio; development]
    sample_weight: float = 0.5
    # A track of at most this length is transient. [masks; development]
    max_transient_length: int = 5
    # A track that reaches this size is never debris. [log area; development]
    max_size: float = -1.8
    # A speck has fewer pixels than this, and is below that size. [pixels; log area; development]
    speck_pixels: int = 5
    speck_size: float = -3.0
    # A track of specks has at least this, even if it lasts. [log-odds; development]
    min_speck_log_odds: float = 1.0
    # A longer step of a small mask is a coincidence. [median steps of other masks; development]
    max_step: float = 5.0
    # Smaller sizes count as this one. [log area; safeguard]
    min_size: float = -4.0


@dataclass(frozen=True)
class RivalPriors:
    """Masks that conflict with a mask of another segmentation."""

    # Multiplies the log-likelihood of such a mask's size. [ratio; development]
    size_weight: float = 0.25
    # Against dividing it, because a segmenter's outlines are better. [log-odds; development]
    part_penalty: float = 1.0


HISTORY_PRIORS = HistoryPriors()
UNION_PRIORS = UnionPriors()
PART_PRIORS = PartPriors()
RIVAL_PRIORS = RivalPriors()
DEBRIS_PRIORS = DebrisPriors()
