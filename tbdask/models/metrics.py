"""Scores of held-out predictions. Classes are numbered from 0; of two, the second is the positive one."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import brentq
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_curve

from tbdask.arrays import Indices, Mask, Reals
from tbdask.models.scores import Bin

Repeats = NDArray[np.integer[Any]]  # [resample, scan]: how often each scan was drawn

_SUREST = 1e-6  # a probability of 0 or 1 has no log-odds
_ROC_POINTS = 65
_MOST_BINS, _SCANS_PER_BIN = 10, 20


def auc(classes: NDArray[np.intp], scores: Reals) -> float:
    """Area under the ROC curve, from a column of scores per class; beyond two, the mean of each against the rest."""
    return float(resampled_auc(classes, scores, np.ones((1, len(classes)), np.int64))[0])


def resampled_auc(classes: Indices, scores: Reals, repeats: Repeats) -> Reals:
    """`auc` per resample, over the classes that occur in `classes`; NaN where a resample lacks one of those."""
    present = np.unique(classes)
    if len(present) < 2:
        return np.full(len(repeats), np.nan)
    positives = [1] if scores.shape[1] == 2 else present
    return np.asarray(np.mean([_binary_auc(classes == k, scores[:, k], repeats) for k in positives], axis=0))


def resampled_recall(of_class: int, classes: Indices, calls: Indices, repeats: Repeats) -> Reals:
    """The share of a class's scans that are called so, per resample; NaN where it has none."""
    members = classes == of_class
    with np.errstate(invalid="ignore"):
        return np.asarray(repeats[:, members & (calls == of_class)].sum(axis=1) / repeats[:, members].sum(axis=1))


def brier(classes: Indices, probabilities: Reals) -> float:
    """The mean squared error of the positive class's probability; beyond two classes, summed over all of them."""
    squares = (probabilities - np.eye(probabilities.shape[1])[classes]) ** 2
    return float(np.mean(squares[:, 1] if probabilities.shape[1] == 2 else squares.sum(axis=1)))


def kappa(classes: Indices, calls: Indices) -> float:
    """Cohen's, unweighted. With one class present there is no agreement beyond chance to measure."""
    present, counts = np.unique(classes, return_counts=True)
    if len(present) < 2:
        return np.nan
    chance = counts @ np.mean(calls == present[:, None], axis=1) / len(classes)
    return float((np.mean(calls == classes) - chance) / (1 - chance))


def calibration_slope(positive: Mask, probabilities: Reals) -> float:
    """Of a logistic regression on the log-odds. It has no finite value unless the two classes' ranges overlap."""
    log_odds = _log_odds(probabilities)
    ones, others = log_odds[positive], log_odds[~positive]
    if not (len(ones) and len(others) and ones.min() < others.max() and others.min() < ones.max()):
        return np.nan
    standard = (log_odds - log_odds.mean()) / log_odds.std()
    fit = LogisticRegression(alpha=1e-9, tol=1e-8, max_iter=1000).fit(standard[:, None], positive)
    return float(fit.coef_[0, 0] / log_odds.std())


def calibration_intercept(positive: Mask, probabilities: Reals) -> float:
    """Calibration in the large: what to add to the log-odds, for the probabilities to sum to the positives."""
    if positive.all() or not positive.any():
        return np.nan
    log_odds = _log_odds(probabilities)
    return float(brentq(lambda shift: expit(log_odds + shift).sum() - positive.sum(), -50, 50))


def roc_points(positive: Mask, scores: Reals) -> tuple[tuple[float, float], ...]:
    """The curve's corners; or if they are many, some at even steps along it."""
    points = np.column_stack(roc_curve(positive, scores)[:2])
    if len(points) > _ROC_POINTS:
        points = points[np.unique(np.searchsorted(points.sum(axis=1), np.linspace(0, 2, _ROC_POINTS)))]
    return tuple((false, true) for false, true in points.round(3).tolist())


def calibration_bins(positive: Mask, probabilities: Reals) -> tuple[Bin, ...]:
    """Of about equal size, the lowest first. Equal probabilities share a bin."""
    count = min(max(len(positive) // _SCANS_PER_BIN, 2), _MOST_BINS)
    bins = np.searchsorted(np.sort(probabilities), probabilities) * count // len(positive)
    return tuple(
        Bin(round(float(probabilities[own].mean()), 3), round(float(positive[own].mean()), 3), int(own.sum()))
        for own in bins == np.unique(bins)[:, None]
    )


def _log_odds(probabilities: Reals) -> Reals:
    return np.asarray(logit(probabilities.clip(_SUREST, 1 - _SUREST)))


def _binary_auc(positive: Mask, scores: Reals, repeats: Repeats) -> Reals:
    """The share of positive-negative pairs in the right order, per row of `repeats`; NaN where a class is absent."""
    negatives = np.flatnonzero(~positive)[np.argsort(scores[~positive])]
    lowest = np.cumulative_sum(repeats[:, negatives], axis=1, dtype=np.int64, include_initial=True)
    below = lowest[:, np.searchsorted(scores[negatives], scores[positive], "left")]
    below_or_tied = lowest[:, np.searchsorted(scores[negatives], scores[positive], "right")]
    wins = (repeats[:, positive] * (below + below_or_tied)).sum(axis=1) / 2
    with np.errstate(invalid="ignore"):
        return np.asarray(wins / (repeats[:, positive].sum(axis=1) * lowest[:, -1]))
