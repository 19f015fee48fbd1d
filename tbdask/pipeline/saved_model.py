"""Predicting with the model of an earlier run."""

from collections.abc import Iterator, Mapping, Sequence

import pandas as pd

from tbdask.errors import UsageError, some
from tbdask.job import Job
from tbdask.models.learner import Classifier
from tbdask.models.svm import TunedSVM, outliers
from tbdask.pipeline.learning import Learning, as_table
from tbdask.store.folder import OutputFolder
from tbdask.store.model import SavedModel
from tbdask.store.records import Predictions, key_of
from tbdask.store.stages import method_versions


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
            "Give another --out, or give --labels in place of --model: scans without a row are predicted too."
        )
    if trained.method_versions != (computed := method_versions(adopted.learns_from(saved.name))):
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


def predict_with(saved: SavedModel, learning: Learning) -> tuple[str, ...]:
    """Score every scan that has the model's features, unless that has been done. Returns notes."""
    key = key_of(learning.keys, saved.sha256)
    if (earlier := learning.folder.predictions()) and earlier.key == key:
        return earlier.notes
    learner, origins = learning.learner(saved.name), learning.origins
    classifiers = [Classifier(classes, learner.restore(arrays)) for classes, arrays in saved.classifiers]
    probabilities = learning.trainer.predict(learner, classifiers, list(learning.keys))
    seen = list(origins.index[origins.image_hash.isin(saved.provenance.image_hashes)])
    predictions = Predictions(
        key=key,
        made_from=learning.made_from(saved.name),
        table=as_table(probabilities.reset_index(names="scan")),
        labelled=frozenset(seen),
        sides_swapped=saved.provenance.sides_swapped,
        notes=tuple(_caveats(saved, classifiers, seen, learning)),
    )
    learning.confirm_claim()
    learning.folder.write_predictions(predictions)
    return predictions.notes


def _caveats(
    saved: SavedModel, classifiers: Sequence[Classifier], seen: Sequence[str], learning: Learning
) -> Iterator[str]:
    if seen:
        yield f"The model was trained on {len(seen)} of these scans, so their scores validate nothing: {some(seen)}."
    if others := sorted(set(learning.origins.mask_source) - set(saved.provenance.mask_sources)):
        yield (
            f"The model was trained with {' and '.join(saved.provenance.mask_sources)} masks, but there are "
            f"{' and '.join(others)} masks here. Features depend on the mask."
        )
    if machines := [estimator for _, estimator in classifiers if isinstance(estimator, TunedSVM)]:
        rows = learning.rows(["descriptors"], learning.keys).compute(scheduler="synchronous").set_index("scan")
        if unlike := list(rows.index[outliers(machines, rows.to_numpy())]):
            yield f"These scans are unlike the training scans, so their scores mean little: {some(unlike)}."
