"""Build the tables of a result from a solution and its provider's points."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from flowgraph._utils.validation import validate_integers
from flowgraph.graph.solution import Solution
from flowgraph.tables.hypotheses import Hypotheses
from flowgraph.tables.lineage import add_track_ids, remove_rows
from flowgraph.tables.node_table import compress_node_table, compute_row_nodes
from flowgraph.tables.occlusions import build_occlusions, find_selected_parts
from flowgraph.tables.schema import (
    NO_ROW,
    build_links_table,
    check_point_columns,
    infer_frame_step,
    rename_result_columns,
)

# The categories of the column `reason`, which says why no track uses a point. Files store the
# codes, so a new reason must be appended.
REASONS = [
    "",  # a track uses it
    "forbidden",  # its potential is -inf
    "isolated",  # no candidate link touches it
    "unlikely",  # any track through it would lower the objective
    "short",  # LAP baseline: its lineage has too few points
    "rival",  # a conflicting node was selected
    "shared",  # its mask holds several cells
    "fragment",  # it belongs to the union that the row `fragment_of` represents
    "debris",  # it is unused, and small enough to be no object
]
_REASON_DTYPE: Any = pd.CategoricalDtype(REASONS)


class ResultTables(NamedTuple):
    """The tables of the same names in `Result`."""

    points: pd.DataFrame
    links: pd.DataFrame
    occlusions: pd.DataFrame | None = None
    nodes: pd.DataFrame | None = None
    occlusion_links: pd.DataFrame | None = None


def build_tables_from_solution(
    points: pd.DataFrame, links: pd.DataFrame, solution: Solution, hypotheses: Hypotheses | None
) -> ResultTables:
    """Convert the provider's `points`, and `links` between nodes, to the tables of a result."""
    check_point_columns(points, "the provider's points")
    selected, node_count = solution.nodes, len(solution.graph.frame)
    points = points.assign(frame=validate_integers("frame", points["frame"]).astype(np.int64))
    if hypotheses is not None and len(points) == node_count:
        return _build_repaired_tables(points, links, solution, hypotheses)
    if len(points) == len(selected):
        rows = {end: np.searchsorted(selected, links[end]) for end in ("source", "target")}
        return ResultTables(*build_tables_from_links(points, links.assign(**rows)))
    if len(points) != node_count:
        raise ValueError(
            f"the provider gave {len(points)} points; it must give one for each of the graph's "
            f"{node_count} nodes, or for each of the {len(selected)} selected ones"
        )
    return ResultTables(*build_tables_from_links(points, links, _compute_reason_codes(solution)))


def _build_repaired_tables(
    table: pd.DataFrame, links: pd.DataFrame, solution: Solution, hypotheses: Hypotheses
) -> ResultTables:
    """Build tables with a row per input mask, from a `table` with a row per node."""
    selected, source_rows = solution.nodes, hypotheses.source_rows
    parts = find_selected_parts(hypotheses, selected)
    unions = selected[hypotheses.is_union[selected]]
    fragment_of = np.full(len(table) + 1, NO_ROW)  # the last entry absorbs the padding
    fragment_of[source_rows[unions, 1:]] = source_rows[unions, :1]
    fragment_of = fragment_of[:-1]

    codes = _compute_reason_codes(solution)
    is_unexplained = np.isin(codes, [REASONS.index("isolated"), REASONS.index("unlikely")])
    codes[is_unexplained & np.isfinite(hypotheses.debris_log_odds)] = REASONS.index("debris")
    codes[source_rows[parts, 0]] = REASONS.index("shared")
    codes[fragment_of != NO_ROW] = REASONS.index("fragment")

    row_nodes = compute_row_nodes(hypotheses, selected)
    table = rename_result_columns(table.take(row_nodes))
    nodes = compress_node_table(table, hypotheses)
    pairs = row_nodes[links[["source", "target"]].to_numpy()]
    links = build_links_table(pairs, confidence=links["confidence"].to_numpy())
    # The ids are computed with the parts, because a track may start or end inside shared masks.
    table, links = build_tables_from_links(table, links, codes[row_nodes])
    table["fragment_of"] = fragment_of
    occlusions = occlusion_links = None
    if hypotheses.is_part.any():
        occlusions, occlusion_links = build_occlusions(table, links, parts, source_rows[parts, 0])
    # Parts have no rows: a cell crosses a shared mask by a gap link.
    points, links = remove_rows(table, links, np.arange(len(table)) >= hypotheses.input_count)
    return ResultTables(points, links, occlusions, nodes, occlusion_links)


def build_tables_from_links(
    points: pd.DataFrame, links: np.ndarray | pd.DataFrame, reason_codes: np.ndarray | None = None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return `points` with ids, and the table of the `links` between its rows.

    `reason_codes` index `REASONS`. By default every point is used.
    """
    if reason_codes is None:
        reason_codes = np.zeros(len(points), int)
    links = links if isinstance(links, pd.DataFrame) else build_links_table(links)
    return add_track_ids(points, links, decode_reasons(reason_codes)), links


def decode_reasons(reason_codes: np.ndarray) -> pd.Categorical[str]:
    """Convert indices into `REASONS` to the column `reason`."""
    return pd.Categorical.from_codes(reason_codes, dtype=_REASON_DTYPE)


def remove_short_lineages(
    points: pd.DataFrame, links: pd.DataFrame, min_points: int, reason: str = "short"
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Build the tables, and mark lineages of fewer than `min_points` as unused for `reason`."""
    tracked_points, links = build_tables_from_links(points, links)
    lineage_id = tracked_points["lineage_id"].to_numpy()
    is_short = np.bincount(lineage_id)[lineage_id] < min_points
    if not is_short.any():
        return tracked_points, links
    links = links[~is_short[links["source"]]].reset_index(drop=True)
    return build_tables_from_links(points, links, is_short * REASONS.index(reason))


def infer_movie_frame_step(points: pd.DataFrame, solution: Solution | None) -> int:
    """Return the step of the frame column, counting frames in which no node was selected."""
    frame_step = infer_frame_step(points["frame"].to_numpy())
    if solution is None or len(points) != len(solution.nodes):
        return frame_step
    frame = solution.graph.frame
    return max(frame_step * infer_frame_step(frame) // infer_frame_step(frame[solution.nodes]), 1)


def _compute_reason_codes(solution: Solution) -> np.ndarray:
    graph = solution.graph
    # The extra last entry absorbs the padding (-1) of the conflict sets.
    codes = np.full(len(graph.frame) + 1, REASONS.index("isolated"))
    codes[graph.moves] = codes[graph.splits] = codes[graph.merges] = REASONS.index("unlikely")
    codes[graph.conflicts[solution.conflicts]] = REASONS.index("rival")
    codes[:-1][graph.potential == -np.inf] = REASONS.index("forbidden")
    codes[solution.nodes] = REASONS.index("")
    return codes[:-1]
