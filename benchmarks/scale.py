"""Measure time and memory on large movies, movies larger than memory, and degenerate input.

    python benchmarks/scale.py [PART...]

Each measurement runs in its own process. The memory limits require Linux, and `streaming` writes
movies of 4 GB, one at a time, to the temporary directory.
"""

import math
import resource
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import tifffile
from PIL import Image

import flowgraph as fg
from common import (
    Part,
    get_peak_memory,
    measure_time,
    print_header,
    print_row,
    run_in_subprocess,
    run_parts,
)
from flowgraph.simulate import PAPER_SCENE, cell_movie, dividing_cells, filament_movie
from stress_cases import STRESS_CASES


class MovieSize(NamedTuple):
    detection_count: int  # approximate
    frame_count: int
    ndim: int = 2


class TrackingMeasurement(NamedTuple):
    seconds: float
    peak_bytes: int
    added_bytes: int  # the increase of the peak after the warm-up
    status: str
    links: pd.DataFrame


SIZE_SERIES = {
    "larger area": [MovieSize(count, 100) for count in (50_000, 500_000, 5_000_000)],
    # The longest movie has 11% more frames, to compensate for the cells that leave the field.
    "more frames": [MovieSize(50_000, 25), MovieSize(500_000, 250), MovieSize(5_550_000, 2_775)],
    "larger volume, 3D": [MovieSize(count, 100, 3) for count in (50_000, 500_000, 5_000_000)],
}
INITIAL_PIXELS_PER_CELL = {2: 2_500, 3: 40_000}  # by number of dimensions
MEAN_TO_INITIAL_CELL_COUNT = {2: 1.25, 3: 1.19}  # by number of dimensions
DIVISIONS_PER_CELL = 0.5  # over the entire movie

STREAMING_MOVIE_BYTES = 4 * 10**9
STREAMING_MEMORY_LIMIT_BYTES = 10**9
STREAMING_SIDE_PIXELS = 2048
SIMULATED_SIDE_PIXELS = 512  # cell movies are upsampled from this size, which is faster
BYTES_PER_PIXEL = 4
WARM_UP_FRAME_COUNT = 4

STRESS_MEMORY_LIMIT_BYTES = 4 * 10**9
RESOURCE_COLUMNS = "result", "seconds", "CPU / wall time", "peak GB"


def warm_up_libraries():
    """Load the kernels and Pyomo. Their fixed cost would hide the growth from the smallest size."""
    fg.track_points(dividing_cells(200, 30, (300, 300), step=4).points)
    fg.solve(fg.grid_graph(np.ones((2, 2, 2))), "highs")


def simulate_detections(size):
    """Simulate dividing cells of a `MovieSize`, at a density that is independent of it."""
    mean_cell_count = size.detection_count / size.frame_count
    initial_cell_count = round(mean_cell_count / MEAN_TO_INITIAL_CELL_COUNT[size.ndim])
    side = (initial_cell_count * INITIAL_PIXELS_PER_CELL[size.ndim]) ** (1 / size.ndim)
    return dividing_cells(
        initial_cell_count,
        size.frame_count,
        (side,) * size.ndim,
        division_rate=DIVISIONS_PER_CELL / size.frame_count,
        missed=0.03,
        false=0.03,
        seed=size.detection_count,
    )


def measure_track_points(points_path):
    warm_up_libraries()
    initial_bytes = get_peak_memory()
    points = pd.read_pickle(points_path)
    seconds, tracks = measure_time(partial(fg.track_points, points), repeats=1)
    peak_bytes = get_peak_memory()
    return TrackingMeasurement(
        seconds, peak_bytes, peak_bytes - initial_bytes, tracks.solution.status, tracks.links
    )


