"""The 2020 paper's ensemble: three tuned classifiers vote on each slice, and a scan scores its share of slices."""

import zlib
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_consistent_length, check_is_fitted

from tbdask.arrays import Floats, Indices, Reals
from tbdask.models.folds import assign_folds
from tbdask.models.voters import GRIDS, Slices, Voter

FOLDS = 3
TUNING_SLICES = 4000

_NEGLIGIBLE = 1e-12
_ROUNDING = 1e-6  # relative, of float32 features


class Scale(NamedTuple):
    """What standardises the columns. A constant column's deviation is infinite, so it becomes zeros."""

    means: Floats
    deviations: Floats

    @classmethod
    def learn(cls, scans: Sequence[Floats]) -> Self:
        count = sum(map(len, scans))
        means = np.sum([scan.sum(axis=0, dtype=np.float64) for scan in scans], axis=0) / count
        deviations = np.sqrt(np.sum([np.square(scan - means).sum(axis=0) for scan in scans], axis=0) / count)
        deviations[deviations <= _ROUNDING * np.abs(means) + _NEGLIGIBLE] = np.inf
        return cls(means.astype(np.float32), deviations.astype(np.float32))

    def apply(self, scans: Sequence[Floats]) -> Floats:
        """All slices in one new table."""
        points = np.concatenate(scans)
        points -= self.means
        points /= self.deviations
        return points


class SliceVoting(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A decision tree, logistic regression and Gaussian naive Bayes, with `weights` in that order.

    `X` holds an array per scan, indexed [slice, feature]. In training, every class weighs the same, and so does every
    scan of a class. After `fit`, `grid_losses_` holds each voter's cross-validated Brier scores over its grid in
    `GRIDS`, and `best_params_` its choice.
    """

    def __init__(
        self,
        vote: Literal["soft", "hard"] = "soft",
        weights: Sequence[float] = (1, 1, 1),
        threshold: float = 0.5,
        random_state: int = 0,
    ) -> None:
        self.vote = vote
        self.weights = weights
        self.threshold = threshold
        self.random_state = random_state

    def fit(self, X: Sequence[Floats], y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Scans with the same value in `groups` stay in one fold. The order of the scans does not matter."""
        self._check_settings()
        check_consistent_length(range(len(X)), y, groups)
        self.classes_, classes = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("Cannot train on fewer than two classes.")
        scans = _checked(X, np.shape(X[0])[-1])
        checksums = np.array([zlib.crc32(scan.data) for scan in scans])
        patients = checksums if groups is None else np.asarray(groups)
        order = np.lexsort((checksums, patients, classes))
        scans, classes, patients = [scans[index] for index in order], classes[order], patients[order]

        self.scale_ = Scale.learn(scans)
        owners = np.repeat(np.arange(len(scans)), [len(scan) for scan in scans])
        slices = Slices(self.scale_.apply(scans), classes[owners], _balance(owners, classes))
        folds = assign_folds(classes, patients, FOLDS, self.random_state)
        sample = _even_sample(slices.weights)
        losses = _cross_validate(slices.points[sample], owners[sample], classes, folds)
        best = {kind: grid[losses[kind].argmin()] for kind, grid in GRIDS.items()}
        self.voters_: list[Voter] = [voter for kind, value in best.items() for voter in kind.path(slices, [value])]
        self.grid_losses_ = {kind.__name__: loss for kind, loss in losses.items()}
        self.best_params_ = {kind.__name__: value for kind, value in best.items()}
        return self

    def predict_proba(self, X: Sequence[Floats]) -> Reals:
        """The share of each scan's slices that the vote gives to each class."""
        check_is_fitted(self)
        self._check_settings()
        shares = [self._elect(self.scale_.apply([scan])).mean(axis=0) for scan in _checked(X, len(self.scale_.means))]
        return np.reshape(shares, (len(shares), len(self.classes_)))

    def predict(self, X: Sequence[Floats]) -> NDArray[Any]:
        likeliest = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[likeliest])

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        """All that prediction needs."""
        arrays = {"classes": self.classes_, "vote": self.vote, "weights": self.weights, "threshold": self.threshold}
        arrays |= self.scale_._asdict()
        for voter in self.voters_:
            arrays |= voter._asdict()
        return {name: np.asarray(value) for name, value in arrays.items()}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> Self:
        ensemble = cls(arrays["vote"].item(), tuple(arrays["weights"].tolist()), arrays["threshold"].item())
        ensemble.classes_ = arrays["classes"]
        ensemble.scale_ = Scale._make(arrays[name] for name in Scale._fields)
        ensemble.voters_ = [kind._make(arrays[name] for name in kind._fields) for kind in GRIDS]
        return ensemble

    def _elect(self, points: Floats) -> Reals:
        """A 1 at each slice's class. In a hard vote, the threshold applies to each voter, and the majority decides."""
        opinions = [voter.probabilities(points) for voter in self.voters_]
        if self.vote == "soft":
            return _decide(np.average(opinions, axis=0, weights=self.weights), self.threshold)
        ballots = [_decide(opinion, self.threshold) for opinion in opinions]
        return _decide(np.average(ballots, axis=0, weights=self.weights), 0.5)

    def _check_settings(self) -> None:
        if self.vote not in ("soft", "hard"):
            raise ValueError(f"The vote is {self.vote!r}. Give 'soft' or 'hard'.")
        if len(self.weights) != len(GRIDS) or min(self.weights) < 0 or not 0 < sum(self.weights) < np.inf:
            raise ValueError(f"The weights are {self.weights}. Give three, none negative and not all 0.")
        if not 0 <= self.threshold <= 1:
            raise ValueError(f"The threshold is {self.threshold}. Give one from 0 to 1.")


