"""The table of units, and the physical size of a pixel and of a frame interval."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np


class Unit(NamedTuple):
    """A unit of length or time, with the spellings that files use for it."""

    symbol: str  # shown in results, such as "µm/s"
    name: str  # as OME-Zarr and GEFF spell it
    micrometers: float | None = None  # the size of a physical unit of length
    aliases: tuple[str, ...] = ()


PIXEL = Unit("pixel", "pixel", aliases=("pixels",))
FRAME = Unit("frame", "frame", aliases=("frames",))
SECOND = Unit("s", "second", aliases=("sec",))
# The symbol has the micro sign, U+00B5, which looks the same as the Greek letter.
MICROMETER = Unit(
    "µm", "micrometer", 1.0, ("um", "\N{GREEK SMALL LETTER MU}m", "micron", "microns")
)
UNITS = (
    PIXEL,
    Unit("nm", "nanometer", 1e-3),
    MICROMETER,
    Unit("mm", "millimeter", 1e3),
    Unit("m", "meter", 1e6),
    FRAME,
    Unit("ms", "millisecond"),
    SECOND,
    Unit("min", "minute"),
    Unit("h", "hour"),
)
_UNIT_BY_SPELLING = {
    spelling: unit for unit in UNITS for spelling in (unit.symbol, unit.name, *unit.aliases)
}


def get_unit(spelling: str) -> Unit:
    """Look up `spelling` in `UNITS`. An unlisted unit keeps its spelling and has no size."""
    return _UNIT_BY_SPELLING.get(spelling, Unit(spelling, spelling))


def convert_length(length: float, source_unit: str | None, target_unit: str | None) -> float:
    """Convert `length` to `target_unit`. Return it unchanged unless both units have a size."""
    source_size = get_unit(source_unit or "").micrometers
    target_size = get_unit(target_unit or "").micrometers
    if source_size is None or target_size is None:
        return length
    return length * source_size / target_size


class Calibration(NamedTuple):
    """The physical scale of a movie or table. A field is None if it is unknown.

    Attributes
    ----------
    spacing : tuple of float or None
        The size of one pixel, or coordinate unit, along (z), y and x, in `space_unit`.
    frame_interval : float or None
        The time between frames whose numbers differ by 1, in `time_unit`.
    space_unit, time_unit : str or None
        The units, as the source file spells them.
    """

    spacing: tuple[float, ...] | None = None
    frame_interval: float | None = None
    space_unit: str | None = None
    time_unit: str | None = None

    @classmethod
    def from_metadata(
        cls,
        spacing: Iterable[float | str | None] | None,
        frame_interval: float | str | None,
        space_unit: str | None,
        time_unit: str | None,
    ) -> Calibration:
        """Build a calibration from a file's metadata.

        A value that is missing, non-positive or non-finite is unknown, and so is its unit. If only
        some axes have a size, the others take that of x, or 1 if x has none.
        """
        sizes = [] if spacing is None else [_parse_positive(size) for size in spacing]
        filled_sizes = tuple(size or sizes[-1] or 1.0 for size in sizes) if any(sizes) else None
        interval = _parse_positive(frame_interval)
        return cls(
            spacing=filled_sizes,
            frame_interval=interval,
            space_unit=space_unit if filled_sizes and space_unit else None,
            time_unit=time_unit if interval and time_unit else None,
        )

    def get_spacing(self, ndim: int) -> np.ndarray:
        """Return the spacing along the last `ndim` axes, with 1 where it is unknown."""
        return np.array((1.0,) * ndim + (self.spacing or ()))[-ndim:]


def _parse_positive(value: float | str | None) -> float | None:
    return float(value) if value and 0 < float(value) < np.inf else None
