"""Simulate the motion of filaments: splines that translate and deform at random."""

from collections.abc import Iterator

import numpy as np
from scipy import ndimage

from flowgraph.simulate.filament_scenes import FilamentScene

CONTROL_POINT_COUNT = 7  # per filament
AXIS_MOBILITY = np.array([0.01, 1, 1])  # relative motion along z, y and x: the specimen is flat
# The fraction of the deformation that decays in each frame, which keeps the curvature bounded.
DEFORMATION_DECAY_RATE = 0.02
# Correlates the displacements of adjacent control points. The unit norm preserves their variance.
SMOOTHING_KERNEL = np.array([1, 2, 1]) / np.sqrt(6)


def simulate_filament_motion(
    scene: FilamentScene,
    is_ring: np.ndarray,
    is_branch: np.ndarray,
    speed: float,
    rng: np.random.Generator,
) -> Iterator[np.ndarray]:
    """Yield the (filaments, CONTROL_POINT_COUNT, 3) control points of each frame indefinitely.

    The ends of a ring coincide. A branch starts at an interior control point of another filament.
    """
    undeformed = _sample_initial_control_points(scene, is_ring, rng)
    parent_filament = rng.choice(np.flatnonzero(~is_branch), is_branch.sum())
    attachment_index = rng.integers(1, CONTROL_POINT_COUNT - 1, len(parent_filament))
    deformation = np.zeros(undeformed.shape)
    velocity = rng.normal(size=(scene.filaments, 1, 3))  # in units of `scene.drift`
    while True:
        control_points = undeformed + deformation
        control_points[is_ring, -1] = control_points[is_ring, 0]
        attachment = control_points[parent_filament, attachment_index]
        control_points[is_branch] += (attachment - control_points[is_branch, 0])[:, None]
        yield control_points

        innovation = np.sqrt(1 - scene.persistence**2) * rng.normal(size=velocity.shape)
        velocity = scene.persistence * velocity + innovation
        undeformed = undeformed + speed * scene.drift * AXIS_MOBILITY * velocity
        noise = ndimage.convolve1d(rng.normal(size=undeformed.shape), SMOOTHING_KERNEL, axis=1)
        deformation_step = speed * scene.wiggle * AXIS_MOBILITY * noise
        deformation = (1 - DEFORMATION_DECAY_RATE) * deformation + deformation_step


def _sample_initial_control_points(
    scene: FilamentScene, is_ring: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Return a chain of equal segments with random turning angles per filament, at z = 0."""
    count, segment_count = scene.filaments, CONTROL_POINT_COUNT - 1
    turning_angle = rng.normal(0, scene.bend, (count, segment_count))
    turning_angle[is_ring] = 2 * np.pi / segment_count + turning_angle[is_ring] / 4
    heading = rng.uniform(0, 2 * np.pi, (count, 1)) + turning_angle.cumsum(axis=1)
    direction = np.dstack([np.zeros_like(heading), np.sin(heading), np.cos(heading)])
    length = rng.uniform(*scene.length, (count, 1, 1))
    segments = length / segment_count * direction
    control_points = np.insert(segments.cumsum(axis=1), 0, 0, axis=1)
    center = rng.uniform(scene.margin, 1 - scene.margin, (count, 1, 3)) * [0, *scene.shape]
    return control_points - control_points.mean(axis=1, keepdims=True) + center
