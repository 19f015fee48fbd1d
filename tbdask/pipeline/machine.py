"""The cores and memory that this process may use.

Dask knows CPU affinity and a container's limits. It overlooks those that SLURM and systemd set on nested cgroups.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

from dask.system import cpu_count
from distributed.system import memory_limit

_BYTES_PER_WORKER = 1.5 * 2**30


def default_workers(root: Path = Path("/"), *, bytes_each: float = 0) -> int:
    quotas = (limit.split() for limit in _cgroup_limits(root, "", "cpu.max"))
    cores = [math.ceil(int(quota) / int(period)) for quota, period in quotas if quota != "max"]
    return max(1, min(cpu_count(), *cores, int(memory_bytes(root) // max(bytes_each, _BYTES_PER_WORKER))))


def memory_bytes(root: Path = Path("/")) -> int:
    limits = *_cgroup_limits(root, "", "memory.max"), *_cgroup_limits(root, "memory", "memory.limit_in_bytes")
    return min([memory_limit(), *(int(limit) for limit in limits if limit != "max")])


def _cgroup_limits(root: Path, controller: str, name: str) -> Iterator[str]:
    """Of this process's group and of those above it. Version 2 has one hierarchy, whose controller has no name."""
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if controllers == controller:
            for folder in (PurePosixPath(group), *PurePosixPath(group).parents):
                if limit := _read(root / "sys/fs/cgroup" / controller / folder.relative_to("/") / name):
                    yield limit


def _read(path: Path) -> str:
    with suppress(OSError):
        return path.read_text().strip()
    return ""
