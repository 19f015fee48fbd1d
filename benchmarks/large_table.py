"""Trains `voting` on a slices table that is larger than its worker's memory.

    python -m benchmarks.large_table [--scans 2000] [--slices 1300]

The rows are noise, with a shift in a tenth of each positive scan's slices. They are stored, read and trained on as in
a run. Dask kills a worker that nears its limit. Exits 1 if that happens, or if the shift is not learnt. Linux only.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from distributed import Client, LocalCluster
from sklearn.metrics import roc_auc_score

from benchmarks.scale import peak_mb
from tbdask.anatomy.grid import Grid
from tbdask.job import Job
from tbdask.locations import put
from tbdask.models.learner import PROBABILITY
from tbdask.models.splits import Splits
from tbdask.pipeline.learners import learner_of
from tbdask.pipeline.training import Trainer
from tbdask.store.folder import OutputFolder
from tbdask.store.frames import lazy_table, partitioned
from tbdask.store.tables import slice_files
from tbdask.texture.slices import FAMILIES, SliceFeatures

WORKER_MB, LEAST_AUC = 1500, 0.9


def write_scan(folder: OutputFolder, index: int, slices: int) -> int:
    """Returns the bytes of its values."""
    rng, rows = np.random.default_rng(index), 2 * slices
    values = rng.standard_normal((rows, sum(map(len, FAMILIES.values()))), np.float32)
    first = rng.integers(rows - rows // 10)
    values[first : first + rows // 10, :10] += index % 2
    found = SliceFeatures(np.arange(rows) // 2, np.tile([1, 2], slices), np.ones(rows, int), values)
    for table, content in slice_files(f"s{index:05}", Grid((slices, 1, 1), (1, 1, 1), (0, 0, 0)), found):
        put(folder.scan(f"s{index:05}").rows(table), content)
    return values.nbytes


def main(folder: OutputFolder, scans: int, slices: int) -> bool:
    table_mb = sum(write_scan(folder, index, slices) for index in range(scans)) / 1e6
    names = pd.Index([f"s{index:05}" for index in range(scans)])
    targets = pd.DataFrame({"Planted": pd.Categorical(np.arange(scans) % 2)}, names)
    splits = Splits.of(targets, names.to_series(), folds=5, seed=0)
    learner = learner_of("voting", Job(features=["slices"]), splits.names, None)

    def partitions(tables, some):
        frame = lazy_table(folder, "slices", partitioned(some, tables), dict.fromkeys(some))
        return [{"slices": part} for part in frame.to_delayed()]

    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=1, threads_per_worker=1, memory_limit=WORKER_MB * 10**6, **loopback) as cluster,
        Client(cluster) as client,
    ):
        (nanny,), trainer, start = cluster.workers.values(), Trainer(client, partitions), time.perf_counter()
        first_process = nanny.pid
        scored = trainer.train(learner, trainer.sample(learner, list(names)), splits).scored
        seconds, survived, peak = time.perf_counter() - start, nanny.pid == first_process, peak_mb(nanny)
    auc = roc_auc_score(targets.Planted, scored[PROBABILITY, "Planted"])
    print(f"{scans} scans, {table_mb:.0f} MB of values; a worker of {WORKER_MB} MB peaked at {peak:.0f} MB.")
    print(f"Five folds and the final fit took {seconds:.0f} s. AUC {auc:.3f}. The worker survived: {survived}.")
    return survived and table_mb > WORKER_MB and auc >= LEAST_AUC


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--scans", type=int, default=2000)
    parser.add_argument("--slices", type=int, default=1300)
    with tempfile.TemporaryDirectory() as work:
        sys.exit(not main(OutputFolder(Path(work)), **vars(parser.parse_args())))
