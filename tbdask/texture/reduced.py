"""Smooth fields kept on a grid coarser than 1 mm.

The way to and from such a grid is one matrix per axis.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tbdask.anatomy.box import Box, as_shape
from tbdask.anatomy.filters import weighted_sum
from tbdask.anatomy.simd import WIDTH, aligned
from tbdask.arrays import Floats, Indices
from tbdask.compiled import kernel
from tbdask.texture.batches import Batches, Strips, fill_plane

Positions = Sequence[NDArray[np.float64]]  # per axis, in millimetres

_GAUSSIAN_SIGMAS = 3.6


@dataclass(frozen=True)
class Patch:
    """Channels on a block of a reduced grid."""

    box: Box
    values: Floats

    @classmethod
    def zeros(cls, box: Box, channels: int) -> Patch:
        return cls(box, np.zeros((channels, *box.shape), np.float32))

    def cut(self, box: Box) -> Floats:
        values = self.values[:, *box.within(self.box)]
        assert values.shape[1:] == box.shape, "the patch does not reach this far"
        return values

    def add(self, part: Patch) -> None:
        self.values[:, *part.box.within(self.box)] += part.values


class Bridge:
    """Per axis, matrices [filter, fine voxel, reduced voxel] that are zero away from their diagonal."""

    def __init__(self, matrices: Sequence[Floats]) -> None:
        self._matrices = [np.asarray(matrix, np.float32) for matrix in matrices]
        used = [np.asarray(matrix.any(axis=0)) for matrix in self._matrices]
        self._first = [rows.argmax(axis=1) for rows in used]
        self._stop = [rows.shape[1] - rows[:, ::-1].argmax(axis=1) for rows in used]

    @classmethod
    def gaussian(cls, fine: Positions, reduced: Positions, sigma_mm: float, gain: float = 1) -> Bridge:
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

    def between(self, box: Box) -> tuple[Box, list[Floats]]:
        """The footprint of `box`, and per axis the part of the matrices that ties the two."""
        footprint = self.footprint(box)
        parts = zip(self._matrices, box.slices, footprint.slices, strict=True)
        return footprint, [np.ascontiguousarray(matrices[:, fine, reduced]) for matrices, fine, reduced in parts]

    def reduce(self, values: Floats, box: Box) -> Patch:
        """What channels on the fine voxels of `box` add to the reduced grid."""
        footprint, (along_z, along_y, along_x) = self.between(box)
        return Patch(footprint, across(multiply(along_y[0].T, multiply(along_z[0].T, values, 1), 2), along_x[0]))


@dataclass(frozen=True)
class Reduced:
    """Channels on a reduced grid, and their way back to the fine one."""

    patch: Patch
    bridge: Bridge

    def expand(self, box: Box) -> Floats:
        """Every channel on the fine voxels of `box`."""
        footprint, (along_z, along_y, along_x) = self.bridge.between(box)
        return multiply(along_z[0], multiply(along_y[0], across(self.patch.cut(footprint), along_x[0].T), 2), 1)

    def expand_into(self, batches: Batches, filters: Indices | None = None) -> Floats:
        """Every channel at a tile's strips; or the only channel through several filters, each a choice per axis."""
        footprint, (along_z, along_y, along_x) = self.bridge.between(batches.tile)
        values = self.patch.cut(footprint).swapaxes(1, 2)
        rows = across(values, along_x.mT).reshape(-1, *values.shape[1:3], along_x.shape[1])
        if filters is None:
            filters = np.outer(range(len(rows)), (0, 0, 1))
        out = batches.empty(len(filters))
        _expand_into(rows, along_y, along_z, filters, batches.strips, out)
        return out


def across(values: Floats, matrices: Floats) -> Floats:
    """Along the last axis, where no vector of voxels shares its weights. This pass should meet the fewest values."""
    product = values.reshape(-1, values.shape[-1]) @ matrices
    return np.asarray(product).reshape(*matrices.shape[:-2], *values.shape[:-1], -1)


def multiply(matrix: Floats, values: Floats, axis: int) -> Floats:
    """Along any other axis."""
    before, after = values.shape[:axis], values.shape[axis + 1 :]
    out = aligned(math.prod(before), len(matrix), math.prod(after))
    banded_product(np.ascontiguousarray(matrix), values.reshape(-1), out)
    return out.reshape(*before, len(matrix), *after)


@kernel
def banded_product(matrix: Floats, values: Floats, out: Floats) -> None:
    """out[n] = matrix @ values[n], for flattened values. The zeros away from the diagonal cost nothing."""
    bands, length = _bands(matrix), out.shape[2]
    for n in range(len(out)):
        for row in range(len(matrix)):
            first, stop = bands[row, 0], bands[row, 1]
            weighted_sum(values[(n * matrix.shape[1] + first) * length :], length, matrix[row, first:stop], out[n, row])


@kernel
def _expand_into(rows: Floats, along_y: Floats, along_z: Floats, filters: Indices, strips: Strips, out: Floats) -> None:
    """`rows` is [choice along x, reduced y, reduced z, x]. Only the strips go through the last and costliest pass."""
    height, depth, width = along_y.shape[1], rows.shape[2], rows.shape[3]
    after_y = np.zeros(height * depth * width + WIDTH, np.float32)  # the last strip may reach beyond its row
    for channel in range(len(filters)):
        z, y, x = filters[channel, 0], filters[channel, 1], filters[channel, 2]
        banded_product(along_y[y], rows[x].ravel(), after_y[:-WIDTH].reshape(1, height, depth * width))
        bands = _bands(along_z[z])
        for k in range(len(bands)):
            first, stop = bands[k, 0], bands[k, 1]
            fill_plane(
                after_y[first * width :], depth * width, width, along_z[z, k, first:stop], strips, k, channel, out
            )


@kernel
def _bands(matrix: Floats) -> Indices:
    """[row, (first, stop)]: the columns that are not zero."""
    bands = np.empty((len(matrix), 2), np.int64)
    for row in range(len(matrix)):
        first, stop = 0, matrix.shape[1]
        while first < stop and not matrix[row, first]:
            first += 1
        while first < stop and not matrix[row, stop - 1]:
            stop -= 1
        bands[row, 0], bands[row, 1] = first, stop
    return bands
