"""The published baseline for tip detection (SEG): the end points of a skeleton."""

import numpy as np
from scipy import ndimage

from flowgraph.tips.preprocessing import FrameView
from flowgraph.tips.width import WORKING_WIDTH_PIXELS

MEDIAN_FILTER_PIXELS = 3  # one filament width, in working pixels
TOP_HAT_RADIUS_PIXELS = 5  # the disc must not fit inside a filament


class Skeleton:
    """A tip detector without training: median filter, top-hat, Otsu threshold and thinning.

    Examples
    --------
    >>> import flowgraph as fg
    >>> movie = fg.simulate.filament_movie(2)
    >>> tips = fg.tips.detect_tips(movie.images, 3, detector=fg.tips.Skeleton())
    """

    working_width = WORKING_WIDTH_PIXELS

    def find(self, view: FrameView) -> tuple[np.ndarray, np.ndarray]:
        """Return the (N, 2) end points of the skeleton, and log-odds of 1 for each."""
        # scikit-image is slow to import. Unlike its lazy attributes, these imports are thread-safe.
        from skimage.filters.thresholding import threshold_otsu
        from skimage.morphology import disk, thin

        smoothed = ndimage.median_filter(view.image, MEDIAN_FILTER_PIXELS)
        ridges = ndimage.white_tophat(smoothed, footprint=disk(TOP_HAT_RADIUS_PIXELS))
        skeleton = thin(ridges > threshold_otsu(ridges))
        # With mirror padding, a filament that crosses the image border has no end point there.
        neighborhood_count = ndimage.convolve(
            skeleton.astype(np.uint8), np.ones((3, 3), np.uint8), mode="mirror"
        )
        is_end_point = skeleton & (neighborhood_count == 2)  # the pixel itself and one neighbour
        end_points = np.argwhere(is_end_point & view.visible)
        return end_points.astype(float), np.ones(len(end_points))
