import io
import tracemalloc

import numpy as np
import pytest
from sklearn.ensemble import VotingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import brier_score_loss, roc_auc_score
from sklearn.naive_bayes import GaussianNB
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from tbdask.models import voting
from tbdask.models.cart import SMALLEST_LEAF
from tbdask.models.folds import assign_folds
from tbdask.models.voters import GRIDS, TOLERANCE
from tbdask.models.voting import SliceVoting

pytestmark = pytest.mark.filterwarnings("error")


def cohort(counts, seed=0, signal=1.5, features=8, slices=(5, 40)):
    """Scans of unequal lengths, with features on unequal scales. Class k raises feature k."""
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.repeat(np.arange(len(counts)), counts))
    scans = [rng.normal(size=(rng.integers(*slices), features)) + rng.normal(0, 0.3, features) for _ in labels]
    for scan, label in zip(scans, labels, strict=True):
        scan[:, label] += signal
    return [(scan * np.logspace(-3, 4, features)).astype(np.float32) for scan in scans], labels


def table(scans, labels):
    """Slices, their classes, and weights that level the classes and each class's scans."""
    lengths = np.array([len(scan) for scan in scans])
    weights = len(scans) / (labels.max() + 1) / np.bincount(labels)[labels] / lengths
    return np.concatenate(scans).astype(np.float64), labels.repeat(lengths), weights.repeat(lengths)


def learner(name, value):
    return {
        "Tree": DecisionTreeClassifier(max_depth=value, min_weight_fraction_leaf=SMALLEST_LEAF, random_state=0),
        "Logistic": LogisticRegression(alpha=1 / value, tol=TOLERANCE),
        "Bayes": GaussianNB(var_smoothing=value),
    }[name]


def changed(ensemble, **settings):
    return SliceVoting.from_arrays(ensemble.to_arrays()).set_params(**settings)


def alone(scans):
    """Each slice as a scan."""
    return np.concatenate(scans)[:, None]


@pytest.fixture(scope="module")
def fitted():
    return SliceVoting().fit(*cohort([40, 20]))


@pytest.mark.parametrize("counts", [(30, 10), (20, 10, 10)])
@pytest.mark.parametrize(("vote", "weights"), [("soft", (1, 1, 1)), ("soft", (3, 1, 0.5)), ("hard", (2, 3, 4))])
def test_scores_are_the_shares_of_scikit_learns_votes(counts, vote, weights):
    (scans, labels), (new, _) = cohort(counts), cohort(counts, seed=1)
    ensemble = SliceVoting(vote, weights).fit(scans, labels)
    values, classes, balance = table(scans, labels)
    scaler = StandardScaler().fit(values)
    voters = [(name, learner(name, value)) for name, value in ensemble.best_params_.items()]
    expected = VotingClassifier(voters, voting=vote, weights=weights)
    expected.fit(scaler.transform(values), classes, sample_weight=balance)

    for ours, theirs in zip(ensemble.voters_, expected.estimators_, strict=True):
        found = ours.probabilities(ensemble.scale_.apply(scans))
        np.testing.assert_allclose(found, theirs.predict_proba(scaler.transform(values)), atol=1e-4)
    calls = np.split(expected.predict(scaler.transform(np.concatenate(new))), np.cumsum([len(s) for s in new])[:-1])
    shares = [np.bincount(called, minlength=len(counts)) / len(called) for called in calls]
    np.testing.assert_array_equal(ensemble.predict_proba(new), shares)


