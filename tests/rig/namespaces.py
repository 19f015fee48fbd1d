"""Other hosts and small disks, made of Linux namespaces. None of them needs root."""

import contextlib
from pathlib import Path

from tests.rig.processes import Process

_UNSHARE = "unshare", "--user", "--map-root-user"


def on_host(name):
    """Runs the command that follows with a host name and process ids of its own."""
    return *_UNSHARE, "--uts", "--pid", "--fork", "--mount-proc", "sh", "-c", 'hostname "$0" && "$@"', name


def with_empty_disk(folder, megabytes=1):
    """Runs the command that follows with an empty disk in place of `folder`."""
    return *_UNSHARE, "--mount", "sh", "-c", f'mount -t tmpfs -o size={megabytes}m tmpfs "$0" && exec "$@"', folder


@contextlib.contextmanager
def small_disk(folder, megabytes):
    """A path on a disk of this size. It leads through the process that has mounted it, so any other can use it."""
    (mount := folder / "disk").mkdir()
    with Process(
        *with_empty_disk(mount, megabytes), "sh", "-c", "echo mounted; sleep infinity", folder=folder
    ) as owner:
        owner.until_printed("mounted")
        yield Path(f"/proc/{owner.pid}/root{mount}")
