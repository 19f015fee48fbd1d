"""What a run will take. The rates are fitted to the measurements in docs/performance.md, and so to that machine."""

from collections.abc import Sequence
from typing import NamedTuple

from tbdask.job import Job
from tbdask.pipeline.inspection import Inspection
from tbdask.pipeline.machine import default_workers

_START_S = 7.0
_SECONDS_PER_VOXEL = 25e-9  # reading, storing and reading again
_SECONDS_PER_CHEST = {"graph": 4.0, "findings": 2.5, "centrality": 0.5, "node2vec": 8.0}  # on grids of their own
_SECONDS_PER_SLICE = {"slices": 0.003, "deep": 0.5}
_DEEP_CHANNELS, _TORCH_BYTES = 512, 1e9  # These and its seconds are those of VGG19.
_CHEST_LITRES = 35.0  # an adult's field of view. A larger one holds no more lung.
_DISK_BYTES_PER_VOXEL, _DISK_BYTES_PER_SCAN = 1.1, 4e6


class Estimate(NamedTuple):
    seconds: float
    workers: int
    worker_bytes: int
    disk_bytes: float


def estimate(scans: Sequence[Inspection], job: Job) -> Estimate:
    workers, voxels = local_workers(job), sum(scan.voxels for scan in scans)
    chests = sum(min(1.0, scan.voxels * scan.grid.voxel_ml / 1000 / _CHEST_LITRES) for scan in scans if scan.grid)
    slices = sum(scan.grid.shape[0] for scan in scans if scan.grid)
    steps = [job.graph_cnn.embedding if feature == "embeddings" else feature for feature in set(job.computed)]
    work_s = voxels * _SECONDS_PER_VOXEL + sum(
        chests * _SECONDS_PER_CHEST.get(step, 0) + slices * _SECONDS_PER_SLICE.get(step, 0) for step in steps
    )
    deep_values = job.deep.pixels**2 if job.deep.fine_tune else _DEEP_CHANNELS * job.deep.cells**2
    return Estimate(
        seconds=_START_S + work_s / workers,
        workers=workers,
        worker_bytes=max(_learning_bytes(job), *(scan.footprint_bytes for scan in scans)),
        disk_bytes=voxels * _DISK_BYTES_PER_VOXEL
        + len(scans) * _DISK_BYTES_PER_SCAN
        + ("deep" in steps) * slices * deep_values * 2,
    )


def local_workers(job: Job) -> int:
    return job.workers or default_workers(bytes_each=_learning_bytes(job))


def _learning_bytes(job: Job) -> int:
    """What a worker needs for torch, and for the sample that `voting` trains on with its copies."""
    torch = _TORCH_BYTES if "deep" in job.features or job.needs_graph_network else 0
    sample = 3e6 * job.voting.sample_mb if job.labels and not job.model and "voting" in job.models else 0
    return int(torch + sample)
