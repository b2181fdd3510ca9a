"""The mitosis classifier of Massoudi et al.: logistic regression on HOG features."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from flowgraph.cells.diameter import prepare_frames
from flowgraph.cells.foreground import compute_foreground
from flowgraph.cells.hog import HOG_FEATURE_COUNT, compute_hog_features
from flowgraph.cells.normalization import WORKING_DIAMETER_PIXELS
from flowgraph.cells.peaks import suppress_non_maxima
from flowgraph.cells.preprocessing import CellFrames
from flowgraph.images.annotations import validate_annotations
from flowgraph.io.weights import load_weights, save_weights

WEIGHTS_PATH = Path(__file__).parent / "weights" / "mitosis.h5"
FILE_KIND = "mitosis classifier"
AMBIGUOUS_FRAMES = 3  # this near an annotated mitosis a cell may look mitotic, so it is no negative
L2_PENALTY = 10.0  # `alpha` of scikit-learn's LogisticRegression


@dataclass(frozen=True, eq=False, repr=False)
class MitosisClassifier:
    """Scores whether a window, 1.6 cell diameters wide, shows a cell that is about to divide.

    Create one with `fit` or `load`, and pass it to `track_cells` as `mitosis`.

    Attributes
    ----------
    weights : (288,) float
        The coefficient of each HOG feature.
    bias
        The intercept, for equal prior probabilities of both classes.
    """

    weights: np.ndarray
    bias: float

    @classmethod
    def fit(
        cls,
        images: Any,
        mitoses: pd.DataFrame,
        cell_diameter: float | None = None,
        masks: Any = None,
    ) -> MitosisClassifier:
        """Train a classifier on point annotations.

        Parameters
        ----------
        images, cell_diameter, masks
            As for `track_cells`.
        mitoses
            Columns frame, y, x in pixels: each mother cell in its last frame before division.
            Annotate every mitosis in those frames, because their other cells are the negatives.

        Returns
        -------
        MitosisClassifier

        Examples
        --------
        >>> import flowgraph as fg
        >>> movie = fg.simulate.cell_movie(10, (160, 160), cells=12, division_rate=0.05)
        >>> classifier = fg.cells.MitosisClassifier.fit(movie.images, fg.metrics.mothers_of(movie))
        >>> tracks = fg.track_cells(movie.images, mitosis=classifier)
        """
        frames = prepare_frames(images, cell_diameter, masks)
        return cls.from_examples(*extract_training_features(frames, mitoses))

    @classmethod
    def from_examples(cls, mothers: np.ndarray, others: np.ndarray) -> MitosisClassifier:
        """Train on the (N, 288) HOG features of mother cells and the (M, 288) of other cells."""
        from sklearn.linear_model import LogisticRegression  # slow to import

        if not len(others):
            raise ValueError("the frames of mitoses hold no other cells to use as negative samples")
        model = LogisticRegression(alpha=L2_PENALTY, class_weight="balanced", max_iter=1000)
        with threadpool_limits(1):  # the thread pools of NumPy and SciPy would contend for cores
            model.fit(np.r_[mothers, others], np.repeat([1, 0], [len(mothers), len(others)]))
        # Rounded as in `load`, so that a saved classifier gives identical results.
        return cls(model.coef_[0].astype(np.float32), float(np.float32(model.intercept_[0])))

    def log_odds(self, image: np.ndarray, position: np.ndarray) -> np.ndarray:
        """Return the (N,) log-odds at (N, 2) positions in a resampled, normalised (Y, X) image."""
        return compute_hog_features(image, position) @ self.weights + self.bias

    def save(self, path: str | os.PathLike, *, overwrite: bool = False) -> None:
        """Write the classifier to an HDF5 file.

        Parameters
        ----------
        path : str or path-like
            The output file. Its directory must exist.
        overwrite : bool
            Whether to replace an existing file. Otherwise it raises `FileExistsError`.
        """
        arrays = {"weights": self.weights, "bias": np.array(self.bias)}
        save_weights(path, FILE_KIND, arrays, overwrite)

    @classmethod
    def load(cls, path: str | os.PathLike) -> MitosisClassifier:
        """Read a classifier from an HDF5 file.

        Parameters
        ----------
        path : str or path-like
            A file that `MitosisClassifier.save` wrote.

        Returns
        -------
        MitosisClassifier
        """
        arrays = load_weights(path, FILE_KIND, {"weights": (HOG_FEATURE_COUNT,), "bias": ()})
        return cls(arrays["weights"], float(arrays["bias"]))

    @classmethod
    @cache
    def default(cls) -> MitosisClassifier:
        """Return the shipped classifier, which `training/mitosis.py` trains on simulation."""
        return cls.load(WEIGHTS_PATH)


def extract_training_features(
    frames: CellFrames, mitoses: pd.DataFrame
) -> tuple[np.ndarray, np.ndarray]:
    """Return the HOG features of the annotated mothers, and of the other cells in their frames."""
    mother_frame, position = validate_annotations("mitoses", mitoses, frames.images.shape)
    mother_position = frames.resampler.to_target(position)
    positives: list[np.ndarray] = []
    negatives: list[np.ndarray] = []
    for t in np.unique(mother_frame):
        window = frames[t]
        cell_position = np.argwhere(suppress_non_maxima(compute_foreground(window).center_heatmap))
        ambiguous_position = mother_position[np.abs(mother_frame - t) <= AMBIGUOUS_FRAMES]
        distance = np.linalg.norm(cell_position[:, None] - ambiguous_position, axis=2).min(axis=1)
        is_negative = distance > WORKING_DIAMETER_PIXELS
        positives += _generate_augmented_features(window.image, mother_position[mother_frame == t])
        negatives += _generate_augmented_features(window.image, cell_position[is_negative])
    return np.concatenate(positives), np.concatenate(negatives)


def _generate_augmented_features(image: np.ndarray, position: np.ndarray) -> Iterator[np.ndarray]:
    """Yield HOG features for the 8 symmetries of a square, by alternate flips and transposes."""
    for step in range(8):
        yield compute_hog_features(image, position)
        if step % 2:
            image, position = image.T, position[:, ::-1]
        else:
            image, position = image[::-1], position * [-1, 1] + [len(image) - 1, 0]
