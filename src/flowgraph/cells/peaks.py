"""Occupancy maps and their peaks. All lengths are in working pixels (a tenth of a cell)."""

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

MIN_NORMALIZED_DEPTH = 0.7  # the threshold of Massoudi et al.
MIN_PEAK_HEIGHT = 0.2  # twice the centre heatmap's value at a cell's boundary
PEAK_WINDOW_PIXELS = 5  # half a cell diameter
MAX_SADDLE_DISTANCE_PIXELS = 12  # peaks farther apart do not lie in one cell
SADDLE_SAMPLE_COUNT = 9  # along the segment between two peaks, including both


def compute_normalized_depth(mask: np.ndarray) -> np.ndarray:
    """Return the distance transform over its maximum in each component, with low values zeroed."""
    if mask.all():  # the distance to the background is undefined
        return np.zeros(mask.shape)
    depth = ndimage.distance_transform_edt(mask)
    components, component_count = ndimage.label(mask)
    max_depth = np.ones(component_count + 1)
    np.maximum.at(max_depth, components[mask], depth[mask])
    depth /= max_depth[components]
    return np.where(depth >= MIN_NORMALIZED_DEPTH, depth, 0)


def suppress_non_maxima(heatmap: np.ndarray) -> np.ndarray:
    """Set `heatmap` to 0 except at its local maxima, so that each cell gives one candidate.

    A maximum on the border is also dropped: it belongs to a cell whose centre is outside the image.
    """
    local_maximum = ndimage.maximum_filter(heatmap, PEAK_WINDOW_PIXELS)
    is_peak = (heatmap >= MIN_PEAK_HEIGHT) & (heatmap == local_maximum)
    is_peak[[0, -1]] = is_peak[:, [0, -1]] = False
    return np.where(is_peak, heatmap, 0)


def pool_maxima(image: np.ndarray, bin_side: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the maximum of each square bin, (rows, columns), and its pixel, (rows, columns, 2)."""
    padded = np.pad(image, [(0, -size % bin_side) for size in image.shape])
    rows, columns = (size // bin_side for size in padded.shape)
    blocks = padded.reshape(rows, bin_side, columns, bin_side).swapaxes(1, 2)
    bins = blocks.reshape(rows, columns, -1)
    offset_in_bin = np.divmod(bins.argmax(axis=2), bin_side)
    return bins.max(axis=2), np.dstack(np.indices((rows, columns)) * bin_side + offset_in_bin)


def refine_peak_positions(image: np.ndarray, pixel: np.ndarray) -> np.ndarray:
    """Return sub-pixel positions of the peaks at (N, 2) `pixel`, by a parabolic fit per axis."""
    padded, padded_pixel = np.pad(image, 1, mode="edge"), pixel + 1
    shifts = []
    for step in np.eye(2, dtype=int):
        lower, center, upper = (padded[*(padded_pixel + k * step).T] for k in (-1, 0, 1))
        curvature = 2 * center - lower - upper
        shifts.append((upper - lower) / np.maximum(2 * curvature, 1e-6))
    return pixel + np.transpose(shifts).clip(-0.5, 0.5)


def compute_saddle_heights(
    heatmap: np.ndarray, position: np.ndarray, peak_height: np.ndarray
) -> np.ndarray:
    """Return, for each of N peaks, its highest saddle to a higher peak nearby, or 0 without one.

    A saddle is the minimum of `heatmap` on the segment between two peaks. If it is high, both peaks
    probably belong to one cell.
    """
    pairs = KDTree(position).query_pairs(MAX_SADDLE_DISTANCE_PIXELS, output_type="ndarray")
    first, second = pairs.T
    samples = np.linspace(position[first], position[second], SADDLE_SAMPLE_COUNT)[1:-1]
    pair_saddle = ndimage.map_coordinates(heatmap, samples.T, order=1, mode="nearest").min(axis=1)
    lower_peak = np.where(peak_height[first] < peak_height[second], first, second)
    saddle_height = np.zeros(len(position))
    np.maximum.at(saddle_height, lower_peak, pair_saddle)
    return saddle_height
