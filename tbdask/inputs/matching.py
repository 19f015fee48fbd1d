"""Pair masks with scans by name."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping

from tbdask.errors import UsageError, some
from tbdask.inputs.files import bare, fold
from tbdask.inputs.notes import Notes
from tbdask.locations import Location, identity

MASK_SUFFIX = re.compile(r"[._-](mask|lungs|seg)$", re.IGNORECASE)


def find_masks(
    root: Location, masks: Mapping[str, Location], ids: Mapping[str, str], notes: Notes
) -> dict[str, Location]:
    """By id. `ids` are by the names that a scan goes by, which may be several."""
    where = "--masks" if notes.are_private else root
    if not masks:
        raise UsageError(f"No masks found in {where}: give NIfTI, NRRD or MetaImage files other than the scans.")
    scans = set(ids.values())
    if not root.is_dir():
        if len(scans) > 1:
            raise UsageError(f"--masks is one file, but there are {len(scans)} scans. Give a folder of masks.")
        return dict(zip(scans, masks.values(), strict=True))
    matched = _match(ids, masks, notes)
    if not matched:
        raise UsageError(
            f"No mask in {where} matches a scan. The masks are {notes.shown(masks)}; "
            f"the scans are {notes.shown(ids)}. Name the mask of scan x as x, x_mask, x_lungs or x_seg."
        )
    by_scan: dict[str, str] = {}
    for name, mask in matched.items():
        if (other := by_scan.setdefault(ids[name], mask)) != mask:
            raise UsageError(f"Two masks fit the scan {ids[name]}: {notes.shown([other, mask])}. Keep one.")
    notes.add("Masks that match no scan", masks.keys() - matched.values())
    if maskless := scans - by_scan.keys():
        notes.sentences.append(f"Scans without a mask, which will be segmented: {some(sorted(maskless))}.")
    return {scan: masks[mask] for scan, mask in by_scan.items()}


def masks_among(images: Mapping[str, Location], offered: Mapping[str, Location], series: Iterable[str]) -> set[str]:
    """The files named like masks that lie beside their scan, or in the folder of masks. `series` are DICOM's names."""
    paths = {name: fold(str(bare(name))) for name in images}
    owners = {name: MASK_SUFFIX.sub("", path) for name, path in paths.items() if MASK_SUFFIX.search(path)}
    present, folders, outside = set(paths.values()), set(map(fold, series)), without(images, offered)
    masked = set(owners.values())  # x_lungs is a scan if there is an x_lungs_mask.
    return {
        name
        for name, owner in owners.items()
        if paths[name] not in masked and (owner in present or _stem(owner) in folders or name not in outside)
    }


def without(files: Mapping[str, Location], others: Mapping[str, Location]) -> dict[str, Location]:
    targets = set(map(identity, others.values()))
    return {name: path for name, path in files.items() if identity(path) not in targets}


def _match(ids: Mapping[str, str], masks: Collection[str], notes: Notes) -> dict[str, str]:
    """From a scan's name to its mask's, given the scans' ids by name. The surest ways to match go first."""
    matched: dict[str, str] = {}
    for scan_key, mask_key in ((_path, _path), (ids.__getitem__, _path), (_stem, _stem)):
        for spelling in (str, fold):
            used = set(matched.values())
            # One of a scan's names stands for all that come to the same.
            names = {(spelling(scan_key(name)), scan): name for name, scan in ids.items()}
            scans = _group({name: key for (key, _), name in names.items()})
            keys = {name: spelling(mask_key(name)) for name in masks if name not in used}
            matched |= _pair(scans, keys, matched, notes)
    return matched


def _pair(
    scans: Mapping[str, list[str]], keys: Mapping[str, str], matched: Collection[str], notes: Notes
) -> dict[str, str]:
    # If a scan is itself called x_seg, then the mask x_seg is its mask and not x's.
    masks = _group({name: key if key in scans else MASK_SUFFIX.sub("", key) for name, key in keys.items()})
    pairs = {}
    for key, candidates in masks.items():
        rivals = scans.get(key, [])
        if all(name in matched for name in rivals):
            continue
        if len(rivals) > 1 or len(candidates) > 1:
            raise UsageError(
                f"Cannot tell which mask goes with which scan: {notes.shown(candidates)} for {notes.shown(rivals)}. "
                "Keep one mask for each scan, in the same subfolder as the scan or named by the scan's id."
            )
        pairs[rivals[0]] = candidates[0]
    return pairs


def _path(name: str) -> str:
    return str(bare(name))


def _stem(name: str) -> str:
    return bare(name).name


def _group(keys: Mapping[str, str]) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for name, key in keys.items():
        groups[key].append(name)
    return dict(groups)
