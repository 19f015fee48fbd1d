import io

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit, softmax
from sklearn.base import clone
from sklearn.metrics import log_loss, roc_auc_score

from tbdask.errors import UsageError
from tbdask.models.default import DefaultModel, Profile, Topic, profiles_by_scan
from tbdask.models.default.novelty import Novelty
from tbdask.models.folds import assign_shared_folds
from tests.models.simulated_tables import TOPICS, simulate

TAUGHT = 200
ALL_TOPICS = [*TOPICS, Topic("Mottled", 0), Topic("Relapse", 0)]
SEVERITY, RIGHT, LEFT, CAPACITY, CALCIFICATION, PLEURISY, CAVERNS, MOTTLED, RELAPSE = range(9)


def profiles_of(**frames):
    return list(profiles_by_scan(frames).values())


def records_of(table="clinical", **columns):
    return profiles_of(**{table: pd.DataFrame(columns).reset_index(names="scan")})


def fit(X, y, topics=(), families=None, groups=None):
    groups = np.arange(len(X)) if groups is None else groups
    return DefaultModel(topics, families).fit(X, np.reshape(y, (len(X), -1)).astype(np.intp), groups)


def chances(model, X):
    return np.column_stack([each[:, 1] for each in model.predict_proba(X)])


def out_of_fold(X, y, folds, groups, topics=()):
    found = np.empty(y.shape)
    for fold in np.unique(folds):
        train, test = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
        model = fit([X[n] for n in train], y[train], topics, groups=groups[train])
        found[test] = chances(model, [X[n] for n in test])
    return found


def changed(profile, table, **values):
    return Profile(profile.records | {table: profile.records[table] | values}, profile.textures)


@pytest.fixture(scope="module")
def cohort():
    return simulate(TAUGHT + 600, 0)


@pytest.fixture(scope="module")
def X(cohort):
    return profiles_of(**cohort.frames)


@pytest.fixture(scope="module")
def y(cohort):
    return np.column_stack([cohort.labels, cohort.hidden["nodes"], cohort.hidden["clinical"]])


@pytest.fixture(scope="module")
def model(X, y):
    return fit(X[:TAUGHT], y[:TAUGHT], ALL_TOPICS)


@pytest.fixture(scope="module")
def predicted(model, X):
    return chances(model, X[TAUGHT:])


def test_findings_are_learnt(predicted, y):
    assert roc_auc_score(y[TAUGHT:], predicted, average=None)[:MOTTLED].min() > 0.93


@pytest.mark.parametrize(("label", "family"), [(MOTTLED, "nodes"), (RELAPSE, "clinical")])
def test_a_label_of_one_family_is_not_drowned_by_the_others(X, y, predicted, label, family):
    alone = chances(fit(X[:TAUGHT], y[:TAUGHT, label], families=[family]), X[TAUGHT:])
    best = roc_auc_score(y[TAUGHT:, label], alone)
    assert best > 0.75
    assert roc_auc_score(y[TAUGHT:, label], predicted[:, label]) > best - 0.03


def test_probabilities_are_calibrated(predicted, y, cohort):
    assert np.abs(predicted[:, RELAPSE] - cohort.hidden["chance"][TAUGHT:]).mean() < 0.1
    bins = np.digitize(predicted, [0.05, 0.3, 0.7, 0.95])
    for each in range(5):
        assert y[TAUGHT:][bins == each].mean() == pytest.approx(predicted[bins == each].mean(), abs=0.06)


def test_a_strong_measurement_is_found_among_thousands_of_noise_columns_in_50_scans():
    rng = np.random.default_rng(0)
    y = np.arange(250) % 6 == 0
    noise = pd.DataFrame(rng.normal(size=(250, 3000))).add_prefix("f").reset_index(names="scan")
    X = profiles_of(
        measurements=pd.DataFrame({"scan": range(250), "effusion_ml_left": rng.lognormal(3 + 3 * y, 0.6)}),
        descriptors=noise,
        clinical=noise.iloc[:, :200],
    )
    model = fit(X[:50], y[:50])
    assert roc_auc_score(y[50:], chances(model, X[50:])) > 0.98
    assert model.drivers()[0][0][0] == "Effusion"


