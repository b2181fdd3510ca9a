"""The appearance parameters of simulated cell movies: two presets and a random distribution."""

from dataclasses import dataclass, replace

import numpy as np


@dataclass(frozen=True)
class Look:
    """The parameters of cell shape, cell appearance and optics for `cell_movie`.

    Unless stated otherwise, lengths are in cell diameters, and intensities in units of the contrast
    of a typical cell. The defaults model phase contrast: dark cells with bright halos, which become
    round and bright before they divide.

    Attributes
    ----------
    size_spread : float
        The standard deviation of the log radius.
    elongation : float
        The mean log aspect ratio.
    raggedness : float
        The amplitude of the Fourier perturbation of the outline, relative to the radius.
    spindle : float
        The length of the pointed ends, relative to the semi-major axis.
    restlessness : float
        The rate of shape change, from 0 (constant) to 1 (independent in each frame).
    contact : float
        The distance within which cells repel each other.
    seam : float
        The visibility of the boundary between touching cells, from 0 to 1.
    body : float
        The intensity of the cytoplasm.
    dome : float
        The fraction by which `body` falls from the centre to the outline.
    nucleus : float
        The intensity that the nucleus adds.
    nucleus_size : float
        The radius of the nucleus, relative to that of the cell.
    rim : float
        The intensity of the membrane ruffles just inside the outline.
    ring, ring_width : float
        The intensity and the width of a ring just outside the outline.
    nucleus_ring : float
        The intensity of a ring around the nucleus.
    texture, grain : float
        The standard deviation and the correlation length of the intracellular texture.
    spots : float
        The intensity of sparse intracellular puncta.
    brightness_spread : float
        The standard deviation of the log contrast between cells.
    rounding_frames : int
        The number of frames of mitotic rounding before a division, and of spreading after it.
    round_size : float
        The radius of a mitotic cell, relative to its interphase radius.
    round_elongation : float
        The log aspect ratio of a mitotic cell along the division axis. A negative value gives a
        metaphase plate.
    glow : float
        The intensity of a mitotic cell.
    glow_dome : float
        As `dome`, for a mitotic cell. A negative value makes the edge brighter than the centre.
    parting : float
        The initial distance between daughters.
    newborn_size : float
        The initial radius of a daughter, relative to its final radius.
    halo, halo_width : float
        The weight and the standard deviation of a Gaussian-blurred copy that is subtracted from
        the image, to model the phase-contrast halo.
    relief : float
        The weight of directional shading, as in differential interference contrast.
    blur : float
        The standard deviation of the point spread function.
    uneven : float
        The amplitude of the illumination's variation across the field.
    mottle : float
        The standard deviation of the static background texture.
    flicker : float
        The standard deviation of the log gain and of the offset between frames.
    noise : float
        The standard deviation of the pixel noise at intensity 0.
    blockiness : float
        The standard deviation of block artefacts, as from lossy compression.
    ceiling : float
        The intensity at which the camera saturates.
    debris, debris_size : float
        The number of debris particles per square diameter, and their typical diameter.
    dark_debris : float
        The fraction of debris particles that are dark.
    smudges : float
        The number of out-of-focus dust particles per square diameter.

    Examples
    --------
    >>> import flowgraph as fg
    >>> look = fg.simulate.Look(noise=0.5, debris=0)
    >>> movie = fg.simulate.cell_movie(frames=2, shape=(64, 64), cells=3, look=look)
    """

    # Shape
    size_spread: float = 0.12
    elongation: float = 0.5
    raggedness: float = 0.08
    spindle: float = 0.15
    restlessness: float = 0.3
    contact: float = 0.8
    seam: float = 0.6
    # Interior
    body: float = -0.8
    dome: float = 0.5
    nucleus: float = -0.3
    nucleus_size: float = 0.45
    rim: float = 0.0
    ring: float = 0.35
    ring_width: float = 0.09
    nucleus_ring: float = 0.0
    texture: float = 0.2
    grain: float = 0.09
    spots: float = 0.0
    brightness_spread: float = 0.3
    # Mitosis
    rounding_frames: int = 4
    round_size: float = 0.75
    round_elongation: float = 0.3
    glow: float = 1.3
    glow_dome: float = 0.0
    parting: float = 0.7
    newborn_size: float = 0.75
    # Optics
    halo: float = 0.6
    halo_width: float = 0.3
    relief: float = 0.0
    blur: float = 0.04
    uneven: float = 0.8
    mottle: float = 0.04
    flicker: float = 0.05
    noise: float = 0.15
    blockiness: float = 0.0
    ceiling: float = np.inf
    debris: float = 0.01
    debris_size: float = 0.25
    dark_debris: float = 0.5
    smudges: float = 0.001


