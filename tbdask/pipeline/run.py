"""A run: check what was given, then do whatever is missing or stale."""

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from distributed import Client

from tbdask.errors import some
from tbdask.job import Job
from tbdask.pipeline.cluster import local_cluster, remote_cluster
from tbdask.pipeline.features import publish_if_current, update_scans
from tbdask.pipeline.pages import Pages, write_reports
from tbdask.pipeline.plan import Plan, make_plan
from tbdask.pipeline.progress import Reporter
from tbdask.pipeline.roster import enrol
from tbdask.pipeline.status import tally
from tbdask.pipeline.work import Work
from tbdask.store.folder import OutputFolder
from tbdask.store.records import Failure
from tbdask.store.stages import GIVEN, VolumesRecord
from tbdask.store.summary import Summary


def run_job(
    scans: Path, out: Path, job: Job, *, client: Client | None = None, prune: bool = False, quiet: bool = False
) -> list[Summary]:
    """Raises UsageError before anything is written. A scan that fails is recorded as failed."""
    reporter = Reporter(quiet=quiet)
    folder = OutputFolder.open_or_new(out)
    plan = make_plan(scans, folder, job, reporter, prune=prune)
    where = f"Open {out / folder.index.name}"
    with _cluster_on_demand(client, job) as cluster, folder.claimed():
        folder.describe(plan.job.model_dump(mode="json"))
        try:
            stale = _withdraw_stale(plan.scans)
            reporter.say(*enrol(folder, plan.roster, prune=prune), *_lost_masks(stale))
            if stale:
                reporter.say(f"Processing {len(stale)}.")
                _write_views(folder)
                update_scans(cluster(), stale, Pages(folder), reporter)
            if (plan.labels or plan.saved) and folder.graph_keys():
                _predict(plan, cluster, folder, reporter)
            write_reports(Pages(folder).all_outdated(), cluster, reporter)
        except BaseException as stop:
            Pages(folder).all_outdated()  # deletes the reports that there was no time to write again
            if isinstance(stop, KeyboardInterrupt):
                reporter.say(f"Interrupted. What has finished is kept. Run the same command again to go on. {where}")
            raise
        finally:
            summaries = _write_views(folder)
    reporter.say(f"{tally(summaries)} {where}")
    return summaries


@contextmanager
def _cluster_on_demand(client: Client | None, job: Job) -> Iterator[Callable[[], Client]]:
    """A given scheduler must answer at once. A local cluster starts only when there is work for it."""
    with ExitStack() as stack:
        if job.scheduler and not client:
            client = stack.enter_context(remote_cluster(job.scheduler))
        yield functools.cache(lambda: client or stack.enter_context(local_cluster(job.workers)))


def _withdraw_stale(scans: Sequence[Work]) -> list[Work]:
    """Leave only current rows in the tables, and return the scans that need work."""
    stale = [work for work in scans if not publish_if_current(work)]
    for work in scans:
        work.store.remove(Failure)
    return stale


def _lost_masks(scans: Sequence[Work]) -> Iterator[str]:
    records = {work.store.id: work.store.read(VolumesRecord) for work in scans if not work.files.mask}
    if lost := [scan for scan, record in records.items() if record and record.mask_source == GIVEN]:
        yield f"These scans had a mask in the last run and have none now, so they will be segmented: {some(lost)}."


def _predict(plan: Plan, cluster: Callable[[], Client], folder: OutputFolder, reporter: Reporter) -> None:
    from tbdask.pipeline.predictions import predict_with, train_on

    if plan.labels:
        reporter.say(f"Training and cross-validating {', '.join(plan.job.models)}.")
        reporter.say(*train_on(plan.labels, cluster, folder, plan.job))
    if plan.saved:
        reporter.say(*predict_with(plan.saved, folder))


def _write_views(folder: OutputFolder) -> list[Summary]:
    summaries = folder.summaries()
    folder.write_tables(summaries)
    Pages(folder).write_index(summaries)
    return summaries
