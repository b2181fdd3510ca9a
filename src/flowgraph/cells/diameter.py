"""Estimation of the cell diameter, from the network's scale output at several trial diameters."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage

from flowgraph._utils.threads import map_in_threads
from flowgraph._utils.validation import validate_positive
from flowgraph.cells.foreground import FOREGROUND_THRESHOLD, compute_foreground
from flowgraph.cells.masks import read_mask
from flowgraph.cells.normalization import WORKING_DIAMETER_PIXELS
from flowgraph.cells.peaks import suppress_non_maxima
from flowgraph.cells.preprocessing import CellFrames
from flowgraph.images.movie import Movie
from flowgraph.images.normalization import find_max_contrast_position

MIN_DIAMETER_PIXELS = 4.0  # a smaller argument is probably in physical units
TRIAL_DIAMETERS_PIXELS = np.geomspace(230.0, 5, 12)  # descending, by factors of about sqrt(2)
SAMPLE_FRAME_COUNT = 3
SAMPLE_SIDE_DIAMETERS = 40  # frames are cropped to this size, to bound the cost of a trial
SUFFICIENT_PEAK_COUNT = 6  # a trial with few confident peaks has its result shrunk towards 0
PEAK_WEIGHT_EXPONENT = 4  # on a peak's height, so that confident peaks dominate
STOPPING_LOG2_SCALE = 0.35  # the search ends when trials that are too small sum to this
MAX_COMPONENT_RATIO = 1.5  # components this much wider than the estimate are clusters of cells


class TrialResult(NamedTuple):
    log2_scale: float  # log2 of the cells' diameter over the trial diameter
    confidence: float  # the summed height of the highest peaks


def prepare_frames(images: Any, cell_diameter: float | None, masks: Any = None) -> CellFrames:
    """Validate the arguments of `track_cells`, and estimate `cell_diameter` if it is None."""
    movie = Movie(images, "images")
    mask_movie = None if masks is None else movie.open_matching(masks, "masks")
    if cell_diameter is None:
        return CellFrames(movie, estimate_diameter(movie, mask_movie), mask_movie)
    diameter = validate_positive("cell_diameter", cell_diameter)
    if diameter < MIN_DIAMETER_PIXELS:
        raise ValueError(
            f"cell_diameter is {diameter:g}: it must be in pixels, "
            f"and at least {MIN_DIAMETER_PIXELS:g}"
        )
    if diameter > max(movie.shape[1:]):
        raise ValueError(
            f"cell_diameter is {diameter:g}, which exceeds the frame shape {movie.shape[1:]}"
        )
    return CellFrames(movie, diameter, mask_movie)


def estimate_diameter(images: Movie, masks: Movie | None = None) -> float:
    """Return the typical cell diameter in pixels: from label areas if any, else by the network."""
    if not len(images):
        return WORKING_DIAMETER_PIXELS
    sampled_masks = []
    if masks is not None:
        sampled_masks = [
            read_mask(masks, t) for t in masks.sample_frame_indices(SAMPLE_FRAME_COUNT)
        ]
    if label_areas := [mask.area for mask in sampled_masks if mask.area is not None]:
        return _compute_equivalent_diameter(label_areas)

    diameter = _search_trial_diameters(images, masks)
    if diameter is None:
        return WORKING_DIAMETER_PIXELS  # without cells, the value has no effect
    # The network underestimates irregular cells. Connected components are exact unless cells touch.
    component_areas = []
    for mask in sampled_masks:
        components, _ = ndimage.label(mask.probability > FOREGROUND_THRESHOLD)
        component_areas.append(np.bincount(components.ravel())[1:])
    component_diameter = _compute_equivalent_diameter(component_areas)
    is_plausible = diameter < component_diameter < MAX_COMPONENT_RATIO * diameter
    return component_diameter if is_plausible else diameter


def _compute_equivalent_diameter(frame_areas: list[np.ndarray]) -> float:
    """Return the diameter of a disc with the median area, and at least `MIN_DIAMETER_PIXELS`."""
    areas = np.concatenate([[], *frame_areas])
    diameter = 2 * math.sqrt(np.median(areas) / math.pi) if len(areas) else 0
    return max(diameter, MIN_DIAMETER_PIXELS)


def _search_trial_diameters(images: Movie, masks: Movie | None) -> float | None:
    """Return the diameter at which `log2_scale` crosses zero, or None if no trial finds a cell.

    `log2_scale` is negative while the trial diameter is too large, and positive after. The minimum
    of its cumulative sum locates the crossing, even if single trials have the wrong sign.
    """
    center = find_max_contrast_position(images if masks is None else masks)
    max_diameter = max(min(images.shape[1:]) / 2, TRIAL_DIAMETERS_PIXELS[-2])  # at least 2 trials
    diameters = TRIAL_DIAMETERS_PIXELS[max_diameter >= TRIAL_DIAMETERS_PIXELS]
    trials = []
    for diameter in diameters:
        trials.append(_run_trial(images, masks, diameter, center))
        log2_scales = np.array([trial.log2_scale for trial in trials])
        cumulative = np.cumsum(log2_scales)
        if cumulative[-1] - cumulative.min() > STOPPING_LOG2_SCALE:
            break
    if not log2_scales.any():
        return None
    last_too_large = int(np.argmin(cumulative))
    if last_too_large == len(diameters) - 1:  # no crossing: noise dominated the smallest trials
        return float(diameters[np.argmax([trial.confidence for trial in trials])])
    bracket = slice(last_too_large, min(last_too_large + 2, len(trials)))
    return float(np.exp(np.interp(0, log2_scales[bracket], np.log(diameters[bracket]))))


def _run_trial(
    images: Movie, masks: Movie | None, diameter: float, center: np.ndarray
) -> TrialResult:
    """Run the network on crops around `center`, resampled as if cells had this `diameter`."""
    side = round(SAMPLE_SIDE_DIAMETERS * diameter)
    cropped_masks = None if masks is None else masks.crop_around(center, side)
    frames = CellFrames(images.crop_around(center, side), diameter, cropped_masks)
    windows = (frames[t] for t in images.sample_frame_indices(SAMPLE_FRAME_COUNT))
    heights, log2_scales = [], []
    for maps in map_in_threads(compute_foreground, windows):
        peaks = suppress_non_maxima(maps.center_heatmap)
        heights.append(peaks[peaks > 0])
        log2_scales.append(maps.log2_scale[peaks > 0])
    height = np.concatenate(heights)
    weight = height**PEAK_WEIGHT_EXPONENT
    total_weight = max(weight.sum(), SUFFICIENT_PEAK_COUNT / 2)
    return TrialResult(
        log2_scale=float(weight @ np.concatenate(log2_scales) / total_weight),
        confidence=float(np.sort(height)[-SUFFICIENT_PEAK_COUNT:].sum()),
    )
