"""The real pipeline on a cohort of simulated chests."""

from pathlib import Path

from tbdask.errors import UsageError
from tbdask.inputs.nifti import write_nifti
from tbdask.job import Job
from tbdask.locations import replacing
from tbdask.phantom import cohort_case
from tbdask.pipeline.cluster import local_cluster
from tbdask.pipeline.progress import Reporter
from tbdask.pipeline.run import run_job
from tbdask.store.claim import claimed
from tbdask.store.files import write_csv
from tbdask.store.folder import OutputFolder
from tbdask.store.summary import Summary


def run_demo(out: Path, scans: int, workers: int | None) -> list[Summary]:
    """The cohort and its labels go to OUT/phantoms, as an example of what a run takes."""
    folder = OutputFolder.open_or_new(out)
    cohort = out.absolute() / "phantoms"
    job = Job.load(labels=cohort / "labels.csv", targets=("Infiltrate", "Cavity"), workers=workers)
    if folder.members() and not cohort.exists():
        raise UsageError(f"{out} holds the results of another cohort. Give the demo another --out.")
    with claimed(folder.root):
        folder.describe(job.model_dump(mode="json"))
    Reporter().say(f"Simulating {scans} chests in {cohort}. The first run also compiles the kernels.")
    paths = [cohort / f"phantom-{index:03}.nii.gz" for index in range(scans)]
    for left_over in set(cohort.glob("phantom-*.nii.gz")) - set(paths):
        left_over.unlink()
    with local_cluster(workers) as client:
        labels = client.gather(client.map(_simulate, range(scans), paths))
        rows = [(path.name, *row.values()) for path, row in zip(paths, labels, strict=True)]
        write_csv(cohort / "labels.csv", ("scan", *labels[0]), rows)
        return run_job(cohort, out, job, client=client, prune=True)


def _simulate(index: int, path: Path) -> dict[str, int]:
    chest, labels = cohort_case(index)
    with replacing(path) as draft:
        write_nifti(draft, chest.ct.voxels.T, chest.ct.grid.affine)
    return labels
