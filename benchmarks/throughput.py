"""Throughput per core of `tbdask run` against a baseline program, side by side.

    python benchmarks/throughput.py SCANS --masks DIR --baseline "python plain.py {ct} {mask}"

The scans are shifted and mirrored into a cohort of distinct files, which runs twice: `--features graph` with masks,
and the whole default job without. A scan that has no mask gets tbdask's own for the first, before any timing. The
baseline computes only the graph, once per scan on one thread, and prints JSON with its CPU seconds under "total".
Exits 1 if a target is missed. Run nothing beside it.
"""

import argparse
import json
import os
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import mean

import nibabel
import numpy as np

LEAST_RATIOS, MOST_MB = {"graph": 25, "default": 12}, 1000
TBDASK = sys.executable, "-m", "tbdask"
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


def anatomies(scans: Path, masks: Path | None, work: Path) -> list[tuple[Path, Path]]:
    """Each scan with a mask. These runs also leave the kernels of both jobs compiled."""
    subprocess.run([*TBDASK, "run", scans, "--out", work / "first"], check=True)
    if masks:
        subprocess.run([*TBDASK, "run", scans, "--out", work / "first", "--masks", masks], check=True)
    subprocess.run([*TBDASK, "export", work / "first", "--what", "masks", "--to", work / "given"], check=True)
    return [(scans / mask.name, mask) for mask in sorted((work / "given").iterdir())]


def write_variant(source: Path, target: Path, variant: int) -> None:
    image = nibabel.as_closest_canonical(nibabel.load(source))
    voxels = np.roll(np.asarray(image.dataobj), (3 * variant + 1, -2 * variant), axis=(0, 1))
    variation = nibabel.Nifti1Image(voxels[::-1] if variant % 2 else voxels, image.affine)
    target.parent.mkdir(exist_ok=True)
    nibabel.save(variation.as_reoriented([[0, -1], [1, -1], [2, 1]]), target)  # LPS, as converted DICOM is


def baseline_seconds(command: str, ct: Path, mask: Path) -> float:
    words = [word.format(ct=ct, mask=mask) for word in shlex.split(command)]
    printed = subprocess.run(words, check=True, stdout=subprocess.PIPE, env=os.environ | ONE_THREAD).stdout
    return json.loads(printed)["total"]


def timed_run(scans: Path, out: Path, *options) -> tuple[float, float]:
    """Wall seconds from start to exit, and the peak resident MB of the largest process."""
    start = time.perf_counter()
    run = subprocess.Popen([*TBDASK, "run", scans, "--out", out, *options])
    _, status, usage = os.wait4(run.pid, 0)
    if status:
        sys.exit("The timed run failed.")
    return time.perf_counter() - start, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("scans", type=Path, help="a flat folder of .nii.gz scans")
    parser.add_argument("--masks", type=Path)
    parser.add_argument("--baseline", required=True, help="a command with {ct} and {mask} in it")
    parser.add_argument("--count", type=int, default=16)
    parser.add_argument("--workers", type=int, default=2)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        pairs = anatomies(args.scans, args.masks, work)
        for index in range(args.count):
            variant, anatomy = divmod(index, len(pairs))
            for source, kind in zip(pairs[anatomy], ("scans", "masks"), strict=True):
                write_variant(source, work / kind / f"{index:02}.nii.gz", variant)
        runs = {}
        for job, options in {"graph": ("--masks", work / "masks", "--features", "graph"), "default": ()}.items():
            runs[job] = timed_run(work / "scans", work / job, "--workers", str(args.workers), *options)
            subprocess.run([*TBDASK, "status", work / job], check=True)
        baselines = [baseline_seconds(args.baseline, *pair) for pair in pairs]
    theirs = mean(baselines[index % len(pairs)] for index in range(args.count))
    print("baseline: " + ", ".join(f"{ct.name} {s:.0f} s" for (ct, _), s in zip(pairs, baselines, strict=True)))
    met = True
    for job, (wall, peak_mb) in runs.items():
        ours, least = wall * args.workers / args.count, LEAST_RATIOS[job]
        print(f"{job}, per scan and core: baseline {theirs:.1f} s, tbdask {ours:.2f} s ({wall:.1f} s of wall time)")
        print(f"  ratio: {theirs / ours:.1f} (at least {least}); peak memory: {peak_mb:.0f} MB (at most {MOST_MB})")
        met &= theirs / ours >= least and peak_mb <= MOST_MB
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
