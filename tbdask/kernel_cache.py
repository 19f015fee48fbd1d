"""Where compiled kernels are kept, and when they are stale.

Left to itself, Numba refuses to start without a writable folder, loads code from one that anyone may write to,
overlooks a change to what a kernel uses from another file, and lets two processes save the same kernel at once.
"""

import functools
import hashlib
import os
import pickle
import re
import stat
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from types import FunctionType
from typing import Any, Self
from unittest.mock import patch

import locket
import numba
import numpy as np
from numba.core.compiler_lock import global_compiler_lock

_IMPORT = re.compile(r"^from (\S+) import (\([^)]*\)|.*)", re.MULTILINE)
_LONGEST_WAIT_S = 60  # for a process that was suspended while it compiled


def keep_on_disk(kernel: Any) -> None:
    """Turn on the cache of a Numba dispatcher, if there is a safe place for it."""
    if not _folder(Path(kernel.py_func.__code__.co_filename).parent):
        warnings.warn("Kernels are compiled anew in every run. Set NUMBA_CACHE_DIR to a folder of yours.", stacklevel=1)
        return
    with patch.object(numba.config, "CACHE_LOCATOR_CLASSES", f"{__name__}.{Locator.__name__}"):
        kernel.enable_caching()
    kernel.compile = functools.partial(_compile_in_turn, kernel, kernel.compile)


@dataclass(frozen=True)
class Locator:
    """Answers Numba's questions about one kernel."""

    folder: Path
    line: int
    digest: str

    @classmethod
    def from_function(cls, function: FunctionType, source: str) -> Self | None:
        folder = _folder(Path(source).parent)
        digest = _digest(source, package=function.__module__.partition(".")[0])
        return cls(folder, function.__code__.co_firstlineno, digest) if folder else None

    def get_cache_path(self) -> str:
        return str(self.folder)

    def ensure_cache_path(self) -> None:
        _claim(self.folder)

    def get_source_stamp(self) -> str:
        return self.digest

    def get_disambiguator(self) -> str:
        """Part of the files' names, so that installs of different versions can share a folder."""
        return f"{self.line}-{self.digest}"


def _compile_in_turn(kernel: Any, load_or_compile: Callable[[object], object], signature: object) -> object:
    """One process compiles and saves. The others wait for it, and load."""
    lock = Path(kernel.stats.cache_path, f"{kernel.__module__}.{kernel.__name__}.lock")
    with global_compiler_lock, ExitStack() as stack:  # Numba's lock comes first, as when one kernel compiles another.
        kernel.targetctx.refresh()  # slow the first time, and no other process need wait for it
        with suppress(OSError, locket.LockError):  # Some network file systems have no locks.
            stack.enter_context(locket.lock_file(lock, timeout=_LONGEST_WAIT_S, retry_period=0.01))
        try:
            with suppress(EOFError, pickle.UnpicklingError):
                return load_or_compile(signature)
            kernel._cache.flush()  # A power cut can leave a file cut short, which would fail every later run.
            return load_or_compile(signature)
        except OSError:  # A full disk is no reason to stop computing.
            kernel._cache.disable()
            return load_or_compile(signature)


@functools.cache
def _folder(package: Path) -> Path | None:
    with suppress(FileNotFoundError):  # not even a temporary folder
        for folder in _places(package):
            with suppress(OSError):
                _claim(folder)
                return folder
    return None


def _places(package: Path) -> Iterator[Path]:
    if chosen := numba.config.CACHE_DIR:  # type: ignore[attr-defined]
        yield Path(chosen).absolute() / "tbdask"
    yield package / "__pycache__"
    with suppress(RuntimeError):  # a user without a home
        yield Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tbdask"
    yield Path(tempfile.gettempdir(), f"tbdask-kernels-{os.getuid() if os.name == 'posix' else 'user'}")


def _claim(folder: Path) -> None:
    """Raises OSError unless this user can write there, and no stranger can. What is loaded from it runs."""
    folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder.mkdir(mode=0o700, exist_ok=True)
    if os.name == "posix":
        own, above, user = folder.lstat(), folder.parent.stat(), os.getuid()
        administrator = Path("/").stat().st_uid  # not 0 in a user namespace
        is_own = stat.S_ISDIR(own.st_mode) and own.st_uid == user and not own.st_mode & stat.S_IWOTH
        is_open_above = above.st_mode & stat.S_IWOTH and not above.st_mode & stat.S_ISVTX
        if not is_own or is_open_above or above.st_uid not in (user, administrator):
            raise PermissionError(f"Others can change {folder}.")
    tempfile.TemporaryFile(dir=folder).close()


@functools.cache
def _digest(file: str, package: str) -> str:
    """A kernel holds the helpers and constants that it imports from its package, so their source counts too."""
    sources, waiting = {}, [file]
    while waiting:
        if (file := waiting.pop()) not in sources:
            sources[file] = Path(file).read_text(encoding="utf-8")
            waiting += _imported_files(sources[file], package)
    return hashlib.sha256(repr((numba.__version__, np.__version__, *sources.values())).encode()).hexdigest()[:12]


def _imported_files(source: str, package: str) -> Iterator[str]:
    for origin, members in _IMPORT.findall(source):
        if origin.partition(".")[0] == package and origin != __name__:
            for name in origin, *(f"{origin}.{member}" for member in re.findall(r"\w+", members)):
                if file := getattr(sys.modules.get(name), "__file__", None):
                    yield file
