"""Small cohorts on disk, and ways to see what a run did."""

import functools

import nibabel
import pandas as pd

from tbdask.phantom import cohort_case
from tbdask.store.stages import STAGES, GraphRecord

case = functools.cache(functools.partial(cohort_case, scale=0.4))


def save(path, voxels, grid):
    path.parent.mkdir(parents=True, exist_ok=True)
    nibabel.save(nibabel.Nifti1Image(voxels.T, grid.affine), path)


def write_cohort(folder, count, first=0):
    """scans/s0.nii.gz and so on, with masks/ and labels.csv."""
    rows = []
    for index in range(first, first + count):
        chest, labels = case(index)
        save(folder / "scans" / f"s{index}.nii.gz", chest.ct.voxels, chest.ct.grid)
        save(folder / "masks" / f"s{index}.nii.gz", chest.lungs, chest.ct.grid)
        rows.append({"scan": f"s{index}", "Infiltrate": labels["Infiltrate"]})
    pd.DataFrame(rows).to_csv(folder / "labels.csv", index=False)
    return folder / "scans"


def tables(out):
    return {name: pd.read_parquet(out / "tables" / name) for name in GraphRecord.tables}


def assert_same_tables(one, other):
    for name, table in tables(one).items():
        pd.testing.assert_frame_equal(table, tables(other)[name], check_exact=True)


def records(out):
    """Each stage record's identity on disk, by (stage, scan)."""
    files = [path for stage in STAGES for path in (out / "state" / stage.name).glob("[!.]*")]
    return {(path.parent.name, path.stem): (path.stat().st_mtime_ns, path.read_bytes()) for path in files}


def redone(out, before):
    return {stage for stage, record in records(out).items() if before.get(stage) != record}


def statuses(out):
    return pd.read_csv(out / "scans.csv").set_index("scan")["status"].to_dict()
