"""Track through segmentation errors: fragments, shared masks and debris.

    python benchmarks/segmentation.py --reference DIRECTORY [PART...]

All parts require --reference. The part `accuracy` also runs ultrack, if it is installed.
"""

from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache, partial
from importlib.util import find_spec
from typing import NamedTuple
from unittest import mock

import pandas as pd

import flowgraph as fg
from case_scoring import (
    classify_links,
    compute_error_index,
    convert_tracks,
    count_errors,
    count_false_divisions,
    read_best_baselines,
    track_case,
)
from common import Part, import_reference_cases, measure_time, print_header, print_row, run_parts
from flowgraph.association import alternatives
from flowgraph.association.fit import fit_association
from flowgraph.segmentation.hypotheses import debris, parts, unions
from flowgraph.segmentation.region_properties import measure_regions
from link_baselines import link_with_laptrack
from linking import LAP_SEARCH_SPACE, tune_lap
from segmentation_data import (
    annotate_alternatives,
    compute_mask_recall,
    convert_annotated_case,
    create_corrupted_case,
    simulate_movie,
)
from ultrack_baseline import track_with_ultrack

HAS_ULTRACK = find_spec("ultrack") is not None
HIGH_CONFIDENCE = 0.9
TEST_SEEDS = range(100, 103)  # held out: no setting was tuned on them
SECOND_SEED_OFFSET = 50  # gives the second segmentation of a movie independent errors
DATASETS = "hela", "gowt1", "sim", "msc"  # the prefixes of the names in `cases.SEGMENTATION`
CLEAN_CASES = "migration", "ecoli", "epidermis-1"  # these select priors, and are never left out
PRIOR_GRID = (  # a module, a field of its `PRIORS`, and the values to compare
    (alternatives, "link_tolerance", (0, 1, 2)),
    (alternatives, "prior_weight", (1.5, 2, 3)),
    (unions, "intercept", (-4, -3, -2)),
    (parts, "intercept", (-3, -2, -1)),
    (debris, "max_size", (-2.2, -1.8, -1.5)),
)


class PriorOverride(NamedTuple):
    module: object
    field: str
    value: float

    def __str__(self):
        return f"{type(self.module.PRIORS).__name__}.{self.field}={self.value}"


def count_ultrack_errors(cases, case):
    results = track_with_ultrack(case, tune_lap(cases, case)["max_step"])
    return min(count_errors(cases, case, result) for result in results)


def benchmark_accuracy(arguments):
    cases = import_reference_cases(arguments.reference)
    baselines = read_best_baselines(arguments.reference)
    print_header(
        "Link errors on automatic segmentations",
        [
            *("case", "repair=False", "default", "best tuned baseline", "ratio"),
            *("false divisions", "false links", f"with confidence > {HIGH_CONFIDENCE}"),
            *(["ultrack"] if HAS_ULTRACK else []),
        ],
    )
    for group in "SEGMENTATION", "ASSOCIATION":
        errors, unrepaired_errors = {}, {}
        for name in getattr(cases, group):
            case = cases.load(name)
            result = track_case(case)
            unrepaired = result if case.labels is None else track_case(case, repair=False)
            errors[name] = count_errors(cases, case, result)
            unrepaired_errors[name] = count_errors(cases, case, unrepaired)
            if group == "SEGMENTATION":
                links = classify_links(cases, case, result)
                false_links = links[~links.is_correct]
                print_row(
                    *(name, unrepaired_errors[name], errors[name], baselines.best_errors[name]),
                    f"{compute_error_index({name: errors[name]}, baselines):.2f}",
                    count_false_divisions(cases, case, links),
                    len(false_links),
                    (false_links.confidence > HIGH_CONFIDENCE).sum(),
                    *([count_ultrack_errors(cases, case)] if HAS_ULTRACK else []),
                )
        regressions = [
            f"`{name}` ({unrepaired_errors[name]} to {count})"
            for name, count in errors.items()
            if count > unrepaired_errors[name]
        ]
        print(
            f"\nError index of `cases.{group}`: {compute_error_index(errors, baselines):.3f}, and "
            f"{compute_error_index(unrepaired_errors, baselines):.3f} with `repair=False`. "
            f"Repair adds errors on {', '.join(regressions) or 'no case'}."
        )


