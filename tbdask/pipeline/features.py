"""Bringing every scan's features up to date. Workers do the reading and writing; the submitter only directs them."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from distributed import Future, KilledWorker

from tbdask.errors import OutageError, ScanError, UnreadableError, is_outage, some
from tbdask.pipeline.failures import failure_of
from tbdask.pipeline.fitness import Needs, check_cluster
from tbdask.pipeline.flight import Gauge, Steps, fly
from tbdask.pipeline.pages import Pages, Report, write_report
from tbdask.pipeline.retirement import stop_if_abandoned, was_retired
from tbdask.pipeline.stages import MODULES, Keys, recipes
from tbdask.pipeline.standing import publish_finished, survey
from tbdask.pipeline.tasks import StageTasks, Submitter, TaskGraph, Tasks, Timed, run_here
from tbdask.pipeline.work import Work
from tbdask.store.claim import Claim
from tbdask.store.records import Failure
from tbdask.store.stages import Finished, Stage, VolumesRecord, stages_of

_DEATHS_ALONE = 3  # Fewer could be chance, such as pre-emption.
_TRIES_ALONE = 5


class _StageFailed(Exception):
    def __init__(self, stage: str, error: BaseException) -> None:
        self.stage, self.error = stage, error


class Update:
    """`ended` is told of each scan that is done or has failed."""

    def __init__(
        self,
        submitter: Submitter,
        pages: Pages,
        ended: Callable[[str, Failure | None], None],
        say: Callable[[str], None],
    ) -> None:
        self._submitter, self._pages, self._ended = submitter, pages, ended
        self._gauge = Gauge(submitter.client, say)
        self._suspects: list[Work] = []
        self._deaths: Counter[tuple[str, str]] = Counter()

    def run(self, scans: Sequence[tuple[Work, int]]) -> None:
        """Each scan comes with its footprint in bytes."""
        steps = (
            (self._first_try(work, position, footprint, behind=len(scans) - position - 1), footprint)
            for position, (work, footprint) in enumerate(scans)
        )
        fly(self._submitter.client, steps, self._gauge)
        # Dask blames a worker's death on every task that was waiting there. Only a try alone shows the culprit.
        for _ in range(_TRIES_ALONE):
            suspects, self._suspects = self._suspects, []
            for work in suspects:
                fly(self._submitter.client, [(self._spread(work, 0, alone=True), 0)], self._gauge)
        if self._suspects:
            names = some(work.store.id for work in self._suspects)
            raise OutageError(f"Workers kept being retired before they had finished {names}. Give them more time.")

    def _first_try(self, work: Work, position: int, footprint: int, *, behind: int) -> Steps[None]:
        """While the scans behind it can keep the cluster busy, a scan is one task, which is far less to schedule."""
        if not self._gauge.read().is_filled_by(behind, footprint):
            yield from self._spread(work, position, alone=False)
            return
        task, report = Tasks(self._submitter, priority=-position), self._pages.report(work.store.id)
        error = _error_of((yield [task(_whole_scan, work, recipes(work), report, self._submitter.needs)]))
        if error is None:
            self._ended(work.store.id, None)
        elif isinstance(error, KilledWorker):
            self._suspects.append(work)
        else:  # Spreading what is left of it names the stage, and finishes the other branches.
            yield from self._spread(work, position, alone=False)

    def _spread(self, work: Work, position: int, *, alone: bool) -> Steps[None]:
        task, claim = Tasks(self._submitter, priority=-position), self._submitter.needs.claim
        keys: Keys = {}
        try:
            keys, finished = _outcome(VolumesRecord.name, (yield [task(survey, work, recipes(work), claim)]))
            yield from _stages(task, work, keys, finished)
            report = self._pages.report(work.store.id)
            failure = _outcome("report", (yield [task(_conclude, work, keys, report, claim)]))
        except _StageFailed as failed:
            if not self._is_to_blame(work, failed, alone=alone):
                self._suspects.append(work)
                return
            claim.confirm()
            work.store.write(failure := failure_of(failed.stage, failed.error, work.files.redacted))
            publish_finished(work, keys)
        self._ended(work.store.id, failure)

    def _is_to_blame(self, work: Work, failed: _StageFailed, *, alone: bool) -> bool:
        """Raises instead if the fault lies with the storage or the cluster."""
        if isinstance(error := failed.error, KilledWorker):
            if alone and not was_retired(self._submitter.client, error.last_worker.address):
                self._deaths[work.store.id, failed.stage] += error.allowed_failures + 1
            return self._deaths[work.store.id, failed.stage] >= _DEATHS_ALONE
        if isinstance(error, UnreadableError) or not isinstance(error, ScanError | MemoryError):
            self._submitter.needs.claim.confirm()
            check_cluster(self._submitter.client, self._submitter.needs)
        return True


def _whole_scan(work: Work, recipes: Keys, report: Report, needs: Needs) -> None:
    keys, finished = survey(work, recipes, needs.claim)
    for stage in stages_of(work.job.computed):
        if stage not in finished:
            finished.add(run_here(_lay_out(stage, work, keys, finished, needs)))
    stop_if_abandoned()
    if failure := _conclude(work, keys, report, needs.claim):
        work.store.remove(Failure)  # It has another try, like a stage.
        raise ScanError(failure.message)


def _stages(task: Tasks, work: Work, keys: Keys, finished: Finished) -> Steps[None]:
    """Branches run side by side. When one fails, the others still go to their end, and their results are kept."""
    wanted = stages_of(work.job.computed)
    running: dict[Future[Any], Stage] = {}
    failures: dict[Stage, _StageFailed] = {}

    def start_after(earlier: Stage | None) -> list[Future[Any]]:
        submitted = []
        for stage in (stage for stage in wanted if stage.follows is earlier):
            if stage in finished:
                submitted += start_after(stage)
            else:
                submitted.append(future := task.spread(_lay_out(stage, work, keys, finished, task.submitter.needs)))
                running[future] = stage
        return submitted

    submitted = start_after(None)
    while running:
        future = yield submitted
        stage = running.pop(future)
        try:
            finished.add(_outcome(stage.name, future))
            submitted = start_after(stage)
        except _StageFailed as failed:
            failures[stage], submitted = failed, []
    if failures:
        raise failures[min(failures, key=wanted.index)]


def _lay_out(stage: Stage, work: Work, keys: Keys, finished: Finished, needs: Needs) -> TaskGraph:
    return MODULES[stage].submit(StageTasks(needs, work.store, keys[stage]), work, finished)


def _conclude(work: Work, keys: Keys, report: Report, claim: Claim) -> Failure | None:
    claim.confirm()
    if not publish_finished(work, keys).issuperset(work.job.computed):
        raise ScanError("Some of its results were deleted or changed during the run. Run again.")
    return write_report(report) if report.is_outdated() else None


def _error_of(future: Future[Timed[None]]) -> BaseException | None:
    if future.status == "finished":  # Fetching the result would add half to what the task has cost the submitter.
        future.release()
        return None
    try:
        _outcome("any", future)
    except _StageFailed as failed:
        return failed.error
    return None


def _outcome[T](stage: str, future: Future[Timed[T]]) -> T:
    try:
        result: Timed[T] = future.result()
    except Exception as error:
        if future.status != "error" or is_outage(error):
            raise
        raise _StageFailed(stage, error) from None
    finally:
        future.release()  # If its worker died, Dask would compute a result that is still held again.
    return result.value
