"""How large a label table or a manifest may be."""

from collections.abc import Iterable
from typing import NamedTuple

from tbdask.errors import UsageError
from tbdask.locations import Location

Rows = dict[int, list[str]]  # by the number that a spreadsheet shows

_MB = 10**6


class Limit(NamedTuple):
    most: int
    fault: str
    unit: int = 1

    def check(self, path: Location, amount: int) -> None:
        if amount > self.most * self.unit:
            raise UsageError(
                f"{path} {self.fault.format(f'{self.most:,}')}, which is the limit for a table. "
                "Check that this is the right file, and copy the rows and columns that are needed to a new one."
            )


FILE_BYTES = Limit(100, "is larger than {} MB", _MB)
UNPACKED_BYTES = Limit(2000, "unpacks to more than {} MB", _MB)
CONTENT_BYTES = Limit(250, "unpacks to more than {} MB, not counting empty cells", _MB)
ROWS = Limit(100_000, "has more than {} rows that are not empty")
COLUMNS = Limit(5000, "has values beyond column {}")
CELLS = Limit(5_000_000, "has more than {} cells")


def filled_rows(path: Location, rows: Iterable[list[str]], *, pad: bool = False) -> Rows:
    """The rows that hold anything, up to the last column that does. It stops as soon as they pass a limit.

    A row keeps its own length, unless it is to `pad` them all to one.
    """
    filled, width = {}, 0
    for number, row in enumerate(rows, 1):
        if any(row):
            if any(row[width:]):
                width = max(column for column, cell in enumerate(row, 1) if cell)
                COLUMNS.check(path, width)
            filled[number] = row[:width], len(row)
            ROWS.check(path, len(filled))
            CELLS.check(path, len(filled) * width)
    return {
        number: cells + [""] * ((width if pad else min(length, width)) - len(cells))
        for number, (cells, length) in filled.items()
    }
