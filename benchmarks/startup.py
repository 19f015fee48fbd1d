"""Time to start: `--help`, compiling the kernels, a run of one small scan, and a run with nothing to do.

    python benchmarks/startup.py [SCANS]

The package is copied without its kernels, and runs the default job twice on an ill phantom, with two workers. That is
done for a writable copy, a read-only one, and a read-only one whose user has no home. Compiling is the CPU time
that the first run takes beyond the second. No kernel may be compiled twice, nor may SCANS need one that the phantom
did not. Needs Linux with user namespaces. Exits 1 if a target is missed. Run nothing beside it.
"""

import argparse
import compileall
import os
import re
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import NamedTuple

import tbdask
from tbdask.anatomy.grid import RIGHT
from tbdask.inputs.nifti import write_nifti
from tbdask.phantom import Lesion, simulate_chest

MOST_HELP_S, MOST_COMPILE_S = 0.3, 40
# Permissions would not bind root.
READ_ONLY = "unshare", "--map-root-user", "--mount", "sh", "-c", 'mount --bind -o ro "$0" "$0" && exec "$@"'


class Call(NamedTuple):
    wall_s: float
    cpu_s: float
    compiled: list[str]
    loaded: list[str]


class Install:
    """A copy of the package as pip leaves it: with bytecode, and without kernels."""

    def __init__(self, root: Path, *, writable: bool, has_home: bool) -> None:
        self.root, site = root, root / "site"
        shutil.copytree(Path(tbdask.__file__).parent, site / "tbdask", ignore=shutil.ignore_patterns("__pycache__"))
        compileall.compile_dir(site, quiet=1)
        (root / "tmp").mkdir()
        self.command = *(() if writable else (*READ_ONLY, site)), sys.executable, "-m", "tbdask"
        self.environment = {
            "PATH": os.environ["PATH"],
            "PYTHONPATH": site,
            "HOME": (root if has_home else site) / "home",
            "TMPDIR": root / "tmp",
            "NUMBA_DEBUG_CACHE": "1",
            "PYTHONUNBUFFERED": "1",
        }

    def call(self, *arguments: str | Path) -> Call:
        wall, cpu = time.perf_counter(), children_cpu_s()
        done = subprocess.run(
            [*self.command, *arguments], cwd=self.root, env=self.environment, capture_output=True, text=True
        )
        if done.returncode:
            sys.exit(done.stderr)
        files = (re.findall(rf"\[cache\] data {event} '(.*?)'", done.stdout) for event in ("saved to", "loaded from"))
        return Call(time.perf_counter() - wall, children_cpu_s() - cpu, *files)

    def run(self, scans: Path, out: str) -> Call:
        return self.call("run", scans, "--out", out, "--workers", "2")


def children_cpu_s() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def kernels(files: list[str]) -> list[str]:
    return sorted(Path(file).name.partition("-")[0] for file in files)


def measure_kernels(name: str, install: Install, phantom: Path) -> Iterator[str]:
    """Prints the figures, and yields the targets that they miss."""
    cold, warm = install.run(phantom, "cold"), install.run(phantom, "warm")
    compile_s = cold.cpu_s - warm.cpu_s
    print(
        f"{name}: {len(cold.compiled)} kernels compile in {compile_s:.1f} s of CPU (under {MOST_COMPILE_S}). "
        f"The first run takes {cold.wall_s:.1f} s, and the next {warm.wall_s:.1f} s with {warm.cpu_s:.1f} s of CPU."
    )
    if compile_s >= MOST_COMPILE_S:
        yield f"{name}: compiling is too slow"
    if not warm.loaded:
        yield f"{name}: no kernel was cached"
    if again := warm.compiled + [file for file in set(cold.compiled) if cold.compiled.count(file) > 1]:
        yield f"{name}: compiled twice: {kernels(again)}"


def measure(work: Path, scans: Path | None) -> Iterator[str]:
    chest = simulate_chest(0, scale=0.5, lesions=[Lesion("effusion", RIGHT), Lesion("cavity", RIGHT)])
    write_nifti(phantom := work / "phantom.nii.gz", chest.ct.voxels.T, chest.ct.grid.affine)
    usual = Install(work / "usual", writable=True, has_home=True)
    help_s = median(usual.call("--help").wall_s for _ in range(11))
    print(f"--help: {help_s:.2f} s (under {MOST_HELP_S})")
    if help_s >= MOST_HELP_S:
        yield "--help is too slow"
    yield from measure_kernels("writable", usual, phantom)
    idle = usual.run(phantom, "warm")
    print(f"nothing to do: {idle.wall_s:.1f} s, with {idle.cpu_s:.1f} s of CPU")
    if scans and (further := usual.run(scans.resolve(), "given").compiled):
        yield f"{scans} needed kernels for further types or layouts: {kernels(further)}"
    yield from measure_kernels("read-only", Install(work / "fixed", writable=False, has_home=True), phantom)
    yield from measure_kernels("no home either", Install(work / "homeless", writable=False, has_home=False), phantom)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("scans", type=Path, nargs="?", help="real CTs")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        missed = list(measure(Path(folder), args.scans))
    for target in missed:
        print(f"MISSED: {target}")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
