from itertools import combinations, product

import numpy as np
import pytest
from sklearn.decomposition import PCA

from tbdask.graphs.descriptor import centralities
from tbdask.graphs.embeddings import embed, principal_components
from tbdask.graphs.node2vec import node2vec, random_walks
from tbdask.models.histograms import histograms, learn_borders, softened


def lungs():
    """Two grids, of 9 × 6 and 7 × 5 nodes."""
    grids = np.arange(54).reshape(9, 6), 54 + np.arange(35).reshape(7, 5)
    lines = [line for grid in grids for line in (*grid, *grid.T)]
    return np.concatenate([np.column_stack([line[:-1], line[1:]]) for line in lines])


def test_walks_follow_the_affinities():
    rng = np.random.default_rng(0)
    edges = np.array(list(combinations(range(6), 2))[1:] + list(combinations(range(6, 10), 2)))
    weights = rng.uniform(0.01, 1, len(edges))
    walks = np.concatenate([random_walks(edges, weights, rng) for _ in range(20)])
    steps, expected = np.zeros((2, 10, 10))
    np.add.at(steps, (walks[:, :-1], walks[:, 1:]), 1)
    expected[tuple(edges.T)] = expected[tuple(edges.T[::-1])] = np.exp(-weights / np.median(weights))
    assert walks.shape == (20 * 10 * 10, 80)
    assert np.bincount(walks[:, 0]).tolist() == [200] * 10
    assert not steps[expected == 0].any()
    assert steps / steps.sum(axis=1)[:, None] == pytest.approx(expected / expected.sum(axis=1)[:, None], abs=0.015)


def test_a_walk_chooses_rightly_among_edges_whose_affinities_underflow():
    edges = np.array([[0, 1], [0, 2], [0, 3], [4, 5], [5, 6], [6, 7], [7, 8]])
    walks = random_walks(edges, np.array([1, 1, 2, 1e-6, 1e-6, 1e-6, 1e-6]), np.random.default_rng(0))
    from_hub = walks[:, 1:][walks[:, :-1] == 0]
    assert np.bincount(from_hub, minlength=4) / len(from_hub) == pytest.approx([0, 0.5, 0.5, 0], abs=0.05)


def test_communities_that_only_the_weights_show_are_found():
    edges = np.array(list(combinations(range(60), 2)))
    community = np.arange(60) % 6
    weights = np.where(community[edges[:, 0]] == community[edges[:, 1]], 1e-3, 1.0)
    filler = 60 + np.array(list(combinations(range(60), 2)))  # which sets the median
    vectors = node2vec(np.concatenate([edges, filler]), np.concatenate([weights, np.full(len(filler), 0.2)]))[:60]
    nearest = np.linalg.norm(vectors[:, None] - vectors, axis=2).argsort(axis=1)[:, :10]
    assert (community[nearest] == community[:, None]).all()


def test_weights_alone_change_the_histograms_more_than_the_seed_does():
    edges = lungs()
    even = np.random.default_rng(0).uniform(0.08, 0.12, len(edges))
    walled = np.where(np.isin(edges, range(18)).sum(axis=1) == 1, 1, even)
    scans = [
        np.hstack([principal_components(node2vec(edges, weights, seed)) for seed in range(first, first + 4)])
        for weights in (even, walled)
        for first in (0, 4, 8)
    ]
    images = softened(histograms(scans, learn_borders(scans)))
    by_seed = [np.linalg.norm(a - b) for same in (images[:3], images[3:]) for a, b in combinations(same, 2)]
    by_weights = [np.linalg.norm(a - b) for a, b in product(images[:3], images[3:])]
    assert min(by_weights) > 1.5 * max(by_seed)


def test_components_are_those_of_scikit_learn_however_the_vectors_are_turned():
    rng = np.random.default_rng(0)
    vectors = rng.exponential(size=(200, 12)) * np.arange(1, 13)
    components = principal_components(vectors)
    assert np.abs(components) == pytest.approx(np.abs(PCA(5).fit_transform(vectors)), abs=1e-4)
    for _ in range(5):
        rotation = np.linalg.qr(rng.normal(size=(12, 12))).Q
        assert principal_components(vectors @ rotation) == pytest.approx(components, abs=1e-4)


def test_centralities_are_used_as_they_are():
    edges = lungs()
    weights = np.random.default_rng(0).uniform(0.1, 1, len(edges))
    assert embed(edges, weights, "centrality") == pytest.approx(centralities(edges, weights).T)


@pytest.mark.parametrize("method", ["centrality", "node2vec"])
@pytest.mark.parametrize("edges", [[[3, 7]], [[0, 1], [4, 9]], [[0, 1], [1, 2], [0, 2], [5, 6], [6, 8]]])
def test_tiny_graphs_have_a_repeatable_row_for_each_node_with_an_edge(method, edges):
    edges = np.array(edges)
    nodes, renumbered = np.unique(edges, return_inverse=True)
    weights = np.linspace(1e-6, 2, len(edges))
    embedding = embed(edges, weights, method)
    assert (embedding.shape, embedding.dtype) == ((len(nodes), 5), np.float32)
    assert np.isfinite(embedding).all()
    assert np.array_equal(embedding, embed(renumbered, weights, method))
