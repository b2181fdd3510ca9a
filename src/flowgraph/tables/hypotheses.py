"""Segmentation hypotheses: nodes that explain the same pixels in different ways."""

from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property

import numpy as np


class NodeKind(IntEnum):
    """How a node relates to the input masks."""

    INPUT = 0  # a mask as given
    PART = 1  # one of several objects in one input mask
    UNION = 2  # one object that consists of several input masks


@dataclass(frozen=True, eq=False)
class Hypotheses:
    """The origin of each of N nodes, and the sets of nodes that exclude each other.

    The input nodes come first, so that input node i is row i of `Tracks.points`.

    Attributes
    ----------
    kind : (N,) int
        The `NodeKind` of each node.
    source_rows : (N, K) int
        The rows whose pixels a node consists of, padded with -1. The first is the row that
        represents the node: the input itself, the mask of a part, or a union's largest fragment.
    prior_log_odds : (N,) float
        The log-odds of a node against the inputs that it replaces, before tracking. The parts of
        a mask divide theirs equally.
    debris_log_odds : (N,) float
        The log-odds that an input is no object, before tracking; -inf if its size rules that out.
    conflicts : (C, W) int
        Sets of nodes, padded with -1. At most one node of each set can be selected.
    """

    kind: np.ndarray
    source_rows: np.ndarray
    prior_log_odds: np.ndarray
    debris_log_odds: np.ndarray
    conflicts: np.ndarray

    @classmethod
    def from_inputs(cls, input_count: int) -> Hypotheses:
        """Describe `input_count` input nodes without conflicts."""
        return cls(
            kind=np.full(input_count, NodeKind.INPUT, np.int8),
            source_rows=np.arange(input_count)[:, None],
            prior_log_odds=np.zeros(input_count),
            debris_log_odds=np.full(input_count, -np.inf),
            conflicts=np.empty((0, 2), np.intp),
        )

    def append(
        self, kind: NodeKind, source_rows: np.ndarray, prior_log_odds: np.ndarray | float = 0.0
    ) -> Hypotheses:
        """Add a node for each row of the (M, K) `source_rows`. The conflicts do not change."""
        count = len(source_rows)
        return replace(
            self,
            kind=np.r_[self.kind, np.full(count, kind, np.int8)],
            source_rows=stack_padded(self.source_rows, source_rows),
            prior_log_odds=np.r_[self.prior_log_odds, np.broadcast_to(prior_log_odds, count)],
            debris_log_odds=np.r_[self.debris_log_odds, np.full(count, -np.inf)],
        )

    @cached_property
    def input_count(self) -> int:
        return int(np.count_nonzero(self.kind == NodeKind.INPUT))

    @cached_property
    def is_part(self) -> np.ndarray:
        return self.kind == NodeKind.PART

    @cached_property
    def is_union(self) -> np.ndarray:
        return self.kind == NodeKind.UNION


def stack_padded(*blocks: np.ndarray) -> np.ndarray:
    """Concatenate 2D arrays of indices, padding the narrower ones with -1."""
    width = max(block.shape[1] for block in blocks)
    padded = [np.pad(b, [(0, 0), (0, width - b.shape[1])], constant_values=-1) for b in blocks]
    return np.concatenate(padded)
