"""Where the regions of a label volume lie, and which of them share a face. Zero is no region."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tbdask.arrays import Indices, Reals
from tbdask.compiled import kernel


class Extents(NamedTuple):
    """Per region from 1, in voxels. `boxes` is [region, start or stop, axis]."""

    sizes: Indices
    centres: Reals
    boxes: Indices


def region_extents(regions: NDArray[np.uint16]) -> Extents:
    """Every number up to the largest must be in use."""
    count = int(regions.max()) + 1
    sizes, sums = np.zeros(count, np.intp), np.zeros((count, 3))
    boxes = np.tile([regions.shape, (0, 0, 0)], (count, 1, 1))
    _add_runs(np.ascontiguousarray(regions), sizes, sums, boxes)
    return Extents(sizes[1:], sums[1:] / sizes[1:, np.newaxis], boxes[1:])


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


@kernel
def _add_runs(regions: NDArray[np.uint16], sizes: Indices, sums: Reals, boxes: Indices) -> None:
    depth, height, width = regions.shape
    for k in range(depth):
        for j in range(height):
            start = 0
            while start < width:
                region, stop = regions[k, j, start], start + 1
                while stop < width and regions[k, j, stop] == region:
                    stop += 1
                sizes[region] += stop - start
                for axis, (first, last) in enumerate(((k, k), (j, j), (start, stop - 1))):
                    sums[region, axis] += (stop - start) * (first + last) / 2
                    boxes[region, 0, axis] = min(boxes[region, 0, axis], first)
                    boxes[region, 1, axis] = max(boxes[region, 1, axis], last + 1)
                start = stop
