import shutil

import nibabel
import pandas as pd
import pytest

import tbdask
from tbdask.models.svm import TunedSVM
from tbdask.store.folder import OutputFolder
from tbdask.store.model import load_model
from tbdask.store.stages import FindingsRecord, GraphRecord
from tests.pipeline.cohorts import records, redone, write_cohort

SETTINGS = {"supervoxel_mm": 12}


@pytest.fixture(scope="module")
def trained(run, tmp_path_factory):
    """Twenty labelled scans and two without a row, and the run on them."""
    folder = tmp_path_factory.mktemp("trained")
    write_cohort(folder, 2, first=20)
    run(write_cohort(folder, 20), folder / "out", labels=folder / "labels.csv", graph=SETTINGS)
    return folder


def predictions(out):
    return pd.read_csv(out / "predictions.csv").set_index("scan")


def test_planted_lesions_are_learnt(trained):
    (metrics,) = pd.read_csv(trained / "out" / "metrics.csv").itertuples()
    assert (metrics.model, metrics.label, metrics.scans) == ("svm", "Infiltrate", 20)
    assert metrics.auc > 0.85
    assert len(predictions(trained / "out")) == 22
    assert "has no baseline" in OutputFolder.open(trained / "out").predictions().notes[-1]


def test_a_saved_model_brings_its_settings_and_predicts_the_same(run, trained, tmp_path):
    run(write_cohort(tmp_path, 2, first=20), tmp_path / "out", model=trained / "out" / "model")
    pd.testing.assert_frame_equal(
        predictions(tmp_path / "out"), predictions(trained / "out").loc[["s20", "s21"]], rtol=1e-12
    )


def test_a_model_outlives_a_change_to_findings_and_its_scores_reach_the_report(run, trained, tmp_path, monkeypatch):
    monkeypatch.setattr(FindingsRecord, "method_version", 0)
    scans, out = write_cohort(tmp_path, 1, first=20), tmp_path / "out"
    run(scans, out, model=trained / "out", features=None)
    assert "Infiltrate" in (out / "reports" / "s20.html").read_text(encoding="utf-8")
    assert "Infiltrate" in (out / "index.html").read_text(encoding="utf-8")


def test_a_report_says_if_the_given_model_was_trained_on_its_scan(run, trained, tmp_path):
    run(write_cohort(tmp_path, 2, first=19), tmp_path / "out", model=trained / "out", features=None)
    seen, new = ((tmp_path / "out" / "reports" / f"s{n}.html").read_text(encoding="utf-8") for n in (19, 20))
    assert "was trained on this scan" in seen
    assert "was trained on this scan" not in new


def test_a_manifests_patients_share_a_fold_with_the_tables_groups(run, trained, tmp_path):
    folder = shutil.copytree(trained, tmp_path / "copy")
    rows = (f"scans/s{index}.nii.gz,P{index // 2}\n" for index in range(22))
    (folder / "manifest.csv").write_text("path,patient\n" + "".join(rows))
    results = run(folder / "manifest.csv", folder / "out", labels=folder / "labels.csv", graph=SETTINGS)
    assert (results.metrics.scans[0], results.metrics.patients[0]) == (20, 10)
    assert OutputFolder.open(folder / "out").predictions().out_of_fold == {f"s{index}" for index in range(20)}
    table = pd.read_csv(folder / "labels.csv").assign(subject=[0, 1, 1, *range(3, 20)])
    table.to_csv(folder / "labels.csv", index=False)
    results = run(folder / "manifest.csv", folder / "out", labels=folder / "labels.csv", graph=SETTINGS)
    assert results.metrics.patients[0] == 9

    (tmp_path / "other.csv").write_text("scan,subject,Infiltrate\ns20,7,0\ns21,70,1\n")
    others = write_cohort(tmp_path, 2, first=20)
    assert run(others, tmp_path / "out", model=folder / "out", labels=tmp_path / "other.csv").metrics.scans[0] == 1


