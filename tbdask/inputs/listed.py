"""The cohort that a manifest lists. What it says of a scan outranks DICOM's tags."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from tbdask.errors import UsageError
from tbdask.inputs.dicom.search import DicomScan, disguised, search, told_apart
from tbdask.inputs.dicom.series import Series
from tbdask.inputs.dicom.studies import Index
from tbdask.inputs.files import fold, is_image, list_images
from tbdask.inputs.manifest import Entry, read_manifest
from tbdask.inputs.matching import without
from tbdask.inputs.members import Cohort, EarlierIds, assemble, with_masks
from tbdask.inputs.notes import Notes
from tbdask.locations import Location, each


def listed_scans(
    manifest: Location,
    masks: Location | None,
    offered: Mapping[str, Location],
    earlier: EarlierIds,
    ignore: Location | None,
    index: Index | None,
) -> Cohort:
    entries, sentences = read_manifest(manifest)
    _check_ids(manifest, entries, {*earlier.known.values(), *earlier.reserved})
    images = {entry.name: entry.path for entry in entries if is_image(entry.name)}
    dicom = _listed_series(manifest, [entry for entry in entries if entry.name not in images], ignore, index)
    hidden = disguised(images, dicom.values())
    dicom |= {entry.row: hidden[entry.name] for entry in entries if entry.name in hidden}
    images = {name: path for name, path in images.items() if name not in hidden}
    rows = {dicom[entry.row].key if entry.row in dicom else entry.name: entry for entry in entries}
    ids = earlier.ids(images, dicom.values(), {name: row.scan for name, row in rows.items() if row.scan})
    cohort = assemble(images, list(dicom.values()), ids)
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
        cohort = with_masks(cohort, masks, without(offered, named) or offered, dicom.values(), notes)
    return replace(cohort, notes=tuple(notes.sentences))


def _listed_series(
    manifest: Location, entries: list[Entry], ignore: Location | None, index: Index | None
) -> dict[int, DicomScan]:
    """By row."""
    roots = list(dict.fromkeys(entry.path for entry in entries))
    listings = each(lambda root: list_images(root, [ignore] if ignore else []), roots, at=manifest)
    searches = search(dict(zip(roots, listings, strict=True)), index)
    scans, rows = {}, dict[tuple[str, Location | None], int]()
    for entry in entries:
        scan = searches[entry.path].scan_named(entry.series, entry.row)
        sample = scan.source.sample() if isinstance(scan.source, Series) else None  # tells copies apart
        if (row := rows.setdefault((scan.key, sample), entry.row)) != entry.row:
            raise UsageError(f"{manifest}: rows {row}, {entry.row} list the same series. Exclude one of them.")
        scans[entry.row] = scan
    return dict(zip(scans, told_apart(list(scans.values())), strict=True))


def _check_ids(manifest: Location, entries: list[Entry], earlier: Collection[str]) -> None:
    """Many file systems would store two such scans in one place."""
    spellings = {fold(scan): scan for scan in earlier}
    for entry in entries:
        if (other := spellings.get(fold(entry.scan), entry.scan)) != entry.scan:
            raise UsageError(
                f"{manifest}: row {entry.row} gives the id '{entry.scan}', but the output folder has a scan "
                f"'{other}'. Spell it that way, or choose an id that differs in more than letter case."
            )
