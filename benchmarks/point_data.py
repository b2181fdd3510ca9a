"""Simulated detections with ground truth. Each scenario isolates one difficulty."""

from flowgraph.simulate import dividing_cells, particles

Z_SPACING_PIXELS = 5
STAGE_JUMP_FRAME = 20
STAGE_JUMP_PIXELS = 45, -70  # along y and x


def simulate_anisotropic_z(seed):
    """Simulate 3D nuclei whose z is a plane index. The tracker does not get the spacing."""
    scene = dividing_cells(150, 40, (100, 250, 250), step=3, seed=seed)
    return scene._replace(points=scene.points.assign(z=(scene.points.z / Z_SPACING_PIXELS).round()))


def simulate_dense_brownian_motion(seed):
    """Simulate steps, along each axis, of a quarter of the nearest-neighbour distance."""
    return particles(400, 40, (256, 256), step=1.5, seed=seed)


def simulate_fast_directed_motion(seed):
    """Simulate independent, persistent motion, with steps near the nearest-neighbour distance."""
    return particles(150, 40, step=12, persistence=0.98, seed=seed)


def simulate_stage_jump(seed):
    """Simulate dividing cells, with one sudden translation of the field of view."""
    scene = dividing_cells(150, 40, seed=seed)
    scene.points.loc[scene.points.frame >= STAGE_JUMP_FRAME, ["y", "x"]] += STAGE_JUMP_PIXELS
    return scene


def simulate_turnover(seed):
    """Simulate the replacement of 1% of the objects per frame. Entries can resemble divisions."""
    return particles(200, 40, step=3, persistence=0.5, turnover=0.01, seed=seed)


SCENARIOS = {
    "anisotropic z": simulate_anisotropic_z,
    "dense Brownian motion": simulate_dense_brownian_motion,
    "fast directed motion": simulate_fast_directed_motion,
    "stage jump": simulate_stage_jump,
    "turnover, no divisions": simulate_turnover,
}
