"""Link points and masks with default settings, against baselines tuned on the ground truth.

    python benchmarks/linking.py [--reference DIRECTORY] [--challenge SEQUENCE]... [PART...]

The parts `accuracy`, `readme_figure` and `speed` require --reference. The part `challenge` requires
a SEQUENCE: a directory of the Cell Tracking Challenge, such as Fluo-N2DL-HeLa/01. Its ground truth
is 01_GT/TRA, and its masks are the first that exists of 01_ERR_SEG, 01_ST/SEG and 01_GT/TRA.
"""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import flowgraph as fg
from case_scoring import (
    CaseResult,
    classify_links,
    compute_error_index,
    read_best_baselines,
    track_case,
)
from challenge_metrics import score_challenge_links, score_challenge_result
from common import (
    Part,
    import_reference_cases,
    measure_time,
    print_header,
    print_row,
    run_parts,
    sum_scores,
    tune_settings,
)
from flowgraph.metrics import score_links
from link_baselines import (
    compute_centroids,
    link_with_lap,
    link_with_laptrack,
    link_with_motile,
    link_with_trackpy,
)
from point_data import SCENARIOS

TEST_SEEDS = range(200, 203)  # held out: no setting was tuned on them
MIN_TIMED_POINT_COUNT = 5_000  # smaller cases are too fast for a reliable comparison
TRACKPY_STEP_FACTORS = 0.5, 0.7, 1  # trackpy's search range, relative to the tuned LAP's max_step
DISTANCES_PIXELS = (0, 3, 4, 5.5, 7.5, 10, 13, 17, 22, 28, 36, 46, 60, 80, 110)
LAP_SEARCH_SPACE = {
    "max_step": DISTANCES_PIXELS[1:],
    "gap_distance": DISTANCES_PIXELS,
    "split_distance": DISTANCES_PIXELS,
    "max_gap": (1, 2, 3),
}


def tune_lap(cases, case, search_space=LAP_SEARCH_SPACE):
    """Return the LAP settings with the fewest link errors on a reference case."""

    def count_errors(settings):
        return cases.score(case, link_with_lap(case.points, settings))["errors"]

    return tune_settings(count_errors, search_space)


def count_trackpy_errors(cases, case, lap_settings):
    """Return trackpy's fewest link errors over `TRACKPY_STEP_FACTORS`."""
    error_counts = []
    for factor in TRACKPY_STEP_FACTORS:
        settings = lap_settings | {"max_step": factor * lap_settings["max_step"]}
        error_counts.append(cases.score(case, link_with_trackpy(case.points, settings))["errors"])
    return min(error_counts)


def score_challenge_case(cases, case, result):
    links = classify_links(cases, case, result)
    return score_challenge_links(case, links[["source", "target"]].to_numpy())


def format_challenge_scores(scores):
    return f"{scores.lnk:.3f}", f"{scores.bio:.3f}"


def benchmark_accuracy(arguments):
    cases = import_reference_cases(arguments.reference)
    best_baselines = read_best_baselines(arguments.reference)
    print_header(
        "Link errors, division F1 and the Challenge's measures",
        [
            *("case", "flowgraph", "best tuned baseline", "laptrack", "trackpy"),
            *("division F1", "best baseline F1"),
            *("LNK", "BIO", "laptrack LNK", "laptrack BIO"),
        ],
    )
    error_counts, division_f1_scores = {}, []
    for name in cases.ASSOCIATION:
        case, best_baseline = cases.load(name), best_baselines.loc[name]
        result = track_case(case)
        lap_settings = tune_lap(cases, case)
        laptrack_links = link_with_laptrack(case.points, lap_settings)
        score = cases.score(case, result.links, result.fragment_of)
        error_counts[name] = score["errors"]
        division_f1_scores.append(score["division_f1"])
        print_row(
            name,
            score["errors"],
            best_baseline.best_errors,
            cases.score(case, laptrack_links)["errors"],
            count_trackpy_errors(cases, case, lap_settings),
            score["division_f1"],
            best_baseline.best_division_f1,
            *format_challenge_scores(score_challenge_case(cases, case, result)),
            *format_challenge_scores(score_challenge_case(cases, case, CaseResult(laptrack_links))),
        )
    error_index = compute_error_index(error_counts, best_baselines)
    print(f"\nError index {error_index:.3f}; mean division F1 {np.mean(division_f1_scores):.3f}")


