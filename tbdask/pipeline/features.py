"""Bringing every scan's features up to date, a bounded number of scans at a time."""

from collections import deque
from collections.abc import Collection, Generator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from distributed import Client, Future, KilledWorker, as_completed

from tbdask.errors import ScanError
from tbdask.inputs.cohort import ScanFiles
from tbdask.pipeline.failures import failure_of
from tbdask.pipeline.pages import Pages, write_report
from tbdask.pipeline.progress import Reporter
from tbdask.pipeline.stages import MODULES, stage_keys
from tbdask.pipeline.tasks import Tasks, Timed
from tbdask.pipeline.work import Work
from tbdask.store.records import Failure, Fingerprint, Inputs
from tbdask.store.stages import FEATURES, Stage, StageRecord, VolumesRecord, stages_of
from tbdask.store.volumes import list_labels

T = TypeVar("T")

# A scan's work is a generator. It yields the tasks that it has newly submitted and waits for, and is sent each
# of them when that has ended.
Steps = Generator[list[Future[Any]], Future[Any], T]


class _StageFailed(Exception):
    def __init__(self, stage: str, error: BaseException) -> None:
        self.stage, self.error = stage, error


def publish_if_current(work: Work) -> bool:
    """Mark the scan done if it is, as far as can be told without opening it. Otherwise withdraw its results."""
    inputs = _unchanged_inputs(work)
    keys = stage_keys(work, inputs) if inputs else {}
    features = _finished_features(work, keys)
    current = features.issuperset(work.job.features)
    _publish(work, keys, features if current else ())
    return current


def update_scans(client: Client, scans: Sequence[Work], pages: Pages, reporter: Reporter) -> None:
    if not client.nthreads():
        reporter.say("The scheduler has no workers yet. Waiting for one.")
    suspects: list[Work] = []

    def process(work: Work, position: int, *, alone: bool) -> Steps[None]:
        task = Tasks(client, priority=-position)
        keys: dict[Stage, str] = {}
        try:
            keys = stage_keys(work, (yield from _inputs(task, work)))
            yield from _stages(task, work, keys)
        except _StageFailed as failed:
            # Dask blames a worker's death on every task that was waiting there. Only a try alone shows the culprit.
            if isinstance(failed.error, KilledWorker) and not alone:
                suspects.append(work)
                return
            work.store.write(failure_of(failed.stage, failed.error))
        _publish(work, keys, _finished_features(work, keys))
        if page := pages.outdated(work.store):
            (yield [task(write_report, page)]).release()  # should its worker die, the run's end writes it
        report(work.store.id, work.store.read(Failure))

    with reporter.tracking(len(scans)) as report:
        _interleave(client, [process(work, position, alone=False) for position, work in enumerate(scans)])
        for work in suspects:
            _interleave(client, [process(work, 0, alone=True)])


def _interleave(client: Client, scans: Sequence[Steps[None]]) -> None:
    waiting = deque(scans)
    running: dict[Future[Any], Steps[None]] = {}
    ended = as_completed(loop=client.loop)

    def advance(steps: Steps[None], future: Future[Any] | None) -> None:
        try:
            submitted = steps.send(future) if future else next(steps)
        except StopIteration:
            return
        running.update(dict.fromkeys(submitted, steps))
        ended.update(submitted)

    while waiting or running:
        # One scan more than there are threads keeps all busy. Earlier scans go first, which bounds memory.
        room = sum(client.nthreads().values()) + 1
        while waiting and len(set(running.values())) < room:
            advance(waiting.popleft(), None)
        if running:
            future = next(ended)
            advance(running.pop(future), future)


def _inputs(task: Tasks, work: Work) -> Steps[Inputs]:
    if not (inputs := _unchanged_inputs(work)):
        inputs = _outcome(VolumesRecord.name, (yield [task(_fingerprint, work.files)])).value
        work.store.write(inputs)
    return inputs


def _stages(task: Tasks, work: Work, keys: Mapping[Stage, str]) -> Steps[None]:
    """Branches run side by side. When one fails, the others still go to their end, and their results are kept."""
    wanted = stages_of(work.job.features)
    running: dict[Future[Any], Stage] = {}
    failures: dict[Stage, _StageFailed] = {}

    def start_after(earlier: Stage | None) -> list[Future[Any]]:
        submitted = []
        for stage in (stage for stage in wanted if stage.follows is earlier):
            if work.store.finished(stage, keys[stage]):
                submitted += start_after(stage)
            else:
                submitted.append(future := MODULES[stage].submit(task, work))
                running[future] = stage
        return submitted

    submitted = start_after(None)
    while running:
        future = yield submitted
        stage = running.pop(future)
        try:
            _record(work, _outcome(stage.name, future), keys[stage])
            submitted = start_after(stage)
        except _StageFailed as failed:
            failures[stage], submitted = failed, []
    if failures:
        raise failures[min(failures, key=wanted.index)]


def _record(work: Work, result: Timed[StageRecord], key: str) -> None:
    if result.value.images:
        list_labels(work.store)  # here, since workers on two branches would race for the one list
    work.store.finish(result.value, key, sum(result.seconds.values()))


def _finished_features(work: Work, keys: Mapping[Stage, str]) -> set[str]:
    """Those that were not asked for count too, so they stay in the tables while they are current."""
    finished = {stage for stage, key in keys.items() if work.store.finished(stage, key)}
    return {feature for feature in FEATURES if finished.issuperset(stages_of([feature]))}


def _publish(work: Work, keys: Mapping[Stage, str], features: Collection[str]) -> None:
    if features:
        work.store.publish({stage: keys[stage] for stage in stages_of(features)})
    else:
        work.store.withdraw()


def _outcome(stage: str, future: Future[T]) -> T:
    if future.cancelled():
        raise ConnectionError("the connection to the Dask scheduler was lost")
    if error := future.exception():
        raise _StageFailed(stage, error)
    result: T = future.result()
    # If its worker died, Dask would run a task that is still held again, over files that later stages are reading.
    future.release()
    return result


def _paths(files: ScanFiles) -> list[Path]:
    return [files.path, files.mask] if files.mask else [files.path]


def _fingerprint(files: ScanFiles) -> Inputs:
    for path in _paths(files):
        if not path.is_file():
            raise ScanError(f"{path}: there is no such file. Correct the path, or leave this scan out.")
    return Inputs(files=[Fingerprint.of(path) for path in _paths(files)])


def _unchanged_inputs(work: Work) -> Inputs | None:
    inputs, paths = work.store.read(Inputs), _paths(work.files)
    if inputs and len(inputs.files) == len(paths) and all(map(Fingerprint.holds_for, inputs.files, paths)):
        return inputs
    return None
