"""Divide masks into parts, by k-means on their pixel coordinates."""

import numpy as np

from flowgraph._utils.indexing import find_sorted_indices
from flowgraph._utils.jit import compile_kernel
from flowgraph._utils.threads import map_buffered
from flowgraph.segmentation.label_movie import LabelMovies, encode_label_frame
from flowgraph.segmentation.run_length import Moments, Runs, compute_moments

LLOYD_ITERATIONS = 8


def partition_masks(
    labels: LabelMovies,
    segmentation_index: np.ndarray,
    frame: np.ndarray,
    label: np.ndarray,
    part_count: np.ndarray,
    spacing: np.ndarray,
) -> Moments:
    """Return the moments of the parts of at least one mask, in the order of the masks.

    The masks are sorted by frame, segmentation and label. Only their frames are read.
    """
    is_new_image = (np.diff(frame) != 0) | (np.diff(segmentation_index) != 0)
    masks_by_image = np.split(np.arange(len(frame)), np.flatnonzero(is_new_image) + 1)

    def partition_image(masks: np.ndarray) -> Moments:
        index, t = segmentation_index[masks[0]], int(frame[masks[0]])
        movie = labels.movies[index]
        runs = encode_label_frame(movie[t], labels.is_binary[index], f"{movie.name}[{t}]")
        run_mask = find_sorted_indices(label[masks], runs.labels)[runs.label_index]
        order = np.flatnonzero(run_mask >= 0)
        order = order[np.argsort(run_mask[order], kind="stable")]
        start, length = runs.start[order], (runs.stop - runs.start)[order]
        pixels = np.arange(length.sum()) + np.repeat(start - (np.cumsum(length) - length), length)
        position = np.column_stack(np.unravel_index(pixels, labels.shape[1:])) * spacing
        offsets = np.searchsorted(np.repeat(run_mask[order], length), np.arange(len(masks) + 1))
        part = _cluster_pixels(position, offsets, part_count[masks])
        parts = Runs(pixels, pixels + 1, part, np.arange(part_count[masks].sum()))
        return compute_moments(parts, labels.shape[1:])

    chunks = map_buffered(partition_image, masks_by_image)
    return Moments(*map(np.concatenate, zip(*chunks, strict=True)))


@compile_kernel(nogil=True)
def _cluster_pixels(
    position: np.ndarray, offsets: np.ndarray, part_count: np.ndarray
) -> np.ndarray:
    """Return the part of each pixel. Mask i has the pixels offsets[i]:offsets[i + 1]."""
    part = np.empty(len(position), np.int64)
    first_part = 0
    for mask in range(len(part_count)):
        pixels, count = position[offsets[mask] : offsets[mask + 1]], part_count[mask]
        nearest, distance = part[offsets[mask] : offsets[mask + 1]], np.empty(len(pixels))
        # Start from the pixel that is farthest from the centroid, then from all earlier centres.
        centers = np.zeros((count, pixels.shape[1]))
        nearest[:] = 0
        _move_centers(pixels, nearest, centers)
        for index in range(count):
            _assign_pixels(pixels, centers[: max(index, 1)], nearest, distance)
            farthest = distance.argmax()
            for axis in range(pixels.shape[1]):
                centers[index, axis] = pixels[farthest, axis]
        _assign_pixels(pixels, centers, nearest, distance)
        assignment = nearest.copy()
        for _ in range(LLOYD_ITERATIONS):
            _move_centers(pixels, nearest, centers)
            _assign_pixels(pixels, centers, assignment, distance)
            if not _move_centers(pixels, assignment, centers.copy()):
                break  # a part would be empty
            for pixel in range(len(pixels)):
                nearest[pixel] = assignment[pixel]
        for pixel in range(len(pixels)):
            nearest[pixel] += first_part
        first_part += count
    return part


@compile_kernel(nogil=True)
def _assign_pixels(
    pixels: np.ndarray, centers: np.ndarray, nearest: np.ndarray, distance: np.ndarray
) -> None:
    """Store each pixel's nearest centre, and its squared distance from it."""
    for pixel in range(len(pixels)):
        distance[pixel] = np.inf
        for index in range(len(centers)):
            total = 0.0
            for axis in range(pixels.shape[1]):
                total += (pixels[pixel, axis] - centers[index, axis]) ** 2
            if total < distance[pixel]:
                nearest[pixel], distance[pixel] = index, total


@compile_kernel(nogil=True)
def _move_centers(pixels: np.ndarray, nearest: np.ndarray, centers: np.ndarray) -> bool:
    """Move each centre to the mean of its pixels. Return whether every centre has some."""
    count = np.zeros(len(centers))
    for pixel in range(len(pixels)):
        count[nearest[pixel]] += 1
    centers.fill(0)
    for pixel in range(len(pixels)):
        for axis in range(pixels.shape[1]):
            centers[nearest[pixel], axis] += pixels[pixel, axis] / count[nearest[pixel]]
    return bool(count.min() > 0)
