"""Which regions of a label volume share a face."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tbdask.compiled import kernel


def touching(regions: NDArray[Any]) -> NDArray[np.int64]:
    """Sorted pairs of regions that share a face, lower number first. Zero is no region."""
    padded = np.pad(np.ascontiguousarray(regions), (1, 0))
    labels, strides = padded.ravel(), [stride // padded.itemsize for stride in padded.strides]
    corners, keys = np.zeros(len(labels), bool), []
    for axis in range(3):
        _mark_corners(labels, strides[axis], strides[axis - 1], strides[axis - 2], corners)
        at = np.flatnonzero(corners)
        here, there = labels[at].astype(np.int64), labels[at - strides[axis]]
        keys.append(np.minimum(here, there) << 32 | np.maximum(here, there))
    ordered = np.sort(np.concatenate(keys))
    return np.column_stack(np.divmod(ordered[np.diff(ordered, prepend=0) > 0], 1 << 32))


@kernel
def _mark_corners(labels: NDArray[Any], across: int, along: int, along_too: int, out: NDArray[np.bool_]) -> None:
    """Mark the faces between two regions that do not just continue the face beside them. Few are left to sort."""
    start = across + along + along_too
    here, there = labels[start:], labels[start - across :]
    here_1, there_1 = labels[start - along :], labels[start - along - across :]
    here_2, there_2 = labels[start - along_too :], labels[start - along_too - across :]
    marks = out[start:]
    for i in range(len(marks)):
        a, b = here[i], there[i]
        continued = ((a == here_1[i]) & (b == there_1[i])) | ((a == here_2[i]) & (b == there_2[i]))
        marks[i] = (a != b) & (a != 0) & (b != 0) & (not continued)
