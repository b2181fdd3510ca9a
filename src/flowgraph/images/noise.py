"""Estimation of a frame's pixel noise."""

import numpy as np

MAX_SAMPLED_ROWS = 16  # bounds the cost on large frames
MAX_TIE_FRACTION = 0.25  # with more equal neighbours, the median underestimates the noise
MAD_TO_SIGMA = 1.4826  # a Gaussian's standard deviation over its median absolute deviation


def estimate_pixel_noise(image: np.ndarray) -> float:
    """Return the noise's standard deviation, from differences between horizontal neighbours.

    The result is infinite for an image that is one pixel wide.
    """
    differences = np.abs(np.diff(image[:: len(image) // MAX_SAMPLED_ROWS + 1]))
    if not differences.size:
        return np.inf
    # The median is robust to objects' edges, but misses the noise of a mostly zero background.
    if np.mean(differences == 0) > MAX_TIE_FRACTION:
        difference_std = np.sqrt(np.mean(differences**2))
    else:
        difference_std = MAD_TO_SIGMA * np.median(differences)
    return float(difference_std / np.sqrt(2))
