"""Bringing every scan's features up to date, a bounded number of scans at a time."""

import traceback
from collections import deque
from collections.abc import Callable, Generator, Sequence
from pathlib import Path
from typing import Any, TypeVar

from distributed import Client, Future, KilledWorker, as_completed

from tbdask.errors import ScanError
from tbdask.inputs.cohort import ScanFiles
from tbdask.job import Job
from tbdask.pipeline.progress import Reporter
from tbdask.pipeline.stages import graph, supervoxels, volumes
from tbdask.pipeline.tasks import Tasks, Timed
from tbdask.store.folder import OutputFolder
from tbdask.store.records import (
    Failure,
    Fingerprint,
    GraphRecord,
    Inputs,
    StageRecord,
    SupervoxelsRecord,
    VolumesRecord,
    key_of,
)
from tbdask.store.scan import AnyStage, ScanStore

METHOD_VERSIONS = {
    VolumesRecord.name: volumes.METHOD_VERSION,
    SupervoxelsRecord.name: supervoxels.METHOD_VERSION,
    GraphRecord.name: graph.METHOD_VERSION,
}

T = TypeVar("T")

# A scan's work is a generator. It yields a stage's last task, and is resumed when that has ended.
Steps = Generator[Future[Any], None, T]


class _StageFailed(Exception):
    def __init__(self, stage: str, error: BaseException) -> None:
        self.stage, self.error = stage, error


def is_current(store: ScanStore, files: ScanFiles, job: Job) -> bool:
    """Whether every stage is finished, as far as can be told without opening the scan."""
    inputs = _unchanged_inputs(store, files)
    return inputs is not None and all(store.finished(stage, key) for stage, key in _keys(inputs, job).items())


def update_scans(
    client: Client, folder: OutputFolder, scans: Sequence[ScanFiles], job: Job, reporter: Reporter
) -> None:
    if not client.nthreads():
        reporter.say("The scheduler has no workers yet. Waiting for one.")
    suspects: list[ScanFiles] = []

    def process(files: ScanFiles, position: int, *, alone: bool) -> Steps[None]:
        store = folder.scan(files.id)
        try:
            yield from _stages(Tasks(client, priority=-position), store, files, job)
        except _StageFailed as failed:
            # Dask blames a worker's death on every task that was waiting there. Only a try alone shows the culprit.
            if isinstance(failed.error, KilledWorker) and not alone:
                suspects.append(files)
                return
            store.write(failure := _failure(failed.stage, failed.error))
            report(store.id, failure)
        else:
            store.publish()
            report(store.id, None)

    with reporter.tracking(len(scans)) as report:
        _interleave(client, [process(files, position, alone=False) for position, files in enumerate(scans)])
        for files in suspects:
            _interleave(client, [process(files, 0, alone=True)])


def _interleave(client: Client, scans: Sequence[Steps[None]]) -> None:
    waiting = deque(scans)
    running: dict[Future[Any], Steps[None]] = {}
    ended = as_completed(loop=client.loop)

    def advance(steps: Steps[None]) -> None:
        if (future := next(steps, None)) is not None:
            running[future] = steps
            ended.add(future)

    while waiting or running:
        # One scan more than there are threads keeps all busy. Earlier scans go first, which bounds memory.
        room = sum(client.nthreads().values()) + 1
        while waiting and len(running) < room:
            advance(waiting.popleft())
        if running:
            advance(running.pop(next(ended)))


def _stages(task: Tasks, store: ScanStore, files: ScanFiles, job: Job) -> Steps[None]:
    def stage(
        kind: type[AnyStage], submit: Callable[..., Future[Timed[AnyStage]]], *arguments: object
    ) -> Steps[AnyStage]:
        if record := store.finished(kind, keys[kind]):
            return record
        result = yield from _outcome(kind.name, submit(task, store, *arguments))
        return store.finish(result.value, keys[kind], sum(result.seconds.values()))

    if not (inputs := _unchanged_inputs(store, files)):
        inputs = (yield from _outcome(VolumesRecord.name, task(_fingerprint, files))).value
        store.write(inputs)
    keys = _keys(inputs, job)
    scan = yield from stage(VolumesRecord, volumes.submit, files, job.orientation)
    parcels = yield from stage(SupervoxelsRecord, supervoxels.submit, scan, job.graph)
    yield from stage(GraphRecord, graph.submit, scan, parcels, job.graph)


def _outcome(stage: str, future: Future[T]) -> Steps[T]:
    yield future
    if future.cancelled():
        raise ConnectionError("the connection to the Dask scheduler was lost")
    if error := future.exception():
        raise _StageFailed(stage, error)
    result: T = future.result()
    return result


def _failure(stage: str, error: BaseException) -> Failure:
    if isinstance(error, ScanError | OSError):
        return Failure(stage=stage, message=str(error))
    if isinstance(error, KilledWorker | MemoryError):
        return Failure(
            stage=stage,
            message="Its worker died, most likely for lack of memory. Give each worker more, and run again.",
        )
    message = f"Unexpected {type(error).__name__}: {error}. Please report it, with this scan's file in state/failure."
    return Failure(stage=stage, message=message, traceback="".join(traceback.format_exception(error)))


def _keys(inputs: Inputs, job: Job) -> dict[type[StageRecord], str]:
    """Each stage's key holds the one before, so a change redoes just what follows it."""
    first = key_of([file.sha256 for file in inputs.files], job.orientation, volumes.METHOD_VERSION)
    second = key_of(first, job.graph.supervoxel_mm, float(job.graph.contrast_hu), supervoxels.METHOD_VERSION)
    third = key_of(second, job.graph.chunk_mm, graph.METHOD_VERSION)
    return {VolumesRecord: first, SupervoxelsRecord: second, GraphRecord: third}


def _paths(files: ScanFiles) -> list[Path]:
    return [files.path, files.mask] if files.mask else [files.path]


def _fingerprint(files: ScanFiles) -> Inputs:
    return Inputs(files=[Fingerprint.of(path) for path in _paths(files)])


def _unchanged_inputs(store: ScanStore, files: ScanFiles) -> Inputs | None:
    inputs, paths = store.read(Inputs), _paths(files)
    if inputs and len(inputs.files) == len(paths) and all(map(Fingerprint.holds_for, inputs.files, paths)):
        return inputs
    return None
