"""Stratified folds that keep each patient's scans together."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tbdask.arrays import Indices, Reals

_ROUNDING = 1e-12


def assign_folds(classes: NDArray[Any], patients: NDArray[Any], folds: int, seed: int) -> Indices:
    """Each scan's fold, from 0. There are fewer than `folds` when a class has fewer patients, but at least two."""
    return assign_shared_folds(np.unique(classes, return_inverse=True)[1][:, None], patients, folds, seed)


def assign_shared_folds(classes: Indices, patients: NDArray[Any], folds: int, seed: int) -> Indices:
    """The same for several labels at once: `classes` is [scan, label], and −1 where a label is missing.

    The order of the scans does not matter. The best-stocked label decides how many folds.
    """
    patient_of_scan = np.unique(patients, return_inverse=True)[1]
    by_label = [_scans_per_class(column, patient_of_scan) for column in classes.T]
    most = max(np.count_nonzero(counts, axis=0).min() for counts in by_label)
    shares = np.hstack([counts / counts.sum(axis=0) for counts in by_label])
    return _evened(shares, _dealt(shares, max(2, min(folds, most)), seed))[patient_of_scan]


def _dealt(shares: Reals, folds: int, seed: int) -> Indices:
    """Each patient's fold. `shares` is [patient, class].

    Patients go one by one to the fold that has least of their classes, as in scikit-learn's slower
    `StratifiedGroupKFold`.
    """
    fold_of_patient, filled = np.empty(len(shares), np.intp), np.zeros((folds, shares.shape[1]))
    shuffled = np.random.default_rng(seed).permutation(len(shares))
    # The patients who weigh most go first, while there is still room to even them out.
    for patient in shuffled[np.argsort(-shares.max(axis=1)[shuffled], kind="stable")]:
        fold = np.lexsort((filled.sum(axis=1), (filled * shares[patient]).sum(axis=1)))[0]
        filled[fold] += shares[patient]
        fold_of_patient[patient] = fold
    return fold_of_patient


def _evened(shares: Reals, fold_of_patient: Indices) -> Indices:
    """After every exchange of two patients that evens out the classes.

    A fold that is rich in a class is scored by a model that saw less of it, which pulls a pooled AUC down.
    """
    filled = np.array([shares[fold_of_patient == fold].sum(axis=0) for fold in range(fold_of_patient.max() + 1)])
    settled: set[tuple[bytes, int]] = set()  # Patients with the same shares and fold gain from the same exchanges.
    improved = True
    while improved:
        improved = False
        for patient, own in enumerate(shares):
            if (kind := (own.tobytes(), fold := fold_of_patient[patient])) in settled:
                continue
            settled.add(kind)
            moved = shares - own
            growth = np.vecdot(moved, moved + filled[fold] - filled[fold_of_patient])  # of the sum of filled², halved
            if growth[other := growth.argmin()] < -_ROUNDING:
                filled[fold] += moved[other]
                filled[fold_of_patient[other]] -= moved[other]
                fold_of_patient[patient], fold_of_patient[other], improved = fold_of_patient[other], fold, True
                settled.clear()
    return fold_of_patient


def _scans_per_class(classes: Indices, patient_of_scan: Indices) -> Reals:
    """[patient, class], for the classes that occur."""
    present = np.unique(classes[classes >= 0])
    counts = np.zeros((patient_of_scan.max() + 1, len(present)))
    np.add.at(counts, patient_of_scan, classes[:, None] == present)
    return counts
