"""Measure the duration of each solver phase, and enforce the time limit."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from time import perf_counter


class TimeLimitExceeded(Exception):
    """The search cannot continue within its time limit."""


class PhaseTimer:
    """A deadline, and the accumulated wall-clock `seconds` of each named phase."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}
        self._deadline = math.inf
        self._phase_stack: list[str] = []
        self._last_timestamp = perf_counter()

    def set_time_limit(self, seconds: float | None) -> None:
        """Set the deadline to `seconds` from now, or remove it if `seconds` is None."""
        self._deadline = math.inf if seconds is None else perf_counter() + seconds

    @property
    def remaining_seconds(self) -> float:
        return max(self._deadline - perf_counter(), 0.0)

    def check_deadline(self, required_seconds: float = 0.0) -> None:
        """Raise `TimeLimitExceeded` unless more than `required_seconds` remain."""
        if self.remaining_seconds <= required_seconds:
            raise TimeLimitExceeded

    @contextmanager
    def measure_phase(self, name: str) -> Iterator[None]:
        """Add the duration of the block to `seconds[name]`, excluding nested phases."""
        self._record_elapsed_time()
        self._phase_stack.append(name)
        try:
            yield
        finally:
            self._record_elapsed_time()
            self._phase_stack.pop()

    def _record_elapsed_time(self) -> None:
        start, self._last_timestamp = self._last_timestamp, perf_counter()
        if self._phase_stack:
            name = self._phase_stack[-1]
            self.seconds[name] = self.seconds.get(name, 0.0) + self._last_timestamp - start
