"""Running many scans' steps side by side, as many as the cluster has threads and memory for at the moment."""

import math
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple, Self, TypeVar

from distributed import Client, Future
from distributed.comm.core import CommClosedError

T = TypeVar("T")

# A scan's work is a generator. It yields the tasks that it has newly submitted and waits for, and is sent each
# of them when that has ended.
Steps = Generator[list[Future[Any]], Future[Any], T]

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


def fly(client: Client, scans: Iterable[tuple[Steps[None], int]], say: Callable[[str], None] = lambda _: None) -> None:
    """Each scan comes with its footprint in bytes. They start in order."""
    waiting = deque(scans)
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

    next_survey, surveys_without_workers = 0.0, 0
    try:
        while waiting or running:
            if time.monotonic() >= next_survey:
                capacity, next_survey = Capacity.of(client), time.monotonic() + _SURVEY_EVERY_S
                surveys_without_workers = 0 if capacity.threads else surveys_without_workers + 1
                if surveys_without_workers == _LONGER_THAN_A_RESTART:
                    say("The scheduler has no workers left. Waiting for one. If they keep dying, their logs say why.")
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