def test_repeated_scans_with_random_labels_score_at_chance_unless_patients_are_split():
    rng = np.random.default_rng(0)
    patients = np.arange(60).repeat(3)
    texture = rng.normal(size=(60, 80))[patients] + 0.2 * rng.normal(size=(180, 80))
    X = profiles_of(descriptors=pd.DataFrame(texture).add_prefix("f").reset_index(names="scan"))
    y = (rng.random((60, 8)) < 0.4)[patients].astype(np.intp)

    def auc(groups):
        return roc_auc_score(y, out_of_fold(X, y, assign_shared_folds(y, groups, 3, 0), groups))

    assert auc(patients) == pytest.approx(0.5, abs=0.07)
    assert auc(np.arange(180)) > 0.8


def test_shuffled_labels_score_at_chance(X, y):
    shuffled, groups = np.random.default_rng(0).permutation(y[:TAUGHT]), np.arange(TAUGHT)
    found = out_of_fold(X, shuffled, assign_shared_folds(shuffled, groups, 3, 0), groups, ALL_TOPICS)
    assert roc_auc_score(shuffled, found) == pytest.approx(0.5, abs=0.07)


def test_a_copy_of_a_random_label_tells_nothing_of_it(X):
    y = np.random.default_rng(0).random(100) < 0.5
    model = fit(X[:100], np.column_stack([y, y]))
    assert not [name for name, _ in model.drivers()[0] if name.startswith("Predicted")]


def test_a_rarely_given_label_learns_from_the_predictions_of_another(X, y):
    scarce = np.where(np.arange(TAUGHT) < 30, y[:TAUGHT, MOTTLED], -1)
    model = fit(X[:TAUGHT], np.column_stack([y[:TAUGHT, MOTTLED], scarce]), [Topic("Mottled", 0), Topic("Scarce", 0)])
    assert model.drivers()[1][0][0] == "Predicted Mottled"
    assert roc_auc_score(y[TAUGHT:, MOTTLED], chances(model, X[TAUGHT:])[:, 1]) > 0.8


def test_texture_does_not_mislead_on_unseen_hosts_unless_it_is_trusted(monkeypatch):
    cohort = simulate(600, 0, hosts=12, fingerprint=2)
    X, y, seen = profiles_of(**cohort.frames), cohort.labels[:, [RIGHT, LEFT]], cohort.hosts < 3
    train, test = ([X[n] for n in np.flatnonzero(own)] for own in (seen, ~seen))
    for groups in (cohort.hosts[seen], None):
        model = fit(train, y[seen], [TOPICS[RIGHT], TOPICS[LEFT]], groups=groups)
        assert log_loss(y[~seen].ravel(), chances(model, test).ravel()) < 0.1
        assert all(model.unusual(test))
    monkeypatch.setattr(Novelty, "trust", lambda _, profiles: np.ones(len(profiles)))
    assert log_loss(y[~seen].ravel(), chances(model, test).ravel()) > 0.15


def mirrored(profile):
    other = {"left": "right", "right": "left"}
    measured = {name.rpartition("_"): value for name, value in profile.records["measurements"].items()}
    records = {"measurements": {f"{measure}_{other[side]}": value for (measure, _, side), value in measured.items()}}
    return Profile(profile.records | records, {table: lungs[::-1] for table, lungs in profile.textures.items()})


def test_mirroring_a_scan_exchanges_its_sides_and_keeps_the_rest(X, y):
    exchanged = [SEVERITY, LEFT, RIGHT, CAPACITY]
    even = X[:50] + list(map(mirrored, X[:50]))  # so that neither lung is usually the larger
    model = fit(even, np.vstack([y[:50, :4], y[:50, exchanged]]), TOPICS[:4], groups=np.arange(100) % 50)
    found = chances(model, X[100:150])
    assert chances(model, list(map(mirrored, X[100:150]))) == pytest.approx(found[:, exchanged], abs=1e-9)
    assert np.abs(found[:, RIGHT] - found[:, LEFT]).max() > 0.9


