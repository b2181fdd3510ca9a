"""The published tip detector: a random forest on patches, trained on point annotations.

scikit-learn trains the forest. Inference is implemented here, because scikit-learn can restore a
fitted tree only from a pickle or through its private API.
"""

import os
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd
from scipy import ndimage
from scipy.special import logit

from flowgraph._utils.jit import compile_kernel
from flowgraph.io.weights import Shapes, load_weights, save_weights
from flowgraph.tips.preprocessing import PATCH_FEATURE_COUNT, FrameView, extract_patches
from flowgraph.tips.training import (
    FEATURES_PER_SPLIT,
    TREE_COUNT,
    build_training_set,
    create_forest,
)
from flowgraph.tips.width import WORKING_WIDTH_PIXELS

if TYPE_CHECKING:
    from sklearn.ensemble import RandomForestClassifier  # slow to import

FILE_KIND = "tip forest"
MIN_COMPONENT_PIXELS = 3  # as published
MAX_PROBABILITY = 1 - 1 / TREE_COUNT  # keeps the log-odds of a unanimous vote finite
NO_CHILD = -1  # as in scikit-learn


@dataclass(frozen=True, eq=False, repr=False)
class TipForest:
    """A random forest that classifies the normalised 9 x 9 patch around each pixel.

    Create one with `fit` or `load`, and pass it to `track_tips` as `detector`. The nodes of all
    trees are numbered consecutively, and children follow their parents.

    Attributes
    ----------
    roots : (trees,) int
        The first node of each tree.
    children : (nodes, 2) int
        The next node if the feature is at most the threshold, and if it is greater. -1 in a leaf.
    feature : (nodes,) int
        The index of the patch pixel that each node tests.
    threshold : (nodes,) float
        The value that it is compared with.
    chance : (nodes,) float
        The probability of a tip: the fraction of tips among the node's training patches.
    """

    roots: np.ndarray
    children: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray
    chance: np.ndarray
    working_width: ClassVar[float] = WORKING_WIDTH_PIXELS

    @classmethod
    def fit(
        cls,
        images: Any,
        tips: pd.DataFrame,
        others: pd.DataFrame,
        filament_width: float | None = None,
        *,
        features_per_split: int = FEATURES_PER_SPLIT,
    ) -> TipForest:
        """Train a forest on point annotations. The paper used 50 of each class.

        Parameters
        ----------
        images, filament_width
            As for `track_tips`.
        tips
            Columns frame, y, x in pixels: points on tips.
        others
            The same for points that resemble tips but are not. Random negatives are added to them.
        features_per_split
            The number of patch pixels, of 81, that each split considers.

        Returns
        -------
        TipForest

        Examples
        --------
        >>> import flowgraph as fg
        >>> movie = fg.simulate.filament_movie(2)
        >>> others = movie.points.assign(x=(movie.points["x"] + 10) % 190)
        >>> forest = fg.tips.TipForest.fit(movie.images, movie.points, others, filament_width=3)
        >>> tips = fg.tips.detect_tips(movie.images, 3, detector=forest)
        """
        samples = build_training_set(images, tips, others, filament_width)
        forest = create_forest(features_per_split).fit(samples.patches, samples.is_tip)
        return cls.from_sklearn(forest)

    @classmethod
    def from_sklearn(cls, forest: "RandomForestClassifier") -> TipForest:
        """Convert a fitted scikit-learn `forest`, whose second class is the tips."""
        trees = [estimator.tree_ for estimator in forest.estimators_]
        node_counts = [tree.node_count for tree in trees]
        roots = np.cumsum(node_counts) - node_counts
        left, right, feature, threshold, class_fractions = (
            np.concatenate([getattr(tree, name) for tree in trees])
            for name in ("children_left", "children_right", "feature", "threshold", "value")
        )
        children = np.column_stack([left, right]) + np.repeat(roots, node_counts)[:, None]
        children[left == NO_CHILD] = NO_CHILD
        return cls(
            roots,
            children,
            feature.clip(0),  # negative in leaves
            threshold.astype(np.float32),
            class_fractions[:, 0, 1].astype(np.float32),
        )

    def probability(self, patches: np.ndarray) -> np.ndarray:
        """Return the (N,) probability that each of the (N, 81) `patches` is centred on a tip."""
        return _predict_probability(
            patches, self.roots, self.children, self.feature, self.threshold, self.chance
        )

    def find(self, view: FrameView) -> tuple[np.ndarray, np.ndarray]:
        """Return the (N, 2) centroid and (N,) maximum log-odds of each component of tip pixels."""
        pixel = np.argwhere(view.visible)
        probability = self.probability(extract_patches(view.image, pixel))
        is_tip = probability > 0.5
        pixel, probability = pixel[is_tip], probability[is_tip]
        tip_mask = np.zeros(view.image.shape, bool)
        tip_mask[*pixel.T] = True
        components, component_count = ndimage.label(tip_mask, np.ones((3, 3)))
        component = components[*pixel.T] - 1
        max_probability = np.zeros(component_count)
        np.maximum.at(max_probability, component, probability)
        area = np.bincount(component)
        centroid = np.transpose([np.bincount(component, axis) / area for axis in pixel.T])
        keep_mask = area >= MIN_COMPONENT_PIXELS
        return centroid[keep_mask], logit(np.minimum(max_probability[keep_mask], MAX_PROBABILITY))

    def save(self, path: str | os.PathLike, *, overwrite: bool = False) -> None:
        """Write the forest to an HDF5 file.

        Parameters
        ----------
        path : str or path-like
            The output file. Its directory must exist.
        overwrite : bool
            Whether to replace an existing file. Otherwise it raises `FileExistsError`.
        """
        arrays = {name: values.astype(np.float32) for name, values in vars(self).items()}
        save_weights(path, FILE_KIND, arrays, overwrite)

    @classmethod
    def load(cls, path: str | os.PathLike) -> TipForest:
        """Read a forest from an HDF5 file.

        Parameters
        ----------
        path : str or path-like
            A file that `TipForest.save` wrote.

        Returns
        -------
        TipForest
        """
        shapes: Shapes = {
            "roots": ("trees",),
            "children": ("nodes", 2),
            "feature": ("nodes",),
            "threshold": ("nodes",),
            "chance": ("nodes",),
        }
        arrays = load_weights(path, FILE_KIND, shapes)
        if not _is_valid_forest(arrays):
            raise ValueError(f"cannot read a {FILE_KIND} from {path}: its nodes do not form trees")
        indices = {name: arrays[name].astype(int) for name in ("roots", "children", "feature")}
        return cls(**arrays | indices)


