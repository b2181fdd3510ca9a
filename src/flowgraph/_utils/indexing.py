"""Vectorised operations on arrays of indices, such as the endpoints of links."""

import numpy as np


def is_duplicated(values: np.ndarray) -> np.ndarray:
    """Return a mask of the non-negative integers in `values` that occur more than once."""
    return np.bincount(values)[values] > 1


def pair_equal_values(values: np.ndarray) -> np.ndarray:
    """Return (P, 2) indices that pair each element with the next element of equal value."""
    order = np.argsort(values, kind="stable")
    return np.c_[order[:-1], order[1:]][np.diff(values[order]) == 0]


def encode_pairs(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Pack each pair of 32-bit indices into an int64 key that sorts by source, then by target.

    A key is negative if either of its indices is negative.
    """
    return source.astype(np.int64) << 32 | target


def decode_pairs(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Unpack the non-negative keys of `encode_pairs` into source and target indices."""
    return keys >> 32, keys & (2**32 - 1)


def find_sorted_indices(sorted_values: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """Return the index of each query in the ascending `sorted_values`, or -1 if it is absent."""
    index = np.searchsorted(sorted_values, queries)
    padded = np.append(sorted_values, 0)  # searchsorted may return one past the end
    return np.where((index < len(sorted_values)) & (padded[index] == queries), index, -1)


def find_largest_neighbors(pairs: np.ndarray, weight: np.ndarray, row_count: int) -> np.ndarray:
    """For each row, return the second entry of its pair with the largest `weight`, or -1."""
    neighbor = np.full(row_count, -1)
    rows, neighbors = pairs[np.argsort(weight, kind="stable")].T
    neighbor[rows] = neighbors  # the last assignment to a row wins
    return neighbor
