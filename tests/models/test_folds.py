import numpy as np
import pytest
from sklearn.model_selection import StratifiedGroupKFold

from tbdask.models.folds import assign_folds


def cohort(seed):
    rng = np.random.default_rng(seed)
    patients = rng.integers(0, 80, 200)
    classes = rng.choice(3, 80, p=[0.5, 0.3, 0.2])[patients]
    classes[:10] = 0  # some patients change class between scans
    return classes, np.char.add("p", patients.astype(str))


def imbalance(classes, folds):
    return sum(np.bincount(folds[classes == k], minlength=5).std() / np.sum(classes == k) for k in range(3))


@pytest.mark.parametrize("seed", range(3))
def test_patients_stay_whole_and_classes_are_as_even_as_in_scikit_learn(seed):
    classes, patients = cohort(seed)
    folds = assign_folds(classes, patients, 5, seed)
    oracle = np.empty_like(folds)
    for fold, (_, test) in enumerate(StratifiedGroupKFold(5).split(classes, classes, patients)):
        oracle[test] = fold

    assert len(set(zip(patients, folds, strict=True))) == len(set(patients))
    assert imbalance(classes, folds) <= imbalance(classes, oracle) + 0.01


def test_a_small_class_limits_the_folds_and_is_in_each():
    classes = np.array([1] * 6 + [0] * 30)
    patients = np.array([0, 0, 0, 1, 1, 2, *range(3, 33)])
    folds = assign_folds(classes, patients, 10, seed=0)
    assert set(folds) == set(folds[:6]) == {0, 1, 2}


def test_folds_follow_the_seed_and_not_the_order():
    classes, patients = cohort(0)
    folds = assign_folds(classes, patients, 5, seed=1)
    assert np.array_equal(assign_folds(classes[::-1], patients[::-1], 5, seed=1), folds[::-1])
    assert not np.array_equal(assign_folds(classes, patients, 5, seed=2), folds)
