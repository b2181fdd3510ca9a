"""The parameters of simulated filament movies: two presets and a random distribution."""

import math
from dataclasses import dataclass

import numpy as np

FWHM_PER_SIGMA = math.sqrt(8 * math.log(2))  # the full width at half maximum of a unit Gaussian


@dataclass(frozen=True)
class FilamentScene:
    """The parameters of geometry, motion and imaging for `filament_movie`.

    Lengths are in pixels, and intensities in units of the peak intensity of a typical filament.

    Attributes
    ----------
    shape : (int, int)
        The height and width of the images.
    filaments : int
        The number of filaments.
    length : (float, float)
        The minimum and maximum length of a filament.
    bend : float
        The standard deviation of the turning angle at each spline control point, in radians.
    margin : float
        The fraction of the field of view, on each side, that contains no initial filament centre.
    rings : float
        The fraction of filaments that are closed loops.
    branches : float
        The fraction of open filaments that are attached to another filament at one end.
    drift, wiggle : float
        The standard deviation of the displacement per frame along each axis: of an entire
        filament, and of each control point.
    persistence : float
        The correlation between consecutive displacements of an entire filament.
    blur : float
        The standard deviation of the point spread function.
    radius : float
        The radius of a filament before blurring. 0 gives a line that is one pixel wide.
    bulbs : float
        The probability of a swelling at each end and in the middle. Requires `radius > 0`.
    unevenness : float
        The standard deviation of the log intensity and of the log radius along a filament.
    variety : float
        The standard deviation of the log intensity between filaments.
    dye : float
        The Poisson mean of the number of fluorophores per pixel of length.
    haze : float
        The standard deviation of a smooth, static background.
    noise : float
        The standard deviation of the read noise.
    shot_noise : float
        The standard deviation of the signal-dependent noise at intensity 1.
    """

    shape: tuple[int, int] = (192, 192)
    filaments: int = 10
    length: tuple[float, float] = (20, 55)
    bend: float = 0.35
    margin: float = 0.1
    rings: float = 0.0
    branches: float = 0.0
    drift: float = 0.7
    wiggle: float = 0.25
    persistence: float = 0.0
    blur: float = 1.3
    radius: float = 0.0
    bulbs: float = 0.0
    unevenness: float = 0.0
    variety: float = 0.0
    dye: float = 5.0
    haze: float = 0.0
    noise: float = 0.12
    shot_noise: float = 0.0

    @property
    def width(self) -> float:
        """The full width at half maximum of a typical filament in the image, in pixels."""
        return math.hypot(FWHM_PER_SIGMA * self.blur, 1.5 * self.radius)


PAPER_SCENE = FilamentScene()
HARD_SCENE = FilamentScene(filaments=20, blur=1.8, noise=0.25, drift=1.0)


def random_scene(rng: np.random.Generator, side: float = 32) -> FilamentScene:
    """Sample widely varied filament parameters, for training by domain randomisation.

    Parameters
    ----------
    rng : numpy.random.Generator
    side : float
        The side length of the square images, in filament widths.

    Returns
    -------
    FilamentScene
    """

    def sample_log_uniform(low: float, high: float, probability: float = 1) -> float:
        """Return a log-uniform sample with the given `probability`, and 0 otherwise."""
        return math.exp(rng.uniform(math.log(low), math.log(high))) * (rng.random() < probability)

    # The shipped weights were trained on these samples. Reordering any draw, which includes
    # reordering keyword arguments, changes the sample for a seed.
    blur = sample_log_uniform(0.9, 2.4)
    radius = blur * sample_log_uniform(0.2, 2.2, probability=0.55)
    width = FilamentScene(blur=blur, radius=radius).width
    length = width * sample_log_uniform(5, 24)
    area_fraction = sample_log_uniform(0.03, 0.2)
    return FilamentScene(
        shape=(round(side * width),) * 2,
        filaments=math.ceil(side**2 * width / length * area_fraction),
        length=(length * sample_log_uniform(0.3, 0.8), length * 1.4),
        bend=sample_log_uniform(0.1, 0.7),
        margin=0,
        rings=sample_log_uniform(0.1, 0.4, probability=0.4),
        branches=sample_log_uniform(0.05, 0.4, probability=0.35),
        drift=width * sample_log_uniform(0.05, 0.4),
        wiggle=width * sample_log_uniform(0.02, 0.12),
        persistence=sample_log_uniform(0.3, 0.95, probability=0.3),
        blur=blur,
        radius=radius,
        bulbs=sample_log_uniform(0.15, 0.7, probability=0.7 if radius > 0 else 0),
        unevenness=sample_log_uniform(0.08, 0.35, probability=0.5),
        variety=sample_log_uniform(0.1, 0.5, probability=0.5),
        dye=sample_log_uniform(2.5, 100),
        haze=sample_log_uniform(0.05, 0.5, probability=0.4),
        noise=width * sample_log_uniform(0.008, 0.085),
        shot_noise=width * sample_log_uniform(0.01, 0.05, probability=0.4),
    )
