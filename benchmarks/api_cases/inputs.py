"""Cached, simulated inputs. `size` is the amount of data relative to a typical movie."""

from functools import cache
from typing import NamedTuple

import numpy as np

import flowgraph as fg
from flowgraph.simulate import cell_movie, dividing_cells, filament_movie

SIZES = {"small": 0.02, "typical": 1, "10x": 10}
SEED = 77  # held out: no weight or setting was tuned on it
TYPICAL_DETECTION_COUNT = 15_000
TYPICAL_CELL_FRAME_COUNT = 40
TYPICAL_FILAMENT_FRAME_COUNT = 50
OBJECT_SPACING_PIXELS = 50


class PointSimulationSize(NamedTuple):
    """The first three arguments of `dividing_cells` and `particles`."""

    object_count: int
    frame_count: int
    shape: tuple[int, int]


def compute_simulation_size(size):
    """Scale the number of detections by `size`, at a constant density."""
    frame_count = 10 if size < 1 else 50
    object_count = round(TYPICAL_DETECTION_COUNT * size / frame_count)
    side = round(OBJECT_SPACING_PIXELS * object_count**0.5)
    return PointSimulationSize(object_count, frame_count, (side, side))


@cache
def get_detections(size):
    """Return a `Scene` of dividing cells: points and their ground-truth links."""
    return dividing_cells(*compute_simulation_size(size), division_rate=0.003, seed=SEED)


@cache
def get_tracks(size):
    return fg.track_points(get_detections(size).points)


@cache
def get_cell_movie(size):
    """Return a `CellMovie`. Above size 1, the typical movie repeats forward and backward."""
    if size < 1:
        return cell_movie(5, (128, 128), cells=5, division_rate=0.1, seed=SEED)
    if size == 1:
        return cell_movie(TYPICAL_CELL_FRAME_COUNT, (512, 512), seed=SEED)
    movie, frames = get_cell_movie(1), np.arange(TYPICAL_CELL_FRAME_COUNT)
    frames = np.pad(frames, (0, (size - 1) * len(frames)), mode="reflect")
    return movie._replace(images=movie.images[frames], masks=movie.masks[frames])


@cache
def get_filament_movie(size):
    return filament_movie(max(round(TYPICAL_FILAMENT_FRAME_COUNT * size), 5), seed=SEED)
