"""Find a cohort's scans and masks by their names."""

import os
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from tbdask.errors import UsageError, some
from tbdask.inputs.files import Listing, bare, fold, list_images
from tbdask.inputs.ids import assign_ids
from tbdask.inputs.matching import MASK_SUFFIX, match_masks


@dataclass(frozen=True)
class ScanFiles:
    """One scan. `name` is its POSIX path below SCANS; the paths are absolute."""

    id: str
    name: str
    path: Path
    mask: Path | None


@dataclass(frozen=True)
class Cohort:
    """The scans in order of id, and sentences about what was left out."""

    scans: tuple[ScanFiles, ...]
    notes: tuple[str, ...]
    unreadable: tuple[str, ...]  # folders and links below SCANS that may hide more scans


def find_scans(
    scans: Path,
    masks: Path | None,
    *,
    known: Mapping[str, str],
    holds: Callable[[Path, str], bool],
    ignore: Path | None,
) -> Cohort:
    """The scans in a folder and below it, or one file, with their masks; or UsageError.

    `known` maps names to the ids that earlier runs gave, and `holds(path, id)` says whether a file that seems to
    have moved has that scan's content. `ignore` is the output folder.
    """
    found = _list(scans, "SCANS", skip=(masks, ignore))
    offered = _list(masks, "--masks", skip=(ignore,)) if masks else Listing()
    beside = _masks_among(found.images, offered.images) if scans.is_dir() else set()
    paths = {name: path for name, path in found.images.items() if name not in beside}
    notes = _left_out(found) + (_left_out(offered) if masks != scans else [])
    if not paths:
        raise UsageError(" ".join([f"No scans found in {scans}: give .nii or .nii.gz files.", *notes]))
    ids = assign_ids(paths, known, lambda name, scan: holds(paths[name], scan))
    mask_paths, mask_notes = _find_masks(masks, _without(offered.images, paths), ids) if masks else ({}, [])
    unused = _without({name: found.images[name] for name in beside}, offered.images)
    notes += mask_notes + _note("Left out as masks, which only --masks uses", unused)
    files = (ScanFiles(ids[name], name, path, mask_paths.get(name)) for name, path in paths.items())
    return Cohort(tuple(sorted(files, key=lambda scan: scan.id)), tuple(notes), tuple(found.unreadable))


def _list(root: Path, role: str, skip: Collection[Path | None]) -> Listing:
    if not os.access(root, os.R_OK):
        raise UsageError(f"{root}, given as {role}, does not exist or cannot be read. Check the path.")
    return list_images(root.absolute(), [folder for folder in skip if folder])


def _masks_among(images: Mapping[str, Path], offered: Mapping[str, Path]) -> set[str]:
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


def _without(files: Mapping[str, Path], others: Mapping[str, Path]) -> dict[str, Path]:
    targets = {os.path.realpath(path) for path in others.values()}
    return {name: path for name, path in files.items() if os.path.realpath(path) not in targets}


def _find_masks(root: Path, masks: Mapping[str, Path], ids: Mapping[str, str]) -> tuple[dict[str, Path], list[str]]:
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
