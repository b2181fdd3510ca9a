"""`CellDetector`: from the frames of a movie to candidate cells.

Each frame's occupancy map is max-pooled onto a grid of square bins. Each bin with a positive
occupancy gives one candidate.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from flowgraph.cells.evidence import CellDetections, CellEvidence, score_evidence
from flowgraph.cells.foreground import FOREGROUND_THRESHOLD, ForegroundMaps, compute_foreground
from flowgraph.cells.masks import Mask
from flowgraph.cells.mitosis_classifier import MitosisClassifier
from flowgraph.cells.normalization import WORKING_DIAMETER_PIXELS
from flowgraph.cells.peaks import (
    compute_normalized_depth,
    compute_saddle_heights,
    pool_maxima,
    refine_peak_positions,
    suppress_non_maxima,
)
from flowgraph.cells.pixel_classifier import PixelClassifier
from flowgraph.cells.preprocessing import CellFrames, FrameWindow
from flowgraph.images.blockwise import map_blocks
from flowgraph.images.movie import Movie


class DetectionMethod(NamedTuple):
    """How foreground maps become candidates."""

    compute_occupancy: Callable[[ForegroundMaps], np.ndarray]
    bin_side: int  # working pixels
    refines_positions: bool  # to the sub-pixel peak; otherwise a candidate is at its bin's centre


def _compute_peak_occupancy(maps: ForegroundMaps) -> np.ndarray:
    return suppress_non_maxima(maps.center_heatmap)


def _compute_depth_occupancy(maps: ForegroundMaps) -> np.ndarray:
    return compute_normalized_depth(maps.cell_probability > FOREGROUND_THRESHOLD)


DETECTION_METHODS = {
    "default": DetectionMethod(_compute_peak_occupancy, bin_side=3, refines_positions=True),
    "published": DetectionMethod(
        _compute_depth_occupancy, bin_side=round(WORKING_DIAMETER_PIXELS), refines_positions=False
    ),
}


@dataclass(frozen=True, eq=False, repr=False)
class FrameModel:
    """The models that are applied to each frame. It holds no movie, so it is cheap to pickle."""

    method: DetectionMethod
    mitosis_classifier: MitosisClassifier
    pixel_classifier: PixelClassifier | None = None

    def compute_foreground(self, window: FrameWindow) -> ForegroundMaps:
        """Return the foreground maps, using the pixel classifier's output as a mask if any."""
        if self.pixel_classifier is not None:
            window = window._replace(mask=Mask(self.pixel_classifier.probability(window)))
        return compute_foreground(window)

    def measure_candidates(self, window: FrameWindow) -> CellEvidence:
        """Return the evidence of one frame, with positions in working pixels."""
        maps = self.compute_foreground(window)
        bin_side = self.method.bin_side
        bin_occupancy, bin_pixel = pool_maxima(self.method.compute_occupancy(maps), bin_side)
        is_occupied = bin_occupancy > 0
        bin_index = np.flatnonzero(is_occupied)
        occupancy, pixel = bin_occupancy[is_occupied], bin_pixel[is_occupied]
        if self.method.refines_positions:
            position = refine_peak_positions(maps.center_heatmap, pixel)
        else:
            position = _compute_bin_centers(bin_index, bin_occupancy.shape, bin_side)
        return CellEvidence(
            frame=np.full(len(bin_index), window.frame),
            bin_index=bin_index,
            position=position,
            occupancy=occupancy,
            saddle_height=compute_saddle_heights(maps.center_heatmap, position, occupancy),
            mitosis_log_odds=self.mitosis_classifier.log_odds(window.image, position),
            mother_log_odds=maps.mother_log_odds[*pixel.T],
            newborn_log_odds=maps.newborn_log_odds[*pixel.T],
        )


@dataclass(frozen=True, eq=False, repr=False)
class CellDetector:
    """Applies `model` to every frame of `frames`."""

    frames: CellFrames
    model: FrameModel

    @property
    def grid_shape(self) -> tuple[int, ...]:
        """The numbers of frames, rows and columns of the grid of bins."""
        bin_side = self.model.method.bin_side
        rows, columns = (-(-size // bin_side) for size in self.frames.resampler.target_shape)
        return len(self.frames.images), rows, columns

    def detect_cells(self) -> CellDetections:
        """Measure all frames in parallel, and score their candidates."""
        frames = self.frames
        measure_block = partial(_measure_block, self.model, frames.diameter)
        frame_evidence = map_blocks(measure_block, [frames.images, frames.masks], "Finding cells")
        evidence = _concatenate_evidence(list(frame_evidence))
        evidence = evidence._replace(position=frames.resampler.to_source(evidence.position))
        return score_evidence(evidence, frames.diameter)

    def locate_bins(self, grid_index: np.ndarray) -> np.ndarray:
        """Return the (N, 2) centres, in input pixels, of bins by flat index into `grid_shape`."""
        centers = _compute_bin_centers(grid_index, self.grid_shape, self.model.method.bin_side)
        return self.frames.resampler.to_source(centers)


def _compute_bin_centers(
    flat_index: np.ndarray, grid_shape: tuple[int, ...], bin_side: int
) -> np.ndarray:
    """Return (N, 2) positions in working pixels. The last two axes of the grid are y and x."""
    *_, row, column = np.unravel_index(flat_index, grid_shape)
    return (np.transpose([row, column]) + 0.5) * bin_side - 0.5


def _measure_block(
    model: FrameModel, diameter: float, block: range, images: Movie, masks: Movie | None
) -> Iterator[CellEvidence]:
    return map(model.measure_candidates, CellFrames(images, diameter, masks).iter_windows(block))


def _concatenate_evidence(frame_evidence: list[CellEvidence]) -> CellEvidence:
    # The empty value sets the dtypes, and the shapes for a movie without frames.
    integers, floats = np.empty(0, int), np.empty(0)
    empty = CellEvidence(integers, integers, np.empty((0, 2)), *[floats] * 5)
    return CellEvidence(*map(np.concatenate, zip(empty, *frame_evidence, strict=True)))
