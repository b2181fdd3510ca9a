"""Render simulated cells and debris, and model the optics and the camera.

The model is phenomenological: its numeric coefficients set the appearance, and are not physical
constants. `Look` documents the parameters.
"""

from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.special import expit

from flowgraph.simulate.cell_appearance import Look
from flowgraph.simulate.cell_morphology import CellMorphology
from flowgraph.simulate.cell_shapes import HARMONICS, ShapeRaster, Shapes, rasterize_shapes

MOBILE_ARTIFACT_FRACTION = 0.25  # of debris and smudges; the rest are stationary
MIN_ILLUMINATION_FIELD_DIAMETERS = 25  # a smaller image is illuminated as a crop of such a field
TEXTURE_TILE_PIXELS = 96  # the side of the periodic noise image from which textures are sampled
TEXTURE_SIGMA_PIXELS = 2  # the Gaussian smoothing of that image
COARSE_TEXTURE_FREQUENCY = 0.4  # relative to the fine texture


class _Artifacts(NamedTuple):
    """Debris particles or smudges, which are stationary or perform a random walk."""

    shapes: Shapes
    step_std: np.ndarray  # (N, 1) in pixels per frame


class _Fringes(NamedTuple):
    """The concentric diffraction fringes of each smudge."""

    amplitude: np.ndarray
    frequency: np.ndarray  # in radians per normalised radius
    phase: np.ndarray


