import ipaddress
import itertools
import os
import random

import dask
import psutil
from distributed import get_task_stream

import tbdask
from tbdask.phantom import simulate_chest
from tbdask.pipeline import tasks
from tbdask.pipeline.cluster import local_cluster
from tests.pipeline.cohorts import assert_same_tables, save, statuses
from tests.rig.gate import Gate


def test_every_listener_is_on_loopback(client):
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    sockets = [socket for process in processes for socket in process.net_connections() if socket.status == "LISTEN"]
    assert len(sockets) >= 5  # a scheduler, two nannies and two workers, besides their HTTP servers
    assert all(ipaddress.ip_address(socket.laddr.ip).is_loopback for socket in sockets)


def test_worker_count_and_task_order_change_nothing(run, finished, tmp_path, monkeypatch):
    settings = {"masks": finished / "masks", "graph": {"chunk_mm": 40}, "features": "graph"}
    run(finished / "scans", tmp_path / "two", **settings)
    shuffler = random.Random(0)
    monkeypatch.setattr(tasks.Tasks, "priority", property(lambda _: shuffler.random(), lambda *_: None), raising=False)
    tbdask.run(finished / "scans", tmp_path / "one", workers=1, quiet=True, **settings)
    run(finished / "scans", tmp_path / "shuffled", **settings)
    assert_same_tables(tmp_path / "two", tmp_path / "one")
    assert_same_tables(tmp_path / "two", tmp_path / "shuffled")


def test_a_single_scan_keeps_two_workers_busy(run, client, tmp_path):
    chest = simulate_chest(0)
    save(tmp_path / "scan.nii", chest.ct.voxels, chest.ct.grid)
    with get_task_stream(client) as stream:
        run(tmp_path / "scan.nii", tmp_path / "out")
    for kind in ("parcellate", "slab_scales", "chunk_moments"):
        spans = [
            (task["worker"], span["start"], span["stop"])
            for task in stream.data
            for span in task["startstops"]
            if task["key"][0] == kind and span["action"] == "compute"
        ]
        assert any(a[0] != b[0] and a[1] < b[2] and b[1] < a[2] for a, b in itertools.combinations(spans, 2)), kind


def test_a_scan_that_kills_its_worker_fails_alone(run, finished, tmp_path, monkeypatch):
    gate = Gate(tmp_path)
    gate.kill("s0")
    monkeypatch.setenv("GATE", gate.env["GATE"])
    with dask.config.set({"distributed.worker.preload": [Gate.__module__]}), local_cluster(1) as client:
        results = run(finished / "scans", tmp_path / "out", masks=finished / "masks", client=client)
    assert gate.met() == {"whole_scan", "parcellate"}
    assert statuses(tmp_path / "out") == {"s0": "failed", "s1": "done", "s2": "done"}
    assert results.scans.message[0].startswith("supervoxels: Its worker died")


def test_a_local_cluster_leaves_the_environment_as_it_was(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "7")
    with local_cluster(1) as client:
        assert list(client.run(os.getenv, "OMP_NUM_THREADS").values()) == ["1"]
    assert os.environ["OMP_NUM_THREADS"] == "7"
