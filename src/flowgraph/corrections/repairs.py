"""The values by which a user requires or forbids a repair of the segmentation."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from flowgraph._utils.validation import validate_count, validate_integers


@dataclass(frozen=True, init=False)
class Fragments:
    """Masks of one frame that are one object, as an item for `Tracks.correct`.

    Requiring it selects the union of exactly these masks, even if that was never proposed.
    Forbidding it excludes every union that contains all of them.

    Parameters
    ----------
    rows : iterable of int
        Two or more rows of `Tracks.points`. They are stored as a sorted tuple.

    Examples
    --------
    >>> import flowgraph as fg
    >>> fg.Fragments([8, 7])
    Fragments(rows=(7, 8))
    """

    rows: tuple[int, ...]

    def __init__(self, rows: Iterable[int]) -> None:
        values = validate_integers("rows", list(rows) if isinstance(rows, Iterable) else [rows])
        if values.ndim != 1 or not 2 <= len(values) == len(np.unique(values)):
            raise ValueError(f"rows must be two or more different row numbers, not {rows!r}")
        object.__setattr__(self, "rows", tuple(sorted(values.tolist())))


@dataclass(frozen=True)
class SharedMask:
    """A mask that holds several cells, as an item for `Tracks.correct`.

    It can be required only if the tracker proposed a partition of the mask.

    Parameters
    ----------
    row : int
        A row of `Tracks.points`.

    Examples
    --------
    >>> import flowgraph as fg
    >>> fg.SharedMask(7)
    SharedMask(row=7)
    """

    row: int

    def __post_init__(self) -> None:
        object.__setattr__(self, "row", validate_count("row", self.row))
