"""Simulate movies of cells that move, touch, divide, enter and leave, with their ground truth."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
import pandas as pd

from flowgraph.simulate.camera import convert_to_counts
from flowgraph.simulate.cell_appearance import PHASE_CONTRAST, Look
from flowgraph.simulate.cell_dynamics import CellStates, apply_repulsion, simulate_cell_motion
from flowgraph.simulate.cell_morphology import simulate_morphology
from flowgraph.simulate.cell_rendering import CellRenderer
from flowgraph.simulate.cell_shapes import ShapeRaster, rasterize_shapes
from flowgraph.simulate.detections import sample_detections

MARGIN_DIAMETERS = 3  # the populated band around the field of view, from which cells can enter
INITIAL_REPULSION_STEPS = 8  # each step halves the overlaps between the initial positions


class CellMovie(NamedTuple):
    """A simulated movie of cells and its ground truth.

    Attributes
    ----------
    images : (T, Y, X) uint16 array
    masks : (T, Y, X) uint16 array
        Label images, with 0 for the background. Labels are not consistent between frames.
    points : DataFrame
        Columns `frame`, `y` and `x`, for every cell whose centre is in the field of view.
    links : DataFrame
        Columns `source` and `target`, with row indices into `points`.
    """

    images: np.ndarray
    masks: np.ndarray
    points: pd.DataFrame
    links: pd.DataFrame


class CellFrame(NamedTuple):
    """One rendered frame. `raster.shape_index` indexes the cells of `states`."""

    image: np.ndarray  # (Y, X) float, in units of the contrast of a typical cell
    raster: ShapeRaster
    states: CellStates


def cell_movie(
    frames: int = 122,
    shape: tuple[int, int] = (515, 650),
    cells: int = 60,
    *,
    diameter: float = 20.0,
    step: float = 2.5,
    division_rate: float = 0.005,
    look: Look = PHASE_CONTRAST,
    seed: int = 0,
) -> CellMovie:
    """Simulate a 2D microscopy movie of dividing cells.

    Parameters
    ----------
    frames : int
        The number of frames.
    shape : (int, int)
        The height and width of the images, in pixels.
    cells : int
        The expected initial number of cells in the field of view.
    diameter : float
        The diameter of a typical cell, in pixels.
    step : float
        The standard deviation of the displacement per frame along each axis, in pixels.
    division_rate : float
        The probability, per cell and frame, that it divides, once it is 8 frames old. The defaults
        give about 42 divisions.
    look : Look
        The appearance: `PHASE_CONTRAST`, `FLUORESCENCE`, `random_look(rng)` or a custom `Look`.
    seed : int
        The seed of the random number generator.

    Returns
    -------
    CellMovie
        `images` and `masks`, and the ground truth as `points` and `links`.

    Examples
    --------
    >>> import flowgraph as fg
    >>> movie = fg.simulate.cell_movie(frames=3, shape=(96, 128), cells=5)
    >>> movie.images.shape, movie.images.dtype.name
    ((3, 96, 128), 'uint16')
    """
    rng = np.random.default_rng(seed)
    images, masks = np.empty((2, frames, *shape), np.uint16)
    trajectory = []
    rendered = generate_cell_frames(shape, cells, diameter, step, division_rate, look, rng)
    for frame, (image, raster, states) in enumerate(islice(rendered, frames)):
        images[frame] = convert_to_counts(image)
        masks[frame] = np.where(raster.radius < 1, raster.shape_index + 1, 0)
        trajectory.append((states.position, states.predecessor))
    truth = sample_detections(trajectory, shape, rng)
    return CellMovie(images, masks, truth.points, truth.links)


def generate_cell_frames(
    shape: tuple[int, int],
    cell_count: int,
    diameter: float,
    step_std: float,
    division_rate: float,
    look: Look,
    rng: np.random.Generator,
    burn_in_frames: int = 0,
) -> Iterator[CellFrame]:
    """Yield rendered frames indefinitely, after simulating `burn_in_frames` without rendering."""
    contact_distance = look.contact * diameter
    motion = simulate_cell_motion(
        _sample_clustered_positions(shape, cell_count, diameter, contact_distance, rng),
        rng,
        step_std=step_std,
        contact_distance=contact_distance,
        daughter_distance=look.parting * diameter,
        division_rate=division_rate,
    )
    renderer = CellRenderer(look, shape, diameter, rng)
    cells = simulate_morphology(motion, look, diameter, rng)
    for states, morphology in islice(cells, burn_in_frames, None):
        raster = rasterize_shapes(morphology.shapes, shape)
        yield CellFrame(renderer.render_frame(raster, morphology), raster, states)


def _sample_clustered_positions(
    shape: tuple[int, int],
    cell_count: int,
    diameter: float,
    contact_distance: float,
    rng: np.random.Generator,
) -> np.ndarray:
    """Return (N, 2) positions in Gaussian clusters, about `cell_count` of them within `shape`."""
    margin = MARGIN_DIAMETERS * diameter
    low, high = -margin, np.add(shape, margin)
    total_count = round(cell_count * np.prod((high - low) / shape))
    cluster_count = max(round(total_count * rng.uniform(0.25, 1) ** 2), 1)
    cluster_centers = rng.uniform(low, high, (cluster_count, 2))
    position = rng.choice(cluster_centers, total_count)
    cluster_std = diameter * np.sqrt(total_count / cluster_count) / 3
    position += rng.normal(0, cluster_std, position.shape)
    for _ in range(INITIAL_REPULSION_STEPS):
        position = apply_repulsion(position, contact_distance)
    return position
