"""Whether the cost of a scan grows with the cohort, what a second worker gains, and how fast a finished run is checked.

    python -m benchmarks.scale

Each measurement has a new `dask scheduler` and new workers, warmed up by two scans. The start of the command, timed on
a run with nothing to do, is left out of the costs per scan. So is what the scheduler uses when idle. The cohorts are
the smallest phantoms that run. A few of adult size, with all features, give the estimate for real scans.
Exits 1 if a target is missed. Run nothing beside it. Linux only.
"""

import argparse
import contextlib
import functools
import re
import resource
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import psutil

from tbdask.phantom import simulate_chest
from tests.pipeline.cohorts import save
from tests.rig.cluster import Cluster
from tests.rig.processes import Process, python

MOST_GROWTH, LEAST_SPEED_UP, MOST_RERUN_S = 1.2, 1.8, 20
TINY, ADULT = 0.2, 1.0  # any smaller, and the lungs hold no two neighbouring supervoxels
IDLE_S = 5


class Cost(NamedTuple):
    """Of one command. Times are in seconds."""

    wall: float
    submitter_cpu: float
    scheduler_cpu: float
    workers_cpu: float
    submitter_mb: float


@dataclass(frozen=True)
class Measurement:
    """Times, files and inodes are per scan. Memory is the peak."""

    scans: int
    workers: int
    seconds: float
    workers_cpu_ms: float
    submitter_cpu_ms: float
    scheduler_cpu_ms: float
    submitter_mb: float
    scheduler_mb: float
    files: float
    inodes: float
    rerun_seconds: float

    def workers_fed(self) -> str:
        """An estimate: each of the two is one thread, so a core is all that it can use."""
        scheduler, submitter = (
            self.workers_cpu_ms / max(ms, 1) for ms in (self.scheduler_cpu_ms, self.submitter_cpu_ms)
        )
        return f"a scheduler could feed about {scheduler:.0f} workers, and a submitter about {submitter:.0f}"


@functools.cache
def write_cohort(work: Path, count: int, scale: float) -> Path:
    """One chest, with corner voxels that make each file another."""
    chest, folder = simulate_chest(0, scale=scale), work / f"{count}-at-{scale}"
    for index in range(count):
        chest.ct.voxels[0, 0, :2] = [-1000 + digit for digit in divmod(index, 100)]
        save(folder / "scans" / f"s{index:05}.nii.gz", chest.ct.voxels, chest.ct.grid)
        save(folder / "masks" / f"s{index:05}.nii.gz", chest.lungs, chest.ct.grid)
    return folder


def peak_mb(process: Process) -> float:
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        if peak := re.search(r"VmHWM:\s+(\d+) kB", Path(f"/proc/{process.pid}/status").read_text()):
            return int(peak[1]) * 1024 / 1e6
    return 0


def cpu_seconds(processes: list[psutil.Process]) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def cost_of_run(cluster: Cluster, cohort: Path, out: Path, features: str) -> Cost:
    scheduler, workers = (
        cluster.scheduler.family(),
        [process for nanny in cluster.workers for process in nanny.family()],
    )

    def clocks() -> list[float]:
        ended_children = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        return [time.perf_counter(), ended_children, cpu_seconds(scheduler), cpu_seconds(workers)]

    before, peak = clocks(), 0.0
    arguments = cohort / "scans", "--masks", cohort / "masks", "--out", out, "--features", features, *cluster.options
    with python("tbdask", "run", *arguments, folder=out.parent) as run:
        while run.running:
            peak = max(peak, peak_mb(run))
            time.sleep(0.05)
        run.finish()
    return Cost(*(end - start for start, end in zip(before, clocks(), strict=True)), peak)


def idle_share(process: Process) -> float:
    """Of a core."""
    before = cpu_seconds(family := process.family())
    time.sleep(IDLE_S)
    return (cpu_seconds(family) - before) / IDLE_S


