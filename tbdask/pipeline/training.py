"""Nested cross-validation and the final fits, as tasks on the cluster."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client, Future
from numpy.typing import NDArray

from tbdask.errors import UsageError
from tbdask.inputs.labels import Labels
from tbdask.models.folds import assign_folds
from tbdask.models.metrics import Scores, evaluate
from tbdask.models.model import ESTIMATORS, Classifier, Model

_FEW_PATIENTS = 10


@dataclass(frozen=True)
class Training:
    """`model` and `predictions` are those of the first model asked for; `metrics` has a row per model and label."""

    model: Model
    predictions: pd.DataFrame
    metrics: pd.DataFrame
    notes: tuple[str, ...]


@dataclass(frozen=True)
class _Plan:
    """One label over the whole cohort, in the order of the scans' ids.

    `classes` is −1 without a label. `folds` is −1 for the scans of patients who have no labelled scan.
    """

    class_names: tuple[str, ...]
    classes: NDArray[np.intp]
    patients: NDArray[np.str_]
    folds: NDArray[np.intp]

    @classmethod
    def of(cls, target: pd.Series, patients: NDArray[np.str_], folds: int, seed: int) -> "_Plan":
        classes = target.cat.codes.to_numpy(np.intp)
        known = classes >= 0
        assigned = assign_folds(classes[known], patients[known], folds, seed) if known.any() else classes[known]
        fold_of = dict(zip(patients[known], assigned, strict=True))
        every_fold = np.array([fold_of.get(patient, -1) for patient in patients], np.intp)
        return cls(tuple(target.cat.categories), classes, patients, every_fold)

    @property
    def rounds(self) -> range:
        """The folds to hold out. The first, −1, holds out no labelled scan: it is the final fit."""
        return range(-1, self.folds.max(initial=-1) + 1)

    def training_rows(self, fold: int) -> NDArray[np.bool_]:
        return np.asarray((self.classes >= 0) & (self.folds != fold))

    def patients_per_class(self, fold: int = -1) -> list[int]:
        rows = self.training_rows(fold)
        return [len(set(self.patients[rows & (self.classes == k)])) for k in range(len(self.class_names))]

    @property
    def feasible(self) -> bool:
        """Tuning splits each training set again, which takes two patients of every class."""
        return len(self.class_names) > 1 and all(min(self.patients_per_class(fold)) >= 2 for fold in self.rounds)


class _Fit(NamedTuple):
    classifier: Classifier
    probabilities: NDArray[np.float64]


def train(
    client: Client,
    features: dd.DataFrame,
    labels: Labels,
    *,
    models: Sequence[str],
    folds: int,
    seed: int,
    vet: Callable[[], None] | None = None,
) -> Training:
    """Fit and evaluate `models` on `features`: the column `scan`, then numbers.

    Every scan is predicted, and never by a classifier that saw its patient. A worker calls `vet` before it fits.
    """
    if not models or not set(models) <= ESTIMATORS.keys():
        raise UsageError(f"--models is '{','.join(models)}'. Choose from: {', '.join(ESTIMATORS)}.")
    table = client.submit(_by_scan, client.compute(features))
    scans, feature_names = client.submit(getattr, table, "axes").result()
    patients = np.array([labels.patients.get(scan, scan) for scan in scans], np.str_)
    every_plan = {
        label: _Plan.of(target, patients, folds, seed) for label, target in labels.targets.reindex(scans).items()
    }
    plans = {label: plan for label, plan in every_plan.items() if plan.feasible}

    tasks = {
        (name, label): _submit(client, table, name, plan, seed, vet) for name in models for label, plan in plans.items()
    }
    fits = {(name, label): _pool(plans[label], client.gather(futures)) for (name, label), futures in tasks.items()}

    first = {label: fits[models[0], label] for label in plans}
    predictions = {"scan": scans}
    for label, fit in first.items():
        predictions |= fit.classifier.columns(label, fit.probabilities)
    metrics = [(name, label, *_score(plans[label], fit, seed)) for (name, label), fit in fits.items()]
    return Training(
        Model(models[0], tuple(feature_names), {label: fit.classifier for label, fit in first.items()}),
        pd.DataFrame(predictions),
        pd.DataFrame(metrics, columns=["model", "label", *Scores._fields, "positives", "folds"]),
        tuple(note for label, plan in every_plan.items() if (note := _caveat(label, plan))),
    )


def _by_scan(features: pd.DataFrame) -> pd.DataFrame:
    return features.set_index("scan").sort_index()


def _submit(
    client: Client, table: Future[pd.DataFrame], model: str, plan: _Plan, seed: int, vet: Callable[[], None] | None
) -> list[Future[_Fit]]:
    return [client.submit(_fit_fold, table, model, plan, fold, seed, vet, pure=False) for fold in plan.rounds]


def _fit_fold(
    table: pd.DataFrame, model: str, plan: _Plan, fold: int, seed: int, vet: Callable[[], None] | None
) -> _Fit:
    """Fit without one fold, and predict that fold."""
    if vet:
        vet()
    values, rows = table.to_numpy(np.float64), plan.training_rows(fold)
    estimator = ESTIMATORS[model](random_state=seed).fit(values[rows], plan.classes[rows], plan.patients[rows])
    classifier = Classifier(plan.class_names, estimator)
    return _Fit(classifier, classifier.probabilities(values[plan.folds == fold]))


def _pool(plan: _Plan, fits: Sequence[_Fit]) -> _Fit:
    """The final classifier, with every scan's held-out probabilities."""
    probabilities = np.empty((len(plan.folds), len(plan.class_names)))
    for fold, fit in zip(plan.rounds, fits, strict=True):
        probabilities[plan.folds == fold] = fit.probabilities
    return _Fit(fits[0].classifier, probabilities)


def _score(plan: _Plan, fit: _Fit, seed: int) -> tuple[float | None, ...]:
    known = plan.classes >= 0
    scores = evaluate(plan.classes[known], fit.probabilities[known], plan.patients[known], seed)
    positives = int(np.sum(plan.classes == 1)) if len(plan.class_names) == 2 else None
    return *scores, positives, plan.rounds.stop


def _caveat(label: str, plan: _Plan) -> str | None:
    patients = plan.patients_per_class()
    counts = "; ".join(
        f"'{name}': {np.sum(plan.classes == k)} scans of {patients[k]} patients"
        for k, name in enumerate(plan.class_names)
    )
    if len(patients) < 2:
        return f"{label} was skipped: it needs two classes, and has {f'one ({counts})' if counts else 'none'}."
    if not plan.feasible:
        return (
            f"{label} was skipped: too few cases to validate ({counts}). "
            "Each class needs at least 3 patients, or 4 with two folds."
        )
    if min(patients) < _FEW_PATIENTS:
        return f"{label} has few cases ({counts}), so its scores and their intervals are rough."
    return None
