"""A foreground classifier that is trained on brush strokes, for movies where the default fails."""

import os
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import ndimage
from scipy.special import expit
from threadpoolctl import threadpool_limits

from flowgraph.cells import convnet
from flowgraph.cells.diameter import prepare_frames
from flowgraph.cells.preprocessing import CellFrames, FrameWindow
from flowgraph.images.movie import Movie
from flowgraph.io.weights import load_weights, save_weights

FILE_KIND = "pixel classifier"
UNANNOTATED_LABEL = 0
BACKGROUND_LABEL = 1
CELL_LABEL = 2
# Gaussian scales from texture to a whole cell, in pixels of the resampled frame, in which a cell's
# diameter is `normalization.WORKING_DIAMETER_PIXELS`.
FEATURE_SIGMAS_PIXELS = (0.7, 1.5, 3.0, 6.0)
FEATURE_COUNT = 1 + 4 * len(FEATURE_SIGMAS_PIXELS)  # see `_compute_features`
HIDDEN_UNIT_COUNT = 16
L2_PENALTY = 3.0  # `alpha` of scikit-learn's MLPClassifier
SAMPLES_PER_CLASS = 2_000  # balances the classes, whatever the lengths of their strokes


@dataclass(frozen=True, eq=False, repr=False)
class PixelClassifier:
    """A multilayer perceptron on each pixel's intensity, gradient and change over time.

    Create one with `fit` or `load`, and pass it to `track_cells` as `foreground`.

    Attributes
    ----------
    hidden : (18, 16) float
        The weights of the hidden layer. The last row is the bias.
    output : (17,) float
        The weights of the output layer. The last entry is the bias.
    cell_diameter
        That of the training movie, in pixels. `track_cells` uses it by default.
    """

    hidden: np.ndarray
    output: np.ndarray
    cell_diameter: float

    @classmethod
    def fit(cls, images: Any, strokes: Any, cell_diameter: float | None = None) -> PixelClassifier:
        """Train a classifier on sparse pixel annotations.

        Parameters
        ----------
        images, cell_diameter
            As for `track_cells`.
        strokes
            An array of the movie's shape, or a dict from frame indices to (Y, X) arrays. Values are
            1 on background and debris, 2 on cells, and 0 on pixels without an annotation.

        Returns
        -------
        PixelClassifier

        Examples
        --------
        >>> import flowgraph as fg
        >>> movie = fg.simulate.cell_movie(3, (96, 96), cells=4)
        >>> strokes = {0: 1 + (movie.masks[0] > 0)}
        >>> classifier = fg.cells.PixelClassifier.fit(movie.images, strokes, cell_diameter=20)
        >>> tracks = fg.track_cells(movie.images, foreground=classifier)
        """
        from sklearn.exceptions import ConvergenceWarning  # slow to import
        from sklearn.neural_network import MLPClassifier

        frames = prepare_frames(images, cell_diameter)
        features, is_cell = _sample_training_set(frames, strokes)
        mean, std = features.mean(axis=0), features.std(axis=0) + 1e-6
        model = MLPClassifier([HIDDEN_UNIT_COUNT], solver="lbfgs", alpha=L2_PENALTY, random_state=0)
        with (
            warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
            threadpool_limits(1),  # the thread pools of NumPy and SciPy would contend for cores
        ):
            model.fit((features - mean) / std, is_cell)
        hidden_weights, output_weights = model.coefs_
        hidden_bias, output_bias = model.intercepts_
        # The standardisation of the features is folded into the hidden layer.
        hidden = np.vstack(
            [hidden_weights / std[:, None], hidden_bias - mean / std @ hidden_weights]
        )
        output = np.append(output_weights, output_bias)
        return cls(hidden.astype(np.float32), output.astype(np.float32), frames.diameter)

    def probability(self, window: FrameWindow) -> np.ndarray:
        """Return the (Y, X) probability that each pixel of a preprocessed frame lies in a cell."""
        activation = np.maximum(_compute_features(window) @ self.hidden[:-1] + self.hidden[-1], 0)
        return expit(activation @ self.output[:-1] + self.output[-1])

    def save(self, path: str | os.PathLike, *, overwrite: bool = False) -> None:
        """Write the classifier to an HDF5 file.

        Parameters
        ----------
        path : str or path-like
            The output file. Its directory must exist.
        overwrite : bool
            Whether to replace an existing file. Otherwise it raises `FileExistsError`.
        """
        arrays = {name: np.asarray(value) for name, value in vars(self).items()}
        save_weights(path, FILE_KIND, arrays, overwrite)

    @classmethod
    def load(cls, path: str | os.PathLike) -> PixelClassifier:
        """Read a classifier from an HDF5 file.

        Parameters
        ----------
        path : str or path-like
            A file that `PixelClassifier.save` wrote.

        Returns
        -------
        PixelClassifier
        """
        shapes = {
            "hidden": (FEATURE_COUNT + 1, HIDDEN_UNIT_COUNT),
            "output": (HIDDEN_UNIT_COUNT + 1,),
            "cell_diameter": (),
        }
        arrays = load_weights(path, FILE_KIND, shapes)
        return cls(arrays["hidden"], arrays["output"], float(arrays["cell_diameter"]))


