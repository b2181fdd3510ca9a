"""Estimation of the filament width, by scale selection and the profile across ridges."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from flowgraph._utils.validation import validate_positive
from flowgraph.images.movie import Movie
from flowgraph.images.normalization import find_max_contrast_position
from flowgraph.tips.preprocessing import preprocess_frame

WORKING_WIDTH_PIXELS = 3.0  # of a filament after resampling; also the fallback estimate
MIN_WIDTH_PIXELS = 1.5  # a smaller argument is probably in physical units
TRIAL_WIDTHS_PIXELS = np.geomspace(2.1, 48, 10)  # by factors of about sqrt(2)
MIN_FRAME_SIDE_WIDTHS = 4  # a trial width must fit into the frame this often
SAMPLE_FRAME_COUNT = 3
SAMPLE_SIDE_WIDTHS = 60  # frames are cropped to this size, to bound the cost of a trial
HESSIAN_SIGMA_PIXELS = 1.2  # matches a filament of the working width
PROFILE_OFFSETS_WIDTHS = np.linspace(-2.5, 2.5, 51)  # from a ridge point, along its normal
MAX_PROFILES_PER_FRAME = 600  # bounds the cost in crowded frames
NOISE_BIAS_MEDIANS = 1.5  # the strength that noise adds to a ridge point, in median anisotropies


class RidgeSamples(NamedTuple):
    """N points on the centre lines of ridges."""

    strength: np.ndarray  # (N,) the curvature across the ridge, less the noise's
    profile: np.ndarray  # (N, offsets) the intensity at `PROFILE_OFFSETS_WIDTHS`


def resolve_width(movie: Movie, filament_width: float | None) -> float:
    """Validate `filament_width`, or estimate it if it is None."""
    if filament_width is None:
        return estimate_width(movie)
    width = validate_positive("filament_width", filament_width)
    if not MIN_WIDTH_PIXELS <= width <= max(*movie.shape[1:], WORKING_WIDTH_PIXELS):
        raise ValueError(
            f"filament_width is {width:g}: it must be in pixels, at least {MIN_WIDTH_PIXELS:g}, "
            f"and within the frame shape {movie.shape[1:]}"
        )
    return width


def estimate_width(movie: Movie) -> float:
    """Return the full width at half maximum, in pixels, of the strongest ridges' mean profile."""
    fits_frame = min(movie.shape[1:]) >= MIN_FRAME_SIDE_WIDTHS * TRIAL_WIDTHS_PIXELS
    trial_widths = TRIAL_WIDTHS_PIXELS[fits_frame]
    if not len(movie) or not len(trial_widths):
        return WORKING_WIDTH_PIXELS
    center = find_max_contrast_position(movie)
    trials = [_run_trial(movie, trial_width, center) for trial_width in trial_widths]
    strengths, profiles = zip(*trials, strict=True)
    # With this normalisation, a Gaussian ridge is strongest at its own scale (Lindeberg 1998).
    best = int(np.argmax(strengths / np.sqrt(trial_widths)))
    width = trial_widths[best] * _measure_fwhm(profiles[best])
    return max(float(width), MIN_WIDTH_PIXELS) if width else WORKING_WIDTH_PIXELS


def _run_trial(movie: Movie, trial_width: float, center: np.ndarray) -> tuple[float, np.ndarray]:
    """Return the mean strength and mean profile of the ridges near `center`, at one scale."""
    cropped = movie.crop_around(center, round(SAMPLE_SIDE_WIDTHS * trial_width))
    frame_indices = movie.sample_frame_indices(SAMPLE_FRAME_COUNT)
    samples = [_sample_ridges(cropped[t], trial_width) for t in frame_indices]
    strength, profile = map(np.concatenate, zip(*samples, strict=True))
    if not len(strength):
        return 0.0, np.zeros(len(PROFILE_OFFSETS_WIDTHS))
    # The weights keep the many weak points from dominating.
    is_strong = strength >= np.average(strength, weights=strength) / 2
    return float(np.average(strength, weights=strength**2)), profile[is_strong].mean(axis=0)


def _sample_ridges(frame: np.ndarray, trial_width: float) -> RidgeSamples:
    """Find ridge points from the Hessian, and sample the profile of `frame` across each."""
    view = preprocess_frame(frame, WORKING_WIDTH_PIXELS / trial_width)
    hessian_yy, hessian_yx, hessian_xx = (
        ndimage.gaussian_filter(view.image, HESSIAN_SIGMA_PIXELS, order)
        for order in ((2, 0), (1, 1), (0, 2))
    )
    laplacian = hessian_yy + hessian_xx
    anisotropy = np.hypot(hessian_yy - hessian_xx, 2 * hessian_yx)  # the eigenvalues' difference
    # A blob has no anisotropy, and a step edge has no Laplacian.
    strength = np.minimum(anisotropy, -laplacian)
    strength -= NOISE_BIAS_MEDIANS * np.median(anisotropy)

    pixel = np.argwhere(view.visible & (strength > 0))
    angle = np.arctan2(-2 * hessian_yx, hessian_xx - hessian_yy)[*pixel.T] / 2
    normal = np.column_stack([np.cos(angle), np.sin(angle)])
    # On the centre line, the Laplacian has a minimum along the normal.
    adjacent_laplacians = [
        ndimage.map_coordinates(laplacian, (pixel + sign * normal).T, order=1) for sign in (-1, 1)
    ]
    selected = np.flatnonzero(laplacian[*pixel.T] <= np.minimum(*adjacent_laplacians))
    selected = selected[:: len(selected) // MAX_PROFILES_PER_FRAME + 1]

    offsets = WORKING_WIDTH_PIXELS * PROFILE_OFFSETS_WIDTHS[:, None] * normal[selected, None]
    coordinates = view.resampler.to_source(pixel[selected, None] + offsets)
    profile = ndimage.map_coordinates(frame, np.moveaxis(coordinates, 2, 0), float, order=1)
    return RidgeSamples(strength[*pixel[selected].T], profile - frame.min())


def _measure_fwhm(profile: np.ndarray) -> float:
    """Return the full width at half maximum in trial widths, or 0 if `profile` has no peak."""
    center = len(profile) // 2
    flank = np.minimum.accumulate((profile + profile[::-1])[center:])  # symmetric and monotonic
    if flank[0] == flank[-1]:
        return 0.0
    half_maximum = (flank[0] + flank[-1]) / 2
    # `np.interp` needs increasing sample points, hence the negation.
    return 2 * float(np.interp(-half_maximum, -flank, PROFILE_OFFSETS_WIDTHS[center:]))
