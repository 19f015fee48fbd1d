"""A cohort's scans, with the ids, patients and masks that they are given."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace

from tbdask.errors import some
from tbdask.inputs.dicom.aliases import aliases, folder_names
from tbdask.inputs.dicom.privacy import patients_and_timepoints
from tbdask.inputs.dicom.search import DicomScan, is_dicom_key
from tbdask.inputs.dicom.series import Series
from tbdask.inputs.files import bare
from tbdask.inputs.ids import assign_ids, assign_wanted_ids
from tbdask.inputs.images import Source
from tbdask.inputs.matching import find_masks
from tbdask.inputs.notes import Notes
from tbdask.locations import Location


@dataclass(frozen=True)
class ScanFiles:
    """One scan. `name` is its POSIX path below SCANS or in the manifest, or a key for DICOM. Paths are absolute."""

    id: str
    name: str
    path: Source
    mask: Location | None
    flags: tuple[str, ...] = ()  # about how it was chosen
    is_private: bool = False

    def redacted(self, message: str) -> str:
        """Without the names of its files, if they may be the patient's."""
        if not self.is_private:
            return message
        for path, stand_in in ((self.path, self.id), (self.mask, f"The mask of {self.id}")):
            if isinstance(path, Location):
                message = message.replace(str(path), stand_in).replace(str(path.parent), "…")
                if (stem := bare(path.name).name) not in self.id:  # of a data file beside the header
                    message = message.replace(f"{stem}.", "….")
        return f"{message} `tbdask check --manifest` shows where its files are."


@dataclass(frozen=True)
class Cohort:
    """The scans in order of id, and sentences about what was left out."""

    scans: tuple[ScanFiles, ...]
    notes: tuple[str, ...]
    unreadable: str = ""  # the folders, links and archives that may hide more scans
    patients: Mapping[str, str] = field(default_factory=dict)  # by scan, as far as a manifest or DICOM names them
    timepoints: Mapping[str, str] = field(default_factory=dict)
    aliases: Mapping[str, str] = field(default_factory=dict)  # from DICOM's ids and folders to patients and scans
    cells: Mapping[str, Mapping[str, object]] = field(default_factory=dict)  # how a manifest would name DICOM scans


@dataclass(frozen=True)
class EarlierIds:
    """What an output folder has given out. `find_scans` describes the fields."""

    known: Mapping[str, str]
    holds: Callable[[Location, str], bool]
    reserved: Collection[str]

    def ids(
        self, images: Mapping[str, Location], dicom: Iterable[DicomScan], given: Mapping[str, str]
    ) -> dict[str, str]:
        """By name. A manifest's ids are `given`."""
        taken = set(given.values())
        known = {name: scan for name, scan in self.known.items() if scan not in taken}
        ids = assign_ids(
            [name for name in images if name not in given],
            known,
            lambda name, scan: images[name].is_file() and self.holds(images[name], scan),
            {*taken, *self.reserved},
        )
        wanted = {scan.key: scan.name for scan in dicom if scan.key not in given}
        series = {name: scan for name, scan in known.items() if is_dicom_key(name)}
        taken |= {*ids.values(), *known.values(), *self.reserved}
        return {**given, **ids, **assign_wanted_ids(wanted, series, taken)}


def assemble(images: Mapping[str, Location], dicom: Iterable[DicomScan], ids: Mapping[str, str]) -> Cohort:
    by_id = {ids[one.key]: one for one in dicom}
    scans = [ScanFiles(ids[name], name, path, None) for name, path in images.items()]
    scans += [
        ScanFiles(scan, one.key, _source(one, scan), None, one.flags, one.is_private) for scan, one in by_id.items()
    ]
    patients, timepoints = patients_and_timepoints({scan: one.identity for scan, one in by_id.items() if one.identity})
    return Cohort(
        scans=tuple(sorted(scans, key=lambda scan: scan.id)),
        notes=(),
        unreadable=some(scan.id for scan in scans if isinstance(scan.path, Series) and not scan.path.sample()),
        patients=patients,
        timepoints=timepoints,
        aliases=aliases(by_id, patients),
        cells={scan: one.cells for scan, one in by_id.items()},
    )


def _source(scan: DicomScan, scan_id: str) -> Source:
    return replace(scan.source, name=scan_id) if isinstance(scan.source, Series) else scan.source


def with_masks(
    cohort: Cohort, root: Location, masks: Mapping[str, Location], dicom: Iterable[DicomScan], notes: Notes
) -> Cohort:
    """An image's mask is named after its file, and a series' after its id or its folder."""
    wanting = {scan.name: scan.id for scan in cohort.scans if not scan.mask}
    names = {scan if is_dicom_key(name) else name: scan for name, scan in wanting.items()}
    names |= folder_names({wanting[one.key]: one for one in dicom if one.key in wanting})
    found = find_masks(root, masks, names, notes)
    return replace(cohort, scans=tuple(replace(scan, mask=found.get(scan.id, scan.mask)) for scan in cohort.scans))
