"""The registry of timing cases."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple


class Case(NamedTuple):
    """The first two columns of a row of the timing table."""

    label: str  # names the public functions that the case covers
    baseline: str  # empty if there is no baseline


class Calls(NamedTuple):
    """The functions to time. They take no arguments."""

    flowgraph: Callable[[], object]
    baseline: Callable[[], object] | None = None


# Each value takes a size factor and a temporary directory, and does the untimed preparation.
CASES: dict[Case, Callable[[float, Path], Calls]] = {}


def register_case(label, baseline=""):
    """Return a decorator that adds a function to `CASES`."""

    def register(prepare_calls):
        CASES[Case(label, baseline)] = prepare_calls
        return prepare_calls

    return register
