"""The ensemble's three classifiers as plain arrays. Each fits a whole grid for little more than the cost of one value.

They expect standardised features, and classes of equal weight. Grids run from the simplest model to the most flexible.
"""

import warnings
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple, Self

import numpy as np
from scipy.special import softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.utils import gen_batches

from tbdask.arrays import Floats, Indices, Reals
from tbdask.models.cart import grow

TOLERANCE = 1e-3  # of the logistic loss's gradient

_BLOCK_SLICES = 256


class Slices(NamedTuple):
    """Training data, a row per slice. Every class from 0 up is present."""

    points: Floats
    classes: Indices
    weights: Reals


class Tree(NamedTuple):
    """A complete decision tree: the columns and cuts of its levels end to end, and its leaves' shares of classes."""

    columns: Indices
    cuts: Reals
    shares: Reals

    @classmethod
    def path(cls, slices: Slices, depths: Sequence[float]) -> Iterator[Self]:
        """Splits are greedy, so the top of a deep tree is the shallow tree."""
        columns, cuts, shares = zip(*islice(grow(*slices), int(max(depths))), strict=True)
        for depth in map(int, depths):
            yield cls(np.concatenate(columns[:depth]), np.concatenate(cuts[:depth]), shares[depth - 1])

    def probabilities(self, points: Floats) -> Reals:
        rows, nodes = np.arange(len(points)), np.zeros(len(points), np.intp)
        for _ in range(len(self.cuts).bit_length()):
            nodes = 2 * nodes + 1 + (points[rows, self.columns[nodes]] > self.cuts[nodes])
        return self.shares[nodes - len(self.cuts)]


class Logistic(NamedTuple):
    """Multinomial logistic regression with an L2 penalty: a row of `slopes` and an offset per class."""

    slopes: Reals
    offsets: Reals

    @classmethod
    def path(cls, slices: Slices, costs: Sequence[float]) -> Iterator[Self]:
        """Each C starts from the solution for the one before."""
        learner = LogisticRegression(tol=TOLERANCE, max_iter=1000, warm_start=True)
        for cost in costs:
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                learner.set_params(alpha=1 / cost).fit(*slices)
            slopes, offsets = learner.coef_.astype(np.float64), learner.intercept_.astype(np.float64)
            if len(slopes) == 1:
                slopes, offsets = np.vstack([np.zeros_like(slopes), slopes]), np.append(0, offsets)
            yield cls(slopes, offsets)

    def probabilities(self, points: Floats) -> Reals:
        return np.asarray(softmax(np.einsum("sf,cf->sc", points, self.slopes) + self.offsets, axis=1))


class Bayes(NamedTuple):
    """Gaussian naive Bayes with equal priors, indexed [class, feature]."""

    centres: Reals
    variances: Reals

    @classmethod
    def path(cls, slices: Slices, smoothings: Sequence[float]) -> Iterator[Self]:
        """The moments are summed once, in blocks: scikit-learn would make several copies of the table."""
        members = np.eye(slices.classes.max() + 1)[slices.classes].T * slices.weights
        members /= members.sum(axis=1, keepdims=True)
        centres, squares = np.zeros((2, len(members), slices.points.shape[1]))
        for rows in gen_batches(len(slices.points), _BLOCK_SLICES):
            block = slices.points[rows].astype(np.float64)
            centres += members[:, rows] @ block
            squares += members[:, rows] @ block**2
        for smoothing in smoothings:
            yield cls(centres, squares - centres**2 + smoothing)

    def probabilities(self, points: Floats) -> Reals:
        values, precisions = points.astype(np.float64), 1 / self.variances
        constants = np.sum(self.centres**2 * precisions + np.log(self.variances), axis=1)
        linear = np.einsum("sf,cf->sc", values, self.centres * precisions)
        quadratic = np.einsum("sf,cf->sc", np.square(values, out=values), precisions)
        return np.asarray(softmax(linear - (quadratic + constants) / 2, axis=1))


Voter = Tree | Logistic | Bayes

GRIDS: dict[type[Voter], tuple[float, ...]] = {
    Tree: (1, 2, 3, 4, 6, 8),  # depth
    Logistic: (0.001, 0.01, 0.1, 1, 10),  # C
    Bayes: (1000, 100, 10, 1, 0.1, 0.01, 0.001),  # added to every variance
}
