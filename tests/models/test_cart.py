import numpy as np
import pytest
from sklearn.tree import DecisionTreeClassifier

from tbdask.models.cart import SMALLEST_LEAF
from tbdask.models.voters import Slices, Tree


@pytest.mark.parametrize("seed", range(6))
def test_every_depth_is_the_tree_of_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(3000, 20)).astype(np.float32)
    points[:, 1::4], points[:, 2::4], points[:, 7] = points[:, 1::4].clip(0), points[:, 2::4].round(), 3
    risk = points[:, 0] * points[:, 17] + points[:, 18] + rng.normal(size=3000)
    slices = Slices(points, np.digitize(risk, [0, 1][: 1 + seed % 2]), rng.uniform(0.1, 1, 3000))
    depths = 1, 3, 8
    for depth, tree in zip(depths, Tree.path(slices, depths), strict=True):
        expected = DecisionTreeClassifier(max_depth=depth, min_weight_fraction_leaf=SMALLEST_LEAF, random_state=0)
        np.testing.assert_allclose(tree.probabilities(points), expected.fit(*slices).predict_proba(points), atol=1e-9)


def test_a_cut_lies_midway_in_the_first_of_equal_columns_and_pure_nodes_stay_whole():
    column = np.float32([-3, -1, 2, 7])
    slices = Slices(np.column_stack([np.ones_like(column), column, -column]), np.array([0, 0, 1, 1]), np.ones(4))
    (tree,) = Tree.path(slices, [2])
    assert tree.columns[0] == 1
    assert tree.cuts.tolist() == [0.5, np.inf, np.inf]


def test_zeros_of_either_sign_are_one_value():
    (tree,) = Tree.path(Slices(np.float32([[-0.0], [0.0]]), np.array([0, 1]), np.ones(2)), [1])
    assert tree.cuts.tolist() == [np.inf]
