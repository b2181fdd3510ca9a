"""Latent variables of one movie, estimated from the current marginals of the links."""

from typing import NamedTuple

import numpy as np

from flowgraph._utils.jit import compile_kernel
from flowgraph._utils.statistics import compute_squared_norm, estimate_median
from flowgraph._utils.threads import CHUNK_SIZE, map_chunks
from flowgraph.association.generative.detection_index import NEIGHBOR_COUNT, DetectionIndex, Links
from flowgraph.association.generative.drift import estimate_drift
from flowgraph.association.generative.priors import DIVISION_PRIORS
from flowgraph.association.generative.priors import VELOCITY_FIELD_PRIORS as PRIORS
from flowgraph.association.generative.regression import fit_ridge
from flowgraph.inference.candidate_edges import CandidateEdges, EventValues

# Neighbours are grouped by distance rank into rings, each with one regression coefficient. The
# bounds are a compile-time constant of `_compute_ring_means`.
RING_BOUNDS = np.array([0, 2, 5, NEIGHBOR_COUNT])
MAX_VELOCITY_SAMPLES = 100_000  # links; enough to fit those coefficients


class BestLinks(NamedTuple):
    """The most probable incoming move, or outgoing move, of each of N nodes."""

    node: np.ndarray  # (N,) the other endpoint; the node itself if it has no candidate
    probability: np.ndarray  # (N,)
    velocity: np.ndarray  # (N, D) the innovation per frame


