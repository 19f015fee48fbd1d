"""CPU time of one tuned ensemble: tbdask against scikit-learn, on the same simulated slices, grids and folds.

Usage: python benchmarks/voting_grid.py [--scans 218] [--slices 20] [--features 600] [--alone]
"""

import argparse
import time
import tracemalloc

import numpy as np
import sklearn
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import brier_score_loss, make_scorer, roc_auc_score
from sklearn.model_selection import GridSearchCV, PredefinedSplit
from sklearn.naive_bayes import GaussianNB
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.class_weight import compute_sample_weight
from threadpoolctl import threadpool_limits

from tbdask.arrays import Floats, Indices, Reals
from tbdask.models.cart import SMALLEST_LEAF
from tbdask.models.folds import assign_folds
from tbdask.models.voters import GRIDS, TOLERANCE, Bayes, Logistic, Tree
from tbdask.models.voting import FOLDS, SliceVoting

NEW_SCANS = 400


def simulate(scans: int, slices: int, features: int, seed: int) -> tuple[list[Floats], Indices]:
    """Correlated, rectified features on unequal scales. A fifth of scans are positive, in half their slices."""
    mixing = np.random.default_rng(0).normal(size=(24, features))
    rng = np.random.default_rng(seed)
    labels = (np.arange(scans) % 5 == 0).astype(np.intp)
    tables = []
    for label in labels:
        causes = rng.normal(0, 0.6, 24) + rng.normal(size=(slices, 24))
        causes[: slices // 2, 0] += 3 * label
        values = np.maximum(causes @ mixing + rng.normal(0, 2, (slices, features)), 0)
        tables.append((values * np.logspace(-3, 3, features)).astype(np.float32))
    return tables, labels


class GridSearch:
    """A plain search for each voter, on all slices. Every scan must have as many slices."""

    def fit(self, scans: list[Floats], labels: Indices, patients: Indices) -> GridSearch:
        length = len(scans[0])
        self.scaler = StandardScaler()
        points, classes = self.scaler.fit_transform(np.concatenate(scans)), labels.repeat(length)
        weights = compute_sample_weight("balanced", classes) / length
        splits = PredefinedSplit(assign_folds(labels, patients, FOLDS, seed=0).repeat(length))
        grids = {
            DecisionTreeClassifier(min_weight_fraction_leaf=SMALLEST_LEAF, random_state=0): {"max_depth": GRIDS[Tree]},
            LogisticRegression(tol=TOLERANCE, max_iter=1000): {"alpha": np.reciprocal(GRIDS[Logistic], dtype=float)},
            GaussianNB(): {"var_smoothing": GRIDS[Bayes]},
        }
        with sklearn.config_context(enable_metadata_routing=True):
            brier = make_scorer(brier_score_loss, greater_is_better=False, response_method="predict_proba")
            brier.set_score_request(sample_weight=True)
            self.voters = [
                GridSearchCV(learner.set_fit_request(sample_weight=True), grid, scoring=brier, cv=splits)
                for learner, grid in grids.items()
            ]
            for search in self.voters:
                search.fit(points, classes, sample_weight=weights)
        self.best_params_ = {name: value for search in self.voters for name, value in search.best_params_.items()}
        self.best_params_["alpha"] **= -1  # as a C, like ours
        return self

    def predict_proba(self, scans: list[Floats]) -> Reals:
        points = self.scaler.transform(np.concatenate(scans))
        calls = np.mean([voter.predict_proba(points) for voter in self.voters], axis=0).argmax(axis=1)
        return np.eye(2)[calls].reshape(len(scans), -1, 2).mean(axis=1)


def peak_memory(scans: list[Floats], labels: Indices) -> float:
    """What a fit allocates at most, as a multiple of its input."""
    tracemalloc.start()
    SliceVoting().fit(scans, labels, np.arange(len(scans)))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak / sum(scan.nbytes for scan in scans)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scans", type=int, default=218)
    parser.add_argument("--slices", type=int, default=20, help="of each scan")
    parser.add_argument("--features", type=int, default=600)
    parser.add_argument("--alone", action="store_true", help="leave out GridSearchCV")
    options = parser.parse_args()
    scans, labels = simulate(options.scans, options.slices, options.features, seed=1)
    new, truth = simulate(NEW_SCANS, options.slices, options.features, seed=2)
    searches = {"tbdask": SliceVoting()} | ({} if options.alone else {"GridSearchCV": GridSearch()})
    print(f"{f'{options.scans * options.slices} × {options.features}':<16}{'CPU s':>8}{'AUC':>8}  depth, C, smoothing")
    with threadpool_limits(1):
        SliceVoting().fit(*simulate(20, 5, 5, seed=0))  # loads all that a fit needs
        for name, search in searches.items():
            start = time.process_time()
            search.fit(scans, labels, np.arange(len(scans)))
            seconds = time.process_time() - start
            auc = roc_auc_score(truth, search.predict_proba(new)[:, 1])
            print(f"{name:<16}{seconds:8.2f}{auc:8.3f}  {', '.join(map(str, search.best_params_.values()))}")
        print(f"tbdask allocates {peak_memory(scans, labels):.1f} times the size of its input.")


if __name__ == "__main__":
    main()
