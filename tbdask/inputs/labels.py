"""A label table, joined to the cohort's scans."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import pandas as pd

from tbdask.errors import UsageError, some
from tbdask.inputs.headings import timepoint_heading
from tbdask.inputs.label_classes import holds_classes, to_classes
from tbdask.inputs.label_columns import id_position, is_key_heading, patient_column, target_columns
from tbdask.inputs.label_ids import match_scans
from tbdask.inputs.sheets import read_sheet
from tbdask.inputs.spelling import is_missing, one_spelling
from tbdask.locations import Location


@dataclass(frozen=True)
class Labels:
    """What a table says about the scans that have a row in it. All members are indexed by scan, in order.

    `targets` has an ordered categorical of class names per label, with NaN where the cell is empty. Of two classes,
    the second is the positive one. `notes` are sentences for the user.
    """

    targets: pd.DataFrame
    patients: pd.Series
    notes: tuple[str, ...] = ()
    timepoints: Mapping[str, str] = field(default_factory=dict)


def read_labels(
    path: Location,
    scans: Sequence[str],
    *,
    targets: Sequence[str] | None = None,
    group: str | None = None,
    patients: Mapping[str, str] | None = None,
    timepoints: Mapping[str, str] = {},
    aliases: Mapping[str, str] = {},
) -> Labels:
    """Read a CSV or .xlsx table about the scans with these ids. `targets` and `group` name columns.

    `patients` are those that a manifest names, by scan.
    """
    table = read_sheet(path, is_key_heading)
    try:
        return _interpret(table, scans, targets, group, patients or {})
    except UsageError as fault:
        raise UsageError(f"{path}: {fault}") from None


def _interpret(
    table: pd.DataFrame,
    scans: Sequence[str],
    targets: Sequence[str] | None,
    group: str | None,
    listed: Mapping[str, str],
) -> Labels:
    ids = table.iloc[:, id_position(table, scans)]
    matches = _matches(ids, scans)
    rows, scan_of_row = table.loc[matches.index], matches["scan"]
    group = patient_column(table, group)
    classes = _classes(rows[target_columns(rows, targets, keys=[ids.name, group])])
    patients, patient_notes = _patients(rows, group, scan_of_row, classes.notna().any(axis=1), listed)
    timepoints, timepoint_notes = _timepoints(rows.drop(columns=classes.columns), scan_of_row)
    notes = (*_match_notes(ids, matches, scans), *patient_notes, *timepoint_notes, *_class_notes(classes))
    return Labels(
        pd.DataFrame({label: _per_scan(column, scan_of_row) for label, column in classes.items()}),
        _fill_with_ids(_per_scan(patients, scan_of_row)),
        notes,
        timepoints,
    )


def _matches(ids: pd.Series, scans: Sequence[str]) -> pd.DataFrame:
    if ids.empty:
        raise UsageError("there is nothing below the header. Add a row per scan.")
    if not is_key_heading(ids.name) and not match_scans(pd.Series([ids.name]), scans).empty:
        raise UsageError(f"the table starts with the scan '{ids.name}'. Add a header above it that names every column.")
    matches = match_scans(ids, scans)
    if matches.empty:
        raise UsageError(
            f"no row names a scan. Column '{ids.name}' holds {some(ids)}, but the scans are {some(scans)}. "
            "Put the scans' file names in one column."
        )
    return matches


def _classes(cells: pd.DataFrame) -> pd.DataFrame:
    classes = pd.DataFrame({label: to_classes(column) for label, column in cells.items()})
    for label, column in classes.items():
        if not holds_classes(column):
            raise UsageError(
                f"column '{label}' looks continuous, or like free text ({some(column.cat.categories)}), but targets "
                "are classes. Group its values into a few classes, or choose other columns with --targets."
            )
    if classes.nunique().max() < 2:
        found = (f"{label} is {some(column.cat.categories) or 'empty'}" for label, column in classes.items())
        raise UsageError(
            f"there is no usable target: a label needs two classes, but in the rows that name a scan, {some(found)}. "
            "Add scans of another class, or leave out --labels."
        )
    return classes


def _patients(
    rows: pd.DataFrame, group: str | None, scan_of_row: pd.Series, labelled: pd.Series, listed: Mapping[str, str]
) -> tuple[pd.Series, list[str]]:
    """Each row's patient, and notes. Spellings that may be one patient are joined: splitting one would leak."""
    if group is None and not listed:
        return scan_of_row, ["Each scan counts as its own patient. If some share one, name that column with --group."]
    cells = rows[group][~rows[group].map(is_missing)] if group else pd.Series(dtype=object)
    spellings, joined = one_spelling(cells)
    patients = cells.map(spellings).reindex(rows.index).astype(object).fillna(scan_of_row.map(listed))
    if len(blank := rows.index[patients.isna() & labelled]):
        fault = f"column '{group}' has no patient in" if group else "the manifest has no patient for the scan in"
        raise UsageError(
            f"{fault} row {some(blank)}. Fill in every row, so that no patient is both trained and tested on."
        )
    return patients, [f"These spellings in '{group}' count as one patient: {some(joined)}."] if joined else []


def _timepoints(rows: pd.DataFrame, scan_of_row: pd.Series) -> tuple[dict[str, str], list[str]]:
    """By scan, and notes."""
    headings = list(rows.columns)
    if not (heading := timepoint_heading(headings)):
        return {}, []
    cells = rows.iloc[:, headings.index(heading)]
    timepoints = _per_scan(cells.mask(cells.map(is_missing)), scan_of_row).dropna()
    return timepoints.to_dict(), [f"Column '{heading}' gives the time points."]


def _per_scan(column: pd.Series, scan_of_row: pd.Series) -> pd.Series:
    """One value per scan. Repeated rows may agree or fill each other's gaps."""
    by_scan = column.groupby(scan_of_row.rename("scan"))
    if conflicts := [scan for scan, count in by_scan.nunique().items() if count > 1]:
        values = column[scan_of_row == conflicts[0]].dropna()
        raise UsageError(
            f"rows {some(values.index)} are all about scan {conflicts[0]}, but differ in '{column.name}' "
            f"({some(values)}). Keep one row for each of: {some(conflicts)}."
        )
    return by_scan.first()


def _fill_with_ids(patients: pd.Series) -> pd.Series:
    return patients.fillna(patients.index.to_series()).rename("patient")


def _match_notes(ids: pd.Series, matches: pd.DataFrame, scans: Sequence[str]) -> Iterator[str]:
    yield f"Column '{ids.name}' names {matches['scan'].nunique()} of the {len(scans)} scans."
    if loose := [f"'{ids[row]}' as {scan}" for row, scan in matches["scan"][~matches["exact"]].items()]:
        yield f"Ids that differ from a scan's only in case, punctuation or leading zeros were read: {some(loose)}."
    if strays := [f"'{cell}' (row {row})" for row, cell in ids.drop(matches.index).items()]:
        yield f"Rows that match no scan were left out: {some(strays)}."
    if unlisted := sorted(set(scans) - set(matches["scan"])):
        yield f"Scans without a row are predicted, but not trained on: {some(unlisted)}."


def _class_notes(classes: pd.DataFrame) -> Iterator[str]:
    for label, column in classes.items():
        names = [f"'{name}'" for name in column.cat.categories]
        if len(names) == 2:
            yield f"{label}: {names[1]} is positive and {names[0]} is negative."
        elif len(names) > 2:
            yield f"{label} has {len(names)} classes: {', '.join(names)}."
