"""Training on a label table: every model and baseline in the same folds, and the first one saved."""

from contextlib import suppress
from typing import TypedDict

import pandas as pd

from tbdask.errors import UsageError
from tbdask.inputs.labels.table import Labels
from tbdask.models.hybrid import HybridVoting
from tbdask.models.learner import Learner
from tbdask.models.scores import ACQUISITION_BASELINE, CLINICAL_BASELINE, Table
from tbdask.models.splits import FINAL, Splits
from tbdask.pipeline.exhibits import compare_feature_sets, plot_channels
from tbdask.pipeline.learners import default_learner, learner_of
from tbdask.pipeline.learning import Learning
from tbdask.pipeline.predictions import (
    as_table,
    beside_out_of_fold,
    drivers_of,
    evaluated,
    positives_of,
    rows_of,
    study_of,
)
from tbdask.pipeline.saved_model import score_with
from tbdask.pipeline.settling import cohort_key, earlier_model, joined_patients, patient_hashes, without_clinical_values
from tbdask.pipeline.training import Trained
from tbdask.store.model import Provenance, SavedClassifier, SavedModel, load_model, save_model
from tbdask.store.records import Predictions, key_of
from tbdask.store.stages import measuring_stages, method_versions

METHOD_VERSION = 2


class _OfCohort(TypedDict):
    """The record's fields that any scan can change, whether or not it is trained on."""

    key: str
    made_from: dict[str, dict[str, str]]
    labelled: frozenset[str]
    notes: tuple[str, ...]


def train_on(labels: Labels, learning: Learning) -> tuple[str, ...]:
    """Train, evaluate, predict and store, as far as that is not done for these features and labels. Returns notes."""
    folder, job = learning.folder, learning.job
    models = [(model, job.settings_of(model), _backbone_of(model, learning)) for model in job.models]
    recipe = key_of(models, job.folds, job.seed, METHOD_VERSION)
    key, earlier = key_of(recipe, cohort_key(labels, learning)), folder.predictions()
    if earlier and earlier.key == key and folder.has_model():
        return earlier.notes
    patients, notes = joined_patients(labels, learning)
    splits = Splits.of(labels.targets.reindex(list(learning.keys)), patients, job.folds, job.seed, labels.sites)
    notes += *splits.caveats(), *without_clinical_values(learning)
    if not splits.feasible_labels:
        folder.forget_predictions()
        return *notes, f"No label could be trained, so there are no predictions.{earlier_model(folder)}"
    if not _acquisition_varies(splits, learning):
        notes += ("The labelled scans do not differ in acquisition, as far as is recorded, so that has no baseline.",)
    cohort = _OfCohort(key=key, made_from=learning.made_from(job.models[0]), labelled=labels.labelled, notes=notes)
    taught = key_of(recipe, cohort_key(labels, learning, splits.in_folds), list(patients[splits.in_folds]))
    if earlier and (saved := _model_of(earlier, taught, learning)):
        _predict_others(saved, earlier, cohort, splits.held_out(FINAL), learning)
    else:
        _train(labels, splits, taught, cohort, learning)
    return notes


def _model_of(earlier: Predictions, taught: str, learning: Learning) -> SavedModel | None:
    """The folder's model, if training would give the same again."""
    with suppress(UsageError):  # It is gone or damaged.
        if earlier.training_key == key_of(taught, (saved := load_model(learning.folder.model)).sha256):
            return saved
    return None


def _predict_others(
    saved: SavedModel, earlier: Predictions, cohort: _OfCohort, others: list[str], learning: Learning
) -> None:
    learning.say("The scans that were trained on have not changed, so the model and its scores are kept.")
    rows = beside_out_of_fold(earlier, rows_of(score_with(saved, others, learning).scored) if others else None)
    learning.confirm_claim()
    learning.folder.write_predictions(earlier.model_copy(update={**cohort, **rows}))


def _train(labels: Labels, splits: Splits, taught: str, cohort: _OfCohort, learning: Learning) -> None:
    folder, job, model = learning.folder, learning.job, learning.job.models[0]
    trained, feature_sets = _train_all(splits, learning)
    lesson, scored = splits.lesson(splits.feasible_labels), {name: each.scored for name, each in trained.items()}
    sites = [] if labels.sites is None else sorted(set(labels.sites[lesson.scans]))
    predictions = Predictions(
        model=model,
        out_of_fold=frozenset(splits.in_folds),
        sides_swapped=job.swaps_sides,
        positives=positives_of(lesson.names),
        drivers=drivers_of(trained[model].classifiers),
        evaluation=evaluated(scored, lesson.names, splits.classes, splits.patients, splits.folds, job.seed),
        study=study_of(
            learning, lesson.names, splits.patients[lesson.scans], "site" if sites else "patient", sites=sites
        ),
        feature_sets=feature_sets,
        channel_plots=plot_channels([classifier for each in trained.values() for classifier in each.classifiers]),
        **cohort,
        **rows_of(scored[model]),
    )
    learning.confirm_claim()
    folder.forget_predictions()
    sha256 = save_model(folder.model, _to_save(model, trained[model], labels, lesson.scans, learning))
    folder.write_predictions(predictions.model_copy(update={"training_key": key_of(taught, sha256)}))


def _train_all(splits: Splits, learning: Learning) -> tuple[dict[str, Trained], Table | None]:
    """By model, the baselines last; and the comparison of feature sets."""
    job, trainer, lesson = learning.job, learning.trainer, splits.lesson(splits.feasible_labels)
    learners: dict[str, Learner] = {
        model: learner_of(model, job, lesson.names, learning.backbone) for model in job.models
    }
    if len(learning.clinical.columns):
        learners[CLINICAL_BASELINE] = default_learner(("clinical",), lesson.names, job.seed)
    if _acquisition_varies(splits, learning):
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


def _acquisition_varies(splits: Splits, learning: Learning) -> bool:
    """If not, its baseline could only score the folds' differences in prevalence."""
    return len(learning.acquisition.loc[splits.lesson(splits.feasible_labels).scans].drop_duplicates()) > 1


def _to_save(model: str, trained: Trained, labels: Labels, taught: list[str], learning: Learning) -> SavedModel:
    job, origins = learning.job, learning.origins.loc[taught]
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
        for classes, thresholds, estimator in trained.classifiers
    ]
    return SavedModel(model, classifiers, provenance)


def _backbone_of(model: str, learning: Learning) -> str:
    return learning.backbone.sha256 if "deep" in learning.job.learns_from(model) else ""
