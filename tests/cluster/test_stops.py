"""Faults that end a run early. None is a scan's, and the same command goes on afterwards."""

import errno
import os
import signal

import pytest

from tests.rig.gate import ROUTES
from tests.rig.namespaces import small_disk
from tests.rig.outputs import assert_nothing_half_written
from tests.rig.places import Folder
from tests.rig.processes import wait_for


@pytest.fixture
def assert_stopped_cleanly(trio_reference):
    def check(out, message, reason):
        assert reason in message
        assert "Run the same command again" in message
        assert "Traceback" not in message
        assert "failed" not in message
        assert not (out / "state/failure").names()
        assert_nothing_half_written(out, trio_reference)

    return check


def test_a_full_disk(run, gate, keep, tmp_path, assert_stopped_cleanly, assert_resumes):
    disk = keep(small_disk(tmp_path, megabytes=16))
    out, ballast = Folder(disk / "out"), disk / "ballast"
    gate.hold()
    gate.wait(running := run(out))
    with pytest.raises(OSError, match=os.strerror(errno.ENOSPC)):
        ballast.write_bytes(bytes(16 * 2**20))
    os.truncate(ballast, ballast.stat().st_size - 2**17)  # room to begin a result, but not for all
    gate.open()
    assert_stopped_cleanly(out, running.finish(3), "full")
    ballast.unlink()
    assert_resumes(out)


def test_an_s3_outage(run, gate, s3, trio, assert_stopped_cleanly, assert_resumes):
    given, out = s3.place().fill(trio), s3.place()
    gate.hold("s2")
    gate.wait(running := run(out, cohort=given))
    try:
        s3.stop()
        gate.open()
        message = running.finish(3)
    finally:
        s3.start()
    assert_stopped_cleanly(out, message, s3.endpoint.removeprefix("http://"))
    assert_resumes(out, cohort=given)


@pytest.mark.parametrize("scan", ROUTES)
def test_ctrl_c_on_a_remote_cluster(scan, run, gate, out, assert_stopped_cleanly, assert_resumes):
    gate.hold(scan)
    gate.wait(running := run(out))
    running.signal_family(signal.SIGINT)
    assert_stopped_cleanly(out, running.finish(130), "Interrupted")
    gate.open()
    assert_resumes(out)


def test_ctrl_c_on_a_local_cluster(run, gate, out, assert_stopped_cleanly, assert_resumes):
    gate.hold("s2")
    gate.wait(running := run(out, on=("--workers", 2), env=gate.env))
    running.signal_family(signal.SIGINT)
    assert_stopped_cleanly(out, running.finish(130), "Interrupted")
    wait_for(lambda: not running.family(), "its workers to end")
    gate.open()
    assert_resumes(out)
