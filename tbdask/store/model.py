"""A trained model on disk: JSON and NumPy arrays, so loading runs no pickle and needs no particular scikit-learn."""

import hashlib
import io
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field, JsonValue, ValidationError

from tbdask.errors import UsageError
from tbdask.job import ModelName
from tbdask.locations import Location, put, sizes_below

FORMAT_VERSION = 1

DESCRIPTION = "model.json"


class Provenance(BaseModel, frozen=True):
    """How the model and its features were made. New scans must be described in the same way."""

    settings: dict[str, JsonValue]
    method_versions: dict[str, int]
    backbone_sha256: str  # empty without deep features
    sides_swapped: bool
    clinical: dict[str, bool]  # whether each column holds numbers
    mask_sources: list[str]
    image_hashes: list[str]
    patient_hashes: list[str]


class SavedClassifier(NamedTuple):
    classes: Mapping[str, tuple[str, ...]]  # by label
    thresholds: Mapping[str, float]
    arrays: Mapping[str, NDArray[Any]]


class SavedModel(NamedTuple):
    name: str
    classifiers: Sequence[SavedClassifier]
    provenance: Provenance
    sha256: str = ""  # of its description, which holds that of its arrays

    @property
    def classes(self) -> dict[str, tuple[str, ...]]:
        return {label: names for classifier in self.classifiers for label, names in classifier.classes.items()}


class _Header(BaseModel):
    """What every format, past or future, holds."""

    format_version: int
    model: str


class _Description(_Header):
    classifiers: list[dict[str, tuple[str, ...]]]  # each one's classes, by label
    thresholds: dict[str, float]
    provenance: Provenance
    arrays_sha256: str = Field(pattern="^[0-9a-f]{64}$")


def save_model(folder: Location, model: SavedModel) -> str:
    """Write to `folder`, which holds the old model or the new one at every moment. Returns its `sha256`.

    The arrays' file is named after its content, so replacing the description switches to it in one step.
    """
    packed = _pack(model.classifiers)
    description = _Description(
        format_version=FORMAT_VERSION,
        model=model.name,
        classifiers=[dict(classifier.classes) for classifier in model.classifiers],
        thresholds={label: cut for classifier in model.classifiers for label, cut in classifier.thresholds.items()},
        provenance=model.provenance,
        arrays_sha256=hashlib.sha256(packed).hexdigest(),
    )
    arrays_file = _arrays_file(folder, description)
    put(arrays_file, packed)
    put(folder / DESCRIPTION, text := description.model_dump_json(indent=1).encode())
    for name in sizes_below(folder):
        if name.startswith("arrays-") and name != arrays_file.name:
            (folder / name).unlink(missing_ok=True)
    return hashlib.sha256(text).hexdigest()


def load_model(folder: Location) -> SavedModel:
    """Read the model in `folder`, which is an earlier run's OUT or OUT/model."""
    found = [place for place in (folder / "model", folder) if (place / DESCRIPTION).is_file()]
    if not found:
        raise UsageError(f"There is no model in {folder}. Give --model the output folder of a run with --labels.")
    try:
        return _load(found[0])
    except ValidationError as error:
        raise _damaged(found[0], f"{DESCRIPTION} is cut short or was edited") from error
    except OSError as error:
        raise _damaged(found[0], f"{error.filename}: {error.strerror}") from error


def _load(folder: Location) -> SavedModel:
    text = (folder / DESCRIPTION).read_bytes()
    header = _Header.model_validate_json(text)
    if header.format_version > FORMAT_VERSION or header.model not in get_args(ModelName):
        raise UsageError(
            f"The model in {folder} ('{header.model}', format {header.format_version}) was saved by a newer tbdask. "
            "Upgrade tbdask, or train the model again."
        )
    description = _Description.model_validate_json(text)
    arrays_file = _arrays_file(folder, description)
    packed = arrays_file.read_bytes()
    if hashlib.sha256(packed).hexdigest() != description.arrays_sha256:
        raise _damaged(folder, f"{arrays_file.name} does not match its checksum")
    classifiers = _unpack(packed, description)
    if not all(classifier.arrays for classifier in classifiers):
        raise _damaged(folder, f"{DESCRIPTION} lists a label that has no arrays")
    return SavedModel(description.model, classifiers, description.provenance, hashlib.sha256(text).hexdigest())


def _pack(classifiers: Sequence[SavedClassifier]) -> bytes:
    """An npz file. Classifiers go by position, since their labels' names can hold any character."""
    arrays = {f"{n}.{name}": array for n, each in enumerate(classifiers) for name, array in each.arrays.items()}
    np.savez(buffer := io.BytesIO(), allow_pickle=False, **arrays)
    return buffer.getvalue()


def _unpack(packed: bytes, description: _Description) -> list[SavedClassifier]:
    arrays = np.load(io.BytesIO(packed), allow_pickle=False)
    return [
        SavedClassifier(
            classes,
            description.thresholds,
            {key.partition(".")[2]: arrays[key] for key in arrays if key.startswith(f"{n}.")},
        )
        for n, classes in enumerate(description.classifiers)
    ]


def _arrays_file(folder: Location, description: _Description) -> Location:
    return folder / f"arrays-{description.arrays_sha256[:16]}.npz"


def _damaged(folder: Location, cause: str) -> UsageError:
    return UsageError(f"The model in {folder} is damaged ({cause}). Copy the whole folder again, or train it again.")
