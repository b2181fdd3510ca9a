"""The search for candidate links, splits and merges."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from flowgraph._utils.jit import compile_kernel
from flowgraph._utils.kdtree import FrameKDTree
from flowgraph._utils.statistics import compute_squared_norm
from flowgraph._utils.threads import CHUNK_SIZE, map_chunks
from flowgraph.association.generative.detection_index import Links
from flowgraph.association.generative.motion_state import BestLinks
from flowgraph.association.generative.potentials import PotentialScorer
from flowgraph.association.generative.priors import CANDIDATE_PRIORS as PRIORS
from flowgraph.association.settings import LinkingSettings
from flowgraph.inference.belief_propagation import BeliefPropagationResult
from flowgraph.inference.candidate_edges import CandidateEdges


class NeighborCounts(NamedTuple):
    """The number of candidate targets per source."""

    next_frame: int
    later_frames: int  # in each frame after the next, up to `max_gap`


INITIAL_NEIGHBOR_COUNTS = NeighborCounts(
    PRIORS.initial_next_frame_count, PRIORS.initial_later_frame_count
)
FULL_NEIGHBOR_COUNTS = NeighborCounts(PRIORS.next_frame_count, PRIORS.later_frame_count)


class NeighborSearch:
    """Finds the detections that are nearest to each source's extrapolated position."""

    def __init__(
        self, scorer: PotentialScorer, counts: NeighborCounts, settings: LinkingSettings
    ) -> None:
        state, displacement = scorer.state, scorer.model.displacement
        self._scorer, self._max_step = scorer, settings.max_step
        self._detections = detections = state.detections
        self._counts = [counts.next_frame] + [counts.later_frames] * settings.max_gap
        self._position = state.position / displacement.axis_scales
        self._velocity = (
            displacement.predict_velocity(state, state.predecessor) / displacement.axis_scales
        )
        self._tree = FrameKDTree(detections.time, self._position)

        # A gap link from a resolved source to a resolved target is very improbable, so a second
        # tree holds only the unresolved targets.
        def is_resolved(best: BestLinks) -> np.ndarray:
            is_consecutive = np.abs(detections.time[best.node] - detections.time) == 1
            return (best.probability > PRIORS.resolved_probability) & is_consecutive

        max_speed = PRIORS.max_resolved_speed * displacement.marginal.median_scale
        is_slow = compute_squared_norm(state.successor.velocity) < max_speed**2 * detections.ndim
        self._is_resolved_source = is_resolved(state.successor) & is_slow
        targets = np.flatnonzero(~is_resolved(state.predecessor) & self._is_resolved_source.any())
        self._unresolved_tree = FrameKDTree(detections.time[targets], self._position[targets])
        self._unresolved_targets = np.append(targets, len(detections))  # maps the padding too

    def find_links(self, sources: np.ndarray, *, skip_resolved: bool = False) -> Links:
        """Return the candidate links from `sources` that satisfy `max_step`.

        With `skip_resolved`, a resolved source has gap links only to unresolved targets.
        """
        detections = self._detections
        is_resolved = self._is_resolved_source[sources] & skip_resolved
        targets = np.hstack([*self._query_targets(sources, is_resolved)])
        valid = np.flatnonzero(targets < len(detections))
        source, target = sources[valid // targets.shape[1]], targets.take(valid).astype(np.intp)
        if detections.duplicates:
            # Coincident sources get the same query result. Rotate it within each group of
            # coincident targets, so that all of those are candidates.
            index_in_group, group_size = detections.duplicates
            group_start = target - index_in_group[target]
            rotated = (index_in_group[target] + index_in_group[source]) % group_size[group_start]
            target = group_start + rotated
        links = detections.build_links(source, target)
        if self._max_step == np.inf:
            return links
        displacement = detections.position[links.target] - detections.position[links.source]
        length = np.sqrt(compute_squared_norm(displacement)) * detections.length_scale
        return links.select(length <= self._max_step * links.frame_difference)

    def generate_pruned_candidates(self) -> CandidateEdges:
        """Search from all sources, and prune each chunk at once to bound the memory."""
        unary = self._scorer.unary

        def search_chunk(chunk: slice) -> tuple[np.ndarray, np.ndarray]:
            links = self.find_links(np.arange(chunk.start, chunk.stop), skip_resolved=True)
            potential = self._scorer.score_links(links).potential
            best_at_source = _compute_best_potential(links.source, potential, unary.exit)
            best_at_target = _compute_best_potential(links.target, potential, unary.enter)
            threshold = (best_at_source + best_at_target) / 2 - PRIORS.pruning_margin
            gap_margin = PRIORS.gap_pruning_margin * links.gap_length
            selected = np.flatnonzero(potential + gap_margin > threshold)
            return links.source[selected], links.target[selected]

        sources_per_chunk = 2 * CHUNK_SIZE // sum(self._counts) + 1
        chunks = map_chunks(search_chunk, len(self._detections), sources_per_chunk)
        return CandidateEdges(*map(np.concatenate, zip(*chunks, strict=True)))

    def _query_targets(self, sources: np.ndarray, is_resolved: np.ndarray) -> Iterator[np.ndarray]:
        """Yield, for each frame difference, a row of targets per source, padded with N."""
        source_time = self._detections.time[sources]
        position, velocity = self._position.take(sources, 0), self._velocity.take(sources, 0)
        resolved, unresolved = np.flatnonzero(is_resolved), np.flatnonzero(~is_resolved)
        for frame_difference, count in enumerate(self._counts, 1):
            time = source_time + frame_difference
            predicted = position + frame_difference * velocity
            if frame_difference == 1 or not len(resolved):
                yield self._tree.query(time, predicted, count)[1]
                continue
            targets = np.full((len(sources), count), len(self._detections), np.int32)
            _, targets[unresolved] = self._tree.query(
                time[unresolved], predicted.take(unresolved, 0), count
            )
            _, nearest = self._unresolved_tree.query(
                time[resolved], predicted.take(resolved, 0), 1, PRIORS.resolved_search_radius
            )
            targets[resolved, :1] = self._unresolved_targets[nearest]
            yield targets


def add_plausible_pairs(
    edges: CandidateEdges, scorer: PotentialScorer, beliefs: BeliefPropagationResult
) -> CandidateEdges:
    """Add the splits and merges with a high optimistic marginal, given `beliefs` without them."""
    messages, normalizer = beliefs.messages, beliefs.normalizer
    # The marginal of a pair has one factor for the shared node: each edge gets its square root.
    split_score = scorer.compute_optimistic_weights("split", edges) * messages.backward
    split_score *= np.sqrt(messages.incoming_sum / normalizer)[edges.source]
    merge_score = None
    if scorer.model.merge:
        merge_score = scorer.compute_optimistic_weights("merge", edges) * messages.source_cavity
        merge_score *= np.sqrt(messages.outgoing_sum / normalizer)[edges.target]
    return add_edge_pairs(edges, split_score, merge_score, PRIORS.min_pair_score)


def add_edge_pairs(
    edges: CandidateEdges, split_score: np.ndarray, merge_score: np.ndarray | None, threshold: float
) -> CandidateEdges:
    """Add the splits and merges for which the product of two edge scores exceeds `threshold`."""
    edges = edges._replace(split_edge_pairs=_find_edge_pairs(edges.source, split_score, threshold))
    if merge_score is None:
        return edges
    order = np.argsort(edges.target, kind="stable")
    sorted_pairs = _find_edge_pairs(edges.target[order], merge_score[order], threshold)
    return edges._replace(merge_edge_pairs=order[sorted_pairs])


def _compute_best_potential(
    endpoint: np.ndarray, potential: np.ndarray, unary_potential: np.ndarray
) -> np.ndarray:
    """Return, for each link, the maximum over the links and the unary event at its `endpoint`."""
    first_node = endpoint.min(initial=len(unary_potential))
    best = unary_potential[first_node : endpoint.max(initial=0) + 1].copy()
    np.maximum.at(best, endpoint - first_node, potential)
    return best[endpoint - first_node]


@compile_kernel()
def _find_edge_pairs(endpoint: np.ndarray, score: np.ndarray, threshold: float) -> np.ndarray:
    """Return the pairs with equal `endpoint` (sorted) and a product of scores above `threshold`."""
    pairs, count = np.empty((0, 2), np.int64), 0
    for is_filling in (False, True):  # the first pass only counts
        pairs, count = np.empty((count, 2), np.int64), 0
        for first in range(len(endpoint)):
            second = first + 1
            while second < len(endpoint) and endpoint[second] == endpoint[first]:
                if score[first] * score[second] > threshold:
                    if is_filling:
                        pairs[count, 0], pairs[count, 1] = first, second
                    count += 1
                second += 1
    return pairs
