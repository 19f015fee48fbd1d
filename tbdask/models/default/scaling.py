"""Standard scores of columns that have gaps and outliers."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from tbdask.arrays import Reals

FARTHEST = 4.0  # deviations
FEWEST_KNOWN = 4
_ROUNDING = 1e-6


class Scaler(NamedTuple):
    """A column that is constant, or all but unknown, has no gain."""

    means: Reals
    gains: Reals

    @classmethod
    def of(cls, values: NDArray[Any], least_deviation: float = 0.0) -> Self:
        means, deviations = moments(values)
        varies = deviations > _ROUNDING * np.abs(means)
        return cls(means, np.divide(1, deviations.clip(least_deviation), out=np.zeros_like(means), where=varies))

    def scores(self, values: NDArray[Any], farthest: float = FARTHEST) -> Reals:
        """0 for what is missing."""
        scores: Reals = values - self.means
        scores *= self.gains
        scores[np.isnan(scores)] = 0
        return scores.clip(-farthest, farthest, out=scores)


def moments(values: NDArray[Any]) -> tuple[Reals, Reals]:
    """Each column's mean and deviation. Both are 0 if so few values are known that they would give them away."""
    known = np.isfinite(values)
    known &= known.sum(axis=0) >= FEWEST_KNOWN
    counts = known.sum(axis=0).clip(1)
    means = np.where(known, values, 0).sum(axis=0, dtype=np.float64) / counts
    centred = np.where(known, values - means, 0)
    return means, np.sqrt(np.einsum("ij,ij->j", centred, centred) / counts)
