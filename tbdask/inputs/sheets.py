"""CSV files and Excel workbooks as tables of text."""

import csv
import io
import re
import unicodedata
import warnings
from collections.abc import Callable, Sequence
from zipfile import BadZipFile

import openpyxl
import pandas as pd

from tbdask.errors import UsageError
from tbdask.inputs.files import UNREAD_SHEETS, WORKBOOKS
from tbdask.locations import Location

Rows = list[list[str]]

_DELIMITERS = "\t;,"  # the comma is last, since it is also a decimal mark
_INVISIBLE = re.compile("[\u200b-\u200f\u2060\ufeff\x1a]")


def read_sheet(path: Location, is_key_heading: Callable[[str], bool], least_columns: int = 2) -> pd.DataFrame:
    """The cells below the header, trimmed, and indexed by the row numbers that a spreadsheet shows.

    `is_key_heading` knows headings that the table is likely to have. They tell the header from titles above it,
    and the table from a workbook's other sheets. A column without a heading is named by the empty string.
    """
    sheets = [[[tidy(cell) for cell in row] for row in sheet] for sheet in _read_cells(path)]
    headed = [(rows, top) for rows in sheets if (top := _known_header(rows, is_key_heading, least_columns)) is not None]
    headed += [(rows, top) for rows in sheets if (top := _first_wide_row(rows, least_columns)) is not None]
    if not headed:
        raise UsageError(
            f"{path} holds no table. It needs a header and a row per scan, in columns that are "
            "separated by commas, semicolons or tabs."
        )
    return _table(path, *headed[0])


def _read_cells(path: Location) -> list[Rows]:
    if path.suffix.lower() in UNREAD_SHEETS:
        raise UsageError(f"{path} is in a format that tbdask does not read. Save it as .xlsx or as CSV UTF-8.")
    try:
        return _read_workbook(path) if path.suffix.lower() in WORKBOOKS else [_read_csv(path)]
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror or error}. Give a CSV or .xlsx file.") from error


def _read_csv(path: Location) -> Rows:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise UsageError(f"{path} is not UTF-8 text. Save it as CSV UTF-8 or as .xlsx.") from error
    lines = text.splitlines()
    delimiter = max(_DELIMITERS, key=lambda mark: sum(mark in line for line in lines))
    rows: Rows = []
    try:
        rows.extend(csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True))
    except csv.Error as error:
        raise UsageError(f"{path}, row {len(rows) + 1}: {error}. Check that row's quotation marks.") from error
    return rows


def _read_workbook(path: Location) -> list[Rows]:
    try:
        with warnings.catch_warnings(action="ignore"):  # about styles and validation, which are not read
            workbook = openpyxl.load_workbook(io.BytesIO(path.read_bytes()), data_only=True)
    except (BadZipFile, KeyError, SyntaxError, ValueError) as error:
        raise UsageError(
            f"{path} is not a readable Excel workbook. Save it again as .xlsx, without a password, or as CSV UTF-8."
        ) from error
    sheets = []
    for sheet in (sheet for sheet in workbook.worksheets if sheet.sheet_state == "visible"):
        rows = [[_text(value) for value in row] for row in sheet.values]
        for merged in sheet.merged_cells.ranges:  # such as one patient's cell beside all of their scans
            for row in rows[merged.min_row : merged.max_row]:
                row[merged.min_col - 1] = rows[merged.min_row - 1][merged.min_col - 1]
        sheets.append(rows)
    return sheets


def _text(value: object) -> str:
    """Excel holds a date as its midnight."""
    return "" if value is None else str(value).removesuffix(" 00:00:00")


def tidy(cell: str) -> str:
    return " ".join(_INVISIBLE.sub("", unicodedata.normalize("NFC", cell)).split())


def _filled(row: Sequence[str]) -> int:
    return sum(map(bool, row))


def _known_header(rows: Rows, is_key_heading: Callable[[str], bool], least_columns: int) -> int | None:
    """The first row that has a key heading and is not a short title such as "Subject: TB"."""
    least = max(least_columns, max(map(_filled, rows), default=0) / 2)
    return next((n for n, row in enumerate(rows) if _filled(row) >= least and any(map(is_key_heading, row))), None)


def _first_wide_row(rows: Rows, least_columns: int) -> int | None:
    least = max(least_columns, max(map(_filled, rows), default=0) - 1)  # an index column has no heading
    return next((n for n, row in enumerate(rows) if _filled(row) >= least), None)


def _table(path: Location, rows: Rows, top: int) -> pd.DataFrame:
    header, body = rows[top], {n: row for n, row in enumerate(rows[top + 1 :], top + 2) if any(row)}
    for number, row in body.items():
        if any(row[len(header) :]):
            raise UsageError(
                f"{path}, row {number} has {len(row)} cells, but the header in row {top + 1} has {len(header)}. "
                "Name every column, and put values that hold the separator in quotation marks."
            )
    cells = [(row + [""] * len(header))[: len(header)] for row in body.values()]
    return pd.DataFrame(cells, index=list(body), columns=header, dtype=object)
