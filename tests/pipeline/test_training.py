from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from distributed import Client
from sklearn.metrics import roc_auc_score

from tbdask.job import Job
from tbdask.models.learner import CALL, PROBABILITY
from tbdask.models.splits import Splits
from tbdask.pipeline.learners import learner_of
from tbdask.pipeline.predictions import evaluated
from tbdask.pipeline.training import Trainer
from tbdask.texture.slices import FAMILIES

SVM = learner_of("svm", Job(), {}, None)


def table(values):
    return pd.DataFrame(values).add_prefix("f").assign(scan=[f"s{n:03}" for n in range(len(values))])


def labels_of(features, patients=None, sites=None, **targets):
    """Splits, with labels for the first scans of `features`."""
    scans = pd.Index(features["scan"].unique())
    frame = pd.DataFrame({name: pd.Categorical(column, ordered=True) for name, column in targets.items()})
    frame.index = scans[: len(frame)]
    named = pd.Series(frame.index if patients is None else patients, frame.index).astype(str)
    return Splits.of(frame.reindex(scans), named.reindex(scans).fillna(scans.to_series()), 5, 0, sites)


def trainer_of(client, features, partitions=3):
    def parts(tables, scans):
        groups = np.array_split(scans, min(partitions, len(scans)))
        return [{tables[0]: features[features["scan"].isin(some)]} for some in groups]

    return Trainer(client, parts)


def run(client, features, splits, partitions=3, learner=SVM):
    trainer = trainer_of(client, features, partitions)
    classifiers, scored = trainer.train(learner, trainer.sample(learner, splits.lesson(splits.names).scans), splits)
    evaluation = evaluated({"m": scored}, splits.names, splits.classes, splits.patients, splits.folds, seed=0)
    metrics = pd.DataFrame(map(dict, evaluation.metrics))
    return SimpleNamespace(
        classifiers=classifiers, predictions=scored[PROBABILITY], calls=scored[CALL], metrics=metrics
    )


@pytest.fixture(scope="module")
def cohort():
    """70 scans. 60 have a row; of those, the last is an unlabelled copy of the first, from the same patient."""
    values = np.random.default_rng(0).normal(size=(70, 8))
    values[59] = values[0]
    features = table(values)
    cavity = [*np.where(values[:59, 0] > 0, "yes", "no"), None]
    kind = np.array(["a", "b", "c"])[values[:60, 1:4].argmax(axis=1)]
    return features, labels_of(features, [*range(59), 0], Cavity=cavity, Type=kind)


@pytest.fixture(scope="module")
def training(client, cohort):
    return run(client, *cohort)


def test_metrics_score_the_predictions(training, cohort):
    predictions, metrics = training.predictions, training.metrics.set_index("label")
    assert list(predictions) == ["Cavity", "Type=a", "Type=b", "Type=c"]
    assert list(predictions.index) == list(cohort[0]["scan"])
    positive = cohort[1].classes["Cavity"][:59] == 1
    assert metrics.loc["Cavity", "auc"] == pytest.approx(roc_auc_score(positive, predictions["Cavity"][:59]))
    assert list(metrics.loc["Cavity", ["scans", "positives", "folds"]]) == [59, positive.sum(), 5]
    assert metrics["auc"].min() > 0.9
    assert list(cohort[1].caveats()) == []


def test_only_strangers_are_predicted_by_the_final_model(training, cohort):
    final, reported = (
        SVM.score(training.classifiers, {"descriptors": cohort[0]})[PROBABILITY, "Cavity"],
        training.predictions["Cavity"],
    )
    assert list(final == reported) == [False] * 60 + [True] * 10
    assert reported["s059"] == reported["s000"]


def test_each_fold_calls_at_the_prevalence_of_its_own_training_scans(training, cohort):
    splits = cohort[1]
    for fold in splits.rounds:
        scans, prevalence = splits.held_out(fold), splits.lesson(["Cavity"], fold).classes.mean()
        assert list(training.calls.Cavity[scans]) == list(training.predictions.Cavity[scans] > prevalence)
    assert training.classifiers[0].thresholds == {"Cavity": splits.lesson(["Cavity"]).classes.mean()}


def test_leaving_out_a_site_exposes_a_label_that_is_the_site(client):
    rng, site = np.random.default_rng(0), np.arange(96) % 8
    features = table(3 * rng.normal(size=(8, 20))[site] + rng.normal(size=(96, 20)))
    sites = pd.Series(site.astype(str), features["scan"])
    pooled, apart = (labels_of(features, sites=given, y=site % 2) for given in (None, sites))
    assert list(apart.folds) == list(site)
    assert run(client, features, pooled).metrics.auc[0] > 0.95
    assert run(client, features, apart).metrics.auc[0] < 0.75


