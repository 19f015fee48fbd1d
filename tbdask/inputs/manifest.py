"""A manifest: a table that lists the scans, and may give their ids, patients, time points and masks."""

import functools
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import pandas as pd

from tbdask.errors import UsageError, some
from tbdask.inputs.files import fold, is_image
from tbdask.inputs.headings import PATIENT, is_heading, timepoint_heading
from tbdask.inputs.ids import is_safe
from tbdask.inputs.labels.classes import yes_or_no
from tbdask.inputs.sheets import read_sheet, tidy
from tbdask.inputs.spelling import is_missing, one_spelling
from tbdask.locations import Location, each, identity, is_url, locate

_PATH = re.compile(r"(file|image|scan|ct)?path|file(name)?")
_ROLES = {
    "path": _PATH,
    "scan": re.compile(r"scan(id|name)?"),
    "patient": PATIENT,
    "mask": re.compile(r"(lung)?mask(path|file)?"),
    "series": re.compile(r"series"),
    "choices": re.compile(r"choices"),
    "exclude": re.compile(r"excluded?"),
}


@dataclass(frozen=True)
class Entry:
    """A row. `name` is the path as the row gives it. Text that the row leaves out is empty."""

    row: int
    name: str
    path: Location
    mask: Location | None
    scan: str
    patient: str
    timepoint: str
    series: str


def read_manifest(file: Location) -> tuple[list[Entry], list[str]]:
    """The rows that are not excluded, and notes; or UsageError."""
    table = read_sheet(file, functools.partial(is_heading, _PATH), least_columns=1)
    try:
        return _interpret(table, file.absolute().parent)
    except UsageError as fault:
        raise UsageError(f"{file}: {fault}") from None


def _interpret(table: pd.DataFrame, folder: Location) -> tuple[list[Entry], list[str]]:
    headings = _headings(list(table.columns))
    cells = pd.DataFrame({role: _column(table, headings.get(role)) for role in (*_ROLES, "timepoint")})
    excluded = [row for row, cell in cells["exclude"].items() if _is_excluded(row, cell)]
    cells = cells.drop(excluded)
    _check_cells(cells)
    patients, joined = one_spelling(filter(None, cells["patient"]))
    paths = _locate_all(folder, [*cells["path"], *filter(None, cells["mask"])])
    entries = [
        Entry(
            row=row.Index,
            name=_posix(row.path),
            path=paths[row.path],
            mask=paths.get(row.mask),
            scan=row.scan,
            patient=patients.get(row.patient, ""),
            timepoint=row.timepoint,
            series=row.series,
        )
        for row in cells.itertuples()
    ]
    _check_entries(entries)
    unused = [heading for heading in table.columns if heading and heading not in headings.values()]
    return entries, list(_notes(entries, unused, excluded, joined))


def _headings(headings: list[str]) -> dict[str, str]:
    """By role."""
    found = {role: [name for name in headings if is_heading(pattern, name)] for role, pattern in _ROLES.items()}
    timepoint = timepoint_heading(headings)
    found["timepoint"] = [name for name in headings if name == timepoint]
    if not found["path"]:
        raise UsageError(
            f"a manifest needs a column 'path', but its header is: {', '.join(filter(None, headings))}. "
            "If this is a label table, give it with --labels, and the folder of scans as SCANS."
        )
    for role, names in found.items():
        if len(names) > 1:
            raise UsageError(f"the columns {some(names)} all stand for '{role}'. Rename or remove all but one.")
    return {role: names[0] for role, names in found.items() if names}


def _column(table: pd.DataFrame, heading: str | None) -> pd.Series:
    cells = table[heading] if heading else pd.Series("", table.index, dtype=object)
    return cells.map(lambda cell: "" if is_missing(cell) else cell)


def _is_excluded(row: int, cell: str) -> bool:
    if (answer := cell.casefold() == "x" or (bool(cell) and yes_or_no(cell))) is None:
        raise UsageError(f"row {row} has '{cell}' under 'exclude'. Write yes or no there, or nothing.")
    return answer


def _check_cells(cells: pd.DataFrame) -> None:
    if cells.empty:
        raise UsageError("no row below the header lists a scan that is not excluded. Add a row per scan.")
    for row in cells.itertuples():
        if not row.path:
            raise UsageError(f"row {row.Index} has no path. Fill it in, or remove the row.")
        if row.series and is_image(row.path):
            raise UsageError(f"row {row.Index} names the series '{row.series}', but only DICOM has series. Clear it.")
        if row.scan and not is_safe(row.scan):
            raise UsageError(
                f"row {row.Index} has the id '{row.scan}', which cannot name a file. "
                "An id has no slash or backslash, no dot in front, and at most 200 bytes."
            )


def _check_entries(entries: list[Entry]) -> None:
    if not any(entry.path.exists() for entry in entries):
        raise UsageError(
            f"none of its files exists, such as {entries[0].path} in row {entries[0].row}. "
            "Paths start from the manifest's own folder, unless they are absolute."
        )
    if rows := _alike(entries, lambda entry: identity(entry.path) if is_image(entry.name) else ""):
        raise UsageError(f"rows {_numbers(rows)} list the same file, {rows[0].name}. Keep one, or exclude the others.")
    if rows := _alike(entries, lambda entry: fold(entry.scan)):
        raise UsageError(
            f"rows {_numbers(rows)} give the same id, '{rows[0].scan}'. Ids must differ in more than letter case. "
            "Scans of one person share a 'patient'."
        )


def _alike(entries: list[Entry], key: Callable[[Entry], str]) -> list[Entry]:
    """The first rows that share a key which is not empty."""
    groups = defaultdict(list)
    for entry in entries:
        groups[key(entry)].append(entry)
    return next((rows for shared, rows in groups.items() if shared and len(rows) > 1), [])


def _numbers(entries: list[Entry]) -> str:
    return some(entry.row for entry in entries)


def _posix(cell: str) -> str:
    return cell if is_url(cell) else posixpath.normpath(cell.replace("\\", "/"))


def _locate_all(folder: Location, cells: list[str]) -> dict[str, Location]:
    listing = functools.cache(_by_tidy_name)

    def look_up(path: Location) -> Location:
        """Cells are tidied, so a name with two spaces or with separate accents has to be looked up."""
        if path == path.parent or path.exists():
            return path
        parent = look_up(path.parent)
        return parent / listing(parent).get(path.name, path.name)

    written = [locate(_posix(cell), folder) for cell in cells]
    return dict(zip(cells, each(look_up, written, at=written[0]), strict=True))


def _by_tidy_name(folder: Location) -> dict[str, str]:
    return {tidy(path.name): path.name for path in folder.iterdir()} if folder.is_dir() else {}


def _notes(entries: list[Entry], unused: list[str], excluded: list[int], joined: list[str]) -> Iterator[str]:
    if unused:
        yield f"These columns of the manifest are not used: {some(unused)}."
    if excluded:
        yield f"These rows of the manifest are excluded: {some(excluded)}."
    if joined:
        yield f"These spellings in the manifest count as one patient: {some(joined)}."
    if 0 < len(nameless := [entry for entry in entries if not entry.patient]) < len(entries):
        yield f"These rows of the manifest name no patient: {_numbers(nameless)}."
    visits = Counter(entry.patient for entry in entries if entry.patient)
    if timeless := [entry for entry in entries if visits[entry.patient] > 1 and not entry.timepoint]:
        yield f"These rows of the manifest have no time point, so no change is shown for them: {_numbers(timeless)}."
