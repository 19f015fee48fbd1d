"""From held-out scores to probabilities."""

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit, logit

from tbdask.arrays import Reals

# A weak prior for scores of about unit size: it stops scores that differ by next to nothing from giving certainty.
_SLOPE_DEVIATION = 30.0


def fit_sigmoid(scores: Reals, positive: NDArray[np.bool_]) -> tuple[float, float]:
    """Platt scaling: the slope and offset with which expit(slope × score + offset) is the chance of a positive.

    The slope is never negative. Cross-validation of a label without signal often ranks scans worse than chance,
    and a free slope would turn the classifier upside down to fit that.
    """
    positives, negatives = positive.sum(), (~positive).sum()
    targets = np.where(positive, (positives + 1) / (positives + 2), 1 / (negatives + 2))

    def loss_and_gradient(line: Reals) -> tuple[float, list[float]]:
        logits = line[0] * scores + line[1]
        errors, pull = expit(logits) - targets, line[0] / _SLOPE_DEVIATION**2
        loss = np.sum(np.logaddexp(0, logits) - targets * logits) + pull * line[0] / 2
        return loss, [errors @ scores + pull, errors.sum()]

    best = minimize(loss_and_gradient, [0, logit(targets.mean())], jac=True, bounds=[(0, None), (None, None)])
    return float(best.x[0]), float(best.x[1])
