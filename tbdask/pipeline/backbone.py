"""The pretrained network behind the deep slice features. Torch is imported only where it is used."""

import difflib
import functools
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from tbdask.errors import UsageError
from tbdask.pipeline.extras import require_extra


@dataclass(frozen=True)
class Backbone:
    name: str
    weights: Path | None  # None: from the Hugging Face hub
    sha256: str  # of the trunk's weights, wherever they came from
    pixels: int
    cells: int

    @classmethod
    def checked(cls, name: str, weights: Path | None, pixels: int, cells: int) -> Self:
        """UsageError unless the packages are there, the network takes these sizes, and all its weights are at hand."""
        _, sha256 = _pretrained(name, weights, pixels, cells)
        return cls(name, weights.absolute() if weights else None, sha256, pixels, cells)

    def activations(self, pictures: NDArray[np.uint8]) -> NDArray[np.float16]:
        """[slice, value]"""
        values: NDArray[np.float16] = _frozen(self).activations(pictures)
        return values

    def trunk(self) -> Any:
        """A new torch module with these weights, from pictures to activations."""
        trunk, sha256 = _pretrained(self.name, self.weights, self.pixels, self.cells)
        if sha256 != self.sha256:
            raise UsageError(
                f"{self.weights or 'The Hugging Face cache'} holds other weights for {self.name} than are expected "
                f"({sha256[:12]}, not {self.sha256[:12]}). Give every machine the same file, as weights in [deep]."
            )
        return trunk

    def fault(self) -> str | None:
        """Why this process cannot load these very weights."""
        try:
            _frozen(self)
        except UsageError as error:
            return str(error)
        return None


@functools.lru_cache(maxsize=1)
def _frozen(backbone: Backbone) -> Any:
    """A worker loads the network once."""
    trunk = backbone.trunk()

    import torch

    from tbdask.models.torch_tools import device

    torch.set_num_threads(1)
    return trunk.to(device())


def _pretrained(name: str, weights: Path | None, pixels: int, cells: int) -> tuple[Any, str]:
    """The trunk, and the hash of its weights."""
    require_extra("A deep feature", "torch", "timm")

    from tbdask.models.torch_tools import seeded
    from tbdask.pipeline import checkpoints
    from tbdask.texture.trunk import Trunk

    config = _config(name)
    with seeded(0):  # leaves the caller's random numbers alone
        trunk = Trunk.untrained(name, pixels, cells)
    checkpoints.load(trunk.network, name, config, weights)
    return trunk, checkpoints.sha256(trunk.network)


def _config(name: str) -> Any:
    """What timm knows of a model's weights, if it lists any."""
    import timm

    known = timm.list_models(include_tags=True) + timm.list_models()
    if name not in known:
        close = difflib.get_close_matches(name, known)
        raise UsageError(
            f"timm has no model {name!r}. Set backbone in [deep] to "
            + (f"another, such as {' or '.join(dict.fromkeys(close))}." if close else "one of timm.list_pretrained().")
        )
    return timm.get_pretrained_cfg(name)
