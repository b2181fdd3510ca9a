"""`Detections`: the output of every detector, and the input of every association model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from flowgraph._utils.validation import raise_if_invalid, validate_integers, validate_numbers
from flowgraph.tables.hypotheses import Hypotheses
from flowgraph.tables.schema import check_point_columns, get_axes, infer_frame_step

MIN_INTERVALS_TO_CHECK = 5  # fewer intervals between frames do not show a numbering scheme


class AppearanceFeatures(NamedTuple):
    """What masks and images show of each of N detections."""

    scalars: np.ndarray  # (N, 2 or 3): log size, elongation and, with images, log brightness
    orientation: np.ndarray  # (N, any): the traceless part of the normalised pixel covariance
    overlap: csr_array  # (N, N): the pixels shared with each detection of the next frame
    radius: np.ndarray  # (N,) in the unit of `Detections.position`

    def select(self, rows: np.ndarray) -> AppearanceFeatures:
        """Return the features of the detections `rows`, renumbered from 0."""
        overlap = self.overlap[rows][:, rows]
        return AppearanceFeatures(
            self.scalars[rows], self.orientation[rows], overlap, self.radius[rows]
        )


@dataclass(frozen=True, eq=False)
class Detections:
    """N candidate objects. Detection i becomes node i of the graph.

    Attributes
    ----------
    table
        Columns frame, (z), y, x and any others, in the input's units.
    time : (N,) int
        The time of each detection, in frame steps.
    position : (N, D) float
        Coordinates in one unit along all axes.
    features
        None without masks.
    event_log_odds
        The detector's own (N,) log-odds for an event of the motion model, by the event's name.
    length_scale
        The typical distance between neighbours, if the detector knows it better than the
        positions show it, as when most detections are false positives.
    hypotheses
        The origin of each detection, and the conflicts between detections. None for points.
    coverage : (N, inputs) sparse
        With `hypotheses`: the fraction of each input mask that each detection stands for. Only
        the masks of one conflict-free segmentation have nonzero columns.
    """

    table: pd.DataFrame
    time: np.ndarray
    position: np.ndarray
    features: AppearanceFeatures | None = None
    event_log_odds: Mapping[str, np.ndarray] = field(default_factory=dict)
    length_scale: float | None = None
    hypotheses: Hypotheses | None = None
    coverage: csr_array | None = None

    def select(self, rows: np.ndarray) -> Detections:
        """Return the detections at the ascending `rows`, without hypotheses."""
        if len(rows) == len(self.time):
            return self
        return Detections(
            self.table.iloc[rows],
            self.time[rows],
            self.position[rows],
            features=self.features and self.features.select(rows),
            event_log_odds={event: values[rows] for event, values in self.event_log_odds.items()},
            length_scale=self.length_scale,
        )

    @classmethod
    def from_image_table(
        cls, table: pd.DataFrame, length_scale: float, event_log_odds: Mapping[str, np.ndarray]
    ) -> Detections:
        """Wrap the table of an image detector, whose frames are indices into the movie."""
        return cls(
            table,
            time=table["frame"].to_numpy(),
            position=table[get_axes(table)].to_numpy(),
            event_log_odds=event_log_odds,
            length_scale=length_scale,
        )


def validate_detections(table: pd.DataFrame, spacing: Sequence[float] | None = None) -> Detections:
    """Check a user's table. Time and position start at 0, and constant axes are dropped."""
    check_point_columns(table, "table")
    if "Z" in table and "z" not in table:
        raise ValueError("column 'Z' would be ignored: rename it to 'z' to track in 3D, or drop it")
    axes = get_axes(table)
    frame = validate_integers("frame", _get_finite_column(table, "frame")).astype(np.int64)
    coordinates = {axis: _get_finite_column(table, axis) for axis in axes}
    position = np.column_stack(list(coordinates.values())) * validate_spacing(spacing, axes)
    table = table.reset_index(drop=True).assign(frame=frame, **coordinates)
    if not len(table):
        return Detections(table, frame, position)
    position = remove_constant_axes(position, position)
    time = (frame - frame.min()) // infer_frame_step(frame)
    return Detections(table, time, position)


def remove_constant_axes(position: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Shift `position` to the corner of `reference`, and keep the axes along which that varies."""
    minimum, maximum = np.transpose([(axis.min(), axis.max()) for axis in reference.T])
    is_varying = maximum > minimum
    is_varying[-1] |= not is_varying.any()
    return (position - minimum).compress(is_varying, axis=1)


def validate_spacing(spacing: Sequence[float] | None, axes: list[str]) -> np.ndarray:
    """Return the positive size of one unit along each of `axes`; 1 if `spacing` is None."""
    if spacing is None:
        return np.ones(len(axes))
    sizes = validate_numbers("spacing", spacing).astype(float)
    if sizes.shape != (len(axes),):
        raise ValueError(f"spacing must give one size for each of {', '.join(axes)}, not {spacing}")
    is_invalid = ~(np.isfinite(sizes) & (sizes > 0))
    raise_if_invalid("spacing", sizes, is_invalid, "it must be a positive number")
    return sizes


def check_frame_numbers(time: np.ndarray, max_gap: int) -> None:
    """Reject a numbering that would give no links, such as timestamps in milliseconds."""
    gap_lengths = np.diff(np.sort(pd.unique(time))) - 1
    if len(gap_lengths) >= MIN_INTERVALS_TO_CHECK and np.median(gap_lengths) > max_gap:
        raise ValueError(
            f"most frames are {np.median(gap_lengths) + 1:g} steps apart, too far for "
            f"max_gap={max_gap}: number the frames 0, 1, 2 and so on, or raise max_gap"
        )


def _get_finite_column(table: pd.DataFrame, name: str) -> np.ndarray:
    column = table[name]
    if column.dtype.kind in "bcmM":
        raise ValueError(f"column {name!r} must hold real numbers, not {column.dtype}")
    values = validate_numbers(name, pd.to_numeric(column, errors="coerce").to_numpy())
    if (is_invalid := ~np.isfinite(values)).any():
        row = int(np.argmax(is_invalid))
        raise ValueError(
            f"column {name!r} holds {column.tolist()[row]!r} in row {row}: "
            "it must be a finite number"
        )
    return values
