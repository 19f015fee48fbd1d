"""Finding the scheduler, and being let in."""

import ipaddress
import shutil

import pytest

from tests.rig.cluster import make_certificates
from tests.rig.outputs import assert_same_tables


def test_a_scheduler_file_stands_for_its_address(run, cluster, out, trio_reference):
    run(out, on=("--scheduler", cluster.file, "--tls", cluster.tls)).finish()
    assert_same_tables(out, trio_reference)


@pytest.fixture
def foreign_certificate(cluster, tmp_path):
    """Its holder trusts the scheduler, so a refusal can only be the scheduler's."""
    folder = make_certificates(tmp_path / "foreign")
    shutil.copy(cluster.tls / "ca.crt", folder)
    return folder


def test_a_client_without_the_clusters_certificate_is_refused(run, cluster, out, foreign_certificate):
    impatient = {"DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "2s"}
    ways = [
        ("--scheduler", cluster.address),
        ("--scheduler", cluster.address.replace("tls://", "tcp://")),
        ("--scheduler", cluster.address, "--tls", foreign_certificate),
    ]
    for client in [run(out, on=way, env=impatient) for way in ways]:
        message = client.finish(2)
        assert "certificate" in message or "TLS" in message
        assert "Traceback" not in message
    assert not out.path.exists()


def test_the_tests_cluster_listens_on_loopback_only(cluster):
    processes = [process for member in (cluster.scheduler, *cluster.workers) for process in member.family()]
    sockets = [socket for process in processes for socket in process.net_connections() if socket.status == "LISTEN"]
    assert len(sockets) >= 5
    assert all(ipaddress.ip_address(socket.laddr.ip).is_loopback for socket in sockets)
