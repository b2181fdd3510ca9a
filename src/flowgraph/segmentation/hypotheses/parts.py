"""Find the masks that may hold several cells, by counting cells along the masks' history.

Where masks merge, their cells are counted forward until they separate. Where a mask separates, its
cells are counted backward, which also finds those that have shared it since the first frame.
"""

from typing import NamedTuple

import numpy as np

from flowgraph._utils.components import label_components
from flowgraph._utils.indexing import decode_pairs, encode_pairs
from flowgraph._utils.jit import compile_kernel
from flowgraph.segmentation.hypotheses.history import MaskHistory
from flowgraph.segmentation.hypotheses.priors import PART_PRIORS as PRIORS

MAX_CELL_COUNT = 12  # per mask; bounds the number of nodes
MIN_PART_PIXELS = 4  # a smaller part has no shape
MIN_SOURCE_FRACTION = 0.2  # of the largest mask that merges; a smaller one is not counted
MIN_MERGE_GROWTH = 1.1  # a merged mask is at least this many times the largest of its sources
MIN_MERGED_SIZE = 0.3  # log area; only merges into larger masks count towards the movie's rate
ROUNDING_OFFSET = 0.45  # so that half a cell is rounded down


class SharedMasks(NamedTuple):
    rows: np.ndarray
    cell_count: np.ndarray
    log_odds: np.ndarray  # against one cell; each mask has an equal share of its run's total


def propose_shared_masks(history: MaskHistory, is_fragment: np.ndarray) -> SharedMasks:
    """Return the masks of all plausible runs. A mask with `is_fragment` counts as no cell."""
    area, size, mask_count = history.area, history.size, len(history.area)
    rows = np.arange(mask_count)
    edges = np.r_[np.c_[rows, history.successor], np.c_[history.predecessor, rows]]
    is_cell = np.append(~is_fragment & (size >= PRIORS.min_cell_size), False)  # -1 is no cell
    edges = edges[is_cell[edges].all(axis=1)]
    edges = np.column_stack(decode_pairs(np.unique(encode_pairs(*edges.T))))

    # Rows ascend with time, so these orders visit each mask after all its sources.
    forward_edges = edges[np.argsort(edges[:, 1], kind="stable")]
    backward_edges = np.ascontiguousarray(edges[::-1, ::-1])
    max_count = np.minimum(area // MIN_PART_PIXELS, MAX_CELL_COUNT).astype(np.int64)
    forward_count = _count_cells(forward_edges, area, max_count, PRIORS.min_area_fraction)
    # Every division looks like a separation, so only a mask's area can support a backward count.
    capacity = (area / history.typical_area / PRIORS.min_area_per_cell).astype(np.int64)
    max_count = np.minimum(max_count, np.maximum(forward_count, capacity))
    backward_count = _count_cells(backward_edges, area, max_count, PRIORS.min_area_fraction)

    source, target = edges.T
    is_merge = (forward_count[target] > forward_count[source]) & (size[target] > MIN_MERGED_SIZE)
    merge_count = len(np.unique(target[is_merge])) + PRIORS.prior_merge_count
    intercept = PRIORS.intercept + PRIORS.rate_weight * np.log(
        merge_count / (mask_count + PRIORS.prior_mask_count)
    )

    # Where the two directions disagree, the longer run wins.
    cell_count, log_odds = np.ones(mask_count, int), np.zeros(mask_count)
    best_length = np.zeros(mask_count, int)
    single_cell_likelihood = history.compute_size_log_likelihood(size)
    for count in forward_count, backward_count:
        run = label_components(edges[(count[edges] > 1).all(axis=1)], mask_count)
        length = np.bincount(run)[run]
        size_ratio = history.compute_size_log_likelihood(size - np.log(count))
        size_ratio -= single_cell_likelihood
        run_log_odds = intercept + PRIORS.size_weight * np.bincount(run, size_ratio)[run] / length
        run_log_odds -= PRIORS.length_penalty * np.log(length)
        # The forward count needs a merge before the run, and the backward count a separation after
        # it. If they agree, both exist, which is the strongest evidence.
        is_closed = np.bincount(run, forward_count != backward_count)[run] == 0
        run_log_odds += PRIORS.closed_log_odds * is_closed
        run_log_odds -= PRIORS.coincidence_penalty * history.log_coincidence
        is_best = (count > 1) & (run_log_odds > PRIORS.min_log_odds) & (length > best_length)
        best_length[is_best], cell_count[is_best] = length[is_best], count[is_best]
        log_odds[is_best] = (run_log_odds / length)[is_best].clip(max=PRIORS.max_frame_log_odds)
    rows = np.flatnonzero((cell_count > 1) & (size > PRIORS.min_mask_size))
    return SharedMasks(rows, cell_count[rows], log_odds[rows])


@compile_kernel()
def _count_cells(
    edges: np.ndarray, area: np.ndarray, max_count: np.ndarray, min_area_fraction: float
) -> np.ndarray:
    """Propagate cell counts along `edges`, which are grouped by target, in the order of time.

    A mask divides its cells among its targets in proportion to their areas.
    """
    count = np.ones(len(area), np.int64)
    total_target_area, largest_source_area = np.zeros(len(area)), np.zeros(len(area))
    for edge in range(len(edges)):
        source, target = edges[edge, 0], edges[edge, 1]
        total_target_area[source] += area[target]
        largest_source_area[target] = max(largest_source_area[target], area[source])
    edge = 0
    while edge < len(edges):
        target = edges[edge, 1]
        cell_sum, area_sum, source_count, largest_count = 0.0, 0.0, 0, 0
        while edge < len(edges) and edges[edge, 1] == target:
            source = edges[edge, 0]
            edge += 1
            if area[source] > MIN_SOURCE_FRACTION * largest_source_area[target]:
                fraction = area[target] / total_target_area[source]
                cell_sum += fraction * count[source]
                area_sum += fraction * area[source]
                source_count += 1
                largest_count = max(largest_count, count[source])
        cell_count = int(cell_sum + ROUNDING_OFFSET)
        has_shrunk = area[target] < min_area_fraction * area_sum
        if source_count == 1 and has_shrunk:
            cell_count -= 1
        elif source_count > 1 and (
            has_shrunk or area[target] < MIN_MERGE_GROWTH * largest_source_area[target]
        ):
            cell_count = largest_count  # the other sources have disappeared
        count[target] = max(min(cell_count, max_count[target]), 1)
    return count
