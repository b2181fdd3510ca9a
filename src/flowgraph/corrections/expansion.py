"""Restate corrections as constraints on single nodes, links and divisions of the graph.

A row of `Tracks.points` can be represented by several nodes: its mask, or a union. A link can cross
shared masks, where the graph has a path through part nodes.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import pairwise, product

import numpy as np

from flowgraph.corrections.constraints import Correction
from flowgraph.graph.solution import Solution
from flowgraph.tables.hypotheses import Hypotheses


def expand_to_hypotheses(corrections: list[Correction], hypotheses: Hypotheses) -> list[Correction]:
    """Give each required node its own correction, and forbid all nodes that a forbid covers."""
    source_rows, is_part = hypotheses.source_rows, hypotheses.is_part
    named_rows = source_rows[[node for c in corrections if not c.is_required for node in c.nodes]]
    nodes_by_row: dict[int, set[int]] = defaultdict(set)
    for node, column in np.argwhere(np.isin(source_rows, named_rows[named_rows >= 0])).tolist():
        nodes_by_row[source_rows[node, column]].add(node)

    def get_equivalent_nodes(node: int) -> list[int]:
        """Return the nodes that `Tracks.links` would show as the same row."""
        row = source_rows[node, 0]
        nodes = [n for n in nodes_by_row[row] if source_rows[n, 0] == row and not is_part[n]]
        return [node] if is_part[node] else sorted(nodes)

    def expand_nodes(correction: Correction) -> Iterator[tuple[int, ...]]:
        nodes = correction.nodes
        match correction.subject, correction.is_required:
            case "link" | "division", True:
                return iter([nodes])
            case "link" | "division", False:
                return product(*map(get_equivalent_nodes, nodes))
            case "detection", False:
                rows = source_rows[nodes[0]]
                return zip(sorted(set().union(*(nodes_by_row[row] for row in rows))))
            case "fragments", False:
                return zip(sorted(set.intersection(*(nodes_by_row[row] for row in nodes))))
            case "shared mask", False:
                return zip(sorted(node for node in nodes_by_row[nodes[0]] if is_part[node]))
            case _:
                return zip(nodes)

    return [c._replace(nodes=nodes) for c in corrections for nodes in expand_nodes(c)]


def expand_to_paths(
    constraints: list[Correction], hypotheses: Hypotheses, solution: Solution
) -> list[Correction]:
    """Restate each link of a required link or division as the edges of a path through parts.

    A link of `solution` keeps its path. Another link takes the best path through the selected parts
    that no constraint occupies or excludes, or else skips their frames.
    """
    selected_parts = solution.nodes[hypotheses.is_part[solution.nodes]]
    if not len(selected_parts):
        return constraints
    graph = solution.graph
    required = [node for c in constraints if c.is_required for node in c.nodes]
    forbidden = [c.nodes[0] for c in constraints if not c.is_required and len(c.nodes) == 1]
    has_required = np.isin(hypotheses.conflicts, required)
    excluded = hypotheses.conflicts[has_required.any(axis=1, keepdims=True) & ~has_required]
    free_parts = set(selected_parts.tolist()) - {*forbidden, *excluded.tolist()}

    links = dict.fromkeys(link for c in constraints if c.is_required for link in sorted(c.links))
    predecessors = find_predecessors(solution)
    paths: dict[tuple[int, ...], list[int]] = {}
    for source, target in links:
        path = find_selected_path(source, target, hypotheses, predecessors)
        if path and free_parts.issuperset(path[1:-1]):
            paths[source, target] = path
    free_parts -= {node for path in paths.values() for node in path}
    is_near_part = np.isin(graph.moves, selected_parts).any(axis=1)
    moves, potential = graph.moves[is_near_part], graph.move_potential[is_near_part]
    moves = moves[np.argsort(-potential, kind="stable")]
    for source, target in (link for link in links if link not in paths):
        path = _find_likely_path(source, target, moves, free_parts, hypotheses, graph.frame)
        paths[source, target] = path
        free_parts -= set(path)

    expanded = []
    for constraint in constraints:
        if constraint.is_required and constraint.links:
            edges = (edge for link in sorted(constraint.links) for edge in pairwise(paths[link]))
            expanded += [constraint._replace(nodes=edge) for edge in edges]
        else:
            expanded.append(constraint)
    return expanded


def find_violated(
    corrections: list[Correction], hypotheses: Hypotheses, solution: Solution
) -> list[Correction]:
    """Return the constraints of `corrections` that `solution` does not satisfy."""
    selected, predecessors = set(solution.nodes.tolist()), find_predecessors(solution)

    def is_selected(constraint: Correction) -> bool:
        paths = (find_selected_path(*link, hypotheses, predecessors) for link in constraint.links)
        return selected.issuperset(constraint.nodes) and all(paths)

    constraints = expand_to_hypotheses(
        [c for c in corrections if not c.needs_new_union], hypotheses
    )
    violated = [c for c in constraints if is_selected(c) != c.is_required]
    return violated + [c for c in corrections if c.needs_new_union]


def find_bypasses(
    constraints: Iterable[Correction], hypotheses: Hypotheses, solution: Solution
) -> Iterator[Correction]:
    """Forbid an arc of each forbidden link or division that `solution` forms through parts.

    For a link, it is the last edge of the path. For a division, it is the split.
    """
    predecessors = find_predecessors(solution)
    for constraint in constraints:
        links = () if constraint.is_required else constraint.links
        paths = [find_selected_path(*link, hypotheses, predecessors) for link in links]
        if len(paths) == 1 and all(paths):
            yield constraint._replace(nodes=tuple(paths[0][-2:]))
        elif paths and all(paths):
            first, second = paths
            index = len(set(first) & set(second))  # at which the paths diverge
            yield constraint._replace(nodes=(first[index - 1], first[index], second[index]))


def find_predecessors(solution: Solution) -> dict[int, int]:
    """Map the target of each selected link to its source."""
    source, target = solution.links.T.tolist()
    return dict(zip(target, source, strict=True))


def find_selected_path(
    source: int, target: int, hypotheses: Hypotheses, predecessors: dict[int, int]
) -> list[int]:
    """Return the nodes by which `predecessors` join two nodes through parts; empty if none do."""
    path = [target]
    while (node := predecessors.get(path[-1])) is not None:
        path.append(node)
        if node == source:
            return path[::-1]
        if not hypotheses.is_part[node]:
            break
    return []


def _find_likely_path(
    source: int,
    target: int,
    moves: np.ndarray,
    free_parts: set[int],
    hypotheses: Hypotheses,
    frame: np.ndarray,
) -> list[int]:
    """Follow the first of `moves` to a free part in each frame of a gap, or else skip the gap."""
    tail, head = moves.T
    mask_rows = hypotheses.source_rows[:, 0]
    if max(source, target) >= len(frame):  # a union that a correction has just added
        return [source, target]
    path = [source]
    for t in range(frame[source] + 1, frame[target]):
        successors = head[(tail == path[-1]) & (frame[head] == t)].tolist()
        if not (parts := [node for node in successors if node in free_parts]):
            return [source, target]
        path.append(parts[0])
    reaches_target = mask_rows[path[-1]] in mask_rows[tail[head == target]]
    return [*path, target] if reaches_target else [source, target]
