"""The 1 mm grid around the lungs, and any block of a scan resampled onto it."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray
from scipy.fft import next_fast_len

from tbdask.anatomy.box import Box, as_shape
from tbdask.anatomy.grid import Grid
from tbdask.compiled import kernel

MARGIN_MM = 32

# Per output voxel of one axis: the source voxels before and after it, and the weight of the one after.
Neighbours = tuple[NDArray[np.uint32], NDArray[np.uint32], NDArray[np.float32]]


class Sliceable(Protocol):
    """A NumPy array, or a stored one that is read block by block."""

    def __getitem__(self, index: Any, /) -> Any: ...


def millimetre_grid(scan: Grid, lungs: Box) -> Grid:
    """Whole millimetres from the scan's first voxel, over the lungs and a margin, grown to a fast FFT size."""
    first = np.floor(np.multiply(lungs.start, scan.spacing_mm)) - MARGIN_MM
    last = np.ceil(np.subtract(lungs.stop, 1) * scan.spacing_mm) + MARGIN_MM
    z, y, x = (scan.origin_mm + first).tolist()
    shape = as_shape(next_fast_len(int(length), real=True) for length in last - first + 1)
    return Grid(shape, (1.0, 1.0, 1.0), (z, y, x))


@dataclass(frozen=True)
class Resampler:
    """Reads blocks of `target` from voxels that lie on `source`. A voxel's value is the same in every block."""

    voxels: Sliceable
    source: Grid
    target: Grid

    def linear(self, box: Box) -> NDArray[np.float32]:
        """Trilinear interpolation. The source's edge voxels continue outwards."""
        needed, neighbours = [], []
        for position, length in zip(self._positions(box), self.source.shape, strict=True):
            position = position.clip(0, length - 1)
            before, after = np.floor(position), np.ceil(position)
            first = before[0]
            needed.append(slice(int(first), int(after[-1]) + 1))
            neighbours.append(
                ((before - first).astype("u4"), (after - first).astype("u4"), (position - before).astype("f4"))
            )
        resampled = np.empty(box.shape, np.float32)
        z, y, x = neighbours
        _interpolate(np.ascontiguousarray(self.voxels[tuple(needed)]), z, y, x, resampled)
        return resampled

    def nearest(self, box: Box) -> NDArray[Any]:
        """The nearest voxel's value, and zero outside the source."""
        indices = [np.floor(position + 0.5).astype(int) for position in self._positions(box)]
        needed = Box(as_shape(index[0] for index in indices), as_shape(index[-1] + 1 for index in indices))
        block = read_padded(self.voxels, self.source, needed)
        for axis in (2, 1, 0):
            block = block.take(indices[axis] - needed.start[axis], axis)
        return block

    def covering(self, box: Box) -> Box:
        """The block of the target that covers the source's voxels in `box`."""
        edges = (np.array([box.start, box.stop]) - 0.5) * self.source.spacing_mm - self._offset_mm
        start, stop = edges / self.target.spacing_mm
        return Box(as_shape(np.floor(start)), as_shape(np.ceil(stop) + 1)).overlap(Box.whole(self.target.shape))

    @property
    def _offset_mm(self) -> NDArray[np.float64]:
        # Rounded, so that whole millimetres stay whole and ties fall the same way wherever the origin is.
        return np.subtract(self.target.origin_mm, self.source.origin_mm).round(6)

    def _positions(self, box: Box) -> list[NDArray[np.float64]]:
        axes = zip(box.ranges, self._offset_mm, self.target.spacing_mm, self.source.spacing_mm, strict=True)
        return [(offset + np.arange(axis.start, axis.stop) * step) / spacing for axis, offset, step, spacing in axes]


def read_padded(voxels: Sliceable, grid: Grid, box: Box) -> NDArray[Any]:
    """The voxels of `box`, with zeros where it leaves the grid."""
    inside = box.overlap(Box.whole(grid.shape))
    stored = voxels[inside.slices]
    block = np.zeros(box.shape, stored.dtype)
    block[inside.within(box)] = stored
    return block


@kernel
def _interpolate(source: NDArray[Any], z: Neighbours, y: Neighbours, x: Neighbours, out: NDArray[np.float32]) -> None:
    """Resample each source plane once, and blend the two that lie around each output plane."""
    planes = np.empty((2, out.shape[1], out.shape[2]), np.float32)
    held = np.full(2, -1)
    for k in range(len(out)):
        for index in (z[0][k], z[1][k]):
            if held[index % 2] != index:
                held[index % 2] = index
                _interpolate_plane(source[index], y, x, planes[index % 2])
        _blend(planes[z[0][k] % 2].ravel(), planes[z[1][k] % 2].ravel(), z[2][k], out[k].ravel())


@kernel
def _interpolate_plane(source: NDArray[Any], y: Neighbours, x: Neighbours, out: NDArray[np.float32]) -> None:
    row = np.empty(source.shape[1], np.float32)
    before, after, weight = x
    for j in range(len(out)):
        _blend(source[y[0][j]], source[y[1][j]], y[2][j], row)
        for i in range(len(weight)):
            out[j, i] = row[before[i]] + weight[i] * (row[after[i]] - row[before[i]])


@kernel
def _blend(first: NDArray[Any], second: NDArray[Any], weight: np.float32, out: NDArray[np.float32]) -> None:
    for i in range(len(out)):
        out[i] = np.float32(first[i]) + weight * (np.float32(second[i]) - np.float32(first[i]))
