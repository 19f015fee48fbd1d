"""Bayesian averaging of logistic regressions that take a few inputs each.

Every input must earn its place against its prior odds, so many weak ones cannot drown a strong one, and no penalty
has to be tuned on a handful of positives.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_ndtr, logit, softmax

from tbdask.arrays import Floats, Indices, Mask, Reals

# A weight's prior is Cauchy's, for inputs of unit deviation: most effects are modest, yet one may decide.
WEIGHT_SCALE = 1.0

_MOST_INPUTS = 12
_EXTENSIONS = 6  # of each regression that is pursued
_OUT_OF_REACH = 2.0  # in log evidence: the search ends at a size that falls so far short of the best
_TOLERANCE = 0.01  # in log posterior
_MOST_STEPS = 40


class Prior(NamedTuple):
    """For each input, the odds that it matters, and whether its weight can only be positive."""

    odds: Reals
    rising: Mask


class Fits(NamedTuple):
    """Regressions of one size. Each one's weights start with the intercept."""

    inputs: Indices
    weights: Reals
    covariances: Reals
    probabilities: Reals
    log_evidence: Reals

    def only(self, kept: Indices) -> Fits:
        return Fits._make(member[kept] for member in self)


def average_regressions(
    inputs: Reals, positive: Mask, row_weights: Reals, prior: Prior, pursued: int
) -> tuple[Reals, float]:
    """The weights and the intercept, averaged by evidence. `inputs` is [input, row], and both classes occur.

    The search adds one input at a time to the `pursued` likeliest regressions of each size.
    """
    with np.errstate(divide="ignore"):
        log_odds = np.log(prior.odds * (np.ptp(inputs, axis=1) > 0))
    targets = doubted(positive.astype(np.intp), row_weights)[:, 1]
    rough = inputs.astype(np.float32)  # enough to choose what to try
    squares = rough**2
    start = np.array([[logit(np.average(targets, weights=row_weights))]])
    found = [fit_regressions(inputs, np.empty((1, 0), np.intp), start, targets, row_weights)]
    for _ in range(_MOST_INPUTS):
        best = found[-1].only(np.argsort(-found[-1].log_evidence, kind="stable")[:pursued])
        slopes, gains = _promise(rough, squares, best, targets, row_weights)
        gains = np.where(prior.rising & (slopes <= 0), -np.inf, gains + log_odds)
        chosen, starts = _extended(best, gains, _EXTENSIONS * pursued // len(gains))
        if not len(chosen):
            break
        fits = fit_regressions(inputs, chosen, starts, targets, row_weights)
        certainty = fits.weights / np.sqrt(np.diagonal(fits.covariances, axis1=1, axis2=2))
        signs = prior.rising[chosen] * (np.log(2) + log_ndtr(certainty[:, 1:]))
        found.append(fits._replace(log_evidence=fits.log_evidence + (log_odds[chosen] + signs).sum(axis=1)))
        if found[-1].log_evidence.max() < max(each.log_evidence.max() for each in found) - _OUT_OF_REACH:
            break
    return _averaged(found, len(inputs))


def doubted(classes: Indices, row_weights: Reals) -> Reals:
    """Targets [row, class] as if up to one label of each class were wrong, so that a clean parting gets no sheer edge.

    The rarest class gets Platt's target, and the prevalences stay as they are. Every class must occur.
    """
    counts = np.bincount(classes, row_weights)
    doubt = ((1 - 2 / (counts.min() + 2)) / counts)[classes, None]
    return np.asarray(np.where(classes[:, None] == np.arange(len(counts)), 1 - doubt, doubt / (len(counts) - 1)))


def fit_regressions(inputs: Reals, chosen: Indices, start: Reals, targets: Reals, row_weights: Reals) -> Fits:
    """The posterior mode of each row of `chosen` by Newton's method, and its evidence by Laplace's."""
    design, size = _design(inputs, chosen), chosen.shape[1]
    penalised = np.arange(size + 1) > 0

    def assess(weights: Reals) -> tuple[Reals, Reals]:
        logits = (weights[:, None] @ design)[:, 0]
        lesser = np.exp(-np.abs(logits))
        losses = np.log1p(lesser) + np.maximum(logits, 0) - targets * logits
        log_prior = -np.log(np.pi * WEIGHT_SCALE * (1 + (weights[:, 1:] / WEIGHT_SCALE) ** 2)).sum(axis=1)
        return log_prior - losses @ row_weights, np.where(logits > 0, 1, lesser) / (1 + lesser)

    weights, rates = start.copy(), np.ones(len(start))
    heights, probabilities = assess(weights)
    for _ in range(_MOST_STEPS):
        precisions = penalised * 2 / (WEIGHT_SCALE**2 + weights**2)
        slopes = np.matvec(design, row_weights * (targets - probabilities)) - precisions * weights
        curvatures = (design * (row_weights * probabilities * (1 - probabilities))[:, None]) @ design.mT
        covariances = np.asarray(np.linalg.inv(curvatures + precisions[:, None] * np.eye(size + 1)), np.float64)
        steps = rates[:, None] * np.matvec(covariances, slopes)
        if np.vecdot(steps, slopes).max() < _TOLERANCE:
            break
        tried, tried_probabilities = assess(weights + steps)
        better = tried > heights
        weights[better] += steps[better]
        heights[better], probabilities[better] = tried[better], tried_probabilities[better]
        rates = np.where(better, 1, rates / 3)
    volumes = np.linalg.slogdet(2 * np.pi * covariances)[1] / 2
    return Fits(chosen, weights, covariances, probabilities, heights + volumes)


def _design(inputs: NDArray[Any], chosen: Indices) -> NDArray[Any]:
    """[regression, weight, row]"""
    return np.concatenate([np.ones((len(chosen), 1, inputs.shape[1]), inputs.dtype), inputs[chosen]], axis=1)


def _promise(inputs: Floats, squares: Floats, fits: Fits, targets: Reals, row_weights: Reals) -> tuple[Reals, Reals]:
    """[regression, input]: the slope towards each further input, and the log evidence that a score test expects."""
    variances = (row_weights * fits.probabilities * (1 - fits.probabilities)).astype(inputs.dtype)
    errors = (row_weights * (targets - fits.probabilities)).astype(inputs.dtype)
    rows = np.concatenate([errors[:, None], _design(inputs, fits.inputs) * variances[:, None]], axis=1)
    products = (rows.reshape(-1, rows.shape[2]) @ inputs.T).reshape(*rows.shape[:2], -1)
    slopes, shared = products[:, 0], products[:, 1:]
    novel = (variances @ squares.T - (shared * (fits.covariances @ shared)).sum(axis=1)).clip(0) + WEIGHT_SCALE**-2
    gains = (slopes**2 / novel - np.log(novel)) / 2
    np.put_along_axis(gains, fits.inputs, -np.inf, axis=1)
    return slopes, gains


def _extended(fits: Fits, gains: Reals, count: int) -> tuple[Indices, Reals]:
    """The distinct sets that come of adding one of its most promising inputs to each regression, and their starts."""
    added = np.argsort(-gains, axis=1, kind="stable")[:, :count]
    parents, ranks = np.nonzero(np.take_along_axis(gains, added, axis=1) > -np.inf)
    chosen = np.column_stack([fits.inputs[parents], added[parents, ranks]])
    distinct = np.unique(np.sort(chosen, axis=1), axis=0, return_index=True)[1]
    return chosen[distinct], np.column_stack([fits.weights[parents[distinct]], np.zeros(len(distinct))])


def _averaged(found: list[Fits], width: int) -> tuple[Reals, float]:
    chances = softmax(np.concatenate([fits.log_evidence for fits in found]))
    weights, intercept = np.zeros(width), 0.0
    for fits in found:
        own, chances = np.split(chances, [len(fits.inputs)])
        np.add.at(weights, fits.inputs, own[:, None] * fits.weights[:, 1:])
        intercept += own @ fits.weights[:, 0]
    return weights, intercept
