"""What the pages are made from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from tbdask.arrays import Indices, Reals
from tbdask.findings.results import Measurements
from tbdask.job import Job
from tbdask.models.scores import Evaluation, Table

Window = Literal["lung", "mediastinal"]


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
    reasons: Mapping[str, Sequence[tuple[str, float]]] = field(default_factory=dict)
    """By column, or by label for its likeliest class: up to three phrases, and what each adds to the log-odds."""
    unusual: str = ""
    """How the scan is unlike those that the model was trained on, if it is: a phrase, without a full stop."""
    is_vote: bool = False
    """Whether the values are the voting model's shares of slices, which are not probabilities."""
    positives: Mapping[str, str] = field(default_factory=dict)
    """By label of two classes: the class that its value is about."""
    in_sample: bool = False
    """Whether a model that was given had been trained on this very scan."""

    def heading(self, column: str) -> str:
        """A bare `Outcome` would not say whether its probability is of cure or of failure."""
        positive = self.positives.get(column, "1")
        return column if positive == "1" else f"{column}={positive}"


@dataclass(frozen=True)
class Study:
    """The facts of the methods paragraph. The counts are of the scans that were scored."""

    job: Job
    """In an external validation, under the saved model's settings."""
    scans: int
    patients: int
    version: str
    scheme: Literal["patient", "site", "external"] = "patient"
    sites: Sequence[str] = ()
    left_out: int = 0
    """Scans that an external validation did not score, as the model was trained on them."""
    clinical: Sequence[str] = ()
    mask_sources: Sequence[str] = ()
    """Those that occur, as scans.csv names them."""
    has_sided_labels: bool = False


@dataclass(frozen=True)
class ModelResults:
    """What the index shows of the models."""

    feature_sets: Table | None = None
    channel_plots: Mapping[str, tuple[Sequence[int], Mapping[str, Sequence[str]]]] = field(default_factory=dict)
    """By label: the graph CNN's channels, from 1, and each class's mean histograms as data URIs."""
    evaluation: Evaluation | None = None
    drivers: Mapping[str, Sequence[tuple[str, float]]] = field(default_factory=dict)
    """By label: what the main model draws on, in plain words, with its share from 0 to 1."""
    study: Study | None = None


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
