"""Measure the objects of label movies, one frame at a time."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import combinations, product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from flowgraph._utils.messages import Message, Tracker
from flowgraph.images.blockwise import map_blocks
from flowgraph.images.movie import Movie
from flowgraph.segmentation.contacts import Contacts, measure_contacts
from flowgraph.segmentation.label_movie import LabelMovies, encode_label_frame
from flowgraph.segmentation.run_length import (
    Overlaps,
    Runs,
    compute_moments,
    compute_overlaps,
    encode_runs,
    sum_intensities,
)
from flowgraph.tables.detections import AppearanceFeatures, Detections, remove_constant_axes
from flowgraph.tables.schema import get_axes

BACKGROUND_SAMPLE_PIXELS = 2000  # per frame; enough for a median
MIN_RAW_IMAGE_RUNS = 1000  # fewer runs are too little evidence that a frame is a raw image
MIN_AXIS_VARIANCE = 0.1  # in pixels squared; an object that is one pixel thick has 1/12
# The weight of the signed mean in the contrast scale: objects of one sign get a fifth of the scale.
SIGNED_CONTRAST_WEIGHT = 0.8


class Regions(NamedTuple):
    """The properties of N masks in D dimensions, in pixels."""

    table: pd.DataFrame  # frame, (z), y, x, label, area, (mean_intensity), (segmentation)
    covariance: np.ndarray  # (N, D, D), of the pixel coordinates
    contrast: np.ndarray  # (N, 1): mean intensity minus background; (N, 0) without images
    overlap: csr_array  # (N, N): the pixels shared with each mask of the next frame
    contacts: Contacts

    @property
    def segmentation_index(self) -> np.ndarray:
        if "segmentation" not in self.table:
            return np.zeros(len(self.table), int)
        return self.table["segmentation"].cat.codes.to_numpy(int)

    def select_rows(self, rows: np.ndarray) -> Regions:
        """Return the masks at the indices `rows`, renumbered from 0."""
        table = self.table.iloc[rows].reset_index(drop=True)
        overlap = self.overlap[rows][:, rows]
        contacts = self.contacts.select_rows(rows, len(self.table))
        return Regions(table, self.covariance[rows], self.contrast[rows], overlap, contacts)

    def build_detections(self, spacing: np.ndarray, input_count: int | None = None) -> Detections:
        """Convert to the input of association, for pixels of the (D,) size `spacing`.

        The axes and the scales are those of the first `input_count` rows, so that appending
        hypotheses does not change the values of the input masks.
        """
        frame = self.table["frame"].to_numpy()
        position = self.table[get_axes(self.table)].to_numpy() * spacing
        if not len(frame):
            return Detections(self.table, frame, position)
        inputs = slice(input_count)
        position = remove_constant_axes(position, position[inputs])
        features = self._compute_features(spacing, inputs)
        return Detections(self.table, frame - frame.min(), position, features)

    def _compute_features(self, spacing: np.ndarray, inputs: slice) -> AppearanceFeatures:
        # An axis along which every mask is one pixel thick has no shape information.
        max_variance = self.covariance[inputs].diagonal(axis1=1, axis2=2).max(axis=0)
        axes = np.flatnonzero(max_variance > MIN_AXIS_VARIANCE)
        covariance = (self.covariance * np.outer(spacing, spacing))[:, axes[:, None], axes]
        total_variance = np.trace(covariance, axis1=1, axis2=2)
        covariance = covariance / total_variance[:, None, None]
        # In 2D, this vector is the elongation times the cosine and sine of twice the angle.
        rows, columns = np.triu_indices(len(axes), 1)
        variance_differences = np.diff(covariance.diagonal(axis1=1, axis2=2), axis=1)
        orientation = np.c_[variance_differences, 2 * covariance[:, rows, columns]]
        elongation = np.linalg.norm(orientation, axis=1)

        # arcsinh is logarithmic above its scale, which is small if all contrasts have one sign,
        # and nearly linear below it, as when bright and dark objects are mixed.
        contrast = self.contrast[inputs]
        signed_total = SIGNED_CONTRAST_WEIGHT * abs(contrast.sum())
        contrast_scale = (np.abs(contrast).sum() - signed_total) / len(contrast)
        brightness = np.arcsinh(self.contrast / (contrast_scale or 1))
        scalars = np.c_[np.log(self.table["area"]), elongation, brightness]
        radius = np.sqrt(2 * total_variance)  # exact for a disc
        return AppearanceFeatures(scalars, orientation, self.overlap, radius)


class RegionMeasurements(NamedTuple):
    """The masks of all segmentations, and how alternative segmentations overlap."""

    regions: Regions
    same_frame_overlap: csr_array  # (N, N), upper triangular: the pixels shared within a frame


class _Columns(NamedTuple):
    """One entry per mask. Without images, the last two fields have shape (N, 0), else (N, 1)."""

    frame: np.ndarray
    segmentation_index: np.ndarray
    label: np.ndarray
    area: np.ndarray
    centroid: np.ndarray
    covariance: np.ndarray
    mean_intensity: np.ndarray
    contrast: np.ndarray


class _FrameMeasurements(NamedTuple):
    """The masks of one frame. The overlaps number the masks of each frame from 0."""

    columns: list[_Columns]  # one per segmentation
    contacts: list[Contacts]  # likewise
    previous_frame_overlaps: list[Overlaps]
    same_frame_overlaps: list[Overlaps]


class _EncodedFrame(NamedTuple):
    """One frame of one segmentation."""

    runs: Runs
    offset: int  # the number of masks that the preceding segmentations have in this frame


def measure_regions(
    labels: LabelMovies, images: Movie | None, spacing: np.ndarray | None = None
) -> RegionMeasurements:
    """Measure every mask, and with `spacing` their contacts.

    Rows are sorted by frame, segmentation and label.
    """
    # An empty frame defines the shapes and dtypes of the columns, even for a movie of no frames.
    empty = np.zeros([1] * len(labels.shape[1:]), int)
    chunks = [_measure_masks(encode_runs(empty), 0, 0, empty, None if images is None else empty)]
    temporal_overlaps, same_frame_overlaps, contacts = [], [], [Contacts.empty()]
    previous_start = row_count = 0
    measure_block = partial(_measure_frames, labels.is_binary, spacing)
    for frame in map_blocks(measure_block, [*labels.movies, images], "Measuring"):
        chunks += frame.columns
        for overlaps in frame.previous_frame_overlaps:
            temporal_overlaps.append(_shift_indices(overlaps, previous_start, row_count))
        for overlaps in frame.same_frame_overlaps:
            same_frame_overlaps.append(_shift_indices(overlaps, row_count, row_count))
        previous_start = row_count
        for chunk, contact in zip(frame.columns, frame.contacts, strict=True):
            contacts.append(contact._replace(pairs=contact.pairs + row_count))
            row_count += len(chunk.label)

    columns = _Columns(*map(np.concatenate, zip(*chunks, strict=True)))
    position = dict(zip("zyx"[-empty.ndim :], columns.centroid.T, strict=True))
    table = pd.DataFrame(
        {"frame": columns.frame, **position, "label": columns.label, "area": columns.area}
    )
    if images is not None:
        table["mean_intensity"] = columns.mean_intensity[:, 0]
    if labels.names:
        names = pd.Index(labels.names)
        table["segmentation"] = pd.Categorical.from_codes(columns.segmentation_index, names)
    overlap = _build_overlap_matrix(temporal_overlaps, row_count)
    all_contacts = Contacts(*map(np.concatenate, zip(*contacts, strict=True)))
    return RegionMeasurements(
        Regions(table, columns.covariance, columns.contrast, overlap, all_contacts),
        _build_overlap_matrix(same_frame_overlaps, row_count),
    )


def _measure_frames(
    is_binary: list[bool], spacing: np.ndarray | None, frames: range, *movies: Any
) -> Iterator[_FrameMeasurements]:
    """Measure a block of `frames`. `movies` holds the segmentations, then the images or None."""
    *label_movies, images = movies
    previous: list[_EncodedFrame] = []
    for t in range(max(frames.start - 1, 0), frames.stop):  # one more frame, for its overlaps
        label_images = [movie[t] for movie in label_movies]
        current, offset = [], 0
        for index, label_image in enumerate(label_images):
            name = f"{label_movies[index].name}[{t}]"
            runs = encode_label_frame(label_image, is_binary[index], name)
            _raise_if_raw_image(runs, label_image.size, name)
            current.append(_EncodedFrame(runs, offset))
            offset += len(runs.labels)
        if t in frames:
            image = None if images is None else images[t]
            columns = [
                _measure_masks(encoded.runs, t, index, label_images[index], image)
                for index, encoded in enumerate(current)
            ]
            contacts = [
                Contacts.empty()
                if spacing is None
                else measure_contacts(
                    encoded.runs, chunk.area, label_images[0].shape, spacing, image
                )
                for encoded, chunk in zip(current, columns, strict=True)
            ]
            yield _FrameMeasurements(
                columns,
                contacts,
                previous_frame_overlaps=_intersect_frames(product(previous, current)),
                same_frame_overlaps=_intersect_frames(combinations(current, 2)),
            )
        previous = current


def _raise_if_raw_image(runs: Runs, pixel_count: int, name: str) -> None:
    """Reject a frame whose runs average under two pixels, and whose values recur, as in noise."""
    if len(runs.start) > max(pixel_count / 2, 2 * len(runs.labels), MIN_RAW_IMAGE_RUNS):
        raise ValueError(
            Message(
                t"{name} changes from pixel to pixel, so it holds no labels. "
                t"For a raw movie, use {Tracker('cells')}"
            )
        )


def _measure_masks(
    runs: Runs, t: int, segmentation_index: int, label_image: np.ndarray, image: np.ndarray | None
) -> _Columns:
    """Measure the masks of `label_image`, which `runs` encodes."""
    area, centroid, covariance = compute_moments(runs, label_image.shape)
    mean_intensity = contrast = np.empty((len(area), 0))
    if image is not None:
        mean_intensity = (sum_intensities(runs, image) / area)[:, None]
        contrast = mean_intensity - _estimate_background(label_image, image)
    return _Columns(
        frame=np.full(len(area), t),
        segmentation_index=np.full(len(area), segmentation_index),
        label=runs.labels,
        area=area.astype(np.int64),
        centroid=centroid,
        covariance=covariance,
        mean_intensity=mean_intensity,
        contrast=contrast,
    )


def _estimate_background(label_image: np.ndarray, image: np.ndarray) -> float:
    """Return the median of a sample's unlabelled pixels, or its minimum if all are labelled."""
    stride = (label_image.size // BACKGROUND_SAMPLE_PIXELS) | 1  # odd, to vary the sampled columns
    pixels, is_background = image.flat[::stride], label_image.flat[::stride] == 0
    return float(np.median(pixels[is_background]) if is_background.any() else pixels.min())


def _intersect_frames(pairs: Iterable[tuple[_EncodedFrame, _EncodedFrame]]) -> list[Overlaps]:
    return [
        _shift_indices(compute_overlaps(first.runs, second.runs), first.offset, second.offset)
        for first, second in pairs
    ]


def _shift_indices(overlaps: Overlaps, first_offset: int, second_offset: int) -> Overlaps:
    first_index, second_index, pixel_count = overlaps
    return Overlaps(first_index + first_offset, second_index + second_offset, pixel_count)


def _build_overlap_matrix(chunks: list[Overlaps], row_count: int) -> csr_array:
    empty = Overlaps(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))
    rows, columns, pixel_count = map(np.concatenate, zip(empty, *chunks, strict=True))
    return csr_array((pixel_count, (rows, columns)), shape=(row_count, row_count))
