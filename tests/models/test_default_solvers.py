import itertools

import numpy as np
import pytest
from scipy.special import expit, logsumexp
from scipy.stats import cauchy
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import LeaveOneGroupOut
from sklearn.preprocessing import scale

from tbdask.models.default import averaging
from tbdask.models.default.averaging import Prior, average_regressions, doubted, fit_regressions
from tbdask.models.default.ridge import fit_ridge, ridge_path
from tbdask.models.default.tasks import Task


@pytest.mark.parametrize(("width", "groups"), [(5, 12), (60, 12), (5, 3)], ids=["tall", "wide", "sites"])
def test_ridge_equals_scikit_learn_refitted_without_each_patient(width, groups):
    rng = np.random.default_rng(0)
    features, targets, patients = (
        rng.normal(2, 1, (36, width)),
        rng.normal(1, 1, (36, 2)),
        rng.integers(groups, size=36),
    )
    penalties = np.array([0.1, 30.0])
    for penalty, weights, scores in zip(penalties, *ridge_path(features, targets, patients, penalties), strict=True):
        assert weights == pytest.approx(Ridge(penalty).fit(features, targets).coef_.T)
        for train, test in LeaveOneGroupOut().split(features, groups=patients):
            expected = Ridge(penalty).fit(features[train], targets[train]).predict(features[test])
            assert scores[test] == pytest.approx(expected - targets[train].mean(axis=0))


def test_held_out_scores_know_nothing_of_a_patient_with_several_scans():
    rng = np.random.default_rng(0)
    patients = np.arange(60).repeat(3)
    features = rng.normal(size=(60, 200))[patients] + 0.1 * rng.normal(size=(180, 200))
    targets = rng.normal(size=(60, 20))[patients]
    targets -= targets.mean(axis=0)

    def correlation(groups):
        scores = fit_ridge(features, targets, np.ones_like(targets), groups).held_out
        return np.corrcoef(scores.ravel(), targets.ravel())[0, 1]

    assert abs(correlation(patients)) < 0.12
    assert correlation(np.arange(180)) > 0.9


def logistic_data(rows, weights, seed=0):
    rng = np.random.default_rng(seed)
    inputs = rng.normal(size=(len(weights), rows))
    return inputs, rng.random(rows) < expit(np.dot(weights, inputs) - 0.5)


def test_a_regression_with_a_wide_prior_equals_scikit_learn(monkeypatch):
    monkeypatch.setattr(averaging, "WEIGHT_SCALE", 1e6)
    monkeypatch.setattr(averaging, "_TOLERANCE", 1e-12)
    inputs, positive = logistic_data(200, [2, -1, 0])
    row_weights, chosen = np.random.default_rng(1).random(200), np.array([[0, 1], [2, 0]])
    fits = fit_regressions(inputs, chosen, np.zeros((2, 3)), positive, row_weights)
    for own, weights in zip(chosen, fits.weights, strict=True):
        expected = LogisticRegression(alpha=0, tol=1e-10).fit(inputs[own].T, positive, row_weights)
        assert weights == pytest.approx(np.r_[expected.intercept_, expected.coef_[0]], abs=1e-5)


def test_the_average_is_near_the_posterior_mean_on_a_grid():
    inputs, positive = logistic_data(160, [0.6, 0.5])
    odds, axis = np.array([0.2, 0.2]), np.linspace(-2, 2, 33)
    points, log_masses = [], []
    for used in itertools.product([False, True], repeat=2):
        grid = np.array(list(itertools.product(axis, *(axis if own else [0] for own in used))))
        logits = grid[:, :1] + grid[:, 1:] @ inputs
        prior = (np.log(odds * np.diff(axis)[0]) + cauchy.logpdf(grid[:, 1:])) @ used
        points.append(grid)
        log_masses.append(
            prior + (doubted(1 * positive, np.ones(160))[:, 1] * logits - np.logaddexp(0, logits)).sum(axis=1)
        )
    log_masses = np.concatenate(log_masses)
    expected = np.exp(log_masses - logsumexp(log_masses)) @ np.vstack(points)
    weights, intercept = average_regressions(inputs, positive, np.ones(160), Prior(odds, np.zeros(2, bool)), 4)
    assert [intercept, *weights] == pytest.approx(expected, abs=0.03)


def test_classes_that_part_cleanly_are_no_surer_than_their_counts():
    positive = np.arange(120) < 18
    inputs = scale(1.0 * positive)[None]
    weights, intercept = average_regressions(inputs, positive, np.ones(120), Prior(np.ones(1), np.zeros(1, bool)), 4)
    assert expit(weights @ inputs + intercept)[[0, -1]] == pytest.approx([19 / 20, 1 / 113], abs=0.02)


def test_a_rising_input_is_never_turned_upside_down():
    inputs, positive = logistic_data(200, [-2, -2])
    weights, _ = average_regressions(inputs, positive, np.ones(200), Prior(np.ones(2), np.array([True, False])), 4)
    assert weights[0] == 0
    assert weights[1] < -0.5


def test_scans_count_as_one_only_if_a_patient_s_labels_agree():
    patients = np.arange(10).repeat(4)
    assert Task("", patients[:, None] % 2).row_weights(patients) == pytest.approx(np.full(40, 0.25))
    assert Task("", np.arange(40)[:, None] % 2).row_weights(patients) == pytest.approx(np.ones(40))
