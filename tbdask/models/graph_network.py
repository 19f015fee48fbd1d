"""The network of Tixier et al. and its training. Needs torch."""

from collections.abc import Mapping
from math import ceil, inf
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn
from torch.nn.functional import cross_entropy

from tbdask.arrays import Floats, Indices, Mask, Reals
from tbdask.models.histograms import BINS
from tbdask.models.torch_tools import device, load_weights, seeded, weights_of

KERNELS, DROPOUT, BATCH, PATIENCE = (3, 4, 5, 6), 0.3, 32, 5
LEARNING_RATE = 1e-3

Weights = Mapping[str, NDArray[Any]]


class Branch(nn.Module):  # type: ignore[misc]
    def __init__(self, channels: int, kernel: int) -> None:
        super().__init__()
        side = ((BINS - kernel + 1) // 2 - kernel + 1) // 2
        self.outputs = 96 * side**2
        self.seen = 4 * side + 3 * (kernel - 1)  # pooling drops whatever comes of the bins beyond
        self.layers = nn.Sequential(*_stage(channels, 64, kernel), *_stage(64, 96, kernel), nn.Flatten())

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return self.layers(images[..., : self.seen, : self.seen])


class Network(nn.Module):  # type: ignore[misc]
    """From images to logits."""

    def __init__(self, channels: int, classes: int) -> None:
        super().__init__()
        self.branches = nn.ModuleList(Branch(channels, kernel) for kernel in KERNELS)
        joined = sum(branch.outputs for branch in self.branches)
        self.head = nn.Sequential(
            nn.Dropout(DROPOUT), nn.Linear(joined, 128), nn.ReLU(), nn.Dropout(DROPOUT), nn.Linear(128, classes)
        )
        self.to(memory_format=torch.channels_last)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return self.head(torch.cat([branch(images) for branch in self.branches], dim=1))


def train(images: Floats, classes: Indices, held_out: Mask, epochs: int, seed: int) -> tuple[Weights, int]:
    """The weights that did best on the `held_out` scans, and the number of epochs run. All classes count alike."""
    inputs, truth = _tensor(images), torch.tensor(classes, device=device())
    learning, checking = (torch.tensor(np.flatnonzero(part)) for part in (~held_out, held_out))
    importance = torch.tensor(_balancing(classes, held_out), dtype=torch.float32, device=device())
    with seeded(seed):
        network = Network(images.shape[1], int(classes.max()) + 1).to(device())
        optimiser = torch.optim.Adam(network.parameters(), LEARNING_RATE, fused=True)
        best, lowest_loss, last_gain = (-inf, -inf), inf, 0
        for epoch in range(1, epochs + 1):
            network.train()
            for batch in learning[torch.randperm(len(learning))].tensor_split(ceil(len(learning) / BATCH)):
                optimiser.zero_grad()
                losses = cross_entropy(network(inputs[batch]), truth[batch], reduction="none")
                (losses @ importance[batch]).backward()
                optimiser.step()
            with torch.no_grad():
                scores = network.eval()(inputs[checking])
            accuracy = round(float(importance[checking][scores.argmax(dim=1) == truth[checking]].sum()), 4)
            loss = float(cross_entropy(scores, truth[checking], reduction="none") @ importance[checking])
            if (accuracy, -loss) > best:
                best, weights, last_gain = (accuracy, -loss), weights_of(network), epoch
            if loss < lowest_loss:
                lowest_loss, last_gain = loss, epoch
            if epoch - last_gain >= PATIENCE:
                break
    return weights, epoch


def logits(weights: Weights, images: Floats, classes: int) -> Reals:
    """One scan at a time, so that a scan's result does not depend on its batch."""
    with torch.device("meta"):  # draws no random weights
        network = Network(images.shape[1], classes)
    load_weights(network.to_empty(device=device()).eval(), weights)
    with torch.no_grad():
        return np.asarray(torch.cat([network(image) for image in _tensor(images).split(1)]).cpu().numpy(), np.float64)


def _stage(inputs: int, outputs: int, kernel: int) -> list[nn.Module]:
    """Pooling before the ReLU gives the same for a quarter of the work."""
    return [nn.Conv2d(inputs, outputs, kernel), nn.MaxPool2d(2), nn.ReLU(), nn.Dropout(DROPOUT)]


def _tensor(images: Floats) -> torch.Tensor:
    return torch.tensor(images, device=device()).contiguous(memory_format=torch.channels_last)


def _balancing(classes: Indices, held_out: Mask) -> Reals:
    """Each scan's weight. They add up to 1 for each class, on each side of the split."""
    cells = 2 * classes + held_out
    return np.asarray(1 / np.bincount(cells)[cells])
