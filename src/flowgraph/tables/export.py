"""Convert tracks to a networkx graph."""

from collections.abc import Iterator
from itertools import repeat

import networkx as nx
import pandas as pd


def convert_tracks_to_networkx(points: pd.DataFrame, links: pd.DataFrame) -> nx.DiGraph:
    """Return a node per point and an edge per link, with their columns as attributes."""
    graph = nx.DiGraph()
    graph.add_nodes_from(zip(points.index.tolist(), _iterate_records(points), strict=True))
    attributes = _iterate_records(links.drop(columns=["source", "target"]))
    source, target = links["source"].tolist(), links["target"].tolist()
    graph.add_edges_from(zip(source, target, attributes, strict=True))
    return graph


def _iterate_records(table: pd.DataFrame) -> Iterator[dict]:
    """Yield a dict per row, even without columns. This is faster than `DataFrame.to_dict`."""
    names = list(table)
    columns = [table[name].tolist() for name in names]
    rows = zip(*columns, strict=True) if names else repeat((), len(table))
    return map(dict, map(zip, repeat(names), rows))
