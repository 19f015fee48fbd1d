import igraph
import numpy as np
import pytest
from scipy.spatial.distance import correlation

from tbdask.graphs.descriptor import NAMES, centralities, descriptor, edge_weights


@pytest.mark.parametrize("seed", range(12))
def test_centralities_match_igraph(seed):
    """On several components, with nodes that have no edge, and at odd seeds with many tied paths."""
    rng = np.random.default_rng(seed)
    points = rng.random((80, 3))
    edges = np.argwhere(np.triu(np.linalg.norm(points[:, None] - points, axis=2) < 0.2 + seed / 60, k=1))
    weights = rng.choice([0.1, 0.2, 0.3], len(edges)) if seed % 2 else rng.lognormal(-5, 2, len(edges)) + 1e-6
    graph = igraph.Graph(80, edges, edge_attrs={"weight": weights})
    graph.vs.select(_degree=0).delete()
    share = [(len(graph.subcomponent(node)) - 1) / (graph.vcount() - 1) for node in graph.vs]
    strength, closeness = (
        np.array(graph.strength(weights="weight")),
        np.multiply(graph.closeness(weights="weight"), share),
    )
    expected = (
        strength,
        strength / graph.degree(),
        closeness,
        closeness / graph.degree(),
        graph.betweenness(weights="weight"),
    )
    np.testing.assert_allclose(centralities(edges, weights), expected, rtol=1e-9, atol=1e-9)


def test_descriptor_of_a_path_worked_by_hand():
    values = dict(zip(NAMES, descriptor(np.array([[0, 1], [1, 2]]), np.array([1.0, 3.0])), strict=True))
    assert len(values) == 51
    assert values["weight_mean"] == 2
    assert (values["degree_p000"], values["degree_p100"], values["relative_degree_p100"]) == (1, 4, 3)
    assert (values["closeness_p000"], values["closeness_p100"]) == pytest.approx((2 / 7, 2 / 4))
    assert (values["betweenness_p044"], values["betweenness_p078"]) == pytest.approx((0, 5 / 9))


def test_weights_are_correlation_distances_with_a_floor_and_one_for_constants():
    a, b = np.random.default_rng(0).random((2, 28), np.float32)
    features = np.stack([a, b, 3 * a + 1, np.full(28, 0.1, np.float32)])
    weights = edge_weights(features, np.array([[0, 1], [0, 2], [0, 3]]))
    np.testing.assert_allclose(weights, [correlation(a, b), 1e-6, 1], rtol=1e-5)
