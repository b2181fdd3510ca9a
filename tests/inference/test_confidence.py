import itertools
from typing import NamedTuple

import numpy as np
import pytest

import flowgraph as fg
from fixtures import get_link_pairs
from flowgraph.inference.confidence import TEMPERATURE, compute_link_confidence
from graphs import (
    add_merges_and_constraints,
    build_division_graph,
    build_random_graph,
    replace_fields,
)

SHARED_POTENTIALS = {"potential": 2, "enter": -1, "exit": -1, "move_potential": [1, 0.5, 2]}
ACYCLIC_GRAPHS = {
    "split": fg.FlowGraph(
        [0, 1, 2, 2],
        moves=[[0, 1], [1, 2], [1, 3]],
        splits=[[1, 2, 3]],
        split_potential=[2],
        **SHARED_POTENTIALS,
    ),
    "merge": fg.FlowGraph(
        [0, 0, 1, 2],
        moves=[[0, 2], [1, 2], [2, 3]],
        merges=[[0, 1, 2]],
        merge_potential=[2],
        **SHARED_POTENTIALS,
    ),
}


class Arc(NamedTuple):
    sources: list
    targets: list
    potential: float


def compute_exact_confidence(graph, links):
    """Enumerate every feasible combination of arcs and nodes."""
    arcs = [
        Arc(nodes[:source_count].tolist(), nodes[source_count:].tolist(), potential)
        for arc_type, source_count in (("move", 1), ("split", 1), ("merge", 2))
        for nodes, potential in zip(*graph.get_arcs(arc_type), strict=True)
    ]
    total_weight, link_weights = 0, np.zeros(len(links))
    for arc_mask in itertools.product([False, True], repeat=len(arcs)):
        selected = list(itertools.compress(arcs, arc_mask))
        sources = [node for arc in selected for node in arc.sources]
        targets = [node for arc in selected for node in arc.targets]
        if len(set(sources)) < len(sources) or len(set(targets)) < len(targets):
            continue
        has_link = [
            any(source in arc.sources and target in arc.targets for arc in selected)
            for source, target in links
        ]
        for node_mask in itertools.product([False, True], repeat=len(graph.frame)):
            nodes = np.flatnonzero(node_mask)
            if {*sources, *targets} <= {*nodes}:
                objective = graph.potential[nodes].sum() + sum(arc.potential for arc in selected)
                objective += graph.enter[np.setdiff1d(nodes, targets)].sum()
                objective += graph.exit[np.setdiff1d(nodes, sources)].sum()
                weight = np.exp(objective / TEMPERATURE)
                total_weight += weight
                link_weights[has_link] += weight
    return link_weights / total_weight


@pytest.mark.parametrize("name", ACYCLIC_GRAPHS)
def test_confidence_is_the_exact_marginal_without_cycles(name):
    graph = ACYCLIC_GRAPHS[name]
    links = graph.moves.astype(int)
    expected = compute_exact_confidence(graph, links)
    assert compute_link_confidence(fg.solve(graph), links) == pytest.approx(expected, abs=0.01)


def test_confidence_depends_on_the_alternatives_and_not_on_the_potential():
    # Two links with potential 9 compete for node 0. The link with potential -3 has no competitor.
    graph = fg.FlowGraph([0, 1, 1, 0, 1], 20, [[0, 1], [0, 2], [3, 4]], [9, 9, -3], -8, -8)
    solution = fg.solve(graph)
    assert compute_link_confidence(solution, solution.links) == pytest.approx([0.5, 1], abs=0.01)


@pytest.mark.parametrize("scale", [1e-6, 1, 40, 1e9])
def test_confidence_is_a_probability_at_any_scale_of_the_potentials(scale):
    for seed in range(150):
        graph = add_merges_and_constraints(build_random_graph(seed, frames=5, width=4), seed)
        scaled = {
            name: array * scale for name, array in vars(graph).items() if array.dtype == float
        }
        solution = fg.solve(replace_fields(graph, **scaled))
        if solution.status == "optimal":
            confidence = compute_link_confidence(solution, solution.links)
            assert ((confidence >= 0) & (confidence <= 1)).all()


def test_confidence_is_invariant_to_moving_potential_from_a_link_to_its_node():
    baseline, shifted = (
        fg.solve(
            replace_fields(
                build_division_graph(),
                potential=[1, 1 + offset, 1, 1],
                move_potential=[-offset, 0, -1],
            )
        )
        for offset in (0, 70)
    )
    expected = compute_link_confidence(baseline, baseline.links)
    assert compute_link_confidence(shifted, shifted.links) == pytest.approx(expected)


def test_incorrect_links_have_low_confidence():
    simulation = fg.simulate.dividing_cells(120, 30, (300, 300), step=4, missed=0.05, false=0.05)
    tracks = fg.track_points(simulation.points)
    is_incorrect = ~np.isin(get_link_pairs(tracks) @ [10**6, 1], simulation.links @ [10**6, 1])
    confidence = tracks.links.confidence
    is_uncertain = confidence < confidence.quantile(0.15)
    assert is_incorrect[is_uncertain].sum() > 0.7 * is_incorrect.sum() > 30
    assert 0.8 < 1 - is_incorrect[confidence.between(0.8, 0.97)].mean() < 0.98
    assert tracks.divisions.confidence.between(0, 1).all()
    assert set(tracks.fill_gaps().links.confidence) == set(confidence)
