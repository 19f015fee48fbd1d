import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from scipy.stats import norm
from sklearn import metrics as reference
from sklearn.calibration import calibration_curve

from tbdask.models.evaluation import HeldOut, evaluate_models
from tbdask.models.scores import Challenge, Evaluation

NAMES = {"TB": ("no", "yes"), "Rare": ("no", "yes"), "Type": ("a", "b", "c")}


def cohort(count=200, seed=0):
    """Two scans to a patient, some labels missing, and two models whose scores have ties."""
    rng = np.random.default_rng(seed)
    scans = pd.Index([f"s{n:04}" for n in range(count)])
    classes = pd.DataFrame(
        {"TB": rng.integers(0, 2, count), "Rare": rng.binomial(1, 0.15, count), "Type": rng.integers(0, 3, count)},
        scans,
    )
    models = {}
    for model, skill in (("good", 1.5), ("poor", 0.4)):
        binary = expit((skill * (classes[["TB", "Rare"]] - 0.5) + rng.normal(size=(count, 2))).round(1))
        types = softmax(skill * np.eye(3)[classes.Type] + rng.normal(size=(count, 3)), axis=1)
        probabilities = binary.join(pd.DataFrame(types, scans, ["Type=a", "Type=b", "Type=c"]))
        models[model] = HeldOut(probabilities, (binary > 0.4).astype(int).assign(Type=types.argmax(axis=1)))
    classes.iloc[:10, 0] = -1
    patients = pd.Series(np.arange(count) // 2, scans)
    return {
        "models": models,
        "names": NAMES,
        "classes": classes,
        "patients": patients.astype(str),
        "folds": patients % 4,
    }


def one_label(positive, patients=None, **scores):
    scans = pd.Index([f"s{n:05}" for n in range(len(positive))])
    tables = {model: pd.DataFrame({"TB": values}, scans) for model, values in scores.items()}
    models = {model: HeldOut(table, (table > 0.5).astype(int)) for model, table in tables.items()}
    classes = pd.DataFrame({"TB": positive}, scans, dtype=int)
    return evaluate_models(models, NAMES, classes, pd.Series(scans if patients is None else patients, scans), None, 0)


@pytest.fixture(scope="module")
def given():
    return cohort()


@pytest.fixture(scope="module")
def found(given):
    return evaluate_models(**given, seed=0)


def test_two_classes_match_scikit_learn(given, found):
    truth, folds = given["classes"].TB[10:], given["folds"][10:]
    scores, calls = (table.TB[10:] for table in given["models"]["good"])
    expected = {
        "auc": reference.roc_auc_score(truth, scores),
        "accuracy": reference.accuracy_score(truth, calls),
        "sensitivity": reference.recall_score(truth, calls),
        "specificity": reference.recall_score(truth, calls, pos_label=0),
        "brier": reference.brier_score_loss(truth, scores),
        "kappa": reference.cohen_kappa_score(truth, calls),
        "majority_accuracy": truth.value_counts(normalize=True).max(),
        "auc_within_folds": np.mean([reference.roc_auc_score(truth[folds == k], scores[folds == k]) for k in range(4)]),
        "scans": 190,
        "patients": 95,
        "positives": truth.sum(),
        "folds": 4,
    }
    assert found.metrics[0].model_dump(include=set(expected)) == pytest.approx(expected)


def test_three_classes_match_scikit_learn(given, found):
    truth, (probabilities, calls) = given["classes"].Type, given["models"]["good"]
    scores, row = probabilities.filter(like="Type="), found.metrics[2]
    assert row.auc == pytest.approx(reference.roc_auc_score(truth, scores, multi_class="ovr"))
    assert row.kappa == pytest.approx(reference.cohen_kappa_score(truth, calls.Type))
    assert row.brier == pytest.approx(reference.brier_score_loss(truth, scores))
    assert (row.sensitivity, row.calibration_slope, row.positives) == (None, None, None)
    aucs = [curves.auc for curves in found.curves if (curves.model, curves.label) == ("good", "Type")]
    assert aucs == pytest.approx(reference.roc_auc_score(truth, scores, multi_class="ovr", average=None))


def test_summaries_and_differences_follow_from_the_labels(found):
    good, poor = np.reshape([row.auc for row in found.metrics], (2, 3))
    assert (found.models[1].mean_auc, found.models[1].min_auc) == pytest.approx((poor.mean(), poor.min()))
    assert [row.label for row in found.differences] == ["TB", "Rare", "Type", None]
    assert [row.auc_difference for row in found.differences] == pytest.approx([*good - poor, np.mean(good - poor)])


def test_a_challenge_pools_its_labels(given):
    evaluation = evaluate_models(**given, seed=0, challenge=Challenge("Task", (("TB", "Rare"), ("Rare",))))
    truth, scores = given["classes"][["TB", "Rare"]], given["models"]["good"].probabilities[["TB", "Rare"]]
    known = truth.to_numpy() >= 0
    aucs = reference.roc_auc_score(truth.to_numpy()[known], scores.to_numpy()[known]), evaluation.metrics[1].auc
    row = dict(zip(evaluation.tables()["models"][0], evaluation.tables()["models"][1][0], strict=True))
    assert (row["imageclef_mean_auc"], row["imageclef_min_auc"]) == pytest.approx((np.mean(aucs), min(aucs)))
    assert not evaluate_models(**given, seed=0, challenge=Challenge("Task", (("TB", "Unscored"),))).challenge


def test_calibration_recovers_a_known_distortion():
    rng = np.random.default_rng(0)
    log_odds = rng.normal(-0.5, 1.5, 4000)
    positive = rng.random(4000) < expit(log_odds)
    found = one_label(positive, np.arange(4000) % 50, bold=expit(2 * log_odds), high=expit(log_odds + 1))
    bold, high = found.metrics
    assert (bold.calibration_slope, high.calibration_slope) == pytest.approx((0.5, 1), rel=0.07)
    assert high.calibration_intercept == pytest.approx(-1, abs=0.1)
    observed, predicted = calibration_curve(positive, expit(2 * log_odds), n_bins=10, strategy="quantile")
    expected = np.column_stack([predicted, observed, np.full(10, 400)])
    assert np.array(found.curves[0].calibration) == pytest.approx(expected, abs=0.001)
    false, true = np.transpose(found.curves[0].roc)
    assert len(false) <= 65
    assert np.trapezoid(true, false) == pytest.approx(bold.auc, abs=0.003)


def test_intervals_cover_the_truth_when_a_patient_has_several_scans():
    """Binormal scores, mostly shared by a patient's three scans and by the two models."""
    rng, patients = np.random.default_rng(0), np.repeat(np.arange(60), 3)
    auc, other_auc, sensitivity = norm.cdf([1 / np.sqrt(2), 0.5 / np.sqrt(2), 1])
    covered = []
    for _ in range(60):
        positive = (rng.random(60) < 0.5)[patients]
        noise = 0.96 * rng.normal(size=60)[patients] + 0.28 * rng.normal(size=(2, 180))
        found = one_label(positive, patients, a=expit(positive + noise[0]), b=expit(positive / 2 + noise[1]))
        row, gain = found.metrics[0], found.differences[0]
        covered.append(
            [
                row.auc_low < auc < row.auc_high,
                row.sensitivity_low < sensitivity < row.sensitivity_high,
                gain.auc_difference_low < auc - other_auc < gain.auc_difference_high,
            ]
        )
    assert np.mean(covered, axis=0).min() > 0.85


def test_a_paired_interval_matches_the_formula_of_delong():
    rng = np.random.default_rng(1)
    positive, shared = rng.random(400) < 0.4, rng.normal(size=400)
    a, b = (expit(skill * positive + shared + rng.normal(0, 0.5, 400)) for skill in (1.2, 0.8))
    wins = np.subtract(*(1.0 * (scores[positive][:, None] > scores[~positive]) for scores in (a, b)))
    error = np.sqrt(sum(wins.mean(axis).var(ddof=1) / wins.shape[1 - axis] for axis in (0, 1)))
    gain = one_label(positive, a=a, b=b).differences[0]
    expected = wins.mean() + np.array([-1.96, 1.96]) * error
    assert [gain.auc_difference_low, gain.auc_difference_high] == pytest.approx(expected, abs=0.003)


def test_the_worst_mistakes_are_of_both_kinds():
    scores = np.r_[np.linspace(0.01, 0.05, 5), 0.9, 0.6, 0.7, 0.2]
    mistakes = one_label(np.arange(9) < 6, only=scores).mistakes
    assert [(each.scan[-1], each.actual, each.called) for each in mistakes] == [
        *((scan, "yes", "no") for scan in "0123"),
        *((scan, "no", "yes") for scan in "76"),
    ]
    assert mistakes[-1].probability == pytest.approx(0.4)


def test_what_is_undefined_is_none(given):
    classes = given["classes"].assign(Rare=0, Type=given["classes"].Type.clip(upper=1))
    found = evaluate_models(**given | {"classes": classes, "folds": None}, seed=0)
    usual, rare, types = found.metrics[:3]
    assert {rare.auc, rare.auc_low, rare.sensitivity, rare.kappa, rare.calibration_intercept, rare.folds} == {None}
    assert 0 < rare.specificity < 1
    assert (found.models[0].labels, found.models[0].mean_auc) == (2, pytest.approx((usual.auc + types.auc) / 2))
    assert Evaluation.model_validate_json(found.model_dump_json()) == found
    for scores in ([0.1, 0.2, 0.8, 1], [0.5] * 4):
        assert one_label([0, 0, 1, 1], only=scores).metrics[0].calibration_slope is None


def test_no_labelled_scan_gives_no_scores(given):
    found = evaluate_models(**given | {"classes": given["classes"] * 0 - 1}, seed=0)
    assert (found.metrics, found.models[0].mean_auc) == ((), None)


def test_only_scans_that_every_model_predicts_are_scored(given):
    fewer = HeldOut(*(table[:150] for table in given["models"]["poor"]))
    found = evaluate_models(**given | {"models": given["models"] | {"poor": fewer}}, seed=0)
    assert [row.scans for row in found.metrics] == [140, 150, 150] * 2


def test_the_order_of_rows_changes_nothing(given, found):
    shuffled = {name: given[name].sample(frac=1, random_state=len(name)) for name in ("classes", "patients", "folds")}
    assert evaluate_models(**given | shuffled, seed=0) == found
    assert evaluate_models(**given, seed=1).metrics[0].auc_low != found.metrics[0].auc_low


def test_the_results_can_be_read_without_heavy_libraries():
    code = "import sys, tbdask.models.scores; sys.exit(bool({'pandas', 'scipy', 'sklearn'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
