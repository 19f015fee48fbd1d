from functools import partial
from itertools import combinations

import numpy as np
import pytest
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from tbdask.models import comparison
from tbdask.models.comparison import CLASSIFIERS, feature_sets, mean_f1

pytestmark = pytest.mark.filterwarnings("error")

FAMILIES = "lbp", "haralick", "histogram", "deep"


@pytest.fixture(autouse=True)
def small_forests(monkeypatch):
    for forest in (ExtraTreesClassifier, RandomForestClassifier):
        monkeypatch.setattr(comparison, forest.__name__, partial(forest, n_estimators=15))


def slices(seed, signal):
    """A rare label of two classes and a label of three, each shown by one feature."""
    rng = np.random.default_rng(seed)
    classes = np.column_stack([rng.random(200) < 0.15, rng.integers(3, size=200)])
    values = rng.normal(size=(200, 4)) + signal * np.pad(classes, [(0, 0), (0, 2)])
    return (values * [1e-4, 1, 1e4, 0]).astype(np.float32), classes


def test_the_papers_runs_are_among_the_sets():
    assert {("lbp", "haralick", "deep"), FAMILIES} <= set(feature_sets(FAMILIES[::-1]))


def test_any_families_are_compared_alone_and_all_together():
    for families in (chosen for count in range(1, 5) for chosen in combinations(FAMILIES, count)):
        sets = feature_sets(families)
        assert len(set(sets)) == len(sets) <= 10
        assert {families, *zip(families)} <= set(sets)
        assert all(fused and set(fused) <= set(families) for fused in sets)


def test_scores_match_scikit_learn_on_the_slices_that_have_the_label():
    (train, taught), (test, asked) = slices(0, signal=2), slices(1, signal=2)
    taught[:30, 0] = asked[:50, 1] = -1
    balanced = {"class_weight": "balanced", "random_state": 3}
    expected = dict.fromkeys(CLASSIFIERS, 0)
    for label in range(2):
        rows, others = taught[:, label] >= 0, asked[:, label] >= 0
        for name, learner in {
            "decision_tree": DecisionTreeClassifier(**balanced),
            "extra_trees": ExtraTreesClassifier(15, **balanced),
            "random_forest": RandomForestClassifier(15, **balanced),
            "logistic_regression": LogisticRegression(**balanced),
            "naive_bayes": GaussianNB(priors=[1 / (label + 2)] * (label + 2)),
        }.items():
            model = make_pipeline(StandardScaler(), learner).fit(train[rows], taught[rows, label])
            expected[name] += f1_score(asked[others, label], model.predict(test[others]), average="macro") / 2
    assert mean_f1(train, taught, test, asked, seed=3) == pytest.approx(expected)
    assert min(expected.values()) > 0.65


def test_calling_one_class_scores_under_a_half_however_common_it_is():
    values, classes = np.zeros((100, 3), np.float32), (np.arange(100) >= 10).astype(int)[:, None]
    assert all(score < 0.5 for score in mean_f1(values, classes, values, classes, seed=0).values())


def test_a_label_with_one_class_in_either_part_is_passed_over():
    (train, taught), (test, asked) = slices(0, signal=20), slices(1, signal=20)
    asked[:, 1] = np.where(asked[:, 1] == 0, -1, 1)
    assert mean_f1(train, taught, test, asked, seed=0) == dict.fromkeys(CLASSIFIERS, 1)
    taught[:, 0] = 0
    assert np.isnan(list(mean_f1(train, taught, test, asked, seed=0).values())).all()
