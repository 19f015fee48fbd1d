"""Running many scans' steps side by side, as many as the cluster has threads and memory for at the moment."""

import math
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple, Self

from distributed import Client, Future
from distributed.comm.core import CommClosedError

# A scan's work is a generator. It yields the tasks that it has newly submitted and waits for, and is sent each
# of them when that has ended.
type Steps[T] = Generator[list[Future[Any]], Future[Any], T]

_SURVEY_EVERY_S = 1.0
_LONGER_THAN_A_RESTART = 20  # surveys


class Capacity(NamedTuple):
    threads: int
    memory_bytes: float

    @classmethod
    def of(cls, client: Client) -> Self:
        if client.status != "running":
            raise CommClosedError
        workers = client.scheduler_info(n_workers=-1).get("workers", {}).values()
        return cls(sum(w["nthreads"] for w in workers), sum(w["memory_limit"] or math.inf for w in workers))

    def admits(self, footprints: list[int]) -> bool:
        """With two scans a thread, one has work ready while the other waits. A single scan is always tried."""
        return len(footprints) == 1 or (len(footprints) <= 2 * self.threads and sum(footprints) <= self.memory_bytes)

    def is_filled_by(self, scans: int, footprint: int) -> bool:
        """Whether there is a scan for every thread, and the memory for them."""
        return 0 < self.threads <= scans and self.threads * footprint <= self.memory_bytes


class Gauge:
    """A cluster's capacity as it was at most a second ago."""

    def __init__(self, client: Client, say: Callable[[str], None] = lambda _: None) -> None:
        self._client, self._say = client, say
        self._next_survey, self._surveys_without_workers = -math.inf, 0

    def read(self) -> Capacity:
        if time.monotonic() >= self._next_survey:
            self._capacity, self._next_survey = Capacity.of(self._client), time.monotonic() + _SURVEY_EVERY_S
            self._surveys_without_workers = 0 if self._capacity.threads else self._surveys_without_workers + 1
            if self._surveys_without_workers == _LONGER_THAN_A_RESTART:
                self._say("The scheduler has no workers left. Waiting for one. If they keep dying, their logs say why.")
        return self._capacity


def fly(client: Client, scans: Iterable[tuple[Steps[None], int]], gauge: Gauge | None = None) -> None:
    """Each scan comes with its footprint in bytes. They start in order."""
    gauge, waiting = gauge or Gauge(client), deque(scans)
    in_flight: dict[Steps[None], int] = {}
    running: dict[Future[Any], Steps[None]] = {}
    ended: SimpleQueue[Future[Any]] = SimpleQueue()

    def advance(steps: Steps[None], future: Future[Any] | None) -> None:
        try:
            submitted = steps.send(future) if future else next(steps)
        except StopIteration:
            del in_flight[steps]
            return
        for task in submitted:
            running[task] = steps
            task.add_done_callback(ended.put)

    try:
        while waiting or running:
            capacity = gauge.read()
            while waiting and capacity.admits([*in_flight.values(), waiting[0][1]]):
                steps, footprint = waiting.popleft()
                in_flight[steps] = footprint
                advance(steps, None)
            with suppress(Empty):
                future = ended.get(timeout=_SURVEY_EVERY_S)
                advance(running.pop(future), future)
    finally:
        for task in running:
            task.release()
