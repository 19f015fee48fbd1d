"""Edge weights, node centralities, and the 51 values that describe a graph of any size."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tbdask.arrays import Indices, Reals
from tbdask.graphs.paths import closeness_and_betweenness

SMALLEST_WEIGHT = 1e-6
CENTRALITIES = ("degree", "relative_degree", "closeness", "relative_closeness", "betweenness")
PERCENTILES = np.linspace(0, 100, 10)
NAMES = ("weight_mean", *(f"{measure}_p{percentile:03.0f}" for measure in CENTRALITIES for percentile in PERCENTILES))


def edge_weights(features: NDArray[Any], edges: Indices) -> Reals:
    """The correlation distance between the feature vectors at each edge's ends; 1 where either is constant."""
    centred = features - features.mean(axis=1, keepdims=True, dtype=np.float64)
    varies = np.ptp(features, axis=1, keepdims=True) > 0
    unit = np.divide(centred, np.linalg.norm(centred, axis=1, keepdims=True), out=np.zeros_like(centred), where=varies)
    return np.asarray(np.maximum(1 - np.vecdot(unit[edges[:, 0]], unit[edges[:, 1]]), SMALLEST_WEIGHT))


def centralities(edges: Indices, weights: Reals) -> Reals:
    """[measure, node] in the order of `CENTRALITIES`, for the nodes that have edges. "Relative" is per edge."""
    _, renumbered, edge_count = np.unique(edges, return_inverse=True, return_counts=True)
    degree = np.bincount(renumbered.ravel(), np.repeat(weights, 2))
    closeness, betweenness = closeness_and_betweenness(renumbered, weights, len(degree))
    return np.stack([degree, degree / edge_count, closeness, closeness / edge_count, betweenness])


def descriptor(edges: Indices, weights: Reals) -> Reals:
    """The mean weight, then ten evenly spaced percentiles of each centrality, as in `NAMES`."""
    percentiles = np.percentile(centralities(edges, weights), PERCENTILES, axis=1)
    return np.concatenate([[weights.mean()], percentiles.T.ravel()])