class MotionState(NamedTuple):
    """The context in which a link between N nodes is scored. Lengths are in length scales.

    Attributes
    ----------
    detections
        The nodes.
    drift : (frames, D) float
        The shift of each frame since the first, by `frame_index`.
    position : (N, D) float
        Positions with the drift subtracted.
    local_velocity : (N, D) float
        The node's next step, as predicted from the steps of its neighbours.
    log_dispersion : (N,) float
        The mean log length of the neighbours' innovations, relative to that of the movie.
    predecessor, successor
        The most probable incoming and outgoing moves.
    recent_division : (N,) float
        The probability that the node is a daughter, which then decays along its track.
    """

    detections: DetectionIndex
    drift: np.ndarray
    position: np.ndarray
    local_velocity: np.ndarray
    log_dispersion: np.ndarray
    predecessor: BestLinks
    successor: BestLinks
    recent_division: np.ndarray

    @classmethod
    def from_drift(cls, detections: DetectionIndex, drift: np.ndarray) -> MotionState:
        """Create the initial state, without links."""
        zeros, zero_velocity = np.zeros(len(detections)), np.zeros_like(detections.position)
        no_links = BestLinks(np.arange(len(detections)), zeros, zero_velocity)
        return cls(
            detections,
            drift,
            position=detections.position - drift[detections.frame_index],
            local_velocity=zero_velocity,
            log_dispersion=zeros,
            predecessor=no_links,
            successor=no_links,
            recent_division=zeros,
        )

    def compute_displacement(self, links: Links) -> np.ndarray:
        """Return the (M, D) displacements without drift."""
        return self.position.take(links.target, 0) - self.position.take(links.source, 0)

    def compute_innovation(self, links: Links) -> np.ndarray:
        """Return the (M, D) displacements without drift and without the local velocity."""
        indices = map(np.ascontiguousarray, (links.source, links.target, links.frame_difference))
        innovation = np.empty((len(links.source), self.detections.ndim))
        _fill_innovation(self.position, self.local_velocity, innovation, *indices)
        return innovation

    def reverse_time(self) -> MotionState:
        """Reverse the velocities and the best links, so that merges are scored as divisions."""
        return self._replace(
            local_velocity=-self.local_velocity,
            predecessor=self.successor._replace(velocity=-self.successor.velocity),
            successor=self.predecessor._replace(velocity=-self.predecessor.velocity),
        )

    def initialize_drift(self, links: Links) -> MotionState:
        """Return an initial state whose drift includes the mean velocity of `links`."""
        velocity = self.compute_displacement(links) / links.frame_difference[:, None]
        # Pool all links, as if they led from frame 0 to frame 1.
        frame_index, weight = np.zeros(len(velocity), int), np.ones(len(velocity))
        _, mean_velocity = estimate_drift(frame_index, velocity, weight, frame_count=2)
        drift = self.drift + np.unique(self.detections.time)[:, None] * mean_velocity
        return MotionState.from_drift(self.detections, drift)

    def fit(self, edges: CandidateEdges, marginals: EventValues) -> MotionState:
        """Return the state that the `marginals` of `edges` imply."""
        node_count = len(self.detections)
        best_outgoing = _find_best_edges(edges.source, marginals.move, node_count)
        best_incoming = _find_best_edges(edges.target, marginals.move, node_count)
        # The index -1 selects an appended sentinel: a self-loop with probability 0.
        links = self.detections.build_links(np.r_[edges.source, 0], np.r_[edges.target, 0])
        probability = np.minimum(np.r_[marginals.move, 0], 1)
        gapless = best_outgoing[links.gap_length[best_outgoing] == 0]
        state = self._fit_shared_motion(links.select(gapless), probability[gapless])

        def build_best_links(best_edges: np.ndarray, other_endpoint: np.ndarray) -> BestLinks:
            best = links.select(best_edges)
            velocity = (
                state.compute_innovation(best) / np.maximum(best.frame_difference, 1)[:, None]
            )
            node = np.where(best_edges < 0, np.arange(node_count), other_endpoint[best_edges])
            return BestLinks(node, probability[best_edges], velocity)

        predecessor = build_best_links(best_incoming, links.source)
        return state._replace(
            predecessor=predecessor,
            successor=build_best_links(best_outgoing, links.target),
            recent_division=self._compute_recent_division(edges, marginals.split, predecessor),
        )

    def _fit_shared_motion(self, links: Links, probability: np.ndarray) -> MotionState:
        """Fit the drift, the local velocity and the dispersion to at most one link per source."""
        detections, source = self.detections, links.source
        squared_innovation = compute_squared_norm(self.compute_innovation(links))
        median_square = estimate_median(squared_innovation) + 1e-8
        weight = probability / (
            1 + squared_innovation / (PRIORS.outlier_squared_step * median_square)
        )
        drift_change = estimate_drift(
            detections.frame_index[source],
            self.compute_displacement(links),
            weight,
            len(self.drift),
        )
        state = self._replace(
            drift=self.drift + drift_change,
            position=self.position - drift_change.take(detections.frame_index, 0),
        )

        velocity = state.compute_displacement(links) / links.frame_difference[:, None]
        log_innovation = np.log(squared_innovation / median_square + PRIORS.dispersion_floor) / 2
        log_innovation -= log_innovation @ weight / (weight.sum() + 1e-9)
        # One pass over the neighbours averages the D velocity components and the log innovation.
        ring_means = _average_over_rings(detections, source, [*velocity.T, log_innovation], weight)
        ring_velocity, ring_log_innovation = ring_means[:, :-1], ring_means[:, -1]

        sample = np.s_[:: len(source) // MAX_VELOCITY_SAMPLES + 1]
        coefficients = fit_ridge(
            covariates=ring_means.take(source[sample], 2)[:, :-1].reshape(len(ring_means), -1).T,
            response=velocity[sample].T.ravel(),
            weight=np.tile(weight[sample], detections.ndim),
            penalty=PRIORS.ridge_penalty * median_square,
        )
        return state._replace(
            local_velocity=np.einsum(
                "r,rdn->nd", coefficients.clip(0, 1), ring_velocity, order="C"
            ),
            log_dispersion=ring_log_innovation.mean(axis=0),
        )

    def _compute_recent_division(
        self, edges: CandidateEdges, split_probability: np.ndarray, predecessor: BestLinks
    ) -> np.ndarray:
        # A split with a gap competes with the same division one frame later. It is excluded, so
        # that it does not suppress that alternative.
        frame_index, daughters = self.detections.frame_index, edges.daughters
        is_gapless = (frame_index[daughters] == frame_index[edges.mother] + 1).all(axis=0)
        daughter_probability = np.bincount(
            daughters.ravel(), np.tile(split_probability * is_gapless, 2), len(frame_index)
        )
        decay, weight = DIVISION_PRIORS.recent_division_decay, daughter_probability
        for _ in range(DIVISION_PRIORS.recent_division_frames):
            weight = (
                daughter_probability + decay * predecessor.probability * weight[predecessor.node]
            )
        return np.minimum(weight, 1)


def _average_over_rings(
    detections: DetectionIndex, nodes: np.ndarray, columns: list[np.ndarray], weight: np.ndarray
) -> np.ndarray:
    """Return (rings, columns, N) weighted means, over neighbours, of values given at `nodes`."""
    node_count = len(detections)
    table = np.zeros((node_count + 1, len(columns) + 1))  # the last row is for the padding
    for table_column, values in zip(table.T, (*columns, 1), strict=True):
        table_column[nodes] = values * weight
    means = np.empty((len(RING_BOUNDS) - 1, len(columns), node_count))

    def average_chunk(chunk: slice) -> None:
        neighbors = detections.neighbor_indices
        _compute_ring_means(
            neighbors, table, PRIORS.ring_prior_weight, chunk.start, chunk.stop, means
        )

    map_chunks(average_chunk, node_count, CHUNK_SIZE)
    return means


@compile_kernel(error_model="numpy", nogil=True)
def _compute_ring_means(
    neighbor_indices: np.ndarray,
    table: np.ndarray,
    prior_weight: float,
    start: int,
    stop: int,
    means: np.ndarray,
) -> None:
    """Fill `means[..., start:stop]`. A row of `table` holds weighted values, then the weight."""
    weight_column = table.shape[1] - 1
    for node in range(start, stop):
        for ring in range(len(RING_BOUNDS) - 1):
            total_weight = prior_weight
            for k in range(RING_BOUNDS[ring], RING_BOUNDS[ring + 1]):
                total_weight += table[np.uint32(neighbor_indices[node, k]), weight_column]
            for column in range(weight_column):
                total = 0.0
                for k in range(RING_BOUNDS[ring], RING_BOUNDS[ring + 1]):
                    total += table[np.uint32(neighbor_indices[node, k]), column]
                means[ring, column, node] = total / total_weight


@compile_kernel(nogil=True)
def _fill_innovation(
    position: np.ndarray,
    local_velocity: np.ndarray,
    innovation: np.ndarray,
    source: np.ndarray,
    target: np.ndarray,
    frame_difference: np.ndarray,
) -> None:
    for k in range(len(source)):
        for axis in range(position.shape[1]):
            displacement = position[target[k], axis] - position[source[k], axis]
            innovation[k, axis] = (
                displacement - frame_difference[k] * local_velocity[source[k], axis]
            )


@compile_kernel()
def _find_best_edges(endpoint: np.ndarray, probability: np.ndarray, node_count: int) -> np.ndarray:
    """Return, for each node, the most probable edge with that node as `endpoint`, or -1."""
    best = np.full(node_count, -1)
    for edge in range(len(endpoint)):
        node = endpoint[edge]
        if best[node] < 0 or probability[edge] > probability[best[node]]:
            best[node] = edge
    return best
