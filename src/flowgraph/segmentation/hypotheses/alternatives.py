"""Hypotheses from alternative segmentations: remove duplicate masks, and find conflicting ones."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, diags_array, eye_array

from flowgraph.segmentation.region_properties import Regions

MIN_CONFLICT_FRACTION = 0.25  # of the smaller mask; a smaller overlap is only a boundary difference
MIN_DUPLICATE_IOU = 0.5  # intersection over union above which a one-to-one match is one object


class DistinctMasks(NamedTuple):
    """The N distinct masks of all segmentations."""

    regions: Regions
    conflicts: np.ndarray  # (C, 2) rows that overlap
    primary_rows: np.ndarray  # (P,) a conflict-free selection, which prefers earlier segmentations
    coverage: csr_array  # (N, N) the fraction of each primary mask that each mask stands for


def combine_segmentations(regions: Regions, same_frame_overlap: csr_array) -> DistinctMasks:
    """Keep a mask on which segmentations agree once, from the first segmentation that has it.

    The arguments are the result of `measure_regions`.
    """
    mask_count, area = len(regions.table), regions.table["area"].to_numpy()
    if not same_frame_overlap.nnz:
        identity = eye_array(mask_count, format="csr")
        return DistinctMasks(regions, np.empty((0, 2), np.intp), np.arange(mask_count), identity)
    overlap = same_frame_overlap.tocoo()
    pairs = np.array(overlap.coords, np.int64)  # (2, K), with the earlier segmentation first
    is_conflict = overlap.data > MIN_CONFLICT_FRACTION * area[pairs].min(axis=0)
    pairs, intersection = pairs[:, is_conflict], overlap.data[is_conflict]

    # A group is a mask with all its partners in one other segmentation.
    segmentation = regions.segmentation_index
    keys = pairs * (segmentation.max() + 1) + segmentation[pairs[::-1]]
    _, group, group_size = np.unique(keys, return_inverse=True, return_counts=True)
    is_one_to_one = (group_size[group] == 1).all(axis=0)
    union = area[pairs].sum(axis=0) - intersection
    is_kept = np.ones(mask_count, bool)
    is_kept[pairs[1, is_one_to_one & (intersection > MIN_DUPLICATE_IOU * union)]] = False
    is_conflict = is_kept[pairs].all(axis=0)
    pairs, group, intersection = (v[..., is_conflict] for v in (pairs, group, intersection))

    is_primary = is_kept.copy()
    for index in range(segmentation.max()):
        is_primary[pairs[1, is_primary[pairs[0]] & (segmentation[pairs[0]] == index)]] = False
    # The partners in a group together stand for all of its mask, even if their outlines differ:
    # two that overlap a mask by 60 and 20 pixels stand for 3/4 and 1/4 of it.
    fraction = intersection / np.bincount(group.ravel(), np.tile(intersection, 2))[group]
    coverage = csr_array((fraction.ravel(), (pairs[::-1].ravel(), pairs.ravel())), overlap.shape)
    coverage = ((coverage + eye_array(mask_count)) @ diags_array(1.0 * is_primary)).tocsr()

    kept_rows, new_row = np.flatnonzero(is_kept), np.cumsum(is_kept) - 1
    return DistinctMasks(
        regions.select_rows(kept_rows),
        conflicts=new_row[pairs.T],
        primary_rows=new_row[is_primary],
        coverage=coverage[kept_rows][:, kept_rows],
    )
