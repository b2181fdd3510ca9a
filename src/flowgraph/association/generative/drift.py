"""Displacement that all objects of a frame share: gradual drift, and stage jumps."""

import numpy as np
from scipy.special import gammainc

from flowgraph.association.generative.detection_index import DetectionIndex
from flowgraph.association.generative.priors import DRIFT_PRIORS as PRIORS

# These bound the memory and time of the histogram of displacements.
MAX_HISTOGRAM_BINS = 2**17
MAX_HISTOGRAM_RADIUS_BINS = 64


def estimate_drift(
    frame_index: np.ndarray, displacement: np.ndarray, weight: np.ndarray, frame_count: int
) -> np.ndarray:
    """Return the (frame_count, D) cumulative drift since the first frame.

    Each frame's drift is the weighted mean of the (E, D) displacements that start at that
    `frame_index`, shrunk towards 0 as in the positive-part James-Stein estimator.
    """

    def sum_by_frame(values: np.ndarray) -> np.ndarray:
        sums = [np.bincount(frame_index, weight * column, frame_count) for column in values.T]
        return np.transpose(sums)

    frame_weight = np.bincount(frame_index, weight, frame_count)[:, None] + 1e-9
    mean = sum_by_frame(displacement) / frame_weight
    degrees_of_freedom = max(np.maximum(frame_weight - 1, 0).sum(), 1e-9)
    squared_residual = (displacement - mean.take(frame_index, 0)) ** 2
    variance = sum_by_frame(squared_residual).sum(axis=0) / degrees_of_freedom
    squared_z_score = (mean**2 * frame_weight / (variance + 1e-12)).mean(axis=1, keepdims=True)
    shrinkage = np.maximum(1 - PRIORS.shrinkage_threshold / (squared_z_score + 1e-9), 0)
    drift = mean * (frame_weight > PRIORS.min_link_weight) * shrinkage
    return np.cumsum(drift, axis=0) - drift


def estimate_stage_jumps(index: DetectionIndex) -> np.ndarray:
    """Return each frame's cumulative shift by jumps too large for nearest-neighbour matching."""
    frame_starts = np.flatnonzero(np.diff(index.frame_index)) + 1
    positions = np.split(index.position, frame_starts)
    distances = np.split(index.successor_distance, frame_starts)
    shifts = np.zeros((len(positions), index.ndim))
    for frame, distance in enumerate(distances[:-1]):
        distant_count = np.count_nonzero(distance > PRIORS.jump_suspicion_distance)
        if len(distance) >= PRIORS.min_detection_count and distant_count > len(distance) / 2:
            shifts[frame + 1] = estimate_shift_by_vote(positions[frame], positions[frame + 1])
    return shifts.cumsum(axis=0)


def estimate_shift_by_vote(earlier: np.ndarray, later: np.ndarray) -> np.ndarray:
    """Return the (D,) mode of the displacements between two point sets, or 0 if insignificant."""
    center, ndim = np.median(earlier, axis=0), earlier.shape[1]

    def select_central(points: np.ndarray, count: int) -> np.ndarray:
        return points[np.argsort(((points - center) ** 2).sum(axis=1))[:count]]

    voters = select_central(earlier, PRIORS.voter_count)
    partners = select_central(later, PRIORS.partner_count)
    shifts = np.subtract(partners.T[:, None], voters.T[:, :, None], order="C").reshape(ndim, -1)

    bin_width = PRIORS.bin_width
    radius = min(round(MAX_HISTOGRAM_BINS ** (1 / ndim) / 2), MAX_HISTOGRAM_RADIUS_BINS)
    shifts = shifts.compress((np.abs(shifts) < radius * bin_width).all(axis=0), axis=1)
    shape = (2 * radius,) * ndim
    bins = np.ravel_multi_index(tuple(np.floor(shifts / bin_width).astype(int) + radius), shape)
    votes = np.bincount(bins, minlength=np.prod(shape)).reshape(shape)
    # Sum blocks of two bins per axis, so that a bin edge does not divide a peak. Entry k is then
    # centred on the shift (k - radius) * bin_width.
    for axis in range(ndim):
        votes = votes + np.roll(votes, 1, axis)

    peak = np.unravel_index(votes.argmax(), shape)
    zero_shift_votes = votes[(slice(radius - 1, radius + 2),) * ndim].max()
    min_votes = max(
        PRIORS.min_vote_fraction * len(voters), PRIORS.min_vote_ratio * zero_shift_votes
    )
    margin = PRIORS.background_radius
    background = votes[tuple(slice(max(k - margin, 0), k + margin + 1) for k in peak)].mean()
    poisson_tail = gammainc(max(votes[peak], 1), background)
    if votes[peak] < min_votes or poisson_tail * np.count_nonzero(votes) > PRIORS.max_false_alarms:
        return np.zeros(ndim)
    is_in_peak = (np.abs(shifts.T / bin_width + radius - peak) <= 1).all(axis=1)
    return shifts.T[is_in_peak].mean(axis=0)
