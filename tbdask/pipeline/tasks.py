"""Submitting a scan's tasks, and adding up the time that they take."""

import time
import uuid
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from dask.local import get_sync
from dask.sizeof import sizeof
from dask.task_spec import List, Task, TaskRef
from dask.typing import Key
from dask.utils import key_split
from distributed import Client, Future

from tbdask.pipeline.fitness import Needs, require
from tbdask.pipeline.retirement import stop_if_abandoned
from tbdask.store.scan import ScanStore
from tbdask.store.stages import Made, StageRecord

TaskGraph = Sequence[Task]  # The last one gives the result.


@dataclass(frozen=True)
class Timed[T]:
    """A task's value, and the seconds that it and every task before it took, by task."""

    value: T
    seconds: dict[str, float]

    def __sizeof__(self) -> int:
        """Tells the scheduler what moving the value to another worker would cost."""
        return _array_bytes(self.value)


class Submitter:
    """A run's way to its workers. None of them does a task before it has checked that it meets the run's needs."""

    def __init__(self, client: Client, needs: Needs) -> None:
        self.client, self.needs = client, needs
        self._timed: set[str] = set()
        self._anchors: dict[str, Future[Any]] = {}

    def anchor(self, submitted: Iterable[Key], last: Future[Any]) -> None:
        """A scheduler remembers every group of tasks that it has seen, and starts a new one when a group runs empty.

        An anchor comes only after a real task has been timed, or the scheduler would take all of them for instant.
        """
        groups = {group for group in map(key_split, submitted) if group not in self._anchors}
        for group in groups & self._timed:
            self._anchors[group] = self.client.submit(int, key=(group, uuid.uuid4().hex))
        if groups:
            last.add_done_callback(lambda _: self._timed.update(groups))


@dataclass(frozen=True)
class Tasks:
    """Submits a scan's tasks."""

    submitter: Submitter
    priority: int

    def __call__[T](self, function: Callable[..., T], *arguments: object) -> Future[Timed[T]]:
        call = partial(_run, self.submitter.needs, function, *arguments)  # Dask would search bare arguments for tasks.
        future = self.submitter.client.submit(call, key=_new_key(function), priority=self.priority)
        self.submitter.anchor([future.key], future)
        return future

    def spread(self, stage: TaskGraph) -> Future[Timed[StageRecord]]:
        """In one go, they cost the scheduler less than one by one."""
        last: Future[Any] = self.submitter.client.get(_by_key(stage), stage[-1].key, sync=False, priority=self.priority)
        self.submitter.anchor(_by_key(stage), last)
        return last


class StageTasks:
    """Lays out a stage's tasks. Their arguments may be earlier tasks, or lists of them."""

    def __init__(self, needs: Needs, store: ScanStore, key: str) -> None:
        self._needs, self._storing = needs, partial(_run_and_store, store, key)
        self._laid_out: list[Task] = []

    def __call__(self, function: Callable[..., object], *arguments: object) -> TaskRef:
        self._laid_out.append(task := _task(_run, self._needs, function, *arguments))
        return TaskRef(task.key)

    def storing(self, function: Callable[..., Made], *arguments: object) -> TaskGraph:
        """The last task. Its worker stores what it makes, so that outlives the scheduler and the submitter."""
        return [*self._laid_out, _task(self._storing, self._needs, function, *arguments)]


def run_here(stage: TaskGraph) -> StageRecord:
    """Within a worker's task, one after another. Each result is freed after its last use."""
    stored: Timed[StageRecord] = get_sync(_by_key(stage), stage[-1].key)
    return stored.value


def _task(runner: Callable[..., object], needs: Needs, function: Callable[..., object], *arguments: object) -> Task:
    given = (List(*argument) if isinstance(argument, list) else argument for argument in arguments)
    return Task(_new_key(function), runner, needs, function, *given)


def _new_key(function: Callable[..., object]) -> Key:
    return function.__name__.strip("_"), uuid.uuid4().hex


def _by_key(tasks: TaskGraph) -> dict[Key, Task]:
    return {task.key: task for task in tasks}


def _run[T](needs: Needs, function: Callable[..., T], *arguments: object) -> Timed[T]:
    require(needs)
    stop_if_abandoned()
    seconds: dict[str, float] = {}

    def unwrap(argument: object) -> object:
        if isinstance(argument, Timed):
            seconds.update(argument.seconds)
            return argument.value
        return [unwrap(item) for item in argument] if isinstance(argument, list) else argument

    start = time.perf_counter()
    value = function(*map(unwrap, arguments))
    return Timed(value, seconds | {uuid.uuid4().hex: time.perf_counter() - start})


def _run_and_store(
    store: ScanStore, key: str, needs: Needs, function: Callable[..., Made], *arguments: object
) -> Timed[StageRecord]:
    made = _run(needs, function, *arguments)
    record = made.value.record.model_copy(update={"key": key, "seconds": sum(made.seconds.values())})
    store.commit(record, made.value.files, needs.claim)
    return Timed(record, made.seconds)


def _array_bytes(value: Any) -> int:
    if isinstance(value, np.ndarray):
        return value.nbytes
    if isinstance(value, list | tuple):
        return sum(map(_array_bytes, value))
    return _array_bytes(list(vars(value).values())) if hasattr(value, "__dict__") else int(sizeof(value))
