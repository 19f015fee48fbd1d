"""A run: check what was given, then do whatever is missing or stale."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from distributed import Client

from tbdask.errors import UsageError, some
from tbdask.inputs.cohort import ScanFiles, find_scans
from tbdask.inputs.geometry import parse_orientation
from tbdask.job import Job
from tbdask.pipeline.cluster import local_cluster, remote_cluster
from tbdask.pipeline.features import METHOD_VERSIONS, is_current, update_scans
from tbdask.pipeline.progress import Reporter
from tbdask.pipeline.status import tally
from tbdask.store.folder import OutputFolder
from tbdask.store.records import Failure, Member, VolumesRecord


def run_job(
    scans: Path, out: Path, job: Job, *, client: Client | None = None, prune: bool = False, quiet: bool = False
) -> OutputFolder:
    """Raises UsageError before anything is written. A scan that fails is recorded as failed."""
    reporter = Reporter(quiet=quiet)
    folder = OutputFolder.open_or_new(out)
    if job.orientation:
        parse_orientation(job.orientation)
    earlier = folder.members()
    known = {member.file: scan for scan, member in earlier.items()}
    cohort = find_scans(scans, job.masks, known=known, holds=folder.holds, ignore=folder.root)
    if prune and cohort.unreadable:
        raise UsageError(f"--prune cannot tell which scans have gone while {some(cohort.unreadable)} cannot be read.")
    reporter.say(*cohort.notes)
    labels = saved = None
    if job.labels or job.model:  # Importing the models takes a second, which a run for features alone is spared.
        from tbdask.inputs.labels import read_labels
        from tbdask.pipeline.predictions import adopt_settings, predict_with, train_on
        from tbdask.store.model import load_model

        if job.labels:
            labels = read_labels(job.labels, [scan.id for scan in cohort.scans], targets=job.targets, group=job.group)
            reporter.say(*labels.notes)
        if job.model:
            saved = load_model(job.model)
            job = adopt_settings(job, saved, folder)

    with _cluster_on_demand(client, job) as cluster, folder.claimed():
        folder.describe(job.model_dump(mode="json"), METHOD_VERSIONS)
        stale = _withdraw_stale(folder, cohort.scans, job)
        patients = labels.patients.to_dict() if labels else {scan: member.patient for scan, member in earlier.items()}
        reporter.say(*_enrol(folder, cohort.scans, patients, prune=prune), *_lost_masks(folder, stale))
        try:
            if stale:
                reporter.say(f"Processing {len(stale)}.")
                folder.write_summaries()
                update_scans(cluster(), folder, stale, job, reporter)
            if labels and folder.done():
                reporter.say(f"Training and cross-validating {', '.join(job.models)}.")
                reporter.say(*train_on(labels, cluster, folder, job))
            if saved and folder.done():
                reporter.say(*predict_with(saved, folder))
        except KeyboardInterrupt:
            reporter.say("Interrupted. What has finished is kept. Run the same command again to go on.")
            raise
        finally:
            folder.write_summaries()
    reporter.say(f"{tally(folder)} The results are in {out}")
    return folder


@contextmanager
def _cluster_on_demand(client: Client | None, job: Job) -> Iterator[Callable[[], Client]]:
    """A given scheduler must answer at once. A local cluster starts only when there is work for it."""
    with ExitStack() as stack:
        if job.scheduler and not client:
            client = stack.enter_context(remote_cluster(job.scheduler))
        yield functools.cache(lambda: client or stack.enter_context(local_cluster(job.workers)))


def _withdraw_stale(folder: OutputFolder, scans: Sequence[ScanFiles], job: Job) -> list[ScanFiles]:
    """Leave only current rows in the tables, and return the scans that need work."""
    stale = []
    for files in scans:
        store = folder.scan(files.id)
        store.remove(Failure)
        if is_current(store, files, job):
            store.publish()
        else:
            store.withdraw()
            stale.append(files)
    return stale


def _enrol(folder: OutputFolder, scans: Sequence[ScanFiles], patients: Mapping[str, str], *, prune: bool) -> list[str]:
    """Record the cohort, and take the scans that have left it out of the tables. Returns notes."""
    present = {scan.id: Member(file=scan.name, patient=patients.get(scan.id, scan.id)) for scan in scans}
    gone = {scan: member for scan, member in folder.members().items() if scan not in present}
    for scan in gone:
        if prune:
            folder.scan(scan).delete()
        else:
            folder.scan(scan).withdraw()
    missing = {} if prune else {scan: member.model_copy(update={"missing": True}) for scan, member in gone.items()}
    folder.write_members(present | missing)
    fate = "deleted" if prune else "left out of the tables"
    notes = [f"No longer among the scans, so {fate}: {some(gone)}."] if gone else []
    return [*notes, f"{len(present)} scans of {len({member.patient for member in present.values()})} patients."]


def _lost_masks(folder: OutputFolder, scans: Sequence[ScanFiles]) -> Iterator[str]:
    records = {files.id: folder.scan(files.id).read(VolumesRecord) for files in scans if not files.mask}
    if lost := [scan for scan, record in records.items() if record and record.mask_source == "given"]:
        yield f"These scans had a mask in the last run and have none now, so they will be segmented: {some(lost)}."
