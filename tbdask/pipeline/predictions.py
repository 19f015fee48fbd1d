"""Bringing the predictions up to date: by training on labels, or with a saved model."""

from collections.abc import Callable

import pandas as pd
from distributed import Client

from tbdask.errors import UsageError
from tbdask.inputs.labels import Labels
from tbdask.job import GraphSettings, Job
from tbdask.pipeline.features import METHOD_VERSIONS
from tbdask.pipeline.training import train
from tbdask.store.folder import OutputFolder
from tbdask.store.model import Provenance, SavedModel, save_model
from tbdask.store.records import Inputs, Predictions, Table, VolumesRecord, key_of
from tbdask.store.results import Results
from tbdask.store.scan import ScanStore

METHOD_VERSION = 1


def adopt_settings(job: Job, saved: SavedModel, folder: OutputFolder) -> Job:
    """The job with the feature settings that the model was trained with, or UsageError if it cannot be used."""
    if folder.model.exists():
        raise UsageError(
            f"{folder.root} holds a trained model and its out-of-fold predictions, which --model would replace. "
            "Give another --out, or give --labels in place of --model: scans without a row are predicted too."
        )
    if saved.provenance.method_versions != METHOD_VERSIONS:
        raise UsageError(
            f"The model in {job.model} was trained on features of the method versions "
            f"{saved.provenance.method_versions}, and this tbdask computes {METHOD_VERSIONS}. Train it again."
        )
    trained = GraphSettings.model_validate(saved.provenance.feature_settings["graph"])
    for name in job.graph.model_fields_set:
        if getattr(job.graph, name) != getattr(trained, name):
            raise UsageError(
                f"graph.{name} is {getattr(job.graph, name)}, but the model in {job.model} was trained with "
                f"{getattr(trained, name)}. Leave the setting out: a model brings its own."
            )
    return job.model_copy(update={"graph": trained})


def train_on(labels: Labels, client: Callable[[], Client], folder: OutputFolder, job: Job) -> tuple[str, ...]:
    """Train, evaluate and store, unless that has been done with these features and labels. Returns notes."""
    graph_keys = folder.graph_keys()
    classes = {label: list(column.cat.categories) for label, column in labels.targets.items()}
    table = labels.targets.to_csv(), labels.patients.to_csv(), classes
    key = key_of(graph_keys, table, job.models, job.folds, job.seed, METHOD_VERSION)
    if (earlier := folder.predictions()) and earlier.key == key and folder.model.exists():
        return earlier.notes
    training = train(client(), Results(folder).descriptors, labels, models=job.models, folds=job.folds, seed=job.seed)
    if not training.model.classifiers:
        return *training.notes, "No label could be trained, so the model and the predictions were not written."
    labelled = [folder.scan(scan) for scan in labels.targets.dropna(how="all").index if scan in graph_keys]
    provenance = Provenance(
        feature_settings=job.model_dump(mode="json", include={"features", "graph"}),
        method_versions=METHOD_VERSIONS,
        mask_sources=_mask_sources(labelled),
        scan_hashes=sorted(_scan_hashes(labelled)),
    )
    folder.forget_predictions()
    save_model(folder.model, training.model, provenance)
    predictions, metrics = _table(training.predictions), _table(training.metrics)
    folder.write_predictions(
        Predictions(key=key, graph_keys=graph_keys, table=predictions, metrics=metrics, notes=training.notes)
    )
    return training.notes


def predict_with(saved: SavedModel, folder: OutputFolder) -> tuple[str, ...]:
    """Score every done scan. Returns notes."""
    predictions = saved.model.predict(Results(folder).descriptors.compute(scheduler="synchronous"))
    folder.write_predictions(Predictions(key="", graph_keys=folder.graph_keys(), table=_table(predictions)))
    notes, done, trained = [], folder.done(), saved.provenance
    if seen := len(_scan_hashes(done).intersection(trained.scan_hashes)):
        notes.append(f"The model was trained on {seen} of these scans, so their predictions validate nothing.")
    if others := [source for source in _mask_sources(done) if source not in trained.mask_sources]:
        notes.append(
            f"The model was trained with {' and '.join(trained.mask_sources)} masks, but there are "
            f"{' and '.join(others)} masks here. Descriptors depend on the mask."
        )
    return tuple(notes)


def _mask_sources(stores: list[ScanStore]) -> list[str]:
    return sorted({record.mask_source for store in stores if (record := store.read(VolumesRecord))})


def _scan_hashes(stores: list[ScanStore]) -> set[str]:
    return {inputs.files[0].sha256 for store in stores if (inputs := store.read(Inputs))}


def _table(frame: pd.DataFrame) -> Table:
    return list(frame.columns), frame.astype(object).where(frame.notna(), None).to_numpy().tolist()
