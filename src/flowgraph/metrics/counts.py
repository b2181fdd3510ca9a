"""Precision and recall from counts, and scores of links between the same points as the truth."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from flowgraph._utils.indexing import decode_pairs, encode_pairs, find_sorted_indices
from flowgraph.tables.schema import validate_links

# Bounds the row indices of links whose points table is unknown, and so the size of per-row arrays.
MAX_ROW_COUNT = 2**28


@dataclass(frozen=True)
class Agreement:
    """Counts of predicted and ground-truth items, with the scores that follow from them.

    It prints as true positives (TP), false positives (FP), false negatives (FN) and F1.

    Attributes
    ----------
    right : int
        The number of true positives.
    found : int
        The number of predicted items: true positives plus false positives.
    true : int
        The number of ground-truth items: true positives plus false negatives.
    """

    right: int
    found: int
    true: int

    @property
    def errors(self) -> int:
        """The number of false positives plus false negatives."""
        return self.found + self.true - 2 * self.right

    @property
    def precision(self) -> float:
        """The fraction of predicted items that are correct, or 1 if there are none."""
        return self.right / self.found if self.found else 1.0

    @property
    def recall(self) -> float:
        """The fraction of ground-truth items that were predicted, or 1 if there are none."""
        return self.right / self.true if self.true else 1.0

    @property
    def f1(self) -> float:
        """The harmonic mean of precision and recall."""
        return 2 * self.right / (self.found + self.true) if self.found + self.true else 1.0

    def __str__(self) -> str:
        false_positives, false_negatives = self.found - self.right, self.true - self.right
        return (
            f"{self.right:,} TP, {false_positives:,} FP, {false_negatives:,} FN, F1 {self.f1:.3f}"
        )


@dataclass(frozen=True)
class LinkScore:
    """The result of `score_links`: an `Agreement` for `links` and one for `divisions`."""

    links: Agreement
    divisions: Agreement

    def __str__(self) -> str:
        return f"links: {self.links}\ndivisions: {self.divisions}"


def score_links(links: ArrayLike, truth: ArrayLike) -> LinkScore:
    """Compare predicted links with ground-truth links between the same points.

    A division is correct if its mother has exactly the same daughters in `links` as in `truth`.

    Parameters
    ----------
    links, truth : (E, 2) array_like of int, or DataFrame with columns `source` and `target`
        Row indices into one table of points. Duplicate links are counted once.

    Returns
    -------
    LinkScore

    See Also
    --------
    score_tracks : For a ground truth that has its own points.

    Examples
    --------
    >>> import flowgraph as fg
    >>> print(fg.metrics.score_links([[0, 1], [1, 2]], [[0, 1], [1, 2], [1, 3]]))
    links: 2 TP, 0 FP, 1 FN, F1 0.800
    divisions: 0 TP, 0 FP, 1 FN, F1 0.000
    """
    predicted, true = normalize_links("links", links), normalize_links("truth", truth)
    correct = predicted[is_in_links(predicted, true)]
    row_count = int(max(predicted.max(initial=0), true.max(initial=0))) + 1
    correct_degree, predicted_degree, true_degree = (
        np.bincount(pairs[:, 0], minlength=row_count) for pairs in (correct, predicted, true)
    )
    is_correct_division = (
        (correct_degree > 1)
        & (correct_degree == predicted_degree)
        & (correct_degree == true_degree)
    )
    return LinkScore(
        links=Agreement(right=len(correct), found=len(predicted), true=len(true)),
        divisions=Agreement(
            right=int(is_correct_division.sum()),
            found=int((predicted_degree > 1).sum()),
            true=int((true_degree > 1).sum()),
        ),
    )


def normalize_links(name: str, links: ArrayLike, row_count: int = MAX_ROW_COUNT) -> np.ndarray:
    """Validate `links`, and return them as sorted, unique (E, 2) indices below `row_count`."""
    keys = np.sort(encode_pairs(*validate_links(name, links, row_count).T))
    return np.column_stack(decode_pairs(keys[np.diff(keys, prepend=-1) > 0]))


def is_in_links(pairs: np.ndarray, sorted_links: np.ndarray) -> np.ndarray:
    """Return a mask of the (P, 2) `pairs` that occur in the output of `normalize_links`."""
    return find_sorted_indices(encode_pairs(*sorted_links.T), encode_pairs(*pairs.T)) >= 0
