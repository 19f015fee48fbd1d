"""Workers that are told to go, as at a time limit or on pre-emption. They stop early, and no scan is blamed."""

import asyncio
import signal
from contextlib import suppress
from weakref import WeakSet

import psutil
from distributed import Client, Reschedule, Worker, get_worker
from distributed.worker import WORKER_ANY_RUNNING

_CLOSING = "closing-worker"  # as Dask calls it, when a worker is closed through its nanny or its scheduler
_NEAR_THE_LIMIT = 0.85
_FAREWELL_S = 2

_prepared: WeakSet[Worker] = WeakSet()


def was_retired(client: Client, worker: str) -> bool:
    return any(event.get("action") == _CLOSING for _, event in client.get_events(worker))


def stop_if_abandoned() -> None:
    """Dask cannot interrupt a task when its run ends or its worker closes, so a long one must look for itself."""
    worker = get_worker()
    task = worker.state.tasks.get(worker.get_current_task())
    if not task or task.state == "cancelled" or worker.status not in WORKER_ANY_RUNNING:
        raise Reschedule


def announce_sigterm(worker: Worker) -> None:
    """A batch system signals the worker's process itself, which would otherwise die without a word."""
    if worker not in _prepared:
        _prepared.add(worker)
        worker.loop.add_callback(_install, worker)


def _install(worker: Worker) -> None:
    loop = asyncio.get_running_loop()

    async def farewell() -> None:
        with suppress(OSError):
            event = worker.scheduler.log_event(topic=worker.address, msg={"action": _CLOSING, "reason": "SIGTERM"})
            await asyncio.wait_for(event, _FAREWELL_S)
        signal.raise_signal(signal.SIGTERM)

    def on_sigterm(*_: object) -> None:
        signal.signal(signal.SIGTERM, before)
        limit = worker.memory_manager.memory_limit
        if limit and psutil.Process().memory_info().rss > _NEAR_THE_LIMIT * limit:  # so its nanny sent this
            signal.raise_signal(signal.SIGTERM)
        else:
            asyncio.run_coroutine_threadsafe(farewell(), loop)

    with suppress(ValueError):  # The worker is a thread of someone else's process.
        before = signal.signal(signal.SIGTERM, on_sigterm)
