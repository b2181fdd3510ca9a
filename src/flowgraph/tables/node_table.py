"""Divide a provider's table of nodes into `Tracks.points` and `Tracks.nodes`, and restore it.

`points` has a row per input mask, and `nodes` a row per other node. A selected union exchanges rows
with its representative, so that `points` shows the union and `nodes` keeps the mask's own values.
"""

import numpy as np
import pandas as pd

from flowgraph.tables.hypotheses import Hypotheses
from flowgraph.tables.schema import get_axes


def compute_row_nodes(hypotheses: Hypotheses, selected: np.ndarray) -> np.ndarray:
    """Return the node in each row of `points`, then of `nodes`. It is its own inverse."""
    row_nodes = np.arange(len(hypotheses.kind))
    unions = selected[hypotheses.is_union[selected]]
    representatives = hypotheses.source_rows[unions, 0]
    row_nodes[representatives], row_nodes[unions] = unions, representatives
    return row_nodes


def compress_node_table(table: pd.DataFrame, hypotheses: Hypotheses) -> pd.DataFrame:
    """Return `Tracks.nodes` for a `table` in the order of `compute_row_nodes`.

    Its column `mask` is a row of `points`, from which the omitted columns can be copied.
    """
    mask_rows = hypotheses.source_rows[hypotheses.input_count :, 0]
    nodes = table.iloc[hypotheses.input_count :].reset_index(drop=True)
    masks = table.take(mask_rows).reset_index(drop=True)
    axes = get_axes(table)
    columns = [name for name in table if name in axes or not nodes[name].equals(masks[name])]
    return nodes[columns].assign(mask=mask_rows)


def restore_node_table(
    points: pd.DataFrame, nodes: pd.DataFrame, hypotheses: Hypotheses, selected: np.ndarray
) -> pd.DataFrame:
    """Return a row per node, from `points` without the result's columns, and `nodes`."""
    restored = points.take(nodes["mask"].to_numpy()).reset_index(drop=True)
    for name in nodes.columns.drop("mask"):
        restored[name] = nodes[name]
    table = pd.concat([points, restored], ignore_index=True)
    return table.take(compute_row_nodes(hypotheses, selected)).reset_index(drop=True)
