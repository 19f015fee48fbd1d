"""From scored scans to the record that the tables and pages are made from."""

from collections.abc import Mapping, Sequence
from typing import Literal, TypedDict

import pandas as pd
from pydantic import JsonValue, TypeAdapter

from tbdask.inputs.labels.sides import topics
from tbdask.models.evaluation import HeldOut, evaluate_models
from tbdask.models.learner import CALL, PROBABILITY, REASONS, UNUSUAL, Classifier
from tbdask.models.scores import Evaluation, Table
from tbdask.models.splits import Classes
from tbdask.pipeline.learning import Learning
from tbdask.report import Study
from tbdask.report.challenges import challenge_of
from tbdask.store.records import Predictions, Weighed
from tbdask.version import __version__


class Rows(TypedDict):
    """The record's fields that hold each scan's scores."""

    table: Table
    reasons: dict[str, Weighed]
    unusual: dict[str, str]


def rows_of(scored: pd.DataFrame) -> Rows:
    remarks = scored[UNUSUAL].max(axis=1) if UNUSUAL in scored else pd.Series(dtype=str)
    return Rows(
        table=as_table(scored[PROBABILITY].reset_index(names="scan")),
        reasons=scored[REASONS].to_dict("index") if REASONS in scored else {},
        unusual=remarks[remarks != ""].to_dict(),
    )


def beside_out_of_fold(earlier: Predictions, others: Rows | None) -> Rows:
    """The earlier rows that came from the folds' models, and these in place of the rest."""
    (header, rows), kept = earlier.table, earlier.out_of_fold
    others = others or Rows(table=(header, []), reasons={}, unusual={})
    rows = [row for row in rows if row[0] in kept] + others["table"][1]
    return Rows(
        table=(header, sorted(rows, key=lambda row: str(row[0]))),
        reasons={scan: own for scan, own in earlier.reasons.items() if scan in kept} | others["reasons"],
        unusual={scan: own for scan, own in earlier.unusual.items() if scan in kept} | others["unusual"],
    )


def positives_of(names: Classes) -> dict[str, str]:
    return {label: classes[1] for label, classes in names.items() if len(classes) == 2}


def drivers_of(classifiers: Sequence[Classifier]) -> Weighed:
    return {label: found for classifier in classifiers for label, found in classifier.drivers().items()}


def evaluated(
    scored: Mapping[str, pd.DataFrame],
    names: Classes,
    classes: pd.DataFrame,
    patients: pd.Series,
    folds: pd.Series | None,
    seed: int,
) -> Evaluation:
    held_out = {model: HeldOut(each[PROBABILITY], each[CALL]) for model, each in scored.items()}
    return evaluate_models(held_out, names, classes, patients, folds, seed, challenge_of(names))


def study_of(
    learning: Learning,
    names: Classes,
    patients: pd.Series,
    scheme: Literal["patient", "site", "external"],
    *,
    sites: Sequence[str] = (),
    left_out: int = 0,
) -> JsonValue:
    """`patients` are those of the scans that were scored."""
    masks = sorted(set(learning.origins.mask_source[patients.index]))
    counts, clinical = (len(patients), patients.nunique()), list(learning.clinical.columns)
    job = learning.job.model_copy(update={"masks": None})  # Their path may bear a patient's name.
    sided = any(side for _, side in topics(names))
    study = Study(job, *counts, __version__, scheme, sites, left_out, clinical, masks, sided)
    plain: JsonValue = TypeAdapter(Study).dump_python(study, mode="json")
    return plain


def as_table(frame: pd.DataFrame) -> Table:
    return list(frame.columns), frame.astype(object).where(frame.notna(), None).to_numpy().tolist()
