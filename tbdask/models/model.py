"""A trained model: one classifier per label."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tbdask.models.svm import TunedSVM

ESTIMATORS = {"svm": TunedSVM}

_OUTLIER_DEVIATIONS = 4  # root mean square over the selected features; a training scan's is about 1


@dataclass(frozen=True)
class Classifier:
    """An estimator whose classes are positions in `classes`. Of two classes, the second is the positive one."""

    classes: tuple[str, ...]
    estimator: TunedSVM

    def probabilities(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        """A column per class. Unlike the estimator, this accepts a table without rows."""
        return self.estimator.predict_proba(values) if len(values) else np.empty((0, len(self.classes)))

    def columns(self, label: str, probabilities: NDArray[np.float64]) -> dict[str, NDArray[np.float64]]:
        """Name the estimator's probabilities: `label` for the positive of two classes, else `label=class` for each."""
        if len(self.classes) == 2:
            return {label: probabilities[:, 1]}
        return {f"{label}={name}": column for name, column in zip(self.classes, probabilities.T, strict=True)}


@dataclass(frozen=True)
class Model:
    """`name` is a key of `ESTIMATORS`. `classifiers` is keyed by label, and is empty if every label was skipped."""

    name: str
    feature_names: tuple[str, ...]
    classifiers: Mapping[str, Classifier]

    def predict(self, features: pd.DataFrame) -> pd.DataFrame:
        """From `scan` and the feature columns to `scan` and the probabilities, row for row."""
        values = features[list(self.feature_names)].to_numpy(np.float64)
        columns = {"scan": features["scan"].to_numpy()}
        for label, classifier in self.classifiers.items():
            columns |= classifier.columns(label, classifier.probabilities(values))
        return pd.DataFrame(columns)

    def outliers(self, features: pd.DataFrame) -> list[str]:
        """The scans so far from the training data that an RBF kernel tells them apart no more."""
        values = features[list(self.feature_names)].to_numpy(np.float64)
        scores = [classifier.estimator.selection_.apply(values) for classifier in self.classifiers.values()]
        return list(features["scan"][np.sqrt(np.mean(np.hstack(scores) ** 2, axis=1)) > _OUTLIER_DEVIATIONS])
