"""A manifest for the user to edit. A run on it as it is does what a run on the folder would."""

from pathlib import Path

from tbdask.errors import UsageError
from tbdask.inputs.members import Cohort
from tbdask.locations import Location
from tbdask.store.files import is_formula, write_csv
from tbdask.store.records import Roster

_COLUMNS = "path", "scan", "patient", "timepoint", "series", "mask", "exclude", "choices"


def check_draft_path(manifest: Location) -> None:
    if manifest.exists():
        raise UsageError(f"{manifest} exists, and may hold your edits. Give --manifest another file.")
    if manifest.suffix.lower() != ".csv":
        raise UsageError(f"--manifest {manifest} would be a CSV file. Give it a name that ends in .csv.")


def write_draft(manifest: Location, cohort: Cohort, roster: Roster) -> None:
    rows = []
    for scan in cohort.scans:
        cells = {"path": scan.path, "mask": scan.mask, **cohort.cells.get(scan.id, {})}
        if member := roster.members.get(scan.id):
            cells |= {"patient": member.patient if member.patient != scan.id else "", "timepoint": member.timepoint}
        # An id that would need an apostrophe is left to come from the file's name again.
        cells["scan"] = "" if is_formula(scan.id) else scan.id
        rows.append([_cell(cells.get(column), manifest.absolute().parent) for column in _COLUMNS])
    write_csv(manifest, _COLUMNS, rows, encoding="utf-8-sig")  # by which Excel knows UTF-8


def _cell(value: object, folder: Location) -> object:
    """Paths below the manifest's folder start from it, so that the two can be moved together."""
    if not (isinstance(value, Path) and isinstance(folder, Path) and value.is_relative_to(folder)):
        return value
    relative = value.relative_to(folder).as_posix()
    return f"./{relative}" if is_formula(relative) else relative
