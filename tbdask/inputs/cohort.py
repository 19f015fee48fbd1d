"""Find a cohort's scans and masks by their names, or from a manifest."""

import os
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from tbdask.errors import UsageError, some
from tbdask.inputs.dicom.aliases import aliases, folder_names
from tbdask.inputs.dicom.privacy import patients_and_timepoints
from tbdask.inputs.dicom.search import DicomScan, disguised, is_dicom_key, search, told_apart
from tbdask.inputs.dicom.series import Series
from tbdask.inputs.dicom.studies import Index
from tbdask.inputs.files import Listing, bare, fold, is_image, is_sheet, list_images
from tbdask.inputs.ids import assign_ids, assign_wanted_ids
from tbdask.inputs.images import Source
from tbdask.inputs.matching import find_masks, masks_among, without
from tbdask.inputs.notes import Notes
from tbdask.locations import Location, S3Path, each

if TYPE_CHECKING:
    from tbdask.inputs.manifest import Entry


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
class _Earlier:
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


def find_scans(
    scans: Location,
    masks: Location | None,
    *,
    known: Mapping[str, str],
    holds: Callable[[Location, str], bool],
    ignore: Location | None,
    reserved: Collection[str] = (),
    index: Index | None = None,
) -> Cohort:
    """The scans in a folder and below it, in a manifest, or one file, with their masks; or UsageError.

    `known` maps names to the ids that earlier runs gave, and `holds(path, id)` says whether a file that seems to
    have moved has that scan's content. `ignore` is the output folder. No new scan is given a `reserved` id.
    """
    earlier = _Earlier(known, holds, reserved)
    offered = _list(masks, "--masks", skip=(ignore,)) if masks else Listing()
    if is_sheet(scans):
        return _listed_scans(scans, masks, offered.images, earlier, ignore, index)
    found = _list(scans, "SCANS", skip=(masks, ignore))
    (searched,) = search({scans.absolute(): found}, index).values()
    dicom = searched.scans()
    notes = Notes(searched.notes(), are_private=any(scan.is_private for scan in dicom))
    for listing in [found] if masks == scans else [found, offered]:
        notes.add("Left out until unpacked or converted", listing.other_formats)
        notes.add("Folders or links that cannot be read", listing.unreadable)
    spellings = [spelling for scan in dicom for spelling in scan.spellings]
    beside = masks_among(found.images, offered.images, spellings) if scans.is_dir() else set()
    images = {name: path for name, path in found.images.items() if name not in beside}
    hidden = disguised(images, dicom)
    dicom, images = [*dicom, *hidden.values()], {name: path for name, path in images.items() if name not in hidden}
    if not images and not dicom:
        advice = "give NIfTI, NRRD, MetaImage or DICOM files, or a manifest."
        raise UsageError(" ".join([f"No scans found in {scans}: {advice}", *notes.sentences]))
    cohort = _assemble(images, dicom, earlier.ids(images, dicom, {}))
    if masks:
        cohort = _with_masks(cohort, masks, without(offered.images, images), dicom, notes)
    unused = without({name: found.images[name] for name in beside}, offered.images)
    notes.add("Left out as masks, which only --masks uses", unused)
    unreadable = notes.shown(found.unreadable), cohort.unreadable
    return replace(cohort, notes=tuple(notes.sentences), unreadable=", ".join(filter(None, unreadable)))


