"""Simulate the shape and contrast of moving cells, with mitotic rounding and growth."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from flowgraph.simulate.cell_appearance import Look
from flowgraph.simulate.cell_dynamics import CellStates
from flowgraph.simulate.cell_shapes import HARMONICS, Shapes

GROWTH_FRAMES = 6  # the time in which a daughter grows to full size
MAX_CONTRAST_Z_SCORE = 2.2  # excludes cells that would be invisible or saturated

# Each cell has a vector of standard normal latent variables, which follow AR(1) processes and are
# inherited by its daughters. These are the indices into that vector.
SIZE, CONTRAST, ELONGATION, ORIENTATION = range(4)
TEXTURE_OFFSET = slice(4, 6)
FOURIER_REAL = slice(6, None, 2)
FOURIER_IMAGINARY = slice(7, None, 2)
LATENT_COUNT = 6 + 2 * len(HARMONICS)


class CellMorphology(NamedTuple):
    """What the renderer needs to know about the N cells of one frame."""

    shapes: Shapes
    contrast: np.ndarray  # relative to a typical cell
    roundness: np.ndarray  # 0 in interphase, 1 when fully rounded for mitosis
    texture_offset: np.ndarray  # (N, 2) into the periodic texture tile, in tile widths


def simulate_morphology(
    motion: Iterable[CellStates], look: Look, diameter: float, rng: np.random.Generator
) -> Iterator[tuple[CellStates, CellMorphology]]:
    """Yield the states of each frame of `motion`, with the morphology of its cells."""
    relative_rate = np.ones(LATENT_COUNT)
    relative_rate[[SIZE, CONTRAST]] = 0.15
    relative_rate[TEXTURE_OFFSET] = 0.03
    innovation_std = relative_rate * look.restlessness
    autocorrelation = np.sqrt(1 - innovation_std**2)
    wave_vectors = rng.normal(0, 0.15 / diameter, (2, 2))
    for frame, states in enumerate(motion):
        innovation = rng.normal(size=(len(states.age), LATENT_COUNT))
        if frame == 0:
            latent = rng.normal(size=innovation.shape)
        latent = autocorrelation * latent[states.predecessor] + innovation_std * innovation

        frames_from_division = np.minimum(states.frames_to_division, states.age + 0.3)
        roundness = np.clip(1.4 * (1 - frames_from_division / look.rounding_frames), 0, 1)
        # The orientation is a smooth function of position, so that neighbors align.
        field_angle = 2 * np.sin(states.position @ wave_vectors).sum(axis=1)
        interphase_angle = field_angle + 0.45 * latent[:, ORIENTATION]
        shapes = _build_shapes(states, latent, roundness, interphase_angle, look, diameter)
        contrast_z_score = latent[:, CONTRAST].clip(-MAX_CONTRAST_Z_SCORE, MAX_CONTRAST_Z_SCORE)
        contrast = np.exp(look.brightness_spread * contrast_z_score)
        yield states, CellMorphology(shapes, contrast, roundness, latent[:, TEXTURE_OFFSET])


def _build_shapes(
    states: CellStates,
    latent: np.ndarray,
    roundness: np.ndarray,
    interphase_angle: np.ndarray,
    look: Look,
    diameter: float,
) -> Shapes:
    """Interpolate by `roundness` between each cell's interphase shape and its mitotic shape."""
    relative_size = np.interp(states.age, [0, GROWTH_FRAMES], [look.newborn_size, 1])
    is_after_division = states.frames_to_division > states.age
    relative_size *= 1 + roundness * (look.round_size - 1) * np.where(is_after_division, 0.5, 1)

    # Elongation is interpolated as the complex number log_aspect_ratio * exp(2i * angle).
    interphase_log_aspect = np.maximum(look.elongation * (1 + 0.35 * latent[:, ELONGATION]), 0)
    interphase_elongation = interphase_log_aspect * np.exp(2j * interphase_angle)
    # A metaphase plate is elongated throughout mitosis, a cell body only in its last frame.
    is_metaphase_plate = look.round_elongation < 0
    is_elongated = (states.frames_to_division == 0) | is_metaphase_plate
    mitotic_weight = roundness * (look.round_elongation * is_elongated)
    division_direction = states.division_axis @ [1j, 1]  # (y, x) as x + iy
    elongation = (1 - roundness) * interphase_elongation + mitotic_weight * division_direction**2

    fourier_noise = latent[:, FOURIER_REAL] + 1j * latent[:, FOURIER_IMAGINARY]
    fourier_coefficients = fourier_noise * 1.5 * look.raggedness / HARMONICS**0.8
    return Shapes(
        center=states.position,
        radius=diameter / 2 * relative_size * np.exp(look.size_spread * latent[:, SIZE]),
        log_aspect_ratio=np.abs(elongation),
        angle=np.angle(elongation) / 2,
        spindle_length=look.spindle * (1 - roundness),
        fourier_coefficients=fourier_coefficients * (1 - 0.9 * roundness[:, None]),
    )
