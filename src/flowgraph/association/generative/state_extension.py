"""Extend a fitted `MotionState` to nodes that the fit did not include."""

from dataclasses import replace

import numpy as np

from flowgraph.association.generative.feature_distribution import FeatureDistribution
from flowgraph.association.generative.motion_state import BestLinks, MotionState
from flowgraph.tables.detections import Detections


def extend_state(
    state: MotionState, base_rows: np.ndarray, proxy: np.ndarray, detections: Detections
) -> MotionState:
    """Return a state of all `detections` in which they can be scored, but not fitted.

    Row i of `state` is row `base_rows[i]` of `detections`. Each other detection has its own
    position and features, no known links, and the surroundings of the row `proxy` of `state`.
    """
    assert detections.features is not None
    base = state.detections
    # Sorting by proxy keeps the order of time, and keeps coincident base nodes adjacent.
    node_to_row = np.argsort(base.row_to_node[proxy], kind="stable")
    row_to_node = np.argsort(node_to_row)
    proxy_node = base.row_to_node[proxy[node_to_row]]
    new_node = row_to_node[base_rows[base.node_to_row]]  # of each node of `state`
    is_base = new_node[proxy_node] == np.arange(len(proxy))

    origin = detections.position[base_rows].min(axis=0)
    position = (detections.position[node_to_row] - origin) / base.length_scale
    features = detections.features.select(node_to_row)
    index = replace(
        base,
        node_to_row=node_to_row,
        row_to_node=row_to_node,
        time=base.time[proxy_node],
        frame_index=base.frame_index[proxy_node],
        position=position,
        log_relative_density=base.log_relative_density[proxy_node],
        feature_distribution=FeatureDistribution.from_features(features, reference=new_node),
    )

    def extend_links(best: BestLinks) -> BestLinks:
        node = np.where(is_base, new_node[best.node[proxy_node]], np.arange(len(proxy)))
        return BestLinks(node, best.probability[proxy_node] * is_base, best.velocity[proxy_node])

    return state._replace(
        detections=index,
        position=position - state.drift[index.frame_index],
        local_velocity=state.local_velocity[proxy_node],
        log_dispersion=state.log_dispersion[proxy_node],
        predecessor=extend_links(state.predecessor),
        successor=extend_links(state.successor),
        recent_division=state.recent_division[proxy_node],
    )
