"""A run: check what was given, then do whatever is missing or stale."""

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress

from distributed import Client

from tbdask.errors import (
    OutageError,
    S3OutageError,
    StoppedError,
    TbdaskError,
    TrainingRefusedError,
    UsageError,
    explained,
    some,
)
from tbdask.job import Job
from tbdask.locations import Location, S3Path, each
from tbdask.pipeline.cluster import as_outage, local_cluster, remote_cluster
from tbdask.pipeline.estimate import local_workers
from tbdask.pipeline.features import Update
from tbdask.pipeline.fitness import Needs, await_a_worker, check_cluster
from tbdask.pipeline.inspection import inspect_scans
from tbdask.pipeline.pages import Pages, write_reports
from tbdask.pipeline.plan import Plan, make_plan
from tbdask.pipeline.progress import Reporter
from tbdask.pipeline.roster import enrol
from tbdask.pipeline.standing import publish_if_current
from tbdask.pipeline.status import metric_lines, tally
from tbdask.pipeline.tasks import Submitter
from tbdask.pipeline.work import Work
from tbdask.store.claim import Claim, claimed
from tbdask.store.folder import OutputFolder
from tbdask.store.records import Failure
from tbdask.store.stages import GIVEN, VolumesRecord
from tbdask.store.summary import Summary

_GO_ON = "What has finished is kept. Run the same command again to go on."


def run_job(
    scans: Location, out: Location, job: Job, *, client: Client | None = None, prune: bool = False, quiet: bool = False
) -> list[Summary]:
    """Raises UsageError before anything is written, and StoppedError later. A scan that fails is recorded as failed."""
    reporter = Reporter(quiet=quiet)
    with ExitStack() as stack:
        try:
            folder = OutputFolder.open_or_new(out)
            plan = make_plan(scans, folder, job, reporter, prune=prune)
            if job.scheduler and not client:
                client = stack.enter_context(remote_cluster(job.scheduler, job.tls))
            needs = Needs.of(stack.enter_context(claimed(folder.root, reporter.say)), plan.scans)
            if OutputFolder.open_or_new(out).roster() != plan.earlier:
                raise UsageError(f"Another run wrote to {out} while this one was starting. Start it again.")
            if client:
                with as_outage():
                    check_cluster(client, needs)
        except (OutageError, OSError) as error:
            raise UsageError(explained(error)) from None

        @functools.cache
        def submitter() -> Submitter:
            """A local cluster starts only when there is work for it."""
            cluster = client or stack.enter_context(local_cluster(local_workers(plan.job)))
            if not cluster.nthreads():
                reporter.say("The scheduler has no workers yet. Waiting for one.")
                await_a_worker(cluster, needs)
            return Submitter(cluster, needs)

        with _stopping_cleanly(folder, needs, reporter):
            _bring_up_to_date(folder, needs.claim, plan, submitter, reporter, prune=prune)
            needs.claim.confirm()
            summaries = _write_views(folder)
    reporter.say(f"{tally(summaries)} Open {out / folder.index.name}")
    return summaries


def _bring_up_to_date(
    folder: OutputFolder,
    claim: Claim,
    plan: Plan,
    submitter: Callable[[], Submitter],
    reporter: Reporter,
    *,
    prune: bool,
) -> None:
    folder.describe(plan.settings())
    if plan.dicom:
        folder.write_dicom_folders(plan.dicom)
    stale = _withdraw_stale(folder, plan.scans)
    claim.confirm()
    reporter.say(*enrol(folder, plan.roster, prune=prune), *_lost_masks(folder, stale))
    if sound := _inspected(stale, plan.job, reporter):
        reporter.say(f"Processing {len(sound)}.")
        _write_views(folder)
        workers = submitter()
        with reporter.tracking(len(sound)) as ended:
            Update(workers, Pages(folder), ended, reporter.say).run(sound)
    claim.confirm()
    if plan.labels or plan.saved:
        try:
            _predict(plan, submitter, folder, reporter)
        except TrainingRefusedError:
            write_reports(Pages(folder).all_outdated(), submitter, reporter)  # the user needs them to decide
            raise
    write_reports(Pages(folder).all_outdated(), submitter, reporter)