def _compute_features(window: FrameWindow) -> np.ndarray:
    """Return the (Y, X, FEATURE_COUNT) features of a frame.

    The first is the default network's cell probability. The other 16 are four maps (intensity, its
    absolute value, gradient magnitude and temporal range), each smoothed at four scales.
    """
    image = window.image
    gradient_magnitude = np.hypot(ndimage.sobel(image, 0), ndimage.sobel(image, 1))
    temporal_range = np.ptp(window.stack, axis=2)
    smoothed_maps = [
        ndimage.gaussian_filter(feature_map, sigma)
        for feature_map in (image, np.abs(image), gradient_magnitude, temporal_range)
        for sigma in FEATURE_SIGMAS_PIXELS
    ]
    return np.dstack([expit(convnet.predict_maps(window.stack).cell_logit), *smoothed_maps])


def _sample_training_set(frames: CellFrames, strokes: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return the features of equally many background and cell pixels, and which are cells."""
    features_by_label: dict[int, list[np.ndarray]] = {BACKGROUND_LABEL: [], CELL_LABEL: []}
    for t, annotation in _iter_annotated_frames(frames.images, strokes):
        features = _compute_features(frames[t])
        max_index = np.subtract(features.shape[:2], 1)
        for label, arrays in features_by_label.items():
            position = frames.resampler.to_target(np.argwhere(annotation == label))
            pixel = np.round(position).astype(int).clip(0, max_index)
            arrays.append(features[*pixel.T])
    if not all(any(map(len, arrays)) for arrays in features_by_label.values()):
        raise ValueError("strokes must mark both background, with 1, and cells, with 2")
    rng = np.random.default_rng(0)
    samples = [
        rng.choice(np.concatenate(arrays), SAMPLES_PER_CLASS)
        for arrays in features_by_label.values()
    ]
    return np.concatenate(samples), np.repeat([False, True], SAMPLES_PER_CLASS)


def _iter_annotated_frames(images: Movie, strokes: Any) -> Iterator[tuple[int, np.ndarray]]:
    """Validate `strokes`, and yield the index and annotation of each frame that has one."""
    is_sparse = isinstance(strokes, Mapping)
    source = strokes if is_sparse else images.open_matching(strokes, "strokes")
    for t in strokes if is_sparse else range(len(images)):
        annotation = np.asarray(source[t])
        if t not in range(len(images)) or annotation.shape != images.shape[1:]:
            raise ValueError(
                f"strokes[{t!r}], of shape {annotation.shape}, is not a frame of the movie of "
                f"shape {images.shape}"
            )
        if not np.isin(annotation, [UNANNOTATED_LABEL, BACKGROUND_LABEL, CELL_LABEL]).all():
            raise ValueError(f"strokes[{t}] may hold only 0 (unmarked), 1 (background), 2 (cell)")
        if annotation.any():
            yield int(t), annotation
