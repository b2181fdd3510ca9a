"""Simulate the motion of cells: a persistent random walk with repulsion and division."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from flowgraph.simulate.detections import Scene, sample_detections

VELOCITY_AUTOCORRELATION = 0.5  # between consecutive frames
MIN_DIVISION_AGE_FRAMES = 8  # keeps the mitoses of a mother and her daughters distinct
MIN_DIVISION_RATE = 1e-12  # replaces a rate of 0, for which the geometric distribution is undefined


class CellStates(NamedTuple):
    """The N cells of one frame."""

    position: np.ndarray  # (N, D)
    predecessor: np.ndarray  # the index of the cell, or of its mother, in the previous frame
    age: np.ndarray  # in frames; 0 in the first frame after a division
    frames_to_division: np.ndarray  # 0 in the last frame before a division
    division_axis: np.ndarray  # (N, D) unit vectors: a young cell's last division, else its next


def dividing_cells(
    cells: int = 40,
    frames: int = 50,
    shape: Sequence[float] = (512, 512),
    *,
    step: float = 2.0,
    diameter: float = 14.0,
    division_rate: float = 0.015,
    missed: float = 0.02,
    false: float = 0.02,
    seed: int = 0,
) -> Scene:
    """Simulate detections of cells that move, repel each other and divide.

    Parameters
    ----------
    cells : int
        The initial number of cells.
    frames : int
        The number of frames.
    shape : sequence of float
        The size of the field of view along (z), y and x, in pixels.
    step : float
        The standard deviation of the displacement per frame along each axis, in pixels.
    diameter : float
        The range of the repulsion and the initial distance between daughters, in pixels.
    division_rate : float
        The probability, per cell and frame, that it divides, once it is 8 frames old.
    missed : float
        The probability, per cell and frame, that it is not detected.
    false : float
        The expected number of false positives per cell and frame, at most 1.
    seed : int
        The seed of the random number generator.

    Returns
    -------
    Scene
        The detections as `points`, and the ground truth as `links`.

    Examples
    --------
    >>> import flowgraph as fg
    >>> points, links = fg.simulate.dividing_cells(cells=10, frames=20)
    >>> points.columns.tolist(), links.columns.tolist()
    (['frame', 'y', 'x'], ['source', 'target'])
    """
    rng = np.random.default_rng(seed)
    initial_position = rng.uniform(0, shape, (cells, len(shape)))
    motion = simulate_cell_motion(
        initial_position,
        rng,
        step_std=step,
        contact_distance=diameter,
        daughter_distance=diameter,
        division_rate=division_rate,
    )
    states = ((state.position, state.predecessor) for state in islice(motion, frames))
    return sample_detections(states, shape, rng, missed, false)


def simulate_cell_motion(
    position: np.ndarray,
    rng: np.random.Generator,
    *,
    step_std: float,
    contact_distance: float,
    daughter_distance: float,
    division_rate: float,
) -> Iterator[CellStates]:
    """Yield the cells of each frame indefinitely, starting from the (N, D) `position`.

    Cells repel each other within `contact_distance`. Daughters start `daughter_distance` apart.
    """
    initial_count, ndim = position.shape

    def sample_waiting_times(count: int) -> np.ndarray:
        return rng.geometric(max(division_rate, MIN_DIVISION_RATE), count) - 1

    def sample_unit_vectors(count: int) -> np.ndarray:
        vectors = rng.normal(size=(count, ndim))
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    velocity = rng.normal(0, step_std, position.shape)
    predecessor = np.arange(initial_count)
    age = np.full(initial_count, MIN_DIVISION_AGE_FRAMES)
    frames_to_division = sample_waiting_times(initial_count)
    division_axis = sample_unit_vectors(initial_count)
    innovation_std = step_std * np.sqrt(1 - VELOCITY_AUTOCORRELATION**2)
    while True:
        yield CellStates(position, predecessor, age, frames_to_division, division_axis)

        continuing = np.flatnonzero(frames_to_division > 0)
        mothers = np.flatnonzero(frames_to_division == 0)
        predecessor = np.r_[continuing, mothers, mothers]
        count = len(predecessor)
        # The direction along the division axis in which each daughter is displaced.
        daughter_sign = np.repeat([0, 1, -1], [len(continuing), len(mothers), len(mothers)])
        is_daughter = daughter_sign != 0

        age = np.where(is_daughter, 0, age[predecessor] + 1)
        frames_to_division = np.where(
            is_daughter,
            MIN_DIVISION_AGE_FRAMES + sample_waiting_times(count),
            frames_to_division[predecessor] - 1,
        )
        # The axis is resampled between two mitoses, while it does not affect the cell's shape.
        has_new_axis = age == MIN_DIVISION_AGE_FRAMES // 2
        division_axis = np.where(
            has_new_axis[:, None], sample_unit_vectors(count), division_axis[predecessor]
        )
        innovation = rng.normal(0, innovation_std, (count, ndim))
        velocity = VELOCITY_AUTOCORRELATION * velocity[predecessor] + innovation
        daughter_offset = division_axis * (daughter_sign * daughter_distance / 2)[:, None]
        position = position[predecessor] + velocity + daughter_offset
        position = apply_repulsion(position, contact_distance)


def apply_repulsion(position: np.ndarray, contact_distance: float) -> np.ndarray:
    """Return positions in which each pair within `contact_distance` has half its overlap."""
    first, second = KDTree(position).query_pairs(contact_distance, output_type="ndarray").T
    offset = position[first] - position[second]
    distance = np.linalg.norm(offset, axis=1, keepdims=True)
    displacement = offset * (contact_distance / distance - 1) / 4
    new_position = position.copy()
    np.add.at(new_position, np.r_[first, second], np.r_[displacement, -displacement])
    return new_position
