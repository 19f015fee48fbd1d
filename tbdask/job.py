"""A run's settings: from a TOML file, overridden by flags or keywords."""

import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, Field, PlainSerializer, PlainValidator, ValidationError, ValidationInfo
from pydantic_core import ErrorDetails

from tbdask.errors import UsageError
from tbdask.locations import Location, S3Path, locate, on_disk

_PATHS = ("masks", "labels", "model", "lungmask_weights", "tls")
_PASTED = set("\xa0\u2018\u2019\u201c\u201d")  # what word processors make of spaces and quotes

FEATURE_SETTINGS = {"graph": "graph", "findings": "trust_masks"}  # the setting that belongs to each feature
MODEL_FEATURES = {"svm": ("graph",)}  # what each model learns from


def _listed(value: object) -> object:
    return [part.strip() for part in value.split(",") if part.strip()] if isinstance(value, str) else value


def _lower(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def _located(value: object) -> Location:
    if not isinstance(value, str | os.PathLike | S3Path):
        raise ValueError("it should be a path")
    return locate(value)


def _on_disk(value: object, about: ValidationInfo) -> Path:
    return on_disk(_located(value), f"The setting '{about.field_name}'")


_Anywhere = Annotated[Location, PlainValidator(_located), PlainSerializer(str)]
_OnDisk = Annotated[Path, BeforeValidator(_on_disk)]
_Listed = BeforeValidator(_listed), Field(min_length=1)
Feature = Annotated[Literal["graph", "findings"], BeforeValidator(_lower)]
ModelName = Annotated[Literal["svm"], BeforeValidator(_lower)]


class GraphSettings(BaseModel, frozen=True, extra="forbid"):
    """All that changes the lung graph's values."""

    supervoxel_mm: int = Field(default=15, ge=10, le=40)
    contrast_hu: float = Field(default=100, gt=0, allow_inf_nan=False)
    chunk_mm: int = Field(default=160, ge=32, le=192)


class Job(BaseModel, frozen=True, extra="forbid"):
    """docs/settings.md describes each setting."""

    masks: _Anywhere | None = None
    trust_masks: bool = False
    segmenter: Annotated[Literal["builtin", "lungmask"], BeforeValidator(_lower)] = "builtin"
    lungmask_weights: _OnDisk | None = None
    labels: _Anywhere | None = None
    model: _Anywhere | None = None
    targets: Annotated[tuple[str, ...], *_Listed] | None = None
    clinical: Annotated[tuple[str, ...], *_Listed] | None = None
    group: str | None = None
    label_sides: Annotated[Literal["as-given", "swapped"], BeforeValidator(_lower)] | None = None
    orientation: str | None = None
    features: Annotated[tuple[Feature, ...], *_Listed] = ("graph", "findings")
    models: Annotated[tuple[ModelName, ...], *_Listed] = ("svm",)
    folds: int = Field(default=5, ge=2, le=100)
    seed: int = Field(default=0, ge=0, lt=2**32)
    workers: int | None = Field(default=None, ge=1)
    scheduler: str | None = None
    tls: _OnDisk | None = None
    graph: GraphSettings = GraphSettings()

    @classmethod
    def load(cls, file: Location | None = None, **overrides: object) -> "Job":
        """The file's settings, if there is one, under every override that is not None."""
        given = {name: value for name, value in overrides.items() if value is not None}
        try:
            job = cls.model_validate((_read(file) if file else {}) | given)
        except ValidationError as error:
            raise UsageError(_explain(error.errors()[0], given, file)) from None
        job._check_together()
        return job

    def keeping_idle_settings(self, earlier: Mapping[str, object]) -> "Job":
        """A feature that is not asked for keeps the last run's settings, so that its results stay current."""
        idle = {name for feature, name in FEATURE_SETTINGS.items() if feature not in self.features}
        kept = (idle - self.model_fields_set) & earlier.keys()
        return Job.model_validate(dict(self) | {name: earlier[name] for name in kept})

    def _check_together(self) -> None:
        if self.labels and self.model:
            raise UsageError("Give --labels to train a model or --model to use one, not both.")
        if not self.labels and (self.targets or self.clinical or self.group or self.label_sides):
            raise UsageError(
                "--targets, --clinical, --group and --label-sides describe a label table. Give it with --labels."
            )
        if self.lungmask_weights and self.segmenter != "lungmask":
            raise UsageError("--lungmask-weights would not be used. Give --segmenter lungmask too, or leave it out.")
        if self.tls and not self.scheduler:
            raise UsageError("--tls would not be used. Give --scheduler too, or leave it out.")
        for model in self.models if self.labels else ():
            self.require_features(model)

    def require_features(self, model: str) -> None:
        if lacking := [feature for feature in MODEL_FEATURES[model] if feature not in self.features]:
            raise UsageError(
                f"The model {model} learns from {' and '.join(lacking)}, which --features leaves out. "
                f"Give --features {','.join((*lacking, *self.features))}."
            )


def _read(file: Location) -> dict[str, Any]:
    try:
        settings = tomllib.loads(text := file.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise UsageError(f"The job file {file} cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise UsageError(f"The job file {file} is not UTF-8 text. Save it again as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        pasted = " Retype its curly quotes and no-break spaces." if _PASTED & set(text) else ""
        raise UsageError(f"The job file {file} is not valid TOML: {error}.{pasted}") from None
    paths = {name: value for name in _PATHS if isinstance(value := settings.get(name), str)}
    return settings | {name: locate(path, file.parent) for name, path in paths.items()}


def _explain(fault: ErrorDetails, given: dict[str, object], file: Location | None) -> str:
    names = [part for part in fault["loc"] if isinstance(part, str)]
    where = "The setting" if names[0] in given else f"In {file}, the setting"
    if fault["type"] == "extra_forbidden":
        known = (GraphSettings if len(names) > 1 else Job).model_fields
        return f"{where} '{'.'.join(names)}' is unknown. The settings there are: {', '.join(known)}."
    return f"{where} '{'.'.join(names)}' cannot be {fault['input']!r}. {fault['msg']}."
