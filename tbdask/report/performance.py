"""An evaluation, laid out for the index: the models side by side, what to beware of, and each label in detail."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import cycle
from typing import NamedTuple

from pydantic import BaseModel

from tbdask.models.scores import ACQUISITION_BASELINE, BASELINES, Curves, Evaluation, LabelScores, Mistake
from tbdask.report.amounts import counted, listed, sentence

_TELLING_AUC = 0.65  # of the acquisition baseline, if its interval also excludes chance
_SITE_GAP = 0.05  # between the pooled AUC and that within sites

# Okabe and Ito's colours. The dashes alone tell the lines apart on a grey printer.
_STROKES = (("#0072b2", "none"), ("#d55e00", "7 3"), ("#009e73", "9 3 2 3"), ("#cc79a7", "3 3"))
_BASELINE_STROKES = dict(zip(BASELINES, (("#8a949e", "14 4"), ("#1b232c", "1.5 3.5")), strict=True))


class Figure(NamedTuple):
    """A number as it is written, and its interval if it has one."""

    value: str = "–"
    interval: str = ""


class Line(NamedTuple):
    """A table's row."""

    name: str
    figures: list[Figure]


class LabelDetails(NamedTuple):
    name: str
    counts: str
    header: list[str]
    lines: list[Line]
    curves: dict[str, list[Curves]]
    """By the column of predictions.csv, the main model first."""
    drivers: Sequence[tuple[str, float]]
    mistakes: list[Mistake]


class Performance(NamedTuple):
    main: str
    strokes: dict[str, tuple[str, str]]
    """Each model's colour and dashes."""
    cautions: list[str]
    aucs: list[Line]
    """By label, with a figure per model, as are the summaries."""
    summaries: list[Line]
    labels: list[LabelDetails]


def lay_out_performance(
    evaluation: Evaluation, drivers: Mapping[str, Sequence[tuple[str, float]]], by_site: bool
) -> Performance:
    by_label: dict[str, list[LabelScores]] = {}
    for row in evaluation.metrics:
        by_label.setdefault(row.label, []).append(row)
    strokes = cycle(_STROKES)
    return Performance(
        main=evaluation.models[0].model,
        strokes={row.model: _BASELINE_STROKES.get(row.model) or next(strokes) for row in evaluation.models},
        cautions=[*_scanner_cautions(evaluation), *(_site_cautions(evaluation) if by_site else ())],
        aucs=[Line(label, [_figure(row, "auc") for row in rows]) for label, rows in by_label.items()],
        summaries=list(_summaries(evaluation)),
        labels=[_details(rows, evaluation, drivers.get(label, ()), by_site) for label, rows in by_label.items()],
    )


def _scanner_cautions(evaluation: Evaluation) -> Iterator[str]:
    telling = [
        row
        for row in evaluation.metrics
        if row.model == ACQUISITION_BASELINE and (row.auc or 0) >= _TELLING_AUC and (row.auc_low or 0) > 0.5
    ]
    if not telling:
        return
    beaten = {
        row.label
        for row in evaluation.differences
        if row.other == ACQUISITION_BASELINE and (row.auc_difference_low or 0) > 0
    }
    found = listed([f"{row.label} (AUC {row.auc:.2f})" for row in telling])
    unbeaten = listed([row.label for row in telling if row.label not in beaten], "or")
    yield (
        f"Slice thickness, kernel and vendor alone predict {found}. "
        "A model can score well there by recognising the scanner and not the disease."
        + (f" The main model does not clearly do better on {unbeaten}." if unbeaten else "")
    )


def _site_cautions(evaluation: Evaluation) -> Iterator[str]:
    apart = [
        f"{row.label} ({row.auc:.2f} pooled, {row.auc_within_folds:.2f} within)"
        for row in evaluation.metrics
        if row.model == evaluation.models[0].model
        and row.auc is not None
        and row.auc_within_folds is not None
        and abs(row.auc - row.auc_within_folds) > _SITE_GAP
    ]
    if apart:
        yield (
            f"The pooled AUC differs from the mean AUC within sites for {listed(apart)}. "
            "Pooling also ranks one site's scans against another's, so report both."
        )


def _summaries(evaluation: Evaluation) -> Iterator[Line]:
    names = {"mean_auc": "Mean", "min_auc": "Minimum"} if evaluation.models[0].labels > 1 else {}
    if evaluation.challenge:
        names |= {f"imageclef_{field}": f"{evaluation.challenge}, {name.lower()}" for field, name in names.items()}
    for field, name in names.items():
        yield Line(name, [_figure(row, field) for row in evaluation.models])
    if evaluation.differences:
        yield Line(f"Lead of {evaluation.models[0].model}{', in the mean' if names else ''}", _leads(evaluation, None))


def _leads(evaluation: Evaluation, label: str | None) -> list[Figure]:
    """Of the main model over each model, starting with a blank for itself."""
    own = (row for row in evaluation.differences if row.label == label)
    return [Figure(""), *(_figure(row, "auc_difference", signed=True) for row in own)]


def _details(
    rows: Sequence[LabelScores], evaluation: Evaluation, drivers: Sequence[tuple[str, float]], by_site: bool
) -> LabelDetails:
    main = rows[0]
    fields = {
        "auc": "AUC",
        "auc_within_folds": "AUC within sites" if by_site else "AUC within folds",
        "sensitivity": "Sensitivity",
        "specificity": "Specificity",
        "accuracy": "Accuracy",
        "kappa": "Kappa",
        "brier": "Brier score",
        "calibration_slope": "Calibration slope",
        "calibration_intercept": "Calibration intercept",
    }
    columns = [
        (name, [_figure(row, field) for row in rows])
        for field, name in fields.items()
        if field == "auc" or any(getattr(row, field) is not None for row in rows)
    ]
    if evaluation.differences:
        columns.insert(1, (f"Lead of {main.model}", _leads(evaluation, main.label)))
    return LabelDetails(
        name=main.label,
        counts=_counts(main),
        header=[name for name, _ in columns],
        lines=[Line(row.model, [figures[n] for _, figures in columns]) for n, row in enumerate(rows)],
        curves=_by_column(each for each in evaluation.curves if each.label == main.label),
        drivers=drivers,
        mistakes=[each for each in evaluation.mistakes if each.label == main.label],
    )


def _counts(row: LabelScores) -> str:
    scans, patients = counted(row.scans, "scan", "scans"), counted(row.patients, "patient", "patients")
    positives = "" if row.positives is None else f", {row.positives:,} positive"
    guessing = f"Always calling the commonest class has an accuracy of {row.majority_accuracy:.2f}."
    return f"{sentence(f'{scans} of {patients}{positives}')} {guessing}"


def _by_column(curves: Iterable[Curves]) -> dict[str, list[Curves]]:
    found: dict[str, list[Curves]] = {}
    for each in curves:
        found.setdefault(each.column, []).append(each)
    return found


def _figure(row: BaseModel, field: str, signed: bool = False) -> Figure:
    value, low, high = (getattr(row, field + end, None) for end in ("", "_low", "_high"))
    if value is None:
        return Figure()
    return Figure(
        _written(value, signed),
        "" if low is None or high is None else f"{_written(low, signed)} to {_written(high, signed)}",
    )


def _written(value: float, signed: bool) -> str:
    """A difference keeps its sign when it rounds to 0, as that tells whether an interval excludes 0."""
    return format(value, "+.2f" if signed and value else "z.2f").replace("-", "−")
