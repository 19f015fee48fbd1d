"""A scan as thicker slices would show it, on its own grid."""

from dataclasses import dataclass
from functools import reduce

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import brentq

from tbdask.anatomy.resample import Sliceable
from tbdask.arrays import Reals

_ALIKE = 1.001  # thicknesses within this ratio differ by rounding


def thickening(own_mm: float, spacing_mm: float, wanted_mm: float, resampled: bool) -> Reals:
    """The weights of neighbouring slices. Those of a scan that is thick enough are just [1].

    Thick slices that are `resampled` are blurred again, by linear interpolation over their wider gaps.
    """
    if own_mm * _ALIKE >= wanted_mm:
        return np.ones(1)
    slab, gap = (_widening(from_mm / spacing_mm, wanted_mm / spacing_mm) for from_mm in (own_mm, spacing_mm))
    return reduce(np.convolve, [slab, gap, gap]) if resampled else slab


def _widening(own: float, wanted: float) -> Reals:
    """The moving average that gives a slab `own` slices thick the variance of one `wanted` slices thick."""

    def excess(width: float) -> float:
        weights = _moving_average(width)
        return float(weights @ (np.arange(len(weights)) - len(weights) // 2) ** 2) - (wanted**2 - own**2) / 12

    return _moving_average(round(brentq(excess, 1, wanted + 1), 6) if wanted > own else 1)


def _moving_average(width: float) -> Reals:
    reach = np.ceil((width - 1) / 2)
    return np.minimum((width + 1) / 2 - np.abs(np.arange(-reach, reach + 1)), 1) / width


@dataclass(frozen=True)
class Thickened:
    """Filters the blocks that are read. A voxel's value is the same in every block; edge slices continue outwards."""

    voxels: Sliceable
    depth: int
    weights: Reals

    def __getitem__(self, index: tuple[slice, ...], /) -> NDArray[np.int16]:
        if len(self.weights) == 1:
            return np.asarray(self.voxels[index])
        start, stop, _ = index[0].indices(self.depth)
        halo = len(self.weights) // 2
        needed = np.arange(start - halo, stop + halo).clip(0, self.depth - 1)
        stored = self.voxels[slice(int(needed[0]), int(needed[-1]) + 1), *index[1:]]
        block = np.empty((stop - start, *stored.shape[1:]), np.int16)
        for n, plane in enumerate(block):
            neighbours = zip(self.weights.astype(np.float32), needed[n:] - needed[0], strict=False)
            plane[:] = np.rint(sum(weight * stored[neighbour] for weight, neighbour in neighbours))
        return block
