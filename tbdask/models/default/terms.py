"""The shapes in which a variable may act on the log-odds."""

from typing import NamedTuple, Self

import numpy as np

from tbdask.arrays import Indices, Reals
from tbdask.models.default.scaling import Scaler, moments
from tbdask.models.default.variables import Variables

_LINEAR, _LOGARITHM, _PRESENT, _EXTREME, _MISSING = range(5)
_SHAPE_INTEREST = np.array([0.3, 0.4, 0.2, 0.05, 0.05])
_KNEE = 1 / 8  # of a typical value: below it, the logarithm turns linear


class Terms(NamedTuple):
    """A table's inputs. `kept` are positions in [shape, variable], and `shares` of the table's prior add up to 1."""

    knees: Reals
    means: Reals
    kept: Indices
    shares: Reals
    scaler: Scaler

    @classmethod
    def of(cls, variables: Variables, monotone: bool) -> Self:
        """If `monotone`, neither a gap nor a value's distance from the mean is an input."""
        values = variables.values
        knees, means = knees_of(values), moments(values)[0]
        shaped = _shaped(values, knees, means)
        scaler = Scaler.of(shaped)
        interest = np.outer(_SHAPE_INTEREST, variables.interest)
        ends = np.fmin.reduce(values, axis=0), np.fmax.reduce(values, axis=0)
        two_valued = ~((values > ends[0]) & (values < ends[1])).any(axis=0)
        interest[_LINEAR, two_valued] = interest[:_MISSING, two_valued].sum(axis=0)
        interest[_LOGARITHM:_MISSING, two_valued] = 0
        interest[_EXTREME:] *= not monotone
        kept = np.flatnonzero(interest.ravel() * scaler.gains)
        shares = interest.ravel()[kept]
        return cls(knees, means, kept, shares / shares.sum(), Scaler(scaler.means[kept], scaler.gains[kept]))

    @property
    def variables(self) -> Indices:
        return self.kept % max(len(self.knees), 1)

    def scores(self, values: Reals) -> Reals:
        return self.scaler.scores(_shaped(values, self.knees, self.means)[:, self.kept])


def knees_of(values: Reals) -> Reals:
    """From the geometric mean of what is not 0, as a power of two."""
    exponents = np.log2(np.abs(values), out=np.full(values.shape, np.nan), where=values != 0)
    return _KNEE * 2 ** moments(exponents)[0].round()


def logarithms(values: Reals, knees: Reals) -> Reals:
    return np.arcsinh(values / knees)


def _shaped(values: Reals, knees: Reals, means: Reals) -> Reals:
    present = np.abs(np.sign(values))
    return np.hstack([values, logarithms(values, knees), present, np.abs(values - means), np.isnan(values)])
