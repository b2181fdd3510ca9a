"""Parse a CSV file whose encoding, separator, header line and decimal mark are not specified."""

import csv
import re
import warnings
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import charset_normalizer
import numpy as np
import pandas as pd

from flowgraph._utils.messages import Argument, Message
from flowgraph.io.points.column_names import find_role_columns
from flowgraph.tables.schema import get_text_columns

ENCODINGS = ["utf_8", "utf_16", "cp1252"]
WORKBOOK_SIGNATURES = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"  # .xlsx (ZIP) and .xls
GZIP_SIGNATURE = b"\x1f\x8b"
SEPARATORS = ",;\t| "  # in order of preference
HEADER_PREFIX_CHARACTERS = "#\ufeff"  # a comment marker or a byte-order mark
MAX_TITLE_LINES = 100  # the header must be among this many first lines
LOOKAHEAD_LINES = 8  # searched below a candidate header for its first non-blank row
SAMPLE_LINES = 2000  # the number format is inferred from this many first lines
TRACKMATE_SUBHEADER_ROWS = 3  # long names, short names and units
MISSING_VALUE_MARKERS = "NA", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null", "None", "-nan"
ZERO_PADDED = re.compile(r"0\d+$")  # an identifier such as 007, which must stay a string
QUOTE_OR_ZERO_PADDING = re.compile(r'"|[,\n] *0\d|^0\d')
# A number with optional thousands separators, by decimal mark. "0,250" has a decimal comma.
NUMBER_PATTERNS = {
    ".": re.compile(r"[-+]?(\d{1,3}(,\d{3})+|\d*)(\.\d*)?([eE][-+]?\d+)?(?<!^0,\d{3})"),
    ",": re.compile(r"[-+]?(\d{1,3}(\.\d{3})+|\d*)(,\d*)?([eE][-+]?\d+)?"),
}


class Header(NamedTuple):
    """The header line of a CSV file."""

    separator: str
    line_index: int
    names: list[str]
    role_columns: dict[str, int]  # the column index of each of frame, (z), y and x


class ParsedCsv(NamedTuple):
    """The content of a CSV file."""

    table: pd.DataFrame  # indexed by line number from 1; columns are labelled 0, 1, ...
    header: Header
    subheader_rows: list[list[str]]  # the rows without numbers directly below the header


class NumberFormat(NamedTuple):
    """The arguments `decimal` and `thousands` of `pandas.read_csv`."""

    decimal: str = "."
    thousands: str | None = None


def parse_csv(path: Path, user_columns: dict[str, str], decimal: str | None) -> ParsedCsv:
    """Parse a table of points. `user_columns` and `decimal` are as for `read_points`."""
    _reject_binary_formats(path)
    encoding = _detect_encoding(path)
    with path.open(encoding=encoding) as file:
        lines = list(islice(file, SAMPLE_LINES))
    header = _find_header(lines, user_columns)
    role_indices = header.role_columns.values()

    sample_rows = _split_sample(lines[header.line_index + 1 :], header.separator, decimal)
    role_cells = [
        [row[index].strip() for index in role_indices if index < len(row)] for row in sample_rows
    ]
    subheader_count = _count_subheader_rows(role_cells)
    numeric_cells = [cell for row in role_cells[subheader_count:] for cell in row]
    number_format = _infer_number_format(numeric_cells, header.separator, decimal)
    zero_padded_columns = {
        index for row in sample_rows for index, cell in enumerate(row) if ZERO_PADDED.match(cell)
    }
    skipped_line_count = header.line_index + 1 + subheader_count

    with warnings.catch_warnings():
        # pandas only warns when it drops the cells of a row that is longer than the header.
        warnings.simplefilter("error", pd.errors.ParserWarning)
        warnings.simplefilter("ignore", pd.errors.DtypeWarning)
        table = pd.read_csv(
            path,
            encoding=encoding,
            compression=None,
            sep=r"\s+" if header.separator == " " else header.separator,
            header=None,
            names=list(range(len(header.names))),
            skiprows=skipped_line_count,
            index_col=False,
            skip_blank_lines=False,  # so that the index gives the line number
            skipinitialspace=True,
            dtype=dict.fromkeys(zero_padded_columns.difference(role_indices), str),
            keep_default_na=False,  # "NA" and "None" are valid values of a text column
            na_values=["", "NaN", "nan"],
            decimal=number_format.decimal,
            thousands=number_format.thousands,
        )
    if "point_id" not in header.names:  # flowgraph itself writes missing values as empty cells
        for index in set(get_text_columns(table)).difference(zero_padded_columns, role_indices):
            table[index] = _parse_missing_markers(table[index], number_format.decimal)
    table.index += skipped_line_count + 1
    return ParsedCsv(table, header, sample_rows[:subheader_count])


def _reject_binary_formats(path: Path) -> None:
    """Raise an error that says how to convert a workbook or a compressed file."""
    with path.open("rb") as file:
        signature = file.read(4)
    if signature.startswith(WORKBOOK_SIGNATURES):
        raise ValueError("it is a workbook or an archive: save the sheet as CSV")
    if signature.startswith(GZIP_SIGNATURE):
        raise ValueError("it is compressed with gzip: decompress it first")


