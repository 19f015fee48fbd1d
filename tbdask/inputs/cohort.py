"""Find a cohort's scans and masks by their names, or from a manifest."""

import os
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from tbdask.errors import UsageError, some
from tbdask.inputs.files import Listing, bare, fold, is_sheet, list_images
from tbdask.inputs.ids import assign_ids
from tbdask.inputs.matching import MASK_SUFFIX, match_masks
from tbdask.locations import Location, S3Path, identity

if TYPE_CHECKING:
    from tbdask.inputs.manifest import Entry


@dataclass(frozen=True)
class ScanFiles:
    """One scan. `name` is its POSIX path below SCANS, or in the manifest; the paths are absolute."""

    id: str
    name: str
    path: Location
    mask: Location | None


@dataclass(frozen=True)
class Cohort:
    """The scans in order of id, and sentences about what was left out."""

    scans: tuple[ScanFiles, ...]
    notes: tuple[str, ...]
    unreadable: tuple[str, ...] = ()  # folders and links below SCANS that may hide more scans
    patients: Mapping[str, str] = field(default_factory=dict)  # by scan, as far as a manifest names them
    timepoints: Mapping[str, str] = field(default_factory=dict)


def find_scans(
    scans: Location,
    masks: Location | None,
    *,
    known: Mapping[str, str],
    holds: Callable[[Location, str], bool],
    ignore: Location | None,
    reserved: Collection[str] = (),
) -> Cohort:
    """The scans in a folder and below it, in a manifest, or one file, with their masks; or UsageError.

    `known` maps names to the ids that earlier runs gave, and `holds(path, id)` says whether a file that seems to
    have moved has that scan's content. `ignore` is the output folder. No new scan is given a `reserved` id.
    """
    if is_sheet(scans):
        return _listed_scans(scans, masks, known, holds, ignore, reserved)
    found = _list(scans, "SCANS", skip=(masks, ignore))
    offered = _list(masks, "--masks", skip=(ignore,)) if masks else Listing()
    beside = _masks_among(found.images, offered.images) if scans.is_dir() else set()
    paths = {name: path for name, path in found.images.items() if name not in beside}
    notes = _left_out(found) + (_left_out(offered) if masks != scans else [])
    if not paths:
        raise UsageError(" ".join([f"No scans found in {scans}: give .nii or .nii.gz files, or a manifest.", *notes]))
    ids = assign_ids(paths, known, lambda name, scan: holds(paths[name], scan), reserved)
    mask_paths, mask_notes = _find_masks(masks, _without(offered.images, paths), ids) if masks else ({}, [])
    unused = _without({name: found.images[name] for name in beside}, offered.images)
    notes += mask_notes + _note("Left out as masks, which only --masks uses", unused)
    files = (ScanFiles(ids[name], name, path, mask_paths.get(name)) for name, path in paths.items())
    return Cohort(_by_id(files), tuple(notes), tuple(found.unreadable))


def _listed_scans(
    manifest: Location,
    masks: Location | None,
    known: Mapping[str, str],
    holds: Callable[[Location, str], bool],
    ignore: Location | None,
    reserved: Collection[str],
) -> Cohort:
    from tbdask.inputs.manifest import read_manifest  # pandas is slow to import, and a folder does not need it

    entries, notes = read_manifest(manifest)
    paths = {entry.name: entry.path for entry in entries}
    _check_ids(manifest, entries, {*known.values(), *reserved})
    ids = {entry.name: entry.scan for entry in entries if entry.scan}
    taken = set(ids.values())
    ids |= assign_ids(
        [name for name in paths if name not in ids],
        {name: scan for name, scan in known.items() if scan not in taken},
        lambda name, scan: paths[name].is_file() and holds(paths[name], scan),
        {*taken, *reserved},
    )
    mask_paths = {entry.name: entry.mask for entry in entries if entry.mask}
    if masks and (maskless := {name: scan for name, scan in ids.items() if name not in mask_paths}):
        offered = _without(_list(masks, "--masks", skip=(ignore,)).images, paths)
        matched, mask_notes = _find_masks(masks, _without(offered, mask_paths) or offered, maskless)
        mask_paths, notes = mask_paths | matched, notes + mask_notes
    return Cohort(
        _by_id(ScanFiles(ids[name], name, path, mask_paths.get(name)) for name, path in paths.items()),
        tuple(notes),
        patients={ids[entry.name]: entry.patient for entry in entries if entry.patient},
        timepoints={ids[entry.name]: entry.timepoint for entry in entries if entry.timepoint},
    )


