"""A timm network's weights, from a file or the Hugging Face hub. Importing this imports torch."""

import contextlib
import hashlib
import logging
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import huggingface_hub
import safetensors.torch
import timm
import torch

from tbdask.errors import UsageError, explained, some
from tbdask.pipeline.old_weights import refuse_old_format

_WRAPPERS = "state_dict", "model"  # where training scripts keep the weights


def load(network: Any, name: str, config: Any, file: Path | None) -> None:
    """Gives the network all of its weights, or raises UsageError. Those of a classifier are passed over."""
    with _quiet():
        path = file or _from_hub(name, config)
        if not path.is_file():
            raise UsageError(f"There is no file {path}. {_advice(name, config)}")
        try:
            state = _read(path)
        except PermissionError as error:
            raise UsageError(explained(error)) from None
        except Exception as error:  # torch raises whatever its unpickler runs into
            refuse_old_format(path)
            raise UsageError(
                f"{path} is not a whole safetensors file, nor a torch state dict that loads without running code "
                f"({type(error).__name__}). {_advice(name, config)}"
            ) from None
        if (misfit := _misfit(network, state)) and _misfit(network, state := _converted(network, state)):
            raise UsageError(f"{path} does not hold the weights of {name}: {misfit}. {_advice(name, config)}")
        network.load_state_dict(state, strict=False)


def sha256(network: Any) -> str:
    digest = hashlib.sha256()
    for key, values in sorted(_weights(network).items()):
        digest.update(f"{key} {list(values.shape)}".encode())
        digest.update(values.contiguous().numpy())
    return digest.hexdigest()


def _weights(network: Any) -> dict[str, Any]:
    """Without batch norm's counters, which old files lack, and which change no result."""
    return {key: values for key, values in network.state_dict().items() if not key.endswith("num_batches_tracked")}


def _from_hub(name: str, config: Any) -> Path:
    """The cache is asked first, so a machine that has the file needs no network."""
    if not (config and config.hf_hub_id):
        raise UsageError(f"The Hugging Face hub has no weights for {name}. {_advice(name, config)}")
    file = config.hf_hub_id, _hub_file(config)
    if isinstance(cached := huggingface_hub.try_to_load_from_cache(*file), str):
        return Path(cached)
    try:
        # With no network, this fails at once, where the download would try again and again.
        huggingface_hub.get_hf_file_metadata(huggingface_hub.hf_hub_url(*file))
        return Path(huggingface_hub.hf_hub_download(*file))
    except Exception as error:  # of the hub, its HTTP client or the disk
        reason = str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
        raise UsageError(f"The weights of {name} cannot be downloaded ({reason}). {_advice(name, config)}") from None


def _hub_file(config: Any) -> str:
    return config.hf_hub_filename or "model.safetensors"


def _advice(name: str, config: Any) -> str:
    if config and config.hf_hub_id:
        source = f"Download https://huggingface.co/{config.hf_hub_id}/resolve/main/{_hub_file(config)}"
    else:
        source = f"Download {config.url}" if config and config.url else f"Save a state dict of {name}"
    return f"{source}, and give that file as weights in [deep]."


def _read(path: Path) -> dict[str, Any]:
    """The file is mapped, so that a classifier's weights are never read."""
    with path.open("rb") as file:
        is_safetensors = file.read(9)[8:] == b"{"  # a length, and then a JSON header
    if is_safetensors:
        state = safetensors.torch.load_file(path)
    else:
        state = torch.load(path, map_location="cpu", weights_only=True, mmap=True)
    state = next((state[key] for key in _WRAPPERS if isinstance(state.get(key), dict)), state)
    return {key: values for key, values in timm.models.clean_state_dict(state).items() if torch.is_tensor(values)}


def _misfit(network: Any, state: dict[str, Any]) -> str | None:
    wanted = _weights(network)
    if missing := [key for key in wanted if key not in state]:
        return f"it lacks {some(missing)}"
    if reshaped := [key for key, values in wanted.items() if state[key].shape != values.shape]:
        return f"it has other shapes for {some(reshaped)}"
    # A deeper network of the same family has every key of a shallower one.
    parts, own = {key.partition(".")[0] for key in wanted}, network.state_dict()
    if surplus := [key for key in state if key not in own and key.partition(".")[0] in parts]:
        return f"it also has {some(surplus)}"
    if broken := [key for key in wanted if not state[key].isfinite().all()]:
        return f"it has values that are not finite in {some(broken)}"
    return None


def _converted(network: Any, state: dict[str, Any]) -> dict[str, Any]:
    """Many families keep their weights under their authors' names, which timm translates as it loads them."""
    with contextlib.suppress(Exception):  # the family has no translation, or the file is of another family
        state = sys.modules[type(network).__module__].checkpoint_filter_fn(state, network)
    return state


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), huggingface_hub.utils.disable_progress_bars():
        yield
