"""Each of the papers' eight runs, from a folder shaped like ImageCLEF's to a submission."""

import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import tbdask
from tbdask.phantom import Lesion, simulate_chest
from tests.pipeline.cohorts import records, redone, save

pytest.importorskip("timm")

JOBS = sorted((Path(__file__).parents[2] / "jobs").glob("imageclef-*.toml"))
TRAINING, TESTS = 12, ["CTR_TST_001", "CTR_TST_002"]
REDUCED = {
    "folds": 2,
    "graph_cnn": {"epochs": 1},
    "deep": {"backbone": "resnet18.a1_in1k", "pixels": 32, "cells": 1, "epochs": 1},
}
COLUMNS_2019 = [
    "SVR_Severity",
    *("CTR_LeftLungAffected", "CTR_RightLungAffected", "CTR_LungCapacityDecrease"),
    *("CTR_Calcification", "CTR_Pleurisy", "CTR_Caverns"),
]
COLUMNS_2020 = ["LeftLungAffected", "RightLungAffected", "CavernsLeft", "CavernsRight", "PleurisyLeft", "PleurisyRight"]
SUBMITTED = {
    "imageclef-2019-svr": ["SVR_Severity"],
    "imageclef-2019-ctr": [COLUMNS_2019[n] for n in (1, 2, 4, 6, 5, 3)],
    "imageclef-2020-ctr": COLUMNS_2020,
}


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    """Training and test scans, their masks, and each year's table. Only severity is in the pictures."""
    folder, rng = tmp_path_factory.mktemp("imageclef"), np.random.default_rng(0)
    names = [f"CTR_TRN_{n + 1:03}.nii.gz" for n in range(TRAINING)]
    for n, name in enumerate([*names, *(f"{test}.nii.gz" for test in TESTS)]):
        lesions = [Lesion("effusion", side, volume_ml=50) for side in (1, 2)] * (n % 2)
        chest = simulate_chest(n, scale=0.35, spacing_mm=(5, 1.5, 1.5), lesions=lesions)
        save(folder / "scans" / ("TrainingSet" if n < TRAINING else "TestSet") / name, chest.ct.voxels, chest.ct.grid)
        save(folder / "masks1" / name, chest.lungs, chest.ct.grid)
    for year, columns in {2019: COLUMNS_2019, 2020: COLUMNS_2020}.items():
        table = pd.DataFrame({"Filename": names} | {column: rng.permutation(TRAINING) % 2 for column in columns})
        if year == 2019:
            table = table.assign(SVR_Severity=["LOW", "HIGH"] * 6, md_Severity=[5, 1] * 6, md_Smoking=1)
        table.to_csv(folder / f"{year}.csv", index=False)
    return folder


@pytest.fixture(scope="module")
def follow(client, task):
    """Runs a job file. All share one output folder unless told otherwise, as a user's would."""

    def follow(job, out=task / "out", **changes):
        year = job.stem.split("-")[1]
        settings = {"labels": task / f"{year}.csv", "masks": task / "masks1", **REDUCED, **changes}
        return tbdask.run(task / "scans", out, job=job, client=client, quiet=True, **settings)

    return follow


def submitted(out, what, to):
    (path,) = tbdask.export(out, what, to)
    return pd.read_csv(path, header=None, index_col=0)


def test_there_are_five_runs_for_2019_and_three_for_2020():
    assert [job.stem.split("-")[1] for job in JOBS] == ["2019"] * 5 + ["2020"] * 3


