"""A label table, joined to the cohort's scans."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import pandas as pd

from tbdask.errors import UsageError, some
from tbdask.inputs.headings import is_key_heading, timepoint_heading
from tbdask.inputs.labels.classes import holds_classes, to_classes
from tbdask.inputs.labels.clinical import refuse_copies, to_clinical
from tbdask.inputs.labels.columns import assign_roles, patient_column, site_column
from tbdask.inputs.labels.expected import Expected, read_expected
from tbdask.inputs.labels.ids import Names
from tbdask.inputs.labels.join import Join, join_rows
from tbdask.inputs.labels.keys import find_key
from tbdask.inputs.labels.sites import read_sites
from tbdask.inputs.sheets import read_sheet
from tbdask.inputs.spelling import heading_key, is_missing, one_spelling
from tbdask.locations import Location

_RARE_ROWS = 2  # too few to validate


@dataclass(frozen=True)
class Labels:
    """What a table says about the scans that have a row in it. All members are indexed by scan, in order.

    `targets` has an ordered categorical of class names per label, with NaN where the cell is empty. Of two classes,
    the second is the positive one. `notes` are sentences for the user. A column of `clinical` is float64, or text in
    lower case; both have missing values.
    """

    targets: pd.DataFrame
    patients: pd.Series
    notes: tuple[str, ...] = ()
    timepoints: Mapping[str, str] = field(default_factory=dict)
    clinical: pd.DataFrame = field(default_factory=pd.DataFrame)
    sites: pd.Series | None = None

    @property
    def labelled(self) -> frozenset[str]:
        """The scans that have any label."""
        return frozenset(self.targets.dropna(how="all").index)

    def counts(self) -> list[str]:
        """A line per label, such as `Cavity: 12 'no', 7 'yes', 1 empty`. It counts scans."""
        lines = []
        for label, column in self.targets.items():
            classes = [f"{count} '{name}'" for name, count in column.value_counts(sort=False).items()]
            empty = [f"{column.isna().sum()} empty"] if column.hasnans else []
            lines.append(f"{label}: {', '.join(classes + empty)}")
        return lines


class _Asked(NamedTuple):
    targets: Sequence[str] | None
    clinical: Sequence[str] | None
    group: str | None
    site: str | None
    expected: Expected | None

    @property
    def columns(self) -> list[str]:
        """Those that are targets or clinical by name."""
        of_model = [*self.expected.classes, *self.expected.clinical] if self.expected else []
        return [*(self.targets or ()), *(self.clinical or ()), *of_model]


def read_labels(
    path: Location,
    scans: Sequence[str],
    *,
    targets: Sequence[str] | None = None,
    clinical: Sequence[str] | None = None,
    group: str | None = None,
    site: str | None = None,
    expected: Expected | None = None,
    patients: Mapping[str, str] | None = None,
    timepoints: Mapping[str, str] = {},
    aliases: Mapping[str, str] = {},
) -> Labels:
    """Read a CSV or .xlsx table about the scans with these ids. `targets` to `site` name columns.

    With a saved model's `expected`, the result has the model's names and classes, and perhaps no target at all.
    `patients` and `timepoints` are the cohort's, by scan. `aliases` map private spellings to the patients or scans
    that stand for them; no such spelling is in the result or in an error.
    """
    table = read_sheet(path, is_key_heading)
    names = Names(scans, patients or {}, timepoints, aliases)
    try:
        return _interpret(table, names, _Asked(targets, clinical, group, site, expected))
    except UsageError as fault:
        raise UsageError(f"{path}: {fault}") from None


def _interpret(table: pd.DataFrame, names: Names, asked: _Asked) -> Labels:
    key = find_key(table, names, asked.group)
    times = _time_column(table, [key.heading, *asked.columns, *filter(None, [asked.site])])
    join = join_rows(key, times, names)
    rows = table.loc[join.first_scans.index]
    group = None if key.by_patient and not asked.group else patient_column(table, asked.group)
    site = site_column(table, asked.site, key.heading, asked.columns) if asked.site else None
    if asked.expected:
        classes, clinical, role_notes = read_expected(rows, asked.expected, asked.targets, asked.clinical, names)
    else:
        roles = assign_roles(rows, asked.targets, asked.clinical, keys=[key.heading, group, site])
        classes = _classes(rows[roles.targets], names)
        role_notes = list(_role_notes(classes, roles.clinical))
    labelled = classes.notna().any(axis=1)
    owners, patient_notes = _patients(rows, group, join, labelled, names)
    if not asked.expected:
        clinical = _clinical(rows[roles.clinical], classes, owners.fillna(join.first_scans), names)
    targets, patients = _per_scan(classes, join), _fill_with_ids(join.per_scan(owners))
    sites, site_notes = read_sites(rows[site], labelled, join, patients, names) if site else (None, [])
    timepoints, timepoint_notes = _timepoints(times, join, names)
    notes = *join.notes(names), *patient_notes, *site_notes, *timepoint_notes, *role_notes
    return Labels(targets, patients, notes, timepoints, _per_scan(clinical, join), sites)


def _per_scan(by_row: pd.DataFrame, join: Join) -> pd.DataFrame:
    scans = join.per_scan(pd.Series(0, by_row.index)).index
    return pd.DataFrame({name: join.per_scan(column) for name, column in by_row.items()}, scans)


def _clinical(cells: pd.DataFrame, classes: pd.DataFrame, patients: pd.Series, names: Names) -> pd.DataFrame:
    values = pd.DataFrame({name: to_clinical(column, patients, names) for name, column in cells.items()}, cells.index)
    refuse_copies(values, classes)
    return values


def _time_column(table: pd.DataFrame, taken: Sequence[str]) -> pd.Series | None:
    headings, taken_keys = list(table.columns), set(map(heading_key, taken))
    heading = timepoint_heading([heading for heading in headings if heading_key(heading) not in taken_keys])
    return table.iloc[:, headings.index(heading)] if heading else None


def _classes(cells: pd.DataFrame, names: Names) -> pd.DataFrame:
    classes = pd.DataFrame({label: to_classes(column) for label, column in cells.items()})
    for label, column in classes.items():
        if not holds_classes(column):
            values = column.cat.categories  # may be people's names
            raise UsageError(
                f"column '{label}' looks continuous, or like free text "
                f"({f'{len(values)} values' if names.aliases else some(values)}), but targets are classes. "
                "Group its values into a few classes, or choose other columns with --targets."
            )
    if classes.nunique().max() < 2:
        found = (f"{label} is {some(column.cat.categories) or 'empty'}" for label, column in classes.items())
        raise UsageError(
            f"there is no usable target: a label needs two classes, but in the rows that name a scan, {some(found)}. "
            "Add scans of another class, or leave out --labels."
        )
    return classes


def _patients(
    rows: pd.DataFrame, group: str | None, join: Join, labelled: pd.Series, names: Names
) -> tuple[pd.Series, list[str]]:
    """Each row's patient, and notes. Spellings that may be one patient are joined: splitting one would leak."""
    scans, listed = join.first_scans, join.first_scans.map(names.patients).astype(object)
    if group is None and not names.patients:
        return scans, ["Each scan counts as its own patient. If some share one, name that column with --group."]
    if join.key.by_patient and group in (None, join.key.heading):
        return listed, []
    cells = rows[group][~rows[group].map(is_missing)] if group else pd.Series(dtype=object)
    if names.aliases:
        cells = _pseudonyms(cells, listed.fillna(scans), names)
    spellings, joined = one_spelling(cells)
    patients = cells.map(spellings).reindex(rows.index).astype(object).fillna(listed).rename(group)
    if len(blank := rows.index[patients.isna() & labelled]):
        fault = f"column '{group}' has no patient in" if group else "the manifest has no patient for the scan in"
        raise UsageError(
            f"{fault} row {some(blank)}. Fill in every row, so that no patient is both trained and tested on."
        )
    return patients, [f"These spellings in '{group}' count as one patient: {some(joined)}."] if joined else []


