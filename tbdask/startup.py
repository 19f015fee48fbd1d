"""Importing the scientific libraries in less time."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def importing() -> Iterator[None]:
    """Modules last as long as their process. Searching them for garbage takes a third of the time to import them.

    No object that exists by the end is ever searched again, so this is only for processes that are tbdask's own.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
