"""A trained model on disk: JSON and NumPy arrays, so loading runs no pickle and needs no particular scikit-learn."""

import hashlib
import io
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field, JsonValue, ValidationError

from tbdask.errors import UsageError
from tbdask.locations import Location, put, sizes_below
from tbdask.models.model import ESTIMATORS, Classifier, Model
from tbdask.store.files import write_json

FORMAT_VERSION = 1

_DESCRIPTION = "model.json"


class Provenance(BaseModel, frozen=True):
    """How the training features were made. New scans must be described in the same way."""

    feature_settings: dict[str, JsonValue]
    method_versions: dict[str, int]
    mask_sources: list[str]
    image_hashes: list[str]


class SavedModel(NamedTuple):
    model: Model
    provenance: Provenance


class _Header(BaseModel):
    """What every format, past or future, holds."""

    format_version: int
    model: str


class _Description(_Header):
    classes: dict[str, tuple[str, ...]]  # by label
    provenance: Provenance
    arrays_sha256: str = Field(pattern="^[0-9a-f]{64}$")
    feature_names: tuple[str, ...]


def save_model(folder: Location, model: Model, provenance: Provenance) -> None:
    """Write to `folder`, which holds the old model or the new one at every moment.

    The arrays' file is named after its content, so replacing the description switches to it in one step.
    """
    packed = _pack(model)
    description = _Description(
        format_version=FORMAT_VERSION,
        model=model.name,
        classes={label: classifier.classes for label, classifier in model.classifiers.items()},
        provenance=provenance,
        arrays_sha256=hashlib.sha256(packed).hexdigest(),
        feature_names=model.feature_names,
    )
    arrays_file = _arrays_file(folder, description)
    put(arrays_file, packed)
    write_json(folder / _DESCRIPTION, description)
    for name in sizes_below(folder):
        if name.startswith("arrays-") and name != arrays_file.name:
            (folder / name).unlink(missing_ok=True)


def load_model(folder: Location) -> SavedModel:
    """Read the model in `folder`, which is an earlier run's OUT or OUT/model."""
    found = [place for place in (folder / "model", folder) if (place / _DESCRIPTION).is_file()]
    if not found:
        raise UsageError(f"There is no model in {folder}. Give --model the output folder of a run with --labels.")
    try:
        return _load(found[0])
    except ValidationError as error:
        raise _damaged(found[0], f"{_DESCRIPTION} is cut short or was edited") from error
    except OSError as error:
        raise _damaged(found[0], f"{error.filename}: {error.strerror}") from error
    except KeyError as error:
        raise _damaged(found[0], f"{_DESCRIPTION} lists a label that has no arrays") from error


def _load(folder: Location) -> SavedModel:
    text = (folder / _DESCRIPTION).read_bytes()
    header = _Header.model_validate_json(text)
    if header.format_version > FORMAT_VERSION or header.model not in ESTIMATORS:
        raise UsageError(
            f"The model in {folder} ('{header.model}', format {header.format_version}) was saved by a newer tbdask. "
            "Upgrade tbdask, or train the model again."
        )
    description = _Description.model_validate_json(text)
    arrays_file = _arrays_file(folder, description)
    packed = arrays_file.read_bytes()
    if hashlib.sha256(packed).hexdigest() != description.arrays_sha256:
        raise _damaged(folder, f"{arrays_file.name} does not match its checksum")
    return SavedModel(_unpack(packed, description), description.provenance)


def _pack(model: Model) -> bytes:
    """An npz file. Labels go by position, since their names can hold any character."""
    arrays: dict[str, NDArray[Any]] = {}
    for position, classifier in enumerate(model.classifiers.values()):
        arrays |= {f"{position}.{name}": array for name, array in classifier.estimator.to_arrays().items()}
    buffer = io.BytesIO()
    np.savez(buffer, allow_pickle=False, **arrays)
    return buffer.getvalue()


def _unpack(packed: bytes, description: _Description) -> Model:
    arrays = np.load(io.BytesIO(packed), allow_pickle=False)
    classifiers = {}
    for position, (label, classes) in enumerate(description.classes.items()):
        own = {key.partition(".")[2]: arrays[key] for key in arrays if key.startswith(f"{position}.")}
        classifiers[label] = Classifier(classes, ESTIMATORS[description.model].from_arrays(own))
    return Model(description.model, description.feature_names, classifiers)


def _arrays_file(folder: Location, description: _Description) -> Location:
    return folder / f"arrays-{description.arrays_sha256[:16]}.npz"


def _damaged(folder: Location, cause: str) -> UsageError:
    return UsageError(f"The model in {folder} is damaged ({cause}). Copy the whole folder again, or train it again.")
