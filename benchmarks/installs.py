"""Installs tbdask outside the checkout as a user would, and runs the demo and a real scan.

    python benchmarks/installs.py SCAN [--pythons python3.14]

Each interpreter gets two new environments, with the newest dependencies: one from a wheel, and one from this clone's
git URL, which leaves out what is not committed. Exits 1 if any of them fails.
"""

import argparse
import csv
import itertools
import os
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

CLONE = Path(__file__).resolve().parents[1]
ROUTES = "wheel", "git"
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "NUMBA_"))}


class FailedError(Exception):
    pass


def call(*command: object, cwd: Path) -> str:
    words = [str(word) for word in command]
    done = subprocess.run(words, cwd=cwd, env=ENVIRONMENT, capture_output=True, text=True)
    printed = done.stdout + done.stderr
    if done.returncode or "Traceback" in printed or "Warning:" in printed:
        raise FailedError(f"{' '.join(words)} ended with status {done.returncode}:\n{printed[-4000:]}")
    return done.stdout


def build_wheel(python: Path, work: Path) -> Path:
    """It must hold the package's tracked files, templates among them, and nothing else."""
    call(python, "-m", "pip", "wheel", "--no-deps", CLONE, cwd=work)
    (wheel,) = work.glob("tbdask-*.whl")
    with zipfile.ZipFile(wheel) as archive:
        packed = {name for name in archive.namelist() if ".dist-info/" not in name}
    tracked = set(call("git", "ls-files", "tbdask", cwd=CLONE).splitlines())
    if packed != tracked:
        raise FailedError(f"The wheel lacks {sorted(tracked - packed)}, and has {sorted(packed - tracked)} too.")
    return wheel


def check_results(out: Path, *files: str) -> None:
    with (out / "scans.csv").open(encoding="utf-8-sig") as table:
        scans = list(csv.DictReader(table))
    expected = "index.html", "measurements.csv", *files, *(f"reports/{scan['scan']}.html" for scan in scans)
    if lacking := [name for name in expected if not (out / name).is_file()]:
        raise FailedError(f"{out.name} lacks {lacking}.")
    if {scan["status"] for scan in scans} != {"done"}:
        raise FailedError(f"Not all scans in {out.name} are done: {scans}")


def try_install(interpreter: str, route: str, scan: Path, work: Path) -> None:
    call(interpreter, "-m", "venv", "environment", cwd=work)
    python, tbdask = work / "environment/bin/python", work / "environment/bin/tbdask"
    source = build_wheel(python, work) if route == "wheel" else f"git+{CLONE.as_uri()}"
    call(python, "-m", "pip", "install", source, cwd=work)
    call(python, "-m", "pip", "check", cwd=work)
    call(tbdask, "demo", "--scans", 12, "--out", "demo", cwd=work)
    check_results(work / "demo", "predictions.csv", "metrics.csv")
    call(tbdask, "run", scan, "--out", "real", cwd=work)
    check_results(work / "real")
    call(tbdask, "export", "real", "--what", "graphs", "--to", "graphs", cwd=work)
    reading = (
        "import tbdask; r = tbdask.open('real'); r.descriptors.compute(); r.ct(r.scans['scan'][0]).max().compute()"
    )
    call(python, "-c", reading, cwd=work)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("scan", type=Path, help="a real chest CT")
    parser.add_argument("--pythons", nargs="+", default=[sys.executable], help="commands, or absolute paths")
    parser.add_argument("--routes", nargs="+", choices=ROUTES, default=ROUTES)
    args = parser.parse_args()
    status = 0
    for interpreter, route in itertools.product(args.pythons, args.routes):
        with tempfile.TemporaryDirectory() as folder:
            name = f"{call(interpreter, '--version', cwd=Path(folder)).strip()} from {route}"
            try:
                try_install(interpreter, route, args.scan.resolve(), Path(folder))
                print(f"{name}: passed", flush=True)
            except FailedError as error:
                print(f"{name}: FAILED. {error}", flush=True)
                status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
