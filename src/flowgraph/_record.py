"""The decorator that stores a tracker's name and arguments in `Tracks.record`."""

import inspect
from annotationlib import Format
from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from typing import Any

import numpy as np

from flowgraph.tracks import Tracks

MAX_RECORDED_LENGTH = 3  # enough for a 3D `spacing`; a longer sequence is data


def record_settings[**Settings](tracker: Callable[Settings, Tracks]) -> Callable[Settings, Tracks]:
    """Add the keys "tracker" and "settings", with defaults applied, to the result's `record`."""
    # Evaluating the annotations would import the image trackers.
    signature = inspect.signature(tracker, annotation_format=Format.STRING)

    @wraps(tracker)
    def run_tracker(*args: Settings.args, **kwargs: Settings.kwargs) -> Tracks:
        tracks = tracker(*args, **kwargs)
        bound = signature.bind(*args, **kwargs)
        bound.apply_defaults()
        settings = {name: _serialize_argument(value) for name, value in bound.arguments.items()}
        record = tracks.record | {"tracker": tracker.__name__, "settings": settings}
        return replace(tracks, record=record)

    return run_tracker


def _serialize_argument(value: Any) -> Any:
    """Return a JSON-serializable value. Data and models become a type name, as in "<ndarray>"."""
    is_short = isinstance(value, list | tuple | np.ndarray) and len(value) <= MAX_RECORDED_LENGTH
    if is_short and all(map(np.isscalar, value)):
        return list(map(_serialize_argument, value))
    value = value.item() if isinstance(value, np.generic) else value
    return value if isinstance(value, str | int | float | None) else f"<{type(value).__name__}>"
