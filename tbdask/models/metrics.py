"""Scores of held-out predictions. Classes are numbered from 0; of two, the second is the positive one."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tbdask.arrays import Reals

_RESAMPLES = 2000


class Scores(NamedTuple):
    """`auc_low` and `auc_high` bound a 95% interval. `majority_accuracy` is what always guessing one class scores."""

    auc: float
    auc_low: float
    auc_high: float
    accuracy: float
    majority_accuracy: float
    scans: int
    patients: int


def evaluate(classes: NDArray[np.intp], probabilities: Reals, patients: NDArray[Any], seed: int) -> Scores:
    """Score `probabilities`, a column per class. The interval resamples patients, whose scans are not independent."""
    names, patient_of_scan = np.unique(patients, return_inverse=True)
    draws = np.random.default_rng(seed).multinomial(len(names), np.full(len(names), 1 / len(names)), _RESAMPLES)
    low, high = np.nanpercentile(_mean_auc(classes, probabilities, draws[:, patient_of_scan]), [2.5, 97.5])
    return Scores(
        auc=auc(classes, probabilities),
        auc_low=float(low),
        auc_high=float(high),
        accuracy=float(np.mean(probabilities.argmax(axis=1) == classes)),
        majority_accuracy=float(np.bincount(classes).max() / len(classes)),
        scans=len(classes),
        patients=len(names),
    )


def auc(classes: NDArray[np.intp], scores: Reals) -> float:
    """Area under the ROC curve, from a column of scores per class; beyond two, the mean of each against the rest."""
    return float(_mean_auc(classes, scores, np.ones((1, len(classes)), np.int64))[0])


def _mean_auc(classes: NDArray[np.intp], scores: Reals, repeats: NDArray[np.int64]) -> Reals:
    positives = [1] if scores.shape[1] == 2 else range(scores.shape[1])
    return np.asarray(np.mean([_binary_auc(classes == k, scores[:, k], repeats) for k in positives], axis=0))


def _binary_auc(positive: NDArray[np.bool_], scores: Reals, repeats: NDArray[np.int64]) -> Reals:
    """The share of positive-negative pairs in the right order, per row of `repeats`; NaN where a class is absent."""
    negatives = np.flatnonzero(~positive)[np.argsort(scores[~positive])]
    lowest = np.cumulative_sum(repeats[:, negatives], axis=1, include_initial=True)
    below = lowest[:, np.searchsorted(scores[negatives], scores[positive], "left")]
    below_or_tied = lowest[:, np.searchsorted(scores[negatives], scores[positive], "right")]
    wins = (repeats[:, positive] * (below + below_or_tied)).sum(axis=1) / 2
    with np.errstate(invalid="ignore"):
        return np.asarray(wins / (repeats[:, positive].sum(axis=1) * lowest[:, -1]))
