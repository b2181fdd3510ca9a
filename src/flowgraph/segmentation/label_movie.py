"""Open and validate a label movie, or several alternative segmentations of one movie."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from flowgraph._utils.messages import Message, Tracker
from flowgraph._utils.validation import validate_integers
from flowgraph.images.movie import Movie
from flowgraph.segmentation.run_length import Runs, encode_runs

# A list of up to this many 3D arrays can be either a 3D movie or segmentations of a 2D movie.
MAX_AMBIGUOUS_LIST_LENGTH = 4


class LabelMovies:
    """One or more segmentations of the same shape.

    Parameters
    ----------
    labels
        A label movie with axes (time, (z), y, x), or a dict of them by name.
    may_be_binary
        Whether a movie with one nonzero value may be a binary mask, and not a single object.

    Attributes
    ----------
    movies : list of Movie
        One per segmentation.
    names : list of str
        The keys of the dict; empty if `labels` is one movie.
    shape : tuple of int
        The shape of every movie.
    is_binary : list of bool
        For each movie, whether its objects are its connected components.
    """

    def __init__(self, labels: Any, may_be_binary: bool = True) -> None:
        is_list = isinstance(labels, list | tuple)
        if is_list and 1 < len(labels) <= MAX_AMBIGUOUS_LIST_LENGTH and np.ndim(labels[0]) == 3:
            raise ValueError(
                f"labels is a list of {len(labels)} 3D arrays, which is ambiguous: pass a dict of "
                "names for competing segmentations, or numpy.stack(labels) for a 3D movie"
            )
        if isinstance(labels, Mapping):
            self.names = [str(key) for key in labels]
            if not self.names or len(set(self.names)) < len(self.names):
                raise ValueError("a dict of segmentations needs at least one, and distinct names")
            sources = {f"labels[{key!r}]": source for key, source in labels.items()}
        else:
            self.names, sources = [], {"labels": labels}
        (first_name, first_source), *others = sources.items()
        first = Movie(first_source, first_name, allow_volumes=True)
        self.movies = [first, *(first.open_matching(source, name) for name, source in others)]
        self.shape = first.shape
        self.is_binary = [may_be_binary and _is_binary_mask(movie) for movie in self.movies]


def encode_label_frame(frame: np.ndarray, is_binary: bool, name: str) -> Runs:
    """Encode `frame` with validated int64 labels. Error messages call it `name`."""
    if is_binary:
        frame = frame != 0
    # Runs compare bit patterns. Adding 0.0 converts -0.0 to 0.0, which is background.
    runs = encode_runs(frame + 0.0 if frame.dtype.kind == "f" else frame)
    if (is_invalid := (runs.labels < 0) | (runs.labels % 1 != 0)).any():
        raise ValueError(
            Message(
                t"{name} holds {runs.labels[is_invalid][0]}: labels must be non-negative integers, "
                t"with 0 for background. For a raw movie, use {Tracker('cells')}"
            )
        )
    return runs._replace(labels=validate_integers("labels", runs.labels).astype(np.int64))


def _is_binary_mask(movie: Movie) -> bool:
    """Whether `movie` is boolean, or has one positive value and a frame with several components.

    Reading stops at the second value, which a label movie usually has in its first frame.
    """
    values: set[float] = set()
    has_several_components = False
    for t in range(len(movie)):
        if (frame := movie[t]).dtype == bool:
            return True
        values |= {*encode_runs(frame).labels.tolist()} - {0}
        if len(values) > 1 or min(values, default=0) < 0:
            return False
        has_several_components = has_several_components or len(encode_runs(frame != 0).labels) > 1
    return has_several_components
