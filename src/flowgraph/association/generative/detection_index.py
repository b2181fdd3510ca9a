"""Detections in a canonical order, with the statistics that do not depend on links."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from flowgraph._utils.kdtree import FrameKDTree
from flowgraph._utils.statistics import compute_squared_norm, estimate_median, get_subsample_slice
from flowgraph.association.generative.distributions import compute_log_ball_volume
from flowgraph.association.generative.feature_distribution import FeatureDistribution
from flowgraph.association.generative.priors import NEIGHBORHOOD_PRIORS as PRIORS
from flowgraph.tables.detections import Detections

NEIGHBOR_COUNT = 10  # stored per detection, for the local velocity field
# Nodes are sorted along a line with this irrational slope. Distinct positions then have no ties,
# so the result does not depend on the order of the input.
SORT_SLOPE = 1e-3 * math.pi


class Links(NamedTuple):
    """Pairs of nodes, with their distance in time."""

    source: np.ndarray
    target: np.ndarray
    frame_difference: np.ndarray
    gap_length: np.ndarray  # skipped frames, not counting those without any detection

    def select(self, indices: np.ndarray) -> Links:
        return Links(*(values[indices] for values in self))


class Duplicates(NamedTuple):
    """Groups of consecutive nodes with the same time and position."""

    index_in_group: np.ndarray  # per node
    group_size: np.ndarray  # indexed by the first node of a group


@dataclass(frozen=True, eq=False)
class DetectionIndex:
    """N detections as nodes, sorted by time and position. Lengths are in length scales.

    Attributes
    ----------
    node_to_row, row_to_node : (N,) int
        The permutation between nodes and rows of the `Detections`.
    time : (N,) int
        In frame steps, ascending.
    frame_index : (N,) int
        The index of the node's frame among the frames that have detections.
    position : (N, D) float
        The minimum along each axis is 0.
    length_scale
        The median distance between nearest neighbours, in the units of the input.
    successor_distance : (N,) float
        The distance to the nearest detection in the next frame, or inf if there is none.
    neighbor_indices : (N, NEIGHBOR_COUNT) int
        The nearest nodes in the same frame, by distance, padded with N.
    log_relative_density : (N,) float
        The log of the local density of detections over the typical density.
    feature_distribution
        None without masks.
    detector_log_odds
        `Detections.event_log_odds`, in node order.
    """

    node_to_row: np.ndarray
    row_to_node: np.ndarray
    time: np.ndarray
    frame_index: np.ndarray
    position: np.ndarray
    length_scale: float
    successor_distance: np.ndarray
    neighbor_indices: np.ndarray
    log_relative_density: np.ndarray
    feature_distribution: FeatureDistribution | None
    detector_log_odds: dict[str, np.ndarray]

    def __len__(self) -> int:
        return len(self.time)

    @property
    def ndim(self) -> int:
        return self.position.shape[1]

    @property
    def duration(self) -> int:
        """The frame difference between the first and the last detection."""
        return int(self.time[-1] - self.time[0])

    @cached_property
    def log_density(self) -> np.ndarray:
        """(N,) log of the local number of detections per unit volume."""
        # A Poisson process with median neighbour distance 1 has log(2) points per unit ball.
        relative = self.log_relative_density
        return relative + math.log(math.log(2)) - compute_log_ball_volume(self.ndim)

    @cached_property
    def extent(self) -> np.ndarray:
        """(D,) size of the bounding box of all detections."""
        return np.array([coordinate.max() for coordinate in self.position.T])

    @cached_property
    def duplicates(self) -> Duplicates | None:
        """None if no two detections coincide."""
        starts_group = np.diff(self.time, prepend=-1) > 0
        starts_group[1:] |= compute_squared_norm(np.diff(self.position, axis=0)) > 0
        if starts_group.all():
            return None
        group_start = np.maximum.accumulate(starts_group * np.arange(len(self)))
        return Duplicates(np.arange(len(self)) - group_start, np.bincount(group_start))

    def build_links(self, source: np.ndarray, target: np.ndarray) -> Links:
        """Add the time differences to pairs of nodes, which may point backward in time."""
        frame_difference = np.abs(self.time[target] - self.time[source])
        index_difference = frame_difference
        if self.frame_index[-1] < self.duration:  # some frames have no detection
            index_difference = np.abs(self.frame_index[target] - self.frame_index[source])
        return Links(source, target, frame_difference, index_difference - 1)


def build_detection_index(
    detections: Detections, length_scale: float | None = None
) -> DetectionIndex:
    """Index at least one detection. By default, `length_scale` is estimated from the positions."""
    time = detections.time
    position = detections.position - [coordinate.min() for coordinate in detections.position.T]
    ndim = position.shape[1]
    order = np.argsort((position * SORT_SLOPE ** np.arange(ndim)).sum(axis=1))
    # NumPy uses radix sort for small integer types.
    order = order[np.argsort(time[order].astype(np.min_scalar_type(time.max())), kind="stable")]
    time, position = time[order], position.take(order, 0)
    row_to_node = np.empty_like(order)
    row_to_node[order] = np.arange(len(order))

    tree = FrameKDTree(time, position)
    distance, neighbors = tree.query(time, position, NEIGHBOR_COUNT + 1)
    distance, neighbors = distance[:, 1:], neighbors[:, 1:]  # the nearest is the node itself
    successor_distance = _compute_successor_distances(tree, time, position)
    length_scale = length_scale or _estimate_length_scale(
        distance[:, 0], successor_distance[successor_distance < np.inf]
    )
    density_radius = distance[:, PRIORS.density_neighbor_rank - 1] / length_scale
    feature_distribution = None
    if detections.features is not None:
        feature_distribution = FeatureDistribution.from_features(detections.features.select(order))
    return DetectionIndex(
        node_to_row=order,
        row_to_node=row_to_node,
        time=time,
        frame_index=np.cumsum(np.diff(time, prepend=time[:1]) > 0),
        position=position / length_scale,
        length_scale=length_scale,
        successor_distance=successor_distance / length_scale,
        neighbor_indices=np.ascontiguousarray(neighbors),
        log_relative_density=_compute_log_relative_density(density_radius, ndim),
        feature_distribution=feature_distribution,
        detector_log_odds={
            event: log_odds[order] for event, log_odds in detections.event_log_odds.items()
        },
    )


def _compute_successor_distances(
    tree: FrameKDTree, time: np.ndarray, position: np.ndarray
) -> np.ndarray:
    """Estimate each step length by the distance to the nearest detection in the next frame."""

    def query_distance(frame_difference: int, nodes: slice = slice(None)) -> np.ndarray:
        distance, _ = tree.query(time[nodes] + frame_difference, position[nodes], 1)
        return distance[:, 0]

    one_frame = query_distance(1)
    two_frames = query_distance(2, get_subsample_slice(len(time)))
    two_frames = two_frames[two_frames < np.inf]
    is_blinking = len(two_frames) > 0 and (
        PRIORS.blinking_distance_ratio * estimate_median(two_frames) < estimate_median(one_frame)
    )
    # A random walk covers sqrt(2) steps in two frames.
    return query_distance(2) / math.sqrt(2) if is_blinking else one_frame


def _estimate_length_scale(neighbor_distance: np.ndarray, step_length: np.ndarray) -> float:
    """Return the median nearest-neighbour distance, or a multiple of the step if it has none."""
    median_distance = estimate_median(neighbor_distance[neighbor_distance > 0])
    if 0 < median_distance < math.inf:
        return max(median_distance, PRIORS.min_length_scale * estimate_median(step_length))
    median_step = estimate_median(step_length[step_length > 0])
    return PRIORS.isolated_length_scale * median_step or 1.0  # arbitrary if nothing moves


def _compute_log_relative_density(radius: np.ndarray, ndim: int) -> np.ndarray:
    """Estimate the density from the `radius` to the k-th neighbour; 0 if there is none."""
    radius = np.clip(radius, PRIORS.min_neighbor_distance, None)
    log_ratio = math.log(PRIORS.density_neighbor_rank / math.log(2)) - ndim * np.log(radius)
    bound = PRIORS.max_log_relative_density
    return np.where(radius < np.inf, log_ratio.clip(-bound, bound), 0)
