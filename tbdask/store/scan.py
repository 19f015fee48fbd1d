"""One scan's place in the output folder."""

import os
import posixpath
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from tbdask.locations import Location, delete_folder, move, put, size, sizes_below
from tbdask.store.claim import Claim
from tbdask.store.files import Files, read_json, write_json
from tbdask.store.records import Failure, Inputs, Published, Record
from tbdask.store.stages import STAGES, Finished, Stage, StageRecord, VolumesRecord, chain
from tbdask.store.volumes import LABELS, METADATA, image_folder, label_list


@dataclass(frozen=True)
class ScanStore:
    """Rows and the report lie on a shelf, and under tables/ and reports/ only while they are known to be current."""

    root: Location
    id: str

    def image(self, name: str) -> Location:
        return self._group / image_folder(name)

    def rows(self, table: str) -> Location:
        return self.root / f"tables/{table}/{self._part}"

    def shelved_rows(self, table: str) -> Location:
        return self.root / f"state/shelf/{table}/{self._part}"

    def stored_rows(self, table: str) -> Location:
        """Wherever they lie, for a later stage of the same scan."""
        return self.rows(table) if self.rows(table).is_file() else self.shelved_rows(table)

    def file(self, name: str) -> Location:
        return self.root / f"state/{name}/{self.id}.json"

    @property
    def report(self) -> Location:
        return self.root / f"reports/{self.id}.html"

    def read[AnyRecord: Record](self, kind: type[AnyRecord]) -> AnyRecord | None:
        return read_json(self.file(kind.name), kind)

    def require[AnyRecord: Record](self, kind: type[AnyRecord]) -> AnyRecord:
        """A record that is known to have been written."""
        return kind.model_validate_json(self.file(kind.name).read_bytes())

    def write(self, record: Record) -> None:
        write_json(self.file(record.name), record)

    def remove(self, kind: type[Record]) -> None:
        self.file(kind.name).unlink(missing_ok=True)

    def finished(self, keys: Mapping[Stage, str]) -> Finished:
        """The records that have these keys, and whose files are still whole."""
        records = [record for stage, key in keys.items() if (record := self.read(stage)) and record.key == key]
        in_group = sizes_below(self._group) if records else {}
        return Finished(record for record in records if self._is_whole(record, in_group))

    def commit(self, record: StageRecord, files: Files, claim: Claim) -> None:
        """Store a stage's files, and then the record that proves them whole.

        A task can run twice, even at once, if its worker was given up for dead. The same key means the same bytes,
        and no file is ever absent or partly written meanwhile, so whoever already reads them comes to no harm.
        """
        stage = type(record)
        if stage in self.finished({stage: record.key}):
            return
        claim.confirm()
        left_over = self._forget(stage)
        sizes = {}
        for name, content in files:
            claim.confirm()
            put(self._place(stage, name), content)
            sizes[name] = len(content)
        for name in left_over - sizes.keys():
            (self._group / name).unlink(missing_ok=True)
        claim.confirm()
        self.write(record.model_copy(update={"sizes": sizes}))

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
            if not self.rows(table).is_file():  # Otherwise the shelf can hold only a dead run's late write.
                move(self.shelved_rows(table), self.rows(table))
        if changed:
            put(self._group / LABELS / METADATA, label_list(image for stage in keys for image in stage.images))
            self.write(record)

    def withdraw(self) -> None:
        self.remove(Published)
        move(self.report, self._shelved_report)
        for table in (table for stage in STAGES for table in stage.tables):
            move(self.rows(table), self.shelved_rows(table))

    def keep_report(self, key: str) -> bool:
        """Put the report in place if it has this key, or else delete it. Returns whether there is one."""
        if not self.report.is_file():
            move(self._shelved_report, self.report)
        if not (current := _ends_with(self.report, _seal(key))):
            self.report.unlink(missing_ok=True)
        return current

    def write_report(self, page: str, key: str) -> None:
        put(self.report, page.encode() + _seal(key))

    def delete(self) -> None:
        self.withdraw()
        self._forget(VolumesRecord)
        self.remove(Inputs)
        self.remove(Failure)
        self._shelved_report.unlink(missing_ok=True)
        for stage in STAGES:
            for name in (*stage.tables, *stage.files):
                self._place(stage, name).unlink(missing_ok=True)
        delete_folder(self._group)

    @property
    def _group(self) -> Location:
        return self.root / f"volumes/{self.id}.zarr"

    @property
    def _part(self) -> str:
        # Parquet readers pass over files whose names start with "_" or ".", as an id may.
        return f"scan-{self.id}.parquet"

    @property
    def _shelved_report(self) -> Location:
        return self.root / f"state/shelf/reports/{self.id}.html"

    def _place(self, stage: Stage, name: str) -> Location:
        if name in stage.tables:
            return self.shelved_rows(name)
        return self.file(name) if name in stage.files else self._group / name

    def _is_whole(self, record: StageRecord, in_group: Mapping[str, int]) -> bool:
        def found(name: str) -> int | None:
            if name in record.tables:
                return size(self.rows(name)) or size(self.shelved_rows(name))
            return size(self.file(name)) if name in record.files else in_group.get(name)

        return all(found(name) == expected for name, expected in record.sizes.items())

    def _forget(self, stage: Stage) -> set[str]:
        """Void a stage and those that follow from it, so that their images no longer open. Returns those files."""
        void = [kind for kind in reversed(STAGES) if stage in chain(kind)]
        for kind in void:
            self.remove(kind)
        names = _of_images(sizes_below(self._group), [image for kind in void for image in kind.images])
        for name in names:
            if posixpath.basename(name) == METADATA:
                (self._group / name).unlink(missing_ok=True)
        return names


def _of_images(names: Collection[str], images: Collection[str]) -> set[str]:
    starts = tuple(posixpath.join(image_folder(image), start) for image in images for start in ("0/", METADATA))
    return {name for name in names if name.startswith(starts)}


def _seal(key: str) -> bytes:
    """A report's last line, which shows that it is whole and what it was made from."""
    return f"\n<!-- {key} -->\n".encode()


def _ends_with(path: Location, ending: bytes) -> bool:
    if (size(path) or 0) < len(ending):
        return False
    with path.open("rb") as file:
        file.seek(-len(ending), os.SEEK_END)
        return file.read() == ending
