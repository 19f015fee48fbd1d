"""The cells of an Excel workbook, in a time that depends on its values and not on how far its formatting runs."""

import io
import re
import warnings
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import IO
from zipfile import BadZipFile, ZipFile

import openpyxl
from openpyxl.utils import range_boundaries

from tbdask.errors import UsageError
from tbdask.inputs.sheet_limits import CONTENT_BYTES, UNPACKED_BYTES, Rows, filled_rows
from tbdask.locations import Location

_BLOCK_BYTES = 1 << 17
_BLANK_CELL = re.compile(rb'<c r="[^>]*/>')
_MERGED = re.compile(rb'mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"')
_DAMAGE = BadZipFile, EOFError, LookupError, OSError, RuntimeError, SyntaxError, TypeError, ValueError, zlib.error


def read_workbook(path: Location, content: bytes) -> Iterator[Rows]:
    """The visible sheets, each read when it is asked for."""
    with _reading(path):
        workbook = openpyxl.load_workbook(_without_blanks(path, content), read_only=True, data_only=True)
    for sheet in workbook.worksheets:
        if sheet.sheet_state == "visible":
            with _reading(path):
                sheet.reset_dimensions()  # they count formatting, and some programs write them wrongly
                rows = filled_rows(path, ([_text(value) for value in row] for row in sheet.values), pad=True)
                with sheet._get_source() as source:  # a read-only sheet does not tell its merged cells
                    _fill_merged(rows, _MERGED.findall(source.read()))
            yield rows


@contextmanager
def _reading(path: Location) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):  # about styles and validation, which are not read
            yield
    except _DAMAGE as error:
        raise UsageError(
            f"{path} is not a readable Excel workbook. Save it again as .xlsx, without a password, or as CSV UTF-8."
        ) from error


def _without_blanks(path: Location, content: bytes) -> io.BytesIO:
    """A copy without the cells that are only formatted. openpyxl would take a minute over a million such rows."""
    copy = io.BytesIO()
    with ZipFile(io.BytesIO(content)) as source, ZipFile(copy, "w") as target:
        UNPACKED_BYTES.check(path, sum(part.file_size for part in source.infolist()))
        for name in dict.fromkeys(source.namelist()):
            with source.open(name) as part, target.open(name, "w") as slimmed:
                for piece in _filled_pieces(part):
                    slimmed.write(piece)
                    CONTENT_BYTES.check(path, copy.tell())
    return copy


def _filled_pieces(part: IO[bytes]) -> Iterator[bytes]:
    """Blocks end where a row starts. Rows and cells that state their place can go without moving the others."""
    rest = b""
    while block := part.read(_BLOCK_BYTES):
        block = rest + block
        cut = start if (start := block.rfind(b"<row ")) > 0 else len(block)
        piece, rest = block[:cut], block[cut:]
        whole_rows = rest and piece.startswith(b'<row r="')
        if not whole_rows or b"<v" in piece or b"<is" in piece:
            yield _BLANK_CELL.sub(b"", piece)
    yield rest


def _fill_merged(rows: Rows, ranges: Iterable[bytes]) -> None:
    """Such as one patient's cell beside all of their scans."""
    last = max(rows, default=0)
    for cells in ranges:
        column, top, _, bottom = range_boundaries(cells.decode())
        if top in rows and column <= len(rows[top]):
            for number in range(top + 1, min(bottom, last) + 1):
                if number in rows:
                    rows[number][column - 1] = rows[top][column - 1]


def _text(value: object) -> str:
    """Excel holds a date as its midnight, and a carriage return as `_x000D_`."""
    return "" if value is None else str(value).removesuffix(" 00:00:00").replace("_x000D_", " ")
