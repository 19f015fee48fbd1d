"""The Dask cluster that a run works on."""

import logging
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.machinery import ModuleSpec
from pathlib import Path
from unittest.mock import patch

import dask
from dask.system import CPU_COUNT
from distributed import Client, LocalCluster
from distributed.comm.addressing import get_address_host_port
from distributed.system import MEMORY_LIMIT

from tbdask.errors import UsageError

_LOOPBACK = "127.0.0.1"
_BYTES_PER_WORKER = 1.5 * 2**30

# One thread per worker process, whatever the library. Dask's own malloc setting would hand every tile's
# temporary arrays back to the system, and fault them in again for the next tile. So freed memory is kept, and
# in one arena, or each of Zarr's threads would keep its own.
WORKER_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "VECLIB_MAXIMUM_THREADS": "1",
    "MALLOC_ARENA_MAX": "1",
    "MALLOC_MMAP_THRESHOLD_": str(32 * 2**20),
    "MALLOC_TRIM_THRESHOLD_": str(128 * 2**20),
}


def default_workers() -> int:
    """What the cores and memory allow, within the limits of a container or a batch job."""
    return max(1, min(CPU_COUNT, int(MEMORY_LIMIT // _BYTES_PER_WORKER)))


@contextmanager
def local_cluster(workers: int | None = None) -> Iterator[Client]:
    """Worker processes on this machine. Nothing listens beyond loopback."""
    settings = {
        # This long after a worker died, the cluster gives it up for good if it happens to be restarting again.
        "distributed.deploy.lost-worker-timeout": "365d",
        # These feed a dashboard that is not there, and would take a twentieth of a laptop's time.
        "distributed.worker.profile.enabled": False,
        "distributed.admin.tick.interval": "1s",
        "distributed.admin.system-monitor.interval": "5s",
        "distributed.worker.memory.monitor-interval": "500ms",
    }
    # Workers inherit this process's environment, which outranks Dask's settings. It is put back afterwards.
    with (
        patch.dict(os.environ, WORKER_ENVIRONMENT),
        dask.config.set(settings),
        _main_not_reimported(),
        ExitStack() as stack,
    ):
        with _deaf_to_interrupts():
            cluster = LocalCluster(
                n_workers=workers or default_workers(),
                threads_per_worker=1,
                host=_LOOPBACK,
                # Without an address, these HTTP servers would listen on every interface.
                dashboard_address=f"{_LOOPBACK}:0",
                worker_dashboard_address=f"{_LOOPBACK}:0",
                scheduler_kwargs={"dashboard": False},
                silence_logs=logging.CRITICAL,  # a task's error is reported once, as its scan's
            )
            stack.enter_context(cluster)
        yield stack.enter_context(Client(cluster, set_as_default=False))


def remote_cluster(scheduler: str) -> Client:
    """A client of the scheduler at this address, or of the one that this scheduler file names."""
    try:
        if Path(scheduler).is_file():
            return Client(scheduler_file=scheduler, set_as_default=False)
        get_address_host_port(scheduler)  # a client that is given a malformed address takes a minute to close
        return Client(scheduler, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UsageError(
            f"No Dask scheduler answers at {scheduler} ({error}). Give a scheduler file, or tcp://HOST:PORT."
        ) from None


@contextmanager
def _deaf_to_interrupts() -> Iterator[None]:
    """Ctrl-C reaches every process of a terminal. Those started here leave it to this one, which closes them."""
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():  # no other may set a handler
            stack.callback(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.SIG_IGN))
        yield


@contextmanager
def _main_not_reimported() -> Iterator[None]:
    """A new process runs the user's script again unless its module is named `__main__`. No task needs that script."""
    main = sys.modules["__main__"]
    spec = getattr(main, "__spec__", None)
    main.__spec__ = ModuleSpec("__main__", None)
    try:
        yield
    finally:
        main.__spec__ = spec