def test_the_grids_match_separate_fits_on_folds_of_patients():
    scans, labels = cohort([24, 12], slices=(40, 80))
    patients = np.arange(36) // 2
    ensemble = SliceVoting(random_state=4).fit(scans, labels, patients)
    values, classes, balance = table(scans, labels)
    points, folds = StandardScaler().fit_transform(values), assign_folds(labels, patients, 3, seed=4)
    for kind, grid in GRIDS.items():
        expected = []
        for value in grid:
            held_out = np.empty(len(points))
            for fold in range(3):
                test = (folds == fold).repeat([len(scan) for scan in scans])
                _, taught, weights = table([scans[i] for i in np.flatnonzero(folds != fold)], labels[folds != fold])
                # scikit-learn's smoothing is relative to the fold's largest variance.
                unit = points[~test].var(axis=0).max() if kind.__name__ == "Bayes" else 1
                model = learner(kind.__name__, value if unit == 1 else value / unit)
                held_out[test] = model.fit(points[~test], taught, weights).predict_proba(points[test])[:, 1]
            expected.append(2 * brier_score_loss(classes, held_out, sample_weight=balance))
        # Deep trees meet equally good splits, and a warm start stops elsewhere within the tolerance.
        np.testing.assert_allclose(ensemble.grid_losses_[kind.__name__], expected, atol=0.005)
        assert ensemble.best_params_[kind.__name__] == grid[np.argmin(expected)]


def test_a_rare_weak_label_is_found_and_shuffled_labels_are_not():
    (scans, labels), (new, truth) = cohort([202, 16], signal=0.6), cohort([200, 200], seed=1, signal=0.6)
    scores = SliceVoting().fit(scans, labels).predict_proba(new)[:, 1]
    assert roc_auc_score(truth, scores) > 0.85
    assert scores[truth == 1].mean() > 0.5 > scores[truth == 0].mean()

    shuffled = SliceVoting().fit(new, np.random.default_rng(0).permutation(truth))
    assert all(losses.min() > 0.49 for losses in shuffled.grid_losses_.values())  # guessing scores 0.5


def test_several_classes_keep_their_names():
    (scans, labels), (new, truth) = cohort([15, 8, 8, 4]), cohort([10] * 4, seed=1)
    names = np.array(list("abcd"))
    assert np.mean(SliceVoting().fit(scans, names[labels]).predict(new) == names[truth]) > 0.9


def test_tuning_is_not_fooled_by_features_that_only_identify_patients():
    rng = np.random.default_rng(0)
    patients = np.arange(160) // 4
    scans = rng.normal(size=(40, 1, 8))[patients] + rng.normal(0, 0.05, (160, 5, 8))
    assert SliceVoting().fit(scans, patients % 2).grid_losses_["Tree"].min() < 0.1
    assert SliceVoting().fit(scans, patients % 2, patients).grid_losses_["Tree"].min() > 0.4


def test_a_long_scan_counts_no_more_than_a_short_one():
    scans, labels = cohort([10, 10])
    scans[0] = np.tile(scans[0], (300, 1))
    ensemble = SliceVoting().fit(scans, labels)
    means = [ensemble.scale_.apply([scan]).mean(axis=0, dtype=float) for scan in scans]
    expected = [np.mean(means, axis=0, where=(labels == k)[:, None]) for k in (0, 1)]
    np.testing.assert_allclose(ensemble.voters_[2].centres, expected, atol=1e-6)


def test_a_sample_of_slices_tunes_like_all_of_them(monkeypatch):
    scans, labels = cohort([60, 6], slices=(30, 80))
    whole = SliceVoting().fit(scans, labels).grid_losses_
    monkeypatch.setattr(voting, "TUNING_SLICES", 800)
    sampled = SliceVoting().fit(scans, labels).grid_losses_
    for name in ("Logistic", "Bayes"):
        assert 0 < np.abs(sampled[name] - whole[name]).max() < 0.03


@pytest.mark.parametrize("threshold", [0.3, 0.5, 0.7])
def test_the_threshold_applies_to_the_mean_or_to_each_voter(fitted, threshold):
    new, _ = cohort([10, 10], seed=1)
    opinions = np.array([voter.probabilities(fitted.scale_.apply(new))[:, 1] for voter in fitted.voters_])
    soft, hard = (changed(fitted, vote=vote, threshold=threshold).predict(alone(new)) for vote in ("soft", "hard"))
    np.testing.assert_array_equal(soft, opinions.mean(axis=0) >= threshold)
    np.testing.assert_array_equal(hard, np.median(opinions, axis=0) >= threshold)
    assert (soft != hard).any()


