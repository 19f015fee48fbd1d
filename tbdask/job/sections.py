"""The settings of each feature and model: a job file's sections."""

from typing import Annotated, Literal, get_args

from pydantic import AfterValidator, BaseModel, Field, PlainValidator, TypeAdapter

from tbdask.job.values import AnyCase, Listed, OnDisk, lowered

Feature = Literal["graph", "slices", "findings", "deep"]
Family = Literal["lbp", "haralick", "histogram", "deep"]
Channels = Literal["all", "auto"] | tuple[int, ...]

_Weight = Annotated[float, Field(ge=0, allow_inf_nan=False)]
_NUMBERED: TypeAdapter[tuple[int, ...]] = TypeAdapter(
    Annotated[tuple[Annotated[int, Field(ge=1, le=10)], ...], *Listed]
)


def _channels(value: object) -> object:
    if (word := lowered(value)) in ("all", "auto"):
        return word
    try:
        return tuple(sorted(set(_NUMBERED.validate_python(value))))
    except ValueError:
        raise ValueError("it should be 'all', 'auto', or a list of numbers from 1 to 10") from None


def _in_order_of(choices: object) -> AfterValidator:
    return AfterValidator(lambda chosen: tuple(choice for choice in get_args(choices) if choice in chosen))


def _not_all_zero(weights: tuple[float, ...]) -> tuple[float, ...]:
    if not any(weights):
        raise ValueError("one weight at least should be above 0")
    return weights


class Section(BaseModel, frozen=True, extra="forbid"):
    pass


class GraphSettings(Section, frozen=True):
    supervoxel_mm: int = Field(default=15, ge=10, le=40)
    contrast_hu: float = Field(default=100, gt=0, allow_inf_nan=False)
    chunk_mm: int = Field(default=160, ge=32, le=192)


class SliceSettings(Section, frozen=True):
    view: Annotated[Literal["each-lung", "lungs", "whole"], AnyCase] = "each-lung"


class DeepSettings(Section, frozen=True):
    backbone: str = "vgg19.tv_in1k"
    weights: OnDisk | None = None
    pixels: int = Field(default=224, ge=32, le=512)
    cells: int = Field(default=2, ge=1, le=16)
    fine_tune: bool = False
    epochs: int = Field(default=50, ge=1, le=1000)


class DefaultModelSettings(Section, frozen=True):
    features: Annotated[tuple[Annotated[Feature, AnyCase], ...], *Listed, _in_order_of(Feature)] | None = None


class GraphCnnSettings(Section, frozen=True):
    embedding: Annotated[Literal["centrality", "node2vec"], AnyCase] = "centrality"
    channels: Annotated[Channels, PlainValidator(_channels)] = "all"
    epochs: int = Field(default=50, ge=1, le=1000)


class VotingSettings(Section, frozen=True):
    fuse: Annotated[tuple[Annotated[Family, AnyCase], ...], *Listed, _in_order_of(Family)] | None = None
    vote: Annotated[Literal["soft", "hard"], AnyCase] = "soft"
    weights: Annotated[tuple[_Weight, ...], Field(min_length=3, max_length=3), AfterValidator(_not_all_zero)] = 1, 1, 1
    threshold: float = Field(default=0.5, gt=0, lt=1)
    compare: bool = True
    sample_mb: float = Field(default=128, gt=0, allow_inf_nan=False)