def draw_readme_figure(arguments):
    name = "c2c12:every5"
    tracks = fg.track_points(import_reference_cases(arguments.reference).load(name).points)
    print(f"\nThe README's figure shows `{name}`: {str(tracks).strip('<>')}.")
    if arguments.figures:
        figure = Figure(figsize=(10, 4.3), layout="constrained")
        track_axes, lineage_axes = figure.subplots(1, 2)
        fg.plots.draw_tracks(track_axes, tracks, frame=155, tail=30)
        largest_lineages = tracks.points.lineage_id.value_counts().index[:3]
        fg.plots.draw_lineages(lineage_axes, tracks, largest_lineages)
        figure.savefig(arguments.figures / "c2c12.png", dpi=85)


def benchmark_speed(arguments):
    cases = import_reference_cases(arguments.reference)
    print_header(
        "Warm seconds, and each baseline's time relative to flowgraph's",
        [
            *("case", "track_points", "laptrack", "motile", "motile errors"),
            *("track_labels", "regionprops and laptrack"),
        ],
    )
    for name in cases.ASSOCIATION:
        case = cases.load(name)
        if len(case.points) < MIN_TIMED_POINT_COUNT:
            continue
        lap_settings = tune_lap(cases, case)
        points = measure_time(partial(fg.track_points, case.points), repeats=5)
        laptrack = measure_time(partial(link_with_laptrack, case.points, lap_settings), repeats=3)
        motile = measure_time(partial(link_with_motile, case.points, lap_settings), repeats=1)
        mask_columns = "", ""
        if case.labels is not None:
            labels = measure_time(partial(fg.track_labels, case.labels, case.images), repeats=5)
            regionprops = measure_time(partial(compute_centroids, case.labels), repeats=2)
            relative_time = (regionprops.seconds + laptrack.seconds) / labels.seconds
            mask_columns = f"{labels.seconds:.2f}", f"{relative_time:.1f}x"
        print_row(
            name,
            f"{points.seconds:.2f}",
            f"{laptrack.seconds / points.seconds:.1f}x",
            f"{motile.seconds / points.seconds:.0f}x",
            cases.score(case, motile.result)["errors"],
            *mask_columns,
        )


def count_tuned_lap_errors(scenes):
    """Return the fewest link errors of `track_lap`, with one setting for all `scenes`."""

    def count_errors(settings):
        return sum(
            score_links(link_with_lap(scene.points, settings), scene.links).links.errors
            for scene in scenes
        )

    search_space = LAP_SEARCH_SPACE | {"min_points": (1, 2, 3)}
    if "z" in scenes[0].points:
        search_space["spacing"] = [(z_spacing, 1, 1) for z_spacing in (1, 2.5, 5)]
    return count_errors(tune_settings(count_errors, search_space))


def benchmark_simulated_points(arguments):
    print_header(
        "Simulated detections",
        ["scenario", "true links", "flowgraph errors", "tuned LAP errors", "flowgraph divisions"],
    )
    for name, simulate in SCENARIOS.items():
        scenes = [simulate(seed) for seed in TEST_SEEDS]
        scores = [score_links(fg.track_points(scene.points).links, scene.links) for scene in scenes]
        links = sum_scores(score.links for score in scores)
        divisions = sum_scores(score.divisions for score in scores)
        print_row(name, links.true, links.errors, count_tuned_lap_errors(scenes), divisions)


def benchmark_challenge_sequences(arguments):
    print_header("Challenge sequences", ["sequence", "masks", "result", "LNK", "BIO"])
    for sequence in arguments.challenge:
        candidates = (Path(f"{sequence}_{suffix}") for suffix in ("ERR_SEG", "ST/SEG", "GT/TRA"))
        mask_directory = next(filter(Path.is_dir, candidates), None)
        if mask_directory is None:
            raise FileNotFoundError(f"the ground truth {sequence}_GT/TRA does not exist")
        tracks = fg.track_labels(fg.read_movie(mask_directory), fg.read_movie(sequence))
        with tempfile.TemporaryDirectory() as directory:
            result_directory = Path(directory, "RES")
            tracks.save(result_directory, "challenge")
            scores = score_challenge_result(result_directory, f"{sequence}_GT")
        print_row(sequence, mask_directory.name, tracks, *format_challenge_scores(scores))


if __name__ == "__main__":
    parts = {
        "accuracy": Part(benchmark_accuracy, "reference"),
        "readme_figure": Part(draw_readme_figure, "reference"),
        "speed": Part(benchmark_speed, "reference"),
        "simulated": Part(benchmark_simulated_points),
        "challenge": Part(benchmark_challenge_sequences, "challenge"),
    }
    run_parts(__doc__, parts, ["numba", "laptrack", "trackpy", "motile", "py-ctcmetrics"])
