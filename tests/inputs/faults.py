"""Ways to damage a file, and to see how it is refused."""

import tracemalloc

import pytest

from tbdask.errors import ScanError
from tbdask.inputs.scans import read_scan


def flip_byte(data, at):
    return data[:at] + bytes([data[at] ^ 0xFF]) + data[at + 1 :]


def assert_fails(path, reason, **options):
    with pytest.raises(ScanError, match=reason) as failure:
        read_scan(path, **options)
    assert str(path) in str(failure.value)


def peak_bytes(action):
    tracemalloc.start()
    try:
        action()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
