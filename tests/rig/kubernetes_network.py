"""A network of nothing but loopback, with its own names, for servers that must not reach or be reached from outside."""

import contextlib
import ctypes
import fcntl
import os
import socket
import struct
from pathlib import Path

from tests.rig.processes import LOOPBACK

_CLONE_NEWNET, _SIOCSIFFLAGS, _IFF_UP = 0x40000000, 0x8914, 1


@contextlib.contextmanager
def loopback_only():
    """Moves this thread, and so whatever it starts, to a new network namespace. Every port is free there."""
    libc = ctypes.CDLL(None, use_errno=True)
    with Path("/proc/thread-self/ns/net").open("rb") as outside:
        _check(libc.unshare(_CLONE_NEWNET))
        try:
            with socket.socket() as control:
                fcntl.ioctl(control, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))
            yield
        finally:
            _check(libc.setns(outside.fileno(), _CLONE_NEWNET))


def _check(result):
    if result:
        reason = os.strerror(ctypes.get_errno())
        raise OSError(f"Cannot change the network namespace ({reason}). Use `make test-cluster`, or run as root.")


class Names:
    """Stands in for cluster DNS. With bubblewrap's `options`, a process resolves these names and no others."""

    def __init__(self, folder):
        self._hosts, sources = folder / "hosts", folder / "nsswitch.conf"
        self._hosts.touch()
        sources.write_text("passwd: files\ngroup: files\nhosts: files\n")
        self.options = "--ro-bind", self._hosts, "/etc/hosts", "--ro-bind", sources, "/etc/nsswitch.conf"
        self.publish({})

    def publish(self, addresses):
        with self._hosts.open("r+") as hosts:  # in place and never empty, as it is mounted and being read
            hosts.writelines(f"{address} {name}\n" for name, address in ({"localhost": LOOPBACK} | addresses).items())
            hosts.truncate()
