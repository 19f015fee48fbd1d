"""A scan's stages. Each is declared once, as the class of the record that proves it finished.

A stage's record is written after its results and removed before they are overwritten, so only a record proves
them whole. Its key is a hash of all that they depend on.
"""

from collections.abc import Iterable
from typing import ClassVar, NamedTuple, cast

from pydantic import BaseModel, Field

from tbdask.anatomy.box import Box
from tbdask.anatomy.grid import Grid, SourceGrid
from tbdask.findings.results import Measurements
from tbdask.store.files import Files
from tbdask.store.records import Record

CT = "ct"
GIVEN, SEGMENTED = "given", "segmented"  # mask sources; a segmenter other than the built-in one names itself


class StageRecord(Record, frozen=True, ser_json_inf_nan="constants"):
    follows: ClassVar[Stage | None] = None
    method_version: ClassVar[int]  # goes up whenever the results change, which makes stored ones stale
    images: ClassVar[tuple[str, ...]] = ()  # in the scan's Zarr group
    tables: ClassVar[tuple[str, ...]] = ()
    files: ClassVar[tuple[str, ...]] = ()  # in state/, for tbdask alone

    key: str = ""
    seconds: float = 0
    sizes: dict[str, int] = Field(default_factory=dict)  # of its files: Zarr would read a lost file as zeros


Stage = type[StageRecord]


class Made(NamedTuple):
    """A stage's results, before they are stored. A file is named by its table, or by its path in the Zarr group."""

    record: StageRecord
    files: Files


class Finished:
    """A scan's records, by stage."""

    def __init__(self, records: Iterable[StageRecord] = ()) -> None:
        self._records = {type(record): record for record in records}

    def __contains__(self, stage: Stage) -> bool:
        return stage in self._records

    def __getitem__[AnyStage: StageRecord](self, stage: type[AnyStage]) -> AnyStage:
        return cast("AnyStage", self._records[stage])

    def add(self, record: StageRecord) -> None:
        """The stages that follow from it are no longer finished."""
        stage = type(record)
        self._records = {kind: other for kind, other in self._records.items() if stage not in chain(kind)}
        self._records[stage] = record

    def features(self) -> set[str]:
        return {feature for feature, last in FEATURES.items() if all(stage in self for stage in chain(last))}


class VolumesRecord(StageRecord, frozen=True):
    name = "volumes"
    method_version = 4
    images = CT, "lungs"

    grid: Grid
    source: SourceGrid
    lungs: dict[int, Box]  # by side
    image_hash: str  # the same for copies of a scan, however they were saved
    mask_source: str
    slice_mm: float
    kernel: str
    vendor: str
    flags: tuple[str, ...]


class Lung(BaseModel, frozen=True):
    """A lung on the 1 mm grid. Its nodes are numbered from `first_node`."""

    side: int
    box: Box
    first_node: int
    nodes: int


class SupervoxelsRecord(StageRecord, frozen=True):
    name = "supervoxels"
    follows = VolumesRecord
    method_version = 1
    images = ("supervoxels",)

    grid: Grid
    lungs: tuple[Lung, ...]


class GraphRecord(StageRecord, frozen=True):
    name = "graph"
    follows = SupervoxelsRecord
    method_version = 2
    tables = "nodes", "edges", "descriptors"


class EmbeddingsRecord(StageRecord, frozen=True):
    name = "embeddings"
    follows = GraphRecord
    method_version = 1
    tables = ("embeddings",)


class SlicesRecord(StageRecord, frozen=True):
    name = "slices"
    follows = VolumesRecord
    method_version = 1
    tables = ("slices",)


class ProjectionsRecord(StageRecord, frozen=True):
    name = "projections"
    follows = SlicesRecord
    method_version = 1
    tables = ("projections",)


class DeepRecord(StageRecord, frozen=True):
    name = "deep"
    follows = VolumesRecord
    method_version = 1
    tables = ("deep",)


class FindingsRecord(StageRecord, frozen=True):
    name = "findings"
    follows = VolumesRecord
    method_version = 3
    images = "measured_lungs", "lesions"
    tables = ("lesions",)

    measurements: Measurements
    mask_completed: bool  # whether disease was looked for outside the stored mask


class PicturesRecord(StageRecord, frozen=True):
    name = "pictures"
    follows = FindingsRecord
    method_version = 1
    files = ("drawings",)

    thumbnail: str


STAGES: tuple[Stage, ...] = (
    VolumesRecord,
    SupervoxelsRecord,
    GraphRecord,
    EmbeddingsRecord,
    SlicesRecord,
    ProjectionsRecord,
    DeepRecord,
    FindingsRecord,
    PicturesRecord,
)
"""Each comes after the one that it follows."""

FEATURES: dict[str, Stage] = {
    "graph": GraphRecord,
    "embeddings": EmbeddingsRecord,
    "slices": ProjectionsRecord,
    "deep": DeepRecord,
    "findings": PicturesRecord,
}
"""The last stage of each."""


def chain(stage: Stage | None) -> list[Stage]:
    """From the first stage to this one."""
    return [*chain(stage.follows), stage] if stage else []


def stages_of(features: Iterable[str]) -> list[Stage]:
    needed = {stage for feature in features for stage in chain(FEATURES[feature])}
    return [stage for stage in STAGES if stage in needed]


def feature_of(stage: Stage) -> str:
    """One that needs the stage."""
    return next(feature for feature, last in FEATURES.items() if stage in chain(last))


def measuring_stages(features: Iterable[str]) -> list[Stage]:
    """Those that a model's inputs depend on."""
    return [stage for stage in stages_of(features) if stage is not PicturesRecord]


def method_versions(stages: Iterable[Stage] = STAGES) -> dict[str, int]:
    return {stage.name: stage.method_version for stage in stages}
