"""An error in a stage, in words for the user."""

import traceback

from distributed import Client, KilledWorker

from tbdask.errors import ScanError, explained
from tbdask.store.records import Failure


def was_retired(client: Client, worker: str) -> bool:
    """Whether the worker was told to close, as at a time limit. One that a scan kills has no time to say so."""
    return any(event.get("action") == "closing-worker" for _, event in client.get_events(worker))


def failure_of(stage: str, error: BaseException) -> Failure:
    if isinstance(error, ScanError | OSError):
        return Failure(stage=stage, message=explained(error))
    if isinstance(error, KilledWorker | MemoryError):
        return Failure(
            stage=stage,
            message="Its worker died, most likely for lack of memory. Give each worker more, and run again.",
        )
    message = f"Unexpected {type(error).__name__}: {error}. Please report it, with this scan's file in state/failure."
    return Failure(stage=stage, message=message, traceback="".join(traceback.format_exception(error)))
