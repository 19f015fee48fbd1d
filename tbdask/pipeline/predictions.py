"""Training on a label table, and storing the model, its predictions and its scores."""

from collections.abc import Mapping
from dataclasses import replace

import pandas as pd

from tbdask.errors import TrainingRefusedError, some
from tbdask.inputs.label_sides import sided_labels, swap_sides
from tbdask.inputs.labels import Labels
from tbdask.models.hybrid import HybridVoting
from tbdask.models.patients import join_copies
from tbdask.models.splits import FINAL, Splits
from tbdask.pipeline.exhibits import compare_feature_sets, plot_channels
from tbdask.pipeline.learning import Learning, as_table
from tbdask.pipeline.side_check import judge_sides
from tbdask.pipeline.status import metric_lines
from tbdask.pipeline.training import Trained
from tbdask.store.folder import OutputFolder
from tbdask.store.model import Provenance, SavedClassifier, SavedModel, save_model
from tbdask.store.records import Predictions, Table, key_of
from tbdask.store.stages import method_versions

METHOD_VERSION = 1


def train_on(labels: Labels, learning: Learning) -> tuple[str, ...]:
    """Train, evaluate and store, unless that has been done with these features and labels. Returns notes."""
    labels, notes = _with_sides_settled(labels, learning)
    return *notes, *_train_if_new(labels, learning)


def _with_sides_settled(labels: Labels, learning: Learning) -> tuple[Labels, list[str]]:
    """With notes; or TrainingRefusedError, which leaves no predictions."""
    folder, job = learning.folder, learning.job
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
            "Left and right in the labels were not checked against the scans: "
            f"that takes --features {','.join(dict.fromkeys((*job.features, 'findings')))}."
        )
        return labels, notes if job.label_sides else [unchecked]
    named = pd.Series({summary.scan: summary.member.patient for summary in summaries})
    patients = _with_groups_joined(labels, named, learning.origins.image_hash)[0].patients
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


def _train_if_new(labels: Labels, learning: Learning) -> tuple[str, ...]:
    folder, job = learning.folder, learning.job
    classes = {label: list(column.cat.categories) for label, column in labels.targets.items()}
    patients = {scan: member.patient for scan, member in folder.members().items() if scan in learning.keys}
    table = labels.targets.to_csv(), labels.patients.to_csv(), patients, classes, job.label_sides == "swapped"
    models = [(model, job.settings_of(model), _backbone_of(model, learning)) for model in job.models]
    key = key_of(learning.keys, table, models, job.folds, job.seed, METHOD_VERSION)
    if (earlier := folder.predictions()) and earlier.key == key and folder.has_model():
        return *earlier.notes, *metric_lines(folder)
    labels, notes = _with_groups_joined(labels, pd.Series(patients), learning.origins.image_hash)
    splits = Splits.of(labels.targets.reindex(list(learning.keys)), labels.patients, job.folds, job.seed)
    notes += tuple(splits.caveats())
    if not splits.feasible_labels():
        folder.forget_predictions()
        return *notes, f"No label could be trained, so there are no predictions.{_earlier_model(folder)}"
    trained, feature_sets = _train_all(splits, learning)
    first = job.models[0]
    predictions = Predictions(
        key=key,
        made_from=learning.made_from(first),
        table=as_table(trained[first].predictions.reset_index(names="scan")),
        labelled=frozenset(labels.targets.dropna(how="all").index),
        out_of_fold=frozenset(splits.folds.index[splits.folds != FINAL]),
        sides_swapped=job.label_sides == "swapped",
        metrics=_metrics(trained),
        feature_sets=feature_sets,
        channel_plots=plot_channels([classifier for each in trained.values() for classifier in each.classifiers]),
        notes=notes,
    )
    learning.confirm_claim()
    folder.forget_predictions()
    save_model(folder.model, _to_save(first, trained[first], splits, learning))
    folder.write_predictions(predictions)
    return *notes, *metric_lines(folder)


def _train_all(splits: Splits, learning: Learning) -> tuple[dict[str, Trained], Table | None]:
    """By model; and the comparison of feature sets."""
    job, trainer, lesson = learning.job, learning.trainer, splits.lesson(splits.feasible_labels())
    trained: dict[str, Trained] = {}
    feature_sets = None
    for model in dict.fromkeys(job.models):
        learning.say(f"Training and cross-validating {model}.")
        learner = learning.learner(model)
        samples = trainer.sample(learner, lesson.scans)
        trained[model] = trainer.train(learner, samples, splits, job.seed)
        if isinstance(learner.estimator, HybridVoting) and job.voting.compare:
            learning.say("Comparing sets of slice features.")
            feature_sets = as_table(compare_feature_sets(trainer, learner.estimator.head, samples, lesson, job.seed))
    return trained, feature_sets


def _metrics(trained: Mapping[str, Trained]) -> Table:
    return as_table(pd.concat({model: each.metrics for model, each in trained.items()}, names=["model"]).reset_index(0))


def _to_save(model: str, trained: Trained, splits: Splits, learning: Learning) -> SavedModel:
    taught = learning.origins.loc[splits.lesson(splits.feasible_labels()).scans]
    provenance = Provenance(
        settings=learning.job.settings_of(model),
        method_versions=method_versions(learning.job.learns_from(model)),
        backbone_sha256=_backbone_of(model, learning),
        sides_swapped=learning.job.label_sides == "swapped",
        mask_sources=sorted(set(taught.mask_source)),
        image_hashes=sorted(set(taught.image_hash)),
    )
    classifiers = [SavedClassifier(classes, estimator.to_arrays()) for classes, estimator in trained.classifiers]
    return SavedModel(model, classifiers, provenance)


def _backbone_of(model: str, learning: Learning) -> str:
    return learning.backbone.sha256 if "deep" in learning.job.learns_from(model) else ""


def _with_groups_joined(labels: Labels, named: pd.Series, images: pd.Series) -> tuple[Labels, tuple[str, ...]]:
    """Scans share a fold if they share a patient, a group of the label table, or an image. The series are by scan."""
    patients = join_copies(named[images.index], labels.patients.reindex(images.index).fillna(named))
    joined = join_copies(patients, images)
    copies = joined.index[joined != patients]
    notes = (f"These scans' patients share an image with another, and count as that one: {some(copies)}.",)
    return replace(labels, patients=joined), notes if len(copies) else ()
