"""A run's settings: from a TOML file, overridden by flags or keywords."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, get_args

from pydantic import BaseModel, Field, ValidationError
from pydantic_core import ErrorDetails

from tbdask.errors import UsageError
from tbdask.job.files import read_job
from tbdask.job.sections import (
    DeepSettings,
    DefaultModelSettings,
    Family,
    Feature,
    GraphCnnSettings,
    GraphSettings,
    SliceSettings,
    VotingSettings,
)
from tbdask.job.values import AnyCase, Anywhere, Listed, OnDisk
from tbdask.locations import Location

ModelName = Literal["default", "svm", "graph-cnn", "voting"]

_FEATURE_SETTINGS = {
    "graph": ("common_slice_mm", "graph"),
    "embeddings": ("common_slice_mm", "graph", "graph_cnn"),
    "slices": ("common_slice_mm", "slices"),
    "deep": ("common_slice_mm", "slices", "deep"),
    "findings": ("trust_masks",),
}


class Job(BaseModel, frozen=True, extra="forbid"):
    """docs/settings.md describes each setting."""

    masks: Anywhere | None = None
    trust_masks: bool = False
    segmenter: Annotated[Literal["builtin", "lungmask"], AnyCase] = "builtin"
    lungmask_weights: OnDisk | None = None
    labels: Anywhere | None = None
    model: Anywhere | None = None
    targets: Annotated[tuple[str, ...], *Listed] | None = None
    clinical: Annotated[tuple[str, ...], *Listed] | None = None
    group: str | None = None
    site: str | None = None
    label_sides: Annotated[Literal["as-given", "swapped"], AnyCase] | None = None
    orientation: str | None = None
    common_slice_mm: float | None = Field(default=None, ge=1, le=10)
    features: Annotated[tuple[Annotated[Feature, AnyCase], ...], *Listed] = ("graph", "slices", "findings")
    models: Annotated[tuple[Annotated[ModelName, AnyCase], ...], *Listed] = ("default",)
    folds: int = Field(default=5, ge=2, le=100)
    seed: int = Field(default=0, ge=0, lt=2**32)
    workers: int | None = Field(default=None, ge=1)
    scheduler: str | None = None
    tls: OnDisk | None = None
    graph: GraphSettings = GraphSettings()
    slices: SliceSettings = SliceSettings()
    deep: DeepSettings = DeepSettings()
    default_model: DefaultModelSettings = DefaultModelSettings()
    graph_cnn: GraphCnnSettings = GraphCnnSettings()
    voting: VotingSettings = VotingSettings()

    @classmethod
    def load(cls, file: Location | None = None, **overrides: object) -> Job:
        """The file's settings, if there is one, under every override that is not None."""
        given = {name: value for name, value in overrides.items() if value is not None}
        try:
            job = cls.model_validate(_merged(read_job(file) if file else {}, given))
        except ValidationError as error:
            raise UsageError(_explain(error.errors()[0], given, file)) from None
        job._check_together()
        return job

    @property
    def computed(self) -> tuple[str, ...]:
        """The features, and the graph's embeddings if a model takes them."""
        embedded = "graph-cnn" in self.models and "graph" in self.features
        return (*self.features, "embeddings") if embedded else self.features

    @property
    def swaps_sides(self) -> bool:
        return self.label_sides == "swapped"

    @property
    def needs_graph_network(self) -> bool:
        return "graph-cnn" in self.models and bool(self.labels or self.model)

    @property
    def fused(self) -> tuple[Family, ...]:
        """The families that `voting` learns from: those named, or else all that are computed."""
        return self.voting.fuse or tuple(family for family in get_args(Family) if _feature_of(family) in self.features)

    def learns_from(self, model: str) -> tuple[str, ...]:
        if model == "default":
            unfit = ["deep"] if self.deep.fine_tune else []  # the table then holds pictures
            chosen = self.default_model.features or self.features
            return tuple(name for name in get_args(Feature) if name in chosen and name not in unfit) or ("findings",)
        if model == "voting":
            return tuple(dict.fromkeys(map(_feature_of, self.fused))) or ("slices",)
        return ("graph",) if model == "svm" else ("graph", "embeddings")

    def settings_of(self, model: str) -> dict[str, Any]:
        """The sections that shape a model and its features, with nothing left to be filled in or found on a disk."""
        names = {name for feature in self.learns_from(model) for name in _FEATURE_SETTINGS[feature]}
        unused = {"weights"} if model == "voting" else {"weights", "epochs"}
        # Whether masks can be trusted is a fact about each cohort.
        sections = self.model_dump(mode="json", include=names - {"trust_masks"}, exclude={"deep": unused})
        if model == "default":
            sections["default_model"] = {"features": list(self.learns_from(model))}
        if model == "voting":
            sections["voting"] = self.voting.model_dump(mode="json") | {"fuse": list(self.fused)}
        return sections

    def under(self, settings: Mapping[str, Any]) -> Job:
        """With these settings in place of its own. A section's other settings stay."""
        return Job.model_validate(_merged(self.model_dump(exclude_unset=True), settings))

    def keeping_idle_settings(self, earlier: Mapping[str, object]) -> Job:
        """A feature that is not asked for keeps the last run's settings, so that its results stay current."""
        every, busy = (
            {name for feature in features for name in _FEATURE_SETTINGS[feature]}
            for features in (_FEATURE_SETTINGS, self.computed)
        )
        return self.under({name: earlier[name] for name in (every - busy - self.model_fields_set) & earlier.keys()})

    def _check_together(self) -> None:
        if self.model and (self.clinical or self.site):
            raise UsageError("--clinical and --site are for training, and --model trains nothing. Leave them out.")
        if not self.labels and (self.targets or self.clinical or self.group or self.site or self.label_sides):
            raise UsageError(
                "--targets, --clinical, --group, --site and --label-sides describe a label table. Give --labels too."
            )
        if self.lungmask_weights and self.segmenter != "lungmask":
            raise UsageError("--lungmask-weights would not be used. Give --segmenter lungmask too, or leave it out.")
        if self.tls and not self.scheduler:
            raise UsageError("--tls would not be used. Give --scheduler too, or leave it out.")
        for model in self.models if self.labels and not self.model else ():
            self.require_features(model)

    def lacking_features(self, model: str) -> list[str]:
        return [name for name in self.learns_from(model) if name in get_args(Feature) and name not in self.features]

    def require_features(self, model: str) -> None:
        if lacking := self.lacking_features(model):
            raise UsageError(
                f"The model {model} learns from {' and '.join(lacking)}, which --features leaves out. "
                f"Give --features {','.join((*lacking, *self.features))}."
            )


def _feature_of(family: Family) -> str:
    return "deep" if family == "deep" else "slices"


def _merged(under: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    sections = (name for name in under.keys() & over.keys() if isinstance(under[name], Mapping))
    return {**under, **over} | {
        name: {**under[name], **over[name]} for name in sections if isinstance(over[name], Mapping)
    }


def _explain(fault: ErrorDetails, given: dict[str, object], file: Location | None) -> str:
    names = [part for part in fault["loc"] if isinstance(part, str)]
    where = "The setting" if names[0] in given else f"In {file}, the setting"
    if fault["type"] == "extra_forbidden":
        known = (type(getattr(Job(), names[0])) if len(names) > 1 else Job).model_fields
        return f"{where} '{'.'.join(names)}' is unknown. The settings there are: {', '.join(known)}."
    return f"{where} '{'.'.join(names)}' cannot be {fault['input']!r}. {fault['msg']}."
