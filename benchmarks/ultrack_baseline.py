"""ultrack as an optional baseline, with contours from the labels and the CBC solver."""

import contextlib
import sys
import tempfile

import numpy as np
from skimage.metrics import contingency_table

from case_scoring import CaseResult

CONTOUR_SIGMA_PIXELS = 1
MIN_AREA_FRACTION = 0.25  # of the median area of the annotated masks
MIN_COVERED_FRACTION = 0.5  # of an input mask, by the segment to which it is assigned
SOLVER_TIMEOUT_SECONDS = 120
EVENT_WEIGHTS = (  # ultrack's defaults, and stronger penalties
    {"appear_weight": -0.001, "disappear_weight": -0.001, "division_weight": -0.001},
    {"appear_weight": -0.1, "disappear_weight": -0.1, "division_weight": -0.1},
    {"appear_weight": -1, "disappear_weight": -1, "division_weight": -0.1},
)


def track_with_ultrack(case, max_step):
    """Return a `CaseResult` for each of `EVENT_WEIGHTS`."""
    import ultrack
    from ultrack.utils import labels_to_contours

    results = []
    with tempfile.TemporaryDirectory() as directory, contextlib.redirect_stdout(sys.stderr):
        config = ultrack.MainConfig(
            data={"working_dir": directory},
            segmentation={
                "min_area": int(MIN_AREA_FRACTION * case.points.area[case.track > 0].median())
            },
            linking={"max_distance": max_step},
            tracking={"solver_name": "CBC", "time_limit": SOLVER_TIMEOUT_SECONDS},
        )
        ultrack.segment(*labels_to_contours(case.labels, CONTOUR_SIGMA_PIXELS), config)
        ultrack.link(config)
        for weights in EVENT_WEIGHTS:
            config.tracking_config = config.tracking_config.model_copy(update=weights)
            ultrack.solve(config, overwrite=True)
            segments, _ = ultrack.to_tracks_layer(config)
            track_labels = ultrack.tracks_to_zarr(config, segments)
            results.append(_convert_segments(case, segments, track_labels))
    return results


def _convert_segments(case, segments, track_labels):
    """Express ultrack's result in input masks.

    The masks that one segment covers are a union. Links skip a segment that covers no mask.
    """
    fragment_of, representatives = np.full(len(case.points), -1), {}
    for frame, labels in enumerate(case.labels):
        overlap = contingency_table(labels, track_labels[frame], sparse_type="array").tocoo()
        is_covered = overlap.data > MIN_COVERED_FRACTION * overlap.sum(axis=1)[overlap.row]
        is_covered &= (overlap.row > 0) & (overlap.col > 0)
        rows = case.rows(np.full(is_covered.sum(), frame), overlap.row[is_covered])
        for row, track_id in zip(rows.tolist(), overlap.col[is_covered].tolist(), strict=True):
            representative = representatives.setdefault((frame, track_id), row)
            fragment_of[row] = -1 if representative == row else representative

    links, last_rows = [], {}  # by segment id: its row, or else that of its nearest ancestor
    for segment in segments.sort_values("t").itertuples():
        source = last_rows.get(segment.parent_id)
        target = representatives.get((segment.t, segment.track_id))
        last_rows[segment.id] = source if target is None else target
        if source is not None and target is not None:
            links.append((source, target))
    return CaseResult(np.array(links, int).reshape(-1, 2), fragment_of)
