"""The DICOM scans below a path, each with a name that may be shown."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain

from tbdask.errors import ScanError, some
from tbdask.inputs.dicom.bundles import Bundle, archived_bundles, digest, loose_bundles
from tbdask.inputs.dicom.cells import manifest_cells
from tbdask.inputs.dicom.privacy import Identity, Secrets
from tbdask.inputs.dicom.series import Series
from tbdask.inputs.dicom.stacks import read_contents
from tbdask.inputs.dicom.studies import Candidate, Index, Sorted, Study, identity_in, sort_into_studies
from tbdask.inputs.files import Listing, bare
from tbdask.locations import Location, each, identity

_KEY = "DICOM "


@dataclass(frozen=True)
class DicomScan:
    key: str  # stands for it from run to run
    name: str  # the id that it would like
    source: Series | Location  # an image, if it is named after one of DICOM's patients
    identity: Identity | None = None
    spellings: tuple[str, ...] = ()  # that users may call it by
    flags: tuple[str, ...] = ()
    cells: Mapping[str, object] = field(default_factory=dict)  # for a manifest

    @property
    def is_private(self) -> bool:
        """Whether the names of its files may identify the patient."""
        return not (self.identity and self.identity.is_deidentified)


@dataclass(frozen=True)
class Search:
    """What lies below `root`."""

    root: Location
    found: Sorted
    refused: dict[Location, str]  # archives, and why

    def scans(self) -> list[DicomScan]:
        """The best series of each study. What was meant to be a CT and cannot be read is a scan too, which fails."""
        studies = self.found.studies
        scans = [
            replace(self._scan(study, study.series[0]), cells=cells)
            for study, cells in zip(studies, manifest_cells(studies), strict=True)
        ]
        scans += [self._wreck(bundle, kinds) for bundle, kinds in self.found.wrecks.items()]
        return told_apart([*scans, *(_failing(archive, fault) for archive, fault in self.refused.items())])

    def scan_named(self, series: str, row: int) -> DicomScan:
        """The one scan that a manifest's row means."""
        studies = self.found.studies
        if series:
            named = [(study, one) for study in studies for one in study.series if one.answers_to(series)]
        else:
            named = [(study, study.series[0]) for study in studies]
        if named and all(study is named[0][0] for study, _ in named):
            return self._scan(*named[0], below=self.root.name if self.root.is_dir() else "")
        if named:
            fault = f"its path holds {len(named)} such studies. Give the series' UID, as `tbdask check` drafts it."
        elif studies:
            asked = f"series {series}" if series.isdecimal() and len(series) < 6 else "such series"
            present = some(one.slices for study in studies for one in study.series)
            fault = f"its path has no {asked}, but {present}. Correct the manifest's column 'series'."
        elif self.found.wrecks:
            fault = _no_volume(self.found.left_out)
        else:
            lack = "holds no DICOM series" if self.root.exists() else "does not exist"
            fault = next(iter(self.refused.values()), f"its path {lack}. Correct the manifest.")
        return _failing(self.root, f"row {row} of the manifest: {fault}", series)

    def notes(self) -> list[str]:
        notes = [f"Left out of the DICOM files: {_counted(self.found.left_out)}."] if self.found.left_out else []
        if others := sum(len(study.series) - 1 for study in self.found.studies):
            notes.append(f"{others} more DICOM series are not read. A manifest from `tbdask check` can choose them.")
        return notes

    @cached_property
    def _secrets_by_patient(self) -> Mapping[str, list[Secrets]]:
        """A folder may bear the date of the patient's other study."""
        secrets = defaultdict(list)
        for who in each(lambda study: study.series[0].identity, self.found.studies, at=self.root):
            secrets[who.patient_id].append(who.secrets)
        return secrets

    def _name(self, place: str, who: Identity | None, token: str) -> str:
        others = self._secrets_by_patient.get(who.patient_id, []) if who and who.patient_id else []
        is_harmless = who and (who.is_deidentified or not Secrets.pooled([who.secrets, *others]).may_be_in(place))
        return place.replace("/", "_") if is_harmless else f"ct-{token}"

    def _scan(self, study: Study, chosen: Candidate, below: str = "") -> DicomScan:
        place = f"{below}/{chosen.place}".strip("/") or self.root.name
        series = Series(name := self._name(place, chosen.identity, chosen.token), chosen.slices)
        return DicomScan(
            _KEY + chosen.token, name, series, chosen.identity, _spellings(place), tuple(_flags(study, chosen))
        )

    def _wreck(self, bundle: Bundle, kinds: Counter[str]) -> DicomScan:
        scan = _failing(bundle.container, _no_volume(kinds), bundle.folder)
        place, who = bundle.folder or self.root.name, identity_in(bundle, len(bundle.names) // 2)
        name = self._name(place, who if who and who.patient_id else None, scan.key.removeprefix(_KEY))
        return replace(scan, name=name, identity=who, spellings=_spellings(place))


def search(listings: Mapping[Location, Listing], index: Index | None = None) -> dict[Location, Search]:
    """The headers below all roots are read in one go."""
    refused: dict[Location, dict[Location, str]] = {root: {} for root in listings}
    bundles = {root: list(_bundles(listing, refused[root])) for root, listing in listings.items()}
    every = list(chain.from_iterable(bundles.values()))
    contents = iter(index(every) if index else map(read_contents, every))
    return {
        root: Search(root, sort_into_studies([(bundle, next(contents)) for bundle in below]), refused[root])
        for root, below in bundles.items()
    }


def disguised(images: Mapping[str, Location], scans: Iterable[DicomScan]) -> dict[str, DicomScan]:
    """By name, the images that are named after a patient of the DICOM files, as a converter's output is."""
    people = [scan.identity for scan in scans if scan.identity and scan.is_private]
    everyone = Secrets.pooled([Secrets(), *(who.secrets for who in people)]).distinctive()
    found = {}
    for name in filter(everyone.are_in, images) if people else ():
        token = digest(min(who.study_uid for who in people if who.secrets.distinctive().are_in(name)), name)[:10]
        found[name] = DicomScan(_KEY + token, f"ct-{token}", images[name], spellings=_spellings(str(bare(name))))
    return found


def is_dicom_key(name: str) -> bool:
    return name.startswith(_KEY) and "." not in name


def told_apart(scans: Sequence[DicomScan]) -> list[DicomScan]:
    """Copies share a key, and the studies of one folder its name."""
    names, keys = Counter(scan.name for scan in scans), Counter[str]()
    distinct = []
    for scan in scans:
        keys[scan.key] += 1
        name, token = scan.name, scan.key.removeprefix(_KEY)
        name = f"{name}_{token}" if names[name] > 1 and token not in name else name
        key = scan.key if keys[scan.key] == 1 else f"{scan.key} copy {keys[scan.key]}"
        distinct.append(replace(scan, key=key, name=name))
    return distinct


def _bundles(listing: Listing, refused: dict[Location, str]) -> Iterator[Bundle]:
    yield from loose_bundles(listing.maybe_dicom)
    for name, archive in listing.zips.items():
        try:
            yield from archived_bundles(name, archive)
        except ScanError as fault:
            refused[archive] = str(fault)


def _failing(path: Location, fault: str, part: str = "") -> DicomScan:
    """Without tags to go by, any name may be the patient's."""
    token = digest(identity(path), part)[:10]
    return DicomScan(_KEY + token, f"ct-{token}", Series(f"ct-{token}", fault), cells={"path": path})


def _no_volume(kinds: Counter[str]) -> str:
    return (
        f"its DICOM files make no volume: {_counted(kinds)}. Slices need a position, an orientation, a pixel spacing "
        "and one series UID. Export the series again, without removing those."
    )


def _spellings(place: str) -> tuple[str, ...]:
    folders = place.split("/")
    return tuple(dict.fromkeys((*("_".join(folders[: end + 1]) for end in range(len(folders))), *folders)))


def _flags(study: Study, chosen: Candidate) -> Iterator[str]:
    if len(study.series) > 1:
        yield f"DICOM {chosen.slices} chosen of {len(study.series)}"
    if sum(one.slices.layout.series == chosen.slices.layout.series for one in study.series) > 1:
        yield "part of the series left out, as its plane or its pixels differ"
    if study.left_out:
        yield f"left out: {_counted(study.left_out)}"


def _counted(kinds: Counter[str]) -> str:
    return ", ".join(f"{count} × {kind}" for kind, count in sorted(kinds.items()))