PHASE_CONTRAST = Look()
FLUORESCENCE = Look(
    elongation=0.3,
    raggedness=0.02,
    spindle=0,
    restlessness=0.15,
    contact=0.95,
    seam=0.8,
    body=1,
    dome=0.15,
    nucleus=0,
    ring=0,
    brightness_spread=0.7,
    rounding_frames=2,
    round_size=0.7,
    round_elongation=-0.8,
    glow=1.8,
    parting=1.2,
    newborn_size=0.65,
    halo=0,
    uneven=0.1,
    mottle=0.01,
    flicker=0.01,
    noise=0.05,
    debris=0.003,
    dark_debris=0,
    smudges=0,
)


def random_look(rng: np.random.Generator) -> Look:
    """Sample widely varied appearance parameters, for training by domain randomisation.

    Each sample has one of four modalities: dark cells in phase contrast, bright cells in phase
    contrast, flat spread cells, or fluorescent nuclei.

    Parameters
    ----------
    rng : numpy.random.Generator

    Returns
    -------
    Look
    """
    # The shipped weights were trained on these samples. Reordering any draw in this module, which
    # includes reordering keyword arguments, changes the sample for a seed.
    look = _sample_dark_phase_contrast(rng)
    match rng.choice(["dark", "bright", "spread", "fluorescent"], p=[0.27, 0.24, 0.22, 0.27]):
        case "bright":
            return _resample_as_bright_phase_contrast(look, rng)
        case "spread":
            return _resample_as_spread_cells(look, rng)
        case "fluorescent":
            return _resample_as_fluorescence(look, rng)
        case _:
            return look


def _sample_dark_phase_contrast(rng: np.random.Generator) -> Look:
    """Sample every parameter. The other modalities resample a subset."""
    return Look(
        size_spread=rng.uniform(0.05, 0.22),
        elongation=rng.uniform(0, 0.9),
        raggedness=rng.uniform(0, 0.14),
        spindle=_sample_uniform_or_zero(rng, 0, 0.5),
        restlessness=rng.uniform(0.05, 0.7),
        contact=rng.uniform(0.65, 1.05),
        seam=rng.uniform(0.3, 1),
        body=-rng.uniform(0.3, 1),
        dome=rng.uniform(0, 1),
        nucleus=rng.uniform(-0.7, 0.3),
        nucleus_size=rng.uniform(0.3, 0.6),
        rim=_sample_uniform_or_zero(rng, -0.5, 0.5, probability=0.3),
        ring=_sample_uniform_or_zero(rng, 0, 1.2, probability=0.7),
        ring_width=rng.uniform(0.05, 0.2),
        texture=rng.uniform(0, 0.35),
        grain=_sample_log_uniform(rng, 0.05, 0.2),
        spots=_sample_uniform_or_zero(rng, -0.8, 0.8, probability=0.3),
        brightness_spread=rng.uniform(0, 0.45),
        rounding_frames=int(rng.integers(1, 6)),
        round_size=rng.uniform(0.6, 0.95),
        round_elongation=_sample_uniform_or_zero(rng, 0, 0.6, probability=0.7),
        glow=rng.uniform(0.5, 2.5),
        glow_dome=rng.uniform(-0.9, 0.8),
        parting=rng.uniform(0.55, 1),
        newborn_size=rng.uniform(0.7, 0.95),
        halo=_sample_uniform_or_zero(rng, 0.3, 1, probability=0.7),
        halo_width=rng.uniform(0.15, 0.6),
        relief=_sample_uniform_or_zero(rng, 0, 2, probability=0.06),
        blur=rng.uniform(0, 0.09),
        uneven=_sample_log_uniform(rng, 0.05, 3),
        mottle=_sample_log_uniform(rng, 0.003, 0.1),
        flicker=_sample_uniform_or_zero(rng, 0, 0.2),
        noise=_sample_log_uniform(rng, 0.004, 0.25),
        ceiling=rng.uniform(1, 4),
        debris=_sample_uniform_or_zero(rng, 0.003, 0.08, probability=0.75),
        debris_size=rng.uniform(0.12, 0.33),
        dark_debris=rng.uniform(0, 1),
        smudges=_sample_uniform_or_zero(rng, 0, 0.05, probability=0.7),
        blockiness=_sample_uniform_or_zero(rng, 0, 0.04, probability=0.25),
    )


