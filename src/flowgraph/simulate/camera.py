"""Digitise simulated intensities as a 16-bit camera does."""

import numpy as np

OFFSET_COUNTS = 12_000  # the count at intensity 0, which leaves headroom for dark objects
COUNTS_PER_UNIT_INTENSITY = 1_500


def convert_to_counts(intensity: np.ndarray) -> np.ndarray:
    """Convert an image in units of a typical object's contrast to uint16 counts."""
    counts = OFFSET_COUNTS + COUNTS_PER_UNIT_INTENSITY * intensity
    return np.clip(counts, 0, np.iinfo(np.uint16).max).astype(np.uint16)
