"""The hospital's names for DICOM scans and their patients, by which masks and label tables may go on calling them."""

from collections import Counter
from collections.abc import Iterable, Mapping

from tbdask.inputs.dicom.search import DicomScan
from tbdask.inputs.files import fold


def folder_names(scans: Mapping[str, DicomScan]) -> dict[str, str]:
    """The names of the folders that hold just one scan, with its id."""
    return _unambiguous((spelling, scan) for scan, found in scans.items() for spelling in found.spellings)


def aliases(scans: Mapping[str, DicomScan], patients: Mapping[str, str]) -> dict[str, str]:
    """From a folder's name or a PatientID to the scan or the patient that it stands for. Both arguments are by id."""
    of_patients = [(scans[scan], patient) for scan, patient in patients.items()]
    folders = _unambiguous((spelling, patient) for found, patient in of_patients for spelling in found.spellings)
    ids = _unambiguous((found.identity.patient_id, patient) for found, patient in of_patients if found.identity)
    return folders | folder_names(scans) | ids


def _unambiguous(pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    distinct = sorted({(name, meaning) for name, meaning in pairs if name})
    uses = Counter(fold(name) for name, _ in distinct)
    return {name: meaning for name, meaning in distinct if uses[fold(name)] == 1}
