"""The Dask cluster that a run works on."""

import json
import logging
import os
import signal
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from importlib.machinery import ModuleSpec
from pathlib import Path
from unittest.mock import patch

import dask
from dask.utils import key_split
from distributed import Client, KilledWorker, LocalCluster, Security
from distributed.client import ClosedClientError
from distributed.comm.addressing import get_address_host_port
from distributed.comm.core import CommClosedError

from tbdask.errors import OutageError, UsageError
from tbdask.pipeline.machine import default_workers, memory_bytes

_LOOPBACK = "127.0.0.1"
_TLS_FILES = "ca.crt", "tls.crt", "tls.key"  # as a Kubernetes secret names them

_WORKER_SETTINGS = {
    # These feed a dashboard, and would take a twentieth of a worker's time.
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "5s",
    "distributed.worker.memory.monitor-interval": "500ms",
    "distributed.worker.memory.pause": False,  # A worker keeps the memory that it frees, so it would never go on.
}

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
    **{
        f"DASK_{key.upper().replace('.', '__').replace('-', '_')}": str(value)
        for key, value in _WORKER_SETTINGS.items()
    },
}


@contextmanager
def local_cluster(workers: int | None = None) -> Iterator[Client]:
    """Worker processes on this machine. Nothing listens beyond loopback."""
    settings = {
        # This long after a worker died, the cluster gives it up for good if it happens to be restarting again.
        "distributed.deploy.lost-worker-timeout": "365d",
        **_WORKER_SETTINGS,
        # The workers' shares add up to what scans in flight may take. A large scan may have more than one share.
        **{f"distributed.worker.memory.{step}": False for step in ("target", "spill", "terminate")},
    }
    workers = workers or default_workers()
    # Workers inherit this process's environment, which outranks Dask's settings. It is put back afterwards.
    with (
        patch.dict(os.environ, WORKER_ENVIRONMENT),
        dask.config.set(settings),
        _main_not_reimported(),
        ExitStack() as stack,
    ):
        with _deaf_to_interrupts():
            cluster = LocalCluster(
                n_workers=workers,
                memory_limit=memory_bytes() // workers,
                threads_per_worker=1,
                preload=[*dask.config.get("distributed.worker.preload"), "tbdask.pipeline.preload"],
                host=_LOOPBACK,
                # Without an address, these HTTP servers would listen on every interface.
                dashboard_address=f"{_LOOPBACK}:0",
                worker_dashboard_address=f"{_LOOPBACK}:0",
                scheduler_kwargs={"dashboard": False},
                silence_logs=logging.CRITICAL,  # a task's error is reported once, as its scan's
            )
            stack.enter_context(cluster)
        yield stack.enter_context(Client(cluster, set_as_default=False))


def remote_cluster(scheduler: str, tls: Path | None = None) -> Client:
    """A client of the scheduler at this address, or of the one that this scheduler file names."""
    try:
        address = json.loads(Path(scheduler).read_bytes())["address"] if Path(scheduler).is_file() else scheduler
        if "://" not in address:
            address = f"{'tls' if tls else 'tcp'}://{address}"
        get_address_host_port(address)  # a client that is given a malformed address takes a minute to close
    except OSError, ValueError, KeyError, TypeError:
        raise UsageError(
            f"--scheduler {scheduler} is neither a scheduler file nor an address such as tcp://HOST:PORT."
        ) from None
    security = _security(address, tls)
    try:
        return Client(address, security=security, set_as_default=False)
    except (OSError, RuntimeError) as error:
        advice = (
            "that both sides' certificates come from one authority" if "tls" in address else "whether it asks for TLS"
        )
        raise UsageError(
            f"No Dask scheduler answers at {address} ({error}). Check the address, and {advice}."
        ) from None


@contextmanager
def as_outage() -> Iterator[None]:
    """Dask's ways of saying that the cluster has failed, in words for the user."""
    try:
        yield
    except CancelledError, ClosedClientError, CommClosedError:
        raise OutageError("The connection to the Dask scheduler was lost.") from None
    except KilledWorker as error:
        raise OutageError(f"Workers kept dying in {key_split(error.task)}, most likely for lack of memory.") from None


def _security(address: str, tls: Path | None) -> Security:
    """Without a folder, Dask's own configuration names the certificates."""
    if tls and not address.startswith("tls://"):
        raise UsageError(f"The scheduler at {address} is not encrypted. Give its tls:// address, or leave --tls out.")
    authority, certificate, key = (str(tls / name) for name in _TLS_FILES) if tls else (None, None, None)
    security = Security(tls_ca_file=authority, tls_client_cert=certificate, tls_client_key=key) if tls else Security()
    advice = f"Give --tls a folder with {', '.join(_TLS_FILES)}."
    try:
        context = security.get_connection_args("client")["ssl_context"]
    except OSError as error:
        raise UsageError(f"The client's certificate cannot be used ({error.strerror}). {advice}") from None
    if address.startswith("tls://") and not context:
        raise UsageError(f"The scheduler at {address} asks for a certificate. {advice}")
    return security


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
