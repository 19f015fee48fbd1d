"""Settling a label table against the finished scans: which lung is which, and which scans are one patient's."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from tbdask.errors import TrainingRefusedError, some
from tbdask.inputs.labels.sides import sided_labels, swap_sides
from tbdask.inputs.labels.table import Labels
from tbdask.inputs.spelling import name_key
from tbdask.models.patients import join_copies
from tbdask.pipeline.learning import Learning
from tbdask.pipeline.side_check import judge_sides
from tbdask.store.folder import OutputFolder
from tbdask.store.records import key_of


def with_sides_settled(labels: Labels, learning: Learning) -> tuple[Labels, list[str]]:
    """With notes; or TrainingRefusedError, which leaves no predictions."""
    folder, job, notes = learning.folder, learning.job, []
    if job.swaps_sides:
        targets, note = swap_sides(labels.targets)
        labels, notes = replace(labels, targets=targets), [note]
    if not (sided := sided_labels(labels.targets)):
        return labels, notes
    found = {summary.scan: summary.measurements for summary in learning.summaries if summary.measurements}
    if not found:
        unchecked = (
            "Left and right in the labels were not checked against the scans: "
            f"that takes --features {','.join(dict.fromkeys((*job.features, 'findings')))}."
        )
        return labels, notes if job.label_sides else [unchecked]
    verdict = judge_sides(sided, found, joined_patients(labels, learning)[0])
    if verdict.opposite and not job.label_sides:
        folder.forget_predictions()
        raise TrainingRefusedError(
            f"{'Validation' if job.model else 'Training'} stopped: the labels in {job.labels} fit the opposite lungs. "
            f"{verdict.evidence} {verdict.advice} "
            f"The features and reports are kept, and there are no predictions.{earlier_model(folder)}"
        )
    warning = f"With --label-sides {job.label_sides}, the labels fit the opposite lungs. " if verdict.opposite else ""
    return labels, [*notes, warning + verdict.evidence]


def joined_patients(labels: Labels, learning: Learning) -> tuple[pd.Series, tuple[str, ...]]:
    """Scans count as one patient's if they share a patient, a group of the label table, or an image. With notes."""
    named = learning.origins.patient
    patients = join_copies(named, labels.patients.reindex(named.index).fillna(named))
    joined = join_copies(patients, learning.origins.image_hash)
    copies = joined.index[joined != patients]
    notes = (f"These scans' patients share an image with another, and count as that one: {some(copies)}.",)
    return joined, notes if len(copies) else ()


def patient_hashes(scan: str, labels: Labels, learning: Learning) -> set[str]:
    """By which another cohort can tell this scan's patient. A scan without one is its own."""
    return {
        key_of("patient", name_key(name)) for name in (learning.origins.patient[scan], labels.patients.get(scan, scan))
    }


def without_clinical_values(learning: Learning) -> tuple[str, ...]:
    """A note, if the default model takes such columns and some scans have none."""
    values = learning.clinical.reindex(list(learning.keys))
    bare = values.index[values.isna().all(axis=1)]
    if learning.job.models[0] != "default" or values.empty or bare.empty:
        return ()
    return (
        f"The model also takes {some(values.columns)}, which count as missing for {some(bare)}. "
        "Any values that are known belong in the table of --labels, which needs no labels for those scans.",
    )


def cohort_key(labels: Labels, learning: Learning, scans: Sequence[str] | None = None) -> str:
    """Stands for the features, labels and patients of these scans, or else of all."""
    scans = sorted({*learning.keys, *labels.targets.index}) if scans is None else scans
    tables = labels.targets, labels.patients, labels.clinical, pd.Series(labels.sites), learning.origins.patient
    return key_of(
        [learning.keys.get(scan) for scan in scans],
        [table.reindex(scans).to_csv() for table in tables],
        {label: list(column.cat.categories) for label, column in labels.targets.items()},
        learning.job.swaps_sides,
    )


def earlier_model(folder: OutputFolder) -> str:
    return f" {folder.model} is from an earlier run." if folder.has_model() else ""
