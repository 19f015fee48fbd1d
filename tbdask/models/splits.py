"""A cohort's labels, and the folds that all labels and models share."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tbdask.arrays import Indices
from tbdask.models.folds import assign_shared_folds

Classes = Mapping[str, tuple[str, ...]]  # names, by label. Of two classes, the second is the positive one.

FINAL = -1  # the round that holds out no labelled scan

_FEW_PATIENTS = 10


class Lesson(NamedTuple):
    """All that one fit may know of the labels. `classes` is [scan, label], and −1 where a label is missing."""

    names: Classes
    scans: list[str]
    classes: Indices
    patients: NDArray[np.str_]


@dataclass(frozen=True)
class Splits:
    """The members are indexed by scan. `folds` is `FINAL` for the scans of patients who have no labelled scan."""

    names: Classes
    classes: pd.DataFrame
    patients: pd.Series
    folds: pd.Series

    @classmethod
    def of(
        cls, targets: pd.DataFrame, patients: pd.Series, folds: int, seed: int, sites: pd.Series | None = None
    ) -> Self:
        """`targets` has a categorical column per label. With `sites`, each of them is a fold."""
        names = {label: tuple(map(str, column.cat.categories)) for label, column in targets.items()}
        classes = class_numbers(targets)
        unsplit = cls(names, classes, patients, pd.Series(FINAL, targets.index))
        ample = [label for label in names if len(counts := unsplit._patients_per_class(label)) > 1 and min(counts) > 2]
        if not ample:
            return unsplit
        lesson = unsplit.lesson(ample)
        if sites is None:
            assigned = assign_shared_folds(lesson.classes, lesson.patients, folds, seed)
        else:  # Copies of an image can tie a patient to two sites.
            assigned = sites[lesson.scans].groupby(lesson.patients).transform("min").factorize(sort=True)[0]
        fold_of = dict(zip(lesson.patients, assigned, strict=True))
        return replace(unsplit, folds=patients.map(fold_of).fillna(FINAL).astype(np.intp))

    @property
    def rounds(self) -> range:
        """The folds to hold out."""
        return range(FINAL, self.folds.max() + 1)

    @property
    def in_folds(self) -> list[str]:
        """The scans of the patients who are trained on."""
        return list(self.folds.index[self.folds != FINAL])

    @cached_property
    def feasible_labels(self) -> list[str]:
        """Tuning splits each training set again, which takes two patients of every class."""
        return [
            label
            for label, names in self.names.items()
            if len(names) > 1
            and min(self._patients_per_class(label)) > 2
            and all(min(self._patients_per_class(label, fold)) > 1 for fold in self.rounds)
        ]

    def lesson(self, labels: Sequence[str], without: int = FINAL) -> Lesson:
        """The scans that have any of these labels, but for one fold."""
        classes = self.classes[list(labels)]
        taught = classes[(classes >= 0).any(axis=1) & ((self.folds != without) | (without == FINAL))]
        names = {label: self.names[label] for label in labels}
        return Lesson(names, list(taught.index), taught.to_numpy(), self.patients[taught.index].to_numpy(np.str_))

    def held_out(self, fold: int) -> list[str]:
        return list(self.folds.index[self.folds == fold])

    def caveats(self) -> Iterator[str]:
        for label, names in self.names.items():
            patients = self._patients_per_class(label)
            counts = "; ".join(
                f"'{name}': {np.sum(self.classes[label] == k)} scans of {patients[k]} patients"
                for k, name in enumerate(names)
            )
            if len(names) < 2:
                yield f"{label} was skipped: it needs two classes, and has {f'one ({counts})' if counts else 'none'}."
            elif label not in self.feasible_labels:
                yield (
                    f"{label} was skipped: too few cases to validate ({counts}). "
                    "Each class needs at least 3 patients, and 2 of them outside every fold (with --site, every site)."
                )
            elif min(patients) < _FEW_PATIENTS:
                yield f"{label} has few cases ({counts}), so its scores and their intervals are rough."

    def _patients_per_class(self, label: str, without: int = FINAL) -> list[int]:
        lesson = self.lesson([label], without)
        return [len(set(lesson.patients[lesson.classes[:, 0] == k])) for k in range(len(self.names[label]))]


def class_numbers(targets: pd.DataFrame) -> pd.DataFrame:
    """From categorical columns. −1 is a missing label."""
    return pd.DataFrame({label: column.cat.codes for label, column in targets.items()}, dtype=np.intp)
