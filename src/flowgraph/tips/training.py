"""The training set of a `TipForest`, and its cross-validation."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from flowgraph._utils.threads import get_thread_count
from flowgraph.images.annotations import validate_annotations
from flowgraph.images.movie import Movie
from flowgraph.tips.preprocessing import (
    PATCH_FEATURE_COUNT,
    SYMMETRY_COUNT,
    augment_patches,
    extract_patches,
    preprocess_frame,
)
from flowgraph.tips.width import WORKING_WIDTH_PIXELS, resolve_width

if TYPE_CHECKING:
    from sklearn.ensemble import RandomForestClassifier  # slow to import

TREE_COUNT = 50  # as published
FEATURES_PER_SPLIT = 8  # as published
MAX_RANDOM_NEGATIVES = 1000  # the published number, for 50 tips
RANDOM_NEGATIVES_PER_TIP = 20  # keeps the published class ratio with fewer tips
FOLD_COUNT = 5


class TrainingSet(NamedTuple):
    patches: np.ndarray  # (N, 81)
    is_tip: np.ndarray  # (N,)
    point_index: np.ndarray  # (N,) equal for the symmetries of one annotated point


def cross_validate(
    images: Any,
    tips: pd.DataFrame,
    others: pd.DataFrame,
    filament_width: float | None = None,
    *,
    features_per_split: Sequence[int] = (2, 4, 8, 16, 32),
) -> pd.Series:
    """Score settings of `TipForest.fit` by five-fold cross-validation.

    The eight symmetries of an annotated point stay in one fold, to avoid leakage between folds.

    Parameters
    ----------
    images, tips, others, filament_width
        As for `TipForest.fit`. `tips` needs at least five rows.
    features_per_split
        The values to compare. The paper chose 8 in this way.

    Returns
    -------
    pandas.Series
        The mean area under the ROC curve, indexed by `features_per_split`.
    """
    from sklearn.model_selection import StratifiedGroupKFold, cross_val_score

    patches, is_tip, point_index = build_training_set(images, tips, others, filament_width)
    if len(tips) < FOLD_COUNT:
        raise ValueError(f"tips has {len(tips)} rows: cross-validation needs at least {FOLD_COUNT}")
    folds = list(StratifiedGroupKFold(FOLD_COUNT).split(patches, is_tip, point_index))
    score_folds = partial(cross_val_score, X=patches, y=is_tip, cv=folds, scoring="roc_auc")
    roc_areas = {count: score_folds(create_forest(count)) for count in features_per_split}
    return pd.DataFrame(roc_areas).mean().rename("roc_area").rename_axis("features_per_split")


def create_forest(features_per_split: int = FEATURES_PER_SPLIT) -> "RandomForestClassifier":
    """Return an unfitted scikit-learn forest with the published settings."""
    from sklearn.ensemble import RandomForestClassifier

    return RandomForestClassifier(
        TREE_COUNT, max_features=features_per_split, random_state=0, n_jobs=get_thread_count()
    )


def build_training_set(
    images: Any, tips: pd.DataFrame, others: pd.DataFrame, filament_width: float | None
) -> TrainingSet:
    """Return the patches of the annotated points in eight symmetries, then of random negatives.

    This follows section 2.2 of the paper. The parameters are those of `TipForest.fit`.
    """
    movie = Movie(images, "images")
    tip_frame, tip_position = validate_annotations("tips", tips, movie.shape)
    other_frame, other_position = validate_annotations("others", others, movie.shape)
    annotated_frame = np.r_[tip_frame, other_frame]
    zoom = WORKING_WIDTH_PIXELS / resolve_width(movie, filament_width)

    rng = np.random.default_rng(0)
    random_count = min(MAX_RANDOM_NEGATIVES, RANDOM_NEGATIVES_PER_TIP * len(tips))
    frame = np.r_[annotated_frame, rng.choice(annotated_frame, random_count)]
    random_position = rng.uniform(0, movie.shape[1:], (random_count, 2)) - 0.5
    position = np.r_[tip_position, other_position, random_position]

    patches = np.empty((len(frame), PATCH_FEATURE_COUNT), np.float32)
    for t in np.unique(frame):
        view = preprocess_frame(movie[t], zoom)
        pixel = view.resampler.to_target(position[frame == t]).round().astype(int)
        pixel = pixel.clip(0, np.subtract(view.image.shape, 1))
        patches[frame == t] = extract_patches(view.image, pixel)

    annotated_count = len(annotated_frame)
    patches = np.r_[augment_patches(patches[:annotated_count]), patches[annotated_count:]]
    point_index = np.r_[
        np.tile(np.arange(annotated_count), SYMMETRY_COUNT), np.arange(annotated_count, len(frame))
    ]
    return TrainingSet(patches, point_index < len(tips), point_index)
