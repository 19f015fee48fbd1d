"""Five coordinates for each node of a weighted graph."""

from typing import Literal

import numpy as np

from tbdask.arrays import Floats, Indices, Reals
from tbdask.graphs.descriptor import centralities
from tbdask.graphs.node2vec import node2vec

Embedding = Literal["centrality", "node2vec"]
COMPONENTS = 5


def embed(edges: Indices, weights: Reals, method: Embedding) -> Floats:
    """[node, component], for the nodes that have edges, in rising order. As in the paper, centralities skip PCA."""
    if method == "centrality":
        return np.ascontiguousarray(centralities(edges, weights).T, np.float32)
    return principal_components(node2vec(edges, weights))


def principal_components(vectors: Floats) -> Floats:
    """Each has its longer tail on the positive side. Those that a tiny graph lacks are zero."""
    axes, sizes, _ = np.linalg.svd(vectors - vectors.mean(axis=0, dtype=np.float64), full_matrices=False)
    scores = (axes * sizes)[:, : min(COMPONENTS, len(vectors) - 1)]
    scores *= np.where((scores**3).sum(axis=0) < 0, -1, 1)
    return np.pad(scores, ((0, 0), (0, COMPONENTS - scores.shape[1]))).astype(np.float32)
