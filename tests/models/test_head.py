import copy

import numpy as np
import pytest
from sklearn.linear_model import RidgeClassifier

from tbdask.models.head import DeepHead

pytest.importorskip("timm")

import torch

from tbdask.models.head_network import Network
from tbdask.texture.trunk import Trunk


def slices(count, width=24, seed=0):
    """Activations, a label of two classes and one of three. None is a linear function of the activations."""
    values = np.random.default_rng(seed).normal(size=(count, width))
    values[:, :3] *= 3
    labels = np.c_[values[:, 0] * values[:, 1] > 0, np.digitize(np.abs(values[:, 2]), [1.3, 2.9])]
    return (100 + 20 * values).astype(np.float16), labels


def assert_same(first, second):
    np.testing.assert_equal(first.to_arrays(), second.to_arrays())


def test_the_head_learns_what_a_linear_model_cannot():
    (X, y), (new_X, new_y) = slices(600, 8), slices(300, 8, seed=1)
    some_missing = np.where(np.random.default_rng(2).random(y.shape) < 0.2, -1, y)
    head = DeepHead(epochs=8).fit(X, some_missing)
    arrays, features = head.to_arrays(), head.transform(new_X)
    assert (features.shape, features.dtype, arrays["first.weight"].shape) == ((300, 512), np.float32, (1024, 8))
    logits = features @ arrays["output.weight"].T + arrays["output.bias"]
    for label, found in enumerate([logits[:, 0] > 0, logits[:, 1:].argmax(axis=1)]):
        assert RidgeClassifier().fit(X.astype(float), y[:, label]).score(new_X, new_y[:, label]) < 0.65
        assert np.mean(found == new_y[:, label]) > 0.8


def test_gradients_added_in_parts_are_autograds():
    torch.manual_seed(0)
    network, values = Network(None, 8, 1), torch.randn(6, 8, requires_grad=True)
    leaves = values, network.first.weight, network.first.bias, network.second.weight, network.second.bias
    plain = ((values @ leaves[1].T + leaves[2]).relu() @ leaves[3].T + leaves[4]).relu()
    for part in values.split(4):
        network(part).square().sum().backward()
    for leaf, expected in zip(leaves, torch.autograd.grad(plain.square().sum(), leaves), strict=True):
        np.testing.assert_allclose(leaf.grad, expected, atol=1e-4)


def test_slices_without_labels_change_nothing():
    X, y = slices(70)
    y[40:] = -1
    assert_same(DeepHead(2).fit(X, y), DeepHead(2).fit(X[:40], y[:40]))


def test_a_missing_label_trains_no_output():
    X, y = slices(60)
    y[:, 0] = -1
    before, after = (DeepHead(epochs).fit(X, y).to_arrays()["output.weight"] for epochs in (0, 2))
    np.testing.assert_allclose(after[0], before[0], rtol=1e-3)  # but for weight decay
    assert not np.allclose(after[1], before[1], rtol=0.1)


def test_the_seed_alone_decides():
    X, y = slices(40)
    before = torch.get_rng_state()
    head = DeepHead(1).fit(X, y)
    assert torch.equal(torch.get_rng_state(), before)
    torch.rand(1)
    assert_same(head, DeepHead(1).fit(X, y))
    assert not np.allclose(head.transform(X), DeepHead(1, random_state=1).fit(X, y).transform(X))


def test_the_scale_of_the_activations_does_not_matter():
    X, y = slices(60)
    small, large = (DeepHead(2).fit(X * factor, y).transform(X * factor) for factor in (2**-10, 2**7))
    np.testing.assert_allclose(small, large, atol=1e-3)


@pytest.mark.parametrize("level", [0, 0.1, 60000])
def test_slices_that_are_all_alike_give_finite_features(level):
    X, y = slices(31)
    assert np.isfinite(DeepHead(1).fit(np.full_like(X, level), y).transform(X)).all()


def test_bad_input_is_refused():
    X, y = slices(10)
    head = DeepHead(1).fit(X, y)
    with pytest.raises(ValueError, match="No slice has a label"):
        DeepHead(1).fit(X, np.full_like(y, -1))
    X[3, 3] = np.nan
    for use in head.transform, lambda X: DeepHead(1).fit(X, y):
        with pytest.raises(ValueError, match="finite"):
            use(X)


def test_arrays_restore_the_head(tmp_path):
    X, y = slices(40)
    head = DeepHead(1).fit(X, y)
    np.savez(tmp_path / "head.npz", allow_pickle=False, **head.to_arrays())
    with np.load(tmp_path / "head.npz") as arrays:
        restored = DeepHead.from_arrays(arrays)
    np.testing.assert_array_equal(restored.transform(X), head.transform(X))
    assert restored.transform(X[:0]).shape == (0, 512)


def test_fine_tuning_changes_the_trunk_and_keeps_it():
    torch.manual_seed(0)
    trunk = Trunk.untrained("test_resnet", 32, 1)
    pictures = np.random.default_rng(0).integers(128, size=(31, 32, 32), dtype=np.uint8)
    y = np.arange(31)[:, None] % 2
    pictures[1::2, 8:24, 8:24] += 100
    head = DeepHead(2, lambda: copy.deepcopy(trunk)).fit(pictures, y)
    arrays, before = head.to_arrays(), trunk.network.state_dict()
    assert not np.allclose(arrays["trunk.network.conv1.0.weight"], before["conv1.0.weight"], rtol=1e-3)  # or decay
    np.testing.assert_array_equal(arrays["trunk.network.bn1.running_mean"], before["bn1.running_mean"])
    restored = DeepHead.from_arrays(arrays, lambda: copy.deepcopy(trunk))
    np.testing.assert_array_equal(restored.transform(pictures), head.transform(pictures))
