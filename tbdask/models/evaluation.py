"""Scores and compares models on held-out scans. One set of resamples of the patients serves every interval."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from tbdask.arrays import Indices, Reals
from tbdask.models import metrics
from tbdask.models.learner import column_names
from tbdask.models.metrics import Repeats
from tbdask.models.scores import RESAMPLES, Challenge, Curves, Difference, Evaluation, LabelScores, Mistake, ModelScores
from tbdask.models.splits import Classes

Draws = Reals  # a statistic of the cohort itself, and then of each resample

_RESAMPLES_AT_ONCE = 100
_MOST_MISTAKES = 6


class HeldOut(NamedTuple):
    """Both are indexed by scan, and come from models that never saw its patient."""

    probabilities: pd.DataFrame
    """With the columns of `column_names`."""
    calls: pd.DataFrame
    """By label, the number of the class that is called, at a threshold that was fixed on the training data."""


@dataclass(frozen=True)
class _Answers:
    """One model on one label. `probabilities` has a column per class, and patients are numbered across labels."""

    model: str
    label: str
    names: Sequence[str]
    scans: pd.Index
    patients: Indices
    classes: Indices
    probabilities: Reals
    calls: Indices


class _Bootstrap:
    def __init__(self, patients: int, seed: int) -> None:
        rng = np.random.default_rng(seed)
        self._batches = [np.ones((1, patients), np.uint8)]
        for _ in range(RESAMPLES // _RESAMPLES_AT_ONCE):
            drawn = rng.integers(patients, size=(_RESAMPLES_AT_ONCE, patients))
            # No patient is drawn 256 times: the chance is under 1 / 256!.
            self._batches.append(np.array([np.bincount(row, minlength=patients) for row in drawn], np.uint8))

    def draws(self, statistic: Callable[[Repeats], Reals], patients: Indices) -> Draws:
        return np.concatenate([statistic(batch[:, patients]) for batch in self._batches])

    def auc(self, *pooled: _Answers) -> Draws:
        classes = np.concatenate([each.classes for each in pooled])
        probabilities = np.concatenate([each.probabilities for each in pooled])
        patients = np.concatenate([each.patients for each in pooled])
        return self.draws(partial(metrics.resampled_auc, classes, probabilities), patients)

    def recall(self, answers: _Answers, of_class: int) -> Draws:
        return self.draws(partial(metrics.resampled_recall, of_class, answers.classes, answers.calls), answers.patients)


def evaluate_models(
    models: Mapping[str, HeldOut],
    names: Classes,
    classes: pd.DataFrame,
    patients: pd.Series,
    folds: pd.Series | None,
    seed: int,
    challenge: Challenge | None = None,
) -> Evaluation:
    """The first model is the main one. `classes` is by scan and label, and −1 where one is missing.

    A label is scored on the scans that have it and that every model predicts, so all comparisons are paired. One
    without such scans is left out. `folds` is by scan, and None in an external validation.
    """
    scans = {label: found for label in names if len(found := _scored_scans(models, label, names[label], classes))}
    cohort = sorted({scan for own in scans.values() for scan in own})
    patient_names, numbers = np.unique(patients.loc[cohort].to_numpy(np.str_), return_inverse=True)
    numbered, bootstrap = pd.Series(numbers, cohort), _Bootstrap(len(patient_names), seed)
    answers = {
        model: {
            label: _answers(model, held, names[label], classes.loc[own, label], numbered)
            for label, own in scans.items()
        }
        for model, held in models.items()
    }
    aucs = {model: {label: bootstrap.auc(each) for label, each in own.items()} for model, own in answers.items()}
    if challenge and not all(label in scans for pool in challenge.pools for label in pool):
        challenge = None
    every = [each for own in answers.values() for each in own.values()]
    main = next(iter(models))
    return Evaluation(
        metrics=tuple(_label_scores(each, aucs[each.model][each.label], bootstrap, folds) for each in every),
        models=tuple(
            _model_scores(model, aucs[model], _pooled(answers[model], challenge, bootstrap)) for model in models
        ),
        differences=tuple(row for other in models if other != main for row in _differences(main, other, aucs)),
        curves=tuple(curves for each in every for curves in _curves(each)),
        mistakes=tuple(mistake for each in answers[main].values() for mistake in _worst_mistakes(each)),
        challenge=challenge.name if challenge else "",
    )


def _scored_scans(models: Mapping[str, HeldOut], label: str, names: Sequence[str], classes: pd.DataFrame) -> pd.Index:
    scans = classes.index[classes[label] >= 0] if label in classes else classes.index[:0]
    for held in models.values():
        scans = scans.intersection(held.probabilities.reindex(columns=column_names(label, names)).dropna().index)
    return scans.sort_values()


def _answers(model: str, held: HeldOut, names: Sequence[str], known: pd.Series, patients: pd.Series) -> _Answers:
    label, scans = str(known.name), known.index
    probabilities = held.probabilities.loc[scans, column_names(label, names)].to_numpy(np.float64)
    if len(names) == 2:
        probabilities = np.hstack([1 - probabilities, probabilities])
    classes, calls = known.to_numpy(np.intp), held.calls.loc[scans, label].to_numpy(np.intp)
    return _Answers(model, label, names, scans, patients.loc[scans].to_numpy(), classes, probabilities, calls)


def _label_scores(answers: _Answers, auc: Draws, bootstrap: _Bootstrap, folds: pd.Series | None) -> LabelScores:
    classes, calls = answers.classes, answers.calls
    fold_of_scan = None if folds is None else folds.loc[answers.scans].to_numpy()
    scores = {
        "model": answers.model,
        "label": answers.label,
        **_estimate("auc", auc),
        "accuracy": np.mean(calls == classes),
        "brier": metrics.brier(classes, answers.probabilities),
        "kappa": _plain(metrics.kappa(classes, calls)),
        "majority_accuracy": np.bincount(classes).max() / len(classes),
        "scans": len(classes),
        "patients": len(np.unique(answers.patients)),
        **(_scores_of_two_classes(answers, bootstrap) if len(answers.names) == 2 else {}),
        **({} if fold_of_scan is None else _scores_within_folds(answers, fold_of_scan)),
    }
    return LabelScores.model_validate(dict.fromkeys(LabelScores.model_fields) | scores)


def _scores_of_two_classes(answers: _Answers, bootstrap: _Bootstrap) -> dict[str, float | None]:
    positive, probabilities = answers.classes == 1, answers.probabilities[:, 1]
    return {
        **_estimate("sensitivity", bootstrap.recall(answers, 1)),
        **_estimate("specificity", bootstrap.recall(answers, 0)),
        "calibration_slope": _plain(metrics.calibration_slope(positive, probabilities)),
        "calibration_intercept": _plain(metrics.calibration_intercept(positive, probabilities)),
        "positives": int(positive.sum()),
    }


def _scores_within_folds(answers: _Answers, folds: Indices) -> dict[str, float | None]:
    members = [folds == fold for fold in np.unique(folds)]
    aucs = np.array([metrics.auc(answers.classes[own], answers.probabilities[own]) for own in members])
    defined = aucs[~np.isnan(aucs)]
    return {"folds": len(members), "auc_within_folds": float(defined.mean()) if len(defined) else None}


def _pooled(answers: Mapping[str, _Answers], challenge: Challenge | None, bootstrap: _Bootstrap) -> list[Draws]:
    return [bootstrap.auc(*(answers[label] for label in pool)) for pool in challenge.pools] if challenge else []


def _model_scores(model: str, aucs: Mapping[str, Draws], pooled: Sequence[Draws]) -> ModelScores:
    defined = _defined(aucs)
    scores = {"model": model, "labels": len(defined)}
    for prefix, parts in (("", defined), ("imageclef_", pooled)):
        scores |= _estimate(f"{prefix}mean_auc", _across(parts, np.mean))
        scores |= _estimate(f"{prefix}min_auc", _across(parts, np.min))
    return ModelScores.model_validate(scores)


def _differences(model: str, other: str, aucs: Mapping[str, Mapping[str, Draws]]) -> Iterator[Difference]:
    gains = {label: own - aucs[other][label] for label, own in aucs[model].items()}
    for label, gain in (*gains.items(), (None, _across(_defined(gains), np.mean))):
        yield Difference(model=model, other=other, label=label, **_estimate("auc_difference", gain))


def _curves(answers: _Answers) -> Iterator[Curves]:
    columns = column_names(answers.label, answers.names)
    for k, column in enumerate(columns, start=len(answers.names) - len(columns)):
        positive, scores = answers.classes == k, answers.probabilities[:, k]
        if positive.any() and not positive.all():
            yield Curves(
                model=answers.model,
                label=answers.label,
                column=column,
                auc=metrics.auc(positive.astype(np.intp), np.column_stack([-scores, scores])),
                roc=metrics.roc_points(positive, scores),
                calibration=metrics.calibration_bins(positive, scores),
            )


def _worst_mistakes(answers: _Answers) -> Iterator[Mistake]:
    """The classes take turns, or a rare label's misses would crowd out its false alarms."""
    given = answers.probabilities[np.arange(len(answers.classes)), answers.classes]
    scans = pd.DataFrame({"actual": answers.classes, "called": answers.calls, "given": given}, answers.scans)
    wrong = scans[scans.actual != scans.called].sort_values("given", kind="stable")
    kept = np.argsort(wrong.groupby("actual").cumcount().to_numpy(), kind="stable")[:_MOST_MISTAKES]
    for scan, actual, called, probability in wrong.iloc[np.sort(kept)].itertuples():
        yield Mistake(
            label=answers.label,
            scan=scan,
            actual=answers.names[actual],
            called=answers.names[called],
            probability=probability,
        )


def _defined(by_label: Mapping[str, Draws]) -> list[Draws]:
    return [draws for draws in by_label.values() if not np.isnan(draws[0])]


def _across(parts: Sequence[Draws], summary: Callable[..., Reals]) -> Draws:
    return summary(parts, axis=0) if parts else np.array([np.nan])


def _estimate(name: str, draws: Draws) -> dict[str, float | None]:
    """A value and its percentile interval, from the resamples in which it is defined."""
    resampled = draws[1:][~np.isnan(draws[1:])]
    low, high = np.percentile(resampled, [2.5, 97.5]) if len(resampled) else (np.nan, np.nan)
    return {name: _plain(draws[0]), f"{name}_low": _plain(low), f"{name}_high": _plain(high)}


def _plain(value: float) -> float | None:
    return None if np.isnan(value) else float(value)
