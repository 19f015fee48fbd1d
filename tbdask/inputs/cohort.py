"""Find a cohort's scans and masks by their names, or from a manifest."""

import os
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace

from tbdask.errors import UsageError
from tbdask.inputs.dicom.search import disguised, search
from tbdask.inputs.dicom.studies import Index
from tbdask.inputs.files import Listing, is_sheet, list_images
from tbdask.inputs.matching import masks_among, without
from tbdask.inputs.members import Cohort, EarlierIds, assemble, with_masks
from tbdask.inputs.notes import Notes
from tbdask.locations import Location, S3Path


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
    earlier = EarlierIds(known, holds, reserved)
    offered = _list(masks, "--masks", skip=(ignore,)) if masks else Listing()
    if is_sheet(scans):
        from tbdask.inputs.listed import listed_scans  # pandas is slow to import, and a folder does not need it

        return listed_scans(scans, masks, offered.images, earlier, ignore, index)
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
    cohort = assemble(images, dicom, earlier.ids(images, dicom, {}))
    if masks:
        cohort = with_masks(cohort, masks, without(offered.images, images), dicom, notes)
    unused = without({name: found.images[name] for name in beside}, offered.images)
    notes.add("Left out as masks, which only --masks uses", unused)
    unreadable = notes.shown(found.unreadable), cohort.unreadable
    return replace(cohort, notes=tuple(notes.sentences), unreadable=", ".join(filter(None, unreadable)))


def _list(root: Location, role: str, skip: Collection[Location | None]) -> Listing:
    if not (root.exists() if isinstance(root, S3Path) else os.access(root, os.R_OK)):
        raise UsageError(f"{root}, given as {role}, does not exist or cannot be read. Check the path.")
    return list_images(root.absolute(), [folder for folder in skip if folder])
