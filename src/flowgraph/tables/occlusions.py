"""`Tracks.occlusions`: the cells inside shared masks, which have no rows in `Tracks.points`.

`Tracks.occlusion_links` has the links to and from these cells. It numbers occlusion i as ~i, which
is -1 - i, and the rows of `points` as usual.
"""

import numpy as np
import pandas as pd

from flowgraph._utils.indexing import encode_pairs
from flowgraph.tables.hypotheses import Hypotheses
from flowgraph.tables.lineage import append_filled_points, find_first_unmarked
from flowgraph.tables.schema import NO_ROW, get_axes, get_endpoints


def find_selected_parts(hypotheses: Hypotheses, selected: np.ndarray) -> np.ndarray:
    """Return the `selected` nodes that are parts, in the order of `Tracks.occlusions`."""
    parts = selected[hypotheses.is_part[selected]]
    return parts[np.argsort(hypotheses.source_rows[parts, 0], kind="stable")]


def build_occlusions(
    table: pd.DataFrame, links: pd.DataFrame, parts: np.ndarray, mask_rows: np.ndarray
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the occlusions and their links, for the rows `parts` of a `table` that has ids.

    `mask_rows` is the mask of each of `parts`.
    """
    is_part = np.zeros(len(table), bool)
    is_part[parts] = True
    source, target = get_endpoints(links)
    occlusions = table[["frame", *get_axes(table)]].take(parts).assign(mask=mask_rows)
    for name, tail, head in ("source", target, source), ("target", source, target):
        rows = find_first_unmarked(is_part, tail, head)[parts]
        occlusions[name] = np.where(is_part[rows], NO_ROW, rows)
    occlusions[["track_id", "lineage_id"]] = table[["track_id", "lineage_id"]].take(parts)
    number = np.arange(len(table))
    number[parts] = ~np.arange(len(parts))
    occlusion_links = links.assign(source=number[source], target=number[target])
    occlusion_links = occlusion_links[is_part[source] | is_part[target]]
    return occlusions.reset_index(drop=True), occlusion_links.reset_index(drop=True)


def sort_by_track(occlusions: pd.DataFrame) -> pd.DataFrame:
    """Order the occlusions by track and frame, as their filled points are. Retains the index."""
    return occlusions.sort_values(["track_id", "frame"], kind="stable")


def link_occlusions(
    links: pd.DataFrame, occlusions: pd.DataFrame, occlusion_links: pd.DataFrame, first_row: int
) -> pd.DataFrame:
    """Replace the gap links that cross shared masks by `occlusion_links`.

    `occlusions`, in any order but with their original index, become the rows from `first_row` on.
    """
    # The number of an occlusion is negative, so it indexes this array from the end.
    rows = np.r_[np.arange(first_row), first_row + np.argsort(occlusions.index)[::-1]]
    source, target = (rows[numbers] for numbers in get_endpoints(occlusion_links))
    origin = find_first_unmarked(np.arange(len(rows)) >= first_row, target, source)[source]
    is_crossing = np.isin(encode_pairs(*get_endpoints(links)), encode_pairs(origin, target))
    links = pd.concat([links[~is_crossing], occlusion_links.assign(source=source, target=target)])
    return links.sort_values(["source", "target"], ignore_index=True)


def fill_occlusions(
    points: pd.DataFrame,
    links: pd.DataFrame,
    occlusions: pd.DataFrame,
    occlusion_links: pd.DataFrame,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Append a filled point for each occlusion, in the order of `sort_by_track`, and link it."""
    occlusions = sort_by_track(occlusions)
    new_points = occlusions[["frame", *get_axes(points), "track_id", "lineage_id"]]
    links = link_occlusions(links, occlusions, occlusion_links, len(points))
    return append_filled_points(points, new_points), links


def append_occlusion_rows(points: pd.DataFrame, occlusions: pd.DataFrame) -> pd.DataFrame:
    """Append a copy of its mask's row for each occlusion, with the cell's position and ids."""
    columns = [*get_axes(points), "track_id", "lineage_id"]
    masks = points.loc[occlusions["mask"]]
    cells = masks.assign(**{name: occlusions[name].to_numpy() for name in columns})
    return pd.concat([points, cells], ignore_index=True)