def benchmark_sizes(arguments):
    print_header(
        "track_points",
        [
            *("series", "detections", "seconds", "peak GB"),
            *("time ratio", "memory ratio", "status", "link F1"),
        ],
    )
    for name, sizes in SIZE_SERIES.items():
        previous = None
        for size in sizes:
            scene = simulate_detections(size)
            with tempfile.TemporaryDirectory() as directory:
                points_path = Path(directory, "points.pickle")
                scene.points.to_pickle(points_path)
                current = run_in_subprocess(measure_track_points, points_path)
            print_row(
                name,
                f"{len(scene.points):,}",
                f"{current.seconds:.1f}",
                f"{current.peak_bytes / 1e9:.1f}",
                f"{current.seconds / previous.seconds:.1f}" if previous else "",
                f"{np.divide(current.added_bytes, previous.added_bytes):.1f}" if previous else "",
                current.status,
                f"{fg.metrics.score_links(current.links, scene.links).links.f1:.3f}",
            )
            previous = current


def measure_with_memory_limit(limit_bytes, function, warm_up=None):
    """Limit this process's memory, call `function`, and return the `RESOURCE_COLUMNS` as text."""
    resource.setrlimit(resource.RLIMIT_DATA, (limit_bytes, limit_bytes))
    if warm_up:
        warm_up()
    wall_start, cpu_start = time.perf_counter(), time.process_time()
    try:
        result = str(function()).strip("<>")
    except ValueError as error:
        result = f"ValueError: {error}"
    seconds = time.perf_counter() - wall_start
    cpu_ratio = (time.process_time() - cpu_start) / seconds
    return result, f"{seconds:.1f}", f"{cpu_ratio:.1f}", f"{get_peak_memory() / 1e9:.2f}"


def write_upsampled_movie(path, movie, dtype):
    """Write `movie` one frame at a time. An integer `dtype` marks labels: no interpolation."""
    resample = Image.NEAREST if np.issubdtype(dtype, np.integer) else Image.BILINEAR
    frame_shape = STREAMING_SIDE_PIXELS, STREAMING_SIDE_PIXELS
    frames = (
        np.asarray(Image.fromarray(frame.astype(dtype)).resize(frame_shape, resample))
        for frame in movie
    )
    tifffile.imwrite(path, frames, shape=(len(movie), *frame_shape), dtype=dtype, bigtiff=True)


def track_file(tracker_name, path, frame_count=None):
    """Call the function `tracker_name` of flowgraph on the first `frame_count` frames, or all."""
    movie = fg.read_movie(path)
    return getattr(fg, tracker_name)(movie if frame_count is None else movie[:frame_count])


def benchmark_streaming(arguments):
    frame_count = math.ceil(STREAMING_MOVIE_BYTES / (BYTES_PER_PIXEL * STREAMING_SIDE_PIXELS**2))
    cells = cell_movie(frame_count, (SIMULATED_SIDE_PIXELS,) * 2, division_rate=0.002)
    inputs = {
        "track_labels": (cells.masks, np.int32),
        "track_cells": (cells.images, np.float32),
        "track_tips": (filament_movie(frame_count, PAPER_SCENE).images, np.float32),
    }
    print_header(
        f"{STREAMING_MOVIE_BYTES / 1e9:.0f} GB movies, "
        f"with a memory limit of {STREAMING_MEMORY_LIMIT_BYTES / 1e9:.0f} GB",
        ["tracker", *RESOURCE_COLUMNS],
    )
    for tracker_name, (movie, dtype) in inputs.items():
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory, "movie.tif")
            write_upsampled_movie(path, movie, dtype)
            track = partial(track_file, tracker_name, path)
            warm_up = partial(track, WARM_UP_FRAME_COUNT)
            row = run_in_subprocess(
                measure_with_memory_limit, STREAMING_MEMORY_LIMIT_BYTES, track, warm_up
            )
        print_row(tracker_name, *row)


def benchmark_stress_cases(arguments):
    print_header(
        f"Default settings, with a memory limit of {STRESS_MEMORY_LIMIT_BYTES / 1e9:.0f} GB",
        ["input", *RESOURCE_COLUMNS],
    )
    for name, run_case in STRESS_CASES.items():
        row = run_in_subprocess(measure_with_memory_limit, STRESS_MEMORY_LIMIT_BYTES, run_case)
        print_row(name, *row)


if __name__ == "__main__":
    parts = {
        "sizes": Part(benchmark_sizes),
        "streaming": Part(benchmark_streaming),
        "stress": Part(benchmark_stress_cases),
    }
    run_parts(__doc__, parts, ["numpy", "numba", "highspy"])
