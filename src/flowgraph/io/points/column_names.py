"""Identify the columns of a table that hold the frame and the coordinates.

The *role* of such a column is its standard name: "frame", "z", "y" or "x".
"""

import re
from collections.abc import Collection, Mapping, Sequence

from flowgraph._utils.messages import Argument, Message

ROLES = "frame", "z", "y", "x"
# The normalized column names of trackpy, TrackMate, btrack, CellProfiler, ImageJ and napari, in
# order of preference.
FRAME_ALIASES = (
    "frame",
    "frame_number",
    "frame_id",
    "t",
    "timepoint",
    "time_point",
    "metadata_frame",
    "metadata_timepoint",
    "metadata_t",
    "metadata_time",
    "time",
    "imagenumber",
    "slice",
)
AXIS_ALIAS_TEMPLATES = (
    "{axis}",
    "position_{axis}",
    "location_center_{axis}",
    "areashape_center_{axis}",
    "centroid_{axis}",
    "pos_{axis}",
    "{axis}m",
)
UNIT_SUFFIX = re.compile(r"\s*[(\[].*[)\]]$")  # as in "X (px)" or "X [px]"


def find_role_columns(
    header: Sequence[str], user_columns: Mapping[str, str], constant_columns: Collection[int] = ()
) -> dict[str, int]:
    """Return the column index of each role that is present in `header`.

    `user_columns` maps roles to column names, and takes precedence over the aliases. A column whose
    index is in `constant_columns` does not match an alias of "frame".
    """
    names = [name.strip() for name in header]
    normalized_names = [_normalize_name(name) for name in names]
    role_columns = {}
    for role, aliases in _list_aliases(normalized_names).items():
        if role in user_columns:
            user_name = user_columns[role].strip()
            matches = [index for index, name in enumerate(names) if name == user_name]
        else:
            excluded = constant_columns if role == "frame" else ()
            candidates = {
                index: name
                for index, name in enumerate(normalized_names)
                if names[index] not in user_columns.values() and index not in excluded
            }
            best_alias = next((alias for alias in aliases if alias in candidates.values()), None)
            matches = [index for index, name in candidates.items() if name == best_alias]
            exact_matches = [index for index in matches if names[index] == role]
            matches = exact_matches or matches
        if len({names[index] for index in matches}) > 1:
            raise ValueError(
                Message(
                    t"the columns {[header[index] for index in matches]} could each be {role}: "
                    t"rename one, or select one with {Argument('columns', {role: ...})}"
                )
            )
        if matches:
            role_columns[role] = matches[0]
    return role_columns


def _normalize_name(name: str) -> str:
    """Remove the unit, case and punctuation: "Position X (px)" becomes "position_x"."""
    return re.sub(r"[\s.-]+", "_", UNIT_SUFFIX.sub("", name)).casefold()


def _list_aliases(normalized_names: list[str]) -> dict[str, list[str]]:
    """Return the names that each role may have in a table with this header, best first."""
    if {"point_id", "previous_id"} <= set(normalized_names):
        # flowgraph wrote this table, so a column such as "time" is user data.
        return {role: [role] for role in ROLES}
    aliases = {"frame": list(FRAME_ALIASES)}
    for axis in "zyx":
        aliases[axis] = [template.format(axis=axis) for template in AXIS_ALIAS_TEMPLATES]
    # scikit-image numbers the axes, so "centroid-0" is z in 3D and y in 2D.
    numbered_axes = "zyx" if "centroid_2" in normalized_names else "yx"
    for number, axis in enumerate(numbered_axes):
        aliases[axis].append(f"centroid_{number}")
    return aliases