def test_a_side_is_learnt_from_the_other_and_needs_no_partner(X, y):
    labels = np.column_stack([y[:100, RIGHT], np.where(np.arange(100) < 2, y[:100, LEFT], -1), y[:100, LEFT]])
    model = fit(X[:100], labels, [Topic("A", 1), Topic("A", 2), Topic("B", 2)], ["measurements"])
    assert roc_auc_score(y[100:, [RIGHT, LEFT, LEFT]], chances(model, X[100:]), average=None).min() > 0.93


def test_a_destroyed_lung_is_affected(model, X):
    kept = {name: value for name, value in X[-1].records["measurements"].items() if name.endswith("right")}
    textures = {table: lungs * [[1], [np.nan]] for table, lungs in X[-1].textures.items() if len(lungs) == 2}
    scan = Profile({"measurements": kept}, textures)
    assert chances(model, [scan])[0, [LEFT, CAPACITY, SEVERITY]].min() > 0.8
    assert model.reasons([scan])[0][LEFT][0][0] == model.unusual([scan])[0] == "no aerated left lung"


def test_three_grades():
    rng = np.random.default_rng(0)
    marker = rng.normal(size=900)
    truth = softmax(np.column_stack([-3 * marker - 1.5, 0 * marker, 3 * marker - 1.5]), axis=1)
    y = (rng.random((900, 1)) > truth.cumsum(axis=1)).sum(axis=1)
    X = records_of(marker=marker, other=rng.normal(size=900))
    model = fit(X[:600], y[:600])
    assert np.abs(model.predict_proba(X[600:])[0] - truth[600:]).mean() < 0.04
    [[[(words, part), *_]]] = model.reasons(records_of(marker=[-2.0], other=[0.0]))
    assert words == "marker -2"
    assert part > 2


def test_grades_that_part_cleanly_give_no_certainty():
    grades = np.arange(60) % 3
    X = records_of(grade=np.array(["low", "middle", "high"])[grades])
    probabilities = fit(X, grades).predict_proba(X)[0]
    assert probabilities[np.arange(60), grades] == pytest.approx(21 / 22, abs=0.03)


def test_constant_columns_give_the_prevalence():
    X = records_of("acquisition", slice_mm=[1.0] * 20, kernel="B30", vendor=None)
    y = np.column_stack([np.arange(20) < 2, np.arange(20) % 3])
    for families in (["acquisition"], ["clinical"], None):
        model = fit(X, y, families=families)
        rare, grades = model.predict_proba(X[:1])
        assert (*rare[0], *grades[0]) == pytest.approx([0.9, 0.1, 0.35, 0.35, 0.3], abs=1e-5)
        assert model.drivers() == model.reasons(X[:1])[0] == [[], []]


def test_missing_values_and_unseen_categories():
    rng = np.random.default_rng(0)
    age, sex = rng.normal(50, 10, 200), rng.choice(["f", "m"], 200).astype(object)
    y = rng.random(200) < expit((age - 50) / 4)
    age[::5], sex[::7] = np.nan, None
    model = fit(records_of(age=age, sex=sex, empty=np.nan), y)
    new = records_of(age=[70, np.nan, 30], sex=["x", None, "f"], empty=[np.nan, np.nan, 3])
    assert chances(model, new)[:, 0] == pytest.approx([1, 0.5, 0], abs=0.12)
    assert model.unusual(new) == ["sex x", "", ""]


def test_drivers(model):
    drivers = model.drivers()
    assert [drivers[label][0][0] for label in (CALCIFICATION, PLEURISY, MOTTLED)] == [
        "Calcification", "Effusion", "Texture of the lung's regions",
    ]  # fmt: skip
    assert {name for name, _ in drivers[RELAPSE][:2]} == {"md_Smoking", "md_Age"}
    assert all(0 < sum(share for _, share in own) <= 1 + 1e-12 for own in drivers)


