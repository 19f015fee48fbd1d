"""The DICOM scans below a path, each with a name that may be shown."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain

from tbdask.errors import ScanError, some
from tbdask.inputs.dicom.bundles import Bundle, archived_bundles, digest, loose_bundles
from tbdask.inputs.dicom.privacy import Identity
from tbdask.inputs.dicom.series import Series
from tbdask.inputs.dicom.stacks import read_contents
from tbdask.inputs.dicom.studies import Candidate, Index, Study, find_studies
from tbdask.inputs.files import Listing
from tbdask.locations import Location, each, identity

_KEY = "DICOM "


@dataclass(frozen=True)
class DicomScan:
    key: str  # stands for it from run to run
    wanted_id: str
    series: Series
    identity: Identity | None = None
    is_private: bool = True  # whether the names of its files may identify the patient
    spellings: tuple[str, ...] = ()  # that users may call it by
    flags: tuple[str, ...] = ()
    cells: Mapping[str, object] = field(default_factory=dict)  # for a manifest


@dataclass(frozen=True)
class Search:
    """What lies below `root`."""

    root: Location
    studies: list[Study]
    left_out: Counter[str]
    refused: dict[Location, str]  # archives, and why

    def scans(self) -> list[DicomScan]:
        """The best series of each study. An archive that cannot be opened is a scan that fails."""
        each(lambda study: study.series[0].identity, self.studies, at=self.root)
        scans = [self._scan(study, study.series[0]) for study in self.studies]
        places = Counter(chain.from_iterable(_folders(study) for study in self.studies))
        scans = [replace(scan, cells=_cells(study, places)) for scan, study in zip(scans, self.studies, strict=True)]
        return told_apart([*scans, *(_failing(archive, fault) for archive, fault in self.refused.items())])

    def scan_named(self, series: str) -> DicomScan:
        """The one scan that a manifest's row means."""
        if series:
            found = [(study, one) for study in self.studies for one in study.series if one.answers_to(series)]
        else:
            found = [(study, study.series[0]) for study in self.studies]
        if found and all(study is found[0][0] for study, _ in found):
            return self._scan(*found[0], below=self.root.name if self.root.is_dir() else "")
        if found:
            fault = f"its path holds {len(found)} such studies. Give the series' UID, as `tbdask check` drafts it."
        elif self.studies:
            present = some(one.slices for study in self.studies for one in study.series)
            fault = f"its path has no such series, but {present}. Correct the manifest's column 'series'."
        else:
            fault = next(iter(self.refused.values()), "its path holds no DICOM series. Correct the manifest.")
        return _failing(self.root, fault, series)

    def notes(self) -> list[str]:
        others = sum(len(study.series) - 1 for study in self.studies)
        choice = f"{others} more DICOM series are not read. A manifest from `tbdask check` can choose them."
        return [
            *([f"Left out of the DICOM files: {_counted(self.left_out)}."] if self.left_out else []),
            *[choice][:others],
        ]

    def _scan(self, study: Study, chosen: Candidate, below: str = "") -> DicomScan:
        who, place = chosen.identity, f"{below}/{chosen.place}".strip("/") or self.root.name
        joined = place.replace("/", "_")
        name = f"ct-{chosen.token}" if who.is_revealed_by(place) else joined
        flags = [f"DICOM {chosen.slices} chosen of {len(study.series)}"] if len(study.series) > 1 else []
        flags += [f"left out: {_counted(study.left_out)}"] if study.left_out else []
        folders = place.split("/")
        return DicomScan(
            key=_KEY + chosen.token,
            wanted_id=name,
            series=Series(f"{name}, DICOM {chosen.slices}", chosen.slices),
            identity=who,
            is_private=not who.is_deidentified,
            spellings=tuple(
                dict.fromkeys((joined, *("_".join(folders[:n]) for n in range(1, len(folders))), *folders))
            ),
            flags=tuple(flags),
        )


def search(listings: Mapping[Location, Listing], index: Index | None = None) -> dict[Location, Search]:
    """The headers below all roots are read in one go."""
    refused: dict[Location, dict[Location, str]] = {root: {} for root in listings}
    bundles = {root: list(_bundles(listing, refused[root])) for root, listing in listings.items()}
    every = list(chain.from_iterable(bundles.values()))
    contents = iter(index(every) if index else map(read_contents, every))
    return {
        root: Search(root, *find_studies([(bundle, next(contents)) for bundle in below]), refused[root])
        for root, below in bundles.items()
    }


def is_dicom_key(name: str) -> bool:
    return name.startswith(_KEY) and "." not in name


def _bundles(listing: Listing, refused: dict[Location, str]) -> Iterator[Bundle]:
    yield from loose_bundles(listing.maybe_dicom)
    for name, archive in listing.zips.items():
        try:
            yield from archived_bundles(name, archive)
        except ScanError as fault:
            refused[archive] = str(fault)


def _failing(path: Location, fault: str, series: str = "") -> DicomScan:
    """Without tags to go by, any name may be the patient's."""
    token = digest(identity(path), series)[:10]
    return DicomScan(_KEY + token, f"ct-{token}", Series(f"ct-{token}", fault), cells={"path": path})


def told_apart(scans: Sequence[DicomScan]) -> list[DicomScan]:
    """Copies share a key, and the studies of one folder its name."""
    names, keys = Counter(scan.wanted_id for scan in scans), Counter[str]()
    distinct = []
    for scan in scans:
        keys[scan.key] += 1
        token = scan.key.removeprefix(_KEY)
        is_shared = names[scan.wanted_id] > 1 and token not in scan.wanted_id
        key = scan.key if keys[scan.key] == 1 else f"{scan.key} copy {keys[scan.key]}"
        distinct.append(replace(scan, key=key, wanted_id=f"{scan.wanted_id}_{token}" if is_shared else scan.wanted_id))
    return distinct


def _lineage(path: Location) -> list[Location]:
    return [path] if path == path.parent else [path, *_lineage(path.parent)]


def _folders(study: Study) -> set[Location]:
    """All that have some of the study below them."""
    return {folder for one in study.series for bundle in one.slices.bundles for folder in _lineage(bundle.container)}


def _cells(study: Study, studies_below: Mapping[Location, int]) -> dict[str, object]:
    """The path holds every series to choose from, if it can without holding another study."""

    def common_folder(series: Sequence[Candidate]) -> Location:
        first, *others = (_lineage(bundle.container) for one in series for bundle in one.slices.bundles)
        return next(folder for folder in first if all(folder in lineage for lineage in others))

    def name(one: Candidate) -> str:
        is_plain = studies_below[path] == 1 and numbers.count(one.slices.traits.number) == 1 and None not in numbers
        return str(one.slices.traits.number) if is_plain else one.identity.series_uid

    numbers = [one.slices.traits.number for one in study.series]
    if studies_below[path := common_folder(study.series)] > 1:
        path = common_folder(study.series[:1])
    choices = (f"{name(one)}: {one.identity.description}, {one.slices}" for one in study.series)
    return {"path": path, "series": name(study.series[0]), "choices": "; ".join(choices)}


def _counted(kinds: Counter[str]) -> str:
    return ", ".join(f"{count} × {kind}" for kind, count in sorted(kinds.items()))