def create_error_counter(cases, case):
    """Return a memoised function from a tuple of `PriorOverride` to the case's link errors.

    Neither the measurements nor the motion model of given detections depend on those priors, so
    both are cached.
    """
    stage_results = {}

    def cache_stage(function, get_key):
        def call_cached(data, *args, **kwargs):
            if (key := get_key(data)) not in stage_results:
                stage_results[key] = function(data, *args, **kwargs)
            return stage_results[key]

        return call_cached

    cached_measure = cache_stage(measure_regions, lambda labels: "measurements")
    cached_fit = cache_stage(fit_association, lambda detections: detections.position.tobytes())

    @cache
    def count_errors_with_priors(overrides):
        with (
            mock.patch("flowgraph.providers.labels.measure_regions", cached_measure),
            mock.patch("flowgraph.providers.points.fit_association", cached_fit),
            override_priors(overrides),
        ):
            return count_errors(cases, case, track_case(case))

    return count_errors_with_priors


@contextmanager
def override_priors(overrides):
    with ExitStack() as stack:
        for module, field, value in overrides:
            priors = replace(module.PRIORS, **{field: value})
            stack.enter_context(mock.patch.object(module, "PRIORS", priors))
        yield


def select_priors(compute_loss):
    """Vary one field of `PRIOR_GRID` at a time, and combine the best values. Defaults win ties."""
    selected = ()
    for module, field, values in PRIOR_GRID:
        default = getattr(module.PRIORS, field)
        candidates = [(PriorOverride(module, field, v),) for v in values if v != default]
        selected += min([(), *candidates], key=compute_loss)
    return selected


def benchmark_left_out(arguments):
    cases = import_reference_cases(arguments.reference)
    baselines = read_best_baselines(arguments.reference)
    counters = {
        name: create_error_counter(cases, cases.load(name))
        for name in (*cases.SEGMENTATION, *CLEAN_CASES)
    }

    def compute_index(names, overrides):
        return compute_error_index({name: counters[name](overrides) for name in names}, baselines)

    print_header(
        "Link errors with priors that were selected on the other datasets",
        ["case", "default", "left out", "best tuned baseline", "selected priors"],
    )
    errors = {}
    for dataset in DATASETS:
        test_names = [name for name in cases.SEGMENTATION if name.startswith(dataset)]
        training_names = [name for name in counters if name not in test_names]
        overrides = select_priors(partial(compute_index, training_names))
        description = ", ".join(map(str, overrides)) or "defaults"
        for name in test_names:
            errors[name] = counters[name](overrides)
            default_errors, best_errors = counters[name](()), baselines.best_errors[name]
            print_row(name, default_errors, errors[name], best_errors, description)
    print(
        f"\nLeft-out error index {compute_error_index(errors, baselines):.3f}; "
        f"with the defaults {compute_index(cases.SEGMENTATION, ()):.3f}."
    )


def count_tuned_laptrack_errors(cases, case):
    """Tune with `track_lap`, which is faster, and count laptrack's errors with those settings."""
    settings = tune_lap(cases, case, LAP_SEARCH_SPACE | {"max_gap": (1, 2, 4, 5)})
    return cases.score(case, link_with_laptrack(case.points, settings))["errors"]


