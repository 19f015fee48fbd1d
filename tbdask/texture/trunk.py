"""A timm network without its classifier, from grey pictures to a pooled feature map. Importing this imports torch."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import timm
import torch
from numpy.typing import NDArray

from tbdask.errors import UsageError

_PICTURES_AT_ONCE = {"cpu": 1, "cuda": 32}  # on a CPU, more would gain little, and round differently
_LARGEST = float(np.finfo(np.float16).max)


class Trunk(torch.nn.Module):  # type: ignore[misc]
    """uint8 [slice, pixels, pixels] to float32 [slice, channels × cells × cells]."""

    def __init__(self, network: Any, pixels: int, cells: int) -> None:
        super().__init__()
        self.network = network.eval()
        self.cells = cells
        for name in "mean", "std":
            levels = 255 * torch.tensor(network.pretrained_cfg[name]).view(1, -1, 1, 1)
            self.register_buffer(name, levels, persistent=False)
        self.width = self._tried(pixels).shape[1] * cells**2
        self.to(memory_format=torch.channels_last).eval()

    @classmethod
    def untrained(cls, name: str, pixels: int, cells: int) -> Trunk:
        # VGG's fc6 and fc7 would take 480 MB, only to be dropped.
        narrow = {"mlp_ratio": 1 / 4096} if timm.models.is_model_in_modules(name, ["vgg"]) else {}
        return cls(timm.create_model(name, num_classes=0, **narrow), pixels, cells)

    def forward(self, pictures: Any) -> Any:
        maps = _as_maps(self._features(pictures), self.network)
        return torch.nn.functional.adaptive_avg_pool2d(maps, self.cells).flatten(1)

    def activations(self, pictures: NDArray[np.uint8]) -> NDArray[np.float16]:
        values = np.empty((len(pictures), self.width), np.float16)
        device = self.mean.device
        at_once = _PICTURES_AT_ONCE[device.type]
        with torch.inference_mode():
            for start in range(0, len(pictures), at_once):
                batch = torch.from_numpy(pictures[start : start + at_once].copy()).to(device)
                values[start : start + at_once] = self(batch).clamp(-_LARGEST, _LARGEST).cpu().numpy()
        return values

    def _features(self, pictures: Any) -> Any:
        colours = (pictures[:, None] - self.mean) / self.std
        return self.network.forward_features(colours.contiguous(memory_format=torch.channels_last))

    def _tried(self, pixels: int) -> Any:
        """The feature map of a black picture. The parts that only the classifier runs are dropped on the way."""
        config = self.network.pretrained_cfg
        name, own_pixels = config["architecture"], config["input_size"][-1]
        if config.get("fixed_input_size") and pixels != own_pixels:
            raise UsageError(f"{name} takes only pictures of {own_pixels} pixels. Set pixels = {own_pixels} in [deep].")
        try:
            features, in_trunk = _run(self.network, self._features, torch.zeros(1, pixels, pixels))
            _, in_classifier = _run(self.network, self.network.forward_head, features)
        except AssertionError, RuntimeError, ValueError:
            raise UsageError(
                f"{name} cannot take pictures of {pixels} pixels. Set pixels = {own_pixels} in [deep]."
            ) from None
        for part in in_classifier - in_trunk:
            setattr(self.network, part, torch.nn.Identity())
        maps = _as_maps(features, self.network)
        if self.cells > (side := maps.shape[-1]):
            raise UsageError(
                f"At {pixels} pixels, {name} gives a map of {side} × {side}, too small for {self.cells} × {self.cells} "
                f"cells. Set cells = {side} in [deep]."
            )
        return maps


def _run(network: Any, function: Callable[[Any], Any], values: Any) -> tuple[Any, set[str]]:
    """The function's result, and the names of the network's parts that it ran."""
    ran: set[str] = set()
    hooks = [
        module.register_forward_pre_hook(lambda *_, name=name: ran.add(name))
        for name, part in network.named_children()
        for module in part.modules()
    ]
    with torch.no_grad():
        result = function(values)
    for hook in hooks:
        hook.remove()
    return result, ran


def _as_maps(features: Any, network: Any) -> Any:
    """[slice, channel, row, column], from whatever a network gives."""
    if isinstance(features, list | tuple):  # one for each branch, the coarsest last
        features = features[-1]
    if features.ndim == 2:
        return features[:, :, None, None]
    if features.ndim == 3:  # tokens, with class tokens before the patches
        side = max(1, math.isqrt(features.shape[1] - getattr(network, "num_prefix_tokens", 0)))
        features = features[:, -(side**2) :].unflatten(1, (side, side))
    elif features.shape[2] == features.shape[3]:  # maps are square, so the channels come first
        return features
    return features.permute(0, 3, 1, 2)
