"""Candidate links as edges between detections, with splits and merges as pairs of edges."""

from typing import NamedTuple

import numpy as np

NO_PAIRS = np.empty((0, 2), np.intp)
NO_VALUES = np.empty(0)


class CandidateEdges(NamedTuple):
    """M edges, S splits and G merges. Each edge is also a candidate move.

    Attributes
    ----------
    source, target : (M,) int
        The earlier and the later node of each edge. `source` is ascending.
    split_edge_pairs : (S, 2) int
        Indices of two edges with the same source, sorted by that source.
    merge_edge_pairs : (G, 2) int
        Indices of two edges with the same target.
    """

    source: np.ndarray
    target: np.ndarray
    split_edge_pairs: np.ndarray = NO_PAIRS
    merge_edge_pairs: np.ndarray = NO_PAIRS

    @property
    def mother(self) -> np.ndarray:
        """(S,) source node of each split."""
        return self.source[self.split_edge_pairs[:, 0]]

    @property
    def daughters(self) -> np.ndarray:
        """(2, S) target nodes of each split."""
        return self.target[self.split_edge_pairs.T]

    @property
    def merge_target(self) -> np.ndarray:
        """(G,) target node of each merge."""
        return self.target[self.merge_edge_pairs[:, 0]]

    def sum_by_edge(self, values: EventValues) -> np.ndarray:
        """For each edge, add the `values` of its move and of the splits and merges that use it."""
        total = values.move.copy()
        for pairs, weight in (
            (self.split_edge_pairs, values.split),
            (self.merge_edge_pairs, values.merge),
        ):
            total += np.bincount(pairs.ravel(), weight.repeat(2), len(total))
        return total

    def reverse_time(self) -> CandidateEdges:
        """Reverse the edges, which exchanges splits and merges. `source` is then unsorted."""
        return CandidateEdges(
            self.target, self.source, self.merge_edge_pairs, self.split_edge_pairs
        )

    def get_arc_nodes(self) -> dict[str, np.ndarray]:
        """Return the nodes of the moves, splits and merges, in the columns of `FlowGraph`."""
        return {
            "move": np.c_[self.source, self.target],
            "split": np.c_[self.mother, self.daughters.T],
            "merge": np.c_[self.source[self.merge_edge_pairs], self.merge_target],
        }


class ArcIndices(NamedTuple):
    """A subset of the edges, splits and merges of a `CandidateEdges`."""

    move: np.ndarray
    split: np.ndarray
    merge: np.ndarray


class EventValues(NamedTuple):
    """One value for each possible event: its potential, its weight or its marginal probability."""

    move: np.ndarray  # (M,)
    split: np.ndarray  # (S,)
    merge: np.ndarray  # (G,)
    enter: np.ndarray  # (N,) a track starts at the node
    exit: np.ndarray  # (N,) a track ends at the node
    false_positive: np.ndarray  # (N,) no track uses the node

    def select_arcs(self, indices: ArcIndices) -> EventValues:
        return self._replace(
            move=self.move[indices.move],
            split=self.split[indices.split],
            merge=self.merge[indices.merge],
        )


def prune_edges(
    edges: CandidateEdges, marginals: EventValues, min_probability: float
) -> tuple[CandidateEdges, ArcIndices]:
    """Keep the arcs above `min_probability`, and both edges of each remaining split and merge.

    Returns the remaining candidates and their indices in `edges`.
    """
    split_indices = np.flatnonzero(marginals.split > min_probability)
    merge_indices = np.flatnonzero(marginals.merge > min_probability)
    split_pairs = edges.split_edge_pairs[split_indices]
    merge_pairs = edges.merge_edge_pairs[merge_indices]
    keep_mask = marginals.move > min_probability
    keep_mask[split_pairs] = keep_mask[merge_pairs] = True
    edge_indices = np.flatnonzero(keep_mask)
    new_index = np.cumsum(keep_mask) - 1
    pruned = CandidateEdges(
        edges.source[edge_indices],
        edges.target[edge_indices],
        new_index[split_pairs],
        new_index[merge_pairs],
    )
    return pruned, ArcIndices(edge_indices, split_indices, merge_indices)
