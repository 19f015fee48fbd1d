"""Training on a label table: every model and baseline in the same folds, and the first one saved."""

from collections.abc import Mapping

import pandas as pd

from tbdask.inputs.labels import Labels
from tbdask.models.hybrid import HybridVoting
from tbdask.models.learner import Learner
from tbdask.models.scores import ACQUISITION_BASELINE, CLINICAL_BASELINE, Table
from tbdask.models.splits import FINAL, Splits
from tbdask.pipeline.exhibits import compare_feature_sets, plot_channels
from tbdask.pipeline.learners import default_learner, learner_of
from tbdask.pipeline.learning import Learning
from tbdask.pipeline.predictions import as_table, evaluated, predictions_of, study_of
from tbdask.pipeline.settling import (
    earlier_model,
    labels_key,
    patient_hashes,
    with_groups_joined,
    without_clinical_values,
)
from tbdask.pipeline.training import Trained
from tbdask.store.model import Provenance, SavedClassifier, SavedModel, save_model
from tbdask.store.records import key_of
from tbdask.store.stages import measuring_stages, method_versions

METHOD_VERSION = 1


def train_on(labels: Labels, learning: Learning) -> tuple[str, ...]:
    """Train, evaluate and store, unless that has been done with these features and labels. Returns notes."""
    folder, job, first = learning.folder, learning.job, learning.job.models[0]
    models = [(model, job.settings_of(model), _backbone_of(model, learning)) for model in job.models]
    key = key_of(learning.keys, labels_key(labels, learning), models, job.folds, job.seed, METHOD_VERSION)
    if (earlier := folder.predictions()) and earlier.key == key and folder.has_model():
        return earlier.notes
    labels, notes = with_groups_joined(labels, learning)
    splits = Splits.of(labels.targets.reindex(list(learning.keys)), labels.patients, job.folds, job.seed, labels.sites)
    notes += *splits.caveats(), *without_clinical_values(learning)
    if not splits.feasible_labels:
        folder.forget_predictions()
        return *notes, f"No label could be trained, so there are no predictions.{earlier_model(folder)}"
    trained, feature_sets = _train_all(splits, learning)
    lesson, scored = splits.lesson(splits.feasible_labels), {model: each.scored for model, each in trained.items()}
    sites = [] if labels.sites is None else sorted(set(labels.sites[lesson.scans]))
    predictions = predictions_of(
        trained[first],
        learning,
        key=key,
        labelled=labels.labelled,
        out_of_fold=frozenset(splits.folds.index[splits.folds != FINAL]),
        sides_swapped=job.swaps_sides,
        evaluation=evaluated(scored, lesson.names, splits.classes, splits.patients, splits.folds, job.seed),
        study=study_of(learning, splits.patients[lesson.scans], "site" if sites else "patient", sites=sites),
        feature_sets=feature_sets,
        channel_plots=plot_channels([classifier for each in trained.values() for classifier in each.classifiers]),
        notes=notes,
    )
    learning.confirm_claim()
    folder.forget_predictions()
    save_model(folder.model, _to_save(trained, labels, lesson.scans, learning))
    folder.write_predictions(predictions)
    return notes


def _train_all(splits: Splits, learning: Learning) -> tuple[dict[str, Trained], Table | None]:
    """By model, the baselines last; and the comparison of feature sets."""
    job, trainer, lesson = learning.job, learning.trainer, splits.lesson(splits.feasible_labels)
    learners: dict[str, Learner] = {
        model: learner_of(model, job, lesson.names, learning.backbone) for model in job.models
    }
    if len(learning.clinical.columns):
        learners[CLINICAL_BASELINE] = default_learner(("clinical",), lesson.names, job.seed)
    learners[ACQUISITION_BASELINE] = default_learner(("acquisition",), lesson.names, job.seed)
    trained, feature_sets = {}, None
    for model, learner in learners.items():
        learning.say(f"Training and cross-validating {model}.")
        samples = trainer.sample(learner, lesson.scans)
        trained[model] = trainer.train(learner, samples, splits)
        if isinstance(learner.estimator, HybridVoting) and job.voting.compare:
            learning.say("Comparing sets of slice features.")
            feature_sets = as_table(compare_feature_sets(trainer, learner.estimator.head, samples, lesson, job.seed))
    return trained, feature_sets


def _to_save(trained: Mapping[str, Trained], labels: Labels, taught: list[str], learning: Learning) -> SavedModel:
    job, model, origins = learning.job, learning.job.models[0], learning.origins.loc[taught]
    clinical = learning.clinical.dtypes.map(pd.api.types.is_float_dtype) if model == "default" else {}
    provenance = Provenance(
        settings=job.settings_of(model),
        method_versions=method_versions(measuring_stages(job.learns_from(model))),
        backbone_sha256=_backbone_of(model, learning),
        sides_swapped=job.swaps_sides,
        clinical={column: bool(numeric) for column, numeric in clinical.items()},
        mask_sources=sorted(set(origins.mask_source)),
        image_hashes=sorted(set(origins.image_hash)),
        patient_hashes=sorted({each for scan in taught for each in patient_hashes(scan, labels, learning)}),
    )
    classifiers = [
        SavedClassifier(classes, thresholds, estimator.to_arrays())
        for classes, thresholds, estimator in trained[model].classifiers
    ]
    return SavedModel(model, classifiers, provenance)


def _backbone_of(model: str, learning: Learning) -> str:
    return learning.backbone.sha256 if "deep" in learning.job.learns_from(model) else ""