def _is_valid_forest(arrays: dict[str, np.ndarray]) -> bool:
    """Check a file's arrays: the kernel checks no bounds, and would never leave a cycle."""
    roots, children, probability = arrays["roots"], arrays["children"], arrays["chance"]
    nodes = np.arange(len(probability))
    is_leaf = (children == NO_CHILD).all(axis=1)
    has_later_children = ((children > nodes[:, None]) & (children < len(nodes))).all(axis=1)
    return bool(
        len(roots)
        and np.isin(roots, nodes).all()
        and (is_leaf | has_later_children).all()
        and not (children % 1).any()
        and np.isin(arrays["feature"], range(PATCH_FEATURE_COUNT)).all()
        and ((probability >= 0) & (probability <= 1)).all()
    )


@compile_kernel(nogil=True)
def _predict_probability(
    patches: np.ndarray,
    roots: np.ndarray,
    children: np.ndarray,
    feature: np.ndarray,
    threshold: np.ndarray,
    node_probability: np.ndarray,
) -> np.ndarray:
    """Return, for each patch, the mean over the trees of the probability in its leaf."""
    total = np.zeros(len(patches))
    for sample in range(len(patches)):
        for node in roots:
            while children[node, 0] != NO_CHILD:
                node = children[node, int(patches[sample, feature[node]] > threshold[node])]
            total[sample] += node_probability[node]
    return total / len(roots)