def test_row_order_partitions_and_workers_change_nothing(training, cohort):
    with Client(
        processes=False,
        n_workers=1,
        threads_per_worker=1,
        dashboard_address="127.0.0.1:0",
        host="127.0.0.1",
        protocol="tcp://",
        set_as_default=False,
    ) as lone:
        again = run(lone, cohort[0].sample(frac=1, random_state=0), cohort[1], partitions=1)
    pd.testing.assert_frame_equal(again.predictions, training.predictions, check_exact=True)
    pd.testing.assert_frame_equal(again.metrics, training.metrics, check_exact=True)


@pytest.mark.parametrize("positives", [50, 15])
def test_shuffled_labels_score_chance(client, positives):
    rng = np.random.default_rng(0)
    features = table(rng.normal(size=(100, 204)))
    shuffled = {f"y{n}": rng.permutation(["1"] * positives + ["0"] * (100 - positives)) for n in range(12)}
    assert run(client, features, labels_of(features, **shuffled)).metrics["auc"].mean() == pytest.approx(0.5, abs=0.07)


def test_repeated_scans_leak_only_if_patients_are_not_named(client):
    rng = np.random.default_rng(0)
    patients = np.arange(120) // 3
    features = table(rng.normal(size=(40, 30))[patients] + rng.normal(0, 0.05, (120, 30)))
    random = {f"y{n}": rng.permutation(["0", "1"] * 20)[patients] for n in range(10)}
    grouped, leaky = (run(client, features, labels_of(features, ids, **random)).metrics for ids in (patients, None))
    assert grouped["auc"].mean() == pytest.approx(0.5, abs=0.07)
    assert leaky["auc"].mean() > 0.9


def test_labels_with_too_few_cases_are_skipped():
    features = table(np.zeros((12, 3)))
    splits = labels_of(features, [0, 0, *range(1, 11)], same=["0"] * 12, rare=["1"] * 3 + ["0"] * 9, blank=[None] * 12)
    assert splits.feasible_labels == []
    same, rare, blank = splits.caveats()
    assert "same was skipped" in same
    assert "'0': 9 scans of 9 patients; '1': 3 scans of 2 patients" in rare
    assert "blank was skipped" in blank


def test_three_patients_a_class_are_enough(client):
    features = table(np.random.default_rng(0).normal(size=(6, 3)))
    splits = labels_of(features, y=["0", "1"] * 3)
    assert list(run(client, features, splits).metrics.loc[0, ["scans", "folds"]]) == [6, 3]
    assert "few cases" in next(splits.caveats())


@pytest.mark.parametrize("seed", range(20))
def test_shared_folds_suit_labels_of_any_rarity(seed):
    rng = np.random.default_rng(seed)
    labels = {f"y{positives}": rng.permutation(218) < positives for positives in (3, 4, 16, 28, 64, 107, 177)}
    splits = labels_of(table(np.zeros((218, 1))), **labels)
    assert splits.feasible_labels == list(labels)
    assert max(np.ptp(np.bincount(splits.folds[positive], minlength=5)) for positive in labels.values()) <= 1
    assert np.ptp(np.bincount(splits.folds)) <= 10


def test_voting_trains_on_a_bounded_sample_and_predicts_from_every_slice(client):
    names = [name for family in FAMILIES.values() for name in family]
    scans, slices = np.divmod(np.arange(30 * 40), 40)
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(len(scans), len(names))), columns=names, dtype="f4")
    rows[list(FAMILIES["histogram"])] += np.float32(
        3 * ((scans % 2 == 1) & (scans < 29) | (scans == 29) & (slices < 7))
    )[:, None]
    rows = rows.assign(scan=[f"s{n:03}" for n in scans], slice=slices, side="both")
    learner = learner_of("voting", Job(features=["slices"], voting={"sample_mb": 0.05}), {}, None)
    splits = labels_of(rows, odd=np.arange(28) % 2)
    samples = trainer_of(client, rows).sample(learner, splits.lesson(["odd"]).scans).result()
    assert 0.04e6 < sum(values.nbytes for sample in samples.values() for values in sample.values()) <= 0.05e6
    trained = run(client, rows, splits, learner=learner)
    assert list(trained.metrics.loc[0, ["auc", "sensitivity", "specificity"]]) == [1, 1, 1]
    assert trained.predictions.odd["s029"] == 7 / 40