def score_corrupted_movie(cases, movie, seed, segmentation_count):
    """Return the link errors and the mask recall for 1 or 2 segmentations of a `TrueMovie`."""
    case = create_corrupted_case(cases, movie, seed)
    scores = {"input_recall": compute_mask_recall(movie.labels, case.labels)}
    if segmentation_count == 1:
        labels, scores["laptrack_errors"] = case.labels, count_tuned_laptrack_errors(cases, case)
    else:
        second_case = create_corrupted_case(cases, movie, seed + SECOND_SEED_OFFSET)
        cases_by_name = {"first": case, "second": second_case}
        labels = {name: each.labels for name, each in cases_by_name.items()}
    for prefix, repair in ("unrepaired_", False), ("", True):
        tracks = fg.track_labels(labels, repair=repair, spacing=movie.spacing)
        if segmentation_count == 1:
            rows = case.rows(tracks.points.frame, tracks.points.label)
            result = convert_tracks(case, tracks, rows)
        else:
            case, result = annotate_alternatives(cases, cases_by_name, tracks)
        scores[f"{prefix}errors"] = count_errors(cases, case, result)
        scores[f"{prefix}recall"] = compute_mask_recall(movie.labels, tracks.relabel(labels))
    return scores | {"links": len(case.links)}


def benchmark_simulated(arguments):
    cases = import_reference_cases(arguments.reference)
    migration = convert_annotated_case(cases.load("migration"))
    movie_factories = {
        "2D": partial(simulate_movie, 120, 50, (400, 400), (1, 1)),
        "3D, anisotropic": partial(simulate_movie, 60, 30, (20, 130, 130), (3, 1, 1)),
        "migration": lambda seed: migration,
    }
    print_header(
        f"Total link errors and mean mask recall over {len(TEST_SEEDS)} seeds",
        [
            *("movie", "segmentations", "true links"),
            *("errors, repair=False", "errors", "errors, tuned laptrack"),
            *("recall, input", "recall, repair=False", "recall"),
        ],
    )
    for name, create_movie in movie_factories.items():
        for segmentation_count in 1, 2:
            scores = pd.DataFrame(
                score_corrupted_movie(cases, create_movie(seed), seed, segmentation_count)
                for seed in TEST_SEEDS
            )
            print_row(
                name,
                segmentation_count,
                *scores[["links", "unrepaired_errors", "errors"]].sum(),
                scores.laptrack_errors.sum() if segmentation_count == 1 else "",
                *(f"{mean:.3f}" for mean in scores.filter(like="recall").mean()),
            )


def print_tracking_times(name, labels, images=None):
    """Print one row of the table of `benchmark_speed`."""
    unrepaired = measure_time(partial(fg.track_labels, labels, images, repair=False), repeats=3)
    seconds, tracks = measure_time(partial(fg.track_labels, labels, images), repeats=3)
    print_row(
        *(name, f"{len(tracks.points):,}", f"{unrepaired.seconds:.2f}", f"{seconds:.2f}"),
        f"{seconds / unrepaired.seconds:.1f}x",
        f"{1e6 * seconds / len(tracks.points):.0f}",
    )


def benchmark_speed(arguments):
    cases = import_reference_cases(arguments.reference)
    print_header(
        "Warm seconds of track_labels",
        ["case", "masks", "repair=False", "default", "ratio", "microseconds per mask"],
    )
    for name in cases.SEGMENTATION:
        case = cases.load(name)
        print_tracking_times(name, case.labels, case.images)
    for name, frame_factor, area_factor in ("1x", 1, 1), ("10x frames", 10, 1), ("10x area", 1, 10):
        side = round(400 * area_factor**0.5)
        movie = simulate_movie(
            *(120 * area_factor, 50 * frame_factor, (side, side), (1, 1), TEST_SEEDS[0]),
            division_rate=0.01 / frame_factor,  # keeps the growth of the population about equal
        )
        corrupted = fg.simulate.corrupt_masks(movie.labels, seed=TEST_SEEDS[0])
        print_tracking_times(f"simulated, {name}", corrupted.masks)


if __name__ == "__main__":
    benchmarks = {
        "accuracy": Part(benchmark_accuracy, "reference"),
        "left_out": Part(benchmark_left_out, "reference"),
        "simulated": Part(benchmark_simulated, "reference"),
        "speed": Part(benchmark_speed, "reference"),
    }
    run_parts(__doc__, benchmarks, ["numba", "laptrack", *(["ultrack"] if HAS_ULTRACK else [])])
