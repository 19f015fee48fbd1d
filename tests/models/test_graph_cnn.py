import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

torch = pytest.importorskip("torch")

from tbdask.models.graph_cnn import GraphCNN  # noqa: E402
from tbdask.models.graph_network import Network  # noqa: E402


def cohort(counts, seed=0):
    """Class k is shifted in the first column of channel k."""
    rng = np.random.default_rng(seed)
    classes = np.repeat(np.arange(len(counts)), counts)
    shifts = [1.5 * (np.arange(20) == 2 * k - 2) for k in classes]
    return [(rng.normal(size=(rng.integers(60, 90), 20)) + shift).astype(np.float32) for shift in shifts], classes


@pytest.fixture(scope="module")
def fitted():
    return GraphCNN("auto", epochs=8).fit(*cohort([5, 5, 5]))


def test_the_network_has_tixiers_size():
    assert sum(weights.numel() for weights in Network(10, 2).parameters()) == 1_395_458


def test_cropping_and_pooling_first_change_nothing():
    images = torch.randn(2, 3, 28, 28, generator=torch.Generator().manual_seed(0))
    for branch in Network(3, 2).eval().branches:
        plain = images
        for convolution in branch.layers[0], branch.layers[4]:
            plain = torch.max_pool2d(convolution(plain).relu(), 2)
        assert torch.allclose(branch(images), plain.flatten(1), atol=1e-5)


def test_three_classes_are_learnt_from_the_channels_that_differ(fitted):
    scans, classes = cohort([6, 6, 6], seed=1)
    assert fitted.channels_ == (1, 2)
    assert np.array_equal(fitted.predict(scans), classes)


def test_a_class_of_two_patients_is_learnt_and_keeps_its_share():
    scans, classes = cohort([14, 2])
    cnn = GraphCNN(epochs=6).fit(scans, classes)
    assert cnn.predict_proba(scans).mean(axis=0) == pytest.approx([14 / 16, 2 / 16], abs=0.01)
    scans, classes = cohort([10, 10], seed=1)
    assert roc_auc_score(classes, cnn.predict_proba(scans)[:, 1]) > 0.9


def test_training_stops_early_and_goes_back_to_its_best_epoch():
    scans, classes = cohort([6])[0], np.arange(6) % 2  # nothing to learn
    stopped = GraphCNN([1]).fit(scans, classes)
    assert 5 < stopped.epochs_ < 30
    shorter = GraphCNN([1], epochs=stopped.epochs_ - 5).fit(scans, classes)
    assert np.array_equal(stopped.predict_proba(scans), shorter.predict_proba(scans))


@pytest.mark.parametrize("groups", [None, np.array(list("aabcddef"))])
def test_the_seed_decides_and_neither_the_order_nor_the_global_state(groups):
    scans, classes = cohort([4, 4])
    state = torch.get_rng_state()

    def probabilities(order, seed):
        cnn = GraphCNN([1, 9], epochs=1, random_state=seed)
        cnn.fit([scans[i] for i in order], classes[order], None if groups is None else groups[order])
        return cnn.predict_proba(scans[:2])

    first = probabilities(np.arange(8), 0)
    assert np.array_equal(first, probabilities(np.random.default_rng(0).permutation(8), 0))
    assert not np.array_equal(first, probabilities(np.arange(8), 1))
    assert torch.equal(torch.get_rng_state(), state)


def test_plain_arrays_give_the_same_model_for_any_batch(fitted, tmp_path):
    np.savez(tmp_path / "cnn.npz", allow_pickle=False, **fitted.to_arrays())
    with np.load(tmp_path / "cnn.npz") as arrays:
        loaded = GraphCNN.from_arrays(arrays)
    scans, _ = cohort([2, 2], seed=2)
    assert np.array_equal(loaded.predict_proba(scans[1:2]), fitted.predict_proba(scans)[1:2])
    assert loaded.channels_ == fitted.channels_
    means = loaded.class_means()
    assert means.shape == (3, 10, 28, 28)
    assert means.sum(axis=(2, 3)) == pytest.approx(1, abs=1e-5)
    assert means[1, 0, 14:].sum() > 0.75 > 0.5 > means[0, 0, 14:].sum()


@pytest.mark.parametrize(
    ("settings", "counts", "columns", "message"),
    [
        ({"channels": [0]}, [2, 2], 20, "from 1 to 10"),
        ({"channels": [11]}, [2, 2], 20, "from 1 to 10"),
        ({"channels": []}, [2, 2], 20, "from 1 to 10"),
        ({"channels": "best"}, [2, 2], 20, "'best'"),
        ({"epochs": 0}, [2, 2], 20, "0 epochs"),
        ({}, [4], 20, "one class"),
        ({}, [1, 1], 20, "one group"),
        ({}, [2, 2], 5, "20 finite values"),
    ],
)
def test_bad_input_is_refused(settings, counts, columns, message):
    scans, classes = cohort(counts)
    with pytest.raises(ValueError, match=message):
        GraphCNN(**settings).fit([nodes[:, :columns] for nodes in scans], classes)
