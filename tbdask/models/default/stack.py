"""A task's logistic regression on terms, on held-out scores, and on the other tasks' held-out predictions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import block_diag
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

from tbdask.arrays import Indices, Mask, Reals
from tbdask.models.default.averaging import Prior, average_regressions, doubted
from tbdask.models.default.inputs import Inputs, Taught
from tbdask.models.default.tasks import Task

# The prior odds of a table's terms together, of one ridge's score, and of all other tasks' predictions together.
_TABLE_ODDS = 1.0
_RIDGE_ODDS = 0.25
_PREDICTIONS_ODDS = 0.25
_PLAIN_CREDENCE = 0.2
_PURSUED, _PURSUED_IN_FOLDS = 4, 1


class Line(NamedTuple):
    """Scores for a softmax. `weights` is [input, class]: the terms, the textures, and perhaps predictions."""

    weights: Reals
    offsets: Reals

    def logits(self, inputs: Reals) -> Reals:
        return inputs[:, : len(self.weights)] @ self.weights + self.offsets


def own_inputs(inputs: Inputs, targets: Indices) -> Reals:
    """[sample, input]: the terms, and each view's scores for one task's targets."""
    return np.hstack([inputs.terms, *(scores[:, targets] for scores in inputs.textures)])


@dataclass(frozen=True)
class Stacker:
    """Fits a task's lines. A ridge on terms competes as one score, and its weight is then dealt out to its terms."""

    task: Task
    row_weights: Reals
    inputs: Reals
    term_odds: Reals
    ridge_scores: Reals
    ridge_weights: Reals

    @classmethod
    def of(cls, task: Task, row_weights: Reals, taught: Taught, targets: Indices) -> Self:
        ridges = taught.ridges.values()
        return cls(
            task,
            row_weights,
            own_inputs(taught.inputs, targets),
            _TABLE_ODDS * np.concatenate([[], *(terms.shares for terms in taught.encoder.terms.values())]),
            np.hstack([np.empty((len(row_weights), 0)), *(ridge.held_out[:, targets] for ridge in ridges)]),
            block_diag(np.empty((0, 0)), *(ridge.weights[:, targets] for ridge in ridges)),
        )

    def line(self, predictions: Reals) -> Line:
        return self._dealt_out(self._fit(self.inputs, predictions, self.row_weights > 0, _PURSUED))

    def plain_line(self) -> Line:
        """Without textures. It asks for more evidence, so as not to add noise to a label that only they carry."""
        terms = self.inputs[:, : len(self.term_odds)]
        return self._dealt_out(self._fit(terms, terms[:, :0], self.row_weights > 0, _PURSUED, _PLAIN_CREDENCE))

    def held_out(self, folds: Indices) -> Reals:
        """Probabilities [scan, sample, class] from lines that have not seen the sample's fold."""
        inputs, known = np.hstack([self.inputs, self.ridge_scores]), self.row_weights > 0
        folds = np.repeat(folds, self.task.samples)
        logits = np.empty((len(folds), self.task.class_count))
        for fold in np.unique(folds):
            line = self._fit(self.inputs, inputs[:, :0], taught := known & (folds != fold), _PURSUED_IN_FOLDS)
            # Or else the other folds' prevalence would tell of this one's labels.
            logits[folds == fold] = (
                line.logits(inputs[folds == fold]) + self._log_counts(known) - self._log_counts(taught)
            )
        return np.asarray(softmax(logits, axis=1)).reshape(*self.task.classes.shape, -1)

    def _fit(self, inputs: Reals, predictions: Reals, taught: Mask, pursued: int, credence: float = 1.0) -> Line:
        """Each class against the rest, on the inputs, the predictions and the ridges' scores."""
        columns = np.ascontiguousarray(np.hstack([inputs, predictions, self.ridge_scores])[taught].T)
        classes, row_weights = self.task.classes.ravel()[taught], self.row_weights[taught]
        line = Line(np.zeros((len(columns), self.task.class_count)), np.zeros(self.task.class_count))
        if len(np.unique(classes)) < self.task.class_count:
            return line._replace(offsets=self._log_counts(taught))
        for target, told in enumerate(self.task.told_apart):
            prior = self._prior(target, inputs.shape[1] - len(self.term_odds), predictions.shape[1], credence)
            found = average_regressions(columns, classes == told, row_weights, prior, pursued)
            line.weights[:, told], line.offsets[told] = found
        return line if self.task.class_count == 2 else _reconciled(line, columns.T, classes, row_weights)

    def _dealt_out(self, line: Line) -> Line:
        weights, of_ridges = np.split(line.weights, [len(line.weights) - self.ridge_scores.shape[1]])
        weights[: len(self.term_odds)] += self.ridge_weights @ of_ridges
        return Line(weights, line.offsets)

    def _prior(self, target: int, textures: int, predictions: int, credence: float) -> Prior:
        """A ridge's score can only speak for its own class."""
        own = _RIDGE_ODDS * np.eye(len(self.task.told_apart))[target]
        odds: Sequence[Reals] = (
            self.term_odds,
            np.resize(own, textures),
            np.full(predictions, _PREDICTIONS_ODDS / max(predictions, 1)),
            np.resize(own, self.ridge_scores.shape[1]),
        )
        return Prior(credence * np.concatenate(odds), np.repeat([False, True, False, True], list(map(len, odds))))

    def _log_counts(self, taught: Mask) -> Reals:
        """Of each class, with a half added for one that does not occur."""
        counts = np.bincount(self.task.classes.ravel()[taught], self.row_weights[taught], self.task.class_count)
        return np.asarray(np.log(counts + 0.5))


def _reconciled(line: Line, inputs: Reals, classes: Indices, row_weights: Reals) -> Line:
    """One softmax on all classes' scores. It finds a middle grade, which no line tells from both of the others."""
    centres = np.average(inputs @ line.weights, axis=0, weights=row_weights)
    told = np.arange(len(line.offsets))
    shares = row_weights * doubted(classes, row_weights).T  # every row counts a little for every class
    mixer = LogisticRegression(solver="newton-cg", tol=1e-6)
    mixer.fit(np.tile(inputs @ line.weights - centres, (len(told), 1)), told.repeat(len(classes)), shares.ravel())
    return Line(line.weights @ mixer.coef_.T, mixer.intercept_ - centres @ mixer.coef_.T)
