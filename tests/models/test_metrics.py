import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import accuracy_score, roc_auc_score

from tbdask.models.evaluation import HeldOut, evaluate_models
from tbdask.models.learner import column_names


def evaluate(classes, probabilities, patients, seed):
    names = tuple("abcd"[: probabilities.shape[1]])
    columns = column_names("y", names)
    held_out = HeldOut(
        pd.DataFrame(probabilities[:, -len(columns) :], columns=columns).rename(index=str),
        pd.DataFrame({"y": probabilities.argmax(axis=1)}).rename(index=str),
    )
    truth = pd.DataFrame({"y": classes, "patient": patients}).rename(index=str)
    return evaluate_models({"model": held_out}, {"y": names}, truth, truth.patient, None, seed).metrics[0]


def predictions(count, kinds):
    """Informative probabilities with many ties."""
    rng = np.random.default_rng(0)
    classes = rng.integers(0, kinds, count)
    votes = rng.integers(1, 6, (count, kinds)) + np.eye(kinds)[classes]
    return classes, votes / votes.sum(axis=1, keepdims=True)


@pytest.mark.parametrize("kinds", [2, 4])
def test_scores_match_scikit_learn(kinds):
    classes, probabilities = predictions(120, kinds)
    scores = evaluate(classes, probabilities, np.arange(120) // 2, seed=0)
    expected = roc_auc_score(classes, probabilities[:, 1] if kinds == 2 else probabilities, multi_class="ovr")
    assert scores.auc == pytest.approx(expected)
    assert scores.accuracy == accuracy_score(classes, probabilities.argmax(axis=1))
    assert (scores.scans, scores.patients) == (120, 60)


def test_the_interval_matches_the_formula_of_delong():
    classes, probabilities = predictions(300, 2)
    wins = (1 + np.sign(probabilities[classes == 1, 1][:, None] - probabilities[classes == 0, 1])) / 2
    error = np.sqrt(sum(wins.mean(axis).var(ddof=1) / wins.shape[1 - axis] for axis in (0, 1)))
    scores = evaluate(classes, probabilities, np.arange(300), seed=0)
    assert [scores.auc_low, scores.auc_high] == pytest.approx(wins.mean() + np.array([-1.96, 1.96]) * error, abs=0.006)


def test_repeated_scans_of_a_patient_do_not_narrow_the_interval():
    classes, probabilities = predictions(40, 2)
    once = evaluate(classes, probabilities, np.arange(40), seed=0)
    copies = np.tile(np.arange(40), 5)
    repeated = evaluate(classes[copies], probabilities[copies], copies, seed=0)
    assert (repeated.auc_low, repeated.auc_high) == pytest.approx((once.auc_low, once.auc_high))


def test_resamples_without_a_positive_are_left_out():
    scores = evaluate(np.array([1, 0, 0, 0]), np.array([[0.1, 0.9]] + [[0.8, 0.2]] * 3), np.arange(4), seed=0)
    assert (scores.auc_low, scores.auc_high, scores.majority_accuracy) == (1, 1, 0.75)
