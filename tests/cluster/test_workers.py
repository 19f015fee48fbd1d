"""Workers that come, go, or are not fit for the run."""

import shutil
import signal
import sys
from pathlib import Path

import pytest

from tests.rig.cluster import Cluster, address_of
from tests.rig.gate import ROUTES, STAGE
from tests.rig.namespaces import with_empty_disk
from tests.rig.outputs import assert_nothing_half_written, assert_same_tables, records, scans, statuses
from tests.rig.places import Folder
from tests.rig.processes import Process
from tests.rig.s3 import KEY_ID, SECRET


@pytest.fixture
def join(cluster):
    """Adds a worker to the shared cluster until the test ends. The gate does not hold it."""
    workers = []

    def add(**how):
        workers.append(worker := cluster.start_worker("--no-nanny", **how))
        cluster.wait_for_arrival(worker)
        return worker

    yield add
    for worker in workers:
        worker.close()
        cluster.wait_for_loss(worker)


def altered_tbdask(folder, line):
    """The environment for a copy of the tbdask that runs use, with one more line where its version is set."""
    with Process(sys.executable, "-c", "import tbdask; print(tbdask.__file__)", folder=folder) as finder:
        package = Path(finder.finish().strip()).parent
    with (shutil.copytree(package, folder / "altered/tbdask") / "version.py").open("a") as source:
        print(line, file=source)
    return {"PYTHONPATH": str(folder / "altered")}


def hold_both_workers(gate, run, out, *options, **how):
    """Of six scans, two then wait for a third worker. Dask would not always move a task that it has placed."""
    gate.hold()
    running = run(out, *options, **how)
    running.until(lambda: len(gate.held()) == 2, "both workers to reach the gate")
    return running


def test_a_worker_that_joins_gets_work(run, gate, join, out, cohort, reference):
    settings = "--features", "graph,slices,findings", "--labels", cohort / "labels.csv"
    running = hold_both_workers(gate, run, out, *settings, cohort=cohort)
    join()
    running.until(lambda: any(stage == STAGE for stage, _ in records(out)), "a stage that only the newcomer can do")
    gate.open()
    running.finish()
    assert_same_tables(out, reference)


@pytest.mark.parametrize(
    ("fault", "reason"),
    [("version", "0.0.dev7"), ("source", "same version"), ("secret", "cannot read the input"), ("disk", "the output")],
)
def test_an_unfit_worker_stops_the_run_and_is_named(
    fault, reason, run, gate, join, s3, cohort, trio_reference, tmp_path
):
    given, shared = s3.place().fill(cohort), Folder(tmp_path / "shared")
    unfit = {
        "version": lambda: {"env": s3.env | altered_tbdask(tmp_path, '__version__ = "0.0.dev7"')},
        "source": lambda: {"env": s3.env | altered_tbdask(tmp_path, "PATCHED = True")},
        "secret": lambda: {"env": s3.env | {"AWS_SECRET_ACCESS_KEY": f"{SECRET}x"}},
        "disk": lambda: {"env": s3.env, "under": with_empty_disk(shared)},
    }[fault]()
    running = hold_both_workers(gate, run, shared / "late", cohort=given)
    worker = join(**unfit)
    joined_late = running.finish(3)
    gate.open()
    assert_nothing_half_written(shared / "late", trio_reference)

    was_there = run(shared / "early", cohort=given).finish(2)
    assert not (shared / "early").names()
    for message in (was_there, joined_late):
        assert reason in message
        assert address_of(worker) in message
        assert "Traceback" not in message
        assert not any(credential in message + worker.output for credential in (KEY_ID, SECRET))


@pytest.mark.parametrize("scan", ROUTES)
def test_a_scan_that_always_kills_its_worker_fails_alone_and_is_retried(scan, run, gate, out, assert_resumes):
    gate.kill(scan)
    assert f"{scan} failed in {STAGE}" in run(out).finish(1)
    assert gate.met() == {ROUTES[scan], "parcellate"}
    assert statuses(out) == {"s0": "done", "s1": "done", "s2": "done"} | {scan: "failed"}
    assert scans(out)["message"][scan].startswith(f"{STAGE}: Its worker died")
    gate.open()
    assert_resumes(out)


@pytest.mark.parametrize(
    ("scan", "options", "send_sigterm"),
    [
        pytest.param("s2", ("--no-nanny", "--lifetime", "3s"), None, id="lifetime"),
        pytest.param("s2", (), Process.signal, id="SIGTERM to the nanny"),
        pytest.param("s2", (), Process.signal_family, id="SIGTERM to the job"),
        pytest.param("s2", ("--no-nanny",), Process.signal, id="SIGTERM without a nanny"),
        pytest.param("s0", (), Process.signal, id="SIGTERM while a scan is one task"),
    ],
)
def test_retired_workers_condemn_no_scan(scan, options, send_sigterm, run, gate, keep, out, trio_reference, tmp_path):
    # Dask then gives a task up with its first worker, so that four workers that died would condemn the scan.
    strict = {"DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES": "0"}
    cluster = keep(Cluster(tmp_path, workers=0, scheduler_env=strict))
    running = run(out, on=cluster.options)
    for _ in range(4):
        gate.hold(scan)
        cluster.wait_for_arrival(worker := cluster.start_worker(*options, env=gate.env))
        if send_sigterm:
            gate.wait(running)
            send_sigterm(worker, signal.SIGTERM)
        cluster.wait_for_loss(worker)
    gate.open()
    cluster.start_worker("--no-nanny")
    running.finish()
    assert_same_tables(out, trio_reference)


def test_a_first_worker_without_tbdask_is_named_and_not_waited_for(run, keep, out, tmp_path):
    (tmp_path / "bare").mkdir()
    (tmp_path / "bare" / "tbdask.py").write_text("raise ModuleNotFoundError('tbdask')")
    cluster = keep(Cluster(tmp_path, workers=0))
    running = run(out, on=cluster.options)
    running.until(lambda: "no workers yet" in running.output, "the run to wait")
    worker = cluster.start_worker("--no-nanny", env={"PYTHONPATH": str(tmp_path / "bare")})
    message = running.finish(3)
    assert "has no tbdask" in message
    assert address_of(worker) in message
