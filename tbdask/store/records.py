"""What the output folder remembers.

A stage's record is written after its results and removed before they are overwritten, so only a record proves
them whole. Its key is a hash of all that they depend on.
"""

import hashlib
import os
from pathlib import Path
from typing import ClassVar, Self

from pydantic import BaseModel, JsonValue
from pydantic_core import to_json

from tbdask.anatomy.box import Box
from tbdask.anatomy.grid import Grid, SourceGrid

Table = tuple[list[str], list[list[str | int | float | None]]]  # header and rows


def key_of(*dependencies: object) -> str:
    return hashlib.sha256(to_json(dependencies)).hexdigest()


class Fingerprint(BaseModel, frozen=True):
    """A file's content hash, and the stamp that spares computing it again."""

    sha256: str
    stamp: tuple[int, int, int]

    @classmethod
    def of(cls, path: Path) -> Self:
        with path.open("rb") as file:
            stamp = _stamp(os.fstat(file.fileno()))
            return cls(sha256=hashlib.file_digest(file, "sha256").hexdigest(), stamp=stamp)

    def holds_for(self, path: Path) -> bool:
        return path.exists() and self.stamp == _stamp(path.stat())


def _stamp(status: os.stat_result) -> tuple[int, int, int]:
    # A copy can keep another file's modification time, but not its change time.
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


class Record(BaseModel, frozen=True):
    name: ClassVar[str]


class Inputs(Record, frozen=True):
    name = "inputs"
    files: list[Fingerprint]  # the scan, then its mask if it has one


class Failure(Record, frozen=True):
    name = "failure"
    stage: str
    message: str
    traceback: str = ""  # of a fault in tbdask itself


class StageRecord(Record, frozen=True):
    key: str = ""
    seconds: float = 0
    sizes: dict[str, int] = {}  # of its files: Zarr would read a lost one as zeros


class VolumesRecord(StageRecord, frozen=True):
    name = "volumes"
    grid: Grid
    source: SourceGrid
    lungs: dict[int, Box]  # by side
    image_hash: str  # the same for copies of a scan, however they were saved
    mask_source: str
    slice_mm: float
    flags: tuple[str, ...]


class Lung(BaseModel, frozen=True):
    """A lung on the 1 mm grid. Its nodes are numbered from `first_node`."""

    side: int
    box: Box
    first_node: int
    nodes: int


class SupervoxelsRecord(StageRecord, frozen=True):
    name = "supervoxels"
    grid: Grid
    lungs: tuple[Lung, ...]


class GraphRecord(StageRecord, frozen=True):
    name = "graph"


STAGES: tuple[type[StageRecord], ...] = VolumesRecord, SupervoxelsRecord, GraphRecord


class Member(BaseModel, frozen=True):
    file: str  # the path below SCANS
    patient: str
    missing: bool = False


class Roster(BaseModel, frozen=True):
    """Every scan that has been given an id, by that id."""

    members: dict[str, Member]


class Predictions(BaseModel, frozen=True):
    key: str
    graph_keys: dict[str, str]  # by scan: the features that its row was computed from
    table: Table
    metrics: Table | None = None
    notes: tuple[str, ...] = ()


class FormatHeader(BaseModel, frozen=True):
    """What run.json holds in every format, past or future."""

    program: str
    format_version: int


class RunDescription(FormatHeader, frozen=True):
    settings: dict[str, JsonValue]
    method_versions: dict[str, int]
    packages: dict[str, str]
