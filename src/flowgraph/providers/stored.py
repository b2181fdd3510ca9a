"""A provider reconstructed from saved tracks, so that they can be corrected."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from flowgraph.graph.flow_graph import FlowGraph
from flowgraph.graph.solution import Solution
from flowgraph.providers.protocol import build_part_hypotheses
from flowgraph.tables.hypotheses import Hypotheses
from flowgraph.tables.node_table import compute_row_nodes, restore_node_table
from flowgraph.tables.result import Result
from flowgraph.tables.schema import RESULT_COLUMNS, UNUSED


@dataclass(frozen=True, eq=False)
class StoredProvider:
    """A saved graph with a row for each node. It cannot score further candidates."""

    _graph: FlowGraph
    _node_table: pd.DataFrame
    hypotheses: Hypotheses | None = None
    candidates: pd.DataFrame | None = None  # the node table, if results list only selected nodes

    @classmethod
    def from_result(cls, result: Result, solution: Solution) -> StoredProvider:
        """Recover the table of all nodes from `result.points` and `result.nodes`."""
        points, nodes, graph = result.points, result.nodes, solution.graph
        points = points[~points["filled"]] if "filled" in points else points
        table = points.drop(columns=[*RESULT_COLUMNS], errors="ignore")
        if nodes is not None and "mask" not in nodes:
            _check_match(np.array_equal(nodes["frame"][solution.nodes], table["frame"]))
            return cls(graph, nodes, candidates=nodes)
        _check_match(len(table) + (0 if nodes is None else len(nodes)) == len(graph.frame))
        hypotheses = result.metadata.hypotheses or _infer_version_1_hypotheses(result, graph)
        selected_rows = solution.nodes
        if hypotheses is not None and nodes is not None:
            table = restore_node_table(table, nodes, hypotheses, solution.nodes)
            selected_rows = np.sort(compute_row_nodes(hypotheses, solution.nodes)[solution.nodes])
        actual, expected = (pd.factorize(f, sort=True)[0] for f in (table["frame"], graph.frame))
        _check_match(np.array_equal(actual, expected))
        used_rows = np.flatnonzero(points["track_id"] != UNUSED)
        _check_match(np.array_equal(used_rows, selected_rows[selected_rows < len(points)]))
        return cls(graph, table, hypotheses)

    def graph(self) -> FlowGraph:
        return self._graph

    def points(self, solution: Solution) -> pd.DataFrame:
        table = self._node_table
        return table if self.candidates is None else table.iloc[solution.nodes]


def _infer_version_1_hypotheses(result: Result, graph: FlowGraph) -> Hypotheses | None:
    """Describe the nodes of a version 1 file, in which `nodes` lists the parts of masks."""
    if result.nodes is not None:
        return build_part_hypotheses(graph, result.nodes["mask"].to_numpy())
    if result.record.get("tracker") == "track_labels":
        return build_part_hypotheses(graph, np.empty(0, int))
    return None


def _check_match(is_matching: bool) -> None:
    if not is_matching:
        raise ValueError("these points are not the nodes of their graph: track the movie again")
