"""Predicting with the model of an earlier run, and validating it if there are labels."""

from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from tbdask.errors import UsageError, counted, some
from tbdask.inputs.labels import Labels
from tbdask.job import Job
from tbdask.models.learner import Classifier
from tbdask.models.splits import class_numbers
from tbdask.pipeline.learners import learner_of
from tbdask.pipeline.learning import Learning
from tbdask.pipeline.predictions import evaluated, predictions_of, study_of
from tbdask.pipeline.settling import labels_key, patient_hashes, with_groups_joined
from tbdask.pipeline.training import Trained
from tbdask.store.folder import OutputFolder
from tbdask.store.model import SavedModel
from tbdask.store.records import key_of
from tbdask.store.stages import measuring_stages, method_versions


def adopt_settings(job: Job, saved: SavedModel, folder: OutputFolder) -> Job:
    """The job with the model's own settings, or UsageError if it cannot be used."""
    trained = saved.provenance
    adopted = job.under({**trained.settings, "models": [saved.name]})
    if "features" not in job.model_fields_set:
        adopted = adopted.under({"features": [*job.features, *adopted.lacking_features(saved.name)]})
    adopted.require_features(saved.name)
    if folder.has_model():
        raise UsageError(
            f"{folder.root} holds a trained model and its out-of-fold predictions, which --model would replace. "
            "Give another --out, or give --labels without --model: scans without a row are predicted too."
        )
    if trained.method_versions != (computed := method_versions(measuring_stages(adopted.learns_from(saved.name)))):
        raise UsageError(
            f"The model in {job.model} was trained on features of the method versions "
            f"{trained.method_versions}, and this tbdask computes {computed}. Train it again."
        )
    asked, own = (_flat(each.model_dump(mode="json", exclude_unset=True)) for each in (job, adopted))
    for name in _flat(trained.settings).keys() & asked.keys():
        if asked[name] != own[name]:
            raise UsageError(
                f"{name} is {asked[name]}, but the model in {job.model} was trained with {own[name]}. "
                "Leave the setting out: a model brings its own."
            )
    return adopted


def _flat(settings: Mapping[str, object]) -> dict[str, object]:
    return dict(pd.json_normalize(settings).iloc[0])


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
        labelled=frozenset([*seen, *(labels.targets.dropna(how="all").index if labels else ())]),
        sides_swapped=saved.provenance.sides_swapped,
        notes=(*_caveats(saved, labels, seen, learning), *notes),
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
        return {}, ()
    trained_on = set(saved.provenance.patient_hashes)
    namesakes = [scan for scan in scored.index if patient_hashes(scan, labels, learning) & trained_on]
    joined, notes = with_groups_joined(labels, learning)
    patients = joined.patients[targets.index]
    known = patients.isin(joined.patients[[*seen, *namesakes]])
    if known.any():
        notes += (
            f"The validation leaves out {counted(int(known.sum()), 'scan')} of patients who were trained on, going by "
            f"their images and ids: {some(known.index[known])}. If the cohorts only number their patients alike, "
            "give this one's ids a prefix.",
        )
    if known.all():
        return {}, (*notes, "That leaves no scan to validate on.")
    classes, seed = class_numbers(targets[~known]), learning.job.seed
    return {
        "evaluation": evaluated({saved.name: scored}, saved.classes, classes, patients, None, seed),
        "study": study_of(learning, patients[~known], "external", left_out=int(known.sum())),
    }, notes


def _caveats(saved: SavedModel, labels: Labels | None, seen: pd.Index, learning: Learning) -> Iterator[str]:
    trained = saved.provenance
    if len(seen):
        yield f"The model was trained on {len(seen)} of these scans, so their scores validate nothing: {some(seen)}."
    if others := sorted(set(learning.origins.mask_source) - set(trained.mask_sources)):
        yield (
            f"The model was trained with {' and '.join(trained.mask_sources)} masks, but there are "
            f"{' and '.join(others)} masks here. Features depend on the mask."
        )
    if trained.clinical and not labels:
        yield f"The model also takes {some(trained.clinical)}, which count as missing. Give their table with --labels."
