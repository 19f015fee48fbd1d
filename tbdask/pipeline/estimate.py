"""What a run will take. The rates are fitted to the measurements in docs/performance.md, and so to that machine."""

from collections.abc import Sequence
from typing import NamedTuple

from tbdask.job import Job
from tbdask.pipeline.inspection import Inspection
from tbdask.pipeline.machine import default_workers

_START_S = 7.0
_SECONDS_PER_VOXEL = 45e-9  # reading, storing and reading again
_SECONDS_PER_CHEST = {"graph": 9.0, "findings": 5.0, "embeddings": 0.5}  # These work on grids of their own.
_SECONDS_PER_SLICE = {"slices": 0.005, "deep": 0.5}
_CHEST_LITRES = 35.0  # an adult's field of view. A larger one holds no more lung.
_DISK_BYTES_PER_VOXEL, _DISK_BYTES_PER_SCAN = 1.1, 4e6


class Estimate(NamedTuple):
    seconds: float
    workers: int
    worker_bytes: int
    disk_bytes: float


def estimate(scans: Sequence[Inspection], job: Job) -> Estimate:
    workers, voxels = job.workers or default_workers(), sum(scan.voxels for scan in scans)
    chests = sum(min(1.0, scan.voxels * scan.grid.voxel_ml / 1000 / _CHEST_LITRES) for scan in scans if scan.grid)
    slices = sum(scan.grid.shape[0] for scan in scans if scan.grid)
    work_s = voxels * _SECONDS_PER_VOXEL + sum(
        chests * _SECONDS_PER_CHEST.get(feature, 0) + slices * _SECONDS_PER_SLICE.get(feature, 0)
        for feature in set(job.computed)
    )
    return Estimate(
        seconds=_START_S + work_s / workers,
        workers=workers,
        worker_bytes=max(scan.footprint_bytes for scan in scans),
        disk_bytes=voxels * _DISK_BYTES_PER_VOXEL + len(scans) * _DISK_BYTES_PER_SCAN,
    )
