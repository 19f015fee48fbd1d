import json
from pathlib import Path

import numpy as np
import pytest

from tbdask.errors import UsageError
from tbdask.models.svm import TunedSVM
from tbdask.store.model import Provenance, SavedClassifier, SavedModel, load_model, save_model

PROVENANCE = Provenance(
    settings={"step_mm": 15.0, "bands": [1, 2]},
    method_versions={"graph": 3},
    backbone_sha256="",
    sides_swapped=False,
    clinical={"Age": True},
    mask_sources=["given"],
    image_hashes=["ab"],
    patient_hashes=["cd"],
)
VALUES = np.random.default_rng(0).normal(size=(45, 4))
CLASSES = [{"../каверна": ("LOW", "HIGH")}, {"Type": ("x", "y", "z")}]
EMPTY = SavedModel("svm", [], PROVENANCE)


@pytest.fixture(scope="module")
def svms():
    return [TunedSVM().fit(VALUES, classes) for classes in (VALUES[:, 0] > 0, VALUES[:, 1:].argmax(axis=1))]


@pytest.fixture
def folder(tmp_path, svms):
    classifiers = [SavedClassifier(classes, {}, svm.to_arrays()) for classes, svm in zip(CLASSES, svms, strict=True)]
    save_model(tmp_path / "model", SavedModel("svm", classifiers, PROVENANCE))
    return tmp_path / "model"


def assert_predicts_the_same(model, svms):
    assert [classifier.classes for classifier in model.classifiers] == CLASSES
    for (*_, arrays), svm in zip(model.classifiers, svms, strict=True):
        np.testing.assert_array_equal(TunedSVM.from_arrays(arrays).predict_proba(VALUES), svm.predict_proba(VALUES))


def edit(folder, **changes):
    path = folder / "model.json"
    path.write_text(json.dumps(json.loads(path.read_bytes()) | changes))


def test_a_saved_model_predicts_exactly_the_same(folder, svms):
    for place in (folder, folder.parent):
        assert_predicts_the_same(model := load_model(place), svms)
        assert model.provenance == PROVENANCE


def test_a_new_model_leaves_nothing_of_the_old(folder):
    save_model(folder, EMPTY)
    assert load_model(folder).classifiers == []
    assert sorted(path.suffix for path in folder.parent.rglob("*.*")) == [".json", ".npz"]


def test_an_interrupted_save_keeps_the_old_model(folder, svms, monkeypatch):
    write = Path.write_bytes

    def fill_the_disk(path, content):
        if path.suffix != ".json":
            return write(path, content)
        write(path, content[:10])
        raise OSError("No space left on device")

    monkeypatch.setattr(Path, "write_bytes", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        save_model(folder, EMPTY)
    assert_predicts_the_same(load_model(folder), svms)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: (folder / "model.json").unlink(), "no model in"),
        (lambda folder: (folder / "model.json").write_text('{"format_v'), "damaged.*model.json"),
        (lambda folder: next(folder.glob("*.npz")).unlink(), "damaged.*npz"),
        (lambda folder: next(folder.glob("*.npz")).write_bytes(b"PK"), "damaged.*checksum"),
        (lambda folder: edit(folder, classifiers=[{name: ["0", "1"]} for name in "abc"]), "damaged.*no arrays"),
        (lambda folder: edit(folder, format_version=2, classifiers=None), "newer tbdask"),
        (lambda folder: edit(folder, model="forest"), "newer tbdask"),
    ],
)
def test_a_bad_folder_is_explained(folder, damage, message):
    damage(folder)
    with pytest.raises(UsageError, match=message):
        load_model(folder)
