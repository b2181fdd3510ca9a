"""Tracks in the format of the Cell Tracking Challenge (CTC).

The format is a directory with a label image per frame and a track table. Each line of the table
gives a label, its first and last frame, and its parent label or 0.
"""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import tifffile

from flowgraph._utils.messages import Argument, Message
from flowgraph.io.movies.reader import read_movie
from flowgraph.io.paths import DirectoryLayout
from flowgraph.segmentation.label_movie import LabelMovies
from flowgraph.segmentation.region_properties import measure_regions
from flowgraph.segmentation.relabeling import relabel_movie
from flowgraph.tables.from_solution import REASONS, build_tables_from_links
from flowgraph.tables.lineage import remove_rows
from flowgraph.tables.occlusions import append_occlusion_rows, link_occlusions
from flowgraph.tables.repairs import build_mask_table, check_occlusions_are_stored
from flowgraph.tables.result import Result, build_result, link_by_track_id
from flowgraph.tables.schema import UNUSED

DIRECTORY_LAYOUT = DirectoryLayout(required=r"res_track\.txt", optional=(r"mask\d{3,}\.tif",))
MASK_PATTERN_BY_TABLE_NAME = {
    "res_track.txt": "mask*.tif",  # a tracking result
    "man_track.txt": "man_track*.tif",  # a ground truth
}
MAX_LABEL = 65_535  # the masks are uint16
MIN_FRAME_DIGITS = 3  # in file names, such as mask007.tif


def read_ctc(directory: Path) -> Result:
    """Read a result or ground truth from `directory`, or from its subdirectory TRA."""
    table_path = _find_track_table(directory)
    mask_pattern = MASK_PATTERN_BY_TABLE_NAME[table_path.name]
    if not any(table_path.parent.glob(mask_pattern)):
        raise ValueError(f"the directory of {table_path.name} has no masks named {mask_pattern}")
    masks = read_movie(table_path.parent / mask_pattern)
    points = measure_regions(LabelMovies(masks, may_be_binary=False), None)[0].table
    track_table = pd.read_csv(
        table_path, sep=r"\s+", names=["label", "first", "last", "parent"], dtype=int
    )
    unlisted_labels = np.setdiff1d(points["label"], track_table["label"])
    if len(unlisted_labels):
        raise ValueError(f"label {unlisted_labels[0]} is in the masks but not in {table_path.name}")

    track_pairs = link_by_track_id(points["frame"].to_numpy(), points["label"])
    rows_by_label = points.reset_index().groupby("label")["index"]  # rows ascend with the frame
    parent_last_rows = track_table["parent"].map(rows_by_label.max())
    child_first_rows = track_table["label"].map(rows_by_label.min())
    parent_pairs = pd.concat([parent_last_rows, child_first_rows], axis=1).dropna().to_numpy(int)
    return build_result(points, np.r_[track_pairs, parent_pairs], calibration=masks.calibration)


def write_ctc(directory: Path, result: Result, labels: Any = None) -> None:
    """Write the track table, and masks rendered from `labels` or else by the result's provider.

    A label must be present in every frame from its first to its last, so after a gap a track
    continues under a new label, as a child of the old one. A shared mask is no gap: it is divided
    among its cells.
    """
    render_labels, shape = result.metadata.render_labels, result.metadata.shape
    if labels is not None:
        label_movies = LabelMovies(labels)
        render_labels, shape = partial(relabel_movie, label_movies), label_movies.shape
    check_occlusions_are_stored(result)
    if render_labels is None or shape is None:
        raise ValueError(
            Message(
                t"the Cell Tracking Challenge format requires masks: pass the tracked label images "
                t"as {Argument('labels')}"
            )
        )
    points, links = _list_rendered_objects(result)
    if links["target"].duplicated().any():
        raise ValueError(
            "the Cell Tracking Challenge format cannot hold merges: save as .h5, .csv or .geff"
        )

    pairs = links[["source", "target"]].to_numpy()
    frame = points["frame"].to_numpy()
    is_division = links["source"].duplicated(keep=False)
    keeps_label = (np.diff(frame[pairs]).ravel() == 1) & ~is_division
    is_used = points["track_id"].to_numpy() != UNUSED
    reason_codes = np.where(is_used, 0, REASONS.index("unlikely"))
    tracklet_points = build_tables_from_links(points[["frame"]], pairs[keeps_label], reason_codes)[
        0
    ]
    tracklet_id = tracklet_points["track_id"].to_numpy()
    label = tracklet_id + 1
    if label.max(initial=0) > MAX_LABEL:
        raise ValueError(
            f"these tracks need {label.max():,} labels, and the Cell Tracking Challenge format "
            f"holds at most {MAX_LABEL:,}: save as .h5, .csv or .geff"
        )

    track_table = pd.Series(frame[is_used]).groupby(label[is_used]).agg(["min", "max"])
    track_table["parent"] = 0
    parent_rows, child_rows = pairs[~keeps_label].T
    track_table.loc[label[child_rows], "parent"] = label[parent_rows]
    directory.mkdir()
    track_table.to_csv(directory / "res_track.txt", sep=" ", header=False, lineterminator="\n")
    masks = build_mask_table(points.assign(track_id=tracklet_id), None, result.calibration)
    masks = masks[masks["track_id"] != UNUSED].reset_index(drop=True)
    render_labels(masks, _MaskWriter(directory, shape))


def _list_rendered_objects(result: Result) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return points and links with a row for each occlusion, and no row that lacks a mask."""
    points, links = result.points, result.links
    if "label" in points:  # rows from `fill_gaps` have none
        points, links = remove_rows(points, links, points["label"].isna().to_numpy())
    occlusions, occlusion_links = result.occlusions, result.occlusion_links
    has_filled_rows = "filled" in points and points["filled"].any()  # they include the occlusions
    if occlusions is None or occlusion_links is None or has_filled_rows:
        return points, links
    links = link_occlusions(links, occlusions, occlusion_links, len(points))
    return append_occlusion_rows(points, occlusions), links


def _find_track_table(directory: Path) -> Path:
    for name in MASK_PATTERN_BY_TABLE_NAME:
        for path in directory / name, directory / "TRA" / name:
            if path.exists():
                return path
    raise ValueError(f"it is not GEFF, and has neither {' nor '.join(MASK_PATTERN_BY_TABLE_NAME)}")


@dataclass
class _MaskWriter:
    """A write-only array: assigning a frame saves it as a TIFF file."""

    directory: Path
    shape: tuple[int, ...]
    dtype = np.dtype(np.uint16)

    def __setitem__(self, frame: int, image: np.ndarray) -> None:
        digit_count = max(len(str(self.shape[0])), MIN_FRAME_DIGITS)
        tifffile.imwrite(
            self.directory / f"mask{frame:0{digit_count}d}.tif",
            image.astype(self.dtype),
            photometric="minisblack",
            compression="zlib",
            compressionargs={"level": 1},
        )
