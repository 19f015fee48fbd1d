"""CPU time of one tuned SVM: tbdask against scikit-learn, on the same simulated descriptors, grid and folds.

Usage: python benchmarks/svm_grid.py [--scans 218]
"""

import argparse
import time
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.feature_selection import r_regression
from sklearn.model_selection import GridSearchCV, PredefinedSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

from tbdask.models.folds import assign_folds
from tbdask.models.svm import GRID, Selection, TunedSVM

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]


class AboveMeanCorrelation(TransformerMixin, BaseEstimator):
    def fit(self, features: Floats, labels: Indices) -> AboveMeanCorrelation:
        correlations = np.abs(r_regression(features, labels))
        self.kept_ = correlations > correlations.mean()
        return self

    def transform(self, features: Floats) -> Floats:
        return features[:, self.kept_]


def simulate(scans: int) -> tuple[Floats, Indices]:
    """204 correlated features, as percentiles are, and a noisy label with 40% positives."""
    rng = np.random.default_rng(0)
    causes = rng.normal(size=(scans, 12))
    risk = causes[:, 0] + rng.normal(size=scans)
    features = causes @ rng.normal(size=(12, 204)) + rng.normal(0, 0.7, (scans, 204))
    return features, (risk > np.quantile(risk, 0.6)).astype(np.intp)


def ours(features: Floats, labels: Indices) -> float:
    return TunedSVM().fit(features, labels, np.arange(len(labels))).grid_accuracy_.max()


def grid_search(features: Floats, labels: Indices) -> float:
    pipeline = make_pipeline(StandardScaler(), AboveMeanCorrelation(), SVC())
    search = GridSearchCV(pipeline, {"svc__C": GRID, "svc__gamma": GRID}, cv=splits(labels))
    return search.fit(features, labels).best_score_


def shared_kernels(features: Floats, labels: Indices) -> float:
    """libsvm at its best: selection and distances once per fold, and the kernel once per γ."""
    correct = np.zeros((len(GRID), len(GRID)))
    for train, test in splits(labels).split():
        points = Selection.learn(features[train], labels[train]).apply(features)
        distances = cdist(points, points[train], "sqeuclidean")
        for row, gamma in enumerate(GRID):
            kernel = np.exp(np.maximum(-gamma * distances, -60))
            within, across = kernel[train], kernel[test]
            for column, cost in enumerate(GRID):
                svm = SVC(C=cost, kernel="precomputed").fit(within, labels[train])
                correct[row, column] += np.sum(svm.predict(across) == labels[test])
    return correct.max() / len(labels)


def splits(labels: Indices) -> PredefinedSplit:
    return PredefinedSplit(assign_folds(labels, np.arange(len(labels)), folds=10, seed=0))


def timed(search: Callable[[Floats, Indices], float], scans: int) -> tuple[float, float]:
    problem = simulate(scans)
    start = time.process_time()
    accuracy = search(*problem)
    return time.process_time() - start, accuracy


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scans", type=int, default=218)
    scans = parser.parse_args().scans
    searches = {"tbdask": ours, "SVC on shared kernels": shared_kernels, "GridSearchCV": grid_search}
    with threadpool_limits(1):
        ours(*simulate(20))  # compiles the solver, or loads it
        results = {name: timed(search, scans) for name, search in searches.items()}
    print(f"{f'{scans} scans':<24}{'CPU s':>8}{'ratio':>8}{'best accuracy':>16}")
    for name, (seconds, accuracy) in results.items():
        print(f"{name:<24}{seconds:8.2f}{seconds / results['tbdask'][0]:8.1f}{accuracy:16.3f}")


if __name__ == "__main__":
    main()
