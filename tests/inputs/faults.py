"""Ways to damage a file, and to see how it is refused."""

import tracemalloc

import numpy as np
import pytest

from tbdask.errors import ScanError
from tbdask.inputs.scans import read_scan


def flip_byte(data, at):
    return data[:at] + bytes([data[at] ^ 0xFF]) + data[at + 1 :]


def assert_fails(path, reason, **options):
    with pytest.raises(ScanError, match=reason) as failure:
        read_scan(path, **options)
    assert str(path) in str(failure.value)


def failures_among(path, count, damage):
    """Reads `count` copies of a file, each after `damage(data)`. Any error but a ScanError is raised."""
    sound, failures = np.frombuffer(path.read_bytes(), "u1"), 0
    for _ in range(count):
        damage(data := sound.copy())
        path.write_bytes(data)
        try:
            read_scan(path)
        except ScanError:
            failures += 1
    return failures


def peak_bytes(action):
    tracemalloc.start()
    try:
        action()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
