"""Simulate an imperfect detector: from true positions to detections and ground-truth links."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from flowgraph.tables.schema import build_links_table

NO_INDEX = -1


class Scene(NamedTuple):
    """Simulated detections and their ground truth.

    Attributes
    ----------
    points : DataFrame
        Columns `frame`, (`z`), `y` and `x`. Rows are in random order within each frame.
    links : DataFrame
        Columns `source` and `target`, with row indices into `points`. Each true detection is the
        target of a link from its most recent detected ancestor, if it has one.
    """

    points: pd.DataFrame
    links: pd.DataFrame


def sample_detections(
    states: Iterable[tuple[np.ndarray, np.ndarray]],
    shape: Sequence[float],
    rng: np.random.Generator,
    miss_rate: float = 0.0,
    false_positive_rate: float = 0.0,
) -> Scene:
    """Detect the objects inside the field of view. An object that re-enters starts a new track.

    Parameters
    ----------
    states : iterable of (position, predecessor)
        For each frame, the (N, D) positions of all objects, and the (N,) index of each object, or
        of its mother, in the previous frame. A new object has `NO_INDEX`.
    shape : sequence of float
        The size of the field of view.
    rng : Generator
    miss_rate, false_positive_rate : float
        The probability, per visible object and frame, that it is not detected, and that a false
        positive is added at a uniformly random position.
    """
    ndim = len(shape)
    point_blocks, link_blocks = [np.empty((0, ndim + 1))], [np.empty((0, 2), int)]
    row_count = 0
    for frame, (position, predecessor) in enumerate(states):
        if frame == 0:
            last_row = np.full(len(position), NO_INDEX)  # each object's most recent detection
        is_inside = ((position >= 0) & (position <= np.subtract(shape, 1))).all(axis=1)
        last_row = np.where(is_inside & (predecessor != NO_INDEX), last_row[predecessor], NO_INDEX)
        detected = np.flatnonzero(is_inside & (rng.random(len(position)) >= miss_rate))
        false_positive_count = rng.binomial(is_inside.sum(), false_positive_rate)
        false_positives = rng.uniform(0, shape, (false_positive_count, ndim))

        # Shuffle, so that the row order does not reveal the ground truth to a tracker.
        order = rng.permutation(len(detected) + false_positive_count)
        shuffled = np.r_[position[detected], false_positives][order]
        point_blocks.append(np.insert(shuffled, 0, frame, axis=1))
        source, target = last_row[detected], row_count + np.argsort(order)[: len(detected)]
        link_blocks.append(np.column_stack([source, target])[source != NO_INDEX])
        last_row[detected] = target
        row_count += len(order)
    points = pd.DataFrame(np.concatenate(point_blocks), columns=["frame", *"zyx"[-ndim:]])
    return Scene(points.astype({"frame": int}), build_links_table(np.concatenate(link_blocks)))
