"""Which scan or patient a cell of a label table names."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import pandas as pd

from tbdask.errors import some
from tbdask.inputs.spelling import is_missing, name_key

_EXTENSIONS = re.compile(r"(\.(nii|nrrd|nhdr|mha|mhd|dcm|gz|zip))+$", re.IGNORECASE)


@dataclass(frozen=True)
class Names:
    """What a cohort calls its scans and patients. `patients` and `timepoints` are by scan.

    `aliases` map private spellings to the scans or patients that stand for them. Where there are any, no cell that
    may name a person is ever repeated.
    """

    scans: Sequence[str]
    patients: Mapping[str, str] = field(default_factory=dict)
    timepoints: Mapping[str, str] = field(default_factory=dict)
    aliases: Mapping[str, str] = field(default_factory=dict)

    def match_scans(self, cells: pd.Series) -> pd.DataFrame:
        """The rows that name a scan: its `name`, and whether the match is `exact` apart from folders and extensions.

        Letter case, punctuation and the leading zeros that spreadsheets drop are overlooked only where that cannot
        confuse two scans or two rows.
        """
        return self._scans.match(cells, _path_forms, one_spelling_each=True)

    def match_patients(self, cells: pd.Series) -> pd.DataFrame:
        """As `match_scans`, but rows may spell one patient in several ways, and a slash is part of the id."""
        return self._patients.match(cells.mask(cells.map(is_missing), ""), _plain_forms, one_spelling_each=False)

    def quoted(self, cells: pd.Series) -> str:
        """Some cells with their row numbers, for a message."""
        return some(f"row {row}" if self.aliases else f"'{cell}' (row {row})" for row, cell in cells.items())

    @cached_property
    def scans_of(self) -> dict[str, list[str]]:
        """By patient."""
        found = defaultdict(list)
        for scan in self.scans:
            if scan in self.patients:
                found[self.patients[scan]].append(scan)
        return dict(found)

    @cached_property
    def _scans(self) -> _Spellings:
        return _Spellings(self.scans, self.aliases)

    @cached_property
    def _patients(self) -> _Spellings:
        """A folder that is named after a patient may stand for a scan."""
        owners = {
            spelling: name if name in self.scans_of else self.patients.get(name, "")
            for spelling, name in self.aliases.items()
        }
        return _Spellings(self.scans_of, owners)


class _Spellings:
    def __init__(self, names: Iterable[str], aliases: Mapping[str, str]) -> None:
        own = {name: name for name in names}
        private = [(form, name) for alias, name in aliases.items() if name in own for form in _plain_forms(alias)]
        pairs = [(unicodedata.normalize("NFC", spelling), name) for spelling, name in (*own.items(), *private)]
        self._exact = _unambiguous(pairs)
        self._loose = _unambiguous((name_key(spelling), name) for spelling, name in pairs)

    def match(self, cells: pd.Series, forms_of: Callable[[str], list[str]], *, one_spelling_each: bool) -> pd.DataFrame:
        forms = {cell: forms_of(cell) for cell in cells.unique() if cell}
        exact = _look_up(forms, self._exact)
        loose = _look_up({cell: map(name_key, forms[cell]) for cell in forms if cell not in exact}, self._loose)
        taken = set(exact.values()) if one_spelling_each else set()
        named = cells.map(exact | {cell: name for cell, name in loose.items() if name not in taken}).dropna()
        return pd.DataFrame({"name": named.astype(object), "exact": cells.loc[named.index].isin(list(exact))})


def _unambiguous(pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    meanings = defaultdict(set)
    for spelling, name in pairs:
        meanings[spelling].add(name)
    return {spelling: names.pop() for spelling, names in meanings.items() if len(names) == 1}


def _plain_forms(cell: str) -> list[str]:
    return [cell, _EXTENSIONS.sub("", cell)]


def _path_forms(cell: str) -> list[str]:
    """The ids that a cell may stand for, the most specific first: `a/b.nii` gives itself, `a_b` and `b`."""
    parts = re.split(r"[/\\]+", _EXTENSIONS.sub("", cell).strip("/\\"))
    return [cell, *("_".join(parts[start:]) for start in range(len(parts)))]


def _look_up(forms: Mapping[str, Iterable[str]], names: Mapping[str, str]) -> dict[str, str]:
    return {
        cell: found[0] for cell, spellings in forms.items() if (found := [names[s] for s in spellings if s in names])
    }