def _pseudonyms(cells: pd.Series, stand_ins: pd.Series, names: Names) -> pd.Series:
    """A patient whom the cohort does not know may be a real name too, and takes the stand-in of their first row."""
    known = names.match_patients(cells)["name"]
    unknown = cells.drop(known.index)
    renamed = stand_ins.loc[unknown.index].groupby(unknown.map(one_spelling(unknown)[0])).transform("first")
    return pd.concat([known, renamed]).astype(object)


def _timepoints(times: pd.Series | None, join: Join, names: Names) -> tuple[dict[str, str], list[str]]:
    """By scan, and notes. The cohort's own outrank them."""
    no_follow_up = len(names.scans_of) == len(names.scans)
    if times is None or names.timepoints or (names.aliases and no_follow_up):  # dates are private, and of no use then
        return {}, []
    timepoints = join.per_scan(times.mask(times.map(is_missing))).dropna()
    return timepoints.to_dict(), [f"Column '{times.name}' gives the time points."]


def _fill_with_ids(patients: pd.Series) -> pd.Series:
    return patients.fillna(patients.index.to_series()).rename("patient")


def _role_notes(classes: pd.DataFrame, clinical: Sequence[str]) -> Iterator[str]:
    for label, column in classes.items():
        names = [f"'{name}'" for name in column.cat.categories]
        if len(names) == 2:
            yield f"{label}: {names[1]} is positive and {names[0]} is negative."
        elif len(names) > 2:
            yield f"{label} has {len(names)} classes: {', '.join(names)}."
            yield from _slips(label, column)
    if clinical:
        yield f"Clinical columns: {some(clinical)}. The default model uses them beside the images."


def _slips(label: str, column: pd.Series) -> Iterator[str]:
    """One mistyped cell makes a class of its own, for which the whole label would be skipped."""
    rare = column.value_counts().loc[lambda counts: counts <= _RARE_ROWS].index
    if len(rare) and column.nunique() - len(rare) >= 2:
        cells = (f"'{name}' (row {row})" for row, name in column[column.isin(rare)].items())
        yield f"{label} has classes too rare to validate. Correct or clear any that are mistyped: {some(cells)}."
