import numpy as np
import pytest
from scipy.special import expit, logit
from sklearn.feature_selection import f_classif
from sklearn.metrics import roc_auc_score
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import check_estimator

from tbdask.models.folds import assign_folds
from tbdask.models.svm import GRID, Selection, TunedSVM


def problem(count, offset=0.0, seed=0):
    """Features on unequal scales, a label that two of them explain in part, and its true probability."""
    rng = np.random.default_rng(seed)
    features = rng.normal(size=(count, 20))
    truth = expit(2 * features[:, 0] - 2 * features[:, 1] + offset)
    return features * np.logspace(-3, 3, 20) + 5, (rng.random(count) < truth).astype(int), truth


def plain_svm(features, labels, new, **parameters):
    """The paper's recipe on NumPy and libsvm: decision values of `new`."""
    correlations = np.abs(np.corrcoef(features.T, labels)[-1, :-1])
    kept = correlations > correlations.mean()
    train, test = (((rows - features.mean(axis=0)) / features.std(axis=0))[:, kept] for rows in (features, new))
    return SVC(tol=1e-7, **parameters).fit(train, labels).decision_function(test)


def test_scikit_learn_conventions():
    excused = {"check_classifiers_train": "Its data need both of two features, and only one can be above the mean."}
    check_estimator(TunedSVM(folds=2), expected_failed_checks=excused, on_skip=None)


def test_the_grid_matches_libsvm_with_selection_inside_the_folds():
    features, labels, _ = problem(60)
    patients = np.arange(60) // 2
    folds = assign_folds(labels, patients, 4, seed=0)
    expected = np.zeros((11, 11))
    for row, column, fold in np.ndindex(11, 11, 4):
        train, test = folds != fold, folds == fold
        decisions = plain_svm(features[train], labels[train], features[test], gamma=GRID[row], C=GRID[column])
        expected[row, column] += np.sum((decisions > 0) == labels[test])

    found = TunedSVM(folds=4).fit(features, labels, patients).grid_accuracy_ * 60
    assert np.mean(found.round() == expected) > 0.95
    assert found.max() == pytest.approx(expected.max())


def test_log_odds_rise_in_a_line_with_the_decision_values_of_libsvm():
    features, labels, _ = problem(200)
    svm = TunedSVM().fit(features[:100], labels[:100])
    decisions = plain_svm(features[:100], labels[:100], features[100:], **svm.best_params_)
    assert np.corrcoef(logit(svm.predict_proba(features[100:])[:, 1]), decisions)[0, 1] > 0.9999


@pytest.mark.parametrize("offset", [0, -3])
def test_probabilities_are_near_the_truth(offset):
    features, labels, truth = problem(1300, offset)
    found = TunedSVM().fit(features[:300], labels[:300]).predict_proba(features[300:])[:, 1]
    assert np.abs(found - truth[300:]).mean() < 0.09
    assert found.mean() == pytest.approx(truth.mean(), abs=0.04)


def test_auc_settles_a_grid_tied_at_the_majority():
    rng = np.random.default_rng(1)
    labels = (np.arange(1150) % 15 == 0).astype(int)
    features = rng.normal(size=(1150, 1)) + 1.2 * labels[:, None]
    features[:150][labels[:150] == 1] = np.linspace(0.3, 1.2, 10)[:, None]  # never the majority anywhere
    svm = TunedSVM().fit(features[:150], labels[:150])
    assert np.sum(svm.grid_accuracy_ == svm.grid_accuracy_.max()) > 50
    assert roc_auc_score(labels[:150], svm.predict_proba(features[:150])[:, 1]) > 0.8


def test_many_classes_are_selected_for_and_told_apart():
    rng = np.random.default_rng(0)
    classes = np.arange(240) % 3
    features = rng.normal(size=(240, 12))
    features[:, 0] += 5 * (classes == 1)  # Pearson's r with the class number is zero
    features[:, 1] += 5 * (classes == 2)
    names = np.array(["a", "b", "c"])[classes]

    ratios = np.sqrt(1 - 1 / (1 + f_classif(features, classes)[0] * 2 / 237))
    assert list(Selection.learn(features, classes).columns) == list(np.flatnonzero(ratios > ratios.mean())) == [0, 1]
    assert TunedSVM().fit(features[:90], names[:90]).score(features[90:], names[90:]) > 0.95


def test_constant_columns_are_ignored():
    features, labels, _ = problem(60)
    features[:, 5], features[:, 6] = 0, 0.1
    svm = TunedSVM().fit(features, labels)
    changed = features.copy()
    changed[:, 5:7] = 1e6
    assert np.array_equal(svm.predict_proba(changed), svm.predict_proba(features))


def test_nothing_but_constants_gives_the_prevalence():
    svm = TunedSVM().fit(np.full((40, 3), 0.1), np.arange(40) < 10)
    assert svm.predict_proba([[0, 1, 2]])[0, 1] == pytest.approx(0.25, abs=0.02)


@pytest.mark.parametrize("grouped", [False, True])
def test_row_order_changes_nothing(grouped):
    features, labels, _ = problem(70)
    patients = np.arange(70) // 2
    first, second = (
        TunedSVM().fit(features[rows], labels[rows], patients[rows] if grouped else None).predict_proba(features)
        for rows in (np.arange(70), np.random.default_rng(0).permutation(70))
    )
    assert np.array_equal(first, second)
