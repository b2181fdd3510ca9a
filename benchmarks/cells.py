"""Measure the accuracy of `track_cells` on simulated and real movies, and its speed.

    python benchmarks/cells.py [--data DIRECTORY] [--reference DIRECTORY] [PART...]

The part `real` requires --data, with the movies psc-01, hela-01, u373-02 and sim-01. The part
`held_out` requires --reference.
"""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import flowgraph as fg
from cell_data import match_points_to_masks, read_frames, read_marker_truth, read_partial_truth
from common import (
    Part,
    get_peak_memory,
    import_reference_cases,
    measure_time,
    print_header,
    print_row,
    run_in_subprocess,
    run_parts,
    sum_scores,
    tune_settings,
)
from flowgraph.metrics import mothers_of, score_events, score_responses, score_tracks
from flowgraph.simulate import Scene
from image_baselines import CELL_DIAMETER_PIXELS, track_cells_with_watershed

TEST_SEEDS = range(61, 66)  # held out: no weight or setting was tuned on them
TRAINING_SEED = 60  # of the movie on which this benchmark trains a mitosis classifier
MITOSIS_THRESHOLDS = np.arange(-4, 12, 0.125)  # log-odds, for the ROC curve
PSC_FRAMES = slice(150, 251)  # the frames of psc-01 that have ground truth
LAP_SEARCH_SPACE = {
    "min_occupancy": (0.2, 0.3, 0.45, 0.6, 0.7),
    "max_step": (5, 6, 8, 11, 15),
    "gap_distance": (7, 10, 15, 22, 30),
    "split_distance": (0, 12, 18, 24),
    "max_gap": (1, 2, 4, 6),
    "min_points": (2, 4, 8, 14, 22),
}


def score_simulated_tracks(tracks, movie):
    """Score as the paper does: a mitosis matches within a diameter, up to two frames early."""
    diameter = CELL_DIAMETER_PIXELS
    return score_tracks(tracks, movie, diameter / 2, division_radius=diameter, early=2, late=0)


def track_candidates_with_lap(evidence, min_occupancy, **settings):
    """Link the candidates of a `CellEvidence` above `min_occupancy` by LAP, and fill the gaps."""
    y, x = evidence.position.T
    points = pd.DataFrame({"frame": evidence.frame, "y": y, "x": x})
    return fg.track_lap(points[evidence.occupancy > min_occupancy], **settings).fill_gaps()


def compute_mitosis_roc(movies, classifier):
    """Return the classifier's `Agreement` over all `movies` at each of `MITOSIS_THRESHOLDS`."""
    curves = []
    for movie in movies:
        provider = fg.CellProvider(movie.images, mitosis=classifier)
        responses = fg.cells.mitosis_responses(provider, MITOSIS_THRESHOLDS)
        true_mothers, curve = mothers_of(movie), []
        for threshold in MITOSIS_THRESHOLDS:
            predicted = responses[responses.threshold == threshold]
            curve.append(score_responses(predicted, true_mothers, CELL_DIAMETER_PIXELS))
        curves.append(curve)
    return [sum_scores(scores) for scores in zip(*curves, strict=True)]


def compare_trackers(movies):
    """Print the scores of both methods and of a tuned LAP. Return their mitosis scores by name."""
    results = {
        "default": [fg.track_cells(movie.images) for movie in movies],
        "published": [fg.track_cells(movie.images, method="published") for movie in movies],
    }
    evidence_by_movie = [tracks.provider.cell_detections.evidence for tracks in results["default"]]

    def track_with_lap(settings):
        return [track_candidates_with_lap(evidence, **settings) for evidence in evidence_by_movie]

    def count_lap_errors(settings):
        scores = map(score_simulated_tracks, track_with_lap(settings), movies, strict=True)
        return sum(score.links.errors for score in scores)

    lap_settings = tune_settings(count_lap_errors, LAP_SEARCH_SPACE)
    results[f"LAP, {lap_settings}"] = track_with_lap(lap_settings)

    print_header(
        f"{len(movies)} simulated movies", ["tracker", "point F1", "link errors", "mitoses"]
    )
    mitosis_scores = {}
    for name, tracks_by_movie in results.items():
        scores = list(map(score_simulated_tracks, tracks_by_movie, movies, strict=True))
        points = sum_scores(score.points for score in scores)
        links = sum_scores(score.links for score in scores)
        mitoses = mitosis_scores[name] = sum_scores(score.divisions for score in scores)
        print_row(name, f"{points.f1:.3f}", f"{links.errors:,} in {links.true:,}", mitoses)
    return mitosis_scores


def benchmark_simulated_movies(arguments):
    movies = [fg.simulate.cell_movie(seed=seed) for seed in TEST_SEEDS]
    mitosis_scores = compare_trackers(movies)

    training_movie = fg.simulate.cell_movie(seed=TRAINING_SEED)
    retrained = fg.cells.MitosisClassifier.fit(training_movie.images, mothers_of(training_movie))
    pretrained_curve = compute_mitosis_roc(movies, None)
    retrained_curve = compute_mitosis_roc(movies, retrained)
    print_header(
        "Mitosis classifier without tracking, at the default tracker's recall",
        ["classifier", "mitoses"],
    )
    for name, curve in (
        ("pretrained", pretrained_curve),
        ("trained on a similar movie", retrained_curve),
    ):
        max_true_positives = max(score.right for score in curve)
        min_true_positives = min(mitosis_scores["default"].right, max_true_positives)
        eligible_scores = [score for score in curve if score.right >= min_true_positives]
        print_row(name, min(eligible_scores, key=lambda score: score.errors))

    if arguments.figures:
        figure = Figure(figsize=(5.5, 4), layout="constrained")
        trackers = {f"flow, {name}": mitosis_scores[name] for name in ("default", "published")}
        fg.plots.draw_roc(figure.subplots(), retrained_curve, trackers)
        figure.savefig(arguments.figures / "mitosis_roc.png", dpi=100)


