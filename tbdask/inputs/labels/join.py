"""Which scans each row of a label table is about."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import pandas as pd

from tbdask.errors import UsageError, some
from tbdask.inputs.labels.ids import Names
from tbdask.inputs.labels.keys import Key
from tbdask.inputs.spelling import is_missing
from tbdask.inputs.timepoints import Timepoint, dates_as_days, read_timepoints


@dataclass(frozen=True)
class Join:
    """`scans` is indexed by row. A patient's row is in it once for each scan that it applies to."""

    key: Key
    scans: pd.Series
    by_time: bool = False

    @property
    def first_scans(self) -> pd.Series:
        """One for each row that has any."""
        return self.scans[~self.scans.index.duplicated()]

    def per_scan(self, column: pd.Series) -> pd.Series:
        """One value per scan, from one per row. Repeated rows may agree or fill each other's gaps."""
        spread = column.loc[self.scans.index]
        by_scan = spread.groupby(self.scans.to_numpy())
        if conflicts := [scan for scan, count in by_scan.nunique().items() if count > 1]:
            raise self._conflict(spread[self.scans.to_numpy() == conflicts[0]].dropna(), conflicts)
        return by_scan.first().rename_axis("scan")

    def _conflict(self, values: pd.Series, scans: list[str]) -> UsageError:
        subject, fix = f"scan {scans[0]}", f"Keep one row for each of: {some(scans)}."
        if self.key.by_patient and not self.by_time:
            subject = f"patient {self.key.named[values.index[0]]}"
            fix = "Keep one row per patient, or add a column that names each row's scan or time point."
        return UsageError(
            f"rows {some(values.index)} are all about {subject}, but differ in '{values.name}' ({some(values)}). {fix}"
        )

    def notes(self, names: Names) -> Iterator[str]:
        key, count = self.key, f"{self.scans.nunique()} of the {len(names.scans)} scans"
        subject = "patient" if key.by_patient else "scan"
        if not key.by_patient:
            yield f"Column '{key.heading}' names {count}."
        elif self.by_time:
            yield f"Column '{key.heading}' names patients. With their time points, the rows reach {count}."
        else:
            yield f"Column '{key.heading}' names patients, so each row applies to all of its patient's scans: {count}."
        if len(loose := key.named[~key.matches["exact"]]):
            read = (f"{names.quoted(key.cells.loc[[row]])} as {name}" for row, name in loose.items())
            yield f"Ids that differ only in case, punctuation or leading zeros were read: {some(read)}."
        if len(strays := key.cells.drop(key.named.index)):
            yield f"Rows that match no {subject} were left out: {names.quoted(strays)}."
        if len(untimely := key.named.index.difference(self.scans.index)):
            yield f"Rows whose patient has no scan at that time point were left out: {some(untimely)}."
        if unlisted := sorted(set(names.scans) - set(self.scans)):
            yield f"Scans without a row are predicted, but not trained on: {some(unlisted)}."


def join_rows(key: Key, times: pd.Series | None, names: Names) -> Join:
    """`times` is the table's column of time points, if it has one."""
    if not key.by_patient:
        return Join(key, key.named)
    if times is None or times.loc[key.named.index].map(is_missing).all():
        return Join(key, key.named.map(names.scans_of).explode())
    of_row, of_scan = read_timepoints(times.to_dict()), read_timepoints(names.timepoints)
    found: dict[int, list[str]] = {}
    for patient, rows in key.named.groupby(key.named).groups.items():
        scans = {scan: of_scan.get(scan, Timepoint()) for scan in names.scans_of[patient]}
        found |= _scans_by_time(dates_as_days({row: of_row[row] for row in rows}, scans.values()), scans)
        if doubtful := [row for row in rows if row not in found]:
            raise _time_fault("it is not clear which scan is meant by", times.loc[doubtful], patient, names)
    if (joined := pd.Series(found).sort_index().explode().dropna()).empty:
        patient = key.named.iloc[0]
        rows = key.named.index[key.named == patient]
        raise _time_fault("no row has the time point of a scan. See", times.loc[rows], patient, names)
    return Join(key, joined, by_time=True)


def _scans_by_time(rows: Mapping[int, Timepoint], scans: Mapping[str, Timepoint]) -> dict[int, list[str]]:
    """The scans of each of a patient's rows. Rows whose scans cannot be told are left out."""
    found = {
        row: [scan for scan, at in scans.items() if time.is_spelt_as(at)]
        or [scan for scan, at in scans.items() if time.is_same(at)]
        for row, time in rows.items()
    }
    free = {scan: at for scan, at in scans.items() if not any(scan in taken for taken in found.values())}
    doubtful = {row for row, time in rows.items() if not found[row] and not all(map(time.differs, free.values()))}
    if len(scans) == 1 and len({rows[row] for row in doubtful}) == 1:
        return found | {row: list(scans) for row in doubtful}
    return {row: matched for row, matched in found.items() if row not in doubtful}


def _time_fault(fault: str, times: pd.Series, patient: str, names: Names) -> UsageError:
    scans = (f"{scan} ({names.timepoints.get(scan, 'no time point')})" for scan in names.scans_of[patient])
    return UsageError(
        f"{fault} {names.quoted(times)} in column '{times.name}'. Patient {patient} has the scans {some(scans)}. "
        "Write the time points alike in the table and in a manifest, with dates as 2024-01-31, or add a column of "
        f"scans. If a row is about all of its patient's scans, remove or rename '{times.name}'."
    )
