"""CSV files and Excel workbooks as tables of text."""

import csv
import io
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence

import pandas as pd

from tbdask.errors import UsageError
from tbdask.inputs.files import UNREAD_SHEETS, WORKBOOKS
from tbdask.inputs.sheet_limits import FILE_BYTES, Rows, filled_rows
from tbdask.inputs.workbooks import read_workbook
from tbdask.locations import Location, size

_DELIMITERS = "\t;,"  # the comma is last, since it is also a decimal mark
_SAMPLED_LINES = 10_000
# Terminal colours, control characters such as the NUL of fixed-width exports, soft hyphens and zero-width marks.
_INVISIBLE = re.compile(r"\x1b\[[\d;]*m|[\x00-\x08\x0e-\x1b\x7f\xad\u200b-\u200f\u202a-\u202e\u2060\ufeff]")


def read_sheet(path: Location, is_key_heading: Callable[[str], bool], least_columns: int = 2) -> pd.DataFrame:
    """The cells below the header, trimmed, and indexed by the row numbers that a spreadsheet shows.

    `is_key_heading` knows headings that the table is likely to have. They tell the header from titles above it,
    and the table from a workbook's other sheets. A column without a heading is named by the empty string.
    """
    fallback = None
    for sheet in _read_cells(path):
        rows = {number: cells for number, row in sheet.items() if any(cells := [tidy(cell) for cell in row])}
        if top := _known_header(rows, is_key_heading, least_columns):
            return _table(path, rows, top)
        if not fallback and (top := _first_wide_row(rows, least_columns)):
            fallback = rows, top
    if not fallback:
        raise UsageError(
            f"{path} holds no table. It needs a header and a row per scan, in columns that are "
            "separated by commas, semicolons or tabs."
        )
    return _table(path, *fallback)


def _read_cells(path: Location) -> Iterable[Rows]:
    if path.suffix.lower() in UNREAD_SHEETS:
        raise UsageError(f"{path} is in a format that tbdask does not read. Save it as .xlsx or as CSV UTF-8.")
    try:
        FILE_BYTES.check(path, size(path) or 0)
        content = path.read_bytes()
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror or error}. Give a CSV or .xlsx file.") from error
    if path.suffix.lower() in WORKBOOKS:
        return read_workbook(path, content)
    return [filled_rows(path, _read_csv(path, content))]


def _read_csv(path: Location, content: bytes) -> Iterator[list[str]]:
    try:
        lines = io.TextIOWrapper(io.BytesIO(content), encoding="utf-8-sig").readlines()
    except UnicodeDecodeError as error:
        raise UsageError(f"{path} is not UTF-8 text. Save it as CSV UTF-8 or as .xlsx.") from error
    delimiter = max(_DELIMITERS, key=lambda mark: sum(mark in line for line in lines[:_SAMPLED_LINES]))
    done = 0
    try:
        for row in csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True):
            yield row
            done += 1
    except csv.Error as error:
        raise UsageError(f"{path}, row {done + 1}: {error}. Check that row's quotation marks.") from error


def tidy(cell: str) -> str:
    return " ".join(_INVISIBLE.sub("", unicodedata.normalize("NFC", cell)).split())


def _filled(row: Sequence[str]) -> int:
    return sum(map(bool, row))


def _known_header(rows: Rows, is_key_heading: Callable[[str], bool], least_columns: int) -> int | None:
    """The first row that has a key heading and is not a short title such as "Subject: TB"."""
    least = max(least_columns, max(map(_filled, rows.values()), default=0) / 2)
    return next((n for n, row in rows.items() if _filled(row) >= least and any(map(is_key_heading, row))), None)


def _first_wide_row(rows: Rows, least_columns: int) -> int | None:
    least = max(least_columns, max(map(_filled, rows.values()), default=0) - 1)  # an index column has no heading
    return next((n for n, row in rows.items() if _filled(row) >= least), None)


def _table(path: Location, rows: Rows, top: int) -> pd.DataFrame:
    header, body = rows[top], {number: row for number, row in rows.items() if number > top}
    for number, row in body.items():
        if any(row[len(header) :]):
            raise UsageError(
                f"{path}, row {number} has {len(row)} cells, but the header in row {top} has {len(header)}. "
                "Name every column, and put values that hold the separator in quotation marks."
            )
    cells = [(row + [""] * len(header))[: len(header)] for row in body.values()]
    return pd.DataFrame(cells, index=list(body), columns=header, dtype=object)
