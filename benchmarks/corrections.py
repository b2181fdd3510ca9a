"""Measure link confidence, and the time of corrections, merges and conflicts.

    python benchmarks/corrections.py --reference DIRECTORY [--figures DIRECTORY] [PART...]

All parts require --reference.
"""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import flowgraph as fg
from case_scoring import classify_links, track_case
from common import Part, import_reference_cases, measure_time, print_header, print_row, run_parts
from flowgraph.inference.confidence import compute_link_confidence
from flowgraph.solver.highs import compile_model, run_highs
from segmentation_data import convert_annotated_case

SEGMENTATION_SEEDS = 100, 101  # of the errors in two alternative segmentations
CONFIDENCE_BIN_EDGES = 0, 0.5, 0.7, 0.85, 0.95, 0.99, 0.999, 1
REVIEWED_FRACTION = 0.05  # of the links, in order of increasing confidence


def collect_link_confidences(cases):
    """Return the case, confidence and correctness of each predicted link of all cases."""
    tables = []
    for name in cases.DEVELOPMENT:
        case = cases.load(name)
        tables.append(classify_links(cases, case, track_case(case)).assign(case=name))
    return pd.concat(tables, ignore_index=True)


def benchmark_confidence(arguments):
    links = collect_link_confidences(import_reference_cases(arguments.reference))
    confidence_by_scope = {
        "over all cases": links.confidence,
        "within each case": links.groupby("case").confidence,
    }
    for scope, confidence in confidence_by_scope.items():
        is_reviewed = confidence.rank(method="first", pct=True) <= REVIEWED_FRACTION
        error_recall = is_reviewed[~links.is_correct].mean()
        print(
            f"\nThe least confident {REVIEWED_FRACTION:.0%} of links {scope} contain "
            f"{error_recall:.0%} of the false links."
        )

    bins = pd.cut(links.confidence, CONFIDENCE_BIN_EDGES, include_lowest=True)
    calibration = links.groupby(bins, observed=True).agg(
        mean_confidence=("confidence", "mean"),
        precision=("is_correct", "mean"),
        link_count=("is_correct", "size"),
    )
    print_header("Calibration", ["mean confidence", "fraction correct", "links"])
    for row in calibration.itertuples():
        print_row(f"{row.mean_confidence:.3f}", f"{row.precision:.3f}", f"{row.link_count:,}")
    if arguments.figures:
        axes = Figure(figsize=(4, 3.8), layout="constrained").subplots()
        axes.plot([0.3, 1], [0.3, 1], ":", color="grey")
        axes.plot(calibration.mean_confidence, calibration.precision, "o-")
        axes.set(xlabel="confidence", ylabel="fraction of correct links", aspect="equal")
        axes.figure.savefig(arguments.figures / "reliability.png", dpi=90)


def create_alternative_segmentations(case):
    labels = convert_annotated_case(case).labels
    return {
        f"seed {seed}": fg.simulate.corrupt_masks(labels, seed=seed).masks
        for seed in SEGMENTATION_SEEDS
    }


def print_correction_times(points):
    """Print the time of computing confidences, and of re-solving with corrections."""
    tracking_seconds, tracks = measure_time(partial(fg.track_points, points))
    solution = tracks.solution
    confidence = measure_time(partial(compute_link_confidence, solution, solution.links))

    rows_by_frame = tracks.points.groupby("frame").indices
    required_links = [(rows_by_frame[9][0], rows_by_frame[11][50])]  # an arbitrary gap link
    forbidden_links = tracks.links.nsmallest(5, "confidence")
    correction = measure_time(partial(tracks.correct, required_links, forbidden_links))
    print(
        f"\nOn {len(points):,} detections, confidence takes "
        f"{confidence.seconds / tracking_seconds:.0%} of the time, "
        f"and six corrections take {correction.seconds:.2f} s."
    )


def compare_solvers(name, graph):
    """Print the default solver's time, and the relative times of solving the full model."""
    seconds, solution = measure_time(partial(fg.solve, graph))
    standard_form = compile_model(fg.build_model(graph))
    highs = measure_time(partial(run_highs, standard_form, relax=False, seconds=np.inf), repeats=2)
    pyomo_and_highs = measure_time(partial(fg.solve, graph, "highs"), repeats=2)
    assert np.isclose(highs.result.bound, solution.objective, rtol=1e-9)
    print_row(
        name,
        str(graph).removeprefix("<FlowGraph: ").removesuffix(">"),
        f"{seconds:.3f}",
        f"{highs.seconds / seconds:.0f}x",
        f"{pyomo_and_highs.seconds / seconds:.0f}x",
    )


def benchmark_speed(arguments):
    case = import_reference_cases(arguments.reference).load("migration")
    print_correction_times(case.points)

    scene = fg.simulate.dividing_cells(400, 50, (800, 800), step=3, missed=0.05, false=0.05)
    reversed_points = scene.points.assign(frame=-scene.points.frame)
    print_header(
        "Solvers", ["graph", "size", "fg.solve, seconds", "HiGHS, full MIP", 'solver="highs"']
    )
    compare_solvers(
        "merges: time-reversed dividing cells",
        fg.PointsProvider(reversed_points, merges=True).graph(),
    )
    compare_solvers(
        "conflicts: migration, two segmentations",
        fg.LabelsProvider(create_alternative_segmentations(case)).graph(),
    )


if __name__ == "__main__":
    parts = {
        "confidence": Part(benchmark_confidence, "reference"),
        "speed": Part(benchmark_speed, "reference"),
    }
    run_parts(__doc__, parts, ["numba", "highspy"])
