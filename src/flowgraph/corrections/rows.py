"""Convert the rows that corrections name to the nodes that those rows show in a result."""

import numpy as np
import pandas as pd

from flowgraph.corrections.constraints import Correction
from flowgraph.corrections.unions import find_union
from flowgraph.graph.solution import Solution
from flowgraph.tables.hypotheses import Hypotheses
from flowgraph.tables.node_table import compute_row_nodes
from flowgraph.tables.occlusions import find_selected_parts, sort_by_track
from flowgraph.tables.result import Result
from flowgraph.tables.schema import NO_ROW, get_endpoints

NO_NODE = -1  # of a filled row


class RowResolver:
    """Resolves the rows of `result`. `lists_selected_only` if it has no rows for unused nodes."""

    def __init__(
        self,
        result: Result,
        solution: Solution,
        hypotheses: Hypotheses | None,
        lists_selected_only: bool,
    ) -> None:
        self._links: pd.DataFrame = result.links
        self._solution, self._hypotheses = solution, hypotheses
        if hypotheses is not None:
            nodes = compute_row_nodes(hypotheses, solution.nodes)[: hypotheses.input_count]
        else:
            nodes = solution.nodes if lists_selected_only else np.arange(len(solution.graph.frame))
        self._detection_count = len(nodes)
        self._row_nodes = np.full(max(len(result.points), len(nodes)), NO_NODE)
        self._row_nodes[: len(nodes)] = nodes
        if hypotheses is not None and result.occlusions is not None and "filled" in result.points:
            # Where a track starts or ends inside shared masks, no gap link stands for its links.
            occlusions = sort_by_track(result.occlusions)
            is_open = (occlusions[["source", "target"]] == NO_ROW).any(axis=1).to_numpy()
            parts = find_selected_parts(hypotheses, solution.nodes)[occlusions.index]
            self._row_nodes[len(nodes) + np.flatnonzero(is_open)] = parts[is_open]

    def resolve(self, correction: Correction) -> Correction:
        """Fill in `correction.nodes`.

        A required repair gets its union or its parts. A forbidden repair, and a union that has no
        node yet, get their masks.
        """
        rows = correction.rows
        if correction.subject in ("link", "division"):
            return correction._replace(nodes=self._resolve_link(rows))
        if max(rows) >= self._detection_count:
            raise _build_filled_row_error(rows)
        if correction.subject == "detection":
            return correction._replace(nodes=(int(self._row_nodes[rows[0]]),))
        if self._hypotheses is None:
            raise ValueError(f"{correction}: only the masks of track_labels can be repaired")
        if correction.subject == "fragments":
            self._check_fragments(correction)
            if correction.is_required and (union := find_union(self._hypotheses, rows)) is not None:
                return correction._replace(nodes=(union,))
        elif correction.is_required:
            return correction._replace(nodes=self._find_parts(correction, self._hypotheses))
        return correction._replace(nodes=rows)

    def _resolve_link(self, rows: tuple[int, ...]) -> tuple[int, ...]:
        """Replace an interpolated end of a link by the node at that end of its gap."""
        row_nodes = self._row_nodes
        if max(rows) < self._detection_count:
            return tuple(row_nodes[list(rows)].tolist())
        source, target = get_endpoints(self._links)
        if not np.isin(rows[1:], target[source == rows[0]]).all():
            raise _build_filled_row_error(rows)

        def follow_links(row: int, tail: np.ndarray, head: np.ndarray) -> int:
            while row_nodes[row] == NO_NODE:
                row = head[tail == row][0]
            return int(row_nodes[row])

        later_nodes = (follow_links(row, source, target) for row in rows[1:])
        return follow_links(rows[0], target, source), *later_nodes

    def _check_fragments(self, correction: Correction) -> None:
        graph, rows = self._solution.graph, np.array(correction.rows)
        if np.ptp(graph.frame[rows]):
            raise ValueError(f"{correction}: the rows must be in one frame")
        if correction.is_required and (graph.count_conflict_members(rows) > 1).any():
            raise ValueError(f"{correction}: these masks overlap, so only one can be used")

    def _find_parts(self, correction: Correction, hypotheses: Hypotheses) -> tuple[int, ...]:
        """Return the selected parts of a mask that is shared already, or else all of its parts."""
        (row,) = correction.rows
        parts = np.flatnonzero(hypotheses.is_part & (hypotheses.source_rows[:, 0] == row))
        if not len(parts):
            raise ValueError(
                f"{correction}: the tracker proposed no partition of this mask. Divide it in the "
                "label images, and track them again"
            )
        selected = np.intersect1d(parts, self._solution.nodes)
        return tuple((selected if len(selected) > 1 else parts).tolist())


def _build_filled_row_error(rows: tuple[int, ...]) -> ValueError:
    return ValueError(
        f"row {max(rows)} is interpolated, so it is no detection: name those on either side of it"
    )
