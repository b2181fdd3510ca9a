"""The time-layered graph that every provider builds and every solver reads."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from flowgraph._utils.threads import run_concurrently
from flowgraph._utils.validation import copy_read_only, raise_if_invalid, validate_integers
from flowgraph.graph.validation import (
    copy_arcs,
    copy_node_sets,
    copy_potentials,
    validate_arc_shape,
    validate_nodes,
    validate_optional_arcs,
)
from flowgraph.graph.variable_types import ARC_TYPES, MERGE, SPLIT, VARIABLE_TYPES

if TYPE_CHECKING:
    import networkx as nx

# For each arc type: the [tail, head] columns of its links, such as [[0, 1], [0, 2]] for "split".
LINK_COLUMNS = {name: arc_type.link_columns for name, arc_type in ARC_TYPES.items()}


@dataclass(frozen=True, init=False, eq=False, repr=False)
class FlowGraph:
    """A tracking problem: candidate object positions (nodes), and the arcs that can join them.

    A potential is an objective coefficient, usually a log-odds. The solver maximises the sum of
    the selected potentials, and -inf forbids a node or arc. A scalar potential is broadcast. The
    graph is immutable, and has a read-only copy of each argument as an attribute of the same name.

    Parameters
    ----------
    frame : (N,) array_like of int
        The frame number of each node.
    potential : (N,) array_like or float
        The potential of occupying each node.
    moves : (M, 2) array_like of int
        Pairs of nodes, with the second in any later frame.
    move_potential : (M,) array_like or float
        The potential of each move.
    enter, exit : (N,) array_like or float
        The potentials of starting and of ending a track at each node. These are the source arcs in
        the first frame, the sink arcs in the last frame, and the boundary arcs elsewhere.
    spawn : (N,) array_like or float, optional
        The potentials of the arcs from the splitting node: a second source, which starts a track
        without identifying its mother. Forbidden by default.
    splits : (S, 3) array_like of int, optional
        A mother and two distinct daughters in any later frames.
    split_potential : (S,) array_like or float, optional
        The potential of each split. It replaces those of the two moves, which need not exist.
    merges : (G, 3) array_like of int, optional
        Two distinct parents and their child in a later frame.
    merge_potential : (G,) array_like or float, optional
        The potential of each merge.
    conflicts : iterable of iterables of int, optional
        Sets of nodes, of which at most one per set may be occupied. They are stored as the rows of
        an array, padded with -1.
    required : array_like of int, optional
        Nodes that must be occupied.

    Raises
    ------
    ValueError
        If an argument is invalid. The message names it and its first invalid entry.

    Examples
    --------
    >>> import flowgraph as fg
    >>> graph = fg.FlowGraph(
    ...     frame=[0, 1, 1],
    ...     potential=[3, 3, -3],
    ...     moves=[[0, 1], [0, 2]],
    ...     move_potential=-1,
    ...     enter=-2,
    ...     exit=0,
    ... )
    >>> graph
    <FlowGraph: 3 nodes, 2 moves, 0 splits>
    >>> fg.solve(graph).links.tolist()
    [[0, 1]]
    """

    frame: np.ndarray
    potential: np.ndarray
    moves: np.ndarray
    move_potential: np.ndarray
    enter: np.ndarray
    exit: np.ndarray
    spawn: np.ndarray
    splits: np.ndarray
    split_potential: np.ndarray
    merges: np.ndarray
    merge_potential: np.ndarray
    conflicts: np.ndarray
    required: np.ndarray

    def __init__(
        self,
        frame: ArrayLike,
        potential: ArrayLike,
        moves: ArrayLike,
        move_potential: ArrayLike,
        enter: ArrayLike,
        exit: ArrayLike,
        spawn: ArrayLike | None = None,
        splits: ArrayLike | None = None,
        split_potential: ArrayLike | None = None,
        merges: ArrayLike | None = None,
        merge_potential: ArrayLike | None = None,
        conflicts: Iterable[Iterable[int]] = (),
        required: ArrayLike = (),
    ) -> None:
        frame = copy_read_only(validate_integers("frame", frame), np.int64)
        if frame.ndim != 1:
            raise ValueError(f"frame must have shape (N,), one per node, not {frame.shape}")
        splits, split_potential = validate_optional_arcs(SPLIT, splits, split_potential)
        merges, merge_potential = validate_optional_arcs(MERGE, merges, merge_potential)
        arrays = _copy_variable_arrays(
            frame,
            potential=potential,
            enter=enter,
            spawn=-np.inf if spawn is None else spawn,
            exit=exit,
            moves=moves,
            move_potential=move_potential,
            splits=splits,
            split_potential=split_potential,
            merges=merges,
            merge_potential=merge_potential,
        )
        splits, merges = arrays["splits"], arrays["merges"]
        raise_if_invalid(
            "splits", splits, splits[:, 1] == splits[:, 2], "its daughters must be distinct"
        )
        raise_if_invalid(
            "merges", merges, merges[:, 0] == merges[:, 1], "its parents must be distinct"
        )
        required = np.unique(validate_nodes("required", required, len(frame)))
        vars(self).update(
            arrays,
            frame=frame,
            required=copy_read_only(required, np.int32),
            conflicts=copy_node_sets("conflicts", conflicts, len(frame)),
        )

    def get_arcs(self, arc_type: str) -> tuple[np.ndarray, np.ndarray]:
        """Return the arrays of one arc type.

        Parameters
        ----------
        arc_type : {"move", "split", "merge"}

        Returns
        -------
        nodes : (K, 2) or (K, 3) ndarray of int
        potentials : (K,) ndarray
        """
        return ARC_TYPES[arc_type].get_nodes(self), ARC_TYPES[arc_type].get_potentials(self)

    def count_conflict_members(self, nodes: np.ndarray) -> np.ndarray:
        """Count the members of each conflict set that are in `nodes`.

        Parameters
        ----------
        nodes : ndarray of int

        Returns
        -------
        (len(conflicts),) ndarray of int
        """
        is_listed = np.zeros(len(self.frame) + 1, bool)  # the padding, -1, indexes the last entry
        is_listed[nodes] = True
        return is_listed[self.conflicts].sum(axis=1)

    def to_networkx(self) -> "nx.DiGraph":
        """Convert to a networkx graph, without the forbidden arcs.

        Returns
        -------
        networkx.DiGraph
            Nodes have the attributes `frame` and `potential`, and edges have `potential`. The
            terminals are "source", "sink" and "spawn". Split `k` is a junction node `("split", k)`
            between its mother and daughters, with its potential on the mother's edge. Merge `k` is
            `("merge", k)`, with its potential on the child's edge. Of parallel moves, the one with
            the highest potential is kept. `conflicts` and `required` are graph attributes.
        """
        from flowgraph.graph.export import convert_graph_to_networkx  # networkx is slow to import

        return convert_graph_to_networkx(self)

    def __reduce__(self) -> tuple[type, tuple]:
        # Copies and pickles go through the constructor, because copied arrays would be writable.
        return FlowGraph, tuple(getattr(self, field.name) for field in fields(self))

    def __repr__(self) -> str:
        counts = {"nodes": len(self.frame), "moves": len(self.moves), "splits": len(self.splits)}
        for name in "merges", "conflicts", "required":
            if count := len(getattr(self, name)):
                counts[name] = count
        return f"<FlowGraph: {', '.join(f'{count:,} {name}' for name, count in counts.items())}>"


def _copy_variable_arrays(frame: np.ndarray, **arguments: ArrayLike) -> dict[str, np.ndarray]:
    """Return validated copies of the arcs and potentials of all variable types, by field name."""
    arcs = {
        arc_type: validate_arc_shape(arc_type, arguments[arc_type.field])
        for arc_type in ARC_TYPES.values()
    }

    def copy_all_arcs() -> dict[str, np.ndarray]:
        return {arc_type.field: copy_arcs(arc_type, arcs[arc_type], frame) for arc_type in arcs}

    def copy_all_potentials() -> dict[str, np.ndarray]:
        copies = {}
        for variable_type in VARIABLE_TYPES:
            if name := variable_type.potential_field:
                is_arc = variable_type in arcs
                count = len(arcs[variable_type]) if is_arc else len(frame)
                element_name = variable_type.name if is_arc else "node"
                copies[name] = copy_potentials(name, arguments[name], count, element_name)
        return copies

    arc_count = sum(map(len, arcs.values()))
    arc_copies, potential_copies = run_concurrently(arc_count, copy_all_arcs, copy_all_potentials)
    return arc_copies | potential_copies
