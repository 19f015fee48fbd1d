"""Submitting a scan's tasks, and adding up the time that they take."""

import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, TypeVar

import numpy as np
from dask.sizeof import sizeof
from distributed import Client, Future

from tbdask.pipeline.fitness import Needs, require
from tbdask.store.scan import ScanStore
from tbdask.store.stages import Made, StageRecord

T = TypeVar("T")


@dataclass(frozen=True)
class Timed(Generic[T]):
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
        self._anchors: dict[str, Future[Any]] = {}

    def submit(self, name: str, priority: int, runner: Callable[..., T], *arguments: object) -> "Future[T]":
        # A scheduler remembers every group of tasks that it has seen, and starts a new one when a group runs empty.
        if (group := name.strip("_")) not in self._anchors:
            self._anchors[group] = self.client.submit(int, key=(group, uuid.uuid4().hex))
        return self.client.submit(runner, self.needs, *arguments, key=(group, uuid.uuid4().hex), priority=priority)


@dataclass(frozen=True)
class Tasks:
    """Submits functions. Their arguments may be earlier tasks, or lists of them."""

    submitter: Submitter
    priority: int

    def __call__(self, function: Callable[..., T], *arguments: object) -> "Future[Timed[T]]":
        return self.submitter.submit(function.__name__, self.priority, _run, function, *arguments)


@dataclass(frozen=True)
class StageTasks(Tasks):
    store: ScanStore
    key: str

    def storing(self, function: Callable[..., Made], *arguments: object) -> "Future[Timed[StageRecord]]":
        """The stage's last task. Its worker stores what it makes, so that outlives the scheduler and the submitter."""
        runner = partial(_run_and_store, self.store, self.key)
        return self.submitter.submit(function.__name__, self.priority, runner, function, *arguments)


def _run(needs: Needs, function: Callable[..., T], *arguments: object) -> Timed[T]:
    require(needs)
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
