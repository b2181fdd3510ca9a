"""Compare `track_tips` with the published pipeline and a tuned LAP, and time its detectors.

    python benchmarks/tips.py [--reference DIRECTORY] [--figures DIRECTORY] [PART...]

The part `yeast` requires --reference.
"""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import tifffile
from matplotlib.figure import Figure
from numpy.lib.stride_tricks import sliding_window_view

import flowgraph as fg
from common import (
    Part,
    measure_time,
    print_header,
    print_row,
    run_parts,
    sum_scores,
    tune_settings,
)
from flowgraph.metrics import score_pairing, score_points
from flowgraph.motility import compare_speeds, median_speeds, track_speeds
from flowgraph.simulate import HARD_SCENE, PAPER_SCENE, filament_movie
from flowgraph.tips import Skeleton, TipForest, detect_tips
from flowgraph.tips.training import build_training_set, create_forest
from flowgraph.tips.width import WORKING_WIDTH_PIXELS
from tip_data import simulate_annotations

TEST_SEEDS = range(3000, 3011)  # held out: no weight or setting was tuned on them
TRAINING_SEED = 2000  # of the images on which this benchmark trains a forest
FRAME_COUNT = 101
SCENES = {"PAPER_SCENE": PAPER_SCENE, "HARD_SCENE": HARD_SCENE}
PAPER_WIDTH_PIXELS = WORKING_WIDTH_PIXELS  # disables resampling, which the paper does not do
MATCH_RADIUS_PIXELS = 3
PATCH_SIDE_PIXELS = 9  # of the forest's input
RELATIVE_SPEEDS = 1, 0.85, 0.7
LAP_SEARCH_SPACE = {
    "max_step": (1.5, 2, 2.5, 3, 3.75, 4.5, 6, 8),
    "gap_distance": (3, 4.5, 6, 7.5, 9, 11, 13, 18),
    "max_gap": (3, 7, 15, 22, 30, 50),
    "min_points": (2, 5, 10, 20, 30, 45),
}
PUBLISHED_LAP_SEARCH_SPACE = LAP_SEARCH_SPACE | {"min_points": (2,)}  # keeps short tracks


def score_all_points(tables, movies):
    """Return the `Agreement` of one table of points per movie, summed over `movies`."""
    return sum_scores(
        score_points(points, movie.points, MATCH_RADIUS_PIXELS)
        for points, movie in zip(tables, movies, strict=True)
    )


def score_all_tracks(results, movies):
    """Return the `PairingErrors` of one result per movie, summed over `movies`."""
    return sum_scores(map(score_pairing, results, movies, strict=True))


def track_with_tuned_lap(tables, movies, search_space, *, fill_gaps):
    """Tune `track_lap` on the ground truth of `movies`. Return its settings and its results."""

    def track_all(settings):
        results = [fg.track_lap(points, **settings) for points in tables]
        return [tracks.fill_gaps() for tracks in results] if fill_gaps else results

    best_settings = tune_settings(
        lambda settings: score_all_tracks(track_all(settings), movies).total, search_space
    )
    return best_settings, track_all(best_settings)


def compare_detectors(scene_name, movies, forest):
    """Print the scores of each detector. Return its detections in each movie, by its name."""
    detectors = {
        "skeleton": partial(detect_tips, filament_width=PAPER_WIDTH_PIXELS, detector=Skeleton()),
        "forest": partial(detect_tips, filament_width=PAPER_WIDTH_PIXELS, detector=forest),
        "default": detect_tips,
    }
    print_header(f"Detectors, {scene_name}", ["detector", "TPR", "PPV", "F1"])
    detections = {}
    for name, detect in detectors.items():
        detections[name] = [detect(movie.images) for movie in movies]
        score = score_all_points(detections[name], movies)
        print_row(name, f"{score.recall:.3f}", f"{score.precision:.3f}", f"{score.f1:.3f}")
    return detections


def compare_pipelines(scene_name, movies, forest, detections):
    def track_all(**settings):
        return [fg.track_tips(movie.images, **settings) for movie in movies]

    published_settings, published_results = track_with_tuned_lap(
        detections["forest"], movies, PUBLISHED_LAP_SEARCH_SPACE, fill_gaps=False
    )
    lap_settings, lap_results = track_with_tuned_lap(
        detections["default"], movies, LAP_SEARCH_SPACE, fill_gaps=True
    )
    results_by_pipeline = {
        f"published: forest, LAP {published_settings}": published_results,
        "forest, flow": track_all(filament_width=PAPER_WIDTH_PIXELS, detector=forest),
        f"tuned LAP {lap_settings}": lap_results,
        'linker="lap"': track_all(linker="lap"),
        "default": track_all(),
        "log-odds": track_all(potentials="log-odds"),
    }
    print_header(f"Pipelines, {scene_name}", ["pipeline", "errors", "point F1"])
    for name, results in results_by_pipeline.items():
        tracked_points = [tracks.points.query("track_id >= 0") for tracks in results]
        point_score = score_all_points(tracked_points, movies)
        print_row(name, score_all_tracks(results, movies), f"{point_score.f1:.3f}")


