"""The 2019 paper's classifier: standardise, select by correlation, and tune an RBF SVM by cross-validation.

Two classes make one machine, for the second. More make a machine per class, against the rest.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.spatial.distance import cdist
from scipy.special import log_expit, softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from tbdask.arrays import Floats, Indices, Reals
from tbdask.models.calibration import fit_sigmoid
from tbdask.models.folds import assign_folds
from tbdask.models.metrics import auc
from tbdask.models.smo import solve_path

GRID: Reals = np.exp2(np.arange(-10, 11, 2))  # of both C and γ

_NEGLIGIBLE = 1e-12
_OUTLIER_DEVIATIONS = 4  # root mean square over the selected features; a training scan's is about 1
_LOWEST_EXPONENT = -60  # further down come subnormal floats, which are slow


class Selection(NamedTuple):
    """The columns that are kept, and what standardises them."""

    columns: Indices
    means: Reals
    deviations: Reals

    @classmethod
    def learn(cls, features: Reals, classes: Indices) -> Self:
        """Keep the columns whose correlation with the class is above the mean, or all if they are level.

        The measure is the correlation ratio, which for two classes is the absolute value of Pearson's r.
        """
        means, deviations = features.mean(axis=0), features.std(axis=0)
        deviations[deviations <= _NEGLIGIBLE * np.abs(means)] = np.inf  # a constant column becomes zeros
        standard = (features - means) / deviations
        explained = sum(np.mean(classes == k) * standard[classes == k].mean(axis=0) ** 2 for k in np.unique(classes))
        correlations = np.sqrt(explained)
        columns = np.flatnonzero(correlations > correlations.mean() - _NEGLIGIBLE)
        return cls(columns, means[columns], deviations[columns])

    def apply(self, features: Reals) -> Reals:
        return (features[:, self.columns] - self.means) / self.deviations


class Machines(NamedTuple):
    """Fitted SVMs with their calibration folded in: a row of `weights` and an offset give one machine's log-odds."""

    support: Reals
    gamma: Reals
    weights: Reals
    offsets: Reals

    def probabilities(self, points: Reals) -> Reals:
        similarity = _rbf(_distances(points, self.support), float(self.gamma))
        log_odds = np.einsum("ps,ms->pm", similarity, self.weights) + self.offsets
        return np.asarray(softmax(log_expit(_per_class(log_odds)), axis=1))


