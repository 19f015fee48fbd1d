"""Who and when a study is, for as long as it takes to find pseudonyms. None of it is ever stored or shown."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date
from typing import Self

from pydicom import Dataset

from tbdask.inputs.dicom.bundles import digest
from tbdask.inputs.dicom.tags import text

_IDENTIFIERS = "PatientID", "OtherPatientIDs", "AccessionNumber", "StudyID", "StudyInstanceUID", "SeriesInstanceUID"
_NAMES = "PatientName", "OtherPatientNames", "PatientBirthName", "ReferringPhysicianName"
_DATES = "PatientBirthDate", "StudyDate", "SeriesDate", "AcquisitionDate", "ContentDate"
_MONTHS = "jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"
_UID = re.compile(r"\d+([._]\d+){4,}|\d{16}")
_WORD = re.compile(r"[^\W\d_]+|\d+")
_NOBODY = re.compile(r"anon.*|unknown.*|none|null|na|n/a|no ?id|test|patient|removed|deid.*|[\W0x_]*", re.IGNORECASE)
_DISTINCTIVE = 4  # Anything shorter counts only as whole words.


@dataclass(frozen=True, repr=False)
class Secrets:
    """What would tell, in a file's name, who its patient is."""

    words: frozenset[str] = frozenset()
    days: frozenset[date] = frozenset()
    has_foreign_name: bool = False

    @classmethod
    def of(cls, dataset: Dataset) -> Self:
        names = [_words(text(dataset, keyword)) for keyword in _NAMES]
        identifiers = [_words(text(dataset, keyword)) for keyword in _IDENTIFIERS]
        words = {"".join(parts) for parts in (*names, *identifiers[:3])}
        words |= {whole for parts in identifiers if len(whole := "".join(parts)) >= _DISTINCTIVE}
        words |= {word for name in names for word in name if len(word) > 1 and word.isalpha()}
        numbers = {word.lstrip("0") for parts in identifiers[:3] for word in parts if word.isdigit()}
        words |= {number for number in numbers if len(number) >= _DISTINCTIVE} | {
            text(dataset, "PatientID").lstrip("0")
        }
        days = frozenset(filter(None, (_day(text(dataset, keyword)) for keyword in _DATES)))
        words |= {f"{day:{order}}" for day in days for order in ("%y%m%d", "%d%m%y", "%m%d%y", "%d%m%Y", "%m%d%Y")}
        return cls(frozenset(words - {""}), days, not "".join(names[0]).isascii())

    @classmethod
    def pooled(cls, all_secrets: Iterable[Self]) -> Self:
        words, days, foreign = zip(*((one.words, one.days, one.has_foreign_name) for one in all_secrets), strict=True)
        return cls(frozenset().union(*words), frozenset().union(*days), any(foreign))

    def distinctive(self) -> Self:
        return replace(
            self, words=frozenset(word for word in self.words if len(word) >= _DISTINCTIVE or word.isalpha())
        )

    def are_in(self, path: str) -> bool:
        words = _words(path)
        joined = "".join(words)
        if not self.words.isdisjoint(_runs(words, 1)) or not self.words.isdisjoint(_runs(joined, _DISTINCTIVE)):
            return True
        numbers = [int(word) if word.isdecimal() else _month(word) for word in words]
        spelt = {(*sorted((year, day.month, day.day)),) for day in self.days for year in (day.year, day.year % 100)}
        return any((*sorted(numbers[start : start + 3]),) in spelt for start in range(len(numbers)))

    def may_be_in(self, path: str) -> bool:
        """A name in another script than the tags' cannot be told from any other word."""
        is_foreign = self.has_foreign_name or not "".join(_words(path)).isascii()
        return is_foreign or bool(_UID.search(path)) or self.are_in(path)


@dataclass(frozen=True, repr=False)
class Identity:
    patient_id: str  # empty if it stands for nobody
    name: str
    birth: str
    study_uid: str
    series_uid: str
    description: str
    day: date | None
    is_deidentified: bool
    secrets: Secrets

    @classmethod
    def of(cls, dataset: Dataset) -> Self:
        return cls(
            patient_id="" if _NOBODY.fullmatch(patient_id := text(dataset, "PatientID")) else patient_id,
            name="".join(_words(text(dataset, "PatientName"))),
            birth=text(dataset, "PatientBirthDate"),
            study_uid=text(dataset, "StudyInstanceUID") or text(dataset, "SOPInstanceUID"),
            series_uid=text(dataset, "SeriesInstanceUID"),
            description=text(dataset, "SeriesDescription"),
            day=_day(text(dataset, "StudyDate")),
            is_deidentified=text(dataset, "PatientIdentityRemoved").upper() == "YES",
            secrets=Secrets.of(dataset),
        )


def patients_and_timepoints(identities: Mapping[str, Identity]) -> tuple[dict[str, str], dict[str, str]]:
    """By scan. The hash is salted with the UID of the patient's first study, which no output holds."""
    patients, timepoints = dict[str, str](), dict[str, str]()
    for scans in _by_patient(identities):
        first = min((identities[scan] for scan in scans), key=lambda one: (one.day or date.max, one.study_uid))
        token = digest(first.study_uid or scans[0], first.patient_id, first.name)[:10]
        patients |= dict.fromkeys(scans, f"patient-{token}")
        days = {(day - first.day).days: scan for scan in scans[::-1] if (day := identities[scan].day) and first.day}
        if len(days) > 1:
            timepoints |= {scan: f"day {count}" for count, scan in days.items()}
    return patients, timepoints


def _by_patient(identities: Mapping[str, Identity]) -> Iterator[list[str]]:
    """Two hospitals may use one id. A typo changes a name or a birth date, but not both."""
    with_id = defaultdict(list)
    for scan, who in sorted(identities.items()):
        with_id[who.patient_id or (who.study_uid or scan, who.name)].append(scan)
    for scans in with_id.values():
        people: list[list[str]] = []
        for scan in scans:
            who = identities[scan]
            if not (person := next((one for one in people if not _surely_differ(identities[one[0]], who)), None)):
                people.append(person := [])
            person.append(scan)
        yield from people


def _surely_differ(one: Identity, other: Identity) -> bool:
    return bool(one.birth and other.birth) and one.birth != other.birth and one.name != other.name


def _words(words: str) -> list[str]:
    """Without case or accents."""
    letters = unicodedata.normalize("NFKD", words.casefold())
    return _WORD.findall("".join(letter for letter in letters if not unicodedata.combining(letter)))


def _runs(parts: list[str] | str, shortest: int) -> Iterator[str]:
    ends = range(len(parts) + 1)
    return ("".join(parts[start:end]) for start in ends for end in ends[start + shortest :])


def _month(word: str) -> int:
    return _MONTHS.index(word[:3]) + 1 if word[:3] in _MONTHS else -1


def _day(digits: str) -> date | None:
    with suppress(ValueError):
        return date.fromisoformat(digits.replace(".", ""))
    return None
