"""A Dask cluster as a user starts one, with `dask scheduler` and `dask worker`. All of it listens on loopback."""

import re
import subprocess
import tempfile
from pathlib import Path

from tbdask.pipeline.cluster import WORKER_ENVIRONMENT
from tests.rig.processes import LOOPBACK, free_ports, python

_CERTIFICATES = Path(__file__).parents[2] / "deploy" / "certificates.sh"
_LISTENERS = "--host", LOOPBACK, "--dashboard-address", f"{LOOPBACK}:0", "--no-dashboard"


def make_certificates(folder):
    subprocess.run([_CERTIFICATES, folder], check=True, capture_output=True)
    return folder


def address_of(worker):
    """That of its latest process, as its nanny replaces one that dies."""
    return re.findall(r"Start worker at:\s+(\S+)", worker.output)[-1]


class Cluster:
    """Runs while it is entered. `env` is for the standing workers, and `scheduler_env` for the scheduler."""

    def __init__(self, folder, *, workers=2, tls=False, env=None, scheduler_env=None):
        self._folder = Path(tempfile.mkdtemp(prefix="cluster-", dir=folder))
        self._size, self._env, self._scheduler_env = workers, env, scheduler_env
        self._started = []
        (self._port,) = free_ports(1)
        self.address = f"{'tls' if tls else 'tcp'}://{LOOPBACK}:{self._port}"
        self.tls = make_certificates(self._folder / "tls") if tls else None
        self.file = self._folder / "scheduler.json"
        self.scheduler, self.workers = None, []

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.stop()
            raise
        return self

    def __exit__(self, *_):
        self.stop()

    @property
    def options(self):
        """For `tbdask run`."""
        return "--scheduler", self.address, *(("--tls", self.tls) if self.tls else ())

    @property
    def logs(self):
        return "".join(process.output for process in self._started)

    def start(self):
        """Unless the scheduler is running. After its death, a new one takes the same address, with new workers."""
        if self.scheduler and self.scheduler.running:
            return
        self.stop()
        where = "--port", self._port, "--protocol", "tls" if self.tls else "tcp", "--scheduler-file", self.file
        self.scheduler = self._dask("scheduler", *where, env=self._scheduler_env)
        self.workers = [self.start_worker(env=self._env) for _ in range(self._size)]
        self.scheduler.until_printed("Scheduler at:")
        for worker in self.workers:
            self.wait_for_arrival(worker)

    def stop(self):
        for process in self._started:
            process.close()

    def start_worker(self, *options, env=None, under=()):
        """One more, whose environment owes nothing to that of the others."""
        limits = "--nthreads", 1, "--memory-limit", "2GiB", "--local-directory", "."
        return self._dask("worker", self.address, *limits, *options, env=WORKER_ENVIRONMENT | (env or {}), under=under)

    def wait_for_arrival(self, worker):
        worker.until_printed("Registered to:")

    def wait_for_loss(self, worker):
        self.scheduler.until_printed(f"Remove worker addr: {address_of(worker)} ")

    def _dask(self, *arguments, env, under=()):
        files = {"--tls-ca-file": "ca.crt", "--tls-cert": "tls.crt", "--tls-key": "tls.key"} if self.tls else {}
        security = (f"{flag}={self.tls / name}" for flag, name in files.items())
        process = python("dask", *arguments, *_LISTENERS, *security, folder=self._folder, env=env, under=under)
        self._started.append(process)
        return process
