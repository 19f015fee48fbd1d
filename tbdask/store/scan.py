"""One scan's place in the output folder."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from tbdask.store.files import read_json, write_json
from tbdask.store.records import STAGES, Failure, GraphRecord, Inputs, Record, StageRecord, VolumesRecord

TABLES = ("nodes", "edges", "descriptors")

AnyRecord = TypeVar("AnyRecord", bound=Record)
AnyStage = TypeVar("AnyStage", bound=StageRecord)


@dataclass(frozen=True)
class ScanStore:
    """A scan's rows are written to a shelf, and lie under tables/ only while they are known to be current."""

    root: Path
    id: str

    @property
    def ct(self) -> Path:
        return self.root / "volumes" / f"{self.id}.zarr"

    @property
    def lungs(self) -> Path:
        return self.ct / "labels" / "lungs"

    @property
    def supervoxels(self) -> Path:
        return self.ct / "labels" / "supervoxels"

    def rows(self, table: str) -> Path:
        return self.root / "tables" / table / self._part

    def shelved_rows(self, table: str) -> Path:
        return self.root / "state" / "shelf" / table / self._part

    @property
    def published(self) -> bool:
        return all(self.rows(table).exists() for table in TABLES)

    def publish(self) -> None:
        for table in TABLES:
            _move(self.shelved_rows(table), self.rows(table))

    def withdraw(self) -> None:
        for table in TABLES:
            _move(self.rows(table), self.shelved_rows(table))

    def read(self, kind: type[AnyRecord]) -> AnyRecord | None:
        return read_json(self._record(kind), kind)

    def write(self, record: Record) -> None:
        write_json(self._record(type(record)), record)

    def remove(self, kind: type[Record]) -> None:
        self._record(kind).unlink(missing_ok=True)

    def finished(self, stage: type[AnyStage], key: str) -> AnyStage | None:
        """The stage's record, if it has this key and its files are still whole."""
        record = self.read(stage)
        return record if record and record.key == key and record.sizes.items() <= self._sizes(stage).items() else None

    def finish(self, record: AnyStage, key: str, seconds: float) -> AnyStage:
        """To be called once the stage's results are written."""
        record = record.model_copy(update={"key": key, "seconds": seconds, "sizes": self._sizes(type(record))})
        self.write(record)
        return record

    def forget(self, stage: type[StageRecord]) -> None:
        """To be called before a stage overwrites its results. The later stages go with it."""
        for kind in reversed(STAGES[STAGES.index(stage) :]):
            self.remove(kind)

    def delete(self) -> None:
        self.forget(VolumesRecord)
        self.remove(Inputs)
        self.remove(Failure)
        self.withdraw()
        for table in TABLES:
            self.shelved_rows(table).unlink(missing_ok=True)
        if self.ct.exists():
            shutil.rmtree(self.ct)

    @property
    def _part(self) -> str:
        # Parquet readers pass over files whose names start with "_" or ".", as an id may.
        return f"scan-{self.id}.parquet"

    def _record(self, kind: type[Record]) -> Path:
        return self.root / "state" / kind.name / f"{self.id}.json"

    def _sizes(self, stage: type[StageRecord]) -> dict[str, int]:
        if stage is GraphRecord:
            places = self.rows, self.shelved_rows
            return {table: place(table).stat().st_size for table in TABLES for place in places if place(table).exists()}
        images = (self.ct, self.lungs) if stage is VolumesRecord else (self.supervoxels,)
        files = (file for image in images for file in (image / "zarr.json", *image.glob("0/**/*")) if file.is_file())
        return {file.relative_to(self.ct).as_posix(): file.stat().st_size for file in files}


def _move(source: Path, target: Path) -> None:
    if source.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        source.replace(target)
