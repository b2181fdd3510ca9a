"""Time every public function and command against the fastest other library or a simple baseline.

    python benchmarks/api_timing.py [PART...]

The package api_cases defines the function calls.
"""

import inspect
import os
import re
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import tifffile

import flowgraph as fg
from api_cases import CASES, SIZES
from api_cases.inputs import get_cell_movie, get_detections, get_filament_movie
from common import Part, measure_time, print_header, print_row, run_in_subprocess, run_parts
from link_baselines import is_btrack_available

# The arguments of `flowgraph`, and the pipeline of image_baselines.py that does the same task.
COMMANDS = {
    "demo --overwrite": None,
    "link points.csv -o t.h5 --overwrite": "points",
    "link masks.tif -o t.h5 --overwrite": "masks",
    "cells cells.tif -o t.h5 --overwrite": "cells",
    "tips tips.tif -o t.h5 --overwrite": "tips",
    "evaluate t.h5 t.h5": None,
}
BASELINE_SCRIPT = Path(__file__).resolve().with_name("image_baselines.py")
EXEMPT_FUNCTIONS = {"random_look", "random_scene"}  # they only sample a few parameters
MAX_REPEATED_CALL_SECONDS = 10  # a slower call is timed once, because its warm-up is negligible


def find_functions_without_case():
    """Return the names of the public functions that occur in the label of no case."""
    modules = fg, fg.cells, fg.tips, fg.metrics, fg.plots, fg.simulate
    public_names = {
        name
        for module in modules
        for name in module.__all__
        if inspect.isfunction(getattr(module, name))
    }
    timed_names = {name for case in CASES for name in re.findall(r"\w+", case.label)}
    return public_names - timed_names


def time_first_call(case, implementation):
    """Time one call on small input. `implementation` is a field name of `Calls`."""
    with tempfile.TemporaryDirectory() as directory:
        calls = CASES[case](SIZES["small"], Path(directory))
        return measure_time(getattr(calls, implementation), repeats=1).seconds


def time_warm_call(call):
    first_seconds = measure_time(call, repeats=1).seconds
    if first_seconds > MAX_REPEATED_CALL_SECONDS:
        return first_seconds
    return min(first_seconds, measure_time(call, repeats=8, time_budget_seconds=1).seconds)


def format_times(seconds, baseline_seconds=None):
    """Format `seconds` in milliseconds, followed by the baseline's relative time."""
    decimal_count = 1 if seconds < 0.01 else 0
    text = f"{1000 * seconds:,.{decimal_count}f}"
    return text if baseline_seconds is None else f"{text}, {baseline_seconds / seconds:.1f}x"


def benchmark_functions(arguments):
    missing_names = find_functions_without_case() - EXEMPT_FUNCTIONS
    assert not missing_names, f"api_cases has no case for {sorted(missing_names)}"
    print_header(
        "Milliseconds, and the baseline's time relative to flowgraph's",
        ["function", "baseline", "small, first call", *SIZES],
    )
    for case, prepare_calls in CASES.items():
        if case.baseline == "btrack" and not is_btrack_available():
            print_row(*case, "its shared library failed to load")
            continue
        implementations = ["flowgraph", "baseline"] if case.baseline else ["flowgraph"]
        seconds = [run_in_subprocess(time_first_call, case, name) for name in implementations]
        row = [format_times(*seconds)]
        for size in SIZES.values():
            with tempfile.TemporaryDirectory() as directory:
                calls = prepare_calls(size, Path(directory))
                seconds = [time_warm_call(getattr(calls, name)) for name in implementations]
            row.append(format_times(*seconds))
        print_row(*case, *row)


def write_command_inputs(directory, size):
    get_detections(size).points.to_csv(directory / "points.csv")
    tifffile.imwrite(directory / "cells.tif", get_cell_movie(size).images)
    tifffile.imwrite(directory / "masks.tif", get_cell_movie(size).masks)
    tifffile.imwrite(directory / "tips.tif", get_filament_movie(size).images)


def time_command(command, directory, environment=None):
    """Return the wall time of one run of `command` in the working directory `directory`."""
    run = partial(
        subprocess.run, command, cwd=directory, env=environment, capture_output=True, check=True
    )
    return measure_time(run, repeats=1).seconds


def benchmark_commands(arguments):
    print_header(
        "Seconds from start to exit, and a laptrack script's time relative to flowgraph's",
        ["command", "typical, empty Numba cache", *SIZES],
    )
    executable = Path(sys.executable).with_name("flowgraph")
    with tempfile.TemporaryDirectory() as root:
        directories = {size_name: Path(root, size_name) for size_name in SIZES}
        for size_name, directory in directories.items():
            directory.mkdir()
            write_command_inputs(directory, SIZES[size_name])
        for index, (command_line, pipeline) in enumerate(COMMANDS.items()):
            command = [executable, *command_line.split()]
            # Each command has its own cache, so that its first run compiles all its kernels.
            environment = os.environ | {"NUMBA_CACHE_DIR": str(Path(root, f"cache-{index}"))}
            row = [f"{time_command(command, directories['typical'], environment):.1f}"]
            for directory in directories.values():
                seconds = time_command(command, directory, environment)
                text = f"{seconds:.1f}"
                if pipeline:
                    input_name = command_line.split()[1]
                    baseline = [sys.executable, BASELINE_SCRIPT, pipeline, input_name, "links.npy"]
                    text += f", {time_command(baseline, directory) / seconds:.1f}x"
                row.append(text)
            print_row(f"`{command_line.removesuffix(' --overwrite')}`", *row)


if __name__ == "__main__":
    parts = {"functions": Part(benchmark_functions), "commands": Part(benchmark_commands)}
    run_parts(__doc__, parts, ["laptrack", "trackpy", "btrack", "pandas"])
