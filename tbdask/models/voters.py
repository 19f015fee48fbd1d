"""The ensemble's three classifiers as plain arrays. Each fits a whole grid for little more than the cost of one value.

They expect standardised features, and classes of equal weight. Grids run from the simplest model to the most flexible.
"""

import warnings
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy.special import softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import gen_batches

from tbdask.arrays import Floats, Indices, Reals

SMALLEST_LEAF = 0.005  # of the total weight
TOLERANCE = 1e-3  # of the logistic loss's gradient

_BLOCK_SLICES = 256


class Slices(NamedTuple):
    """Training data, a row per slice. Every class from 0 up is present."""

    points: Floats
    classes: Indices
    weights: Reals


class Tree(NamedTuple):
    """A decision tree, read down to `depth`. A leaf is its own child on both sides."""

    columns: Indices
    cuts: Reals
    children: Indices
    shares: Reals
    depth: Indices

    @classmethod
    def path(cls, slices: Slices, depths: Sequence[float], seed: int) -> Iterator[Self]:
        """Splits are greedy, so the top of a deep tree is the shallow tree."""
        learner = DecisionTreeClassifier(
            max_depth=max(depths), min_weight_fraction_leaf=SMALLEST_LEAF, random_state=seed
        )
        nodes = learner.fit(*slices).tree_
        children = np.column_stack([nodes.children_left, nodes.children_right])
        children = np.where(children < 0, np.arange(len(children))[:, None], children)
        for depth in depths:
            yield cls(
                nodes.feature.clip(0), nodes.threshold.copy(), children, nodes.value[:, 0].copy(), np.array(depth)
            )

    def probabilities(self, points: Floats) -> Reals:
        rows, nodes = np.arange(len(points)), np.zeros(len(points), np.intp)
        for _ in range(int(self.depth)):
            above = points[rows, self.columns[nodes]] > self.cuts[nodes]
            nodes = self.children[nodes, above.astype(np.intp)]
        return self.shares[nodes]


class Logistic(NamedTuple):
    """Multinomial logistic regression with an L2 penalty: a row of `slopes` and an offset per class."""

    slopes: Reals
    offsets: Reals

    @classmethod
    def path(cls, slices: Slices, costs: Sequence[float], seed: int) -> Iterator[Self]:
        """Each C starts from the solution for the one before."""
        learner = LogisticRegression(tol=TOLERANCE, max_iter=1000, warm_start=True)
        for cost in costs:
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                learner.set_params(C=cost).fit(*slices)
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
    def path(cls, slices: Slices, smoothings: Sequence[float], seed: int) -> Iterator[Self]:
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
    Bayes: (100, 10, 1, 0.1, 0.01, 0.001),  # added to every variance
}
