"""Validate and copy the arguments of a `FlowGraph`."""

from collections.abc import Iterable
from itertools import zip_longest

import numpy as np
from numpy.typing import ArrayLike

from flowgraph._utils.jit import compile_kernel
from flowgraph._utils.validation import (
    copy_read_only,
    raise_if_invalid,
    validate_integers,
    validate_potentials,
)
from flowgraph.graph.variable_types import VariableType

UNKNOWN_NODE_MESSAGE = "unknown node; there are {node_count}, numbered from 0"


def validate_optional_arcs(
    arc_type: VariableType, arcs: ArrayLike | None, potentials: ArrayLike | None
) -> tuple[ArrayLike, ArrayLike]:
    """Return `arcs` and `potentials`, or an empty list of arcs if both are None."""
    if arcs is None and potentials is None:
        return [], 0
    if arcs is None or potentials is None:
        raise ValueError(f"{arc_type.field} and {arc_type.potential_field} must be given together")
    return arcs, potentials


def copy_potentials(name: str, potentials: ArrayLike, count: int, element_name: str) -> np.ndarray:
    """Return a validated, read-only copy of shape (count,). A scalar is broadcast."""
    return copy_read_only(validate_potentials(name, potentials, (count,), element_name), float)


def validate_nodes(name: str, values: ArrayLike, node_count: int, min_index: int = 0) -> np.ndarray:
    """Return `values` as integers in the range [min_index, node_count)."""
    nodes = validate_integers(name, values)
    is_unknown = (nodes < min_index) | (nodes >= node_count)
    raise_if_invalid(name, nodes, is_unknown, UNKNOWN_NODE_MESSAGE.format(node_count=node_count))
    return nodes


def copy_node_sets(name: str, sets: Iterable[Iterable[int]], node_count: int) -> np.ndarray:
    """Return `sets` as the rows of a validated, read-only array, padded with -1."""
    try:
        if isinstance(sets, np.ndarray):
            padded = np.asarray(sets)
        else:
            padded = np.transpose([*zip_longest(*sets, fillvalue=-1)])
    except TypeError:
        raise ValueError(
            f"{name} must be a list of sets of nodes, such as [[0, 1], [1, 2, 5]]"
        ) from None
    if not padded.size:
        return copy_read_only(np.empty((0, 0)), np.int32)
    if padded.ndim != 2:
        raise ValueError(f"{name} must have a row for each set of nodes, not shape {padded.shape}")
    nodes = validate_nodes(name, padded, node_count, min_index=-1)
    sorted_nodes = np.sort(nodes, axis=1)
    is_duplicate = (sorted_nodes[:, 1:] == sorted_nodes[:, :-1]) & (sorted_nodes[:, 1:] >= 0)
    raise_if_invalid(name, nodes, is_duplicate.any(axis=1), "it contains a duplicate node")
    return copy_read_only(nodes, np.int32)


def validate_arc_shape(arc_type: VariableType, values: ArrayLike) -> np.ndarray:
    """Return `values` as an integer array with one row of nodes for each arc."""
    name, width = arc_type.field, len(arc_type.constraints)
    arcs = validate_integers(name, values)
    if arcs.shape == (0,):
        arcs = arcs.reshape(0, width)
    if arcs.ndim != 2 or arcs.shape[1] != width:
        raise ValueError(f"{name} must have shape (count, {width}), not {arcs.shape}")
    return arcs


def copy_arcs(arc_type: VariableType, arcs: np.ndarray, frame: np.ndarray) -> np.ndarray:
    """Return a read-only copy of `arcs`, which must join existing nodes, forward in time."""
    copy = np.empty(arcs.shape, np.int32)
    second_is_tail = arc_type.constraints[1] == "departure"
    index = _copy_until_invalid(arcs.astype(np.int64, copy=False), frame, copy, second_is_tail)
    if index < len(arcs):
        nodes = arcs[index]
        if 0 <= nodes.min() <= nodes.max() < len(frame):
            reason = f", in frames {frame[nodes].tolist()}: it must go forward in time"
        else:
            reason = f": {UNKNOWN_NODE_MESSAGE.format(node_count=len(frame))}"
        raise ValueError(f"{arc_type.field}[{index}] is {nodes.tolist()}{reason}")
    copy.flags.writeable = False
    return copy


@compile_kernel(nogil=True)
def _copy_until_invalid(
    arcs: np.ndarray, frame: np.ndarray, copy: np.ndarray, second_is_tail: bool
) -> int:
    """Copy `arcs` to `copy`. Return the index of the first invalid arc, or `len(arcs)`.

    One pass does both, because a large grid is limited by memory bandwidth. An arc has two or three
    nodes, so its first, second and last columns cover all of them.
    """
    for index in range(len(arcs)):
        # As an unsigned integer, a negative node fails the upper bound check.
        tail = np.uint64(arcs[index, 0])
        second = np.uint64(arcs[index, 1])
        head = np.uint64(arcs[index, -1])
        if max(tail, second, head) >= len(frame) or frame[head] <= frame[tail]:
            return index
        if frame[head] <= frame[second] if second_is_tail else frame[second] <= frame[tail]:
            return index
        copy[index, 0], copy[index, 1], copy[index, -1] = tail, second, head
    return len(arcs)