class CellRenderer:
    """Render the frames of one movie, with its own illumination, background and artefacts."""

    def __init__(
        self, look: Look, shape: tuple[int, int], diameter: float, rng: np.random.Generator
    ) -> None:
        self._look, self._shape, self._diameter, self._rng = look, shape, diameter, rng
        tile_shape = TEXTURE_TILE_PIXELS, TEXTURE_TILE_PIXELS
        self._texture_tile = _sample_periodic_noise(rng, tile_shape, TEXTURE_SIGMA_PIXELS)
        self._compression_block_size = max(round(diameter * rng.uniform(0.3, 1.3)), 1)
        self._shading_direction = rng.normal(size=2)
        self._illumination = self._sample_illumination()
        background_sigma = diameter * rng.uniform(0.05, 0.6)
        self._background = look.mottle * _sample_periodic_noise(rng, shape, background_sigma)
        speckle_sigma = diameter * rng.uniform(0.07, 0.2)
        self._smudge_speckle = 1 + 0.5 * _sample_periodic_noise(rng, shape, speckle_sigma)

        self._debris = self._sample_artifacts(look.debris, look.debris_size, mean_log_aspect=0.6)
        debris_count = len(self._debris.step_std)
        sign = np.where(rng.random(debris_count) < look.dark_debris, -1, 1)
        # Background pixels have the shape index -1, which selects the appended 0.
        self._debris_intensity = np.append(sign * rng.uniform(0.3, 1.6, debris_count), 0)

        smudge_size = rng.uniform(0.7, 2.2)
        self._smudges = self._sample_artifacts(look.smudges, smudge_size, mean_log_aspect=0.15)
        # The extra row is unused. Removing it would change the movie for every seed.
        sample_shape = len(self._smudges.step_std) + 1, 3
        amplitude, root_frequency, phase = rng.uniform([0.04, 0, 0], [0.4, 3, 6], sample_shape).T
        self._fringes = _Fringes(amplitude, root_frequency**2, phase)

    def render_frame(self, raster: ShapeRaster, morphology: CellMorphology) -> np.ndarray:
        """Return the next (Y, X) frame, given the raster of `morphology.shapes`."""
        image = np.zeros(self._shape, np.float32)
        in_range = raster.shape_index >= 0
        pixels = ShapeRaster(*(channel[in_range] for channel in raster))
        image[in_range] = self._compute_cell_intensity(pixels, morphology)
        self._add_artifacts(image)
        return self._apply_camera(self._apply_optics(image))

    def _compute_cell_intensity(
        self, pixels: ShapeRaster, morphology: CellMorphology
    ) -> np.ndarray:
        """Return the intensity of P pixels, given as a raster with (P,) fields."""
        look, cell_index = self._look, pixels.shape_index
        # Touching cells compress each other, so that both outlines pass midway between them.
        midway_radius = np.minimum((pixels.radius + pixels.second_radius) / 2, 1)
        radius = pixels.radius + look.seam * (pixels.radius / midway_radius - pixels.radius)
        squared_radius = np.minimum(radius, 1) ** 2

        texture_offset = TEXTURE_TILE_PIXELS * morphology.texture_offset[cell_index].T
        local = np.array([pixels.major_coordinate, pixels.minor_coordinate])
        texture_position = local * TEXTURE_SIGMA_PIXELS / (look.grain * self._diameter)
        fine = self._interpolate_texture(texture_position + texture_offset)
        coarse = self._interpolate_texture(
            texture_position * COARSE_TEXTURE_FREQUENCY + texture_offset
        )
        ring_modulation = np.maximum(1 + 0.6 * coarse, 0)
        ruffle_modulation = np.maximum(1 - 0.4 * coarse + 0.5 * fine, 0)

        nuclear_radius = np.abs(pixels.ellipse_radius + look.raggedness * coarse)
        nuclear_ring_profile = _evaluate_gaussian(nuclear_radius - 1.3 * look.nucleus_size, 0.15)
        dome_profile = 1 - look.dome * squared_radius
        interphase = (
            look.body * dome_profile
            + look.nucleus * _evaluate_gaussian(nuclear_radius**2, look.nucleus_size**2)
            + look.nucleus_ring * nuclear_ring_profile * ring_modulation
            + look.rim * _evaluate_gaussian(radius - 0.87, 0.15) * ruffle_modulation
            + look.spots * np.maximum(0.8 * coarse + 0.6 * fine - 1, 0)
        )
        mitotic = look.glow * (1 - look.glow_dome * (squared_radius - 0.5))
        texture = look.texture * fine * dome_profile
        interior = interphase + morphology.roundness[cell_index] * (mitotic - interphase) + texture

        coverage = expit((1 - radius) * np.minimum(1.5 * self._diameter, 20))
        coverage /= 1 + 2 * np.maximum(pixels.ellipse_radius - 1.1, 0)  # protrusions are thin
        ring_profile = _evaluate_gaussian(radius - 1 - 1.5 * look.ring_width, 2 * look.ring_width)
        ring = look.ring * ring_profile * (0.6 + 0.4 * ring_modulation)
        return morphology.contrast[cell_index] * (coverage * interior + ring)

    def _interpolate_texture(self, position: np.ndarray) -> np.ndarray:
        return ndimage.map_coordinates(self._texture_tile, position, order=1, mode="grid-wrap")

    def _add_artifacts(self, image: np.ndarray) -> None:
        """Advance the debris and the smudges by one frame, and add them to `image` in place."""
        debris = self._advance_artifacts(self._debris)
        smudges = self._advance_artifacts(self._smudges)
        image += self._debris_intensity[debris.shape_index] * expit(4 * (1 - debris.radius))
        in_range = smudges.shape_index >= 0
        radius, smudge_index = smudges.radius[in_range], smudges.shape_index[in_range]
        amplitude, frequency, phase = (values[smudge_index] for values in self._fringes)
        fringes = amplitude * np.cos(frequency * radius + phase) * _evaluate_gaussian(radius**2, 1)
        image[in_range] += fringes * self._smudge_speckle[in_range]

    def _apply_optics(self, image: np.ndarray) -> np.ndarray:
        """Apply the halo, the directional shading and the blur, and add the background."""
        look, diameter = self._look, self._diameter
        image -= look.halo * ndimage.gaussian_filter(image, look.halo_width * diameter)
        if look.relief:
            shading = np.tensordot(self._shading_direction, np.gradient(image), 1) * diameter / 8
            image = (image + look.relief * shading) / np.hypot(1, look.relief)
        return ndimage.gaussian_filter(image, look.blur * diameter) + self._background

    def _apply_camera(self, image: np.ndarray) -> np.ndarray:
        """Apply the illumination, flicker, saturation, noise and compression artefacts."""
        look, rng = self._look, self._rng
        image *= np.exp(min(look.uneven, 0.5) * self._illumination + look.flicker * rng.normal())
        image = np.minimum(image, look.ceiling)
        noise = look.noise * np.sqrt(1 + np.abs(image))
        noise *= rng.standard_normal(self._shape, np.float32)
        image += noise + look.uneven * self._illumination + look.flicker * rng.normal()
        if look.blockiness:
            block_y, block_x = (np.arange(n) // self._compression_block_size for n in self._shape)
            block_offset = rng.normal(0, look.blockiness, (block_y[-1] + 1, block_x[-1] + 1))
            image += block_offset[block_y][:, block_x]
        return image

    def _sample_illumination(self) -> np.ndarray:
        """Return a random linear gradient, with vignetting around a random centre."""
        rng = self._rng
        field_size = max(*self._shape, MIN_ILLUMINATION_FIELD_DIAMETERS * self._diameter)
        y, x = np.indices(self._shape, np.float32) / field_size - rng.random((2, 1, 1), np.float32)
        return rng.normal() * y + rng.normal() * x - rng.uniform(0, 2) * (y**2 + x**2)

    def _sample_artifacts(self, density: float, size: float, mean_log_aspect: float) -> _Artifacts:
        """Scatter ellipses at random. `density` and `size` are in units of the cell diameter."""
        rng, diameter = self._rng, self._diameter
        count = rng.poisson(density * np.prod(self._shape) / diameter**2)
        shapes = Shapes(
            center=rng.uniform(0, self._shape, (count, 2)),
            radius=size * diameter / 2 * np.exp(rng.uniform(-0.6, 0.35, count)),
            log_aspect_ratio=rng.exponential(mean_log_aspect, count).clip(max=1.5),
            angle=rng.uniform(0, np.pi, count),
            spindle_length=np.zeros(count),
            fourier_coefficients=np.zeros((count, len(HARMONICS)), complex),
        )
        is_mobile = rng.random((count, 1)) < MOBILE_ARTIFACT_FRACTION
        return _Artifacts(shapes, step_std=is_mobile * rng.uniform(0, diameter / 2))

    def _advance_artifacts(self, artifacts: _Artifacts) -> ShapeRaster:
        """Move `artifacts` in place by one random step, and return their raster."""
        center = artifacts.shapes.center
        center += artifacts.step_std * self._rng.normal(size=center.shape)
        return rasterize_shapes(artifacts.shapes, self._shape)


def _sample_periodic_noise(
    rng: np.random.Generator, shape: tuple[int, int], sigma: float
) -> np.ndarray:
    """Return periodic Gaussian noise of unit variance, smoothed over `sigma` pixels."""
    noise = ndimage.gaussian_filter(rng.normal(size=shape), sigma, mode="wrap")
    return (noise / noise.std()).astype(np.float32)


def _evaluate_gaussian(offset: np.ndarray, sigma: float) -> np.ndarray:
    """Evaluate a Gaussian profile whose peak is 1."""
    return np.exp(-0.5 * (offset / sigma) ** 2)
