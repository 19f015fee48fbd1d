"""A tile's lung voxels, sorted by region into batches of a fixed length.

A batch is a flat row that holds `LANES` values of channel 0, then of channel 1, and so on. As that stride is a
constant, the compiler can turn a loop over lanes into vector instructions, however many channels it touches.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tbdask.arrays import Floats
from tbdask.compiled import kernel

LANES = 128


class Batches:
    """Each batch holds voxels of one region. Spare lanes hold zeros, which no feature turns into anything else."""

    def __init__(self, regions: NDArray[Any]) -> None:
        self._voxels, self._filled, self._region = _sort(regions.ravel())

    def empty(self, channels: int) -> Floats:
        return np.empty((len(self._filled), channels * LANES), np.float32)

    def gather(self, channels: Floats) -> Floats:
        """Pick the regions' voxels out of channels that fill the tile."""
        batches = self.empty(len(channels))
        _gather(channels.reshape(len(channels), -1), self._voxels, self._filled, batches)
        return batches

    def add_moments(self, features: Floats, moments: NDArray[np.float64]) -> None:
        """Add each feature's sum to moments[region, feature, 0], and its sum of squares to [..., 1]."""
        _add_moments(features, self._region, moments)

    def add_counts(self, counts: NDArray[np.int64]) -> None:
        np.add.at(counts, self._region, self._filled)


@kernel
def _sort(regions: NDArray[Any]) -> tuple[NDArray[np.uint32], NDArray[np.int64], NDArray[np.int64]]:
    last = 0
    for region in regions:
        last = max(last, region)
    most = len(regions) // LANES + last + 1
    voxels = np.empty((most, LANES), np.uint32)
    filled, owner = np.zeros(most, np.int64), np.empty(most, np.int64)
    open_batch = np.full(last + 1, -1)
    used = 0
    for voxel, region in enumerate(regions):
        if region:
            batch = open_batch[region]
            if batch < 0 or filled[batch] == LANES:
                batch = open_batch[region] = used
                owner[batch] = region
                used += 1
            voxels[batch, filled[batch]] = voxel
            filled[batch] += 1
    return voxels[:used], filled[:used], owner[:used]


@kernel
def _gather(channels: Floats, voxels: NDArray[np.uint32], filled: NDArray[np.int64], out: Floats) -> None:
    for c in range(len(channels)):
        for b in range(len(filled)):
            for i in range(filled[b]):
                out[b, c * LANES + i] = channels[c, voxels[b, i]]
            for i in range(max(filled[b], 0), LANES):
                out[b, c * LANES + i] = 0


@kernel
def _add_moments(features: Floats, region: NDArray[np.int64], moments: NDArray[np.float64]) -> None:
    for b in range(len(region)):
        for c in range(moments.shape[1]):
            total = squares = np.float32(0)
            for i in range(LANES):
                value = features[b, c * LANES + i]
                total += value
                squares += value * value
            moments[region[b], c, 0] += total
            moments[region[b], c, 1] += squares
