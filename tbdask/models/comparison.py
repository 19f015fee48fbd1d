"""The 2020 paper's table 2: feature sets under five untuned classifiers, by mean F1 over labels."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier

from tbdask.arrays import Floats, Indices
from tbdask.models.voting import Scale

CLASSIFIERS: tuple[str, ...] = ("decision_tree", "extra_trees", "random_forest", "logistic_regression", "naive_bayes")

_SETS = (
    ("lbp",),
    ("haralick",),
    ("histogram",),
    ("deep",),
    ("lbp", "haralick"),
    ("lbp", "haralick", "histogram"),
    ("lbp", "haralick", "deep"),  # runs 1 and 2
    ("lbp", "haralick", "histogram", "deep"),  # run 3
)


def feature_sets(families: Sequence[str]) -> list[tuple[str, ...]]:
    """The paper's sets, each cut down to the `families` at hand, without repeats."""
    present = (tuple(family for family in fused if family in families) for fused in _SETS)
    return list(dict.fromkeys(filter(None, present)))


def mean_f1(train: Floats, train_classes: Indices, test: Floats, test_classes: Indices, seed: int) -> dict[str, float]:
    """Each classifier's F1 on the test slices: the mean over a label's classes, and then over labels.

    Classes are indexed [slice, label], with −1 where missing. A label with one class in either part is passed over,
    and the result is NaN if all are.
    """
    scores = []
    for taught, asked in zip(train_classes.T, test_classes.T, strict=True):
        classes, truth = taught[taught >= 0], asked[asked >= 0]
        if min(len(np.unique(classes)), len(np.unique(truth))) > 1:
            scores.append(_f1(train[taught >= 0], classes, test[asked >= 0], truth, seed))
    means = np.mean(scores, axis=0) if scores else np.full(len(CLASSIFIERS), np.nan)
    return dict(zip(CLASSIFIERS, means.tolist(), strict=True))


def _f1(train: Floats, classes: Indices, test: Floats, truth: Indices, seed: int) -> list[float]:
    scale = Scale.learn([train])
    train, test = scale.apply([train]), scale.apply([test])
    # Naive Bayes divides by zero if every column is constant, and then calls one class.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning), np.errstate(all="ignore"):
        calls = [learner.fit(train, classes).predict(test) for learner in _learners(len(np.unique(classes)), seed)]
    return [f1_score(truth, called, labels=np.unique(truth), average="macro") for called in calls]


def _learners(classes: int, seed: int) -> list[Any]:
    """In the order of `CLASSIFIERS`."""
    balanced = {"class_weight": "balanced", "random_state": seed}
    return [
        DecisionTreeClassifier(**balanced),
        ExtraTreesClassifier(**balanced),
        RandomForestClassifier(**balanced),
        LogisticRegression(**balanced),
        GaussianNB(priors=np.full(classes, 1 / classes)),
    ]
