"""Predicting with the model of an earlier run, and validating it if there are labels."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pandas as pd
from pydantic import JsonValue

from tbdask.errors import counted, some
from tbdask.inputs.labels.table import Labels
from tbdask.models.learner import Classifier
from tbdask.models.scores import Evaluation
from tbdask.models.splits import class_numbers
from tbdask.pipeline.learners import learner_of
from tbdask.pipeline.learning import Learning
from tbdask.pipeline.predictions import drivers_of, evaluated, positives_of, rows_of, study_of
from tbdask.pipeline.settling import cohort_key, joined_patients, patient_hashes, without_clinical_values
from tbdask.pipeline.training import Trained
from tbdask.store.model import SavedModel
from tbdask.store.records import Predictions, key_of


class _Validation(NamedTuple):
    notes: tuple[str, ...] = ()
    evaluation: Evaluation | None = None
    study: JsonValue = None


def predict_with(saved: SavedModel, labels: Labels | None, learning: Learning) -> tuple[str, ...]:
    """Score every scan that has the model's features, unless that has been done. Returns notes."""
    key = key_of(saved.sha256, (cohort_key(labels, learning), learning.job.seed) if labels else learning.keys)
    if (earlier := learning.folder.predictions()) and earlier.key == key:
        return earlier.notes
    classifiers, scored = score_with(saved, list(learning.keys), learning)
    seen = learning.origins.index[learning.origins.image_hash.isin(saved.provenance.image_hashes)]
    validation = _validate(saved, labels, scored, seen, learning) if labels else _Validation()
    predictions = Predictions(
        key=key,
        model=saved.name,
        made_from=learning.made_from(saved.name),
        labelled=labels.labelled if labels else frozenset(),
        in_sample=frozenset(seen),
        sides_swapped=saved.provenance.sides_swapped,
        positives=positives_of(saved.classes),
        drivers=drivers_of(classifiers),
        evaluation=validation.evaluation,
        study=validation.study,
        notes=(*_caveats(saved, seen, learning), *without_clinical_values(learning), *validation.notes),
        **rows_of(scored),
    )
    learning.confirm_claim()
    learning.folder.forget_predictions()
    learning.folder.write_predictions(predictions)
    return predictions.notes


def score_with(saved: SavedModel, scans: Sequence[str], learning: Learning) -> Trained:
    learner = learner_of(saved.name, learning.job, saved.classes, learning.backbone)
    classifiers = [Classifier(classes, cuts, learner.restore(arrays)) for classes, cuts, arrays in saved.classifiers]
    return Trained(classifiers, learning.trainer.score(learner, classifiers, scans))


def _validate(
    saved: SavedModel, labels: Labels, scored: pd.DataFrame, seen: pd.Index, learning: Learning
) -> _Validation:
    targets = labels.targets.reindex(index=scored.index).filter(saved.classes).dropna(how="all")
    if targets.empty:
        return _Validation((f"No scan with features has a value for {some(saved.classes)}, so nothing is validated.",))
    trained_on = set(saved.provenance.patient_hashes)
    namesakes = [scan for scan in scored.index if patient_hashes(scan, labels, learning) & trained_on]
    joined, notes = joined_patients(labels, learning)
    patients = joined[targets.index]
    known = patients.isin(joined[[*seen, *namesakes]])
    if known.any():
        notes += (
            f"The validation leaves out {counted(int(known.sum()), 'scan')} of patients who were trained on, going by "
            f"their images and ids: {some(known.index[known])}. If the cohorts only name their patients or scans "
            "alike, give this one's ids a prefix.",
        )
    if known.all():
        return _Validation((*notes, "That leaves no scan to validate on."))
    classes, seed = class_numbers(targets[~known]), learning.job.seed
    return _Validation(
        notes,
        evaluated({saved.name: scored}, saved.classes, classes, patients, None, seed),
        study_of(learning, saved.classes, patients[~known], "external", left_out=int(known.sum())),
    )


def _caveats(saved: SavedModel, seen: pd.Index, learning: Learning) -> Iterator[str]:
    trained = saved.provenance
    if len(seen):
        yield f"The model was trained on {len(seen)} of these scans, so their scores validate nothing: {some(seen)}."
    if others := sorted(set(learning.origins.mask_source) - set(trained.mask_sources)):
        yield (
            f"The model was trained with {' and '.join(trained.mask_sources)} masks, but there are "
            f"{' and '.join(others)} masks here. Features depend on the mask."
        )
