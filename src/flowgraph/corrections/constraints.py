"""Validation of corrections and known links."""

import numbers
from collections.abc import Iterable
from typing import Any, NamedTuple, NoReturn

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from flowgraph._utils.indexing import is_duplicated
from flowgraph._utils.validation import raise_if_invalid
from flowgraph.corrections.repairs import Fragments, SharedMask
from flowgraph.graph.flow_graph import FlowGraph
from flowgraph.tables.schema import check_time_order, validate_links

SUBJECT_BY_ROW_COUNT = {1: "detection", 2: "link", 3: "division"}
DIVISION_COLUMNS = ["mother", "daughter_1", "daughter_2"]


class Correction(NamedTuple):
    """A detection, link, division, union or shared mask that is required or forbidden."""

    is_required: bool
    subject: str  # "detection", "link", "division", "fragments" or "shared mask"
    rows: tuple[int, ...]  # of `Tracks.points`, as the user specified them
    nodes: tuple[int, ...] = ()  # of the graph, once resolved

    @property
    def links(self) -> set[tuple[int, int]]:
        """The pairs of nodes that the correction names."""
        targets = self.nodes[1:] if self.subject in ("link", "division") else ()
        return {(self.nodes[0], target) for target in targets}

    @property
    def needs_new_union(self) -> bool:
        """Whether the correction requires a union that the graph has no node for."""
        return self.is_required and self.subject == "fragments" and len(self.nodes) > 1

    def __str__(self) -> str:
        action = "require" if self.is_required else "forbid"
        return f"{action} {self.subject} {self.rows if len(self.rows) > 1 else self.rows[0]}"


def validate_corrections(name: str, items: Any, points: pd.DataFrame) -> list[Correction]:
    """Parse the argument of `Tracks.correct` that is called `name`: "require" or "forbid"."""
    is_required, row_count = name == "require", len(points)
    if isinstance(items, pd.DataFrame):
        if {"kind", "row"} <= set(items):
            return _parse_repairs(name, items, points)
        columns = DIVISION_COLUMNS if "mother" in items else ["source", "target"]
        items = items[columns].to_numpy() if set(columns) <= set(items) else None
    if (isinstance(items, tuple | str) and items) or not isinstance(items, Iterable):
        raise TypeError(
            f"{name} must be a list, such as [7, (7, 40), (7, 40, 41)] for a detection, a link and "
            "a division, or [Fragments([7, 8]), SharedMask(9)]; or some rows of tracks.links, "
            "tracks.divisions or tracks.repairs"
        )

    def is_row(row: object) -> bool:
        is_number = isinstance(row, numbers.Real) and not isinstance(row, bool)
        return is_number and row in range(row_count)

    corrections = []
    for item in items:
        subject: str | None
        match item:
            case Fragments(rows):
                subject = "fragments"
            case SharedMask(row):
                subject, rows = "shared mask", (row,)
            case _:
                rows = tuple(np.ravel(item).tolist())
                subject = SUBJECT_BY_ROW_COUNT.get(len(rows))
        if subject is None or not all(map(is_row, rows)) or len(set(rows)) < len(rows):
            is_repair = isinstance(item, Fragments | SharedMask)
            raise ValueError(
                f"{name} holds {item if is_repair else rows}: each must be "
                f"{'' if is_repair else 'one, two or three different '}row numbers of "
                f"tracks.points, from 0 to {row_count - 1}"
            )
        corrections.append(Correction(is_required, subject, tuple(map(int, rows))))
    return corrections


def _parse_repairs(name: str, repairs: pd.DataFrame, points: pd.DataFrame) -> list[Correction]:
    """Parse rows of `Tracks.repairs`. Requiring debris forbids its detection, and vice versa."""
    fragment_of = points.get("fragment_of", pd.Series([], dtype=np.int64))
    fragment_of = fragment_of[fragment_of.isin(repairs["row"])]
    fragments_by_row = fragment_of.groupby(fragment_of).groups
    corrections = []
    for kind, row in zip(repairs["kind"], repairs["row"].tolist(), strict=True):
        if kind == "debris":
            (detection,) = validate_corrections(name, [row], points)
            corrections.append(detection._replace(is_required=not detection.is_required))
        elif kind == "shared":
            corrections += validate_corrections(name, [SharedMask(row)], points)
        elif kind == "union" and row in fragments_by_row:
            fragments = Fragments([row, *fragments_by_row[row]])
            corrections += validate_corrections(name, [fragments], points)
        else:
            raise ValueError(
                f"{name} holds a repair of kind {kind!r} at row {row}, which these tracks do not "
                "have: take it from tracks.repairs of the result that you correct"
            )
    return corrections


def validate_known_links(
    links: ArrayLike | None, time: np.ndarray, divisions: bool, merges: bool
) -> np.ndarray:
    """Return `links` as sorted (E, 2) rows, after checking that one solution can hold them all."""
    pairs = validate_links("known_links", [] if links is None else links, len(time))
    check_time_order("known_links", pairs, time)
    pairs = np.unique(pairs, axis=0)
    for column, max_degree, direction in (0, 1 + divisions, "out of"), (1, 1 + merges, "into"):
        if (degree := np.bincount(pairs[:, column], minlength=1)).max() > max_degree:
            raise ValueError(
                f"known_links has {degree.max()} links {direction} row {degree.argmax()}; "
                f"at most {max_degree} can be true"
            )
    is_division, is_merge = map(is_duplicated, pairs.T)
    rule = "it cannot be in a division and a merge"
    raise_if_invalid("known_links, sorted,", pairs, is_division & is_merge, rule)
    return pairs


def check_consistency(corrections: list[Correction], graph: FlowGraph, allows_merges: bool) -> None:
    """Raise a `ValueError` that names the first `corrections` that cannot all hold."""
    required_by_node: dict[int, list[Correction]] = {}
    for correction in corrections:
        first_node, *later_nodes = correction.nodes
        if (graph.frame[later_nodes] <= graph.frame[first_node]).any():
            _raise_conflict(
                [correction], "the first row must be in an earlier frame than the others"
            )
        for node in correction.nodes if correction.is_required else ():
            required_by_node.setdefault(node, []).append(correction)

    for forbidden in (correction for correction in corrections if not correction.is_required):
        overlapping = [
            required
            for required in required_by_node.get(forbidden.nodes[0], [])
            if not forbidden.links or required.links & forbidden.links
        ]
        required_links = {link for required in overlapping for link in required.links}
        if overlapping and forbidden.links <= required_links:
            _raise_conflict([*overlapping, forbidden], "these contradict each other")

    for node, required in required_by_node.items():
        for column, max_degree, direction in (0, 2, "out of"), (1, 1 + allows_merges, "into"):
            incident = [(c, link) for c in required for link in c.links if link[column] == node]
            if len({link for _, link in incident}) > max_degree:
                cause = f"too many links lead {direction} one detection"
                _raise_conflict((correction for correction, _ in incident), cause)

    required_counts = graph.count_conflict_members(np.fromiter(required_by_node, int))
    for members in graph.conflicts[required_counts > 1].tolist():
        conflicting = (c for node in members for c in required_by_node.get(node, []))
        _raise_conflict(conflicting, "these detections compete, so only one can be used")


def _raise_conflict(corrections: Iterable[Correction], cause: str) -> NoReturn:
    raise ValueError(f"{' and '.join(dict.fromkeys(map(str, corrections)))}: {cause}")