def _listed_scans(
    manifest: Location,
    masks: Location | None,
    offered: Mapping[str, Location],
    earlier: _Earlier,
    ignore: Location | None,
    index: Index | None,
) -> Cohort:
    from tbdask.inputs.manifest import read_manifest  # pandas is slow to import, and a folder does not need it

    entries, sentences = read_manifest(manifest)
    _check_ids(manifest, entries, {*earlier.known.values(), *earlier.reserved})
    images = {entry.name: entry.path for entry in entries if is_image(entry.name)}
    dicom = _listed_series(manifest, [entry for entry in entries if entry.name not in images], ignore, index)
    hidden = disguised(images, dicom.values())
    dicom |= {entry.row: hidden[entry.name] for entry in entries if entry.name in hidden}
    images = {name: path for name, path in images.items() if name not in hidden}
    rows = {dicom[entry.row].key if entry.row in dicom else entry.name: entry for entry in entries}
    ids = earlier.ids(images, dicom.values(), {name: row.scan for name, row in rows.items() if row.scan})
    cohort = _assemble(images, list(dicom.values()), ids)
    patients = {ids[name]: row.patient for name, row in rows.items() if row.patient}
    renamed = {cohort.patients[scan]: patient for scan, patient in patients.items() if scan in cohort.patients}
    timepoints = {ids[name]: row.timepoint for name, row in rows.items() if row.timepoint}
    cohort = replace(
        cohort,
        scans=tuple(replace(scan, mask=rows[scan.name].mask) for scan in cohort.scans),
        patients={scan: renamed.get(patient, patient) for scan, patient in cohort.patients.items()} | patients,
        timepoints=timepoints if timepoints or patients else cohort.timepoints,
        aliases={spelling: renamed.get(name, name) for spelling, name in cohort.aliases.items()},
    )
    notes = Notes(sentences, are_private=any(scan.is_private for scan in cohort.scans))
    if masks and not all(scan.mask for scan in cohort.scans):
        offered, named = without(offered, images), {scan.id: scan.mask for scan in cohort.scans if scan.mask}
        cohort = _with_masks(cohort, masks, without(offered, named) or offered, dicom.values(), notes)
    return replace(cohort, notes=tuple(notes.sentences))


def _listed_series(
    manifest: Location, entries: "list[Entry]", ignore: Location | None, index: Index | None
) -> dict[int, DicomScan]:
    """By row."""
    roots = list(dict.fromkeys(entry.path for entry in entries))
    listings = each(lambda root: list_images(root, [ignore] if ignore else []), roots, at=manifest)
    searches = search(dict(zip(roots, listings, strict=True)), index)
    scans, rows = {}, dict[tuple[str, str], int]()
    for entry in entries:
        scan = searches[entry.path].scan_named(entry.series, entry.row)
        if (
            row := rows.setdefault((scan.key, str(isinstance(scan.source, Series) and scan.source.sample())), entry.row)
        ) != entry.row:
            raise UsageError(f"{manifest}: rows {row}, {entry.row} list the same series. Exclude one of them.")
        scans[entry.row] = scan
    return dict(zip(scans, told_apart(list(scans.values())), strict=True))


def _assemble(images: Mapping[str, Location], dicom: Iterable[DicomScan], ids: Mapping[str, str]) -> Cohort:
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


def _with_masks(
    cohort: Cohort, root: Location, masks: Mapping[str, Location], dicom: Iterable[DicomScan], notes: Notes
) -> Cohort:
    """An image's mask is named after its file, and a series' after its id or its folder."""
    wanting = {scan.name: scan.id for scan in cohort.scans if not scan.mask}
    names = {scan if is_dicom_key(name) else name: scan for name, scan in wanting.items()}
    names |= folder_names({wanting[one.key]: one for one in dicom if one.key in wanting})
    found = find_masks(root, masks, names, notes)
    return replace(cohort, scans=tuple(replace(scan, mask=found.get(scan.id, scan.mask)) for scan in cohort.scans))


def _check_ids(manifest: Location, entries: "list[Entry]", earlier: Collection[str]) -> None:
    """Many file systems would store two such scans in one place."""
    spellings = {fold(scan): scan for scan in earlier}
    for entry in entries:
        if (other := spellings.get(fold(entry.scan), entry.scan)) != entry.scan:
            raise UsageError(
                f"{manifest}: row {entry.row} gives the id '{entry.scan}', but the output folder has a scan "
                f"'{other}'. Spell it that way, or choose an id that differs in more than letter case."
            )


def _list(root: Location, role: str, skip: Collection[Location | None]) -> Listing:
    if not (root.exists() if isinstance(root, S3Path) else os.access(root, os.R_OK)):
        raise UsageError(f"{root}, given as {role}, does not exist or cannot be read. Check the path.")
    return list_images(root.absolute(), [folder for folder in skip if folder])
