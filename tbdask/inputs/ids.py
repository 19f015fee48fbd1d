"""Give each scan an id that is unique, safe as a file name, and never changes."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping
from itertools import chain, count
from pathlib import PurePosixPath

from tbdask.inputs.files import bare, fold

_MAX_ID_BYTES = 200  # File names end at 255, and a number and an extension may follow.
_UNSAFE = re.compile(r"^\.|[/\\\x00-\x1f\x7f\ud800-\udfff]")  # Surrogates stand for bytes that are not UTF-8.


def assign_ids(
    names: Collection[str], known: Mapping[str, str], holds: Callable[[str, str], bool], reserved: Collection[str] = ()
) -> dict[str, str]:
    """An id for each name. Those of earlier runs, `known` by name, never go to another scan, nor do the `reserved`.

    `holds(name, id)` says whether a file has the content that the id stood for.
    """
    # A renamed scan may be known under both names. Should both turn up, the later one keeps the id.
    owners = {scan_id: name for name, scan_id in known.items() if name in names}
    ids = {name: scan_id for scan_id, name in owners.items()}
    for same_scan in (_recompressed, _moved):
        taken = set(ids.values())
        gone = {name: scan_id for name, scan_id in known.items() if scan_id not in taken}
        heirs = _inherit([name for name in names if name not in ids], gone, same_scan)
        ids |= {name: scan_id for name, scan_id in heirs.items() if same_scan is _recompressed or holds(name, scan_id)}
    return ids | _fresh_ids(names, ids, {fold(scan_id) for scan_id in (*known.values(), *reserved)})


def assign_wanted_ids(wanted: Mapping[str, str], known: Mapping[str, str], taken: Collection[str]) -> dict[str, str]:
    """For DICOM series, by key. One that has taken another's place takes its id, as a replaced file does."""
    ids = {key: known[key] for key in wanted if key in known}
    used = set(map(fold, taken))
    vacant = set(known.values()) - set(ids.values())
    for key, name in ((key, _safe(name)) for key, name in wanted.items() if key not in ids):
        ids[key] = name if name in vacant else _first_free(name, used)
        vacant.discard(name)
    return ids


def is_safe(scan_id: str) -> bool:
    return scan_id == _safe(scan_id)


def _inherit(
    names: list[str], gone: Mapping[str, str], same_scan: Callable[[PurePosixPath, PurePosixPath], bool]
) -> dict[str, str]:
    """The ids of scans that only changed their name, where there is no doubt which became which."""
    by_stem = defaultdict(list)
    for name, scan_id in gone.items():
        by_stem[bare(name).name].append((bare(name), scan_id))
    paths = {name: bare(name) for name in names}
    pairs = {
        (name, scan_id) for name, new in paths.items() for old, scan_id in by_stem[new.name] if same_scan(old, new)
    }
    per_name, per_id = Counter(name for name, _ in pairs), Counter(scan_id for _, scan_id in pairs)
    return {name: scan_id for name, scan_id in pairs if per_name[name] == per_id[scan_id] == 1}


def _recompressed(old: PurePosixPath, new: PurePosixPath) -> bool:
    return old == new


def _moved(old: PurePosixPath, new: PurePosixPath) -> bool:
    """Folders were added or taken away. From anna/ct to boris/ct is no move: that is another patient."""
    short, long = sorted((old.parts[:-1], new.parts[:-1]), key=len)
    return short in (long[: len(short)], long[len(long) - len(short) :])


def _fresh_ids(names: Collection[str], ids: Mapping[str, str], taken: set[str]) -> dict[str, str]:
    stems = {name: _safe(bare(name).name) for name in names}
    uses = Counter(map(fold, stems.values()))
    clashes = {name: uses[fold(stem)] > 1 or fold(stem) in taken for name, stem in stems.items() if name not in ids}
    fresh = {}
    for name in sorted(clashes, key=lambda name: (clashes[name], name)):  # Plain names choose first.
        parts = (part for part in bare(name).parts if part not in {"/", ".."})  # a manifest's path may have these
        wanted = _safe("_".join(parts)) if clashes[name] else stems[name]
        fresh[name] = _first_free(wanted, taken)
    return fresh


def _first_free(wanted: str, taken: set[str]) -> str:
    choices = chain([wanted], (f"{wanted}_{number}" for number in count(2)))
    taken.add(fold(free := next(choice for choice in choices if fold(choice) not in taken)))
    return free


def _safe(text: str) -> str:
    return _UNSAFE.sub("_", text).encode()[:_MAX_ID_BYTES].decode(errors="ignore") or "scan"
