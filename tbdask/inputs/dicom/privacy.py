"""Who and when a study is, for as long as it takes to find pseudonyms. None of it is ever stored or shown."""

import re
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from typing import Self

from pydicom import Dataset

from tbdask.inputs.dicom.bundles import digest
from tbdask.inputs.dicom.tags import text
from tbdask.inputs.files import fold

_IDENTIFIERS = "PatientID", "OtherPatientIDs", "AccessionNumber"
_NAMES = "PatientName", "OtherPatientNames", "PatientBirthName", "ReferringPhysicianName"
_DATES = "PatientBirthDate", "StudyDate", "SeriesDate", "AcquisitionDate", "ContentDate"
_UID = re.compile(r"\d+([._]\d+){4,}")
_WORD = re.compile(r"[^\W\d_]+|\d+")
_DISTINCTIVE = 4  # Anything shorter counts only as a word of its own.


@dataclass(frozen=True, repr=False)
class Identity:
    patient_id: str
    study_uid: str
    series_uid: str
    description: str
    day: date | None
    is_deidentified: bool
    secrets: frozenset[str]

    @classmethod
    def of(cls, dataset: Dataset) -> Self:
        secrets = {"".join(_words(text(dataset, keyword))) for keyword in _IDENTIFIERS}
        secrets |= {text(dataset, "PatientID").lstrip("0")}
        secrets |= {word for name in _NAMES for word in _words(text(dataset, name)) if len(word) > 1 and word.isalpha()}
        for day in filter(None, (_day(text(dataset, keyword)) for keyword in _DATES)):
            secrets |= {f"{day:{order}}" for order in ("%y%m%d", "%d%m%y", "%m%d%y", "%d%m%Y", "%m%d%Y")}
        return cls(
            patient_id=text(dataset, "PatientID"),
            study_uid=text(dataset, "StudyInstanceUID"),
            series_uid=text(dataset, "SeriesInstanceUID"),
            description=text(dataset, "SeriesDescription"),
            day=_day(text(dataset, "StudyDate")),
            is_deidentified=text(dataset, "PatientIdentityRemoved").upper() == "YES",
            secrets=frozenset(secrets - {""}),
        )

    def is_revealed_by(self, path: str) -> bool:
        if self.is_deidentified:
            return False
        words = _words(path)
        phrases, joined = {*words, *map(str.__add__, words, words[1:])}, "".join(words)
        if any(secret in (joined if len(secret) >= _DISTINCTIVE else phrases) for secret in self.secrets):
            return True
        # A name in another script than the tags' cannot be told from any other word.
        return bool(_UID.search(path)) or (not joined.isascii() and all(map(str.isascii, self.secrets)))

    @property
    def names_a_patient(self) -> bool:
        """Anonymisers give every patient the same word, or zeros."""
        return bool(re.search("[1-9]", self.patient_id))


def patients_and_timepoints(identities: Mapping[str, Identity]) -> tuple[dict[str, str], dict[str, str]]:
    """By scan. The hash is salted with the UID of the patient's first study, which no output holds."""
    scans_of = defaultdict(list)
    for scan, identity in identities.items():
        scans_of[identity.patient_id if identity.names_a_patient else identity.study_uid or scan].append(scan)
    patients, timepoints = dict[str, str](), dict[str, str]()
    for patient, scans in scans_of.items():
        first = min((identities[scan] for scan in scans), key=lambda one: (one.day or date.max, one.study_uid))
        patients |= dict.fromkeys(scans, f"patient-{digest(first.study_uid or first.series_uid, patient)[:10]}")
        days = {scan: (day - first.day).days for scan in scans if (day := identities[scan].day) and first.day}
        if 1 < len(scans) == len(set(days.values())):
            timepoints |= {scan: f"day {count}" for scan, count in days.items()}
    return patients, timepoints


def _words(words: str) -> list[str]:
    return _WORD.findall(fold(words))


def _day(digits: str) -> date | None:
    with suppress(ValueError):
        return date.fromisoformat(digits.replace(".", ""))
    return None
