"""Utilities of all benchmarks: the command line, measurement, tuning and Markdown tables."""

import argparse
import importlib
import math
import multiprocessing
import os
import platform
import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import astuple
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple


class Part(NamedTuple):
    """A benchmark that can be selected on a script's command line."""

    run: Callable[[argparse.Namespace], None]
    required_option: str | None = None  # without the leading dashes


class Timing(NamedTuple):
    seconds: float
    result: Any


def run_parts(description, parts, packages):
    """Parse the command line, print the versions of `packages`, and run the selected `parts`.

    `parts` maps names to `Part` values.
    """
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "parts",
        nargs="*",
        choices=list(parts),
        metavar="PART",
        help=f"any of {', '.join(parts)} (default: all whose required option is specified)",
    )
    add_data_options(parser, required=False)
    parser.add_argument(
        "--challenge",
        type=Path,
        action="append",
        metavar="SEQUENCE",
        help="a sequence directory of the Cell Tracking Challenge; may be repeated",
    )
    parser.add_argument(
        "--figures", type=Path, metavar="DIRECTORY", help="the output directory for figures"
    )
    arguments = parser.parse_args()

    def is_runnable(name):
        option = parts[name].required_option
        return option is None or getattr(arguments, option) is not None

    for name in arguments.parts:
        if not is_runnable(name):
            parser.error(f"part {name!r} requires --{parts[name].required_option}")
    print_environment(packages)
    for name in arguments.parts or filter(is_runnable, parts):
        parts[name].run(arguments)


def add_data_options(parser, required):
    for option, description in (
        ("--reference", "the directory with cases.py, peers.csv and data/"),
        ("--data", "the directory with a subdirectory for each real movie"),
    ):
        parser.add_argument(
            option, type=Path, required=required, metavar="DIRECTORY", help=description
        )


def import_reference_cases(reference_directory):
    """Import the module `cases`, which loads and scores linking cases with ground truth."""
    sys.path.insert(0, str(reference_directory))
    sys.dont_write_bytecode = True  # do not create __pycache__ in the reference directory
    return importlib.import_module("cases")


def measure_time(function, repeats=9, time_budget_seconds=10.0):
    """Call `function` up to `repeats` times, and return the `Timing` of the fastest call.

    No call starts after the total time exceeds `time_budget_seconds`.
    """
    fastest, total_seconds = Timing(math.inf, None), 0.0
    for _ in range(repeats):
        start = time.perf_counter()
        result = function()
        seconds = time.perf_counter() - start
        if seconds < fastest.seconds:
            fastest = Timing(seconds, result)
        total_seconds += seconds
        if total_seconds > time_budget_seconds:
            break
    return fastest


def get_peak_memory():
    """Return the peak resident set size of this process, in bytes."""
    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * bytes_per_unit


def run_in_subprocess(function, *arguments):
    """Call `function` in a new process, so that earlier calls affect neither time nor memory."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as executor:
        return executor.submit(function, *arguments).result()


def tune_settings(compute_loss, search_space):
    """Return the settings that minimise `compute_loss(settings)` locally, by coordinate descent.

    `search_space` maps each setting to its values. The search starts from the middle ones.
    """
    losses = {}

    def get_cached_loss(settings):
        key = tuple(settings.values())
        if key not in losses:
            losses[key] = compute_loss(settings)
        return losses[key]

    best = {name: values[len(values) // 2] for name, values in search_space.items()}
    while True:
        previous = best
        for name, values in search_space.items():
            best = min([best, *(best | {name: value} for value in values)], key=get_cached_loss)
        if best == previous:
            return best


def sum_scores(scores):
    """Add dataclasses of counts, such as `Agreement`, field by field."""
    scores = list(scores)
    counts_by_field = zip(*map(astuple, scores), strict=True)
    return type(scores[0])(*map(sum, counts_by_field))


def print_environment(packages):
    """Print the hardware and the versions on one line, which `run_all.py` uses as a caption."""
    versions = ", ".join(f"{name} {version(name)}" for name in packages)
    hardware = f"{os.cpu_count()} cores, {platform.machine()}"
    print(f"{hardware}, Python {platform.python_version()}, {versions}")


def print_header(title, columns):
    """Start a Markdown table."""
    print(f"\n{title}\n")
    print_row(*columns)
    print_row(*["---"] * len(columns))


def print_row(*values):
    print("|", " | ".join(map(str, values)), "|", flush=True)
