"""The occupancy grid: a graph with a node for every grid cell of every frame."""

import numpy as np
from numpy.typing import ArrayLike

from flowgraph._utils.validation import (
    raise_if_invalid,
    validate_integers,
    validate_numbers,
    validate_potentials,
)
from flowgraph.graph.flow_graph import FlowGraph


def grid_graph(
    potential: ArrayLike,
    *,
    neighbourhood: int | ArrayLike = 1,
    step_potential: ArrayLike = 0.0,
    border: float = 0.0,
    interior: float = -np.inf,
    spawn: ArrayLike | None = None,
) -> FlowGraph:
    """Build the graph of a T(Z)YX array of occupancy potentials.

    Entering in the first frame and exiting in the last frame have potential 0.

    Parameters
    ----------
    potential : (T, Y, X) or (T, Z, Y, X) array_like
        The potential of occupying each grid cell.
    neighbourhood : int, (ndim,) or (K, ndim) array_like of int
        The maximum displacement per frame, in grid cells, for all spatial axes or for each one; or
        the K allowed offsets. A radius of 1 gives 9 offsets in 2D and 27 in 3D.
    step_potential : float or (K,) array_like
        The potential of each offset. The offsets of a radius are in C order, as from (-1, -1) to
        (1, 1).
    border, interior : float
        The potential of entering or exiting in any other frame, at a grid cell on the border and
        in the interior.
    spawn : float or array_like with the shape of `potential`, optional
        The potential of starting a daughter's track at each grid cell, without a link to its
        mother (see `FlowGraph`). Spawns are forbidden by default, and always in the first and last
        frames.

    Returns
    -------
    FlowGraph
        Its nodes are in C order: `np.unravel_index(node, potential.shape)` is (t, (z), y, x).

    Examples
    --------
    >>> import numpy as np
    >>> import flowgraph as fg
    >>> potential = np.full((2, 3, 3), -1.0)
    >>> potential[0, 1, 1] = potential[1, 1, 2] = 5
    >>> solution = fg.solve(fg.grid_graph(potential, border=-9))
    >>> np.transpose(np.unravel_index(solution.nodes, potential.shape)).tolist()
    [[0, 1, 1], [1, 1, 2]]
    """
    shape = validate_numbers("potential", potential).shape
    if len(shape) not in (3, 4):
        raise ValueError(f"potential must have axes TYX or TZYX, not shape {shape}")
    frame_count, frame_shape = shape[0], shape[1:]
    potential = validate_potentials("potential", potential, shape, "grid cell")
    offsets = _convert_to_offsets(neighbourhood, len(frame_shape))
    step_potential = validate_potentials(
        "step_potential", step_potential, (len(offsets),), "offset"
    )

    enter = np.full(shape, validate_potentials("border", border, (), "grid"))
    # An axis of length 1 has no border.
    interior_slices = (slice(1, -1) if size > 1 else slice(None) for size in frame_shape)
    enter[:, *interior_slices] = validate_potentials("interior", interior, (), "grid")
    exit = enter.copy()
    enter[:1] = exit[-1:] = 0
    if spawn is not None:
        spawn = validate_potentials("spawn", spawn, shape, "grid cell").copy()
        spawn[:1] = spawn[-1:] = -np.inf
        spawn = spawn.ravel()

    nodes_per_frame = int(np.prod(frame_shape))
    first_frame_moves, offset_indices = _build_first_frame_moves(frame_shape, offsets)
    frame_starts = nodes_per_frame * np.arange(max(frame_count - 1, 0))
    return FlowGraph(
        frame=np.repeat(np.arange(frame_count), nodes_per_frame),
        potential=potential.ravel(),
        moves=(frame_starts[:, None] + first_frame_moves.ravel()).reshape(-1, 2),
        move_potential=np.tile(step_potential[offset_indices], len(frame_starts)),
        enter=enter.ravel(),
        exit=exit.ravel(),
        spawn=spawn,
    )


def build_box_offsets(radius: int | np.ndarray, ndim: int) -> np.ndarray:
    """Return the (K, ndim) offsets of at most `radius` along each axis, in C order."""
    return np.argwhere(np.ones(np.broadcast_to(2 * radius + 1, ndim), bool)) - radius


def _convert_to_offsets(neighbourhood: int | ArrayLike, ndim: int) -> np.ndarray:
    values = validate_integers("neighbourhood", neighbourhood).astype(np.int64)
    if values.shape in ((), (ndim,)):
        raise_if_invalid("neighbourhood", values, values < 0, "a radius must not be negative")
        return build_box_offsets(values, ndim)
    if values.ndim != 2 or values.shape[1] != ndim:
        raise ValueError(f"neighbourhood must have shape (K, {ndim}), not {values.shape}")
    return values


def _build_first_frame_moves(
    frame_shape: tuple[int, ...], offsets: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the in-bounds moves from frame 0 to frame 1, and the index of each one's offset."""
    positions = np.argwhere(np.ones(frame_shape, bool))
    targets = positions[:, None] + offsets
    is_in_bounds = ((targets >= 0) & (targets < frame_shape)).all(axis=2)
    tails, offset_indices = np.nonzero(is_in_bounds)
    target_indices = np.ravel_multi_index(tuple(targets[tails, offset_indices].T), frame_shape)
    return np.column_stack([tails, len(positions) + target_indices]), offset_indices
