"""One run at a time in an output folder, on any host and any storage.

A run writes a file of its own into .claims/, and may go on only if it then sees no other. It shows that it is alive
by a pulse, which others watch without comparing clocks. A silent run's file is deleted. Only the file's run would
ever write it, and only once, so a run that was merely paused, and its workers, can tell that they must stop.
"""

import os
import random
import secrets
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Self

import psutil
from pydantic import BaseModel

from tbdask.errors import OutageError, TbdaskError, UsageError
from tbdask.locations import DRAFT, Location, put, sizes_below
from tbdask.store.files import read_json, write_json

CLAIMS = ".claims"

_PULSE_S, _SILENCE_S, _GLANCE_S, _FAREWELL_S = 2.0, 20.0, 0.25, 5.0


class _Holder(BaseModel, frozen=True):
    host: str
    process_space: str  # Containers may share a host's name, but not its process ids.
    pid: int

    @classmethod
    def this_process(cls) -> Self:
        namespace = Path("/proc/self/ns/pid")
        space = f"{psutil.boot_time():.0f} {namespace.stat().st_ino if namespace.exists() else ''}"
        return cls(host=socket.gethostname(), process_space=space, pid=os.getpid())

    def has_surely_ended(self) -> bool:
        if self != self.this_process().model_copy(update={"pid": self.pid}):
            return False
        try:
            return bool(psutil.Process(self.pid).status() == psutil.STATUS_ZOMBIE)
        except psutil.NoSuchProcess:
            return True


@dataclass(frozen=True)
class Claim:
    root: Location
    token: str

    def is_held(self) -> bool:
        return self._file("json").is_file()

    def confirm(self) -> None:
        """To be called before writing."""
        if not self.is_held():
            raise OutageError(f"This run no longer holds {self.root}: another took it over, or it has gone.")

    def try_writing(self) -> None:
        put(probe := self._file(secrets.token_hex(4)), b"")
        probe.unlink(missing_ok=True)

    def _file(self, extension: str) -> Location:
        return self.root / CLAIMS / f"{self.token}.{extension}"

    def _pulse(self) -> bytes | None:
        with suppress(FileNotFoundError):
            return self._file("pulse").read_bytes()
        return None

    def _keep_until(self, ended: threading.Event) -> None:
        for beat in count():
            if ended.wait(_PULSE_S):
                break
            with suppress(OSError, TbdaskError):  # The run meets the same fault, and reports it.
                put(self._file("pulse"), str(beat).encode())
        with suppress(OSError, TbdaskError):
            self._delete()

    def _delete(self) -> None:
        self._file("json").unlink(missing_ok=True)
        self._file("pulse").unlink(missing_ok=True)


@contextmanager
def claimed(root: Location, say: Callable[[str], None] = lambda _: None) -> Iterator[Claim]:
    """Raises UsageError if a run that is alive holds the folder."""
    claim, ended = Claim(root, secrets.token_hex(8)), threading.Event()
    keeper = threading.Thread(target=claim._keep_until, args=(ended,), daemon=True)
    is_new = isinstance(root, Path) and not root.exists()
    keeper.start()
    try:
        after_a_death = _acquire(claim, say)
        if after_a_death and isinstance(root, Path):
            for draft in root.rglob(f"{DRAFT}*"):
                draft.unlink(missing_ok=True)
        yield claim
    finally:
        ended.set()
        keeper.join(_FAREWELL_S)  # A claim that stays behind falls silent.
        with suppress(OSError):
            if isinstance(root, Path):
                (root / CLAIMS).rmdir()
                if is_new:
                    root.rmdir()  # if the run was refused before it wrote anything


def _acquire(claim: Claim, say: Callable[[str], None]) -> bool:
    """Returns whether a dead run's claim was in the way."""
    after_a_death = False
    while True:
        for rival in _rivals(claim):
            _outlive(rival, say)
            after_a_death = True
        write_json(claim._file("json"), _Holder.this_process())
        if not _rivals(claim):
            return after_a_death
        claim._delete()  # Two runs came at once. Both step back, and the first to return goes on.
        time.sleep(random.uniform(0, _PULSE_S))


def _rivals(claim: Claim) -> list[Claim]:
    tokens = (name.removesuffix(".json") for name in sizes_below(claim.root / CLAIMS) if name.endswith(".json"))
    return [Claim(claim.root, token) for token in tokens if token.isalnum() and token != claim.token]


def _outlive(rival: Claim, say: Callable[[str], None]) -> None:
    holder = read_json(rival._file("json"), _Holder)
    if holder and not holder.has_surely_ended():
        who = f"process {holder.pid} on {holder.host}"
        say(f"{rival.root} is claimed by {who}. Waiting up to {_SILENCE_S:.0f} s for a sign of life.")
        last_pulse, deadline = rival._pulse(), time.monotonic() + _SILENCE_S
        while time.monotonic() < deadline and rival.is_held():
            time.sleep(_GLANCE_S)
            if rival._pulse() not in (last_pulse, None):
                raise UsageError(f"Another run is writing to {rival.root}: {who}. Wait for it, or give another --out.")
    rival._delete()
