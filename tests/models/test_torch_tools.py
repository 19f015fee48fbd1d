from concurrent.futures import ThreadPoolExecutor

import pytest

torch = pytest.importorskip("torch")

from tbdask.models.torch_tools import load_weights, seeded, weights_of  # noqa: E402


def draws(seed):
    with seeded(seed):
        return [torch.rand(1).item() for _ in range(500)]


def test_a_seed_holds_in_threads_and_leaves_the_global_state_alone():
    before = torch.get_rng_state()
    with ThreadPoolExecutor(3) as pool:
        first, other, again = pool.map(draws, [1, 2, 1])
    assert first == again != other
    assert torch.equal(torch.get_rng_state(), before)


def test_weights_are_copies_that_restore_a_module():
    module = torch.nn.Sequential(torch.nn.Linear(3, 2), torch.nn.BatchNorm1d(2)).eval()
    points = torch.ones(4, 3)
    expected, saved = module(points), weights_of(module)
    torch.nn.init.zeros_(module[0].weight)
    load_weights(module, saved)
    assert torch.equal(module(points), expected)
