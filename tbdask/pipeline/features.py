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
    STAGES,
    Failure,
    Fingerprint,
    GraphRecord,
    Inputs,
    StageRecord,
    SupervoxelsRecord,
    VolumesRecord,
    key_of,
)
from tbdask.store.scan import ScanStore

METHOD_VERSIONS = {
    VolumesRecord.name: volumes.METHOD_VERSION,
    SupervoxelsRecord.name: supervoxels.METHOD_VERSION,
    GraphRecord.name: graph.METHOD_VERSION,
}

T = TypeVar("T")
AnyStage = TypeVar("AnyStage", bound=StageRecord)

# A scan's work is a generator. It yields a stage's last task, and is resumed when that has ended.
Steps = Generator[Future[Any], None, T]


class _StageFailed(Exception):
    def __init__(self, failure: Failure) -> None:
        self.failure = failure


def is_current(store: ScanStore, files: ScanFiles, job: Job) -> bool:
    """Whether every stage is finished, as far as can be told without opening the scan."""
    inputs = _unchanged_inputs(store, files)
    return inputs is not None and all(map(store.finished, STAGES, _keys(inputs, job)))


def update_scans(
    client: Client, folder: OutputFolder, scans: Sequence[ScanFiles], job: Job, reporter: Reporter
) -> None:
    waiting = deque(enumerate(scans))
    running: dict[Future[Any], Steps[None]] = {}
    ended = as_completed(loop=client.loop)

    def advance(steps: Steps[None]) -> None:
        if (future := next(steps, None)) is not None:
            running[future] = steps
            ended.add(future)

    with reporter.tracking(len(scans)) as report:
        while waiting or running:
            # One scan more than there are threads keeps all busy. Earlier scans go first, which bounds memory.
            room = sum(client.nthreads().values()) + 1
            while waiting and len(running) < room:
                position, files = waiting.popleft()
                advance(_scan(Tasks(client, priority=-position), folder.scan(files.id), files, job, report))
            if running:
                advance(running.pop(next(ended)))


def _scan(
    task: Tasks, store: ScanStore, files: ScanFiles, job: Job, report: Callable[[str, Failure | None], None]
) -> Steps[None]:
    try:
        if not (inputs := _unchanged_inputs(store, files)):
            inputs = (yield from _outcome(VolumesRecord.name, task(_fingerprint, files))).value
            store.write(inputs)
        first, second, third = _keys(inputs, job)
        scan = yield from _stage(
            store, VolumesRecord, first, lambda: volumes.submit(task, store, files, job.orientation)
        )
        parcels = yield from _stage(
            store, SupervoxelsRecord, second, lambda: supervoxels.submit(task, store, scan, job.graph)
        )
        yield from _stage(store, GraphRecord, third, lambda: graph.submit(task, store, scan, parcels, job.graph))
    except _StageFailed as failed:
        store.write(failed.failure)
        report(store.id, failed.failure)
    else:
        store.publish()
        report(store.id, None)


def _stage(
    store: ScanStore, kind: type[AnyStage], key: str, submit: Callable[[], Future[Timed[AnyStage]]]
) -> Steps[AnyStage]:
    if not (record := store.finished(kind, key)):
        result = yield from _outcome(kind.name, submit())
        record = result.value.model_copy(update={"key": key, "seconds": sum(result.seconds.values())})
        store.write(record)
    return record


def _outcome(stage: str, future: Future[T]) -> Steps[T]:
    yield future
    if future.cancelled():
        raise ConnectionError("the connection to the Dask scheduler was lost")
    if error := future.exception():
        raise _StageFailed(_failure(stage, error))
    result: T = future.result()
    return result


def _failure(stage: str, error: BaseException) -> Failure:
    if isinstance(error, ScanError | OSError):
        return Failure(stage=stage, message=str(error))
    if isinstance(error, KilledWorker | MemoryError):
        return Failure(
            stage=stage, message="Its worker died, most likely for lack of memory. Run again with fewer workers."
        )
    message = f"Unexpected {type(error).__name__}: {error}. Please report it, with this scan's file in state/failure."
    return Failure(stage=stage, message=message, traceback="".join(traceback.format_exception(error)))


def _keys(inputs: Inputs, job: Job) -> tuple[str, str, str]:
    """Each stage's key holds the one before, so a change redoes just what follows it."""
    first = key_of([file.sha256 for file in inputs.files], job.orientation, volumes.METHOD_VERSION)
    second = key_of(first, job.graph.supervoxel_mm, float(job.graph.contrast_hu), supervoxels.METHOD_VERSION)
    return first, second, key_of(second, job.graph.chunk_mm, graph.METHOD_VERSION)


def _paths(files: ScanFiles) -> list[Path]:
    return [files.path, files.mask] if files.mask else [files.path]


def _fingerprint(files: ScanFiles) -> Inputs:
    return Inputs(files=[Fingerprint.of(path) for path in _paths(files)])


def _unchanged_inputs(store: ScanStore, files: ScanFiles) -> Inputs | None:
    inputs, paths = store.read(Inputs), _paths(files)
    if inputs and len(inputs.files) == len(paths) and all(map(Fingerprint.holds_for, inputs.files, paths)):
        return inputs
    return None
