"""Which scan each row of a label table is about."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

import pandas as pd

from tbdask.inputs.spelling import name_key

_EXTENSIONS = re.compile(r"(\.(nii|nrrd|nhdr|mha|mhd|dcm|gz|zip))+$", re.IGNORECASE)


def match_scans(cells: pd.Series, scans: Sequence[str]) -> pd.DataFrame:
    """The rows that name a scan: that `scan`, and whether the match is `exact` apart from folders and extensions.

    Letter case, punctuation and the leading zeros that spreadsheets drop are overlooked only where that cannot
    confuse two scans or two rows.
    """
    forms = {row: _forms(cell) for row, cell in cells.items()}
    exact = _look_up(forms, {unicodedata.normalize("NFC", scan): scan for scan in scans})
    namesakes, taken = Counter(map(name_key, scans)), set(exact.values())
    free = {name_key(scan): scan for scan in scans if scan not in taken and namesakes[name_key(scan)] == 1}
    loose = _look_up({row: [*map(name_key, names)] for row, names in forms.items() if row not in exact}, free)
    matches = pd.DataFrame({"scan": pd.Series(exact | loose, dtype=object)}).sort_index()
    return matches.assign(exact=matches.index.isin(list(exact)))


def _forms(cell: str) -> list[str]:
    """The ids that a cell may stand for, the most specific first: `a/b.nii` gives itself, `a_b` and `b`."""
    parts = re.split(r"[/\\]+", _EXTENSIONS.sub("", cell).strip("/\\"))
    return [cell, *("_".join(parts[start:]) for start in range(len(parts)))]


def _look_up(forms: dict[int, list[str]], scans: dict[str, str]) -> dict[int, str]:
    return {row: found[0] for row, names in forms.items() if (found := [scans[n] for n in names if n in scans])}
