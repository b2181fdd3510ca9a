"""Derive tracklets, lineages, divisions and merges from points and links; add or remove points."""

import numpy as np
import pandas as pd

from flowgraph._utils.components import label_components
from flowgraph._utils.indexing import is_duplicated
from flowgraph.tables.schema import (
    NO_ROW,
    UNUSED,
    build_links_table,
    get_axes,
    get_endpoints,
    get_link_attributes,
    rename_result_columns,
)


def add_track_ids(
    points: pd.DataFrame, links: pd.DataFrame, reason: pd.Categorical[str]
) -> pd.DataFrame:
    """Add `track_id`, `lineage_id` and `reason`, which is "" for the points that tracks use.

    A tracklet is a connected component without the links of divisions and merges, and a lineage
    is one with them. Both are numbered in order of their first frame.
    """
    source, target = get_endpoints(links)
    is_branch = is_duplicated(source) | is_duplicated(target)
    used_rows = np.flatnonzero(reason == "")
    used_rows = used_rows[np.argsort(points["frame"].to_numpy()[used_rows], kind="stable")]

    track_id = np.full(len(points), UNUSED)
    track_id[used_rows] = _number_components(
        source[~is_branch], target[~is_branch], len(points), used_rows
    )
    track_count = track_id.max(initial=UNUSED) + 1
    track_lineage = _number_components(
        track_id[source[is_branch]],
        track_id[target[is_branch]],
        track_count,
        np.arange(track_count),
    )
    lineage_id = np.append(track_lineage, UNUSED)[track_id]  # UNUSED indexes the appended entry
    points = rename_result_columns(points)
    return points.assign(track_id=track_id, lineage_id=lineage_id, reason=reason)


def _number_components(
    source: np.ndarray, target: np.ndarray, node_count: int, nodes: np.ndarray
) -> np.ndarray:
    """Return the connected component of each of `nodes`, numbered in order of first occurrence."""
    component = label_components(np.c_[source, target], node_count)
    return pd.factorize(component[nodes])[0]


def find_divisions(points: pd.DataFrame, links: pd.DataFrame) -> pd.DataFrame:
    """Return the table of `Tracks.divisions`."""
    return _find_branch_points(points, links, "source", ["mother", "daughter_1", "daughter_2"])


def find_merges(points: pd.DataFrame, links: pd.DataFrame) -> pd.DataFrame:
    """Return the table of `Tracks.merges`."""
    return _find_branch_points(points, links, "target", ["child", "parent_1", "parent_2"])


def _find_branch_points(
    points: pd.DataFrame, links: pd.DataFrame, shared_end: str, roles: list[str]
) -> pd.DataFrame:
    """Tabulate the points that are the `shared_end`, "source" or "target", of several links.

    `roles` names the columns for such a point and for the other ends of its first two links.
    """
    other_end = "target" if shared_end == "source" else "source"
    is_branch = is_duplicated(links[shared_end].to_numpy())
    branches = links[is_branch].sort_values([shared_end, other_end])
    first_link = np.flatnonzero(~branches[shared_end].duplicated())
    second_link = first_link + 1
    shared_rows = branches[shared_end].to_numpy()[first_link]
    other_rows = branches[other_end].to_numpy()
    role_rows = shared_rows, other_rows[first_link], other_rows[second_link]
    row_columns = dict(zip(roles, role_rows, strict=True))
    track_id = points["track_id"].to_numpy()
    track_columns = {f"{role}_track": track_id[rows] for role, rows in row_columns.items()}
    table = points[["frame", *get_axes(points)]].iloc[shared_rows]
    table = table.assign(**row_columns, **track_columns)
    if "confidence" in links:
        confidence = branches["confidence"].to_numpy()
        table["confidence"] = np.minimum(confidence[first_link], confidence[second_link])
    return table.sort_values("frame", kind="stable", ignore_index=True)


