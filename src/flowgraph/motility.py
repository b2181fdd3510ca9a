"""Speeds of tracked objects, and their comparison between conditions."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from flowgraph._utils.indexing import find_sorted_indices
from flowgraph._utils.validation import validate_count, validate_integers, validate_positive
from flowgraph.tables.result import LinkedPoints
from flowgraph.tables.schema import UNUSED, get_axes, infer_frame_step
from flowgraph.units import FRAME, PIXEL, Calibration, get_unit

# Localization noise is subtracted only if its estimate exceeds this many standard errors.
MIN_NOISE_Z_SCORE = 2
# The noise is estimated per movie, so it can exceed a slow track's whole mean squared step.
MAX_NOISE_FRACTION = 0.9
# Time keys of different tracks differ by more than any lag that is looked up (at most 2).
TRACK_SEPARATION_FRAMES = 4
# The unit of a size or interval that has a value but no unit, such as the argument `pixel_size`.
UNNAMED_UNIT = "given"


class SpeedChange(NamedTuple):
    """The result of `compare_speeds`.

    Attributes
    ----------
    median_before, median_after : float
        The median `speed` over the tracks of each condition.
    change : float
        The relative change of the median: -0.3 is 30% slower. NaN if `median_before` is 0.
    p_value : float
        The p-value of the two-sided Wilcoxon rank-sum test.
    tracks_before, tracks_after : int
        The number of tracks in each condition.
    """

    median_before: float
    median_after: float
    change: float
    p_value: float
    tracks_before: int
    tracks_after: int


class _Steps(NamedTuple):
    """The S steps between detections in consecutive frames, sorted by track and then by frame."""

    track_id: np.ndarray  # (S,)
    time_key: np.ndarray  # (S,) ascending: the index of the end frame plus an offset per track
    displacement: np.ndarray  # (ndim, S)


def track_speeds(
    tracks: LinkedPoints,
    pixel_size: float | None = None,
    frame_interval: float | None = None,
    *,
    min_steps: int = 3,
) -> pd.DataFrame:
    """Compute the mean speed of each track.

    Only steps between detections in consecutive frames count, because a path interpolated across
    a gap is too straight.

    Parameters
    ----------
    tracks : Tracks
        A tracking result, or any object whose `points` table has a `track_id` column.
    pixel_size : float, optional
        The size of a pixel along x; other axes keep their ratio to x. Defaults to the spacing in
        `tracks.calibration`, or else 1.
    frame_interval : float, optional
        The time between consecutive frames. Defaults to that of `tracks.calibration`, or else 1.
    min_steps : int
        Tracks with fewer steps are omitted.

    Returns
    -------
    pandas.DataFrame
        Indexed by `track_id`, with these columns:

        - `steps`: the number of steps.
        - `speed`: `raw_speed` corrected for the detector's localization noise (jitter), which is
          estimated once for the whole movie.
        - `raw_speed`: the mean step length divided by the frame interval.
        - `unit`: such as "µm/s" or "pixel/frame". "given" stands for the unit of `pixel_size` or
          `frame_interval`.

    Examples
    --------
    >>> import pandas as pd
    >>> import flowgraph as fg
    >>> points = pd.DataFrame({"frame": range(4), "y": 0.0, "x": [0.0, 2.0, 4.0, 6.0]})
    >>> tracks = fg.Tracks(points, [(0, 1), (1, 2), (2, 3)])
    >>> fg.motility.track_speeds(tracks).to_dict("records")
    [{'steps': 3, 'speed': 2.0, 'raw_speed': 2.0, 'unit': 'pixel/frame'}]
    """
    calibration = getattr(tracks, "calibration", Calibration())
    steps = _extract_steps(tracks.points)

    spacing = calibration.get_spacing(len(steps.displacement))
    space_unit = _get_unit_symbol(calibration.space_unit) if calibration.spacing else PIXEL.symbol
    if pixel_size is not None:
        spacing = spacing / spacing[-1] * validate_positive("pixel_size", pixel_size)
        space_unit = UNNAMED_UNIT
    if frame_interval is not None:
        interval, time_unit = validate_positive("frame_interval", frame_interval), UNNAMED_UNIT
    elif calibration.frame_interval:
        # The calibration is per frame number, and consecutive frames may be numbered 0, 10, 20.
        frame_step = infer_frame_step(tracks.points["frame"].to_numpy(int))
        interval = calibration.frame_interval * frame_step
        time_unit = _get_unit_symbol(calibration.time_unit)
    else:
        interval, time_unit = 1.0, FRAME.symbol

    velocity = steps.displacement * (spacing / interval)[:, None]
    squared_speed = (velocity**2).sum(axis=0)
    track_index, track_ids = pd.factorize(steps.track_id)
    step_count = np.bincount(track_index)
    raw_speed = np.bincount(track_index, squared_speed**0.5) / step_count
    mean_square = np.bincount(track_index, squared_speed) / step_count
    noise_variance = _estimate_noise_variance(steps.time_key, velocity)
    noise_fraction = noise_variance / np.where(mean_square, mean_square, 1)
    speed = raw_speed * np.sqrt(1 - np.minimum(noise_fraction, MAX_NOISE_FRACTION))
    table = pd.DataFrame(
        {"steps": step_count, "speed": speed, "raw_speed": raw_speed},
        pd.Index(track_ids, name="track_id"),
    ).assign(unit=f"{space_unit}/{time_unit}")
    return table[step_count >= validate_count("min_steps", min_steps)]


def median_speeds(speeds: Mapping[object, pd.DataFrame]) -> pd.Series:
    """Compute the median track speed of each movie.

    Parameters
    ----------
    speeds : mapping
        For each movie's key, such as its time since treatment, a result of `track_speeds`.

    Returns
    -------
    pandas.Series
        The median `speed`, indexed by key. The series is named after the unit, if that is known.

    Raises
    ------
    ValueError
        If the tables are known to have different units.
    """
    medians = {key: table["speed"].median() for key, table in speeds.items()}
    return pd.Series(medians, dtype=float, name=get_common_unit(speeds.values()))


def compare_speeds(before: pd.DataFrame, after: pd.DataFrame) -> SpeedChange:
    """Compare the track speeds of two conditions.

    Parameters
    ----------
    before, after : pandas.DataFrame
        Results of `track_speeds`. Pool several movies with `pandas.concat`.

    Returns
    -------
    SpeedChange
        The two medians, their relative change, and the p-value of the rank-sum test.

    Raises
    ------
    ValueError
        If a table is empty, or the tables are known to have different units.
    """
    # Slow to import. Unlike `ranksums`, this form of the rank-sum test corrects for ties.
    from scipy.stats import mannwhitneyu

    for name, table in ("before", before), ("after", after):
        if not len(table):
            raise ValueError(f"{name} holds no tracks, so there is nothing to compare")
    get_common_unit([before, after])  # raises if the units differ
    median_before = float(before["speed"].median())
    median_after = float(after["speed"].median())
    return SpeedChange(
        median_before=median_before,
        median_after=median_after,
        change=median_after / median_before - 1 if median_before else np.nan,
        p_value=float(mannwhitneyu(before["speed"], after["speed"]).pvalue),
        tracks_before=len(before),
        tracks_after=len(after),
    )


def get_common_unit(tables: Iterable[pd.DataFrame]) -> str | None:
    """Return the unit shared by results of `track_speeds`, or None if it is unknown.

    Raise ValueError if the units are known to differ. `UNNAMED_UNIT` is compatible with any
    physical unit, but not with pixels or frames.
    """
    units = sorted({unit for table in tables if "unit" in table for unit in table["unit"].unique()})
    # The first iteration compares the units of length, and the second those of time.
    for symbols in zip(*(unit.split("/", 1) for unit in units), strict=True):
        named_symbols = set(symbols) - {UNNAMED_UNIT}
        has_uncalibrated = bool(named_symbols & {PIXEL.symbol, FRAME.symbol})
        if len(named_symbols) > 1 or (UNNAMED_UNIT in symbols and has_uncalibrated):
            raise ValueError(
                f"the speeds have different units, {units}: pass each movie's pixel_size and "
                "frame_interval to track_speeds"
            )
    return units[0] if len(units) == 1 and UNNAMED_UNIT not in units[0].split("/") else None


def _get_unit_symbol(spelling: str | None) -> str:
    return get_unit(spelling).symbol if spelling else UNNAMED_UNIT


def _extract_steps(points: pd.DataFrame) -> _Steps:
    if "track_id" not in points:
        raise ValueError("tracks.points has no column 'track_id': pass a tracker's result")
    frame = validate_integers("frame", points["frame"])
    track_id = points["track_id"].to_numpy()
    position = np.array([points[axis].to_numpy(float) for axis in get_axes(points)])
    is_filled = np.asarray(points.get("filled", False), bool)
    is_measured = ~is_filled & ~np.isnan(position).any(axis=0)
    rows = np.flatnonzero((track_id != UNUSED) & pd.notna(track_id) & is_measured)

    # One sorted key lets a single search find each point's predecessor within its track.
    frame_index = (frame - frame.min(initial=0)) // infer_frame_step(frame)
    track_index = pd.factorize(track_id, sort=True)[0]
    time_key = frame_index + track_index * (frame_index.max(initial=0) + TRACK_SEPARATION_FRAMES)
    rows = rows[np.argsort(time_key[rows])]
    duplicate_rows = rows[1:][np.diff(time_key[rows]) == 0]
    if len(duplicate_rows):
        row = duplicate_rows[0]
        raise ValueError(f"track {track_id[row]} has two points in frame {frame[row]}")

    later, earlier = _find_lagged_pairs(time_key[rows], lag=1)
    end_rows, start_rows = rows[later], rows[earlier]
    displacement = position.take(end_rows, axis=1) - position.take(start_rows, axis=1)
    return _Steps(track_id[end_rows], time_key[end_rows], displacement)


def _estimate_noise_variance(time_key: np.ndarray, velocity: np.ndarray) -> float:
    """Estimate what localization noise adds to the mean squared velocity; 0 if insignificant.

    A position error lengthens one step and shortens the next. It adds twice its variance to the
    mean squared step, and subtracts its variance from the lag-1 autocovariance, which is 0 for
    diffusion. The magnitude of the lag-2 autocovariance corrects for two effects that mask this:
    directed motion, which makes it positive, and persistent errors, which make it negative.
    """
    lag_1_products = _compute_lagged_products(time_key, velocity, lag=1)
    lag_2_products = _compute_lagged_products(time_key, velocity, lag=2)
    samples = lag_2_products * np.sign(np.nansum(lag_2_products)) - lag_1_products
    samples = samples[~np.isnan(samples)]
    if len(samples) < 2:
        return 0.0
    threshold = MIN_NOISE_Z_SCORE * samples.std(ddof=1) / np.sqrt(len(samples))
    return 2 * float(samples.mean()) if samples.mean() > threshold else 0.0


def _compute_lagged_products(time_key: np.ndarray, velocity: np.ndarray, lag: int) -> np.ndarray:
    """Return each velocity's dot product with the one `lag` frames earlier, or NaN if none."""
    later, earlier = _find_lagged_pairs(time_key, lag)
    products = np.full(len(time_key), np.nan)
    products[later] = (velocity.take(later, axis=1) * velocity.take(earlier, axis=1)).sum(axis=0)
    return products


def _find_lagged_pairs(time_key: np.ndarray, lag: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices (later, earlier) of entries of sorted `time_key` that differ by `lag`."""
    earlier = find_sorted_indices(time_key, time_key - lag)
    later = np.flatnonzero(earlier >= 0)
    return later, earlier[later]