@contextmanager
def _stopping_cleanly(folder: OutputFolder, needs: Needs, reporter: Reporter) -> Iterator[None]:
    """Leaves the tables and pages in step with the records, as far as the storage allows."""
    try:
        with as_outage():
            yield
    except BaseException as stop:
        if not isinstance(stop, S3OutageError):
            with suppress(OSError, TbdaskError):
                needs.claim.confirm()
                Pages(folder).all_outdated()  # deletes the reports that there was no time to write again
                _write_views(folder)
        if isinstance(stop, KeyboardInterrupt):
            reporter.say(f"Interrupted. {_GO_ON}")
        elif isinstance(stop, OSError | TbdaskError) and not isinstance(stop, TrainingRefusedError):
            raise StoppedError(f"Stopped. {explained(stop)} {_GO_ON}") from None
        raise


def _withdraw_stale(folder: OutputFolder, scans: Sequence[Work]) -> list[Work]:
    """Leave only current rows in the tables, and return the scans that need work. Those that failed get a new try."""
    source = scans[0].files.path
    current = each(publish_if_current, scans, at=source if isinstance(source, S3Path) else folder.root)
    folder.each(lambda store: store.remove(Failure), folder.recorded(Failure))
    return [work for work, is_current in zip(scans, current, strict=True) if not is_current]


def _inspected(scans: Sequence[Work], job: Job, reporter: Reporter) -> list[tuple[Work, int]]:
    """The scans whose headers are sound, with their footprints. The others fail at once."""
    sound = []
    for work, found in zip(scans, inspect_scans([work.files for work in scans], job.orientation), strict=True):
        if found.fault:
            work.store.write(Failure(stage=VolumesRecord.name, message=found.fault))
            reporter.say(f"{work.store.id} failed in {VolumesRecord.name}: {found.fault}")
        else:
            sound.append((work, found.footprint_bytes))
    return sound


def _lost_masks(folder: OutputFolder, scans: Sequence[Work]) -> Iterator[str]:
    ids = [work.store.id for work in scans if not work.files.mask]
    records = zip(ids, folder.each(lambda store: store.read(VolumesRecord), ids), strict=True)
    if lost := [scan for scan, record in records if record and record.mask_source == GIVEN]:
        yield f"These scans had a mask in the last run and have none now, so they will be segmented: {some(lost)}."


def _predict(plan: Plan, submitter: Callable[[], Submitter], folder: OutputFolder, reporter: Reporter) -> None:
    from tbdask.pipeline.learning import Learning
    from tbdask.pipeline.saved_model import predict_with
    from tbdask.pipeline.settling import with_sides_settled
    from tbdask.pipeline.study import train_on

    labels, saved = plan.labels, plan.saved
    learning = Learning(folder, plan.job, plan.backbone, plan.clinical(), submitter, reporter.say)
    if not learning.keys:
        folder.forget_predictions()
        reporter.say("No scan has all the features that the models learn from, so there are no predictions.")
        return
    if labels:
        labels, notes = with_sides_settled(labels, learning)
        reporter.say(*notes)
    if saved:
        reporter.say(*predict_with(saved, labels, learning))
        if labels and any(work.files.is_private for work in plan.scans):
            reporter.say(
                "DICOM pseudonyms differ between cohorts, so a patient who was trained on is known only by a shared "
                "image. If patients may overlap, give both cohorts manifests with the same patient ids."
            )
    elif labels:
        reporter.say(*train_on(labels, learning))
    reporter.say(*metric_lines(folder))


def _write_views(folder: OutputFolder) -> list[Summary]:
    summaries = folder.summaries()
    folder.write_tables(summaries)
    Pages(folder).write_index(summaries)
    return summaries