def _resample_as_bright_phase_contrast(look: Look, rng: np.random.Generator) -> Look:
    """Model negative phase contrast or low magnification, often with dense spindle-shaped cells."""
    return replace(
        look,
        elongation=rng.uniform(0.2, 1.25),
        spindle=_sample_uniform_or_zero(rng, 0.1, 1.2, probability=0.8),
        contact=rng.uniform(0.55, 0.9),
        body=rng.uniform(0.4, 1),
        dome=rng.uniform(0.4, 1),
        nucleus=rng.uniform(0, 0.7),
        rim=0,
        ring=_sample_uniform_or_zero(rng, -0.15, 0),
        texture=rng.uniform(0, 0.25),
        spots=_sample_uniform_or_zero(rng, -0.2, 0.4, probability=0.3),
        glow_dome=rng.uniform(0, 0.7),
        ceiling=rng.uniform(0.7, 2.5),
        noise=_sample_log_uniform(rng, 0.003, 0.1),
        relief=0,
        halo=rng.uniform(0.1, 0.8),
    )


def _resample_as_spread_cells(look: Look, rng: np.random.Generator) -> Look:
    """Model flat cells, which are visible mainly by their ruffles and organelles."""
    return replace(
        look,
        raggedness=rng.uniform(0.06, 0.22),
        elongation=rng.uniform(0.1, 0.8),
        contact=rng.uniform(0.9, 1.2),
        body=rng.uniform(-0.3, 0.45),
        dome=rng.uniform(0, 0.4),
        nucleus=rng.uniform(-1.2, 0.2),
        rim=-rng.uniform(0.3, 1.3),
        ring=rng.uniform(0, 0.5),
        ring_width=rng.uniform(0.04, 0.1),
        nucleus_ring=rng.uniform(0, 1),
        texture=rng.uniform(0.1, 0.5),
        grain=_sample_log_uniform(rng, 0.05, 0.12),
        noise=_sample_log_uniform(rng, 0.003, 0.06),
        size_spread=rng.uniform(0.1, 0.25),
        round_size=rng.uniform(0.5, 0.85),
        debris=rng.uniform(0, 0.2),
        debris_size=rng.uniform(0.15, 0.35),
    )


def _resample_as_fluorescence(look: Look, rng: np.random.Generator) -> Look:
    """Model fluorescent nuclei on a dark background."""
    return replace(
        look,
        elongation=rng.uniform(0, 0.55),
        raggedness=rng.uniform(0, 0.05),
        spindle=0,
        contact=rng.uniform(0.75, 1.05),
        body=1,
        dome=rng.uniform(0, 1) ** 2,
        rim=_sample_uniform_or_zero(rng, 0, 0.4, probability=0.15),
        nucleus=_sample_uniform_or_zero(rng, -0.3, 0.5, probability=0.3),
        ring=_sample_uniform_or_zero(rng, 0, 0.08, probability=0.3),
        spots=_sample_uniform_or_zero(rng, -0.4, 2.5),
        brightness_spread=rng.uniform(0.1, 1.1),
        rounding_frames=int(rng.integers(1, 4)),
        round_size=rng.uniform(0.6, 1),
        round_elongation=rng.uniform(-1.1, 0.4),
        glow=rng.uniform(0.8, 2.5),
        glow_dome=rng.uniform(0, 0.7),
        parting=rng.uniform(0.7, 1.6),
        newborn_size=rng.uniform(0.55, 0.9),
        halo=-rng.uniform(0, 0.25),
        relief=0,
        uneven=_sample_log_uniform(rng, 0.005, 0.5),
        flicker=_sample_uniform_or_zero(rng, 0, 0.03),
        mottle=_sample_log_uniform(rng, 0.001, 0.03),
        noise=_sample_log_uniform(rng, 0.002, 0.25),
        ceiling=_sample_log_uniform(rng, 2, 30),
        debris=_sample_uniform_or_zero(rng, 0.002, 0.03),
        dark_debris=0,
        smudges=0,
        blockiness=0,
    )


def _sample_log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _sample_uniform_or_zero(
    rng: np.random.Generator, low: float, high: float, probability: float = 0.5
) -> float:
    """Return a uniform sample with the given `probability`, and 0 otherwise."""
    return rng.uniform(low, high) * (rng.random() < probability)
