"""Bringing the predictions up to date: by training on labels, or with a saved model."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import pandas as pd

from tbdask.errors import TrainingRefusedError, UsageError, some
from tbdask.inputs.label_sides import sided_labels, swap_sides
from tbdask.inputs.labels import Labels
from tbdask.job import FEATURE_SETTINGS, MODEL_FEATURES, GraphSettings, Job
from tbdask.models.patients import join_copies
from tbdask.pipeline.fitness import require
from tbdask.pipeline.side_check import judge_sides
from tbdask.pipeline.status import metric_lines
from tbdask.pipeline.tasks import Submitter
from tbdask.pipeline.training import train
from tbdask.store.folder import OutputFolder
from tbdask.store.model import Provenance, SavedModel, save_model
from tbdask.store.records import Predictions, Table, key_of
from tbdask.store.results import Results
from tbdask.store.stages import VolumesRecord, method_versions

METHOD_VERSION = 1


def adopt_settings(job: Job, saved: SavedModel, folder: OutputFolder) -> Job:
    """The job with the feature settings that the model was trained with, or UsageError if it cannot be used."""
    job.require_features(saved.model.name)
    if folder.has_model():
        raise UsageError(
            f"{folder.root} holds a trained model and its out-of-fold predictions, which --model would replace. "
            "Give another --out, or give --labels in place of --model: scans without a row are predicted too."
        )
    if saved.provenance.method_versions != (computed := method_versions(MODEL_FEATURES[saved.model.name])):
        raise UsageError(
            f"The model in {job.model} was trained on features of the method versions "
            f"{saved.provenance.method_versions}, and this tbdask computes {computed}. Train it again."
        )
    trained = GraphSettings.model_validate(saved.provenance.feature_settings["graph"])
    for name in job.graph.model_fields_set:
        if getattr(job.graph, name) != getattr(trained, name):
            raise UsageError(
                f"graph.{name} is {getattr(job.graph, name)}, but the model in {job.model} was trained with "
                f"{getattr(trained, name)}. Leave the setting out: a model brings its own."
            )
    return job.model_copy(update={"graph": trained})


def train_on(labels: Labels, submitter: Callable[[], Submitter], folder: OutputFolder, job: Job) -> tuple[str, ...]:
    """Train, evaluate and store, unless that has been done with these features and labels. Returns notes."""
    labels, notes = _with_sides_settled(labels, folder, job)
    return *notes, *_train_if_new(labels, submitter, folder, job)


def _with_sides_settled(labels: Labels, folder: OutputFolder, job: Job) -> tuple[Labels, list[str]]:
    """With notes; or TrainingRefusedError, which leaves no predictions."""
    notes = []
    if job.label_sides == "swapped":
        targets, note = swap_sides(labels.targets)
        labels, notes = replace(labels, targets=targets), [note]
    if not (sided := sided_labels(labels.targets)):
        return labels, notes
    summaries = folder.summaries()
    found = {summary.scan: summary.measurements for summary in summaries if summary.measurements}
    if not found:
        unchecked = (
            "Left and right in the labels were not checked against the scans: that takes --features graph,findings."
        )
        return labels, notes if job.label_sides else [unchecked]
    named = pd.Series({summary.scan: summary.member.patient for summary in summaries})
    patients = _with_groups_joined(labels, named, _origins(folder).image_hash)[0].patients
    verdict = judge_sides(sided, found, patients)
    if verdict.opposite and not job.label_sides:
        folder.forget_predictions()
        raise TrainingRefusedError(
            f"Training stopped: the labels in {job.labels} fit the opposite lungs. {verdict.evidence} {verdict.advice} "
            f"The features and reports are kept, and there are no predictions.{_earlier_model(folder)}"
        )
    warning = f"With --label-sides {job.label_sides}, the labels fit the opposite lungs. " if verdict.opposite else ""
    return labels, [*notes, warning + verdict.evidence]


def _earlier_model(folder: OutputFolder) -> str:
    return f" {folder.model} is from an earlier run." if folder.has_model() else ""


def _train_if_new(
    labels: Labels, submitter: Callable[[], Submitter], folder: OutputFolder, job: Job
) -> tuple[str, ...]:
    graph_keys = folder.graph_keys()
    classes = {label: list(column.cat.categories) for label, column in labels.targets.items()}
    patients = {scan: member.patient for scan, member in folder.members().items() if scan in graph_keys}
    table = labels.targets.to_csv(), labels.patients.to_csv(), patients, classes
    key = key_of(graph_keys, table, job.models, job.folds, job.seed, METHOD_VERSION)
    if (earlier := folder.predictions()) and earlier.key == key and folder.has_model():
        return *earlier.notes, *metric_lines(folder)
    origins = _origins(folder)
    labels, notes = _with_groups_joined(labels, pd.Series(patients), origins.image_hash)
    client, needs, descriptors = submitter().client, submitter().needs, Results(folder).descriptors
    vet = partial(require, needs)
    training = train(client, descriptors, labels, models=job.models, folds=job.folds, seed=job.seed, vet=vet)
    needs.claim.confirm()
    notes += training.notes
    folder.forget_predictions()
    if not training.model.classifiers:
        return *notes, f"No label could be trained, so there are no predictions.{_earlier_model(folder)}"
    labelled = origins[origins.index.isin(labels.targets.dropna(how="all").index)]
    features = MODEL_FEATURES[training.model.name]
    provenance = Provenance(
        feature_settings=job.model_dump(mode="json", include={FEATURE_SETTINGS[feature] for feature in features}),
        method_versions=method_versions(features),
        mask_sources=sorted(set(labelled.mask_source)),
        image_hashes=sorted(set(labelled.image_hash)),
    )
    save_model(folder.model, training.model, provenance)
    rows, metrics = _table(training.predictions), _table(training.metrics)
    held_out = frozenset(labels.patients.index[labels.patients.isin(labels.patients[labelled.index])])
    folder.write_predictions(
        Predictions(key=key, graph_keys=graph_keys, table=rows, out_of_fold=held_out, metrics=metrics, notes=notes)
    )
    return *notes, *metric_lines(folder)


def predict_with(saved: SavedModel, folder: OutputFolder) -> tuple[str, ...]:
    """Score every scan that has descriptors. Returns notes."""
    features = Results(folder).descriptors.compute(scheduler="synchronous")
    rows = _table(saved.model.predict(features))
    folder.write_predictions(Predictions(key="", graph_keys=folder.graph_keys(), table=rows))
    return tuple(_caveats(saved, features, _origins(folder)))


def _caveats(saved: SavedModel, features: pd.DataFrame, origins: pd.DataFrame) -> Iterator[str]:
    trained = saved.provenance
    if seen := list(origins.index[origins.image_hash.isin(trained.image_hashes)]):
        yield f"The model was trained on {len(seen)} of these scans, so their scores validate nothing: {some(seen)}."
    if others := sorted(set(origins.mask_source) - set(trained.mask_sources)):
        yield (
            f"The model was trained with {' and '.join(trained.mask_sources)} masks, but there are "
            f"{' and '.join(others)} masks here. Descriptors depend on the mask."
        )
    if unlike := saved.model.outliers(features):
        yield f"These scans are unlike the training scans, so their scores mean little: {some(unlike)}."


def _origins(folder: OutputFolder) -> pd.DataFrame:
    """The image hash and mask source of each scan that has descriptors."""
    scans = list(folder.graph_keys())
    records = folder.each(lambda store: store.require(VolumesRecord), scans)
    return pd.DataFrame(
        [(record.image_hash, record.mask_source) for record in records], scans, ["image_hash", "mask_source"]
    )


def _with_groups_joined(labels: Labels, named: pd.Series, images: pd.Series) -> tuple[Labels, tuple[str, ...]]:
    """Scans share a fold if they share a patient, a group of the label table, or an image. The series are by scan."""
    patients = join_copies(named[images.index], labels.patients.reindex(images.index).fillna(named))
    joined = join_copies(patients, images)
    copies = joined.index[joined != patients]
    notes = (f"These scans' patients share an image with another, and count as that one: {some(copies)}.",)
    return replace(labels, patients=joined), notes if len(copies) else ()


def _table(frame: pd.DataFrame) -> Table:
    return list(frame.columns), frame.astype(object).where(frame.notna(), None).to_numpy().tolist()