def test_a_slice_at_the_threshold_and_a_tied_vote_are_positive(fitted):
    new, _ = cohort([10, 10], seed=1)
    tree, logistic, _ = (voter.probabilities(fitted.scale_.apply(new))[:, 1] for voter in fitted.voters_)
    level = changed(fitted, weights=(1, 0, 0), threshold=tree.max()).predict(alone(new))
    np.testing.assert_array_equal(level, tree == tree.max())
    tied = changed(fitted, vote="hard", weights=(1, 1, 0)).predict(alone(new))
    np.testing.assert_array_equal(tied, (tree >= 0.5) | (logistic >= 0.5))


def test_a_saved_model_needs_no_pickle_and_scores_each_scan_alone():
    ensemble = SliceVoting("hard", (1, 2, 2), 0.4).fit(*cohort([10, 10]))
    file = io.BytesIO()
    np.savez(file, allow_pickle=False, **ensemble.to_arrays())
    loaded = SliceVoting.from_arrays(np.load(io.BytesIO(file.getvalue())))
    new, _ = cohort([10, 10], seed=1)
    assert loaded.get_params() == ensemble.get_params()
    np.testing.assert_array_equal([loaded.predict_proba([scan])[0] for scan in new], ensemble.predict_proba(new))
    assert loaded.predict_proba([]).shape == (0, 2)


@pytest.mark.parametrize("patients", [None, np.array([f"p{n // 3}" for n in range(30)])])
def test_the_order_of_scans_changes_nothing(patients):
    scans, labels = cohort([20, 10], slices=(100, 300))
    first = SliceVoting().fit(scans, labels, patients)
    second = SliceVoting().fit(scans[::-1], labels[::-1], None if patients is None else patients[::-1])
    np.testing.assert_equal(first.to_arrays(), second.to_arrays())
    np.testing.assert_equal(first.grid_losses_, second.grid_losses_)


def test_columns_that_were_constant_are_ignored():
    (scans, labels), (new, _) = cohort([40, 20]), cohort([10, 10], seed=1)
    padded = [np.pad(scan, [(0, 0), (1, 1)], constant_values=(0, 0.1)) for scan in scans]
    woken = [np.pad(scan, [(0, 0), (1, 1)], constant_values=1e6) for scan in new]
    patients = np.arange(60)
    plain = SliceVoting().fit(scans, labels, patients).predict_proba(new)
    np.testing.assert_array_equal(SliceVoting().fit(padded, labels, patients).predict_proba(woken), plain)
    assert np.ptp(SliceVoting().fit(np.ones((60, 3, 8)), labels).predict_proba(new)[:, 1]) == 0


@pytest.mark.parametrize("counts", [(2, 2), (9, 2), (9, 1), (1, 1), (5, 2, 1)])
def test_tiny_classes_are_learnt(counts):
    new, truth = cohort([5] * len(counts), seed=1, signal=6)
    np.testing.assert_array_equal(SliceVoting().fit(*cohort(counts, signal=6)).predict(new), truth)


def test_a_fit_leaves_its_input_alone_and_allocates_under_three_times_as_much():
    scans, labels = cohort([50, 50], features=100, slices=(200, 201))
    before = np.concatenate(scans)
    tracemalloc.start()
    SliceVoting().fit(scans, labels)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 3 * before.nbytes
    np.testing.assert_array_equal(np.concatenate(scans), before)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"vote": "firm"}, "'firm'"),
        ({"weights": (1, 1)}, "Give three"),
        ({"weights": (0, 0, 0)}, "not all 0"),
        ({"weights": (2, -1, 1)}, "none negative"),
        ({"threshold": 50}, "threshold is 50"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        SliceVoting(**settings).fit(*cohort([3, 3]))


def test_bad_scans_are_refused(fitted):
    scans, labels = cohort([3, 3])
    for scan, message in [(np.ones((0, 8)), "shape"), (np.ones((2, 7)), "shape"), (np.full((2, 8), np.nan), "NaN")]:
        with pytest.raises(ValueError, match=f"Scan 5 .*{message}"):
            SliceVoting().fit([*scans[:5], scan], labels)
        with pytest.raises(ValueError, match=f"Scan 0 .*{message}"):
            fitted.predict_proba([scan])
    with pytest.raises(ValueError, match="two classes"):
        SliceVoting().fit(scans, np.zeros(6))
