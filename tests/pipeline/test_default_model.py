"""The default job with labels, from the scans to the pages, and then its model on another cohort."""

import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import tbdask
from tbdask.phantom import Lesion, simulate_chest
from tbdask.store.folder import OutputFolder
from tests.pipeline.cohorts import save

TRAINING, EXTERNAL = range(20), range(20, 26)
TARGETS = ["PleurisyLeft", "PleurisyRight", "Relapse"]


def write(folder, numbers):
    """Fluid is planted by side, and only age tells of a relapse."""
    rows = []
    for n in numbers:
        left, right, relapse = n % 2, n // 2 % 2, n // 4 % 2
        lesions = [Lesion("effusion", side, volume_ml=70) for side, has in ((2, left), (1, right)) if has]
        chest = simulate_chest(n, scale=0.45, spacing_mm=(5 if n % 3 else 4.5, 2, 2), lesions=lesions)
        save(folder / "scans" / f"s{n}.nii.gz", chest.ct.voxels, chest.ct.grid)
        rows.append((f"s{n}", f"s{n}", "ABC"[n % 3], left, right, relapse, 30 + 30 * relapse + n % 7))
    table = pd.DataFrame(rows, columns=["scan", "patient", "Hospital", *TARGETS, "Age"])
    table.to_csv(folder / "labels.csv", index=False)
    return table.set_index("scan")


@pytest.fixture(scope="module")
def study(run, tmp_path_factory):
    """Runs on the training cohort."""
    folder = tmp_path_factory.mktemp("study")
    write(folder, TRAINING)

    def study(out=folder / "out", **changes):
        settings = {"labels": folder / "labels.csv", "targets": TARGETS, "clinical": "Age", **changes}
        return run(folder / "scans", out, features="slices,findings", models="default", **settings)

    return study


def test_findings_and_clinical_columns_are_learnt_and_named(study):
    results = study()
    auc = results.metrics.set_index(["model", "label"]).auc
    assert auc["default"].min() > 0.9
    assert auc["clinical-baseline", "Relapse"] > 0.9
    assert auc["clinical-baseline", "PleurisyLeft"] < 0.75
    assert auc["acquisition-baseline"].max() < 0.75
    gains = results.differences.set_index(["other", "label"]).auc_difference
    assert gains["clinical-baseline", "PleurisyLeft"] == pytest.approx(
        auc["default", "PleurisyLeft"] - auc["clinical-baseline", "PleurisyLeft"]
    )
    assert "Age 65" in (results.path / "reports" / "s5.html").read_text(encoding="utf-8")
    assert "5-fold" in (results.path / "index.html").read_text(encoding="utf-8")


def test_unlabelled_scans_come_and_go_without_training(run, study, tmp_path):
    trained = study()
    folder = shutil.copytree(trained.path.parent, tmp_path / "copy")
    out, table = folder / "out", pd.read_csv(folder / "labels.csv")
    model, new = out / "model" / "model.json", folder / "scans" / "s100.nii.gz"
    written = model.stat().st_mtime_ns

    def again():
        settings = {"features": "slices,findings", "models": "default", "targets": TARGETS, "clinical": "Age"}
        run(folder / "scans", out, labels=folder / "labels.csv", **settings)
        return OutputFolder.open(out).predictions()

    write(folder, [100])
    table.loc[len(table)] = {"scan": "s100", "Age": 64}
    table.to_csv(folder / "labels.csv", index=False)
    extended = again()
    assert "Age 64" in (out / "reports" / "s100.html").read_text(encoding="utf-8")
    aside = new.rename(tmp_path / new.name)
    assert again().table == OutputFolder.open(trained.path).predictions().table
    assert model.stat().st_mtime_ns == written

    aside.rename(new)
    next(model.parent.glob("arrays-*")).write_bytes(b"damaged")
    assert again().model_dump(exclude={"study"}) == extended.model_dump(exclude={"study"})  # which has a path
    assert model.stat().st_mtime_ns != written


def test_each_site_is_held_out_in_turn(study, tmp_path):
    results = study(shutil.copytree(study().path, tmp_path / "out"), site="Hospital")
    assert set(results.metrics.folds) == {3}