def test_a_reason_is_what_its_value_adds_to_the_log_odds(model, X):
    scans = [changed(X[-1], "measurements", effusion_ml_right=0.0, effusion_ml_left=ml) for ml in (0.0, 640.0)]
    dry, wet = (dict(own[PLEURISY]) for own in model.reasons(scans))
    gain = np.diff(logit(chances(model, scans)[:, PLEURISY]))[0]
    assert wet["effusion 640 mL, left"] - dry["no effusion"] == pytest.approx(gain, rel=0.1)
    assert max(len(own) for scan in model.reasons(X[:30]) for own in scan) == 3


def test_like_scans_are_rarely_flagged_and_unlike_ones_are(model, X):
    assert np.mean([bool(words) for words in model.unusual(X[TAUGHT:])]) < 0.03
    shift = np.random.default_rng(0).normal(size=X[0].textures["slices"].shape[1])
    scanner = Profile(X[0].records, X[0].textures | {"slices": X[0].textures["slices"] + shift})
    assert model.unusual([scanner, changed(X[0], "clinical", md_Age=4500.0)]) == [
        "texture of the slices", "md_Age 4500",
    ]  # fmt: skip


def test_thick_slices_are_flagged_though_no_input():
    model = fit(records_of("acquisition", slice_mm=[1.0, 1.25] * 10), np.arange(20) < 9)
    assert model.unusual(records_of("acquisition", slice_mm=[1.5, 5.0])) == ["", "slice_mm 5"]


def test_round_trip(model, X):
    np.savez(file := io.BytesIO(), allow_pickle=False, **model.to_arrays())
    restored = DefaultModel.from_arrays(dict(np.load(io.BytesIO(file.getvalue()), allow_pickle=False)))
    np.testing.assert_equal(restored.predict_proba(X[-20:]), model.predict_proba(X[-20:]))
    assert (restored.drivers(), restored.reasons(X[-20:])) == (model.drivers(), model.reasons(X[-20:]))
    assert restored.unusual(X[-20:]) == model.unusual(X[-20:])


def test_a_saved_model_holds_no_patient_s_own_values():
    weight = np.random.default_rng(0).normal(70, 10, 20)
    X = records_of(weight=weight, name=[f"Name {n}" for n in range(20)], rare=[123.456] + [np.nan] * 19)
    arrays = fit(X, weight > 70).to_arrays().values()
    numbers = np.concatenate([array.ravel() for array in arrays if array.dtype.kind == "f"])
    assert not np.isin([*weight, 123.456], numbers).any()
    assert "Name" not in "".join(str(array.tolist()) for array in arrays)


def test_the_order_of_scans_and_their_batches_change_nothing(X, y):
    groups, order = np.arange(60) // 2, np.random.default_rng(0).permutation(60)
    model = fit(X[:60], y[:60, :3], TOPICS[:3], groups=groups)
    shuffled = clone(model).fit([X[n] for n in order], y[order, :3], groups[order])
    np.testing.assert_equal(shuffled.to_arrays(), model.to_arrays())
    assert chances(model, X[99:100]) == pytest.approx(chances(model, X[:100])[-1:], abs=1e-12)
    assert chances(model, []).shape == (0, 3)


def test_two_patients_of_each_class_are_enough(X):
    model = fit(X[:6], np.column_stack([np.arange(6) % 3, [0, 0, 1, 1, -1, -1]]))
    assert all(((own > 0) & (own < 1)).all() for own in model.predict_proba(X[6:30]))


def test_mistakes_are_named(model, X, y):
    with pytest.raises(UsageError, match="no family node"):
        fit(X[:20], y[:20], families=["node"])
    with pytest.raises(UsageError, match="one patient"):
        fit(X[:20], y[:20], groups=np.zeros(20))
    with pytest.raises(UsageError, match="'nodes' gives 3 features"):
        model.predict_proba([Profile({}, {"nodes": np.zeros((2, 3))})])
