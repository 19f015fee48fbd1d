"""The densest way out of a peak. It follows a vessel round its bends and into either arm of a fork."""

import heapq

import numpy as np

from tbdask.arrays import Floats, Indices, Reals
from tbdask.compiled import kernel


@kernel
def saddles_hu(hu: Floats, peaks: Indices, reach: Reals) -> Floats:
    """For each peak, the lowest density on the best path out of an ellipsoid with these half axes, in voxels."""
    saddles = np.empty(len(peaks), np.float32)
    visitor = np.zeros(hu.shape, np.int32)
    for number in range(len(peaks)):
        z0, y0, x0 = peaks[number]
        saddles[number] = hu[z0, y0, x0]
        front = [(-hu[z0, y0, x0], z0, y0, x0)]
        while front:
            _, z, y, x = heapq.heappop(front)
            saddles[number] = min(saddles[number], hu[z, y, x])
            if ((z - z0) / reach[0]) ** 2 + ((y - y0) / reach[1]) ** 2 + ((x - x0) / reach[2]) ** 2 >= 1:
                break
            if min(z, y, x, hu.shape[0] - 1 - z, hu.shape[1] - 1 - y, hu.shape[2] - 1 - x) == 0:
                break  # a vessel may go on where the scan ends
            for dz, dy, dx in np.ndindex(3, 3, 3):
                step = z + dz - 1, y + dy - 1, x + dx - 1
                if visitor[step] <= number:
                    visitor[step] = number + 1
                    heapq.heappush(front, (-hu[step], step[0], step[1], step[2]))
    return saddles
