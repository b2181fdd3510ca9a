"""The provider contract. No other module probes a provider for optional members."""

from dataclasses import replace
from functools import partial
from typing import Protocol, runtime_checkable

import numpy as np
import pandas as pd

from flowgraph.graph.flow_graph import FlowGraph
from flowgraph.graph.solution import Solution
from flowgraph.tables.hypotheses import Hypotheses, NodeKind
from flowgraph.tables.metadata import ProviderMetadata
from flowgraph.units import Calibration


@runtime_checkable
class Provider(Protocol):
    """Converts data to a graph, and nodes back to points. It never calls a solver.

    docs/architecture.md lists the optional members, such as `refit(solution)`, which returns an
    improved provider, or None when it has converged.
    """

    def graph(self) -> FlowGraph:
        """Return the graph to solve."""

    def points(self, solution: Solution) -> pd.DataFrame:
        """Return a table with columns frame, (z), y, x and any others.

        It has one row per node of the graph, or one row per entry of `solution.nodes`, in that
        order.
        """


def resolve_metadata(provider: Provider, graph: FlowGraph) -> ProviderMetadata:
    """Collect the optional members of the `provider` that built `graph`."""
    get_member = partial(getattr, provider)
    hypotheses = get_member("hypotheses", None)
    if not isinstance(hypotheses, Hypotheses):  # a user's provider may use the name otherwise
        mask_rows = np.asarray(get_member("wholes", ()), int)
        hypotheses = build_part_hypotheses(graph, mask_rows) if len(mask_rows) else None
    return ProviderMetadata(
        calibration=get_member("calibration", Calibration()),
        frame_step=get_member("frame_step", None),
        shape=get_member("shape", None),
        cell_diameter=get_member("cell_diameter", None),
        filament_width=get_member("filament_width", None),
        motion=get_member("motion", None),
        hypotheses=hypotheses,
        known_links=get_member("required_links", np.empty((0, 2), int)),
        candidates=get_member("candidates", None),
        allows_merges=get_member("merges", len(graph.merges) > 0),
        locate_nodes=provider.points,
        render_labels=get_member("label_images", None),
        search_candidates=get_member("arcs_around", None),
    )


def build_part_hypotheses(graph: FlowGraph, mask_rows: np.ndarray) -> Hypotheses:
    """Describe a graph whose last nodes are parts of the masks `mask_rows`."""
    inputs = Hypotheses.from_inputs(len(graph.frame) - len(mask_rows))
    return replace(inputs.append(NodeKind.PART, mask_rows[:, None]), conflicts=graph.conflicts)


def get_links(provider: Provider, solution: Solution) -> np.ndarray:
    """Return the (E, 2) linked nodes: those of `provider.links`, or else of the solution."""
    links = getattr(provider, "links", None)
    return links(solution) if links else solution.links


def refit_provider(provider: Provider, solution: Solution) -> Provider | None:
    """Return the result of `provider.refit`, or None if the provider has no such method."""
    refit = getattr(provider, "refit", None)
    return refit(solution) if refit else None
