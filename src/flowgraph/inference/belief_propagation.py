"""Marginal probabilities of events, by loopy sum-product belief propagation.

The probability of a set of tracks is proportional to exp(total potential). A node is either a false
positive, or has exactly one incoming and one outgoing event. The weight of an event is
exp(potential), and a message is an odds ratio that excludes its receiver's own contribution. The
marginals are exact if the candidates form no cycle, and approximate otherwise.
"""

from typing import NamedTuple

import numpy as np

from flowgraph._utils.jit import compile_kernel
from flowgraph.inference.candidate_edges import CandidateEdges, EventValues

DEFAULT_SWEEP_COUNT = 8  # passes over the nodes, alternately backward and forward


class Messages(NamedTuple):
    """The state of belief propagation on M edges and N nodes, updated in place."""

    backward: np.ndarray  # (M,) the target's odds for the edge, without the edge's weight
    source_cavity: np.ndarray  # (M,) the source's odds for the edge, without the edge's weight
    forward: np.ndarray  # (M,) `source_cavity` times the weight of the events that use the edge
    incoming_sum: np.ndarray  # (N,) total weight of the node's incoming events
    outgoing_sum: np.ndarray  # (N,) total weight of the node's outgoing events


class BeliefPropagationResult(NamedTuple):
    marginals: EventValues
    messages: Messages
    normalizer: np.ndarray  # (N,) total weight of all states of each node


def propagate_beliefs(
    edges: CandidateEdges,
    potentials: EventValues,
    sweep_count: int = DEFAULT_SWEEP_COUNT,
) -> BeliefPropagationResult:
    """Compute the marginal probability of every event from the `potentials`, in log-odds."""
    weights = EventValues(*map(np.exp, potentials))
    node_count, edge_count = len(potentials.enter), len(edges.target)
    edge_offsets = _compute_offsets(edges.source, node_count)
    split_offsets = _compute_offsets(edges.mother, node_count)
    target = edges.target.astype(np.uint32)  # Numba omits wraparound checks for unsigned indices
    messages = Messages(
        backward=np.zeros(edge_count),
        source_cavity=np.zeros(edge_count),
        forward=np.zeros(edge_count),
        incoming_sum=weights.enter.copy(),
        outgoing_sum=np.ones(node_count),
    )

    # Merges enter a sweep through the move weights.
    effective = weights
    for sweep in range(sweep_count):
        is_forward = sweep % 2 == 1
        _sweep_nodes(
            edge_offsets,
            split_offsets,
            target,
            edges.split_edge_pairs,
            effective,
            messages,
            is_forward,
        )
        if len(edges.merge_edge_pairs):
            move_weight = _update_merge_messages(edges, weights, effective.move, messages)
            effective = effective._replace(move=move_weight)

    normalizer = weights.false_positive + messages.incoming_sum * messages.outgoing_sum
    incoming, outgoing = messages.incoming_sum / normalizer, messages.outgoing_sum / normalizer
    marginals = EventValues(
        move=incoming[edges.source] * messages.backward * weights.move,
        split=weights.split
        * messages.backward[edges.split_edge_pairs].prod(axis=1)
        * incoming[edges.mother],
        merge=weights.merge
        * messages.source_cavity[edges.merge_edge_pairs].prod(axis=1)
        * outgoing[edges.merge_target],
        enter=weights.enter * outgoing,
        exit=weights.exit * incoming,
        false_positive=weights.false_positive / normalizer,
    )
    return BeliefPropagationResult(marginals, messages, normalizer)


def _compute_offsets(sorted_nodes: np.ndarray, node_count: int) -> np.ndarray:
    """Return (N + 1,) offsets, as in CSR: node i has the entries offsets[i]:offsets[i + 1]."""
    counts = np.bincount(sorted_nodes, minlength=node_count)
    return np.cumulative_sum(counts, dtype=np.uint32, include_initial=True)


def _update_merge_messages(
    edges: CandidateEdges, weights: EventValues, effective_move: np.ndarray, messages: Messages
) -> np.ndarray:
    """Update `forward` and `incoming_sum` for the merges, and return new effective move weights.

    To its source, an edge of a merge acts as a move with an additional weight: that of the merge
    times the source cavity of the other edge.
    """
    cavity, forward, incoming_sum = messages.source_cavity, messages.forward, messages.incoming_sum
    pairs, node_count = edges.merge_edge_pairs, len(incoming_sum)
    from_first, from_second = cavity[pairs.T] * weights.merge
    forward_without_merges = np.maximum(forward - cavity * (effective_move - weights.move), 0)
    new_move = weights.move + np.bincount(
        pairs.T.ravel(), np.r_[from_second, from_first], len(effective_move)
    )
    forward += cavity * (new_move - effective_move)
    # A merge is one incoming event of its target, although it has two edges.
    incoming_sum[:] = weights.enter + np.bincount(edges.target, forward_without_merges, node_count)
    incoming_sum += np.bincount(edges.merge_target, from_first * cavity[pairs[:, 1]], node_count)
    return new_move


@compile_kernel(error_model="numpy", nogil=True)
def _sweep_nodes(
    edge_offsets: np.ndarray,
    split_offsets: np.ndarray,
    target: np.ndarray,
    split_edge_pairs: np.ndarray,
    weights: EventValues,
    messages: Messages,
    is_forward: bool,
) -> None:
    """Update the messages on the outgoing edges of each node, in ascending or descending order."""
    move, split, _, enter, exit, false_positive = weights
    backward, source_cavity, forward, incoming_sum, outgoing_sum = messages
    node_count = len(enter)
    for k in range(node_count):
        node = np.uint32(k if is_forward else node_count - 1 - k)
        total = exit[node]
        for edge in range(edge_offsets[node], edge_offsets[node + 1]):
            successor = target[edge]
            # Remove this edge from the sum. The lower bound limits cancellation error.
            incoming_sum[successor] = max(incoming_sum[successor] - forward[edge], enter[successor])
            backward[edge] = outgoing_sum[successor] / (
                false_positive[successor] + incoming_sum[successor] * outgoing_sum[successor]
            )
            forward[edge] = move[edge]  # accumulates the weight of the events that use the edge
            total += move[edge] * backward[edge]
        for pair in range(split_offsets[node], split_offsets[node + 1]):
            first, second = split_edge_pairs[pair, 0], split_edge_pairs[pair, 1]
            forward[first] += split[pair] * backward[second]
            forward[second] += split[pair] * backward[first]
            total += split[pair] * backward[first] * backward[second]
        outgoing_sum[node] = total
        for edge in range(edge_offsets[node], edge_offsets[node + 1]):
            other_events = max(total - forward[edge] * backward[edge], exit[node])
            source_cavity[edge] = incoming_sum[node] / (
                false_positive[node] + incoming_sum[node] * other_events
            )
            forward[edge] *= source_cavity[edge]
            incoming_sum[target[edge]] += forward[edge]
    # Recompute the sums: messages span 20 orders of magnitude, so the subtractions lose precision.
    for k in range(node_count):
        incoming_sum[k] = enter[k]
    for edge in range(len(move)):
        incoming_sum[target[edge]] += forward[edge]
