"""The loop that alternates between a provider and the solver."""

from typing import Any

from flowgraph._utils.cluster import use_client
from flowgraph.graph.flow_graph import FlowGraph
from flowgraph.graph.solution import Solution
from flowgraph.providers.protocol import Provider, refit_provider
from flowgraph.solver.solve import Solver, WarmStart, solve_with_warm_start

MAX_REFIT_COUNT = 20  # stops a provider that never converges


def solve_with_refits(
    provider: Provider, solver: Solver, time_limit: float | None, client: Any = None
) -> tuple[Provider, Solution]:
    """Solve and refit until convergence. Return the last provider and its graph's solution."""
    warm_start = WarmStart()
    for refit_count in range(MAX_REFIT_COUNT + 1):
        if not isinstance(provider, Provider):
            raise TypeError(
                "a provider needs the methods graph() and points(solution), which "
                f"{type(provider).__name__} lacks; for a table of detections, use track_points"
            )
        with use_client(client):
            graph = provider.graph()
        if not isinstance(graph, FlowGraph):
            raise TypeError(f"graph() must return a FlowGraph, not {type(graph).__name__}")
        solution = solve_with_warm_start(warm_start, graph, solver, time_limit, client)
        refitted = refit_provider(provider, solution) if refit_count < MAX_REFIT_COUNT else None
        if refitted is None:
            break
        provider = refitted
    return provider, solution
