"""Faults that a user can mend. Their messages name the file, the value found and the fix."""

import errno
from collections.abc import Iterable

_SHOWN = 5
_FULL = errno.ENOSPC, errno.EDQUOT


class TbdaskError(Exception):
    """Shown to the user as a message, never as a traceback."""


class UsageError(TbdaskError):
    """The command cannot start."""


class TrainingRefusedError(UsageError):
    """The features show that the labels cannot be trained on as they are. The features are kept."""


class ScanError(TbdaskError):
    """One scan cannot be processed. The others go on."""


class UnreadableError(ScanError):
    """A scan's file cannot be opened, which may be so for all others too."""


class OutageError(TbdaskError):
    """The storage or the cluster is of no use for now. No scan is to blame."""


class S3OutageError(OutageError):
    """Any further request would only be waited for in vain."""


class StoppedError(TbdaskError):
    """A run ended early. What it finished is kept, and the same command goes on from there."""


def explained(error: BaseException) -> str:
    """The system's errors as sentences, like tbdask's own."""
    if not isinstance(error, OSError) or not error.errno:
        return str(error)
    advice = "The disk or its quota is full. Make room." if error.errno in _FULL else "Check the path and the access."
    return f"{f'{error.filename}: ' if error.filename else ''}{error.strerror}. {advice}"


def is_outage(error: BaseException) -> bool:
    """Whether the next scan would meet the same fault."""
    return isinstance(error, OutageError | UsageError) or getattr(error, "errno", None) in (*_FULL, errno.EROFS)


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def some(items: Iterable[object]) -> str:
    """The first few of `items`, for a message."""
    texts = [str(item) for item in items]
    return ", ".join(texts[:_SHOWN]) + (f" and {len(texts) - _SHOWN} more" if len(texts) > _SHOWN else "")
