"""Test graphs: seeded random ones, and small ones with known optima."""

import numpy as np

import flowgraph as fg


def replace_fields(graph, **changes):
    """Return a copy of `graph` with the given constructor arguments replaced."""
    return fg.FlowGraph(**vars(graph) | changes)


def remove_splits(graph):
    return replace_fields(graph, splits=None, split_potential=None)


def build_random_graph(seed, frames=4, width=3, splits=True):
    """Build a graph with up to `width` nodes per frame, numbered in random order.

    Depending on `seed`, it has tied potentials, gaps, parallel moves, and forbidden nodes and arcs.
    """
    rng = np.random.default_rng(seed)
    frame = rng.permutation(np.repeat(np.arange(frames), rng.integers(0, width + 1, frames)))
    node_count = len(frame)
    has_ties = rng.random() < 0.5

    def draw_potentials(count, mean, forbidden_fraction):
        values = rng.normal(mean, 2, count)
        values = np.round(values) if has_ties else values
        return np.where(rng.random(count) < forbidden_fraction, -np.inf, values)

    frame_difference = frame[None, :] - frame[:, None]
    is_linkable = (frame_difference > 0) & (frame_difference <= rng.integers(1, 4))
    moves = np.argwhere(is_linkable)
    if len(moves):
        moves = moves[rng.integers(0, len(moves), min(len(moves), 3 * node_count))]
    is_distinct = ~np.eye(node_count, dtype=bool)
    triples = np.argwhere(is_linkable[:, :, None] & is_linkable[:, None, :] & is_distinct)
    triples = rng.permutation(triples)[: rng.integers(1, 4) * node_count * splits]
    return fg.FlowGraph(
        frame=frame,
        potential=draw_potentials(node_count, rng.choice([0, 2]), 0.05),
        moves=moves,
        move_potential=(
            draw_potentials(len(moves), rng.choice([-1, 1]), 0.05) if rng.random() < 0.9 else 0
        ),
        enter=draw_potentials(node_count, -2, rng.choice([0, 0.5])),
        exit=draw_potentials(node_count, -1, rng.choice([0, 0.3])),
        spawn=draw_potentials(node_count, -1, 0.7) if rng.random() < 0.3 else None,
        splits=triples,
        split_potential=draw_potentials(len(triples), rng.choice([0, 3]), 0.05),
    )


def add_merges_and_constraints(graph, seed, required=2):
    """Add random merges, conflict sets, and up to `required` required nodes."""
    rng = np.random.default_rng(seed)
    frame, node_count = graph.frame, len(graph.frame)
    frame_difference = frame[None, :] - frame[:, None]
    is_linkable = (frame_difference > 0) & (frame_difference <= 2)
    is_distinct = ~np.eye(node_count, dtype=bool)[..., None]
    triples = np.argwhere(is_linkable[:, None, :] & is_linkable[None, :, :] & is_distinct)
    merges = rng.permutation(triples)[: rng.integers(0, 2) * node_count]
    conflict_frames = rng.permutation(frame.copy())[: node_count // 2]
    neighborhoods = (np.flatnonzero(np.abs(frame - center) <= 1) for center in conflict_frames)
    decimals = 9 if seed % 2 else 0  # even seeds have ties
    return replace_fields(
        graph,
        merges=merges,
        merge_potential=rng.normal(1, 2, len(merges)).round(decimals),
        conflicts=[rng.permutation(nodes)[: rng.integers(0, 5)] for nodes in neighborhoods],
        required=rng.permutation(node_count)[: rng.integers(0, required + 1)],
    )


def build_odd_cycle_graph():
    """Build three splits that pairwise share a daughter. The LP relaxation selects half of each."""
    return fg.FlowGraph(
        frame=[0, 0, 0, 1, 1, 1],
        potential=0,
        moves=[],
        move_potential=[],
        enter=[0, 0, 0, -np.inf, -np.inf, -np.inf],
        exit=0,
        splits=[[0, 3, 4], [1, 4, 5], [2, 3, 5]],
        split_potential=[2.0, 2.1, 2.2],
    )


def build_division_graph():
    """Build 0 -> 1, which divides into 2 and 3. The optimum is 6, or 3 without the split."""
    return fg.FlowGraph(
        frame=[0, 1, 2, 2],
        potential=[1, 1, 1, 1],
        moves=[[0, 1], [1, 2], [1, 3]],
        move_potential=[0, 0, -1],
        enter=[0, -np.inf, -np.inf, -np.inf],
        exit=[-np.inf, -np.inf, 0, 0],
        splits=[[1, 2, 3]],
        split_potential=[2],
    )


def build_set_packing_graph(mothers_per_frame, frame_count=2, seed=0):
    """Build overlapping splits with nearly equal positive potentials, which is hard for HiGHS."""
    rng = np.random.default_rng(seed)
    nodes_per_frame, splits_per_mother = 2 * mothers_per_frame, 12
    mothers = np.repeat(np.arange(mothers_per_frame * (frame_count - 1)), splits_per_mother)
    mother_frames, mother_offsets = np.divmod(mothers, mothers_per_frame)
    first_offsets = rng.integers(0, nodes_per_frame, len(mothers))
    second_offsets = first_offsets + rng.integers(1, nodes_per_frame, len(mothers))
    offsets = np.column_stack([mother_offsets, first_offsets, second_offsets % nodes_per_frame])
    splits = (mother_frames[:, None] + [0, 1, 1]) * nodes_per_frame + offsets
    return fg.FlowGraph(
        frame=np.repeat(np.arange(frame_count), nodes_per_frame),
        potential=0,
        moves=splits[:, :2],
        move_potential=1,
        enter=0,
        exit=0,
        splits=splits,
        split_potential=rng.uniform(3, 3.1, len(splits)),
    )
