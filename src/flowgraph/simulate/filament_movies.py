"""Simulate fluorescence movies of filaments, such as mitochondria, with their true tips."""

from itertools import islice
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.interpolate import CubicSpline

from flowgraph.simulate.camera import convert_to_counts
from flowgraph.simulate.detections import sample_detections
from flowgraph.simulate.filament_dynamics import CONTROL_POINT_COUNT, simulate_filament_motion
from flowgraph.simulate.filament_rendering import render_filaments
from flowgraph.simulate.filament_scenes import PAPER_SCENE, FilamentScene

CENTERLINE_SAMPLE_COUNT = 256  # per filament: several per pixel at typical lengths


class FilamentMovie(NamedTuple):
    """A simulated movie of filaments and its ground truth.

    Attributes
    ----------
    images : (T, Y, X) uint16 array
    points : DataFrame
        Columns `frame`, `y` and `x`, for every tip in the field of view.
    links : DataFrame
        Columns `source` and `target`, with row indices into `points`.
    centrelines : (T, filaments, 256, 2) float array
        The y and x of points along each filament, in pixels.
    """

    images: np.ndarray
    points: pd.DataFrame
    links: pd.DataFrame
    centrelines: np.ndarray


def filament_movie(
    frames: int = 101, scene: FilamentScene = PAPER_SCENE, *, speed: float = 1.0, seed: int = 0
) -> FilamentMovie:
    """Simulate a 2D fluorescence movie of filaments, modelled as moving cubic splines.

    This implements section 2.5 of the tip-tracking paper (see docs/tips.md).

    Parameters
    ----------
    frames : int
        The number of frames.
    scene : FilamentScene
        `PAPER_SCENE`, `HARD_SCENE`, `random_scene(rng)` or a custom `FilamentScene`.
    speed : float
        A factor on all motion, for example to model a treatment that reduces motility.
    seed : int
        The seed of the random number generator.

    Returns
    -------
    FilamentMovie
        `images`, the ground truth of the tips as `points` and `links`, and `centrelines`.

    Examples
    --------
    >>> import flowgraph as fg
    >>> movie = fg.simulate.filament_movie(frames=3)
    >>> movie.images.shape, movie.centrelines.shape
    ((3, 192, 192), (3, 10, 256, 2))
    """
    rng = np.random.default_rng(seed)
    is_ring = rng.random(scene.filaments) < scene.rings
    is_branch = ~is_ring & (rng.random(scene.filaments) < scene.branches)
    is_branch[:1] = False  # at least one filament must be available as the parent of a branch
    motion = simulate_filament_motion(scene, is_ring, is_branch, speed, rng)
    spline = CubicSpline(range(CONTROL_POINT_COUNT), list(islice(motion, frames)), axis=2)
    curves = spline(np.linspace(0, CONTROL_POINT_COUNT - 1, CENTERLINE_SAMPLE_COUNT))
    images = np.array([convert_to_counts(image) for image in render_filaments(curves, scene, rng)])

    centrelines = curves[..., 1:]  # without z
    is_free_end = np.column_stack([~is_ring & ~is_branch, ~is_ring])  # (filaments, first and last)
    tips = centrelines[:, :, [0, -1]][:, is_free_end]
    predecessor = np.arange(tips.shape[1])
    truth = sample_detections(((position, predecessor) for position in tips), scene.shape, rng)
    return FilamentMovie(images, truth.points, truth.links, centrelines)
