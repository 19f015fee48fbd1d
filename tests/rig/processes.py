"""Real processes for tests and benchmarks: started with a known environment, waited for, and never left behind."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

LOOPBACK = "127.0.0.1"
PATIENCE = 300  # seconds; only a hang takes this long, however loaded the machine

# Nothing else is inherited, so that no process can come by a developer's own credentials, proxy or Dask settings.
_INHERITED = "PATH", "LANG", "TMPDIR", "PYTHONPATH", "NUMBA_CACHE_DIR"


def wait_for(condition, what, seconds=PATIENCE):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Waited {seconds} s for {what}.")
        time.sleep(0.05)
    return value


def free_ports(count):
    with contextlib.ExitStack() as stack:
        return [stack.enter_context(socket.create_server((LOOPBACK, 0))).getsockname()[1] for _ in range(count)]


class Process:
    """A command with a process group of its own, and a new folder within `folder` to work in and as its home."""

    def __init__(self, *command, folder, env=None):
        self.command = [str(word) for word in command]
        self.home = Path(tempfile.mkdtemp(prefix="process-", dir=folder))
        self._log = self.home / "log"
        inherited = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        own = {"HOME": str(self.home), "AWS_EC2_METADATA_DISABLED": "true", "PYTHONUNBUFFERED": "1"}
        with self._log.open("wb") as log:
            self._popen = subprocess.Popen(
                self.command,
                cwd=self.home,
                env=inherited | own | (env or {}),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self.pid = self._popen.pid
        self._closed = False

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def __str__(self):
        return f"`{' '.join(self.command)}`, which printed:\n{self.output[-6000:]}"

    @property
    def output(self):
        """Both streams, so far."""
        return self._log.read_text(encoding="utf-8", errors="replace")

    @property
    def running(self):
        return self._popen.poll() is None

    def until(self, condition, what, seconds=PATIENCE):
        """As `wait_for`, but gives up when this process ends, and shows what it printed."""

        def met():
            running = self.running
            if not (value := condition()) and not running:
                raise AssertionError(f"Waited for {what}, but got status {self._popen.returncode} from {self}")
            return value

        try:
            return wait_for(met, what, seconds)
        except TimeoutError as error:
            raise TimeoutError(f"{error} Still running is {self}") from None

    def until_printed(self, text):
        self.until(lambda: text in self.output, repr(text))

    def wait(self, seconds=PATIENCE):
        """The exit status."""
        self.until(lambda: not self.running, "the end", seconds)
        return self._popen.returncode

    def finish(self, status=0, seconds=PATIENCE):
        """The output, once the process has ended with this status."""
        if (actual := self.wait(seconds)) != status:
            raise AssertionError(f"Expected status {status}, but got {actual} from {self}")
        return self.output

    def family(self):
        """This process and those that it started, including orphans."""
        return [process for process in psutil.process_iter() if _lives_in(process, self.pid)]

    def signal(self, number):
        """To this process alone."""
        self._popen.send_signal(number)

    def signal_family(self, number):
        """To the whole group, as a terminal sends Ctrl-C and a batch system SIGTERM."""
        os.killpg(self.pid, number)

    def close(self):
        """SIGKILL for the whole group, as servers and workers can outlive SIGTERM."""
        if not self._closed:  # or the group's number might be another's by now
            self._closed = True
            with contextlib.suppress(ProcessLookupError):
                self.signal_family(signal.SIGKILL)
            self._popen.wait()


def python(module, *arguments, folder, env=None, under=()):
    """`python -m module`, optionally as the arguments of a command such as `unshare`."""
    return Process(*under, sys.executable, "-m", module, *arguments, folder=folder, env=env)


def _lives_in(process, group):
    try:
        return os.getpgid(process.pid) == group and process.status() != psutil.STATUS_ZOMBIE
    except ProcessLookupError, psutil.NoSuchProcess:
        return False
