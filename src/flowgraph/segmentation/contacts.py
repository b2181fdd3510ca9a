"""Measure where the masks of one frame touch or nearly touch."""

import math
from typing import NamedTuple

import numpy as np

from flowgraph._utils.jit import compile_kernel
from flowgraph.segmentation.run_length import Runs

# Both are in radii of the frame's typical mask.
MAX_GAP_RADII = 1.0  # masks that are farther apart have no contact
BOUNDARY_DECAY_RADII = 0.15  # a gap this wide reduces the shared boundary by a factor e


class Contacts(NamedTuple):
    """K pairs of masks that face each other along an axis. Lengths are in units of the spacing."""

    pairs: np.ndarray  # (K, 2) rows
    gap: np.ndarray  # (K,) the width of the background between the masks, at its narrowest
    boundary_size: np.ndarray  # (K,) the area of the shared boundary; in 2D, its length
    boundary_intensity: np.ndarray  # (K,) the image's mean on that boundary; 0 without an image

    @classmethod
    def empty(cls) -> Contacts:
        return cls(np.empty((0, 2), np.int64), *np.empty((3, 0)))

    def select_rows(self, rows: np.ndarray, row_count: int) -> Contacts:
        """Return the contacts among `rows`, which are renumbered from 0."""
        new_row = np.full(row_count, -1)
        new_row[rows] = np.arange(len(rows))
        renumbered = self._replace(pairs=new_row[self.pairs])
        keep_mask = (renumbered.pairs >= 0).all(axis=1)
        return Contacts(*(values[keep_mask] for values in renumbered))


def compute_radius(volume: np.ndarray | float, ndim: int) -> np.ndarray:
    """Return the radius of the disc (`ndim` 2) or ball (`ndim` 3) of each `volume`."""
    return np.power(volume / (np.pi if ndim == 2 else 4 * np.pi / 3), 1 / ndim)


def compute_weighted_median(values: np.ndarray, area: np.ndarray) -> float:
    """Return the median of the masks' `values` over foreground pixels, which ignores specks."""
    order = np.argsort(values)
    cumulative_area = np.cumsum(area[order])
    return float(values[order[np.searchsorted(cumulative_area, cumulative_area[-1] / 2)]])


def measure_contacts(
    runs: Runs,
    area: np.ndarray,
    shape: tuple[int, ...],
    spacing: np.ndarray,
    image: np.ndarray | None,
) -> Contacts:
    """Cast a ray along each axis from the boundary of each mask to the next mask within range."""
    if len(area) < 2:
        return Contacts.empty()
    radius = compute_radius(compute_weighted_median(area, area) * spacing.prod(), len(shape))
    max_gap_pixels = (MAX_GAP_RADII * radius / spacing).astype(np.int64)
    index_image = np.zeros(math.prod(shape), np.int32)
    rays = _cast_rays(
        runs.start, runs.stop, runs.label_index, index_image, np.array(shape), max_gap_pixels
    )
    origin, axis, step_count = rays.T
    stride = np.cumulative_prod(shape[:0:-1], include_initial=True)[::-1][axis]
    first, second = index_image[origin] - 1, index_image[origin + step_count * stride] - 1
    keys = np.minimum(first, second).astype(np.int64) * len(area) + np.maximum(first, second)
    keys, pair_index = np.unique(keys, return_inverse=True)

    ray_gap = (step_count - 1) * spacing[axis]
    gap = np.full(len(keys), np.inf)
    np.minimum.at(gap, pair_index, ray_gap)
    # Many segmenters separate touching masks by a line of one pixel.
    excess_gap = np.maximum(ray_gap - spacing.min(), 0)
    weight = spacing.prod() / spacing[axis] * np.exp(-excess_gap / (BOUNDARY_DECAY_RADII * radius))
    boundary_size = np.bincount(pair_index, weight, len(keys))
    intensity = np.zeros(len(keys))
    if image is not None:
        midpoints = origin + np.array([step_count // 2, (step_count + 1) // 2]) * stride
        ray_intensity = image.flat[midpoints].mean(axis=0)
        intensity = np.bincount(pair_index, weight * ray_intensity, len(keys)) / boundary_size
    return Contacts(np.column_stack(np.divmod(keys, len(area))), gap, boundary_size, intensity)


@compile_kernel(nogil=True)
def _cast_rays(
    start: np.ndarray,
    stop: np.ndarray,
    label_index: np.ndarray,
    index_image: np.ndarray,
    shape: np.ndarray,
    max_gap_pixels: np.ndarray,
) -> np.ndarray:
    """Fill the flat `index_image` with `label_index` + 1, and find the rays that hit another mask.

    Returns a row per ray: its first pixel, its axis, and its number of steps.
    """
    for run in range(len(start)):
        for pixel in range(start[run], stop[run]):
            index_image[np.uint64(pixel)] = label_index[run] + 1
    rays = [(0, 0, 0)][:0]  # an empty list of a type that Numba can infer
    stride = 1
    for axis in range(len(shape) - 1, -1, -1):
        for run in range(len(start)):
            own = label_index[run] + 1
            first = stop[run] - 1 if axis == len(shape) - 1 else start[run]
            steps_to_border = shape[axis] - 1 - first // stride % shape[axis]
            max_steps = min(max_gap_pixels[axis] + 1, steps_to_border)
            for pixel in range(first, stop[run]):
                for step in range(1, max_steps + 1):
                    other = index_image[np.uint64(pixel + step * stride)]
                    if other:
                        if other != own:
                            rays.append((pixel, axis, step))
                        break
        stride *= shape[axis]
    table = np.empty((len(rays), 3), np.int64)
    for row, (pixel, axis, step) in enumerate(rays):
        table[row, 0], table[row, 1], table[row, 2] = pixel, axis, step
    return table
