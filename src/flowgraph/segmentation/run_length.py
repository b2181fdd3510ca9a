"""Run-length encoding of label images, so that measuring costs time per run and not per pixel."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from flowgraph._utils.jit import compile_kernel


class Runs(NamedTuple):
    """The N objects of a label image, as R runs of equal nonzero pixels along x."""

    start: np.ndarray  # (R,) ascending indices into the flattened image
    stop: np.ndarray  # (R,) exclusive
    label_index: np.ndarray  # (R,) indices into `labels`
    labels: np.ndarray  # (N,) ascending


class Moments(NamedTuple):
    """The image moments of N objects in D dimensions, in pixels."""

    area: np.ndarray  # (N,)
    centroid: np.ndarray  # (N, D)
    covariance: np.ndarray  # (N, D, D)


class Overlaps(NamedTuple):
    """Pairs of objects that have pixels in common."""

    first_index: np.ndarray
    second_index: np.ndarray
    pixel_count: np.ndarray


def encode_runs(frame: np.ndarray) -> Runs:
    """Encode a label image, or the connected components of a boolean image.

    Components have full connectivity, and the numbering of `skimage.measure.label`.
    """
    if frame.dtype == bool:
        frame = ndimage.label(frame, np.ones((3,) * frame.ndim))[0]
    native = np.ascontiguousarray(frame, frame.dtype.newbyteorder("="))
    # The kernel only tests equality, so one compilation serves all dtypes of an item size.
    start, stop = _find_runs(native.view(f"u{native.itemsize}").reshape(-1, frame.shape[-1]))
    labels, label_index = np.unique(native.ravel()[start], return_inverse=True)
    return Runs(start, stop, label_index, labels)


def render_runs(runs: Runs, values: np.ndarray, image: np.ndarray) -> None:
    """Write each object's entry of `values`, unless it is 0, into the contiguous `image`."""
    _fill_runs(runs.start, runs.stop, values[runs.label_index], image.reshape(-1))


def compute_moments(runs: Runs, shape: tuple[int, ...]) -> Moments:
    """Measure the objects of an image of `shape`. A pixel is a unit square, not a point."""

    def sum_by_object(values: np.ndarray) -> np.ndarray:
        return np.bincount(runs.label_index, values)

    length = runs.stop - runs.start
    midpoint = np.column_stack(np.unravel_index(runs.start, shape)).astype(float)
    midpoint[:, -1] += (length - 1) / 2
    area = sum_by_object(length)
    weight = length / area[runs.label_index]
    centroid = np.transpose([sum_by_object(weight * coordinate) for coordinate in midpoint.T])
    offset = (midpoint - centroid[runs.label_index]).T
    covariance = np.array([[sum_by_object(weight * a * b) for a in offset] for b in offset])
    # Add the variances of two uniform distributions: along each run, and within a pixel.
    covariance[-1, -1] += sum_by_object(weight * (length**2 - 1) / 12)
    return Moments(area, centroid, covariance.T + np.eye(len(shape)) / 12)


def sum_intensities(runs: Runs, image: np.ndarray) -> np.ndarray:
    """Return the (N,) sums of `image` over each object."""
    pixels = np.ascontiguousarray(image, np.float32).ravel()
    return np.bincount(runs.label_index, _sum_runs(runs.start, runs.stop, pixels))


def compute_overlaps(first: Runs, second: Runs) -> Overlaps:
    """Intersect two label images. Pairs are sorted, and index the `labels` of each image."""
    # Each run of `first` intersects a contiguous range of the runs of `second`.
    range_start = np.searchsorted(second.stop, first.start, "right")
    range_length = np.searchsorted(second.start, first.stop) - range_start
    first_run = np.repeat(np.arange(len(range_length)), range_length)
    range_offset = range_length.cumsum() - range_length
    second_run = np.arange(len(first_run)) + (range_start - range_offset)[first_run]
    length = np.minimum(first.stop[first_run], second.stop[second_run])
    length -= np.maximum(first.start[first_run], second.start[second_run])

    stride = max(len(second.labels), 1)
    keys = first.label_index[first_run] * stride + second.label_index[second_run]
    keys, pair_index = np.unique(keys, return_inverse=True)
    return Overlaps(keys // stride, keys % stride, np.bincount(pair_index, length))


@compile_kernel(nogil=True)
def _find_runs(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the flat start and stop indices of the nonzero runs in each of `rows`."""
    height, width = rows.shape
    capacity = 0  # every run starts at a change of value
    for y in range(height):
        capacity += rows[y, 0] != 0
        for x in range(1, width):
            capacity += rows[y, x] != rows[y, x - 1]
    start, stop, run_count = np.empty(capacity, np.int64), np.empty(capacity, np.int64), 0
    for y in range(height):
        row, x = rows[y], 0
        while x < width:
            start_x, label = x, row[x]
            while x < width and row[np.uint64(x)] == label:  # unsigned: no wraparound check
                x += 1
            if label != 0:
                start[run_count], stop[run_count] = y * width + start_x, y * width + x
                run_count += 1
    return start[:run_count], stop[:run_count]


@compile_kernel(nogil=True)
def _sum_runs(start: np.ndarray, stop: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    sums = np.zeros(len(start))
    for run in range(len(start)):
        for pixel in range(start[run], stop[run]):
            sums[run] += pixels[pixel]
    return sums


@compile_kernel(nogil=True)
def _fill_runs(start: np.ndarray, stop: np.ndarray, value: np.ndarray, pixels: np.ndarray) -> None:
    for run in range(len(start)):
        if value[run]:
            pixels[start[run] : stop[run]] = value[run]
