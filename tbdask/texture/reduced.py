"""Smooth fields kept on a grid coarser than 1 mm.

The way to and from such a grid is one matrix per axis, so BLAS does the work.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tbdask.anatomy.box import Box, as_shape
from tbdask.arrays import Floats

Z, Y, X = range(3)

Positions = Sequence[NDArray[np.float64]]  # per axis, in millimetres

_GAUSSIAN_SIGMAS = 3.6


@dataclass(frozen=True)
class Patch:
    """Channels on a block of a reduced grid."""

    box: Box
    values: Floats

    @classmethod
    def zeros(cls, box: Box, channels: int) -> "Patch":
        return cls(box, np.zeros((channels, *box.shape), np.float32))

    def add(self, part: "Patch") -> None:
        self.values[:, *part.box.within(self.box)] += part.values


class Bridge:
    """Per axis, matrices [filter, fine voxel, reduced voxel] that are zero away from their diagonal."""

    def __init__(self, matrices: Sequence[Floats]) -> None:
        self._matrices = [np.asarray(matrix, np.float32) for matrix in matrices]
        used = [np.asarray(matrix.any(axis=0)) for matrix in self._matrices]
        self._first = [rows.argmax(axis=1) for rows in used]
        self._stop = [rows.shape[1] - rows[:, ::-1].argmax(axis=1) for rows in used]

    @classmethod
    def gaussian(cls, fine: Positions, reduced: Positions, sigma_mm: float, gain: float = 1) -> "Bridge":
        """A blur on the way up. On the way down it takes the ratio of the grids' steps as its `gain`."""
        matrices = []
        for voxels, nodes in zip(fine, reduced, strict=True):
            sigmas = abs(np.subtract.outer(voxels, nodes)) / sigma_mm
            weights = np.exp(-0.5 * sigmas**2) * (sigmas < _GAUSSIAN_SIGMAS)
            matrices.append((gain * weights / weights.sum(axis=1, keepdims=True))[np.newaxis])
        return cls(matrices)

    def footprint(self, box: Box) -> Box:
        """The reduced voxels that the fine voxels of `box` are tied to."""
        return Box(
            as_shape(first[i] for first, i in zip(self._first, box.start, strict=True)),
            as_shape(stop[i - 1] for stop, i in zip(self._stop, box.stop, strict=True)),
        )

    def expand(self, patch: Patch, box: Box, filters: Sequence[Sequence[int]] = ((0, 0, 0),)) -> Floats:
        """The fine voxels of `box`: every channel through one filter, or one channel through several."""
        footprint = self.footprint(box)
        assert footprint.overlap(patch.box) == footprint, "the patch does not reach this far"
        values = np.ascontiguousarray(patch.values[:, *footprint.within(patch.box)])
        # The costliest pass, last here and first in `reduce`, runs along z, where whole planes are contiguous.
        for axis in (X, Y, Z):
            matrices = self._matrices[axis][
                [choice[axis] for choice in filters], box.slices[axis], footprint.slices[axis]
            ]
            values = _multiply(matrices, values, axis)
        return values

    def reduce(self, values: Floats, box: Box) -> Patch:
        """What channels on the fine voxels of `box` add to the reduced grid."""
        footprint = self.footprint(box)
        for axis in (Z, Y, X):
            matrices = self._matrices[axis][:1, box.slices[axis], footprint.slices[axis]]
            values = _multiply(matrices.mT, values, axis)
        return Patch(footprint, values)


@dataclass(frozen=True)
class Reduced:
    """Channels on a reduced grid, and their way back to the fine one."""

    patch: Patch
    bridge: Bridge

    def expand(self, box: Box, filters: Sequence[Sequence[int]] = ((0, 0, 0),)) -> Floats:
        return self.bridge.expand(self.patch, box, filters)


def _multiply(matrices: Floats, values: Floats, axis: int) -> Floats:
    channels, depth, height, width = values.shape
    if axis == Z:
        return (matrices @ values.reshape(channels, depth, -1)).reshape(-1, matrices.shape[1], height, width)
    if axis == Y:
        return matrices[:, np.newaxis] @ values
    return (values.reshape(channels, -1, width) @ matrices.mT).reshape(-1, depth, height, matrices.shape[1])
