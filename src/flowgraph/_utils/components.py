"""Connected components of a list of edges."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components


def label_components(edges: np.ndarray, node_count: int) -> np.ndarray:
    """Return the connected component of each node, for (E, 2) undirected `edges`."""
    adjacency = coo_array((np.ones(len(edges)), tuple(edges.T)), (node_count, node_count))
    return connected_components(adjacency, directed=False)[1]
