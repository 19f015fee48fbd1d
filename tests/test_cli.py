import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from tests.pipeline.cohorts import write_cohort

COMMAND = sys.executable, "-m", "tbdask"


def call(*arguments):
    done = subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=300)
    assert "Traceback" not in done.stderr
    return done


def test_demo(tmp_path):
    done = call("demo", "--out", tmp_path / "demo", "--scans", 8, "--workers", 2)
    assert done.returncode == 0
    *_, index, report = done.stderr.splitlines()
    assert index.endswith(str(tmp_path / "demo" / "index.html"))
    page = Path(report.partition(" open ")[2]).read_text(encoding="utf-8")
    shown = "Cavities in both lungs", "Left pleural effusion", "Calcification in the left lung", "Severity=HIGH"
    assert [words for words in shown if words not in page] == []
    assert len(list((tmp_path / "demo" / "reports").iterdir())) == 8
    assert pd.read_csv(tmp_path / "demo" / "predictions.csv").shape == (8, 3)


def test_run_status_and_export_with_one_bad_scan(client, tmp_path):
    scans, out = write_cohort(tmp_path, 1), tmp_path / "out"
    (scans / "[red]notes.nii").write_text("not an image")
    done = call("run", scans, "--out", out, "--features", "graph", "--scheduler", client.scheduler.address)
    assert done.returncode == 1
    assert "[red]notes failed in volumes" in done.stderr
    status = call("status", out).stdout
    assert "2 scans: 1 done, 1 failed." in status
    assert "not a NIfTI image" in status
    exported = call("export", out, "--what", "masks", "--to", tmp_path / "exported")
    assert exported.returncode == 0
    assert "Scans that have none: 1." in exported.stdout
    assert [path.name for path in (tmp_path / "exported").iterdir()] == ["s0.nii.gz"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--features", "colour"), "cannot be 'colour'"),
        (("--segmenter", "lungmask"), "lungmask needs"),
        (("--masks", "absent"), "does not exist"),
        (("--labels", "absent.csv"), "absent.csv"),
        (("--model", "absent"), "no model in absent"),
        (("--job", "absent.toml"), "absent.toml"),
        (("--scheduler", "127.0.0.1"), "tcp://HOST:PORT"),
        (("--orientation", "LLL"), "not an orientation"),
    ],
)
def test_a_mistake_starts_nothing(tmp_path, arguments, message):
    done = call("run", write_cohort(tmp_path, 1), "--out", tmp_path / "out", *arguments)
    assert done.returncode == 2
    assert message in done.stderr
    assert not (tmp_path / "out").exists()


def test_a_script_needs_no_main_guard(tmp_path):
    write_cohort(tmp_path, 1)
    (tmp_path / "script.py").write_text("import tbdask\nprint(len(tbdask.run('scans', 'out', workers=1).descriptors))")
    done = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert done.stdout == "1\n"
