import contextlib
import os
import signal
import subprocess
import sys

import pandas as pd
import psutil
import pytest

import tbdask
from tests.pipeline.cohorts import assert_same_tables, records, redone, statuses, write_cohort

COMMAND = sys.executable, "-m", "tbdask"


def call(*arguments):
    done = subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=300)
    assert "Traceback" not in done.stderr
    return done


def as_in_a_terminal():
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # a background job would hand on that it ignores Ctrl-C


def test_demo(tmp_path):
    done = call("demo", "--out", tmp_path / "demo", "--scans", 12, "--workers", 2)
    assert done.returncode == 0
    assert done.stderr.splitlines()[-1].endswith(str(tmp_path / "demo" / "index.html"))
    assert len(list((tmp_path / "demo" / "reports").iterdir())) == 12
    assert pd.read_csv(tmp_path / "demo" / "predictions.csv").shape == (12, 3)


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


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_a_stopped_run_resumes_without_redoing_a_stage(client, tmp_path, stop):
    scans, out = write_cohort(tmp_path, 8), tmp_path / "out"
    with psutil.Popen(
        [*COMMAND, "run", scans, "--out", out, "--workers", "2", "--features", "graph"],
        stderr=subprocess.PIPE,
        text=True,
        process_group=0,
        preexec_fn=as_in_a_terminal,
    ) as run:
        next(line for line in run.stderr if line.startswith("[1/8]"))
        workers = run.children(recursive=True)
        os.kill(-run.pid if stop == signal.SIGINT else run.pid, stop)  # Ctrl-C reaches the whole group
        _, said = run.communicate(timeout=120)
        assert run.wait() == (130 if stop == signal.SIGINT else -stop)
    for worker in workers:
        with contextlib.suppress(psutil.NoSuchProcess):
            worker.kill()
    assert stop == signal.SIGKILL or ("Run the same command again" in said and "Traceback" not in said)
    assert {"done", "waiting"} == set(tbdask.open(out).scans.status)
    assert "s7" in (out / "index.html").read_text(encoding="utf-8")
    before = records(out)
    tbdask.run(scans, out, client=client, quiet=True, features="graph")
    assert not redone(out, before) & before.keys()
    assert set(statuses(out).values()) == {"done"}
    assert_same_tables(
        out, tbdask.run(scans, tmp_path / "undisturbed", client=client, quiet=True, features="graph").path
    )


def test_a_script_needs_no_main_guard(tmp_path):
    write_cohort(tmp_path, 1)
    (tmp_path / "script.py").write_text("import tbdask\nprint(len(tbdask.run('scans', 'out', workers=1).descriptors))")
    done = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert done.stdout == "1\n"
