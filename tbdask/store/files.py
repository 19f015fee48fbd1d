"""JSON and CSV files, which are either whole or not there."""

import csv
import io
from collections.abc import Iterable, Sequence

from pydantic import BaseModel, ValidationError

from tbdask.locations import Location, put

Files = Iterable[tuple[str, bytes]]  # names and contents, made as they are asked for

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def write_json(path: Location, content: BaseModel) -> None:
    put(path, content.model_dump_json(indent=1).encode())


def read_json[Stored: BaseModel](path: Location, kind: type[Stored]) -> Stored | None:
    """None if the file is absent, or damaged as a power cut can leave it."""
    try:
        return kind.model_validate_json(path.read_bytes())
    except FileNotFoundError, ValidationError:
        return None


def write_csv(path: Location, header: Sequence[str], rows: Iterable[Sequence[object]], encoding: str = "utf-8") -> None:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(
        (f"'{cell}" if is_formula(cell) else cell for cell in row) for row in (header, *rows)
    )
    put(path, text.getvalue().encode(encoding))


def is_formula(cell: object) -> bool:
    return isinstance(cell, str) and cell.startswith(_FORMULA_STARTS)
