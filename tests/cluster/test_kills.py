"""SIGKILL in the middle of a run. benchmarks/kills.py repeats this at random moments."""

import os
import signal

import pytest

from tests.rig.gate import ROUTES
from tests.rig.namespaces import on_host
from tests.rig.outputs import assert_nothing_half_written, assert_same_tables, records, redone
from tests.rig.processes import wait_for


@pytest.mark.parametrize("out", ["s3"], indirect=True)
@pytest.mark.parametrize("scan", ROUTES)
def test_a_killed_worker_needs_no_second_command(scan, run, gate, out, trio_reference):
    gate.hold(scan)
    running = run(out)
    os.kill(gate.wait(running).pop(), signal.SIGKILL)
    finished = records(out)
    assert gate.met() == {ROUTES[scan]}
    gate.open()
    running.finish()
    assert redone(out, finished) == set()
    assert_same_tables(out, trio_reference)


@pytest.mark.parametrize("scan", ROUTES)
def test_a_killed_scheduler_stops_the_run_and_loses_nothing(
    scan, run, gate, cluster, out, trio_reference, assert_resumes
):
    gate.hold(scan)
    gate.wait(running := run(out))
    cluster.scheduler.signal(signal.SIGKILL)
    message = running.finish(3)
    assert "scheduler was lost" in message
    assert "Traceback" not in message
    assert_nothing_half_written(out, trio_reference)
    gate.open()
    cluster.start()
    assert_resumes(out)


def test_a_killed_submitter_takes_its_own_cluster_along_and_blocks_no_one(run, gate, out, assert_resumes):
    gate.hold("s2")
    gate.wait(running := run(out, on=("--workers", 2), env=gate.env))
    running.signal(signal.SIGKILL)
    wait_for(lambda: not running.family(), "its workers to end")
    assert (out / ".claims").names()
    assert_resumes(out, on=("--workers", 2))


@pytest.mark.parametrize("out", ["s3"], indirect=True)
@pytest.mark.parametrize("scan", ROUTES)
def test_a_submitter_killed_on_another_host_blocks_no_one(scan, run, gate, out, assert_resumes):
    gate.hold(scan)
    gate.wait(running := run(out, under=on_host("elsewhere")))
    running.close()
    gate.open()
    assert (out / ".claims").names()
    assert_resumes(out)