def test_a_model_says_when_it_has_seen_the_scans_or_other_masks(run, trained, finished, tmp_path, capsys):
    run(finished / "scans", tmp_path, masks=finished / "masks", model=trained / "out", quiet=False)
    said = capsys.readouterr().err
    assert "trained on 3 of these scans" in said
    assert "trained with segmented masks" in said


def test_a_model_is_refused_where_it_would_mislead(run, trained, tmp_path, monkeypatch):
    with pytest.raises(tbdask.UsageError, match="out-of-fold"):
        run(trained / "scans", trained / "out", model=trained / "out")
    with pytest.raises(tbdask.UsageError, match="trained with 12"):
        run(trained / "scans", tmp_path / "out", model=trained / "out", graph={"supervoxel_mm": 15})
    with pytest.raises(tbdask.UsageError, match="Give --features graph,findings"):
        run(trained / "scans", tmp_path / "out", model=trained / "out", features="findings")
    monkeypatch.setattr(GraphRecord, "method_version", 0)
    with pytest.raises(tbdask.UsageError, match="method versions"):
        run(trained / "scans", tmp_path / "out", model=trained / "out")
    assert not (tmp_path / "out").exists()


def test_only_new_labels_train_again_and_no_stale_prediction_survives(run, trained, tmp_path):
    folder = shutil.copytree(trained, tmp_path / "copy")
    out, labels = folder / "out", folder / "labels.csv"
    before, written = records(out), (out / "model" / "model.json").stat().st_mtime_ns
    run(folder / "scans", out, labels=labels, graph=SETTINGS)
    assert (out / "model" / "model.json").stat().st_mtime_ns == written
    labels.write_text(labels.read_text().replace("Infiltrate", "Shadow"))
    run(folder / "scans", out, labels=labels, graph=SETTINGS)
    assert list(predictions(out)) == list(load_model(out).classifiers[0].classes) == ["Shadow"]
    assert redone(out, before) == set()
    shutil.copy(folder / "scans" / "s1.nii.gz", folder / "scans" / "s0.nii.gz")
    run(folder / "scans", out, graph=SETTINGS)
    assert set(predictions(out).index) == {f"s{index}" for index in range(1, 22)}


def test_copies_of_a_scan_count_as_one_patient(run, trained, tmp_path):
    folder = shutil.copytree(trained, tmp_path / "copy")
    for index in range(2):
        nibabel.save(nibabel.load(folder / "scans" / f"s{index}.nii.gz"), folder / "scans" / f"twin{index}.nii")
    with (folder / "labels.csv").open("a") as table:
        table.write("twin0,0\n")
    results = run(folder / "scans", folder / "out", labels=folder / "labels.csv", graph=SETTINGS)
    assert (results.metrics.scans[0], results.metrics.patients[0]) == (21, 20)
    scores = predictions(folder / "out").Infiltrate
    assert (scores["twin0"], scores["twin1"]) == (scores["s0"], scores["s1"])


def test_labels_that_cannot_be_trained_leave_no_earlier_scores(run, trained, tmp_path, capsys):
    folder = shutil.copytree(trained, tmp_path / "copy")
    (folder / "labels.csv").write_text("scan,Effusion\ns0,1\ns1,0\ns2,0\n")
    run(folder / "scans", folder / "out", labels=folder / "labels.csv", graph=SETTINGS, quiet=False)
    assert "AUC" not in capsys.readouterr().err
    assert [path.name for path in (folder / "out").glob("*.csv")] == ["scans.csv"]


def test_scans_far_from_the_training_data_are_named(trained):
    features = tbdask.open(trained / "out").descriptors.compute().copy().set_index("scan")
    features.loc["s21"] *= 3
    svm = TunedSVM.from_arrays(load_model(trained / "out").classifiers[0].arrays)
    assert list(features.index[list(map(bool, svm.unusual(features)))]) == ["s21"]
