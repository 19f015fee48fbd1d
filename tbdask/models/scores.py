"""What an evaluation finds, as plain values; None is undefined. docs/evaluation.md defines each of them.

The store reads these on every run, so nothing here may import pandas, SciPy or scikit-learn.
"""

from typing import NamedTuple

from pydantic import BaseModel

Value = str | int | float | None
Table = tuple[list[str], list[list[Value]]]  # header and rows

CLINICAL_BASELINE, ACQUISITION_BASELINE = BASELINES = "clinical-baseline", "acquisition-baseline"
RESAMPLES = 2000


class Challenge(NamedTuple):
    """A task that has its own mean and minimum: over one AUC per pool of labels, each of two classes."""

    name: str
    pools: tuple[tuple[str, ...], ...]


class LabelScores(BaseModel, frozen=True):
    """A row of metrics.csv. Here and below, `low` and `high` bound a 95% interval."""

    model: str
    label: str
    auc: float | None
    auc_low: float | None
    auc_high: float | None
    accuracy: float | None
    sensitivity: float | None
    specificity: float | None
    brier: float | None
    calibration_slope: float | None
    calibration_intercept: float | None
    kappa: float | None
    majority_accuracy: float | None
    scans: int
    patients: int
    positives: int | None
    folds: int | None
    auc_within_folds: float | None
    sensitivity_low: float | None
    sensitivity_high: float | None
    specificity_low: float | None
    specificity_high: float | None


class ModelScores(BaseModel, frozen=True):
    """A row of models.csv, over the labels that have an AUC."""

    model: str
    labels: int
    mean_auc: float | None
    mean_auc_low: float | None
    mean_auc_high: float | None
    min_auc: float | None
    min_auc_low: float | None
    min_auc_high: float | None
    imageclef_mean_auc: float | None = None
    imageclef_mean_auc_low: float | None = None
    imageclef_mean_auc_high: float | None = None
    imageclef_min_auc: float | None = None
    imageclef_min_auc_low: float | None = None
    imageclef_min_auc_high: float | None = None


class Difference(BaseModel, frozen=True):
    """A row of differences.csv: the AUC of `model` less that of `other`. Without a label, it is of their means."""

    model: str
    other: str
    label: str | None
    auc_difference: float | None
    auc_difference_low: float | None
    auc_difference_high: float | None


class Bin(NamedTuple):
    predicted: float
    observed: float
    scans: int


class Curves(BaseModel, frozen=True):
    """Of one class against the rest. `column` is its name in predictions.csv."""

    model: str
    label: str
    column: str
    auc: float
    roc: tuple[tuple[float, float], ...]  # the rates of false and of true positives
    calibration: tuple[Bin, ...]


class Mistake(BaseModel, frozen=True):
    """A wrong call of the main model."""

    label: str
    scan: str
    actual: str
    called: str
    probability: float  # that it gave to the actual class


class Evaluation(BaseModel, frozen=True):
    """Models are in the order given, the main one first."""

    metrics: tuple[LabelScores, ...]
    models: tuple[ModelScores, ...]
    differences: tuple[Difference, ...]
    curves: tuple[Curves, ...]
    mistakes: tuple[Mistake, ...]
    challenge: str = ""

    def tables(self) -> dict[str, Table]:
        """By file stem."""
        shown = [name for name in ModelScores.model_fields if self.challenge or not name.startswith("imageclef")]
        return {
            "metrics": _table(self.metrics, list(LabelScores.model_fields)),
            "models": _table(self.models, shown),
            "differences": _table(self.differences, list(Difference.model_fields)),
        }


def _table(rows: tuple[BaseModel, ...], header: list[str]) -> Table:
    return header, [[getattr(row, name) for name in header] for row in rows]
