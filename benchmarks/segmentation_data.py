"""Label movies with simulated segmentation errors, and their ground truth."""

from typing import NamedTuple

import numpy as np
from skimage.metrics import contingency_table

import flowgraph as fg
from case_scoring import convert_tracks
from link_baselines import compute_centroids

CELL_RADIUS_PIXELS = 7
MIN_RECOVERED_IOU = 0.8


class TrueMovie(NamedTuple):
    labels: np.ndarray  # (T, [Z,] Y, X), with the true track id as each object's label
    parent: dict[int, int]  # the mother of each daughter track
    spacing: tuple[float, ...] = (1, 1)


def simulate_movie(cell_count, frame_count, shape, spacing, seed, **options):
    """Render `fg.simulate.dividing_cells`, which takes the `options`, as a `TrueMovie`."""
    extent = np.multiply(shape, spacing)
    scene = fg.simulate.dividing_cells(
        cell_count, frame_count, extent, missed=0, false=0, seed=seed, **options
    )
    masks, points, links = fg.simulate.render_masks(scene, shape, CELL_RADIUS_PIXELS, spacing)
    track_pairs = points.track_id.to_numpy()[links[["source", "target"]]] + 1
    parent = {target: source for source, target in track_pairs.tolist() if source != target}
    return TrueMovie(masks, parent, spacing)


def convert_annotated_case(case):
    """Return the `TrueMovie` of a reference case with annotated 2D masks."""
    lookup_tables = np.zeros((len(case.labels), case.labels.max() + 1), np.int32)
    lookup_tables[case.points.frame, case.points.label] = case.track
    labels = [table[image] for table, image in zip(lookup_tables, case.labels, strict=True)]
    return TrueMovie(np.array(labels), case.parent)


def create_corrupted_case(cases, movie, seed):
    """Add segmentation errors to a `TrueMovie`. The case's coordinates are isotropic.

    As with markers in real movies, one fragment of each object is annotated: the largest.
    """
    corrupted = fg.simulate.corrupt_masks(movie.labels, spacing=movie.spacing, seed=seed)
    truth = corrupted.truth.sort_values("area", ascending=False, kind="stable")
    truth.loc[truth.duplicated(["frame", "track"]), "track"] = 0
    truth.loc[truth.kind == "shared", "track"] = cases.SHARED
    points = compute_centroids(corrupted.masks).merge(
        truth[["frame", "label", "track"]].drop_duplicates(), validate="one_to_one"
    )
    points[list("zyx"[-len(movie.spacing) :])] *= movie.spacing
    track = points.pop("track").to_numpy()
    return cases.Case(points, corrupted.masks, None, track, movie.parent)


def annotate_alternatives(cases, cases_by_name, tracks):
    """Return a case and a `CaseResult` for the `tracks` of a dict of segmentations.

    Of the annotated masks of one object in several segmentations, the selected one counts as true.
    """
    points = tracks.points.assign(track=0)
    for name, case in cases_by_name.items():
        masks = points[points.segmentation == name]
        points.loc[masks.index, "track"] = case.track[case.rows(masks.frame, masks.label)]
    is_unused = (points.track_id < 0) & (points.fragment_of < 0)
    is_redundant = points.iloc[np.argsort(is_unused, stable=True)].duplicated(["frame", "track"])
    track = points.track.mask((points.track > 0) & is_redundant, 0).to_numpy()
    combined = cases.Case(tracks.points, None, None, track, case.parent)
    return combined, convert_tracks(combined, tracks, np.arange(len(points)))


def compute_mask_recall(true_labels, labels):
    """Return the fraction of true objects that a mask matches with IoU > `MIN_RECOVERED_IOU`."""
    recovered_count = object_count = 0
    for true_frame, frame in zip(true_labels, labels, strict=True):
        is_labeled = (true_frame > 0) | (frame > 0)  # omitting the background saves time
        overlap = contingency_table(true_frame[is_labeled], frame[is_labeled], sparse_type="array")
        overlap = overlap.tocoo()
        true_area, area = overlap.sum(axis=1), overlap.sum(axis=0)
        iou = overlap.data / (true_area[overlap.row] + area[overlap.col] - overlap.data)
        is_foreground = (overlap.row > 0) & (overlap.col > 0)
        recovered_count += np.count_nonzero(is_foreground & (iou > MIN_RECOVERED_IOU))
        object_count += np.count_nonzero(true_area[1:])
    return recovered_count / object_count