def measure(work: Path, count: int, workers: int, features: str, scale: float) -> Measurement:
    print(f"Measuring {count} scans; workers: {workers}.", file=sys.stderr)
    cohort, pair = write_cohort(work, count, scale), write_cohort(work, 2, TINY)
    folder = Path(tempfile.mkdtemp(dir=work))
    with Cluster(folder, workers=workers) as cluster:
        run = functools.partial(cost_of_run, cluster, features=features)
        run(pair, folder / "warm-up")
        start = run(pair, folder / "warm-up")
        idle = idle_share(cluster.scheduler)
        cost = run(cohort, folder / "out")
        scheduler_mb = peak_mb(cluster.scheduler)
        rerun = run(cohort, folder / "out")
    entries, wall = list((folder / "out").rglob("*")), cost.wall - start.wall
    return Measurement(
        scans=count,
        workers=workers,
        seconds=wall / count,
        workers_cpu_ms=1000 * (cost.workers_cpu - start.workers_cpu) / count,
        submitter_cpu_ms=1000 * (cost.submitter_cpu - start.submitter_cpu) / count,
        scheduler_cpu_ms=1000 * (cost.scheduler_cpu - start.scheduler_cpu - idle * wall) / count,
        submitter_mb=cost.submitter_mb,
        scheduler_mb=scheduler_mb,
        files=sum(entry.is_file() for entry in entries) / count,
        inodes=len(entries) / count,
        rerun_seconds=rerun.wall,
    )


def speed_up(cohort: str, one: Measurement, two: Measurement) -> tuple[str, bool]:
    ratio = one.seconds / two.seconds
    return f"two workers against one, {cohort}: {ratio:.2f} (at least {LEAST_SPEED_UP})", ratio >= LEAST_SPEED_UP


def targets(alone: Measurement, few: Measurement, many: Measurement) -> list[tuple[str, bool]]:
    growths = {name: getattr(many, name) / getattr(few, name) for name in ("seconds", "scheduler_mb", "submitter_mb")}
    return [
        *(
            (
                f"{name}, {many.scans} scans against {few.scans}: {growth:.2f} (at most {MOST_GROWTH})",
                growth <= MOST_GROWTH,
            )
            for name, growth in growths.items()
        ),
        speed_up("small scans", alone, few),
        (
            f"rerun of {many.scans}: {many.rerun_seconds:.1f} s (under {MOST_RERUN_S})",
            many.rerun_seconds < MOST_RERUN_S,
        ),
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--few", type=int, default=200)
    parser.add_argument("--many", type=int, default=2000)
    parser.add_argument("--features", default="graph", help="of the small scans")
    parser.add_argument("--size", type=float, default=TINY, help=f"of the small scans; an adult's is {ADULT}")
    parser.add_argument("--adults", type=int, default=16, help="may be 0")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        runs = {"one worker": (args.few, 1), "few": (args.few, 2), "many": (args.many, 2)}
        found = {name: measure(work, *run, args.features, args.size) for name, run in runs.items()}
        if args.adults:
            runs = {"adults, one": 1, "adults": 2}
            found |= {
                name: measure(work, args.adults, count, "graph,slices,findings", ADULT) for name, count in runs.items()
            }
    print(f"{'':<18}" + "".join(f"{name:>12}" for name in found))
    for field in vars(found["few"]):
        print(f"{field:<18}" + "".join(f"{getattr(column, field):>12.4g}" for column in found.values()))
    for name in [name for name in ("many", "adults") if name in found]:
        print(f"Estimate from {name}: {found[name].workers_fed()}.")
    verdicts = targets(found["one worker"], found["few"], found["many"])
    if args.adults:
        verdicts.append(speed_up("adults", found["adults, one"], found["adults"]))
    for line, met in verdicts:
        print(f"{'met' if met else 'MISSED':<7}{line}")
    return 0 if all(met for _, met in verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
