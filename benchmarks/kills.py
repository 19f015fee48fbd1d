"""SIGKILL at a random moment of a run, then the same command again: is anything lost, or done twice?

    PATH=.tools/bin:$PATH python -m benchmarks.kills

The victim is a worker, the scheduler or the submitter of a TLS cluster, or a submitter with its own local cluster.
Inputs and OUT lie on disk or on S3. A lost worker gets no second command. Exits 1 on any fault.
"""

import argparse
import itertools
import random
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

import psutil

from tests.pipeline.cohorts import write_cohort
from tests.rig.cluster import Cluster
from tests.rig.outputs import assert_same_tables, assert_same_volumes, records, redone
from tests.rig.places import Folder, Place
from tests.rig.processes import Process, python
from tests.rig.s3 import S3Server

LOCAL = "local submitter"
STORAGES = "disk", "S3"
# A run may always end well, as the kill may come after its last task.
STATUSES = {"worker": {0}, "scheduler": {0, 3}, "submitter": {0, -signal.SIGKILL}, LOCAL: {0, -signal.SIGKILL}}
COLUMNS = "runs", "during work", "identical", "stages kept", "stages redone", "faults"
FEWEST_TO_TRAIN = 6


@dataclass(frozen=True)
class Bench:
    folder: Path
    s3: S3Server
    cluster: Cluster
    cohorts: dict[str, Place]
    scans: int

    def new_out(self, storage: str) -> Place:
        return self.s3.place() if storage == "S3" else Folder(Path(tempfile.mkdtemp(prefix="out-", dir=self.folder)))

    def start(self, storage: str, out: Place, *, local: bool) -> Process:
        self.cluster.start()  # anew, if its scheduler was killed
        cohort = self.cohorts[storage]
        labels = ("--labels", cohort / "labels.csv") if self.scans >= FEWEST_TO_TRAIN else ()
        where = ("--workers", 2) if local else self.cluster.options
        arguments = cohort / "scans", "--masks", cohort / "masks", *labels, "--out", out, *where
        return python("tbdask", "run", *arguments, folder=self.folder, env=self.s3.env)

    def undisturbed(self, storage: str, *, local: bool) -> tuple[Place, float]:
        """The OUT, and the seconds from the start of the work to the last line of output."""
        with self.start(storage, out := self.new_out(storage), local=local) as run:
            run.until_printed("Processing")
            start = time.monotonic()
            run.until_printed(f"{self.scans} done.")
            seconds = time.monotonic() - start
            run.finish()
        return out, seconds

    def kill(self, victim: str, run: Process, rng: random.Random) -> None:
        if victim == "worker":
            rng.choice([process for nanny in self.cluster.workers for process in workers_of(nanny)]).kill()
        else:
            process = self.cluster.scheduler if victim == "scheduler" else run
            process.signal(signal.SIGKILL)
            process.wait()


def workers_of(nanny: Process) -> list[psutil.Process]:
    return [process for process in nanny.family() if "--multiprocessing-fork" in process.cmdline()]


def trial(bench: Bench, victim: str, storage: str, delay: float, reference: Place, rng: random.Random, tally: Counter):
    """Counts what it sees into `tally`, and raises at the first fault."""
    out, local = bench.new_out(storage), victim == LOCAL
    with bench.start(storage, out, local=local) as run:
        run.until_printed("Processing")
        time.sleep(delay)
        bench.kill(victim, run, rng)
        tally["during work"] += f"{bench.scans} done." not in run.output
        finished = records(out)
        status = run.wait()
        assert status in STATUSES[victim], f"Status {status} from {run}"
        assert "Traceback" not in run.output, f"A traceback from {run}"
        if victim != "worker":
            finished = records(out) | finished  # workers may have gone on meanwhile
            with bench.start(storage, out, local=local) as again:  # beside any orphans of the first
                again.finish()
    lost = redone(out, finished)
    tally.update({"stages kept": len(finished) - len(lost), "stages redone": len(lost)})
    assert_same_tables(out, reference)
    assert_same_volumes(out, reference)
    tally["identical"] += 1
    assert not lost, f"Redone: {sorted(lost)}"


def trials(bench: Bench, kinds: list[tuple[str, str]], runs: int, seed: int) -> dict[tuple[str, str], Counter]:
    bench.undisturbed("disk", local=False)  # for imports and compiling, which would stretch the times
    reference, local_seconds = bench.undisturbed("disk", local=True)
    _, remote_seconds = bench.undisturbed("S3", local=False)
    tallies = defaultdict(Counter)
    for number, (victim, storage) in zip(range(1, runs + 1), itertools.cycle(kinds)):
        rng, tally = random.Random(f"{seed} {number}"), tallies[victim, storage]
        delay = rng.uniform(0, local_seconds if victim == LOCAL else remote_seconds)
        print(f"{number}/{runs}: {victim} on {storage}, killed after {delay:.1f} s", file=sys.stderr)
        tally["runs"] += 1
        try:
            trial(bench, victim, storage, delay, reference, rng, tally)
        except (AssertionError, TimeoutError) as fault:
            tally["faults"] += 1
            print(f"FAULT: {fault}", file=sys.stderr)
    return tallies


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--runs", type=int, default=30)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--scans", type=int, default=3, help=f"from {FEWEST_TO_TRAIN}, the runs also train")
    parser.add_argument("--victims", nargs="+", choices=STATUSES, default=list(STATUSES))
    args = parser.parse_args()
    folder = Path(tempfile.mkdtemp(prefix="kills-"))
    cohort = Folder(write_cohort(folder / "cohort", args.scans).parent)
    with S3Server(folder) as s3, Cluster(folder, tls=True, env=s3.env) as cluster:
        bench = Bench(folder, s3, cluster, {"disk": cohort, "S3": s3.place().fill(cohort)}, args.scans)
        tallies = trials(bench, list(itertools.product(args.victims, STORAGES)), args.runs, args.seed)
    total = sum(tallies.values(), Counter())
    print(f"{'':<24}" + "".join(f"{column:>15}" for column in COLUMNS))
    for kind, tally in (*tallies.items(), (["all"], total)):
        print(f"{', '.join(kind):<24}" + "".join(f"{tally[column]:>15}" for column in COLUMNS))
    if total["faults"]:
        print(f"The logs and results are in {folder}")
        return 1
    shutil.rmtree(folder)
    return 0


if __name__ == "__main__":
    sys.exit(main())