def _detect_encoding(path: Path) -> str:
    # The default threshold rejects tables, whose text does not resemble natural language.
    match = charset_normalizer.from_path(path, cp_isolation=ENCODINGS, threshold=np.inf).best()
    if match is None:
        raise ValueError("it is not text in UTF-8, UTF-16 or Windows-1252")
    return match.encoding


def _split_lines(lines: list[str], separator: str) -> list[list[str]]:
    if separator == " ":
        lines = [line.strip() for line in lines]
    return list(csv.reader(lines, delimiter=separator, skipinitialspace=True))


def _split_sample(lines: list[str], separator: str, decimal: str | None) -> list[list[str]]:
    """Split as many of the `lines` below the header as are needed to infer the cell formats."""
    if separator == "," and not decimal and not QUOTE_OR_ZERO_PADDING.search("".join(lines)):
        # No cell contains a comma or is zero-padded, so only the subheader remains to be found.
        lines = lines[:TRACKMATE_SUBHEADER_ROWS]
    return _split_lines(lines, separator)


def _count_subheader_rows(role_cells: list[list[str]]) -> int:
    """Count the leading rows that have no digit in the frame and coordinate columns."""
    candidate_rows = role_cells[:TRACKMATE_SUBHEADER_ROWS]
    for index, row in enumerate(candidate_rows):
        if re.search(r"\d", "".join(row)):
            return index
    return len(candidate_rows)


def _find_header(lines: list[str], user_columns: dict[str, str]) -> Header:
    """Return the first line, with its separator, that names all required columns."""
    required_roles = {"frame", "y", "x", *user_columns}
    closest = Header(",", 0, [], {})  # the best incomplete candidate, for the error message
    for line_index, line in enumerate(lines[:MAX_TITLE_LINES]):
        text = line.lstrip(HEADER_PREFIX_CHARACTERS)
        following_lines = lines[line_index + 1 : line_index + 1 + LOOKAHEAD_LINES]
        for separator in SEPARATORS:
            names = _split_lines([text], separator)[0] if text else []
            role_columns = find_role_columns(names, user_columns)
            header = Header(separator, line_index, [name.strip() for name in names], role_columns)
            # A title may name the columns too, but its separator does not split the data rows.
            rows = [row for row in _split_lines(following_lines, separator) if any(row)]
            matches_data = not rows or len(rows[0]) > max(role_columns.values(), default=0)
            if required_roles <= set(role_columns) and matches_data:
                return header
            closest = max(closest, header, key=lambda h: (len(h.role_columns), len(h.names)))
    missing_roles = sorted(required_roles - set(closest.role_columns)) or ["x"]
    missing_names = ", ".join(user_columns.get(role, role) for role in missing_roles)
    raise ValueError(
        Message(
            t"found no column for {missing_names} among {closest.names[:20]}: specify it with "
            t"{Argument('columns', {missing_roles[0]: ...})}"
        )
    )


def _infer_number_format(cells: list[str], separator: str, decimal: str | None) -> NumberFormat:
    decimal = decimal or _infer_decimal_mark(cells, separator)
    if decimal is None:
        return NumberFormat()
    thousands = "," if decimal == "." else "."
    has_thousands = any(thousands in cell for cell in cells)
    if has_thousands and all(map(NUMBER_PATTERNS[decimal].fullmatch, cells)):
        return NumberFormat(decimal, thousands)
    return NumberFormat(decimal)


def _infer_decimal_mark(cells: list[str], separator: str) -> str | None:
    """Return the mark that fits all numbers, or None if none does or no number has a comma."""
    if not any("," in cell for cell in cells):
        return None
    patterns = NUMBER_PATTERNS.values()
    numbers = [cell for cell in cells if any(pattern.fullmatch(cell) for pattern in patterns)]
    number_with_comma = next((number for number in numbers if "," in number), None)
    if number_with_comma is None:
        return None
    marks = [
        mark for mark, pattern in NUMBER_PATTERNS.items() if all(map(pattern.fullmatch, numbers))
    ]
    if len(marks) < 2:
        return marks[0] if marks else None
    if separator == ";":  # spreadsheets use semicolons in locales that have a decimal comma
        return ","
    raise ValueError(
        Message(
            t"{number_with_comma!r} may have a decimal comma or a thousands separator: specify "
            t"{Argument('decimal', ',')} or {Argument('decimal', '.')}"
        )
    )


def _parse_missing_markers(column: pd.Series, decimal: str) -> pd.Series:
    """Convert a text `column` to numbers if it holds only numbers and markers such as "NA"."""
    is_missing = column.isin(MISSING_VALUE_MARKERS)
    if not is_missing.any():
        return column
    strings = column.mask(is_missing).astype(object).replace(re.escape(decimal), ".", regex=True)
    numbers = pd.to_numeric(strings, errors="coerce")
    return numbers if 0 < numbers.count() == strings.count() else column
