"""Predicting with the model of an earlier run, and validating it if there are labels."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from tbdask.errors import counted, some
from tbdask.inputs.labels import Labels
from tbdask.models.learner import Classifier
from tbdask.models.splits import class_numbers
from tbdask.pipeline.learners import learner_of
from tbdask.pipeline.learning import Learning
from tbdask.pipeline.predictions import evaluated, predictions_of, study_of
from tbdask.pipeline.settling import labels_key, patient_hashes, with_groups_joined, without_clinical_values
from tbdask.pipeline.training import Trained
from tbdask.store.model import SavedModel
from tbdask.store.records import key_of


def predict_with(saved: SavedModel, labels: Labels | None, learning: Learning) -> tuple[str, ...]:
    """Score every scan that has the model's features, unless that has been done. Returns notes."""
    key = key_of(learning.keys, saved.sha256, labels and (labels_key(labels, learning), learning.job.seed))
    if (earlier := learning.folder.predictions()) and earlier.key == key:
        return earlier.notes
    learner = learner_of(saved.name, learning.job, saved.classes, learning.backbone)
    classifiers = [Classifier(classes, cuts, learner.restore(arrays)) for classes, cuts, arrays in saved.classifiers]
    scored = learning.trainer.score(learner, classifiers, list(learning.keys))
    seen = learning.origins.index[learning.origins.image_hash.isin(saved.provenance.image_hashes)]
    validation, notes = _validation(saved, labels, scored, seen, learning) if labels else ({}, ())
    predictions = predictions_of(
        Trained(classifiers, scored),
        learning,
        key=key,
        labelled=labels.labelled if labels else frozenset(),
        sides_swapped=saved.provenance.sides_swapped,
        notes=(*_caveats(saved, seen, learning), *without_clinical_values(learning), *notes),
        **validation,
    )
    learning.confirm_claim()
    learning.folder.forget_predictions()
    learning.folder.write_predictions(predictions)
    return predictions.notes


def _validation(
    saved: SavedModel, labels: Labels, scored: pd.DataFrame, seen: pd.Index, learning: Learning
) -> tuple[dict[str, Any], tuple[str, ...]]:
    """The record's fields, and notes."""
    targets = labels.targets.reindex(index=scored.index).filter(saved.classes).dropna(how="all")
    if targets.empty:
        return {}, (f"No scan with features has a value for {some(saved.classes)}, so nothing is validated.",)
    trained_on = set(saved.provenance.patient_hashes)
    namesakes = [scan for scan in scored.index if patient_hashes(scan, labels, learning) & trained_on]
    joined, notes = with_groups_joined(labels, learning)
    patients = joined.patients[targets.index]
    known = patients.isin(joined.patients[[*seen, *namesakes]])
    if known.any():
        notes += (
            f"The validation leaves out {counted(int(known.sum()), 'scan')} of patients who were trained on, going by "
            f"their images and ids: {some(known.index[known])}. If the cohorts only name their patients or scans "
            "alike, give this one's ids a prefix.",
        )
    if known.all():
        return {}, (*notes, "That leaves no scan to validate on.")
    classes, seed = class_numbers(targets[~known]), learning.job.seed
    return {
        "evaluation": evaluated({saved.name: scored}, saved.classes, classes, patients, None, seed),
        "study": study_of(learning, patients[~known], "external", left_out=int(known.sum())),
    }, notes


def _caveats(saved: SavedModel, seen: pd.Index, learning: Learning) -> Iterator[str]:
    trained = saved.provenance
    if len(seen):
        yield f"The model was trained on {len(seen)} of these scans, so their scores validate nothing: {some(seen)}."
    if others := sorted(set(learning.origins.mask_source) - set(trained.mask_sources)):
        yield (
            f"The model was trained with {' and '.join(trained.mask_sources)} masks, but there are "
            f"{' and '.join(others)} masks here. Features depend on the mask."
        )
