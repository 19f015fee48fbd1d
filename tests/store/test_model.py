import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tbdask.errors import UsageError
from tbdask.models.model import Classifier, Model
from tbdask.models.svm import TunedSVM
from tbdask.store.model import Provenance, load_model, save_model

PROVENANCE = Provenance(
    feature_settings={"step_mm": 15.0, "bands": [1, 2]},
    method_versions={"graph": 3},
    mask_sources=["given"],
    image_hashes=["ab"],
)
VALUES = np.random.default_rng(0).normal(size=(45, 4))
FEATURES = pd.DataFrame(VALUES, columns=list("dcba")).assign(scan=[f"{n:03}" for n in range(45)])
EMPTY = Model("svm", ("a",), {})


@pytest.fixture(scope="module")
def model():
    binary = Classifier(("LOW", "HIGH"), TunedSVM().fit(VALUES, (VALUES[:, 0] > 0).astype(int)))
    triple = Classifier(("x", "y", "z"), TunedSVM().fit(VALUES, VALUES[:, 1:].argmax(axis=1)))
    return Model("svm", tuple("dcba"), {"../каверна": binary, "Type": triple})


@pytest.fixture
def folder(tmp_path, model):
    save_model(tmp_path / "model", model, PROVENANCE)
    return tmp_path / "model"


def edit(folder, **changes):
    path = folder / "model.json"
    path.write_text(json.dumps(json.loads(path.read_bytes()) | changes))


def test_a_saved_model_predicts_exactly_the_same(folder, model):
    for place in (folder, folder.parent):
        loaded, provenance = load_model(place)
        predictions = loaded.predict(FEATURES[sorted(FEATURES)])
        pd.testing.assert_frame_equal(predictions, model.predict(FEATURES), check_exact=True)
        assert list(predictions) == ["scan", "../каверна", "Type=x", "Type=y", "Type=z"]
        assert provenance == PROVENANCE


def test_a_new_model_leaves_nothing_of_the_old(folder):
    save_model(folder, EMPTY, PROVENANCE)
    assert load_model(folder).model == EMPTY
    assert sorted(path.suffix for path in folder.parent.rglob("*.*")) == [".json", ".npz"]


def test_an_interrupted_save_keeps_the_old_model(folder, model, monkeypatch):
    write = Path.write_bytes

    def fill_the_disk(path, content):
        if path.suffix != ".json":
            return write(path, content)
        write(path, content[:10])
        raise OSError("No space left on device")

    monkeypatch.setattr(Path, "write_bytes", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        save_model(folder, EMPTY, PROVENANCE)
    assert load_model(folder).model.predict(FEATURES).equals(model.predict(FEATURES))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: (folder / "model.json").unlink(), "no model in"),
        (lambda folder: (folder / "model.json").write_text('{"format_v'), "damaged.*model.json"),
        (lambda folder: next(folder.glob("*.npz")).unlink(), "damaged.*npz"),
        (lambda folder: next(folder.glob("*.npz")).write_bytes(b"PK"), "damaged.*checksum"),
        (lambda folder: edit(folder, classes={name: ["0", "1"] for name in "abc"}), "damaged.*no arrays"),
        (lambda folder: edit(folder, format_version=2, classes=None), "newer tbdask"),
        (lambda folder: edit(folder, model="forest"), "newer tbdask"),
    ],
)
def test_a_bad_folder_is_explained(folder, damage, message):
    damage(folder)
    with pytest.raises(UsageError, match=message):
        load_model(folder)
