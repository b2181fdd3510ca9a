"""Render simulated filaments as a fluorescence microscope images them."""

import math
from collections.abc import Iterator

import numpy as np
from scipy import ndimage

from flowgraph.simulate.filament_scenes import FWHM_PER_SIGMA, FilamentScene

AXIAL_BLUR_RATIO = 3  # the width of the point spread function along z, relative to y and x
CROSS_SECTION_POINT_COUNT = 16  # the number of points that sample the disc of a thick filament
GOLDEN_ANGLE_RADIANS = math.pi * (3 - math.sqrt(5))  # distributes those points evenly on the disc
MAX_TUBE_INTENSITY = 3  # relative to a typical filament: limits the brightness of swellings


def render_filaments(
    curves: np.ndarray, scene: FilamentScene, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """Yield a (Y, X) image for each frame of `curves`, which is (T, filaments, samples, 3).

    The stages are rasterisation, Poisson labelling with dye, Gaussian blur and camera noise.
    """
    _, filament_count, sample_count, _ = curves.shape
    variation = _sample_smooth_noise(rng, (filament_count, sample_count), (0, sample_count / 25))
    log_brightness = rng.normal(0, scene.variety, (filament_count, 1))
    brightness = np.exp(scene.unevenness * variation + log_brightness)
    radius = _sample_radii(curves[0], scene, rng)
    haze = scene.haze * _sample_smooth_noise(rng, scene.shape, 4 * scene.width) if scene.haze else 0
    # Filaments just outside the field of view are blurred into it.
    padding = math.ceil(3 * scene.blur)
    padded_shape = np.add(scene.shape, 2 * padding)
    # Scales the peak intensity of a blurred line to about 1.
    gain = math.sqrt(2 * math.pi) * scene.width / FWHM_PER_SIGMA
    for curve in curves:
        z, position = curve[..., 0], curve[..., 1:] + padding
        intensity = brightness * np.exp(-0.5 * (z / (AXIAL_BLUR_RATIO * scene.blur)) ** 2)
        if scene.radius:
            tube_intensity = intensity * radius / scene.radius
            density = _rasterize_tubes(position, radius, tube_intensity, padded_shape)
        else:
            density = _accumulate_pixels(np.maximum, position.round(), intensity, padded_shape)
        dye = rng.poisson(scene.dye * density) / scene.dye
        image = gain * ndimage.gaussian_filter(dye, scene.blur)[padding:-padding, padding:-padding]
        noise_std = np.sqrt(scene.noise**2 + scene.shot_noise**2 * image)
        yield image + haze + noise_std * rng.normal(size=scene.shape)


def _sample_radii(curve: np.ndarray, scene: FilamentScene, rng: np.random.Generator) -> np.ndarray:
    """Return the (filaments, samples) radii, including the spherical swellings ("bulbs")."""
    filament_count, sample_count, _ = curve.shape
    arc_length = _compute_sample_spacing(curve).cumsum(axis=1)
    total_length = arc_length[:, -1:]
    # Each filament may have three bulbs: inside its first end, in its middle, inside its last end.
    bulb_radius = scene.width * rng.uniform(0.2, 0.8, (3, filament_count, 1))
    middle = rng.uniform(0.2, 0.8, (filament_count, 1)) * total_length
    bulb_center = np.array([bulb_radius[0], middle, total_length - bulb_radius[2]])
    bulb_profile = np.sqrt(np.maximum(bulb_radius**2 - (arc_length - bulb_center) ** 2, 0))
    bulb_profile *= rng.random(bulb_radius.shape) < scene.bulbs
    variation = _sample_smooth_noise(rng, arc_length.shape, (0, sample_count / 40))
    log_radius = rng.normal(0, 0.15, (filament_count, 1)) + scene.unevenness * variation
    return scene.radius * np.exp(log_radius) + bulb_profile.max(axis=0)


def _rasterize_tubes(
    position: np.ndarray, radius: np.ndarray, intensity: np.ndarray, shape: np.ndarray
) -> np.ndarray:
    """Distribute the dye of each centreline sample over a disc, with bilinear pixel weights.

    `position` is (filaments, samples, 2). `radius` and `intensity` are (filaments, samples).
    """
    sample_count = radius.shape[1]
    # A Vogel spiral on the unit disc, whose angle continues from one sample to the next.
    index = np.arange(sample_count * CROSS_SECTION_POINT_COUNT).reshape(sample_count, -1)
    spiral_radius = np.sqrt((index % CROSS_SECTION_POINT_COUNT + 0.5) / CROSS_SECTION_POINT_COUNT)
    spiral = spiral_radius * np.exp(1j * GOLDEN_ANGLE_RADIANS * index)
    points = position[:, :, None] + radius[..., None, None] * np.dstack([spiral.real, spiral.imag])
    dye_per_sample = np.minimum(intensity, MAX_TUBE_INTENSITY) * _compute_sample_spacing(position)
    dye_per_point = (dye_per_sample / CROSS_SECTION_POINT_COUNT)[..., None]
    density = np.zeros(shape)
    for corner in np.ndindex(2, 2):
        pixel = np.floor(points) + corner
        weight = (1 - abs(points - pixel)).prod(axis=-1)
        density += _accumulate_pixels(np.add, pixel, dye_per_point * weight, shape)
    return density


def _accumulate_pixels(
    reduction: np.ufunc, pixel: np.ndarray, values: np.ndarray, shape: np.ndarray
) -> np.ndarray:
    """Return an image of `values`, reduced at their (..., 2) integer-valued `pixel` coordinates."""
    padded = np.zeros(shape + 2)  # out-of-bounds pixels are clipped to a border that is discarded
    padded_pixel = np.moveaxis(pixel, -1, 0).astype(int) + 1
    flat_index = np.ravel_multi_index(padded_pixel, padded.shape, mode="clip")
    reduction.at(padded.reshape(-1), flat_index.ravel(), values.ravel())
    return padded[1:-1, 1:-1]


def _compute_sample_spacing(curve: np.ndarray) -> np.ndarray:
    """Return the arc length per sample of a (filaments, samples, D) array."""
    return np.linalg.norm(np.gradient(curve, axis=1), axis=2)


def _sample_smooth_noise(
    rng: np.random.Generator, shape: tuple[int, int], sigma: float | tuple[float, float]
) -> np.ndarray:
    """Return Gaussian noise of unit variance, smoothed over `sigma` elements along each axis."""
    noise = ndimage.gaussian_filter(rng.normal(size=shape), sigma)
    return noise / noise.std()
