"""How long the default model's training and nested evaluation take, from the stored tables to the saved model.

    python -m benchmarks.training_time COHORT [--scans 300 3000]

COHORT is that of benchmarks.default_model, with its features in COHORT/out. Its scans' results are stored again under
new names, with a little noise, until there are enough. Both baselines count. Exits 1 if a target is missed.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.default_model import LABELS
from tbdask.inputs.labels.table import read_labels
from tbdask.job import Job
from tbdask.locations import put
from tbdask.pipeline.cluster import local_cluster
from tbdask.pipeline.fitness import Needs
from tbdask.pipeline.learning import Learning
from tbdask.pipeline.study import train_on
from tbdask.pipeline.tasks import Submitter
from tbdask.store.claim import claimed
from tbdask.store.folder import OutputFolder
from tbdask.store.records import Member, Published, Roster
from tbdask.store.stages import FindingsRecord, VolumesRecord
from tbdask.store.tables import parquet
from tbdask.version import build

MOST_SECONDS, MOST_GROWTH = 60, 15
TABLES = "descriptors", "nodes", "slices", "projections"


def noisy_copy(rows: pa.Table, scan: str, rng: np.random.Generator) -> pa.Table:
    columns = [
        column.to_numpy() * rng.normal(1, 0.02) if pa.types.is_floating(column.type) else column
        for column in rows.columns[1:]
    ]
    return pa.Table.from_arrays([[scan] * len(rows), *columns], schema=rows.schema)


def multiply(cohort: Path, folder: OutputFolder, count: int) -> Path:
    """Returns the new label table, which has ten clinical columns."""
    source, rng = OutputFolder.open(cohort / "out"), np.random.default_rng(0)
    table = pd.read_csv(cohort / "labels.csv")
    table = table.iloc[np.arange(count) % len(table)].assign(scan=[f"s{index:05}" for index in range(count)])
    for file, scans in table.groupby("Filename").scan:
        old = source.scan(file.partition(".")[0])
        tables = {name: pq.read_table(old.rows(name)) for name in TABLES}
        for scan in scans:
            new = folder.scan(scan)
            new.write(old.require(VolumesRecord).model_copy(update={"image_hash": scan}))
            new.write(old.require(FindingsRecord))
            new.write(old.require(Published))
            for name, rows in tables.items():
                put(new.rows(name), parquet(noisy_copy(rows, scan, rng)))
    folder.write_roster(Roster(members={scan: Member(file=scan, patient=scan) for scan in table.scan}))
    clinical = {f"md_{n}": rng.integers(2, size=count) for n in range(10)}
    table[["scan", *LABELS]].assign(**clinical).to_csv(path := folder.root / "labels.csv", index=False)
    return path


def seconds_for(cohort: Path, count: int) -> float:
    with tempfile.TemporaryDirectory() as work:
        path = multiply(cohort, folder := OutputFolder(Path(work)), count)
        start = time.perf_counter()
        with claimed(folder.root) as claim, local_cluster(workers=2) as client:
            labels, workers = read_labels(path, list(folder.members())), Submitter(client, Needs(build(), claim, ()))
            train_on(labels, Learning(folder, Job(), None, labels.clinical, lambda: workers, lambda _: None))
            seconds = time.perf_counter() - start
        print(f"{count} scans, {len(folder.predictions().table[0]) - 1} labels: {seconds:.1f} s", flush=True)
    return seconds


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cohort", type=Path)
    parser.add_argument("--scans", nargs=2, type=int, default=[300, 3000])
    options = parser.parse_args()
    few, many = (seconds_for(options.cohort, count) for count in options.scans)
    sys.exit(few >= MOST_SECONDS or many > MOST_GROWTH * few)
