"""The site that each scan comes from, for validation that leaves out a site at a time."""

import pandas as pd

from tbdask.errors import UsageError, some
from tbdask.inputs.labels.ids import Names
from tbdask.inputs.labels.join import Join
from tbdask.inputs.spelling import is_missing, one_spelling


def read_sites(
    cells: pd.Series, labelled: pd.Series, join: Join, patients: pd.Series, names: Names
) -> tuple[pd.Series, list[str]]:
    """By scan, and notes. `cells` and `labelled` are by row, and `patients` by scan."""
    given = cells[~cells.map(is_missing)]
    spellings, joined = one_spelling(given)
    by_row = given.map(spellings).reindex(cells.index).astype(object)
    sites = join.per_scan(by_row)
    if len(blank := cells.index[labelled & join.first_scans.map(sites).isna()]):
        raise UsageError(f"column '{cells.name}' has no site in row {some(blank)}. Fill in every labelled row.")
    if len(found := (by_row[labelled] if labelled.any() else by_row).dropna().unique()) < 2:
        raise UsageError(
            f"--site needs two sites or more, but the labelled rows of column '{cells.name}' have "
            f"{f'only {found[0]}' if len(found) else 'none'}. Add scans from another site, or leave out --site."
        )
    for owners in patients, pd.Series(names.patients, dtype=object):
        _refuse_movers(sites, owners.reindex(sites.index), join)
    counts = (f"{site} ({count})" for site, count in sites.value_counts().sort_index().items())
    notes = [f"Column '{cells.name}' gives {sites.nunique()} sites, with their scans: {some(counts)}."]
    if joined:
        notes.append(f"These spellings in '{cells.name}' count as one site: {some(joined)}.")
    return sites.rename("site"), notes


def _refuse_movers(sites: pd.Series, patients: pd.Series, join: Join) -> None:
    if movers := [patient for patient, count in sites.groupby(patients).nunique().items() if count > 1]:
        theirs = sites[patients == movers[0]].dropna()
        rows = join.scans.index[join.scans.isin(theirs.index)].unique()
        raise UsageError(
            f"patient {movers[0]} is in the sites {some(theirs.unique())} (rows {some(rows)}), and would be both "
            f"trained and tested on. Give one site to each of: {some(movers)}. If sites number their patients "
            "alike, put the site in the patients' ids."
        )
