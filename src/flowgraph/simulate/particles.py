"""Simulate particles that neither interact nor divide."""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from flowgraph.simulate.detections import NO_INDEX, Scene, sample_detections


def particles(
    count: int = 100,
    frames: int = 50,
    shape: Sequence[float] = (512, 512),
    *,
    step: float = 2.0,
    persistence: float = 0.0,
    drift: float | Sequence[float] = 0.0,
    turnover: float = 0.0,
    missed: float = 0.02,
    false: float = 0.02,
    seed: int = 0,
) -> Scene:
    """Simulate detections of particles that perform independent persistent random walks.

    Parameters
    ----------
    count : int
        The expected number of particles in the field of view.
    frames : int
        The number of frames.
    shape : sequence of float
        The size of the field of view along (z), y and x, in pixels.
    step : float
        The standard deviation of the displacement per frame along each axis, in pixels.
    persistence : float
        The correlation between consecutive displacements. 0 gives Brownian motion.
    drift : float or sequence of float
        The velocity common to all particles along each axis, in pixels per frame.
    turnover : float
        The probability, per particle and frame, that it is replaced by a new one elsewhere.
    missed : float
        The probability, per particle and frame, that it is not detected.
    false : float
        The expected number of false positives per particle and frame, at most 1.
    seed : int
        The seed of the random number generator.

    Returns
    -------
    Scene
        The detections as `points`, and the ground truth as `links`.

    Examples
    --------
    >>> import flowgraph as fg
    >>> scene = fg.simulate.particles(count=20, frames=5, shape=(32, 64, 64))
    >>> scene.points.columns.tolist()
    ['frame', 'z', 'y', 'x']
    """
    rng = np.random.default_rng(seed)
    # The periodic domain keeps the density constant. It is larger than the field of view, so that
    # a particle that wraps around is out of view in between, and starts a new track.
    domain_shape = np.add(shape, 8 * step + 2 * np.abs(drift))
    total_count = round(count * np.prod(domain_shape / shape))
    array_shape = total_count, len(shape)

    def generate_states() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        position = rng.uniform(0, domain_shape, array_shape)
        velocity = rng.normal(0, step, array_shape)
        predecessor = np.arange(total_count)
        while True:
            yield position, predecessor
            innovation = rng.normal(0, step * np.sqrt(1 - persistence**2), array_shape)
            velocity = persistence * velocity + innovation
            position = (position + velocity + drift) % domain_shape
            is_new = rng.random(total_count) < turnover
            position[is_new] = rng.uniform(0, domain_shape, array_shape)[is_new]
            predecessor = np.where(is_new, NO_INDEX, np.arange(total_count))

    return sample_detections(islice(generate_states(), frames), shape, rng, missed, false)
