"""Conversion between numeric tables and XML elements, for the TrackMate and ISBI formats."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from xml.sax.saxutils import quoteattr

import numpy as np
import pandas as pd
from defusedxml import DefusedXmlException
from defusedxml.ElementTree import iterparse
from numpy.typing import ArrayLike

from flowgraph.tables.schema import convert_integer_columns

XML_DECLARATION = '<?xml version="1.0" encoding="UTF-8"?>\n'
# These attributes stay floats even if all their values are integers.
FLOAT_ATTRIBUTE_PATTERN = "[xyz]|POSITION_.|CONFIDENCE"
INVALID_XML_CHARACTERS = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def parse_xml(path: Path) -> ElementTree.Element:
    """Return the root element. Reject a file that declares entities."""
    try:
        # Entity declarations precede the root, so the slower defused parser can stop there.
        with path.open("rb") as file:
            next(iterparse(file, ["start"]))
    except DefusedXmlException:
        raise ValueError("it declares XML entities, which are never expanded") from None
    return ElementTree.parse(path).getroot()


def format_attributes(values: Mapping[str, Any]) -> str:
    """Return ` name="value"` for each item, escaped and without characters that XML forbids."""
    return "".join(
        f" {name}={quoteattr(INVALID_XML_CHARACTERS.sub('', str(value)))}"
        for name, value in values.items()
    )


def format_elements(tag: str, table: pd.DataFrame, index_attributes: str = "") -> np.ndarray:
    """Return a line with an empty element for each row of `table`, with an attribute per column.

    The columns must be numeric. `index_attributes` is a format string for leading attributes, in
    which {0} is the row index.
    """
    attributes = "".join(f' {name}="{{{field}}}"' for field, name in enumerate(table, start=1))
    template = f"<{tag}{index_attributes}{attributes} />\n"
    columns = [_convert_to_java_literals(values) for _, values in table.items()]
    return np.array(list(map(template.format, range(len(table)), *columns, strict=True)), object)


def group_elements(
    tag: str, elements: np.ndarray, keys: ArrayLike, attributes: str = ""
) -> Iterator[str]:
    """Yield, in key order, a parent element around the `elements` that share each key.

    `attributes` is a format string for the parent's attributes, with the group's {key} and {index}.
    """
    rows_by_key = pd.Series(elements).groupby(np.asarray(keys)).indices
    for index, (key, rows) in enumerate(sorted(rows_by_key.items())):
        children = "".join(elements[rows])
        yield f"<{tag}{attributes.format(key=key, index=index)}>\n{children}</{tag}>\n"


def parse_numeric_attributes(
    rows: Sequence[Mapping[str, Any]], required_columns: list[str]
) -> pd.DataFrame:
    """Convert the attributes of elements to a numeric table that starts with `required_columns`.

    The attribute "name", which is text, is dropped.
    """
    table = pd.DataFrame(rows, columns=None if rows else required_columns)
    other_columns = table.columns.difference([*required_columns, "name"], sort=False)
    table = table[[*required_columns, *other_columns]].astype(float)
    is_float = table.columns.str.fullmatch(FLOAT_ATTRIBUTE_PATTERN)
    return convert_integer_columns(table, table.columns[~is_float])


def drop_zero_z(points: pd.DataFrame) -> pd.DataFrame:
    """Drop the column z if it is 0 throughout, which is how both formats store 2D data."""
    return points if points["z"].any() else points.drop(columns="z")


def _convert_to_java_literals(values: pd.Series) -> list:
    """Replace non-finite numbers with the spellings that Java's `Double.parseDouble` accepts."""
    if np.isfinite(values).all():
        return values.tolist()
    infinities = {np.inf: "Infinity", -np.inf: "-Infinity"}
    return values.astype(object).fillna("NaN").replace(infinities).tolist()
