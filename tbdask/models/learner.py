"""What training needs to know of a kind of model, and the classifiers that come of it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.metrics import roc_curve

from tbdask.arrays import Indices, Reals
from tbdask.models.splits import Classes, Lesson

Arrays = Mapping[str, NDArray[Any]]
Frames = Mapping[str, pd.DataFrame]  # some scans' rows, by table
Samples = Mapping[str, Any]  # by scan, as the estimator takes them

# The groups of columns in a table of scored scans. Only some estimators give the last two.
PROBABILITY, CALL, REASONS, UNUSUAL = "probability", "call", "reasons", "unusual"


class Estimator(Protocol):
    """As in scikit-learn, one that learns several labels takes a column of each, and gives a list of probabilities.

    It may also have `drivers()`, `reasons(X)` and `unusual(X)`, as the default model has.
    """

    def fit(self, X: Any, y: Any, groups: Any) -> Self: ...

    def predict_proba(self, X: Any) -> Reals | list[Reals]: ...

    def to_arrays(self) -> Arrays: ...


class Classifier(NamedTuple):
    """A fitted estimator, whose classes are positions in `classes`. A label of two classes has a threshold."""

    classes: Classes
    thresholds: Mapping[str, float]
    estimator: Estimator

    def score(self, samples: Samples) -> pd.DataFrame:
        scans, columns = list(samples.values()), dict[tuple[str, str], object]()
        for (label, classes), each in zip(self.classes.items(), _per_label(self.estimator, scans), strict=True):
            names = column_names(label, classes)
            columns |= zip(((PROBABILITY, name) for name in names), each.T[-len(names) :], strict=True)
            called = each[:, 1] > self.thresholds[label] if len(classes) == 2 else each.argmax(axis=1)
            columns[CALL, label] = called.astype(np.intp)
        if hasattr(self.estimator, "reasons"):
            by_label = zip(*self.estimator.reasons(scans), strict=True)
            columns |= zip(((REASONS, label) for label in self.classes), map(list, by_label), strict=True)
        if hasattr(self.estimator, "unusual"):
            columns[UNUSUAL, next(iter(self.classes))] = self.estimator.unusual(scans)
        return pd.DataFrame(columns, index=list(samples))

    def drivers(self) -> dict[str, list[tuple[str, float]]]:
        found = self.estimator.drivers() if hasattr(self.estimator, "drivers") else []
        return dict(zip(self.classes, found, strict=False))


@dataclass(frozen=True)
class Learner:
    tables: tuple[str, ...]
    samples: Callable[[Frames], Samples]
    estimator: Estimator
    restore: Callable[[Arrays], Estimator]
    joint: bool = False
    """Whether one estimator learns all labels."""
    calibrated: bool = True
    thin: Callable[[Any, int], Any] | None = None
    """Cuts a sample down for training on so many scans."""

    def fit(self, lesson: Lesson, samples: Samples) -> Classifier:
        scans, classes = [samples[scan] for scan in lesson.scans], lesson.classes
        estimator = clone(self.estimator).fit(scans, classes if self.joint else classes[:, 0], lesson.patients)
        scores = None if self.calibrated else _per_label(estimator, scans)
        thresholds = {
            label: _youden(classes[:, n], scores[n][:, 1]) if scores else _prevalence(classes[:, n])
            for n, (label, names) in enumerate(lesson.names.items())
            if len(names) == 2
        }
        return Classifier(lesson.names, thresholds, estimator)

    def score(self, classifiers: Sequence[Classifier], frames: Frames) -> pd.DataFrame:
        return score_together(classifiers, self.samples(frames))


def score_together(classifiers: Sequence[Classifier], samples: Samples) -> pd.DataFrame:
    return pd.concat([classifier.score(samples) for classifier in classifiers], axis=1)


def column_names(label: str, classes: Sequence[str]) -> list[str]:
    """The label itself for the positive of two classes, or else `label=class` for each."""
    return [label] if len(classes) == 2 else [f"{label}={name}" for name in classes]


def _per_label(estimator: Estimator, scans: Sequence[Any]) -> list[Reals]:
    found = estimator.predict_proba(scans)
    return found if isinstance(found, list) else [found]


def _prevalence(classes: Indices) -> float:
    """For calibrated probabilities, this is where sensitivity plus specificity is greatest."""
    return float(classes[classes >= 0].mean())


def _youden(classes: Indices, scores: Reals) -> float:
    """The same for any scores: midway between the lowest that is best called positive, and the next below."""
    false, true, cuts = roc_curve(classes[classes >= 0], scores[classes >= 0], drop_intermediate=False)
    best = 1 + np.argmax((true - false)[1:])  # the first cut is infinite
    return float(cuts[best : best + 2].mean())
