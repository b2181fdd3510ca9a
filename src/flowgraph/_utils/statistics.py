"""Deterministic subsampling and fast statistics, for fitting models to large movies."""

import numpy as np

TARGET_SAMPLE_SIZE = 2000  # sufficient to fit a model with few parameters
MIN_SAMPLE_PROBABILITY = 0.02  # a less probable item has negligible weight in a fit


def get_subsample_slice(count: int) -> slice:
    """Return a strided slice that selects roughly `TARGET_SAMPLE_SIZE` of `count` items, or all."""
    # The stride is odd so that it does not alias with items that are stored in pairs.
    return slice(None, None, (count // TARGET_SAMPLE_SIZE) | 1)


def sample_likely_indices(probability: np.ndarray) -> np.ndarray:
    """Return a subsample of the indices at which `probability` exceeds `MIN_SAMPLE_PROBABILITY`."""
    indices = np.flatnonzero(probability > MIN_SAMPLE_PROBABILITY)
    return indices[get_subsample_slice(len(indices))]


def estimate_median(values: np.ndarray) -> float:
    """Return the upper median of a subsample of `values`, or 0 if `values` is empty."""
    sample = np.sort(values[get_subsample_slice(len(values))])
    return float(sample[len(sample) // 2]) if len(sample) else 0.0


def compute_squared_norm(vectors: np.ndarray) -> np.ndarray:
    """Return the squared Euclidean norm along the last axis."""
    return np.square(vectors) @ np.ones(vectors.shape[-1])  # faster than sum or einsum
