"""What the pages are made from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from tbdask.arrays import Indices, Reals
from tbdask.findings.results import Measurements

Window = Literal["lung", "mediastinal"]
MetricsTable = tuple[Sequence[str], Sequence[Sequence[str | int | float | None]]]  # header and rows


class Slice(BaseModel, frozen=True):
    """A grey picture and the outlines that lie over it, both as data URIs."""

    plane: Literal["axial", "coronal"]
    window: Window
    position_mm: float
    """RAS z of an axial slice, y of a coronal one."""
    grey: str
    outlines: str
    lesions: tuple[int, ...] = ()
    """The places in `Measurements.lesions` of those that the slice was chosen for."""


class Pictures(BaseModel, frozen=True):
    """All that a report shows of the voxels: about 1 MB as JSON. Keep `thumbnail` apart for the index."""

    thumbnail: str
    """A data URI of about 1 kB, which the index holds inline."""
    extent_mm: tuple[float, float, float]
    """The height, depth and width of the block that is shown."""
    top_mm: float
    """RAS z of the coronal slice's upper edge."""
    coronal: Slice
    key_slices: tuple[Slice, ...]
    stack: tuple[Slice, ...]
    """Axial slices from the head down."""


@dataclass(frozen=True)
class ScanFacts:
    """What is known of a scan besides its findings. `flags` may repeat those of its measurements."""

    scan: str
    patient: str = ""
    timepoint: str = ""
    slice_mm: float | None = None
    mask_source: str = ""
    flags: Sequence[str] = ()


@dataclass(frozen=True)
class GraphView:
    """A lung graph under one weighting. Centres are (z, y, x), and edges are pairs of nodes counted from 0."""

    centres_mm: Reals
    sides: NDArray[np.uint8]
    edges: Indices
    weights: Reals
    vector: str = ""
    """The feature vector that the weights compare, such as `riesz_mean`."""


@dataclass(frozen=True)
class Prediction:
    """A probability per column of predictions.csv; None where there is none."""

    probabilities: Mapping[str, float | None]
    out_of_fold: bool = False


@dataclass(frozen=True)
class Evaluation:
    """What the index shows of the models."""

    metrics: MetricsTable | None = None
    feature_sets: MetricsTable | None = None
    channel_plots: Mapping[str, tuple[Sequence[int], Mapping[str, Sequence[str]]]] = field(default_factory=dict)
    """By label: the graph CNN's channels, from 1, and each class's mean histograms as data URIs."""


@dataclass(frozen=True)
class CohortRow:
    """One scan in the index."""

    scan: str
    status: str
    """done, failed, waiting or missing."""
    message: str = ""
    flags: Sequence[str] = ()
    patient: str = ""
    timepoint: str = ""
    order: float | None = None
    """Its place among its patient's scans, the earliest lowest; None when unknown."""
    measurements: Measurements | None = None
    prediction: Prediction | None = None
    thumbnail: str | None = None
    """`Pictures.thumbnail`."""
    has_report: bool = False
    """Whether to link to reports/<scan>.html."""
