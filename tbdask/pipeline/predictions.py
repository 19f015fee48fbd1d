"""From scored scans to the record that the tables and pages are made from."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import pandas as pd
from pydantic import JsonValue, TypeAdapter

from tbdask.models.evaluation import HeldOut, evaluate_models
from tbdask.models.learner import CALL, PROBABILITY, REASONS, UNUSUAL
from tbdask.models.scores import Evaluation, Table
from tbdask.models.splits import Classes
from tbdask.pipeline.learning import Learning
from tbdask.pipeline.training import Trained
from tbdask.report import Study
from tbdask.report.challenges import challenge_of
from tbdask.store.records import Predictions
from tbdask.version import __version__


def predictions_of(trained: Trained, learning: Learning, **more: Any) -> Predictions:
    """Those of the job's first model, with `more` of the record's fields."""
    model, scored = learning.job.models[0], trained.scored
    remarks = scored[UNUSUAL].max(axis=1) if UNUSUAL in scored else pd.Series(dtype=str)
    return Predictions(
        model=model,
        made_from=learning.made_from(model),
        table=as_table(scored[PROBABILITY].reset_index(names="scan")),
        reasons=scored[REASONS].to_dict("index") if REASONS in scored else {},
        unusual=remarks[remarks != ""].to_dict(),
        drivers={label: found for each in trained.classifiers for label, found in each.drivers().items()},
        **more,
    )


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
    study = Study(job, *counts, __version__, scheme, sites, left_out, clinical, masks)
    plain: JsonValue = TypeAdapter(Study).dump_python(study, mode="json")
    return plain


def as_table(frame: pd.DataFrame) -> Table:
    return list(frame.columns), frame.astype(object).where(frame.notna(), None).to_numpy().tolist()
