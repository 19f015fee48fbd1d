"""One scan's place in the output folder."""

import os
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from tbdask.store.files import read_json, replacing, write_json
from tbdask.store.records import Failure, Inputs, Published, Record
from tbdask.store.stages import CT, STAGES, Stage, StageRecord, VolumesRecord, chain

AnyRecord = TypeVar("AnyRecord", bound=Record)
AnyStage = TypeVar("AnyStage", bound=StageRecord)


@dataclass(frozen=True)
class ScanStore:
    """Rows and the report lie on a shelf, and under tables/ and reports/ only while they are known to be current."""

    root: Path
    id: str

    def image(self, name: str) -> Path:
        group = self.root / f"volumes/{self.id}.zarr"
        return group if name == CT else group / "labels" / name

    def rows(self, table: str) -> Path:
        return self.root / f"tables/{table}/{self._part}"

    def shelved_rows(self, table: str) -> Path:
        return self.root / f"state/shelf/{table}/{self._part}"

    def file(self, name: str) -> Path:
        return self.root / f"state/{name}/{self.id}.json"

    @property
    def report(self) -> Path:
        return self.root / f"reports/{self.id}.html"

    def read(self, kind: type[AnyRecord]) -> AnyRecord | None:
        return read_json(self.file(kind.name), kind)

    def require(self, kind: type[AnyRecord]) -> AnyRecord:
        """A record that is known to have been written."""
        return kind.model_validate_json(self.file(kind.name).read_bytes())

    def write(self, record: Record) -> None:
        write_json(self.file(record.name), record)

    def remove(self, kind: type[Record]) -> None:
        self.file(kind.name).unlink(missing_ok=True)

    def finished(self, stage: Stage, key: str) -> bool:
        """Whether the stage's record has this key, and its files are still whole."""
        record = self.read(stage)
        if not record or record.key != key:
            return False
        return all(self._size(stage, name) == size for name, size in record.sizes.items())

    def finish(self, record: StageRecord, key: str, seconds: float) -> None:
        """To be called once the stage's results are written."""
        sizes = {name: self._size(type(record), name) for name in self._written(type(record))}
        self.write(record.model_copy(update={"key": key, "seconds": seconds, "sizes": sizes}))

    def forget(self, stage: Stage) -> None:
        """To be called before a stage overwrites its results. The stages that follow from it go with it."""
        for kind in reversed(STAGES):
            if stage in chain(kind):
                self.remove(kind)

    def published(self) -> dict[str, str]:
        """The key of each stage whose results are current, by its name. Only finished features count."""
        record = self.read(Published)
        return record.keys if record else {}

    def publish(self, keys: Mapping[Stage, str]) -> None:
        """Mark these stages as current, with their rows in the tables, and no others."""
        record = Published(keys={stage.name: key for stage, key in keys.items()})
        if changed := record != self.read(Published):
            self.withdraw()
        for table in (table for stage in keys for table in stage.tables):
            _move(self.shelved_rows(table), self.rows(table))
        if changed:
            self.write(record)

    def withdraw(self) -> None:
        self.remove(Published)
        _move(self.report, self._shelved_report)
        for table in (table for stage in STAGES for table in stage.tables):
            _move(self.rows(table), self.shelved_rows(table))

    def keep_report(self, key: str) -> bool:
        """Put the report in place if it has this key, or else delete it. Returns whether there is one."""
        _move(self._shelved_report, self.report)
        if not (current := _ends_with(self.report, _seal(key))):
            self.report.unlink(missing_ok=True)
        return current

    def write_report(self, page: str, key: str) -> None:
        with replacing(self.report) as draft:
            draft.write_bytes(page.encode() + _seal(key))

    def delete(self) -> None:
        self.withdraw()
        self.forget(VolumesRecord)
        self.remove(Inputs)
        self.remove(Failure)
        self._shelved_report.unlink(missing_ok=True)
        for stage in STAGES:
            for path in (*map(self.shelved_rows, stage.tables), *map(self.file, stage.files)):
                path.unlink(missing_ok=True)
        if self.image(CT).exists():
            shutil.rmtree(self.image(CT))

    @property
    def _part(self) -> str:
        # Parquet readers pass over files whose names start with "_" or ".", as an id may.
        return f"scan-{self.id}.parquet"

    @property
    def _shelved_report(self) -> Path:
        return self.root / f"state/shelf/reports/{self.id}.html"

    def _written(self, stage: Stage) -> Iterator[str]:
        """A name for each of the stage's files. Those of images are paths within the scan's Zarr group."""
        yield from (*stage.tables, *stage.files)
        for image in map(self.image, stage.images):
            files = (file for file in (image / "zarr.json", *image.glob("0/**/*")) if file.is_file())
            yield from (file.relative_to(self.image(CT)).as_posix() for file in files)

    def _size(self, stage: Stage, name: str) -> int | None:
        if name in stage.tables:
            return _size(self.rows(name)) or _size(self.shelved_rows(name))
        return _size(self.file(name) if name in stage.files else f"{self.root}/volumes/{self.id}.zarr/{name}")


def _size(path: Path | str) -> int | None:
    try:
        return os.stat(path).st_size  # noqa: PTH116, as a rerun would spend most of its time building paths
    except FileNotFoundError:
        return None


def _move(source: Path, target: Path) -> None:
    if source.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        source.replace(target)


def _seal(key: str) -> bytes:
    """A report's last line, which shows that it is whole and what it was made from."""
    return f"\n<!-- {key} -->\n".encode()


def _ends_with(path: Path, ending: bytes) -> bool:
    if (size := _size(path) or 0) < len(ending):
        return False
    with path.open("rb") as file:
        file.seek(size - len(ending))
        return file.read() == ending
