"""Propose unions: masks that touch or nearly touch may be the fragments of one object.

A logistic regression predicts from one frame whether a contact lies inside one object. It is fitted
to the movie without labels, by expectation-maximisation on what happens to each pair of masks:
fragments tend to join, and distinct objects to persist or separate. What happened before does not
count, because daughters also come from one mask. On clean masks the fit makes unions improbable.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from flowgraph._utils.jit import compile_kernel
from flowgraph._utils.logistic import LogisticModel
from flowgraph._utils.statistics import compute_squared_norm
from flowgraph.segmentation.hypotheses.history import MaskHistory
from flowgraph.segmentation.hypotheses.priors import HISTORY_PRIORS
from flowgraph.segmentation.hypotheses.priors import UNION_PRIORS as PRIORS

EM_ITERATIONS = 8
MAX_FITTED_CONTACTS = 20_000  # enough for eight coefficients
MAX_FRAGMENT_COUNT = 8  # per union; bounds the width of the arrays
# Each feature is clipped to the range in which its effect is about linear.
BOUNDARY_RANGE = (0, 1.3)
SMALLER_SIZE_RANGE = (-2.5, 0.5)
UNION_SIZE_RANGE = (0.0, 1.5)
CONTRAST_RANGE = (0, 1.3)
COMPACTNESS_RANGE = (-0.6, 0.05)
# These values are subtracted, so that a feature is 0 where it is uninformative.
NEUTRAL_CONTRAST = 0.6
NEUTRAL_COMPACTNESS = -0.15
MIN_AREA_INCREASE = 1.3  # a smaller ratio of two masks to the larger is lost in the noise of areas


class ContactFeatures(NamedTuple):
    """The covariates of K contacts. None depends on the scale of lengths or of intensities."""

    boundary_size: np.ndarray  # in cross-sections of the smaller mask
    gap: np.ndarray  # in typical radii
    smaller_size: np.ndarray
    union_size: np.ndarray
    size_log_ratio: np.ndarray  # how much more typical the union's size is than either mask's
    boundary_contrast: np.ndarray  # over that of the dimmer mask; low if a dark line divides them
    compactness: np.ndarray  # the log of how much of the union's ellipsoid the two ellipsoids fill


class Outcome(IntEnum):
    """What happens to a pair of masks in the following frames."""

    JOINED = 0  # they become one mask
    SEPARATED = 1  # they move apart
    LOST = 2  # one disappears, even into a mask too small for both, or the movie ends
    PERSISTED = 3


class Unions(NamedTuple):
    source_rows: np.ndarray  # (U, K) padded with -1, the largest fragment first
    log_odds: np.ndarray  # (U,) against the separate masks


def propose_unions(history: MaskHistory, is_likely_debris: np.ndarray) -> Unions:
    """Return every plausible pair, and the larger groups that joining them best first creates.

    A mask with `is_likely_debris` is a fragment only of a mask that it touches.
    """
    pairs = history.regions.contacts.pairs
    features = _compute_contact_features(history)
    covariates = np.column_stack([np.ones(len(pairs)), *features])
    coefficients = _fit_coefficients(history, covariates)
    log_odds = covariates @ coefficients - PRIORS.coincidence_penalty * history.log_coincidence

    # Where fragments are very rare, a doubtful contact is more likely a true event.
    fragment_rate = (np.count_nonzero(log_odds > 0) + 1) / len(history.area)
    log_odds += np.clip(
        np.log(fragment_rate / PRIORS.rare_fragment_rate), -PRIORS.max_rarity_penalty, 0
    )
    is_detached = history.regions.contacts.gap > history.spacing.min()
    is_debris = is_detached & is_likely_debris[pairs].any(axis=1)
    plausible = np.flatnonzero((log_odds > PRIORS.min_log_odds) & ~is_debris)
    plausible = plausible[np.argsort(-log_odds[plausible], kind="stable")]
    slopes = ContactFeatures(*coefficients[1:])
    size_terms = (
        slopes.smaller_size * features.smaller_size + slopes.union_size * features.union_size
    )
    groups, group_log_odds = _agglomerate(
        pairs[plausible],
        (log_odds - size_terms)[plausible],
        np.exp(history.unclipped_size),
        slopes.smaller_size,
        slopes.union_size,
        PRIORS.min_log_odds,
        PRIORS.max_log_odds,
    )
    padded_pairs = np.pad(pairs[plausible], [(0, 0), (0, groups.shape[1] - 2)], constant_values=-1)
    source_rows = np.r_[padded_pairs, groups]
    order = np.argsort(-np.append(history.area, 0)[source_rows], axis=1, kind="stable")
    source_rows = np.take_along_axis(source_rows, order, axis=1)
    source_rows = source_rows[:, : (source_rows >= 0).sum(axis=1).max(initial=1)]
    return Unions(
        source_rows, np.r_[log_odds[plausible].clip(max=PRIORS.max_log_odds), group_log_odds]
    )


def _compute_contact_features(history: MaskHistory) -> ContactFeatures:
    regions, pairs = history.regions, history.regions.contacts.pairs
    first, second = pairs.T
    area = history.area[pairs]
    weight = (area / area.sum(axis=1, keepdims=True))[..., None, None]
    offset = history.position[first] - history.position[second]
    union_covariance = (weight * history.covariance[pairs]).sum(axis=1)
    union_covariance += weight.prod(axis=1) * offset[:, None] * offset[:, :, None]
    volume = np.sqrt(np.linalg.det(history.covariance[pairs])).sum(axis=1)
    compactness = np.log(volume / np.sqrt(np.linalg.det(union_covariance)))

    relative_contrast = np.full(len(pairs), NEUTRAL_CONTRAST)
    if regions.contrast.shape[1]:
        contrast = regions.contrast[:, 0]
        dimmer = np.where(np.abs(contrast[first]) < np.abs(contrast[second]), first, second)
        background = regions.table["mean_intensity"].to_numpy()[dimmer] - contrast[dimmer]
        boundary = regions.contacts.boundary_intensity - background
        np.divide(boundary, contrast[dimmer], out=relative_contrast, where=contrast[dimmer] != 0)
    size = history.unclipped_size[pairs]
    union_size = np.logaddexp(*size.T)
    size_log_ratio = history.compute_size_log_likelihood(union_size)
    size_log_ratio -= history.compute_size_log_likelihood(size).max(axis=1)
    return ContactFeatures(
        boundary_size=history.relative_boundary.clip(*BOUNDARY_RANGE),
        gap=regions.contacts.gap / history.typical_radius,
        smaller_size=size.min(axis=1).clip(*SMALLER_SIZE_RANGE),
        union_size=union_size.clip(*UNION_SIZE_RANGE),
        size_log_ratio=size_log_ratio,
        boundary_contrast=relative_contrast.clip(*CONTRAST_RANGE) - NEUTRAL_CONTRAST,
        compactness=compactness.clip(*COMPACTNESS_RANGE) - NEUTRAL_COMPACTNESS,
    )


def _fit_coefficients(history: MaskHistory, covariates: np.ndarray) -> np.ndarray:
    """Fit the regression and the outcome probabilities of distinct objects, by EM."""
    sample = np.s_[:: len(covariates) // MAX_FITTED_CONTACTS + 1]
    covariates, pairs = covariates[sample], history.regions.contacts.pairs[sample]
    outcome = _follow_pairs(history, pairs)
    # Distinct objects that touch join far more often than others, so they are counted apart.
    is_touching = history.relative_boundary[sample] > HISTORY_PRIORS.min_touching_boundary
    category = is_touching * len(Outcome) + outcome
    prior_counts = PRIORS.outcome_prior_weight * np.array(PRIORS.distinct_outcomes)
    slopes = [getattr(PRIORS, name) for name in ContactFeatures._fields]
    prior_mean = np.array([PRIORS.intercept, *slopes])
    prior_std = np.array([PRIORS.intercept_std] + [PRIORS.slope_std] * len(slopes))

    model = LogisticModel(prior_mean)
    probability = expit(model.compute_log_odds(covariates))
    for _ in range(EM_ITERATIONS):
        counts = np.bincount(category, 1 - probability, 2 * len(Outcome)).reshape(2, -1)
        counts = counts + prior_counts
        distinct_outcomes = counts / counts.sum(axis=1, keepdims=True)
        log_ratio = np.log(PRIORS.fragment_outcomes / distinct_outcomes).ravel()[category]
        probability = expit(model.compute_log_odds(covariates) + log_ratio)
        model = model.fit(covariates, probability, prior_mean, prior_std, PRIORS.sample_weight)
    return model.coefficients


def _follow_pairs(history: MaskHistory, pairs: np.ndarray) -> np.ndarray:
    """Return the `Outcome` of each pair of masks."""
    outcome = np.full(len(pairs), Outcome.PERSISTED)
    max_gap = np.maximum(_estimate_gaps(history, pairs), 0) + history.typical_radius
    active = np.arange(len(pairs))
    for _ in range(PRIORS.horizon_frames):
        # After a gap link, the mask that is ahead waits for the other.
        time = history.frame[pairs]
        following = np.where(time <= time[:, ::-1], history.successor[pairs], pairs)
        is_lost = (following < 0).any(axis=1)
        is_one_mask = ~is_lost & (following[:, 0] == following[:, 1])
        larger, total = history.area[pairs].max(axis=1), history.area[pairs].sum(axis=1)
        # If one mask has only the area of the larger, then the smaller has disappeared.
        has_total_area = history.area[following[:, 0]] > np.sqrt(larger * total)
        is_joined = is_one_mask & (has_total_area | (total < MIN_AREA_INCREASE * larger))
        has_ended = is_lost | is_one_mask
        outcome[active[has_ended & (outcome[active] == Outcome.PERSISTED)]] = Outcome.LOST
        outcome[active[is_joined]] = Outcome.JOINED
        active, pairs = active[~has_ended], following[~has_ended]
        outcome[active[_estimate_gaps(history, pairs) > max_gap[active]]] = Outcome.SEPARATED
    return outcome


def _estimate_gaps(history: MaskHistory, pairs: np.ndarray) -> np.ndarray:
    """Return the distance between the ellipsoids of each pair, along the line of their centres."""
    offset = history.position[pairs[:, 0]] - history.position[pairs[:, 1]]
    distance = np.sqrt(compute_squared_norm(offset))
    unit = offset / np.where(distance, distance, 1)[:, None]
    variance = np.einsum("ki,kpij,kj->kp", unit, history.covariance[pairs], unit)
    # The squared semi-axis of a solid ellipsoid in D dimensions is D + 2 times its variance.
    return distance - np.sqrt((offset.shape[1] + 2) * variance).sum(axis=1)


@compile_kernel()
def _agglomerate(
    pairs: np.ndarray,
    log_odds_without_size: np.ndarray,
    relative_area: np.ndarray,
    smaller_size_slope: float,
    union_size_slope: float,
    min_log_odds: float,
    max_log_odds: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Join the groups at the ends of each pair in turn. Return those of three or more masks.

    The log-odds of a group is the sum over its joins, each with the sizes of the joined groups.
    """
    groups = np.full((len(pairs), MAX_FRAGMENT_COUNT), -1)
    group_log_odds = np.zeros(len(pairs))
    member_count = np.zeros(len(pairs), np.int64)
    mask_group = np.full(len(relative_area), -1)  # the index of the last join, or -1
    group_area = relative_area.copy()  # of each mask's group
    for join in range(len(pairs)):
        first, second = pairs[join, 0], pairs[join, 1]
        smaller_size = np.log(min(group_area[first], group_area[second]))
        area = group_area[first] + group_area[second]
        log_odds = (
            log_odds_without_size[join]
            + smaller_size_slope
            * min(max(smaller_size, SMALLER_SIZE_RANGE[0]), SMALLER_SIZE_RANGE[1])
            + union_size_slope * min(max(np.log(area), UNION_SIZE_RANGE[0]), UNION_SIZE_RANGE[1])
        )
        count = 0
        for mask in first, second:
            count += member_count[mask_group[mask]] if mask_group[mask] >= 0 else 1
        is_same_group = mask_group[first] == mask_group[second] >= 0
        if is_same_group or count > MAX_FRAGMENT_COUNT or log_odds < min_log_odds:
            continue
        group_log_odds[join] = min(log_odds, max_log_odds)
        for mask in first, second:
            group = mask_group[mask]
            for index in range(member_count[group] if group >= 0 else 1):
                groups[join, member_count[join]] = groups[group, index] if group >= 0 else mask
                member_count[join] += 1
            group_log_odds[join] += group_log_odds[group] if group >= 0 else 0.0
        for index in range(count):
            mask_group[groups[join, index]], group_area[groups[join, index]] = join, area
    return groups[member_count > 2], group_log_odds[member_count > 2]
