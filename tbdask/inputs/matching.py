"""Pair masks with scans by name."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping

from tbdask.errors import UsageError
from tbdask.inputs.files import bare, fold

MASK_SUFFIX = re.compile(r"[_-](mask|lungs|seg)$", re.IGNORECASE)


def match_masks(ids: Mapping[str, str], masks: Collection[str]) -> dict[str, str]:
    """From a scan's name to its mask's, given the scans' ids by name. The surest ways to match go first."""
    matched: dict[str, str] = {}
    for scan_key, mask_key in ((_path, _path), (ids.__getitem__, _path), (_stem, _stem)):
        for spelling in (str, fold):
            used = set(matched.values())
            scans = _group({name: spelling(scan_key(name)) for name in ids})
            keys = {name: spelling(mask_key(name)) for name in masks if name not in used}
            matched |= _pair(scans, keys, matched)
    return matched


def _pair(scans: Mapping[str, list[str]], keys: Mapping[str, str], matched: Collection[str]) -> dict[str, str]:
    # If a scan is itself called x_seg, then the mask x_seg is its mask and not x's.
    masks = _group({name: key if key in scans else MASK_SUFFIX.sub("", key) for name, key in keys.items()})
    pairs = {}
    for key, candidates in masks.items():
        rivals = scans.get(key, [])
        if all(name in matched for name in rivals):
            continue
        if len(rivals) > 1 or len(candidates) > 1:
            raise UsageError(
                f"Cannot tell which mask goes with which scan: {', '.join(candidates)} for {', '.join(rivals)}. "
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
