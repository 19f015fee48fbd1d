"""Faults in what the user gave. Their messages name the file, the value found and the fix."""

from collections.abc import Iterable

_SHOWN = 5


class TbdaskError(Exception):
    """Shown to the user as a message, never as a traceback."""


class UsageError(TbdaskError):
    """The command cannot start."""


class ScanError(TbdaskError):
    """One scan cannot be processed. The others go on."""


def some(items: Iterable[object]) -> str:
    """The first few of `items`, for a message."""
    texts = [str(item) for item in items]
    return ", ".join(texts[:_SHOWN]) + (f" and {len(texts) - _SHOWN} more" if len(texts) > _SHOWN else "")
