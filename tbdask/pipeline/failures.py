"""An error in a stage, in words for the user."""

import traceback
from collections.abc import Callable

from distributed import KilledWorker

from tbdask.errors import ScanError, explained
from tbdask.store.records import Failure


def failure_of(stage: str, error: BaseException, redacted: Callable[[str], str] = str) -> Failure:
    if isinstance(error, ScanError | OSError):
        return Failure(stage=stage, message=redacted(explained(error)))
    if isinstance(error, KilledWorker | MemoryError):
        return Failure(
            stage=stage,
            message="Its worker died, most likely for lack of memory. Give each worker more, and run again.",
        )
    described = f"{type(error).__name__}: {error}".rstrip(".: \n")
    message = f"Unexpected {described}. Please report it, with this scan's file in state/failure."
    return Failure(
        stage=stage, message=redacted(message), traceback="".join(map(redacted, traceback.format_exception(error)))
    )
