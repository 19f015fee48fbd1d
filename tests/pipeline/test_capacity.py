import os

import pytest

from tbdask.pipeline import machine
from tbdask.pipeline.flight import Capacity, fly

GIB = 2**30


@pytest.mark.parametrize(
    ("groups", "limits", "workers"),
    [
        ("0::/slurm/job/step", {}, 16),
        ("0::/slurm/job/step", {"slurm/job/memory.max": 5 * GIB, "slurm/job/step/memory.max": "max"}, 3),
        ("0::/slurm/job/step", {"slurm/cpu.max": "250000 100000", "slurm/job/cpu.max": "max 100000"}, 3),
        ("0::/slurm/job/step", {"slurm/other/memory.max": GIB}, 16),
        ("4:cpu:/\n3:memory:/job", {"memory/job/memory.limit_in_bytes": 3 * GIB}, 2),
        ("0::/", {"memory.max": GIB}, 1),
    ],
)
def test_the_default_worker_count_keeps_to_the_cgroups_above(tmp_path, monkeypatch, groups, limits, workers):
    monkeypatch.setattr(machine, "cpu_count", lambda: 16)
    monkeypatch.setattr(machine, "memory_limit", lambda: 64 * GIB)
    for name, text in {"proc/self/cgroup": groups, **{f"sys/fs/cgroup/{k}": v for k, v in limits.items()}}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert machine.default_workers(tmp_path) == workers


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_the_default_worker_count_keeps_to_cpu_affinity():
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        assert machine.default_workers() == 1
    finally:
        os.sched_setaffinity(0, cores)


@pytest.mark.parametrize(
    ("threads", "scans", "footprint", "filled"),
    [(4, 4, GIB, True), (4, 3, GIB, False), (4, 100, GIB + 1, False), (0, 100, 0, False)],
)
def test_a_cluster_is_filled_by_a_scan_a_thread_that_fits_its_memory(threads, scans, footprint, filled):
    assert Capacity(threads, threads * GIB).is_filled_by(scans, footprint) == filled


@pytest.mark.parametrize(("share", "most"), [(0.01, 4), (0.4, 2), (0.6, 1), (3, 1)])
def test_scans_in_flight_keep_to_the_threads_and_the_memory(client, share, most):
    in_flight, counts = set(), []

    def steps(scan):
        in_flight.add(scan)
        counts.append(len(in_flight))
        yield [client.submit(abs, scan, pure=False)]
        in_flight.remove(scan)

    footprint = int(share * Capacity.of(client).memory_bytes)
    fly(client, [(steps(scan), footprint) for scan in range(8)])
    assert (len(counts), max(counts), in_flight) == (8, most, set())
