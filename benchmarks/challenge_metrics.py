"""The Cell Tracking Challenge's linking (LNK) and biological (BIO) measures, by py-ctcmetrics."""

import contextlib
import io
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

import flowgraph as fg
from flowgraph.tables.from_solution import REASONS, build_tables_from_links


class ChallengeScores(NamedTuple):
    lnk: float
    bio: float  # with a tolerance of one frame for divisions


def score_challenge_result(result_directory, truth_directory):
    """Score a result in the Challenge's format. `truth_directory` contains `TRA/`."""
    from ctc_metrics import evaluate_sequence

    metrics = ["Valid", "DET", "LNK", "CT", "TF", "BC", "CCA"]  # BIO combines the last four
    with contextlib.redirect_stdout(io.StringIO()):
        scores = evaluate_sequence(str(result_directory), str(truth_directory), metrics, threads=1)
    assert scores["Valid"], f"{result_directory} is not a valid Challenge result"
    return ChallengeScores(scores["LNK"], scores["BIO(1)"])


def score_challenge_links(case, links):
    """Score (E, 2) `links` between the rows of a reference case's points, except shared masks."""
    # LNK and BIO depend only on which detections are linked, so the masks can be placeholders:
    # every frame has one column of two pixels per label, and a few columns of padding.
    points = case.points.assign(label=case.points.groupby("frame").cumcount() + 1)
    masks = np.tile(np.arange(1, points.label.max() + 6), (points.frame.max() + 1, 2, 1))

    def save_links(directory, pairs, is_unused):
        tables = build_tables_from_links(points, pairs, is_unused * REASONS.index("unlikely"))
        fg.Tracks(*tables).save(directory, "challenge", labels=masks)

    with tempfile.TemporaryDirectory() as directory:
        tra_directory, result_directory = Path(directory, "TRA"), Path(directory, "RES")
        save_links(tra_directory, np.array(sorted(case.links)), case.track <= 0)
        (tra_directory / "res_track.txt").rename(tra_directory / "man_track.txt")
        save_links(result_directory, links, ~np.isin(np.arange(len(points)), links))
        return score_challenge_result(result_directory, directory)
