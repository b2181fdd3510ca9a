"""Star-convex shapes of simulated cells and debris, and their rasterisation."""

from typing import NamedTuple

import numpy as np

from flowgraph._utils.jit import compile_kernel

HARMONICS = np.arange(2, 8)  # the Fourier orders that perturb an outline
MAX_RASTER_RADIUS = 1.9  # normalised: rasterise beyond the outline, to include its halo
BACKGROUND_RADIUS = 9.0  # normalised: the value of pixels outside the range of every shape
MIN_OUTLINE_RADIUS = 0.4  # normalised: keeps a strongly perturbed outline away from the centre
SPINDLE_EXPONENT = 24  # cos(angle) ** 24 has a narrow peak at each end of the major axis
SPINDLE_MEAN = 0.16  # the mean of that function, subtracted to preserve the mean radius


class Shapes(NamedTuple):
    """N ellipses, each with pointed ends and a Fourier perturbation of its outline."""

    center: np.ndarray  # (N, 2) y and x, in pixels
    radius: np.ndarray  # of the disc with the ellipse's area, in pixels
    log_aspect_ratio: np.ndarray
    angle: np.ndarray  # of the major axis, in radians from x towards y
    spindle_length: np.ndarray  # of the pointed ends, relative to the semi-major axis
    fourier_coefficients: np.ndarray  # (N, len(HARMONICS)) complex


class ShapeRaster(NamedTuple):
    """Images that give the coordinates of each pixel relative to its nearest shape.

    Radii are normalised: 0 at the centre of a shape and 1 on its outline.
    """

    shape_index: np.ndarray  # -1 outside the range of every shape
    radius: np.ndarray
    second_radius: np.ndarray  # relative to the second nearest shape
    ellipse_radius: np.ndarray  # relative to the unperturbed ellipse
    major_coordinate: np.ndarray  # along the major axis, in pixels
    minor_coordinate: np.ndarray  # along the minor axis, in pixels


def rasterize_shapes(shapes: Shapes, image_shape: tuple[int, int]) -> ShapeRaster:
    """Assign each pixel to the shape in which its normalised radius is smallest."""
    raster = ShapeRaster(
        shape_index=np.full(image_shape, -1, np.int32),
        radius=np.full(image_shape, BACKGROUND_RADIUS, np.float32),
        second_radius=np.full(image_shape, BACKGROUND_RADIUS, np.float32),
        ellipse_radius=np.full(image_shape, BACKGROUND_RADIUS, np.float32),
        major_coordinate=np.zeros(image_shape, np.float32),
        minor_coordinate=np.zeros(image_shape, np.float32),
    )
    _fill_raster(shapes, raster)
    return raster


@compile_kernel(fastmath=True)
def _fill_raster(shapes: Shapes, raster: ShapeRaster) -> None:
    """Write each shape into `raster`. Positions are complex numbers, x + iy."""
    height, width = raster.shape_index.shape
    for k, (center_y, center_x) in enumerate(shapes.center):
        stretch = np.exp(shapes.log_aspect_ratio[k] / 2)
        size, rotation = shapes.radius[k], np.exp(-1j * shapes.angle[k])
        extent = size * max(stretch, 1 / stretch) * (MAX_RASTER_RADIUS + shapes.spindle_length[k])
        top, bottom = max(int(center_y - extent), 0), min(int(center_y + extent) + 1, height)
        left, right = max(int(center_x - extent), 0), min(int(center_x + extent) + 1, width)
        for y in range(top, bottom):
            for x in range(left, right):
                local = complex(x - center_x, y - center_y) * rotation
                normalized = complex(local.real / stretch, local.imag * stretch) / size
                ellipse_radius = np.sqrt(normalized.real**2 + normalized.imag**2) + 1e-6
                if ellipse_radius > MAX_RASTER_RADIUS + shapes.spindle_length[k]:
                    continue
                harmonic = direction = normalized / ellipse_radius
                spindle_profile = direction.real**SPINDLE_EXPONENT - SPINDLE_MEAN
                outline_radius = 1 + shapes.spindle_length[k] * spindle_profile
                for coefficient in shapes.fourier_coefficients[k]:
                    harmonic *= direction
                    outline_radius += (coefficient * harmonic).real
                radius = ellipse_radius / max(outline_radius, MIN_OUTLINE_RADIUS)
                raster.second_radius[y, x] = min(
                    raster.second_radius[y, x], max(radius, raster.radius[y, x])
                )
                if radius < raster.radius[y, x]:
                    raster.shape_index[y, x] = k
                    raster.radius[y, x] = radius
                    raster.ellipse_radius[y, x] = ellipse_radius
                    raster.major_coordinate[y, x] = local.real
                    raster.minor_coordinate[y, x] = local.imag
