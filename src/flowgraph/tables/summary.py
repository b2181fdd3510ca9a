"""The text of `Tracks.summary`."""

from collections import Counter

import numpy as np
import pandas as pd

from flowgraph.tables.repairs import find_repairs
from flowgraph.tables.result import Result
from flowgraph.tables.schema import get_endpoints

LOW_CONFIDENCE_THRESHOLD = 0.9  # links below it are counted, as candidates for manual review


def summarize_result(result: Result) -> dict[str, str]:
    """Return a line of text for each count, for each estimate and for the solver's status."""
    points, links, solution = result.points, result.links, result.solution
    unused_count = np.count_nonzero(points["track_id"] < 0)
    filled_count = int(points["filled"].sum()) if "filled" in points else 0
    track_count, lineage_count = count_ids(result, "track_id"), count_ids(result, "lineage_id")
    source, target = get_endpoints(links)
    lines = {
        "objects": f"{len(points) - filled_count:,} in {points['frame'].nunique():,} frames; "
        f"{unused_count:,} unused",
        "tracks": f"{track_count:,} in {lineage_count:,} lineages",
        "divisions": f"{np.count_nonzero(np.bincount(source) > 1):,}",
        "links": f"{len(links):,}",
    }
    if filled_count:
        lines["objects"] += f"; {filled_count:,} more interpolated"
    if merge_count := np.count_nonzero(np.bincount(target) > 1):
        lines["divisions"] += f"; {merge_count:,} merges"
    if "confidence" in links:
        uncertain_count = (links["confidence"] < LOW_CONFIDENCE_THRESHOLD).sum()
        lines["links"] += f"; {uncertain_count:,} with confidence below {LOW_CONFIDENCE_THRESHOLD}"
    if "fragment_of" in points or result.occlusions is not None:
        kind_counts = Counter(find_repairs(result)["kind"])
        lines["repairs"] = (
            f"{kind_counts['union']:,} unions, {kind_counts['shared']:,} shared masks, "
            f"{kind_counts['debris']:,} debris"
        )
    lines |= result.record.get("estimated", {})
    return lines | ({"solver": solution.verdict} if solution else {})


def count_ids(result: Result, column: str) -> int:
    """Count the distinct tracks or lineages, including those that are only in shared masks."""
    ids = result.points[column]
    if result.occlusions is not None:
        ids = pd.concat([ids, result.occlusions[column]])
    return ids[ids >= 0].nunique()
