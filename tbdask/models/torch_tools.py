"""What the torch models share. Torch is optional, so import this module only where one of them is in use."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from threading import RLock
from typing import Any

import torch
from numpy.typing import NDArray

_GENERATOR_IN_USE = RLock()


def device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed torch inside the block, and put its random state back afterwards.

    A process has one such state, so threads take turns.
    """
    with (
        _GENERATOR_IN_USE,
        torch.random.fork_rng(devices=range(torch.cuda.device_count())),
        torch.backends.cudnn.flags(enabled=True, deterministic=True),
    ):
        torch.manual_seed(seed)
        yield


def weights_of(module: torch.nn.Module) -> dict[str, NDArray[Any]]:
    """Copies of the parameters and buffers, as plain arrays."""
    return {name: tensor.cpu().numpy().copy() for name, tensor in module.state_dict().items()}


def load_weights(module: torch.nn.Module, arrays: Mapping[str, NDArray[Any]]) -> None:
    """The reverse of `weights_of`. Arrays under other names are overlooked."""
    module.load_state_dict({name: torch.tensor(arrays[name]) for name in module.state_dict()})
