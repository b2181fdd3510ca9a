"""Reading of a user's foreground: a probability map, a binary mask or a label image."""

from typing import NamedTuple

import numpy as np

from flowgraph.images.movie import Movie

PROBABILITY_TOLERANCE = 1e-4  # rounding errors may put a probability this far outside 0 to 1


class Mask(NamedTuple):
    """One frame's foreground. `centroid` and `area` are None unless it has several labels."""

    probability: np.ndarray  # (Y, X)
    centroid: np.ndarray | None = None  # (labels, 2), in pixels
    area: np.ndarray | None = None  # (labels,), in pixels


def read_mask(masks: Movie, t: int) -> Mask:
    """Read frame `t`, and infer from its values which kind of mask it is."""
    mask = masks[t]
    minimum, maximum = float(mask.min()), float(mask.max())
    if minimum >= -PROBABILITY_TOLERANCE and maximum <= 1 + PROBABILITY_TOLERANCE:
        return Mask(mask.astype(np.float32).clip(0, 1))
    if minimum < 0 or (mask.dtype.kind == "f" and (mask % 1).any()):
        raise ValueError(
            f"masks[{t}] has values from {minimum:g} to {maximum:g}: masks must be binary, "
            "integer labels, or probabilities from 0 to 1"
        )
    is_foreground = mask > 0
    labels, label_index, area = np.unique(
        mask[is_foreground], return_inverse=True, return_counts=True
    )
    if len(labels) == 1:
        return Mask(is_foreground.astype(np.float32))
    if len(labels) == 2 and minimum > 0:
        raise ValueError(
            f"masks[{t}] holds only {minimum:g} and {maximum:g}: the background must be 0"
        )
    # In a label image, most pairs of adjacent foreground pixels are equal.
    is_foreground_pair = is_foreground[:, 1:] & is_foreground[:, :-1]
    is_unequal = (mask[:, 1:] != mask[:, :-1])[is_foreground_pair]
    if 2 * is_unequal.sum() > len(is_unequal):
        raise ValueError(
            f"masks[{t}] holds integers that change from pixel to pixel, so they are not "
            "labels: give a probability map as floats from 0 to 1"
        )
    centroid = [np.bincount(label_index, axis) / area for axis in np.nonzero(is_foreground)]
    return Mask(is_foreground.astype(np.float32), np.transpose(centroid), area)