def benchmark_accuracy(arguments):
    for scene_name, scene in SCENES.items():
        movies = [filament_movie(FRAME_COUNT, scene, seed=seed) for seed in TEST_SEEDS]
        annotations = simulate_annotations(scene, TRAINING_SEED)
        forest = TipForest.fit(*annotations, PAPER_WIDTH_PIXELS)
        detections = compare_detectors(scene_name, movies, forest)
        roc_areas = fg.tips.cross_validate(*annotations, PAPER_WIDTH_PIXELS)
        print("\nROC AUC by features_per_split:", roc_areas.round(4).to_dict())
        compare_pipelines(scene_name, movies, forest, detections)


def measure_speeds(scene):
    """Return the speeds of the tracks in simulated movies, for each of `RELATIVE_SPEEDS`."""
    speeds = {}
    for index, speed in enumerate(RELATIVE_SPEEDS):
        seeds = [seed + 100 * index for seed in TEST_SEEDS]  # the samples must be independent
        movies = (filament_movie(FRAME_COUNT, scene, speed=speed, seed=seed) for seed in seeds)
        speeds[speed] = pd.concat(track_speeds(fg.track_tips(movie.images)) for movie in movies)
    return speeds


def benchmark_motility(arguments):
    min_speed = min(RELATIVE_SPEEDS)
    condition = f"speed reduced by {1 - min_speed:.0%}"
    print_header(
        condition.capitalize(), ["scene", "measured change", "without jitter correction", "p"]
    )
    speeds_by_scene = {name: measure_speeds(scene) for name, scene in SCENES.items()}
    for name, speeds in speeds_by_scene.items():
        before, after = speeds[1], speeds[min_speed]
        comparison = compare_speeds(before, after)
        raw_change = after.raw_speed.median() / before.raw_speed.median() - 1
        print_row(
            name, f"{comparison.change:.1%}", f"{raw_change:.1%}", f"{comparison.p_value:.0e}"
        )
    if arguments.figures:
        figure = Figure(figsize=(8, 3), layout="constrained")
        histogram_axes, median_axes = figure.subplots(1, 2)
        speeds = speeds_by_scene["PAPER_SCENE"]
        fg.plots.draw_speed_histograms(
            histogram_axes, {"before": speeds[1], condition: speeds[min_speed]}
        )
        medians = {name: median_speeds(speeds) for name, speeds in speeds_by_scene.items()}
        fg.plots.draw_median_speeds(median_axes, medians)
        median_axes.set(xlabel="true speed, relative", xlim=(1.02, min_speed - 0.02))
        figure.savefig(arguments.figures / "motility.png", dpi=90)


def classify_all_patches(forest, images):
    """Apply a scikit-learn `forest` to the normalised patch at every pixel, as the paper does."""
    for image in images.astype(np.float32):
        windows = sliding_window_view(image, (PATCH_SIDE_PIXELS, PATCH_SIDE_PIXELS))
        patches = windows.reshape(-1, PATCH_SIDE_PIXELS**2)
        patches = patches - patches.mean(axis=1, keepdims=True)
        forest.predict(patches / patches.std(axis=1, keepdims=True))


def time_per_frame(function, images):
    return measure_time(partial(function, images), repeats=3).seconds / len(images)


def benchmark_speed(arguments):
    print_header("Detection in 512 x 512 frames", ["scene", "detector", "ms per frame", "speedup"])
    for scene_name, scene in SCENES.items():
        # Seven times the area, at the same filament density.
        large_scene = replace(scene, shape=(512, 512), filaments=7 * scene.filaments, margin=0.04)
        images = filament_movie(FRAME_COUNT, large_scene, seed=TEST_SEEDS[0]).images
        annotations = simulate_annotations(scene, TRAINING_SEED)
        training_set = build_training_set(*annotations, PAPER_WIDTH_PIXELS)
        forest = create_forest().fit(training_set.patches, training_set.is_tip)
        forest.set_params(n_jobs=-1)

        baseline_seconds = time_per_frame(partial(classify_all_patches, forest), images[:2])
        baseline_name = "sliding window, scikit-learn on all cores"
        print_row(scene_name, baseline_name, f"{1000 * baseline_seconds:.0f}", 1)
        functions = {
            "TipForest": partial(detect_tips, detector=TipForest.from_sklearn(forest)),
            "default": detect_tips,
            "track_tips, including linking": fg.track_tips,
        }
        for name, function in functions.items():
            seconds = time_per_frame(function, images)
            speedup = baseline_seconds / seconds
            print_row(scene_name, name, f"{1000 * seconds:.1f}", f"{speedup:.0f}")


def track_yeast_movie(arguments):
    """Track and plot a real movie, which has no ground truth."""
    images = tifffile.imread(arguments.reference / "data" / "yeast_mitochondria.tif")
    tracks = fg.track_tips(images)
    print(f"\nYeast: width {tracks.provider.filament_width:.1f}, {tracks}")
    if arguments.figures:
        figure = Figure(figsize=(9, 3.6), layout="constrained")
        for frame, axes in zip(range(0, 30, 5), figure.subplots(2, 3).flat, strict=True):
            fg.plots.draw_tips(axes, images[frame], tracks.points, frame)
            axes.set(xlim=(50, 200), ylim=(140, 55), xticks=[], yticks=[], title=f"frame {frame}")
        figure.savefig(arguments.figures / "yeast_tips.jpg", dpi=90)


if __name__ == "__main__":
    parts = {
        "accuracy": Part(benchmark_accuracy),
        "motility": Part(benchmark_motility),
        "speed": Part(benchmark_speed),
        "yeast": Part(track_yeast_movie, "reference"),
    }
    run_parts(__doc__, parts, ["numpy", "numba", "scikit-learn"])
