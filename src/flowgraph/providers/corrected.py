"""The provider behind `Tracks.correct`."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from flowgraph._utils.indexing import is_duplicated
from flowgraph.corrections.constraints import Correction, check_consistency
from flowgraph.corrections.expansion import (
    expand_to_hypotheses,
    expand_to_paths,
    find_bypasses,
    find_violated,
)
from flowgraph.corrections.graph_edits import add_arcs, apply_corrections
from flowgraph.corrections.rows import RowResolver
from flowgraph.corrections.unions import add_union, find_union, measure_union
from flowgraph.graph.flow_graph import FlowGraph
from flowgraph.graph.solution import Solution
from flowgraph.providers.protocol import Provider, resolve_metadata
from flowgraph.tables.hypotheses import Hypotheses
from flowgraph.tables.metadata import CandidateSearch
from flowgraph.tables.result import Result


@dataclass(frozen=True, eq=False, repr=False)
class CorrectedProvider:
    """Wraps `provider`, and applies the user's corrections to its graph.

    Other attributes are those of `provider`, so that `tracks.provider` retains its members.
    """

    provider: Provider
    corrections: list[Correction]  # as specified
    _graph: FlowGraph  # without the corrections, but with the nodes and arcs that they need
    _hypotheses: Hypotheses | None
    _added_unions: tuple[pd.DataFrame, ...] = ()  # the row of each node that `provider` lacks
    _constraints: tuple[Correction, ...] = ()  # the corrections, for single nodes and edges
    _lone_parts: tuple[int, ...] = ()  # those of the corrected solution, which `refit` accepts

    @classmethod
    def from_result(
        cls,
        provider: Provider,
        result: Result,
        solution: Solution,
        new_corrections: list[Correction],
    ) -> CorrectedProvider:
        """Add corrections, stated in rows of `result`, to any earlier ones."""
        metadata = resolve_metadata(provider, solution.graph)
        hypotheses, table = metadata.hypotheses, provider.points(solution)
        lists_selected_only = len(table) == len(solution.nodes)
        if isinstance(provider, CorrectedProvider):
            corrected = provider
        else:
            links = metadata.known_links
            rows = np.searchsorted(solution.nodes, links) if lists_selected_only else links
            earlier = [
                Correction(True, "link", tuple(row_pair), tuple(link))
                for row_pair, link in zip(rows.tolist(), links.tolist(), strict=True)
            ]
            earlier += map(Correction._make, result.metadata.corrections)
            corrected = cls(provider, earlier, solution.graph, hypotheses)

        resolver = RowResolver(result, solution, hypotheses, lists_selected_only)
        resolved = list(map(resolver.resolve, new_corrections))
        violated = find_violated(resolved, hypotheses, solution) if hypotheses else resolved
        if metadata.search_candidates and violated:
            corrected = corrected._add_candidates(metadata.search_candidates, violated, solution)
        for index, correction in enumerate(resolved):
            if correction.needs_new_union:
                corrected, union = corrected._provide_union(correction.rows, table)
                resolved[index] = correction._replace(nodes=(union,))
        corrected = replace(corrected, corrections=corrected.corrections + resolved)
        return corrected._derive_constraints(solution, metadata.allows_merges)

    @property
    def hypotheses(self) -> Hypotheses:
        if self._hypotheses is None:
            raise AttributeError("hypotheses")  # falls back on `__getattr__`
        return self._hypotheses

    def graph(self) -> FlowGraph:
        return apply_corrections(self._graph, self._constraints)

    def points(self, solution: Solution) -> pd.DataFrame:
        table = self.provider.points(solution)
        return pd.concat([table, *self._added_unions]) if self._added_unions else table

    def refit(self, solution: Solution) -> CorrectedProvider | None:
        """Forbid what no potential can rule out.

        That is a path through parts that forms a forbidden link or division, and a part that has
        become the only one of its mask.
        """
        hypotheses = self._hypotheses
        if hypotheses is None or not hypotheses.is_part.any():
            return None
        lone_parts = _find_lone_parts(hypotheses, solution)
        lone_parts = np.setdiff1d(lone_parts, [*self._lone_parts, *solution.graph.required])
        added = [Correction(False, "detection", (), (part,)) for part in lone_parts.tolist()]
        added += find_bypasses(self._constraints, hypotheses, solution)
        return replace(self, _constraints=(*self._constraints, *added)) if added else None

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "provider":  # unset while an instance is being copied
            raise AttributeError(name)
        return getattr(self.provider, name)

    def _add_candidates(
        self, search: CandidateSearch, corrections: list[Correction], solution: Solution
    ) -> CorrectedProvider:
        """Add the arcs near the nodes that `corrections` name, or that are linked to those."""
        nodes = np.array([node for correction in corrections for node in correction.nodes])
        if self._hypotheses is not None:  # also the other nodes of the same masks
            source_rows = self._hypotheses.source_rows
            rows = source_rows[nodes]
            nodes = np.flatnonzero(np.isin(source_rows, rows[rows >= 0]).any(axis=1))
        selected_links = solution.links
        nodes = np.r_[nodes, selected_links[np.isin(selected_links, nodes).any(axis=1)].ravel()]
        required = [link for c in corrections if c.is_required for link in c.links]
        links = np.array(required, int).reshape(-1, 2)
        node_count = len(self._graph.frame) - len(self._added_unions)  # known to the provider
        arcs = search(nodes[nodes < node_count], links[(links < node_count).all(axis=1)])
        if self._hypotheses is not None:  # a part's outline is too imprecise to score a split
            arcs = dict(arcs)
            for arc_type in arcs.keys() - {"move"}:
                arc_nodes, potential = arcs[arc_type]
                is_allowed = ~self._hypotheses.is_part[arc_nodes].any(axis=1)
                arcs[arc_type] = arc_nodes[is_allowed], potential[is_allowed]
        return replace(self, _graph=add_arcs(self._graph, arcs))

    def _provide_union(
        self, rows: tuple[int, ...], table: pd.DataFrame
    ) -> tuple[CorrectedProvider, int]:
        """Return a provider that has a node for the union of `rows`, and that node."""
        if (union := find_union(self.hypotheses, rows)) is not None:
            return self, union
        union_row = measure_union(table.take(list(rows)).set_axis(list(rows)))
        members = np.r_[union_row.index, np.setdiff1d(rows, union_row.index)]
        graph, hypotheses = add_union(self._graph, self.hypotheses, members)
        added_unions = (*self._added_unions, union_row)
        provider = replace(self, _graph=graph, _hypotheses=hypotheses, _added_unions=added_unions)
        return provider, len(self._graph.frame)

    def _derive_constraints(self, solution: Solution, allows_merges: bool) -> CorrectedProvider:
        """Expand all corrections, including the earlier ones, which also apply to new nodes."""
        hypotheses = self._hypotheses
        if hypotheses is None:
            check_consistency(self.corrections, self._graph, allows_merges)
            return replace(self, _constraints=tuple(self.corrections))
        constraints = expand_to_hypotheses(self.corrections, hypotheses)
        check_consistency(constraints, self._graph, allows_merges)
        constraints = expand_to_paths(constraints, hypotheses, solution)
        check_consistency(constraints, self._graph, allows_merges)
        lone_parts = tuple(_find_lone_parts(hypotheses, solution).tolist())
        return replace(self, _constraints=tuple(constraints), _lone_parts=lone_parts)


def _find_lone_parts(hypotheses: Hypotheses, solution: Solution) -> np.ndarray:
    """Return the selected parts whose mask has no other selected part."""
    parts = solution.nodes[hypotheses.is_part[solution.nodes]]
    return parts[~is_duplicated(hypotheses.source_rows[parts, 0])]
