"""The real pipeline on a cohort of simulated chests."""

from pathlib import Path

from tbdask.errors import UsageError
from tbdask.inputs.nifti import write_nifti
from tbdask.job import Job
from tbdask.locations import replacing
from tbdask.phantom.demo import CLINICAL, TARGETS, Case, demo_cohort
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
    job = Job.load(labels=cohort / "labels.csv", targets=TARGETS, clinical=CLINICAL, workers=workers)
    if folder.members() and not cohort.exists():
        raise UsageError(f"{out} holds the results of another cohort. Give the demo another --out.")
    with claimed(folder.root):
        folder.describe(job.model_dump(mode="json"))
    Reporter().say(f"Simulating {scans} chests in {cohort}. The first run also compiles the kernels.")
    cases = demo_cohort(scans)
    paths = [cohort / f"{case.scan}.nii.gz" for case in cases]
    for left_over in set(cohort.glob("phantom-*.nii.gz")) - set(paths):
        left_over.unlink()
    with local_cluster(workers) as client:
        client.gather(client.map(_simulate, cases, paths))
        write_csv(cohort / "labels.csv", [*cases[0].row], [[*case.row.values()] for case in cases])
        summaries = run_job(cohort, out, job, client=client, prune=True)
    if (report := folder.scan(cases[0].scan).report).exists():
        Reporter().say(f"For a first look at a report, open {report}")
    return summaries


def _simulate(case: Case, path: Path) -> None:
    ct = case.chest().ct
    with replacing(path) as draft:
        write_nifti(draft, ct.voxels.T, ct.grid.affine)
