"""The output folder as a whole: its format and the cohort's summaries."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from typing import Self

from pydantic import JsonValue

from tbdask.errors import UsageError
from tbdask.locations import DRAFT, Location, each, put, sizes_below
from tbdask.store.claim import CLAIMS
from tbdask.store.files import read_json, write_csv, write_json
from tbdask.store.measurements import measurements_table
from tbdask.store.model import DESCRIPTION
from tbdask.store.records import (
    PREDICTION_TABLES,
    DicomFolders,
    Failure,
    Fingerprint,
    FormatHeader,
    Inputs,
    Member,
    Predictions,
    Roster,
    RunDescription,
)
from tbdask.store.scan import ScanStore
from tbdask.store.stages import Stage, feature_of, method_versions
from tbdask.store.summary import ScanRow, Summary

FORMAT_VERSION = 1

_PROGRAM = "tbdask"
_PACKAGES = (_PROGRAM, "dask", "dask-image", "nibabel", "numba", "numpy", "scikit-learn", "scipy", "zarr")
_CLUTTER = {".DS_Store", "Thumbs.db", "desktop.ini", "lost+found", CLAIMS}


@dataclass(frozen=True)
class OutputFolder:
    root: Location

    @classmethod
    def open(cls, root: Location) -> Self:
        """A folder that a run has written."""
        header = read_json(root / "run.json", FormatHeader) if not root.is_file() else None
        if not header or header.program != _PROGRAM:
            raise UsageError(f"{root} is not an output folder of tbdask: it has no run.json that tbdask wrote.")
        if header.format_version > FORMAT_VERSION:
            raise UsageError(
                f"{root} has format {header.format_version}, and this tbdask reads up to {FORMAT_VERSION}. Upgrade it."
            )
        return cls(root.absolute())

    @classmethod
    def open_or_new(cls, root: Location) -> Self:
        """A folder that a run may write. Nothing is created yet."""
        if (root / "run.json").is_file():
            return cls.open(root)
        names = {entry.name for entry in root.iterdir()} - _CLUTTER if root.is_dir() else ()
        if root.is_file() or any(not name.startswith(DRAFT) for name in names):
            raise UsageError(f"{root} exists and is not an output folder of tbdask. Give --out a new or empty folder.")
        return cls(root.absolute())

    @property
    def model(self) -> Location:
        return self.root / "model"

    @property
    def index(self) -> Location:
        return self.root / "index.html"

    def has_model(self) -> bool:
        return (self.model / DESCRIPTION).is_file()

    def scan(self, scan: str) -> ScanStore:
        return ScanStore(self.root, scan)

    def each[T](self, function: Callable[[ScanStore], T], scans: Iterable[str]) -> list[T]:
        return each(function, map(self.scan, scans), at=self.root)

    def recorded(self, kind: type[Inputs | Failure]) -> list[str]:
        """The scans that have such a record, whether or not they are members."""
        names = sizes_below(self.root / "state" / kind.name)
        return sorted(name.removesuffix(".json") for name in names if name.endswith(".json") and name[0] != ".")

    def describe(self, settings: dict[str, JsonValue]) -> None:
        description = RunDescription(
            program=_PROGRAM,
            format_version=FORMAT_VERSION,
            settings=settings,
            method_versions=method_versions(),
            packages={package: version(package) for package in _PACKAGES},
        )
        if description != read_json(self.root / "run.json", RunDescription):
            write_json(self.root / "run.json", description)

    def settings(self) -> dict[str, JsonValue]:
        """Those of the last run."""
        description = read_json(self.root / "run.json", RunDescription)
        return description.settings if description else {}

    def roster(self) -> Roster:
        """Should it be lost, the scans that have results are still members, so their rows can be withdrawn."""
        if roster := read_json(self.root / "state" / "roster.json", Roster):
            return roster
        return Roster(members={scan: Member(file=scan, patient=scan) for scan in self.recorded(Inputs)})

    def write_roster(self, roster: Roster) -> None:
        write_json(self.root / "state" / "roster.json", roster)

    def dicom_folders(self) -> DicomFolders:
        return read_json(self.root / "state" / "dicom.json", DicomFolders) or DicomFolders()

    def write_dicom_folders(self, folders: DicomFolders) -> None:
        put(self.root / "state" / "dicom.json", folders.model_dump_json().encode())

    def members(self) -> dict[str, Member]:
        return self.roster().members

    def holds(self, file: Location, scan: str) -> bool:
        """Whether this is the file that the scan's results came from. Any file will do if there are none."""
        inputs = self.scan(scan).read(Inputs)
        return not inputs or inputs.files[0].sha256 == Fingerprint.of(file).sha256

    def having(self, stage: Stage) -> list[ScanStore]:
        """The scans that have current results of this stage."""
        return [self.scan(scan) for scan in self.keys(stage)]

    def lacking(self, what: str, stage: Stage) -> UsageError:
        """The error for asking for `what`, which this stage would have made."""
        feature = feature_of(stage)
        setting, value = ("models", "graph-cnn") if feature == "embeddings" else ("features", feature)
        if isinstance(asked := self.settings().get(setting), list) and value in asked:
            return UsageError(f"{self.root} has no {what}. `tbdask status` says which scans failed or are waiting.")
        return UsageError(f"{self.root} has no {what}. Run it with --{setting} {value}.")

    def keys(self, stage: Stage) -> dict[str, str]:
        """By scan, for those that have current results of this stage."""
        return {scan: keys[stage.name] for scan, keys in self._published().items() if stage.name in keys}

    def _published(self) -> dict[str, dict[str, str]]:
        return dict(zip(scans := self.members(), self.each(ScanStore.published, scans), strict=True))

    def predictions(self) -> Predictions | None:
        return read_json(self.root / "state" / "predictions.json", Predictions)

    def write_predictions(self, predictions: Predictions) -> None:
        write_json(self.root / "state" / "predictions.json", predictions)

    def forget_predictions(self) -> None:
        """To be called before the model is replaced."""
        for name in ("state/predictions.json", *(f"{stem}.csv" for stem in PREDICTION_TABLES)):
            (self.root / name).unlink(missing_ok=True)

    def current_predictions(self) -> Predictions | None:
        """Without the rows of scans that have changed or gone since."""
        if not (predictions := self.predictions()):
            return None
        header, rows = predictions.table
        published = self._published()
        current = {
            scan for scan, keys in predictions.made_from.items() if keys.items() <= published.get(scan, {}).items()
        }
        return predictions.model_copy(update={"table": (header, [row for row in rows if row[0] in current])})

    def summaries(self) -> list[Summary]:
        members = self.members()
        return self.each(lambda store: Summary.of(store, members[store.id]), members)

    def write_tables(self, summaries: Sequence[Summary]) -> None:
        """The CSV files are views of the records, and are never read back."""
        write_csv(self.root / "scans.csv", ScanRow._fields, (summary.row for summary in summaries))
        header, rows = measurements_table(summaries)
        if rows:
            write_csv(self.root / "measurements.csv", header, rows)
        else:
            (self.root / "measurements.csv").unlink(missing_ok=True)
        if not (predictions := self.current_predictions()):
            self.forget_predictions()
            return
        for stem, table in predictions.tables().items():
            write_csv(self.root / f"{stem}.csv", *table)

    def write_index(self, page: str) -> None:
        put(self.index, page.encode())
