"""Track a reference case, and compare the links with its ground truth.

`cases` is the module that `common.import_reference_cases` returns.
"""

import statistics
from typing import NamedTuple

import numpy as np
import pandas as pd

import flowgraph as fg

ERROR_INDEX_OFFSET = 10  # added to both error counts, so that their ratio is stable near zero


class CaseResult(NamedTuple):
    """A result whose row indices refer to `case.points`. `cases.score` takes the first two."""

    links: np.ndarray  # (E, 2)
    fragment_of: np.ndarray | None = None  # (N,) the representative of each row's union, or -1
    confidence: np.ndarray | None = None  # (E,)


def track_case(case, **options):
    """Track the case's masks, or else its points, and return the `CaseResult`."""
    if case.labels is None:
        tracks = fg.track_points(case.points, **options)
        return convert_tracks(case, tracks, np.arange(len(case.points)))
    tracks = fg.track_labels(case.labels, case.images, **options)
    return convert_tracks(case, tracks, case.rows(tracks.points.frame, tracks.points.label))


def convert_tracks(case, tracks, case_rows):
    """Return the `CaseResult` of `tracks`, whose row i is row `case_rows[i]` of the case."""
    fragment_of = np.full(len(case.points), -1)
    if "fragment_of" in tracks.points:
        representative = tracks.points.fragment_of.to_numpy()
        fragment_of[case_rows] = np.where(representative < 0, -1, case_rows[representative])
    links = case_rows[tracks.links[["source", "target"]].to_numpy()]
    return CaseResult(links, fragment_of, tracks.links.confidence.to_numpy())


def count_errors(cases, case, result):
    """Return the number of false and missed links of a `CaseResult`."""
    return cases.score(case, result.links, result.fragment_of)["errors"]


def classify_links(cases, case, result):
    """Return source, target, confidence and is_correct of the links that `cases.score` compares.

    A union stands for its annotated member. A path through masks that hold several cells is one
    link, with the minimum confidence along that path. The result must have no merges.
    """
    links = np.asarray(result.links, int).reshape(-1, 2)
    if result.fragment_of is not None:
        links = cases._map_unions_to_annotated_rows(case, result.fragment_of)[links]
    confidence = np.ones(len(links)) if result.confidence is None else result.confidence
    incoming = {}  # target -> (source, confidence), where the source is not a shared mask
    for index in np.argsort(links[:, 1]):  # rows are sorted by frame
        source, target = links[index].tolist()
        if case.track[source] != cases.SHARED:
            incoming[target] = source, confidence[index]
        elif source in incoming:
            origin, path_confidence = incoming[source]
            incoming[target] = origin, min(path_confidence, confidence[index])
    true_links = case.links
    return pd.DataFrame(
        [
            (source, target, path_confidence, (source, target) in true_links)
            for target, (source, path_confidence) in incoming.items()
            if case.track[target] != cases.SHARED
        ],
        columns=["source", "target", "confidence", "is_correct"],
    )


def count_false_divisions(cases, case, links):
    """Count the divisions in a `classify_links` table whose mother or daughters are incorrect."""
    true_divisions = set(cases._find_divisions(case, case.links))
    divisions = cases._find_divisions(case, zip(links.source, links.target, strict=True))
    return sum(division not in true_divisions for division in divisions)


def read_best_baselines(reference_directory):
    """Return the best results of the tuned baselines, indexed by the name of the case."""
    return pd.read_csv(reference_directory / "peers.csv", index_col="case")


def compute_error_index(error_counts, best_baselines):
    """Return the geometric mean ratio of `error_counts`, by case name, to the best baseline's."""
    return statistics.geometric_mean(
        (count + ERROR_INDEX_OFFSET) / (best_baselines.best_errors[name] + ERROR_INDEX_OFFSET)
        for name, count in error_counts.items()
    )