def _check_ids(manifest: Location, entries: "list[Entry]", earlier: Collection[str]) -> None:
    """Many file systems would store two such scans in one place."""
    spellings = {fold(scan): scan for scan in earlier}
    for entry in entries:
        if (other := spellings.get(fold(entry.scan), entry.scan)) != entry.scan:
            raise UsageError(
                f"{manifest}: row {entry.row} gives the id '{entry.scan}', but the output folder has a scan "
                f"'{other}'. Spell it that way, or choose an id that differs in more than letter case."
            )


def _by_id(files: Iterable[ScanFiles]) -> tuple[ScanFiles, ...]:
    return tuple(sorted(files, key=lambda scan: scan.id))


def _list(root: Location, role: str, skip: Collection[Location | None]) -> Listing:
    if not (root.exists() if isinstance(root, S3Path) else os.access(root, os.R_OK)):
        raise UsageError(f"{root}, given as {role}, does not exist or cannot be read. Check the path.")
    return list_images(root.absolute(), [folder for folder in skip if folder])


def _masks_among(images: Mapping[str, Location], offered: Mapping[str, Location]) -> set[str]:
    """The files named like masks that lie beside their scan, or in the folder of masks."""
    paths = {name: fold(str(bare(name))) for name in images}
    owners = {name: MASK_SUFFIX.sub("", path) for name, path in paths.items() if MASK_SUFFIX.search(path)}
    present, outside = set(paths.values()), _without(images, offered)
    masked = set(owners.values())  # x_lungs is a scan if there is an x_lungs_mask.
    return {
        name
        for name, owner in owners.items()
        if paths[name] not in masked and (owner in present or name not in outside)
    }


def _without(files: Mapping[str, Location], others: Mapping[str, Location]) -> dict[str, Location]:
    targets = {identity(path) for path in others.values()}
    return {name: path for name, path in files.items() if identity(path) not in targets}


def _find_masks(
    root: Location, masks: Mapping[str, Location], ids: Mapping[str, str]
) -> tuple[dict[str, Location], list[str]]:
    """Each mask under its scan's name, and notes on what has no partner."""
    if not masks:
        raise UsageError(f"No masks found in {root}: give .nii or .nii.gz files other than the scans themselves.")
    if not root.is_dir():
        if len(ids) > 1:
            raise UsageError(f"--masks {root} is one file, but there are {len(ids)} scans. Give a folder of masks.")
        return dict(zip(ids, masks.values(), strict=True)), []
    matched = match_masks(ids, masks)
    if not matched:
        raise UsageError(
            f"No mask in {root} matches a scan. The masks are {some(sorted(masks))}; "
            f"the scans are {some(sorted(ids))}. Name the mask of scan x as x, x_mask, x_lungs or x_seg."
        )
    notes = _note("Masks that match no scan", masks.keys() - matched.values())
    notes += _note("Scans without a mask, which will be segmented", ids.keys() - matched.keys())
    return {scan: masks[mask] for scan, mask in matched.items()}, notes


def _left_out(listing: Listing) -> list[str]:
    return [
        *_note("Left out until unpacked or converted to NIfTI", listing.other_formats),
        *_note("Folders or links that cannot be read", listing.unreadable),
    ]


def _note(subject: str, names: Collection[str]) -> list[str]:
    return [f"{subject}: {some(sorted(names))}."] if names else []
