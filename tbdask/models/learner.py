"""What training needs to know of a kind of model, and the classifiers that come of it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, Self

import pandas as pd
from numpy.typing import NDArray
from sklearn.base import clone

from tbdask.arrays import Reals
from tbdask.models.splits import Classes, Lesson

Arrays = Mapping[str, NDArray[Any]]
Samples = Mapping[str, Any]  # by scan, as the estimator takes them


class Estimator(Protocol):
    """As in scikit-learn, one that learns several labels takes a column of each, and gives a list of probabilities."""

    def fit(self, X: Any, y: Any, groups: Any) -> Self: ...

    def predict_proba(self, X: Any) -> Reals | list[Reals]: ...

    def to_arrays(self) -> Arrays: ...


class Classifier(NamedTuple):
    """A fitted estimator, whose classes are positions in `classes`."""

    classes: Classes
    estimator: Estimator

    def predict(self, samples: Samples) -> pd.DataFrame:
        found = self.estimator.predict_proba(list(samples.values()))
        per_label = zip(self.classes.items(), found if isinstance(found, list) else [found], strict=True)
        columns: dict[str, Reals] = {}
        for (label, classes), probabilities in per_label:
            names = column_names(label, classes)
            columns |= zip(names, probabilities.T[-len(names) :], strict=True)
        return pd.DataFrame(columns, index=list(samples))


@dataclass(frozen=True)
class Learner:
    tables: tuple[str, ...]
    samples: Callable[[pd.DataFrame], Samples]
    """From some scans' rows of those tables."""
    estimator: Estimator
    restore: Callable[[Arrays], Estimator]
    joint: bool = False
    """Whether one estimator learns all labels."""
    thin: Callable[[Any, int], Any] | None = None
    """Cuts a sample down for training on so many scans."""

    def fit(self, lesson: Lesson, samples: Samples) -> Classifier:
        classes = lesson.classes if self.joint else lesson.classes[:, 0]
        taught = [samples[scan] for scan in lesson.scans]
        return Classifier(lesson.names, clone(self.estimator).fit(taught, classes, lesson.patients))

    def predict(self, classifiers: Sequence[Classifier], rows: pd.DataFrame) -> pd.DataFrame:
        """Indexed by scan, with the columns of predictions.csv."""
        samples = self.samples(rows)
        return pd.concat([classifier.predict(samples) for classifier in classifiers], axis=1)


def column_names(label: str, classes: Sequence[str]) -> list[str]:
    """The label itself for the positive of two classes, or else `label=class` for each."""
    return [label] if len(classes) == 2 else [f"{label}={name}" for name in classes]
