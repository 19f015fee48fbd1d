import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client
from sklearn.metrics import roc_auc_score

from tbdask.errors import UsageError
from tbdask.inputs.labels import Labels
from tbdask.pipeline.training import train


def table(values):
    return pd.DataFrame(values).add_prefix("f").assign(scan=[f"s{n:03}" for n in range(len(values))])


def labels_of(features, patients=None, **targets):
    """Labels for the first rows of `features`."""
    frame = pd.DataFrame({name: pd.Categorical(column, ordered=True) for name, column in targets.items()})
    frame.index = pd.Index(features["scan"][: len(frame)])
    return Labels(frame, pd.Series(frame.index if patients is None else patients, frame.index).astype(str))


def run(client, features, labels, partitions=3):
    lazy = dd.from_pandas(features.reset_index(drop=True), npartitions=partitions)
    return train(client, lazy, labels, models=["svm"], folds=5, seed=0)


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
    assert list(predictions) == ["scan", "Cavity", "Type=a", "Type=b", "Type=c"]
    assert list(predictions["scan"]) == list(cohort[0]["scan"])
    positive = cohort[1].targets["Cavity"][:59] == "yes"
    assert metrics.loc["Cavity", "auc"] == pytest.approx(roc_auc_score(positive, predictions["Cavity"][:59]))
    assert list(metrics.loc["Cavity", ["model", "scans", "positives", "folds"]]) == ["svm", 59, positive.sum(), 5]
    assert metrics["auc"].min() > 0.9
    assert training.notes == ()


def test_only_strangers_are_predicted_by_the_final_model(training, cohort):
    final, reported = training.model.predict(cohort[0])["Cavity"], training.predictions["Cavity"]
    assert list(final == reported) == [False] * 60 + [True] * 10
    assert reported[59] == reported[0]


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


def test_every_label_may_be_skipped(client):
    features = table(np.random.default_rng(0).normal(size=(12, 3)))
    labels = labels_of(features, [0, 0, *range(1, 11)], same=["0"] * 12, rare=["1"] * 3 + ["0"] * 9, blank=[None] * 12)
    training = run(client, features, labels)
    assert list(training.predictions) == list(training.model.predict(features)) == ["scan"]
    assert training.metrics.empty
    same, rare, blank = training.notes
    assert "same was skipped" in same
    assert "'0': 9 scans of 9 patients; '1': 3 scans of 2 patients" in rare
    assert "blank was skipped" in blank


def test_three_patients_a_class_are_enough_and_rows_without_features_are_ignored(client):
    features = table(np.random.default_rng(0).normal(size=(8, 3)))
    training = run(client, features[:6], labels_of(features, y=["0", "1"] * 4))
    assert list(training.metrics.loc[0, ["scans", "folds"]]) == [6, 3]
    assert "few cases" in training.notes[0]


def test_an_unknown_model_is_refused(client, cohort):
    with pytest.raises(UsageError, match="Choose from: svm"):
        train(client, dd.from_pandas(cohort[0]), cohort[1], models=["forest"], folds=5, seed=0)
