"""Plot tracked filament tips."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from flowgraph.tables.schema import UNUSED


def draw_tips(axes: Axes, image: np.ndarray, points: pd.DataFrame, frame: int) -> None:
    """Draw one image with its tracked points. Points that were interpolated in gaps are hollow.

    Parameters
    ----------
    axes : matplotlib.axes.Axes
    image : (Y, X) array
        The image of `frame`.
    points : DataFrame
        `tracks.points`, with columns `frame`, `y`, `x`, `track_id` and optionally `filled`.
    frame : int
    """
    axes.imshow(image, cmap="gray")
    tips = points[(points["frame"] == frame) & (points["track_id"] != UNUSED)]
    is_filled = tips["filled"].to_numpy(bool) if "filled" in tips else np.zeros(len(tips), bool)
    detected, interpolated = tips[~is_filled], tips[is_filled]
    axes.plot(detected["x"], detected["y"], "o", c="orangered", ms=4)
    axes.plot(interpolated["x"], interpolated["y"], "o", c="orangered", ms=5, mfc="none")
