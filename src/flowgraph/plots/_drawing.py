"""Drawing operations and colours that several plots share."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.image import AxesImage

# RGBA rows of "tab10", without its grey, which marks unused points.
LINEAGE_PALETTE = np.array(colormaps["tab10"]([0, 1, 2, 3, 4, 5, 6, 8, 9]))


def draw_image(axes: Axes, images: Any, frame: int) -> AxesImage:
    """Draw `images[frame]`, or its maximum projection if it is 3D, and freeze the axis limits."""
    if not 0 <= frame < len(images):
        raise ValueError(f"frame {frame} is out of range: images has {len(images)} frames, from 0")
    image = np.asarray(images[int(frame)])
    artist = axes.imshow(image.max(axis=0) if image.ndim == 3 else image, cmap="gray")
    axes.set_autoscale_on(False)
    return artist


def draw_markers(axes: Axes, xy: np.ndarray, **style: Any) -> PathCollection:
    """Call `axes.scatter` on the (N, 2) positions `xy`."""
    return axes.scatter(xy[:, 0], xy[:, 1], **style)
