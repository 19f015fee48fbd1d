"""The layers of `DeepHead`, and their training. Importing this imports torch."""

import contextlib
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from tbdask.arrays import Floats, Indices
from tbdask.models.torch_tools import device, load_weights, seeded

# The paper's.
_WIDTHS = 1024, 512
_RATE = 0.01
_MOMENTUM = 0.9
_BATCH = 30
# The paper gives no values for these.
_DROPOUT = 0.5
_WEIGHT_DECAY = 5e-4
# These keep the paper's rate stable, whatever the trunk.
_INPUT_LENGTH = 16.0  # root mean square over the training slices
_LONGEST_HEAD_GRADIENT = 5.0
_LONGEST_TRUNK_GRADIENT = 0.1  # longer steps shift all activations by more than slices differ

_ACTIVATIONS_AT_ONCE = 256
_PIXELS_AT_ONCE_ON_CPU = 4 * 224**2  # going back through VGG19 takes much memory
_PICTURES_FOR_SCALING = 300

TrunkMaker = Callable[[], Any] | None


class _Wide(nn.Linear):  # type: ignore[misc]
    """Adds its weights' gradient in place. Autograd would make a new one each step, which takes as long as the rest."""

    def forward(self, values: Any) -> Any:
        def add_gradient(of_results: Any) -> None:
            if self.weight.grad is None:
                self.weight.grad = torch.zeros_like(self.weight)
            self.weight.grad.addmm_(of_results.T, values.detach())

        results = nn.functional.linear(values, self.weight.detach(), self.bias)
        if results.requires_grad:
            results.register_hook(add_gradient)
        return results


class Network(nn.Module):  # type: ignore[misc]
    def __init__(self, trunk: Any, inputs: int, outputs: int) -> None:
        super().__init__()
        self.trunk = trunk
        self.register_buffer("centre", torch.zeros(inputs))
        self.register_buffer("scale", torch.ones(1))
        self.first = _Wide(inputs, _WIDTHS[0])
        self.second = _Wide(*_WIDTHS)
        self.output = nn.Linear(_WIDTHS[1], outputs)
        # He's rule, for inputs of a set length rather than a set variance.
        nn.init.normal_(self.first.weight, std=math.sqrt(2) / _INPUT_LENGTH)
        nn.init.kaiming_normal_(self.second.weight)

    def forward(self, slices: Any, dropout: float = 0.0) -> Any:
        """The 512 layer."""
        values = (_activations(self.trunk, slices) - self.centre) * self.scale
        for layer in self.first, self.second:
            values = nn.functional.dropout(layer(values).relu(), dropout)
        return values

    def features(self, slices: NDArray[Any]) -> Floats:
        features = np.empty((len(slices), _WIDTHS[1]), np.float32)
        with torch.inference_mode():
            for rows in _parts(np.arange(len(slices)), _at_once(slices)):
                features[rows] = self(_tensor(slices[rows])).cpu().numpy()
        if not np.isfinite(features).all():
            raise ValueError("The head's inputs or weights are not all finite.")
        return features


def trained(slices: NDArray[Any], labels: NDArray[np.int64], maker: TrunkMaker, epochs: int, seed: int) -> Network:
    labelled = np.flatnonzero((labels >= 0).any(axis=1))
    if not len(labelled):
        raise ValueError("No slice has a label.")
    outputs = [int(classes) if classes > 2 else 1 for classes in labels.max(axis=0) + 1]
    random = np.random.default_rng(seed)
    with seeded(seed), _without_denormals():
        trunk = _made(maker)
        sample = labelled if trunk is None else random.permutation(labelled)[:_PICTURES_FOR_SCALING]
        centre, scale = _scaling(trunk, slices, sample)
        network: Network = Network(trunk, len(centre), sum(outputs)).to(device())
        network.centre[:], network.scale[:] = centre, scale
        sgd = torch.optim.SGD(network.parameters(), _RATE, _MOMENTUM, weight_decay=_WEIGHT_DECAY, fused=True)
        for _ in range(epochs):
            for batch in _parts(random.permutation(labelled), _BATCH):
                for rows in _parts(batch, _at_once(slices)):
                    logits = network.output(network(_tensor(slices[rows]), _DROPOUT))
                    _loss(logits.split(outputs, dim=1), _tensor(labels[rows])).backward()
                _clip([network.first, network.second, network.output], _LONGEST_HEAD_GRADIENT)
                if trunk is not None:
                    _clip([trunk], _LONGEST_TRUNK_GRADIENT)
                sgd.step()
                sgd.zero_grad(set_to_none=False)
        sgd.zero_grad()
    return network


def restored(arrays: Mapping[str, NDArray[Any]], maker: TrunkMaker) -> Network:
    with seeded(0):  # leaves the caller's random numbers alone
        network = Network(_made(maker), len(arrays["centre"]), len(arrays["output.bias"]))
    load_weights(network, arrays)
    return network.to(device())  # type: ignore[no-any-return]


def _made(maker: TrunkMaker) -> Any:
    """Batch norm keeps its pretrained statistics, so a batch can be taken in parts."""
    return maker().to(device()).eval() if maker else None


def _scaling(trunk: Any, slices: NDArray[Any], sample: Indices) -> tuple[Any, float]:
    """Each activation's mean, and one factor for all: a factor each would blow up those that are nearly always 0."""
    sums: Any = 0.0
    squares: Any = 0.0
    with torch.no_grad():
        for rows in _parts(sample, _at_once(slices)):
            values = _activations(trunk, _tensor(slices[rows])).double()
            sums, squares = sums + values.sum(dim=0), squares + values.square().sum()
    centre, mean_square = sums / len(sample), float(squares) / len(sample)
    if not math.isfinite(mean_square):
        raise ValueError("The head's inputs are not all finite.")
    variance = max(mean_square - float(centre.square().sum()), 1e-6 * mean_square)  # slices may all be alike
    return centre, _INPUT_LENGTH / math.sqrt(variance or 1.0)


def _loss(logits: tuple[Any, ...], labels: Any) -> Any:
    """These slices' share of a batch's mean cross-entropy. A missing label adds nothing."""
    # One output is the logit of class 1 against class 0.
    full = [nn.functional.pad(label, (1, 0)) if label.shape[1] == 1 else label for label in logits]
    losses = [
        nn.functional.cross_entropy(label, classes, ignore_index=-1, reduction="sum")
        for label, classes in zip(full, labels.T, strict=True)
    ]
    return sum(losses) / (_BATCH * len(logits))


def _clip(parts: list[Any], longest: float) -> None:
    weights = [weight for part in parts for weight in part.parameters() if weight.grad is not None]
    length = nn.utils.get_total_norm([weight.grad for weight in weights])
    if length > longest:  # clip_grad_norm_ would also multiply by 1
        nn.utils.clip_grads_with_norm_(weights, longest, length)


def _activations(trunk: Any, slices: Any) -> Any:
    return slices.float() if trunk is None else trunk(slices)


def _at_once(slices: NDArray[Any]) -> int:
    if slices.ndim == 2:
        return _ACTIVATIONS_AT_ONCE
    return max(1, _PIXELS_AT_ONCE_ON_CPU // math.prod(slices.shape[1:])) if device().type == "cpu" else _BATCH


def _parts(rows: Indices, size: int) -> Iterator[Indices]:
    return (rows[start : start + size] for start in range(0, len(rows), size))


def _tensor(values: NDArray[Any]) -> Any:
    return torch.from_numpy(values).to(device())


@contextlib.contextmanager
def _without_denormals() -> Iterator[None]:
    """The gradients of slices that are well learnt become so small that a CPU would crawl through them."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
