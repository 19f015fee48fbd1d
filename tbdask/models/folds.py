"""Stratified folds that keep each patient's scans together."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def assign_folds(classes: NDArray[Any], patients: NDArray[Any], folds: int, seed: int) -> NDArray[np.intp]:
    """Each scan's fold, from 0. There are fewer than `folds` when a class has fewer patients, but at least two.

    Patients go one by one to the fold that has least of their classes, as in scikit-learn's slower
    `StratifiedGroupKFold`. The order of the scans does not matter.
    """
    patient_of_scan, class_of_scan = (np.unique(values, return_inverse=True)[1] for values in (patients, classes))
    counts = np.zeros((patient_of_scan.max() + 1, class_of_scan.max() + 1))
    np.add.at(counts, (patient_of_scan, class_of_scan), 1)
    shares = counts / counts.sum(axis=0)
    filled = np.zeros((max(2, min(folds, np.count_nonzero(counts, axis=0).min())), counts.shape[1]))
    fold_of_patient = np.empty(len(counts), np.intp)
    shuffled = np.random.default_rng(seed).permutation(len(counts))
    # The patients who weigh most go first, while there is still room to even them out.
    for patient in shuffled[np.argsort(-shares.max(axis=1)[shuffled], kind="stable")]:
        fold = np.lexsort((filled.sum(axis=1), (filled * shares[patient]).sum(axis=1)))[0]
        filled[fold] += shares[patient]
        fold_of_patient[patient] = fold
    return fold_of_patient[patient_of_scan]
