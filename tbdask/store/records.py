"""What the output folder remembers, besides the stages of its scans."""

import hashlib
from typing import ClassVar, Self

from pydantic import BaseModel, JsonValue
from pydantic_core import to_json

from tbdask.errors import ScanError
from tbdask.inputs.dicom.stacks import Contents
from tbdask.inputs.images import Source, sha256_of, stamp_of
from tbdask.models.scores import Evaluation, Table

Weighed = dict[str, list[tuple[str, float]]]  # by label, phrases and their weights
ChannelPlots = dict[str, tuple[tuple[int, ...], dict[str, list[str]]]]  # by label: channels in use, pictures by class


def key_of(*dependencies: object) -> str:
    return hashlib.sha256(to_json(dependencies)).hexdigest()


class Fingerprint(BaseModel, frozen=True):
    """A file's content hash, and the stamp that spares computing it again."""

    sha256: str
    stamp: str

    @classmethod
    def of(cls, source: Source) -> Self:
        before = stamp_of(source)  # Should the file change meanwhile, the next run hashes it again.
        return cls(sha256=sha256_of(source), stamp=before)

    def holds_for(self, source: Source) -> bool:
        try:
            return self.stamp == stamp_of(source)
        except OSError, ScanError:
            return False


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


class Published(Record, frozen=True):
    """A scan has results while it has this record, and is done if it has no failure besides."""

    name = "done"
    keys: dict[str, str]  # of the stages whose results are current


class Member(BaseModel, frozen=True):
    file: str  # the path below SCANS or in the manifest, or a key for DICOM
    patient: str
    timepoint: str = ""
    order: int | None = None  # among its patient's time points
    flags: tuple[str, ...] = ()  # about how it was chosen
    missing: bool = False


class Roster(BaseModel, frozen=True):
    """Every scan that has been given an id, and what the last label table said of them. All are by that id."""

    members: dict[str, Member]
    table_patients: dict[str, str] = {}
    table_timepoints: dict[str, str] = {}


class DicomFolders(BaseModel, frozen=True):
    """What DICOM folders held, by their stamps."""

    contents: dict[str, Contents] = {}


PREDICTION_TABLES = "predictions", "metrics", "models", "differences", "feature_sets"


class Predictions(BaseModel, frozen=True):
    key: str
    training_key: str = ""  # of the folder's own model, and of all that it and the out-of-fold rows came from
    model: str
    made_from: dict[str, dict[str, str]]  # by scan and stage, the keys of the features that its row came from
    table: Table
    positives: dict[str, str] = {}  # by label of two classes: the one that its column is about
    labelled: frozenset[str] = frozenset()  # whether or not they have features
    out_of_fold: frozenset[str] = frozenset()  # the scans of patients who were trained on
    in_sample: frozenset[str] = frozenset()  # the scans that a given model had been trained on
    sides_swapped: bool = False  # against the label table
    reasons: dict[str, Weighed] = {}  # by scan
    unusual: dict[str, str] = {}  # by scan: how it is unlike the training scans
    drivers: Weighed = {}
    evaluation: Evaluation | None = None
    study: JsonValue = None  # the facts of the methods paragraph
    feature_sets: Table | None = None
    channel_plots: ChannelPlots = {}
    notes: tuple[str, ...] = ()

    def tables(self) -> dict[str, Table]:
        """By the stem of their files, which are among `PREDICTION_TABLES`."""
        compared = {"feature_sets": self.feature_sets} if self.feature_sets else {}
        return {"predictions": self.table} | (self.evaluation.tables() if self.evaluation else {}) | compared

    def by_scan(self) -> dict[str, dict[str, float | None]]:
        (_, *columns), rows = self.table
        return {
            str(scan): {name: None if cell is None else float(cell) for name, cell in zip(columns, cells, strict=True)}
            for scan, *cells in rows
        }


class FormatHeader(BaseModel, frozen=True):
    """What run.json holds in every format, past or future."""

    program: str
    format_version: int


class RunDescription(FormatHeader, frozen=True):
    settings: dict[str, JsonValue]
    method_versions: dict[str, int]
    packages: dict[str, str]
