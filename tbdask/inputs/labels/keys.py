"""Which column says what each row of a label table is about: a scan, or a patient."""

from collections.abc import Callable
from dataclasses import dataclass

import pandas as pd

from tbdask.errors import UsageError, some
from tbdask.inputs.headings import PATIENT, SCAN, is_heading, is_key_heading
from tbdask.inputs.labels.ids import Names
from tbdask.inputs.spelling import heading_key

_VAGUE = "id", "name"


@dataclass(frozen=True)
class Key:
    """A column, and those of its rows that match the cohort."""

    cells: pd.Series
    matches: pd.DataFrame
    by_patient: bool

    @property
    def heading(self) -> str:
        return str(self.cells.name)

    @property
    def named(self) -> pd.Series:
        """The scan or patient of each row that matches."""
        return self.matches["name"]


def find_key(table: pd.DataFrame, names: Names, group: str | None) -> Key:
    """A column of scans outranks one of patients."""
    columns = [column for _, column in table.items()]
    scans = _scan_key(columns, names)
    patients = _patient_key([scans.cells] if scans and _is_no_coincidence(scans) else columns, names, group)
    key = patients if patients and (not scans or _patients_fit_better(scans, patients, names)) else scans
    if _lacks_header(table, key, names):
        raise UsageError("the table starts with a row of values. Add a header above it that names every column.")
    if table.empty:
        raise UsageError("there is nothing below the header. Add a row per scan.")
    if not key:
        raise _no_match(max(columns, key=lambda cells: _look_as_ids(cells, is_key_heading)), names)
    return key


def _scan_key(columns: list[pd.Series], names: Names) -> Key | None:
    def is_headed(heading: str) -> bool:
        return is_heading(SCAN, heading)

    return _best(columns, is_headed, lambda cells: Key(cells, names.match_scans(cells), by_patient=False))


def _patient_key(columns: list[pd.Series], names: Names, group: str | None) -> Key | None:
    def is_headed(heading: str) -> bool:
        return is_heading(PATIENT, heading) or (group is not None and heading_key(heading) == heading_key(group))

    if not names.patients:
        return None
    plausible = [cells for cells in columns if is_headed(cells.name) or _may_be_patients(cells)]
    return _best(plausible, is_headed, lambda cells: Key(cells, names.match_patients(cells), by_patient=True))


def _may_be_patients(cells: pd.Series) -> bool:
    """Where patients are numbered, an index or a label of zeros and ones would match some of them."""
    return is_heading(SCAN, cells.name) or not (_counts_rows(cells) or cells.isin(["", "0", "1"]).all())


def _best(columns: list[pd.Series], is_headed: Callable[[str], bool], as_key: Callable[[pd.Series], Key]) -> Key | None:
    """Where names are numbers, other columns match some of them too. They are read only if no headed one matches."""

    def merit(key: Key) -> tuple[object, ...]:
        return _look_as_ids(key.cells, is_headed), key.named[key.matches["exact"]].nunique(), key.named.nunique()

    for headed in (True, False):
        keys = (as_key(cells) for cells in columns if is_headed(cells.name) == headed)
        if matching := [key for key in keys if not key.matches.empty]:
            return max(matching, key=merit)
    return None


def _look_as_ids(cells: pd.Series, is_headed: Callable[[str], bool]) -> tuple[bool, bool]:
    return is_headed(cells.name), cells.nunique() > len(cells) / 2 and not _counts_rows(cells)


def _counts_rows(cells: pd.Series) -> bool:
    return any(all(cell == str(number) for number, cell in enumerate(cells, start)) for start in (0, 1))


def _is_no_coincidence(scans: Key) -> bool:
    """Ages, row numbers and labels can pass for scans that are numbered."""
    if is_heading(SCAN, scans.heading) and heading_key(scans.heading) not in _VAGUE:
        return True
    cells = scans.cells.loc[scans.named.index]
    return bool(cells.nunique() > len(cells) / 2) and not all(map(str.isdecimal, cells))


def _patients_fit_better(scans: Key, patients: Key, names: Names) -> bool:
    if scans.cells is patients.cells:  # a patient's first scan may bear the patient's name
        as_scans, as_patients = ((len(key.named), key.named.nunique()) for key in (scans, patients))
        return as_patients > as_scans or (as_patients == as_scans and is_heading(PATIENT, patients.heading))
    # A column that only passes for scans names few of them, or those of other patients.
    owners = scans.named.map(names.patients).dropna()
    both = owners.index.intersection(patients.named.index)
    agreeing = owners[both][owners[both] == patients.named[both]]
    return bool(agreeing.nunique() <= patients.named.nunique() / 2)


def _lacks_header(table: pd.DataFrame, key: Key | None, names: Names) -> bool:
    if any(map(is_key_heading, table.columns)):
        return False
    first = pd.Series([key.heading] if key else list(table.columns), dtype=object)
    if not names.match_scans(first).empty or not names.match_patients(first).empty:
        return True
    # The first row's scan may not be in the cohort.
    return key is not None and any(
        heading.isdecimal() and heading in cells.to_numpy() for heading, cells in table.loc[key.named.index].items()
    )


def _no_match(cells: pd.Series, names: Names) -> UsageError:
    if names.aliases:
        found = f"Rows {some(cells.index)} match nothing:"
    else:
        found = f"Column '{cells.name}' holds {some(cells)}, but"
    if names.patients:
        return UsageError(
            f"no row names a scan or a patient. {found} the scans are {some(names.scans)}, and the patients are "
            f"{some(names.scans_of)}. Put the scans' file names, or the patients' ids, in one column."
        )
    return UsageError(
        f"no row names a scan. {found} the scans are {some(names.scans)}. Put the scans' file names in one column. "
        "If the rows are patients, give a manifest as SCANS that names each scan's patient."
    )
