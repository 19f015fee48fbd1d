"""Ridge regression, whose scores for held-out patients come in closed form for all targets and penalties at once."""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from tbdask.arrays import Indices, Reals

_PENALTIES = np.logspace(-2.5, 1.5, 7)  # in units of a row's mean squared length
_ROUNDING = 1e-9


class Ridge(NamedTuple):
    """[feature, target] and [row, target], scaled so that the held-out scores have a deviation of about 1."""

    weights: Reals
    held_out: Reals


def fit_ridge(features: Reals, targets: Reals, row_weights: Reals, patients: Indices) -> Ridge:
    """A blend of all penalties, each weighed by how well it scores patients that it has not seen.

    `targets` are centred. They and `row_weights` are [row, target], and 0 where a label is missing.
    """
    used = np.flatnonzero(np.ptp(features, axis=0))
    weights = np.zeros((features.shape[1], targets.shape[1]))
    if not len(used):
        return Ridge(weights, np.zeros_like(targets))
    varying = features[:, used]
    paths, scores = ridge_path(varying, targets, patients, _PENALTIES * varying.var(axis=0).sum())

    counts = row_weights.sum(axis=0)
    centred = scores - (row_weights * scores).sum(axis=1, keepdims=True) / counts
    deviations = np.sqrt((row_weights * centred**2).sum(axis=1) / counts).clip(_ROUNDING)
    spread = np.sqrt((row_weights * targets**2).sum(axis=0) / counts).clip(_ROUNDING)
    correlations = (row_weights * centred * targets).sum(axis=1) / (counts * deviations * spread)
    blend = softmax(-counts / 2 * np.log1p(_ROUNDING - correlations.clip(0, 1) ** 2), axis=0) / deviations
    weights[used] = np.einsum("pt,pft->ft", blend, paths)
    return Ridge(weights, np.einsum("pt,prt->rt", blend, scores))


def ridge_path(features: Reals, targets: Reals, patients: Indices, penalties: Reals) -> tuple[Reals, Reals]:
    """Weights [penalty, feature, target], and each row's score [penalty, row, target] by a fit without its patient.

    A score leaves out the mean of the other patients' targets, which falls as the patient's own rises.
    """
    rows = len(features)
    features, targets = features - features.mean(axis=0), targets - targets.mean(axis=0)
    basis, energies = _principal_axes(features)
    explained = energies / (energies + penalties[:, None])
    residuals = targets - basis @ (explained[:, :, None] * (basis.T @ targets))
    scores = np.empty_like(residuals)
    for members in _by_size(patients):
        size, own = members.shape[1], basis[members]
        others_mean = -targets[members].sum(axis=1, keepdims=True) / (rows - size)
        for score, residual, shares in zip(scores, residuals, explained, strict=True):
            factors = np.dstack([own * np.sqrt(shares), np.full((*members.shape, 1), rows**-0.5)])
            score[members] = targets[members] - _left_out(factors, residual[members]) - others_mean
    return features.T @ residuals / penalties[:, None, None], scores


def _left_out(factors: Reals, residuals: Reals) -> Reals:
    """Each patient's errors in a fit without them. Their block of the hat matrix is `factors` times its transpose."""
    _, size, rank = factors.shape
    if size <= rank:
        return np.asarray(np.linalg.solve(np.eye(size) - factors @ factors.mT, residuals))
    # By Woodbury's identity, the cost stays linear when a group is a whole site.
    return residuals + factors @ np.linalg.solve(np.eye(rank) - factors.mT @ factors, factors.mT @ residuals)


def _principal_axes(features: Reals) -> tuple[Reals, Reals]:
    """The left singular vectors and the squared singular values, from the smaller Gram matrix."""
    tall = len(features) > features.shape[1]
    energies, axes = np.linalg.eigh(features.T @ features if tall else features @ features.T)
    kept = energies > _ROUNDING * energies[-1]
    energies, axes = energies[kept], axes[:, kept]
    return features @ (axes / np.sqrt(energies)) if tall else axes, energies


def _by_size(patients: Indices) -> list[Indices]:
    """The rows [patient, row] of all patients who have equally many."""
    order = np.argsort(patients, kind="stable")
    sizes = np.bincount(patients)[patients[order]]
    return [order[sizes == size].reshape(-1, size) for size in np.unique(sizes)]