class TunedSVM(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """An RBF SVM that selects its features, chooses C and γ, and calibrates its probabilities while it is fitted.

    After `fit`, `best_params_` holds the choice and `grid_accuracy_[γ, C]` the cross-validated accuracies over `GRID`.
    """

    def __init__(self, folds: int = 10, random_state: int = 0) -> None:
        self.folds = folds
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Rows with the same value in `groups` stay in one fold. The order of the rows does not matter."""
        features, names = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(names)
        self.classes_, classes = np.unique(names, return_inverse=True)
        order = np.lexsort((classes, *features.T))
        features, classes = features[order], classes[order]
        patients = np.arange(len(order)) if groups is None else np.asarray(groups)[order]
        if len(self.classes_) < 2 or len(np.unique(patients)) < 2:
            raise ValueError("Cannot cross-validate on one class or one group.")

        folds = assign_folds(classes, patients, self.folds, self.random_state)
        decisions, scores = _cross_validate(features, classes, folds)
        self.grid_accuracy_ = np.mean(_per_class(decisions).argmax(axis=-1) == classes, axis=-1)
        row, column = _best_cell(self.grid_accuracy_, scores, classes)
        self.best_params_ = {"gamma": float(GRID[row]), "C": float(GRID[column])}
        self.selection_ = Selection.learn(features, classes)
        points = self.selection_.apply(features)
        self.machines_ = _fit_calibrated(points, classes, GRID[row], GRID[: column + 1], scores[row, column])
        return self

    def predict_proba(self, X: ArrayLike) -> Reals:
        check_is_fitted(self)
        features = validate_data(self, X, dtype=np.float64, reset=False)
        return self.machines_.probabilities(self.selection_.apply(features))

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        likeliest = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[likeliest])

    def unusual(self, X: ArrayLike) -> list[str]:
        """A phrase for each row so far from the training data that an RBF kernel tells such rows apart no more."""
        distances = np.sqrt(np.mean(self.selection_.apply(np.asarray(X)) ** 2, axis=1))
        return ["its lung graph" if distance > _OUTLIER_DEVIATIONS else "" for distance in distances]

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        """All that prediction needs."""
        return {"classes": self.classes_, **self.selection_._asdict(), **self.machines_._asdict()}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> Self:
        svm = cls()
        svm.classes_ = arrays["classes"]
        svm.selection_ = Selection._make(arrays[name] for name in Selection._fields)
        svm.machines_ = Machines._make(arrays[name] for name in Machines._fields)
        return svm


class _Path(NamedTuple):
    """Machines at one γ, indexed [cost, machine]. `centres` and `spreads` describe their sums on the training data.

    A score is a weighted sum of similarities, less the centre, over the spread. Unlike decision values, whose
    size follows C and whose intercept can jump from −1 to 1 between folds, scores of different fits can be pooled.
    """

    weights: Reals
    intercepts: Reals
    centres: Reals
    spreads: Reals

    @classmethod
    def solve(cls, gram: Floats, signs: Reals, costs: Reals) -> Self:
        solutions = [solve_path(gram, machine, costs) for machine in signs]
        weights, intercepts, sums = (np.stack(part, axis=1) for part in zip(*solutions, strict=True))
        spreads = sums.std(axis=-1)
        return cls(weights, intercepts, sums.mean(axis=-1), np.where(spreads > _NEGLIGIBLE, spreads, np.inf))


def _cross_validate(features: Reals, classes: Indices, folds: Indices) -> tuple[Reals, Reals]:
    """Held-out decision values and scores, indexed [γ, C, sample, machine]."""
    signs = _signs(classes)
    decisions, scores = np.empty((2, len(GRID), len(GRID), len(classes), len(signs)))
    for fold in np.unique(folds):
        train, test = folds != fold, folds == fold
        points = Selection.learn(features[train], classes[train]).apply(features)
        within, across = _distances(points[train], points[train]), _distances(points[test], points[train])
        for row, gamma in enumerate(GRID):
            path = _Path.solve(_rbf(within, gamma), signs.compress(train, axis=1), GRID)
            sums = np.einsum("ps,cms->cpm", _rbf(across, gamma).astype(np.float64), path.weights)
            decisions[row][:, test] = sums + path.intercepts[:, None]
            scores[row][:, test] = (sums - path.centres[:, None]) / path.spreads[:, None]
    return decisions, scores


def _best_cell(accuracy: Reals, scores: Reals, classes: Indices) -> tuple[int, int]:
    """The highest accuracy, then the highest AUC, then the smallest γ and C."""
    tied = [(int(row), int(column)) for row, column in np.argwhere(accuracy == accuracy.max())]
    # Rounded, since a narrow kernel can rank by differences too small for any probability to show.
    return max(tied, key=lambda cell: auc(classes, _per_class(scores[cell].round(4))))


def _fit_calibrated(points: Reals, classes: Indices, gamma: float, costs: Reals, held_out: Reals) -> Machines:
    """Fit to all points at the last of `costs`, and calibrate on the `held_out` scores."""
    signs = _signs(classes)
    weights, _, centres, spreads = (
        part[-1] for part in _Path.solve(_rbf(_distances(points, points), gamma), signs, costs)
    )
    slopes, offsets = np.transpose([fit_sigmoid(*pair) for pair in zip(held_out.T, signs > 0, strict=True)])
    gains, used = slopes / spreads, weights.any(axis=0)
    return Machines(points[used], np.array(gamma), gains[:, None] * weights[:, used], offsets - gains * centres)


def _signs(classes: Indices) -> Reals:
    """+1 for each machine's own class and −1 for the rest, indexed [machine, sample]."""
    own = [1] if classes.max() == 1 else range(classes.max() + 1)
    return np.array([np.where(classes == k, 1.0, -1.0) for k in own])


def _per_class(per_machine: Reals) -> Reals:
    return np.concatenate([-per_machine, per_machine], axis=-1) if per_machine.shape[-1] == 1 else per_machine


def _distances(first: Reals, second: Reals) -> Floats:
    """Squared. No matrix product is used, so a scan's result does not depend on its batch or on BLAS threads."""
    return np.asarray(cdist(first, second, "sqeuclidean"), np.float32)


def _rbf(distances: Floats, gamma: float) -> Floats:
    exponents: Floats = distances * np.float32(-gamma)
    return np.exp(np.maximum(exponents, _LOWEST_EXPONENT, out=exponents), out=exponents)
