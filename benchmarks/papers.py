"""Whether each of the papers' eight runs learns a planted signal, and learns nothing from shuffled labels.

    python -m benchmarks.papers WORK [--scans 120] [--jobs 2019-svm ...]

The signal is a left effusion. WORK keeps the phantoms and their features, so a second call only trains.
Exits 1 if a target is missed.
"""

import argparse
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

import tbdask
from tbdask.anatomy.grid import LEFT
from tbdask.phantom import Lesion, simulate_chest
from tbdask.pipeline.cluster import local_cluster
from tests.pipeline.cohorts import save

JOBS = Path(__file__).parents[1] / "jobs"
SEEDS = range(5)
LEAST_PLANTED, MOST_FROM_CHANCE = 0.75, 0.07
# VGG19 and 50 epochs of its head would take days of a CPU.
REDUCED = {
    "deep": {"backbone": "resnet18.a1_in1k", "pixels": 96, "cells": 2, "epochs": 5},
    "voting": {"compare": False},
}


def write_case(work: Path, index: int) -> dict[str, object]:
    chest = simulate_chest(index, scale=0.4, lesions=[Lesion("effusion", LEFT, volume_ml=60)] * (index % 2))
    save(work / "scans" / f"s{index:03}.nii.gz", chest.ct.voxels, chest.ct.grid)
    save(work / "masks" / f"s{index:03}.nii.gz", chest.lungs, chest.ct.grid)
    return {"scan": f"s{index:03}", "Planted": index % 2}


def write_cohort(client, work: Path, scans: int) -> None:
    table = pd.DataFrame(client.gather(client.map(write_case, [work] * scans, range(scans))))
    shuffled = {f"Shuffled{seed}": np.random.default_rng(seed).permutation(table.Planted) for seed in SEEDS}
    table.assign(**shuffled).to_csv(work / "labels.csv", index=False)


def aucs(client, work: Path, job: Path, targets: list[str]) -> list[float]:
    inputs = {"masks": work / "masks", "labels": work / "labels.csv", "targets": targets}
    metrics = tbdask.run(work / "scans", work / "out", job=job, client=client, quiet=True, **inputs, **REDUCED).metrics
    return list(metrics.auc[metrics.model == metrics.model[0]])


def main(work: Path, scans: int, jobs: list[str] | None) -> bool:
    files = [JOBS / f"imageclef-{name}.toml" for name in jobs] if jobs else sorted(JOBS.glob("imageclef-*.toml"))
    met = []
    with local_cluster() as client:
        if not (work / "labels.csv").exists():
            write_cohort(client, work, scans)
        print("| Job file | Planted | Shuffled: mean | Each seed | Seconds |")
        for job in files:
            start = time.perf_counter()
            (planted,) = aucs(client, work, job, ["Planted"])
            shuffled = aucs(client, work, job, [f"Shuffled{seed}" for seed in SEEDS])
            each, seconds = ", ".join(f"{auc:.2f}" for auc in shuffled), time.perf_counter() - start
            print(f"| `{job.stem}` | {planted:.3f} | {np.mean(shuffled):.3f} | {each} | {seconds:.0f} |", flush=True)
            met.append(planted >= LEAST_PLANTED and abs(np.mean(shuffled) - 0.5) <= MOST_FROM_CHANCE)
    return all(met)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("work", type=Path)
    parser.add_argument("--scans", type=int, default=120)
    parser.add_argument("--jobs", nargs="+")
    sys.exit(not main(**vars(parser.parse_args())))
