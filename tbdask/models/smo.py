"""The SVM's dual problem, solved for a rising series of costs on one kernel matrix.

With w = sign × alpha, the problem is to maximise signs·w − wᵀKw / 2, where w sums to zero and each weight lies
between 0 and sign × cost. Steps are libsvm's: sequential minimal optimisation with second-order choice of the pair.
"""

import numpy as np

from tbdask.arrays import Floats, Reals
from tbdask.compiled import kernel

_TOLERANCE = 1e-3  # libsvm's default
_LEAST_CURVATURE = 1e-12  # two equal samples have none
_MOST_STEPS = 10_000_000  # as in libsvm: rounding must not be able to make the loop endless


def solve_path(gram: Floats, signs: Reals, costs: Reals) -> tuple[Reals, Reals, Reals]:
    """Weights, intercepts, and decision values of the training samples less the intercept: one row per cost.

    `gram` has a unit diagonal, as an RBF kernel has. `signs` are ±1. Each solution starts from the one before.
    """
    weights, residuals = np.zeros((2, len(costs), len(signs)))
    intercepts = np.empty(len(costs))
    _follow_path(gram, signs, costs, weights, residuals, intercepts)
    return weights, intercepts, signs - residuals


@kernel
def _follow_path(gram: Floats, signs: Reals, costs: Reals, weights: Reals, residuals: Reals, intercepts: Reals) -> None:
    for row, cost in enumerate(costs):
        before = max(row - 1, 0)
        stretch = _best_stretch(signs, weights[before], residuals[before], cost / costs[before]) if row else 0.0
        for k, sign in enumerate(signs):
            weights[row, k] = stretch * weights[before, k]
            residuals[row, k] = sign + stretch * (residuals[before, k] - sign)
        intercepts[row] = _optimise(gram, signs, cost, weights[row], residuals[row])


@kernel
def _best_stretch(signs: Reals, weights: Reals, residuals: Reals, limit: float) -> float:
    """The multiple of the last solution that is best under the new cost: `limit` for soft margins, 1 for hard."""
    linear = quadratic = 0.0
    for k, sign in enumerate(signs):
        linear += weights[k] * sign
        quadratic += weights[k] * (sign - residuals[k])
    return limit if linear >= limit * quadratic else linear / quadratic


@kernel
def _optimise(gram: Floats, signs: Reals, cost: float, weights: Reals, residuals: Reals) -> float:
    """Move weight between pairs of samples until no pair gains. Returns the intercept."""
    # Decision values shrink with the cost. At a fixed tolerance, small costs would rank scans by solver noise.
    tolerance = _TOLERANCE * min(cost, 1.0)
    rise, fall = np.empty(len(signs)), np.empty(len(signs))  # how far each weight can go
    for k, sign in enumerate(signs):
        rise[k] = max(sign * cost, 0.0) - weights[k]
        fall[k] = weights[k] - min(sign * cost, 0.0)
    top = bottom = 0.0
    for _ in range(_MOST_STEPS):
        i, top = _steepest(residuals, rise)
        j, bottom = _best_partner(gram[i], residuals, fall, top)
        if top - bottom < tolerance:
            break
        step = min((top - residuals[j]) / max(2.0 - 2.0 * gram[i, j], _LEAST_CURVATURE), rise[i], fall[j])
        weights[i], rise[i], fall[i] = weights[i] + step, rise[i] - step, fall[i] + step
        weights[j], rise[j], fall[j] = weights[j] - step, rise[j] + step, fall[j] - step
        for k in range(len(signs)):
            residuals[k] -= step * (np.float64(gram[i, k]) - gram[j, k])
    return (top + bottom) / 2


@kernel
def _steepest(residuals: Reals, rise: Reals) -> tuple[int, float]:
    """The sample with the largest residual among those whose weight can rise, and that residual."""
    best, top = 0, -np.inf
    for k in range(len(residuals)):
        residual = residuals[k] - (0.0 if rise[k] > 0 else np.inf)
        if residual > top:
            best, top = k, residual
    return best, top


@kernel
def _best_partner(similarity: Floats, residuals: Reals, fall: Reals, top: float) -> tuple[int, float]:
    """Among samples whose weight can fall: the one that gains most, and the smallest residual."""
    best, most, widest = 0, 0.0, -np.inf
    for k in range(len(residuals)):
        gap = top - residuals[k] - (0.0 if fall[k] > 0 else np.inf)
        curvature = max(1.0 - similarity[k], _LEAST_CURVATURE)
        widest = max(widest, gap)
        if gap * abs(gap) > most * curvature:
            best, most = k, gap * gap / curvature
    return best, top - widest
