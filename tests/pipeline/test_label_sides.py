"""Whole runs on chests with consolidation in one lung."""

import shutil
import subprocess
import sys

import pandas as pd
import pytest

from tbdask.anatomy.grid import LEFT, RIGHT
from tbdask.phantom.chest import simulate_chest
from tbdask.phantom.lesions import Lesion
from tests.pipeline.cohorts import records, redone, save, statuses

SIDES = [LEFT, RIGHT] * 9


def write_labels(folder, left):
    rows = (f"s{n},{int(side == left)},{int(side != left)}\n" for n, side in enumerate(SIDES))
    (folder / "labels.csv").write_text("Filename,LeftLungAffected,RightLungAffected\n" + "".join(rows))
    return folder / "labels.csv"


@pytest.fixture(scope="module")
def trained(run, tmp_path_factory):
    """A run with true labels."""
    folder = tmp_path_factory.mktemp("sides")
    for n, side in enumerate(SIDES):
        ct = simulate_chest(n, scale=0.4, lesions=[Lesion("consolidation", side)]).ct
        save(folder / "scans" / f"s{n}.nii.gz", ct.voxels, ct.grid)
    run(folder / "scans", folder / "out", labels=write_labels(folder, LEFT), features=None)
    return folder


def test_swapped_labels_stop_training_until_the_option_settles_it(run, client, trained, tmp_path, capsys):
    folder = shutil.copytree(trained, tmp_path / "copy")
    scans, out, labels = folder / "scans", folder / "out", write_labels(folder, RIGHT)
    before = records(out)
    command = "run", scans, "--out", out, "--labels", labels, "--scheduler", client.scheduler.address
    done = subprocess.run([sys.executable, "-m", "tbdask", *command], capture_output=True, text=True, timeout=300)
    assert done.returncode == 2
    assert "18 scans of 18 patients" in done.stderr
    assert "tbdask: Training stopped" in done.stderr
    assert "--label-sides swapped" in done.stderr
    assert "same command" not in done.stderr
    assert sorted(path.name for path in out.glob("*.csv")) == ["measurements.csv", "scans.csv"]
    assert set(statuses(out).values()) == {"done"}
    assert len(reports := list(out.glob("reports/*.html"))) == len(SIDES)
    assert not any("LeftLungAffected" in page.read_text(encoding="utf-8") for page in [*reports, out / "index.html"])

    truth = pd.read_csv(trained / "out" / "predictions.csv")
    swapped = run(scans, out, labels=labels, features=None, label_sides="swapped")
    pd.testing.assert_frame_equal(swapped.predictions, truth)
    run(scans, out, labels=labels, features=None, label_sides="as-given", quiet=False)
    assert "With --label-sides as-given, the labels fit the opposite lungs" in capsys.readouterr().err
    assert (out / "predictions.csv").exists()
    assert redone(out, before) == set()


def test_without_findings_the_run_says_that_sides_were_not_checked(run, trained, tmp_path, capsys):
    for n in range(2):
        shutil.copy(trained / "scans" / f"s{n}.nii.gz", tmp_path)
    run(tmp_path, tmp_path / "out", labels=trained / "labels.csv", quiet=False)
    assert "were not checked against the scans" in capsys.readouterr().err