@pytest.mark.parametrize("job", JOBS, ids=lambda job: job.stem)
def test_a_job_file_leads_to_a_valid_submission(follow, job, tmp_path):
    results, year = follow(job), job.stem.split("-")[1]
    predictions = results.predictions.set_index("scan")
    assert (
        list(predictions) == list(results.metrics.label.unique()) == (COLUMNS_2019 if year == "2019" else COLUMNS_2020)
    )
    for what in (what for what in SUBMITTED if year in what):
        table = submitted(results.path, what, tmp_path / f"{what}.csv")
        assert list(table.index) == TESTS
        assert ((table >= 0) & (table <= 1)).all(axis=None)
        np.testing.assert_allclose(table, predictions.loc[TESTS, SUBMITTED[what]], atol=1e-9)
    page = (results.path / "index.html").read_text(encoding="utf-8")
    assert len(re.findall('alt="Channel', page)) == (7 * 2 * 10 if "cnn" in job.stem else 0)
    assert ("LBP + Haralick + Deep" in page) == (results.path / "feature_sets.csv").exists() == ("run1" in job.stem)
    if "svm" in job.stem:
        assert predictions.SVR_Severity[TESTS[0]] < 0.5 < predictions.SVR_Severity[TESTS[1]]  # P(HIGH)


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("2019-cnn-node2vec-selected", {}),
        ("2020-run2", {"slices": {"view": "each-lung"}, "deep": REDUCED["deep"] | {"fine_tune": True}}),
    ],
)
def test_a_saved_model_scores_the_test_scans_alike(run, follow, task, tmp_path, name, changes):
    job = JOBS[0].with_stem(f"imageclef-{name}")
    trained = follow(job, targets=COLUMNS_2019[:1] if "2019" in name else COLUMNS_2020[:2], **changes)
    features = "graph" if "2019" in name else None  # The model adds `deep` to the default features.
    again = run(
        task / "scans" / "TestSet", tmp_path, masks=task / "masks1", model=trained.path, features=features, models=None
    )
    pd.testing.assert_frame_equal(again.predictions, trained.predictions[-2:].reset_index(drop=True), atol=1e-6)


def test_deep_features_are_computed_once_and_outlive_a_run_without_them(follow, run, task):
    follow(JOBS[-1], labels=None)
    before = records(task / "out")
    results = run(task / "scans", task / "out", masks=task / "masks1", features="slices", slices={"view": "whole"})
    deep, slices = results.deep.compute(), results.slices.compute()
    assert np.stack(deep["deep"].to_numpy()).shape == (len(slices), 512)
    pd.testing.assert_frame_equal(deep[["scan", "z_mm"]].reset_index(drop=True), slices[["scan", "z_mm"]])
    follow(JOBS[-1], labels=None, deep=REDUCED["deep"] | {"epochs": 2})
    assert redone(task / "out", before) == set()
    follow(JOBS[-1], labels=None, deep=REDUCED["deep"] | {"cells": 2, "pixels": 64})
    assert {stage for stage, _ in redone(task / "out", before)} == {"deep"}


def test_a_submission_keeps_the_tables_sides_and_needs_every_test_scan(follow, task, tmp_path):
    handcrafted = {"features": "slices", "voting": {"fuse": "histogram"}}
    results = follow(JOBS[-1], label_sides="swapped", **handcrafted)
    swapped = submitted(results.path, "imageclef-2020-ctr", tmp_path / "swapped.csv")
    assert list(swapped[1]) == pytest.approx(list(results.predictions.set_index("scan").RightLungAffected[TESTS]))
    assert not swapped[1].equals(swapped[2])
    with pytest.raises(tbdask.UsageError, match="one prediction of two classes for each of: SVR_Severity"):
        tbdask.export(results.path, "imageclef-2019-svr", tmp_path / "other.csv")
    out = shutil.copytree(results.path, tmp_path / "out")
    (broken := task / "scans" / "TestSet" / "CTR_TST_003.nii.gz").write_text("not a scan")
    try:
        follow(JOBS[-1], out, label_sides="swapped", **handcrafted)
    finally:
        broken.unlink()
    with pytest.raises(tbdask.UsageError, match="these have no prediction: CTR_TST_003"):
        tbdask.export(out, "imageclef-2020-ctr", tmp_path / "other.csv")


def test_missing_weights_stop_the_run_before_any_work(follow, tmp_path):
    with pytest.raises(tbdask.UsageError, match=r"absent\.safetensors"):
        follow(JOBS[-1], tmp_path / "out", deep={"weights": tmp_path / "absent.safetensors"})
    assert not (tmp_path / "out").exists()