def test_external_validation_trains_nothing_and_leaves_out_known_patients(run, study, tmp_path, capsys):
    trained, table = study(), write(tmp_path, EXTERNAL)
    shutil.copy(trained.path.parent / "scans" / "s0.nii.gz", tmp_path / "scans" / "copy.nii.gz")
    table.loc["copy"] = table.loc["s20"].replace("s20", "Q")
    table.loc["s25", "patient"] = "S-03"
    table.replace({"Relapse": {0: "no", 1: "yes"}}).to_csv(tmp_path / "labels.csv")

    def again(labels):
        settings = {"model": trained.path, "features": "slices,findings", "models": None, "quiet": False}
        return run(tmp_path / "scans", tmp_path / "out", labels=labels, **settings)

    results, strangers = again(tmp_path / "labels.csv"), [f"s{n}" for n in range(20, 25)]
    assert "leaves out 2 scans" in capsys.readouterr().err
    assert not (results.path / "model").exists()
    predictions = results.predictions.set_index("scan")
    for row in results.metrics.itertuples():
        truth = table[row.label][strangers].astype(int)
        assert (row.model, row.scans, row.auc) == (
            "default",
            5,
            roc_auc_score(truth, predictions[row.label][strangers]),
        )
    assert len(results.metrics) == 3

    table[["Age"]].to_csv(tmp_path / "ages.csv")
    pd.testing.assert_frame_equal(again(tmp_path / "ages.csv").predictions.set_index("scan"), predictions)
    assert not (results.path / "metrics.csv").exists()
    assert np.ptp(again(None).predictions.Relapse) < np.ptp(predictions.Relapse) / 2
    assert "also takes Age" in capsys.readouterr().err


def test_a_swapped_table_is_read_for_the_models_own_side(run, study, tmp_path):
    trained = study(shutil.copytree(study().path, tmp_path / "trained"), targets="PleurisyLeft")
    table = write(tmp_path, EXTERNAL)
    table.rename(columns={"PleurisyLeft": "PleurisyRight", "PleurisyRight": "PleurisyLeft"}).to_csv(tmp_path / "t.csv")
    settings = {
        "model": trained.path,
        "features": "slices,findings",
        "models": None,
        "label_sides": "swapped",
        "trust_masks": True,
    }
    metrics = run(tmp_path / "scans", tmp_path / "out", labels=tmp_path / "t.csv", **settings).metrics
    assert list(metrics.loc[0, ["label", "auc"]]) == ["PleurisyLeft", 1]
    checkup = tbdask.check(tmp_path / "scans", model=trained.path, slices={"view": "whole"})
    assert "trained with each-lung" in checkup.blocking[0]


def test_the_severity_score_never_reaches_a_model(run, study, tmp_path):
    out = shutil.copytree(study().path, tmp_path / "out")
    score = np.random.default_rng(0).permutation([1, 5] * 10)
    table = {"Filename": [f"s{n}" for n in TRAINING], "md_Smoking": np.arange(20) % 2, "md_Severity": score}
    pd.DataFrame(table | {"SVR_Severity": np.where(score < 4, "HIGH", "LOW")}).to_csv(tmp_path / "t.csv", index=False)
    first = study(out, labels=tmp_path / "t.csv", targets=None, clinical=None).predictions
    assert "md_Severity" not in (out / "model" / "model.json").read_text()
    table = pd.read_csv(tmp_path / "t.csv").assign(md_Severity=3)
    table.to_csv(tmp_path / "t.csv", index=False)
    shutil.rmtree(out / "model")
    pd.testing.assert_frame_equal(study(out, labels=tmp_path / "t.csv", targets=None, clinical=None).predictions, first)
    with pytest.raises(tbdask.UsageError, match="never used"):
        study(out, labels=tmp_path / "t.csv", targets=None, clinical="md_Severity")


def test_a_scans_own_labels_cannot_move_its_prediction(study, tmp_path):
    """Sites fix the folds, so that one scan's labels can change and nothing else."""
    out, table = shutil.copytree(study().path, tmp_path / "out"), pd.read_csv(study().path.parent / "labels.csv")
    before = study(out, site="Hospital").predictions.set_index("scan")
    table.loc[table.Hospital == "A", TARGETS] ^= 1
    table.to_csv(tmp_path / "flipped.csv", index=False)
    after = study(out, site="Hospital", labels=tmp_path / "flipped.csv", label_sides="as-given").predictions
    unmoved = (after.set_index("scan") == before).all(axis=1)
    assert set(unmoved.index[unmoved]) == set(table.scan[table.Hospital == "A"])