def _checked(scans: Sequence[Floats], features: int) -> list[Floats]:
    tables = [np.ascontiguousarray(scan, np.float32) for scan in scans]
    for index, table in enumerate(tables):
        if table.shape[1:] != (features,) or not table.size:
            raise ValueError(
                f"Scan {index} has the shape {table.shape}. Give one or more slices of {features} features."
            )
        if not np.isfinite(table).all():
            raise ValueError(f"Scan {index} has features that are NaN or infinite.")
    return tables


def _balance(owners: Indices, classes: Indices) -> Reals:
    """Each slice's weight, from its scan in `owners` and the scans' `classes`.

    The weights add up to the number of scans, so a C that is tuned on a sample of slices suits all of them.
    """
    scans, scan_of_slice, lengths = np.unique(owners, return_inverse=True, return_counts=True)
    weights = 1 / (lengths * np.bincount(classes[scans])[classes[scans]])[scan_of_slice]
    return np.asarray(weights * len(scans) / weights.sum())


def _even_sample(weights: Reals) -> Indices:
    """Slices at equal steps of weight, so that a rare class and a short scan get their share."""
    if len(weights) <= TUNING_SLICES:
        return np.arange(len(weights))
    steps = (np.arange(TUNING_SLICES) + 0.5) / TUNING_SLICES
    return np.unique(np.searchsorted(np.cumsum(weights), steps * weights.sum()))


def _cross_validate(points: Floats, owners: Indices, classes: Indices, folds: Indices) -> dict[type[Voter], Reals]:
    """Each voter's weighted Brier score on held-out slices, over its grid. `classes` and `folds` are per scan."""
    losses = {kind: np.zeros(len(grid)) for kind, grid in GRIDS.items()}
    truth, weights = np.eye(classes.max() + 1)[classes[owners]], _balance(owners, classes)
    for fold in np.unique(folds[owners]):
        test = folds[owners] == fold
        if not truth[~test].any(axis=0).all():
            continue  # it holds all of a class
        train = Slices(points[~test], classes[owners[~test]], _balance(owners[~test], classes))
        held_out = points[test]
        for kind, grid in GRIDS.items():
            errors = [voter.probabilities(held_out) - truth[test] for voter in kind.path(train, grid)]
            losses[kind] += np.square(errors).sum(axis=2) @ weights[test] / weights.sum()
    return losses


def _decide(probabilities: Reals, threshold: float) -> Reals:
    count = probabilities.shape[1]
    winners = probabilities[:, 1] >= threshold if count == 2 else probabilities.argmax(axis=1)
    return np.eye(count)[winners.astype(np.intp)]