def format_recall_scores(tracks, directory):
    """Score against the incomplete ground truth of psc-01, which cannot measure precision."""
    truth, true_mothers = read_partial_truth(directory, PSC_FRAMES.start)
    divisions = score_events(mothers_of(tracks), true_mothers, radius=15, early=2, late=2)
    recall = score_tracks(tracks, truth, radius=7).links.recall
    return f"link recall {recall:.3f}; {divisions.right} of {divisions.true} annotated divisions"


def format_marker_scores(tracks, directory, radius, division_radius):
    """Score by matching points to the Challenge's markers. The radii are in pixels."""
    truth = read_marker_truth(directory)
    score = score_tracks(tracks, truth, radius, division_radius=division_radius)
    return (
        f"link recall {score.links.recall:.3f}; "
        f"{score.points.found / score.points.true:.2f} points per cell; "
        f"division F1 {score.divisions.f1:.3f}"
    )


def format_mask_scores(tracks, directory):
    """Score by matching each point to the mask that contains it, for large, irregular cells."""
    truth = read_marker_truth(directory)
    true_rows = match_points_to_masks(tracks.points, read_frames(directory / "masks"), truth)
    links = fg.metrics.score_matched_links(tracks.links, truth.links, true_rows)
    return f"link recall {links.recall:.3f}, precision {links.precision:.3f}"


def benchmark_real_movies(arguments):
    score_formatters = {
        "psc-01": format_recall_scores,
        "hela-01": partial(format_marker_scores, radius=12, division_radius=25),
        "u373-02": format_mask_scores,
        "sim-01": partial(format_marker_scores, radius=22, division_radius=45),
    }
    print_header("Real movies", ["movie", "input", "diameter", "result", "divisions", "seconds"])
    for name, format_scores in score_formatters.items():
        directory = arguments.data / name
        images = read_frames(directory / "images", PSC_FRAMES if name == "psc-01" else slice(None))
        variants = {"images": {}, "images, published": {"method": "published"}}
        if (directory / "masks").is_dir():
            variants["binary masks"] = {"masks": read_frames(directory / "masks") > 0}
        for variant, settings in variants.items():
            seconds, tracks = measure_time(partial(fg.track_cells, images, **settings), repeats=1)
            print_row(
                name,
                variant,
                f"{tracks.provider.cell_diameter:.1f}",
                format_scores(tracks, directory),
                len(tracks.divisions),
                f"{seconds:.1f}",
            )


def benchmark_held_out_movie(arguments):
    """Track binary masks of real nuclei, on which the cell tracker's constants were not tuned."""
    case = import_reference_cases(arguments.reference).load("migration")
    truth = Scene(case.points, pd.DataFrame(sorted(case.links), columns=["source", "target"]))
    tracks = fg.track_cells(case.labels > 0)
    diameter = tracks.provider.cell_diameter
    score = score_tracks(tracks, truth, diameter / 2, division_radius=diameter)
    print_header("migration", ["diameter", "points", "links", "divisions"])
    print_row(f"{diameter:.1f}", score.points, score.links, score.divisions)


def measure_tracker(track, movie_path):
    """Return the warm time in seconds, the process's peak memory in bytes, and the result."""
    images = np.load(movie_path)
    track(images[:10])  # warm-up
    seconds, tracks = measure_time(partial(track, images), repeats=3, time_budget_seconds=20)
    return seconds, get_peak_memory(), Scene(tracks.points, tracks.links)


def benchmark_speed(arguments):
    movie = fg.simulate.cell_movie(seed=TEST_SEEDS[0])
    trackers = {"track_cells": fg.track_cells, "watershed, laptrack": track_cells_with_watershed}
    print_header("End-to-end time, warm", ["tracker", "seconds", "peak MB", "link errors"])
    with tempfile.TemporaryDirectory() as directory:
        movie_path = Path(directory, "movie.npy")
        np.save(movie_path, movie.images)
        for name, track in trackers.items():
            seconds, peak_bytes, tracks = run_in_subprocess(measure_tracker, track, movie_path)
            error_count = score_simulated_tracks(tracks, movie).links.errors
            print_row(name, f"{seconds:.2f}", f"{peak_bytes / 1e6:.0f}", error_count)


if __name__ == "__main__":
    parts = {
        "simulated": Part(benchmark_simulated_movies),
        "real": Part(benchmark_real_movies, "data"),
        "held_out": Part(benchmark_held_out_movie, "reference"),
        "speed": Part(benchmark_speed),
    }
    run_parts(__doc__, parts, ["numpy", "numba", "scikit-image", "laptrack"])
