"""Submitting a stage's tasks, and adding up the time that they take."""

import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np
from dask.sizeof import sizeof
from distributed import Client, Future

T = TypeVar("T")


@dataclass(frozen=True)
class Timed(Generic[T]):
    """A task's value, and the seconds that it and every task before it took, by task."""

    value: T
    seconds: dict[str, float]

    def __sizeof__(self) -> int:
        """Tells the scheduler what moving the value to another worker would cost."""
        return _array_bytes(self.value)


@dataclass(frozen=True)
class Tasks:
    """Submits functions. Their arguments may be earlier tasks, or lists of them."""

    client: Client
    priority: int

    def __call__(self, function: Callable[..., T], *arguments: object) -> "Future[Timed[T]]":
        key = f"{function.__name__.strip('_')}-{uuid.uuid4().hex}"
        return self.client.submit(_run, key, function, *arguments, key=key, priority=self.priority)


def _run(name: str, function: Callable[..., T], *arguments: object) -> Timed[T]:
    seconds: dict[str, float] = {}

    def unwrap(argument: object) -> object:
        if isinstance(argument, Timed):
            seconds.update(argument.seconds)
            return argument.value
        return [unwrap(item) for item in argument] if isinstance(argument, list) else argument

    start = time.perf_counter()
    value = function(*map(unwrap, arguments))
    return Timed(value, seconds | {name: time.perf_counter() - start})


def _array_bytes(value: Any) -> int:
    if isinstance(value, np.ndarray):
        return value.nbytes
    if isinstance(value, list | tuple):
        return sum(map(_array_bytes, value))
    return _array_bytes(list(vars(value).values())) if hasattr(value, "__dict__") else int(sizeof(value))
