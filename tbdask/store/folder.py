"""The output folder as a whole: its format, its lock and the cohort's summaries."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Self

import locket
from pydantic import JsonValue

from tbdask.errors import UsageError
from tbdask.store.files import read_json, replacing, write_csv, write_json
from tbdask.store.measurements import measurements_table
from tbdask.store.records import Fingerprint, FormatHeader, Inputs, Member, Predictions, Roster, RunDescription
from tbdask.store.scan import ScanStore
from tbdask.store.stages import GraphRecord, Stage, feature_of, method_versions
from tbdask.store.summary import ScanRow, Summary

FORMAT_VERSION = 1

_PROGRAM = "tbdask"
_PACKAGES = (_PROGRAM, "dask", "dask-image", "nibabel", "numba", "numpy", "scikit-learn", "scipy", "zarr")
_CLUTTER = {".DS_Store", "Thumbs.db", "desktop.ini", "lost+found", ".draft-run.json", ".lock"}


@dataclass(frozen=True)
class OutputFolder:
    root: Path

    @classmethod
    def open(cls, root: Path) -> Self:
        """A folder that a run has written."""
        header = read_json(root / "run.json", FormatHeader) if root.is_dir() else None
        if not header or header.program != _PROGRAM:
            raise UsageError(f"{root} is not an output folder of tbdask: it has no run.json that tbdask wrote.")
        if header.format_version > FORMAT_VERSION:
            raise UsageError(
                f"{root} has format {header.format_version}, and this tbdask reads up to {FORMAT_VERSION}. Upgrade it."
            )
        return cls(root.absolute())

    @classmethod
    def open_or_new(cls, root: Path) -> Self:
        """A folder that a run may write. Nothing is created yet."""
        if (root / "run.json").exists():
            return cls.open(root)
        if root.exists() and (not root.is_dir() or {entry.name for entry in root.iterdir()} - _CLUTTER):
            raise UsageError(f"{root} exists and is not an output folder of tbdask. Give --out a new or empty folder.")
        return cls(root.absolute())

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Keep other runs out. The system lets go of the lock when its process ends, however it ends."""
        self.root.mkdir(parents=True, exist_ok=True)
        lock = locket.lock_file(str(self.root / ".lock"), timeout=0)
        try:
            lock.acquire()
        except locket.LockError:
            raise UsageError(f"Another run is writing to {self.root}. Wait for it, or give another --out.") from None
        try:
            yield
        finally:
            lock.release()

    @property
    def model(self) -> Path:
        return self.root / "model"

    @property
    def index(self) -> Path:
        return self.root / "index.html"

    def scan(self, scan: str) -> ScanStore:
        return ScanStore(self.root, scan)

    def describe(self, settings: dict[str, JsonValue]) -> None:
        description = RunDescription(
            program=_PROGRAM,
            format_version=FORMAT_VERSION,
            settings=settings,
            method_versions=method_versions(),
            packages={package: version(package) for package in _PACKAGES},
        )
        write_json(self.root / "run.json", description)

    def settings(self) -> dict[str, JsonValue]:
        """Those of the last run."""
        description = read_json(self.root / "run.json", RunDescription)
        return description.settings if description else {}

    def roster(self) -> Roster:
        """Should it be lost, the scans that have results are still members, so their rows can be withdrawn."""
        if roster := read_json(self.root / "state" / "roster.json", Roster):
            return roster
        stored = sorted(record.stem for record in (self.root / "state" / Inputs.name).glob("[!.]*.json"))
        return Roster(members={scan: Member(file=scan, patient=scan) for scan in stored})

    def write_roster(self, roster: Roster) -> None:
        write_json(self.root / "state" / "roster.json", roster)

    def members(self) -> dict[str, Member]:
        return self.roster().members

    def holds(self, file: Path, scan: str) -> bool:
        """Whether this is the file that the scan's results came from. Any file will do if there are none."""
        inputs = self.scan(scan).read(Inputs)
        return not inputs or inputs.files[0].sha256 == Fingerprint.of(file).sha256

    def having(self, stage: Stage) -> list[ScanStore]:
        """The scans that have current results of this stage."""
        return [store for scan in self.members() if stage.name in (store := self.scan(scan)).published()]

    def lacking(self, what: str, stage: Stage) -> UsageError:
        """The error for asking for `what`, which this stage would have made."""
        feature, asked = feature_of(stage), self.settings().get("features")
        if isinstance(asked, list) and feature in asked:
            return UsageError(f"{self.root} has no {what}. `tbdask status` says which scans failed or are waiting.")
        return UsageError(f"{self.root} has no {what}. Run it with --features {feature}.")

    def graph_keys(self) -> dict[str, str]:
        """What identifies each scan's lung graph."""
        return {scan: key for scan in self.members() if (key := self.scan(scan).published().get(GraphRecord.name))}

    def predictions(self) -> Predictions | None:
        return read_json(self.root / "state" / "predictions.json", Predictions)

    def write_predictions(self, predictions: Predictions) -> None:
        write_json(self.root / "state" / "predictions.json", predictions)

    def forget_predictions(self) -> None:
        """To be called before the model is replaced."""
        for name in ("state/predictions.json", "predictions.csv", "metrics.csv"):
            (self.root / name).unlink(missing_ok=True)

    def current_predictions(self) -> Predictions | None:
        """Without the rows of scans that have changed or gone since."""
        if not (predictions := self.predictions()):
            return None
        header, rows = predictions.table
        current = {scan for scan, _ in predictions.graph_keys.items() & self.graph_keys().items()}
        return predictions.model_copy(update={"table": (header, [row for row in rows if row[0] in current])})

    def summaries(self) -> list[Summary]:
        return [Summary.of(self.scan(scan), member) for scan, member in self.members().items()]

    def write_tables(self, summaries: Sequence[Summary]) -> None:
        """The CSV files are views of the records, and are never read back."""
        write_csv(self.root / "scans.csv", ScanRow._fields, (summary.row for summary in summaries))
        header, rows = measurements_table(summaries)
        if rows:
            write_csv(self.root / "measurements.csv", header, rows)
        else:
            (self.root / "measurements.csv").unlink(missing_ok=True)
        if predictions := self.current_predictions():
            write_csv(self.root / "predictions.csv", *predictions.table)
            if predictions.metrics:
                write_csv(self.root / "metrics.csv", *predictions.metrics)

    def write_index(self, page: str) -> None:
        with replacing(self.index) as draft:
            draft.write_text(page, encoding="utf-8")
