"""The calls that `api_timing.py` times. Importing a module registers its cases."""

from api_cases import file_io, plotting, results, trackers, training
from api_cases.inputs import SIZES
from api_cases.registry import CASES

__all__ = ["CASES", "SIZES", "file_io", "plotting", "results", "trackers", "training"]
