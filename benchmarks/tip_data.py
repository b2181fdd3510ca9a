"""Point annotations for training a `TipForest`, sampled from the ground truth of a simulation."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from flowgraph.simulate import filament_movie

ANNOTATION_COUNT = 50  # per class, as in the tip paper
IMAGE_COUNT = 4
END_SAMPLE_COUNT = 64  # of a centreline's 256: negatives come from its central half
OVERSAMPLING_FACTOR = 4  # negatives outside the image are discarded


class TipAnnotations(NamedTuple):
    """The first three arguments of `TipForest.fit`."""

    images: np.ndarray
    tips: pd.DataFrame
    negatives: pd.DataFrame


def simulate_annotations(scene, seed):
    """Simulate independent images of `scene`, and sample tips, and negatives along filaments."""
    rng = np.random.default_rng(seed)
    movies = [filament_movie(1, scene, seed=seed + index) for index in range(IMAGE_COUNT)]
    images = np.concatenate([movie.images for movie in movies])
    tips = pd.concat(movie.points.assign(frame=frame) for frame, movie in enumerate(movies))

    centrelines = np.concatenate([movie.centrelines for movie in movies])
    centrelines = centrelines[:, :, END_SAMPLE_COUNT:-END_SAMPLE_COUNT]
    count = OVERSAMPLING_FACTOR * ANNOTATION_COUNT
    frame, filament, sample = (rng.integers(length, size=count) for length in centrelines.shape[:3])
    y, x = (centrelines[frame, filament, sample] + rng.normal(0, scene.blur, (count, 2))).T
    negatives = pd.DataFrame({"frame": frame, "y": y, "x": x})
    height, width = scene.shape
    is_inside = negatives.y.between(0, height - 1) & negatives.x.between(0, width - 1)
    return TipAnnotations(
        images,
        tips.sample(ANNOTATION_COUNT, random_state=rng),
        negatives[is_inside].head(ANNOTATION_COUNT),
    )