def interpolate_gaps(
    points: pd.DataFrame, links: pd.DataFrame, frame_step: int
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Append a point for each frame that a link skips, and replace that link by a chain.

    Positions are interpolated linearly. Returns points and links.
    """
    source, target = get_endpoints(links)
    frame, axes = points["frame"].to_numpy(), get_axes(points)
    gap_length = (frame[target] - frame[source]) // frame_step - 1

    # For each new point: the link that it subdivides, and its offset from the source, from 1.
    link_index = np.repeat(np.arange(len(links)), gap_length)
    offset = np.arange(len(link_index)) - (np.cumsum(gap_length) - gap_length)[link_index] + 1
    gap_source, gap_target = source[link_index], target[link_index]
    position = points[axes].to_numpy(float)
    fraction = (offset / (gap_length[link_index] + 1))[:, None]
    new_frame = frame[gap_source] + offset * frame_step
    new_position = position[gap_source] * (1 - fraction) + position[gap_target] * fraction

    # A gap in a link of a division belongs to the daughter, because the mother's track has ended.
    id_rows = np.where(is_duplicated(source)[link_index], gap_target, gap_source)
    coordinates = dict(zip(axes, new_position.T, strict=True))
    new_points = points[["track_id", "lineage_id"]].iloc[id_rows]
    new_points = new_points.assign(frame=new_frame, **coordinates)

    new_rows = len(points) + np.arange(len(link_index))
    is_last = offset == gap_length[link_index]
    pairs = np.concatenate([
        np.column_stack([source, target])[gap_length == 0],
        np.column_stack([np.where(offset == 1, gap_source, new_rows - 1), new_rows]),
        np.column_stack([new_rows, gap_target])[is_last],
    ])  # fmt: skip
    original_links = np.r_[np.flatnonzero(gap_length == 0), link_index, link_index[is_last]]
    links = build_links_table(pairs, **get_link_attributes(links, original_links))
    return append_filled_points(points, new_points), links


def append_filled_points(points: pd.DataFrame, new_points: pd.DataFrame) -> pd.DataFrame:
    """Append `new_points`, which have a frame, a position and ids, and mark them as `filled`."""
    reason = pd.Series("", new_points.index, points["reason"].dtype)
    new_points = new_points.assign(reason=reason, filled=True)
    if "fragment_of" in points:
        new_points["fragment_of"] = NO_ROW
    if "filled" not in points:
        points = points.assign(filled=False)
    # Columns that the new rows lack become nullable, because NaN would convert integers to floats.
    missing_columns = points.columns.difference(new_points.columns, sort=False)
    dtypes = points[missing_columns].select_dtypes(["integer", "bool"]).convert_dtypes().dtypes
    return pd.concat([points.astype(dtypes.to_dict()), new_points], ignore_index=True)


def remove_rows(
    points: pd.DataFrame, links: pd.DataFrame, is_removed: np.ndarray
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Remove points, and contract each chain of links through them to one link.

    A removed point must have at most one incoming link. A contracted link gets the minimum
    confidence of its chain. Returns points and links, with the rows renumbered.
    """
    source, target = get_endpoints(links)
    pairs = np.c_[find_first_unmarked(is_removed, target, source)[source], target]
    kept_links = np.flatnonzero(~is_removed[pairs].any(axis=1))
    attributes = get_link_attributes(links, kept_links)
    if "confidence" in links and is_removed.any():
        is_in_chain = is_removed[source] | is_removed[target]
        chain_end = find_first_unmarked(is_removed, source, target)[target[is_in_chain]]
        chain_minimum = np.ones(len(points))
        np.minimum.at(chain_minimum, chain_end, links["confidence"].to_numpy()[is_in_chain])
        confidence = np.minimum(attributes["confidence"], chain_minimum[target[kept_links]])
        attributes["confidence"] = confidence
    new_rows = np.cumsum(~is_removed) - 1
    links = build_links_table(new_rows[pairs[kept_links]], **attributes)
    if "fragment_of" in points:
        representatives = np.append(np.where(is_removed, NO_ROW, new_rows), NO_ROW)
        points = points.assign(fragment_of=representatives[points["fragment_of"]])
    return points[~is_removed].reset_index(drop=True), links


def find_first_unmarked(is_marked: np.ndarray, tail: np.ndarray, head: np.ndarray) -> np.ndarray:
    """Follow the edges `tail` -> `head` from each row, and return the first unmarked row reached.

    An unmarked row maps to itself. A path without an unmarked row yields its last row.
    """
    successor = np.arange(len(is_marked))
    successor[tail[is_marked[tail]]] = head[is_marked[tail]]
    while ((jumped := successor[successor]) != successor).any():  # pointer jumping
        successor = jumped
    return successor
