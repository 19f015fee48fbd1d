"""SLIC (Achanta et al. 2012) inside a mask: k-means on position and intensity, with a local search."""

import numpy as np
from numpy.typing import NDArray

from tbdask.arrays import Floats, Mask
from tbdask.compiled import inlined, kernel

Clusters = NDArray[np.uint32]

_ITERATIONS = 10
_SAMPLE_STEP = 3  # the centres settle on a sample of the voxels; only the last assignment sees them all
_SEARCH_SPACINGS = 1.25
_SMALLEST_SHARE = 0.6  # of a cube


def slic(intensity: Floats, inside: Mask, spacing: int) -> Clusters:
    """Cluster numbers from 1, and 0 outside the mask or out of every cluster's reach.

    `intensity` is scaled so that a step of one weighs as much as one voxel. Clusters start as the cubes of a grid,
    dissolve when they shrink too far, and need not be connected.
    """
    sample = (slice(None, None, _SAMPLE_STEP),) * 3
    few, few_inside = np.ascontiguousarray(intensity[sample]), np.ascontiguousarray(inside[sample])
    z, y, x = (np.arange(length) * _SAMPLE_STEP // spacing for length in few.shape)
    cubes = np.ravel_multi_index(np.ix_(z, y, x), (z[-1] + 1, y[-1] + 1, x[-1] + 1)) + 1
    smallest, reach = (spacing / _SAMPLE_STEP) ** 3 * _SMALLEST_SHARE, _SEARCH_SPACINGS * spacing
    centres = _centres(few, (cubes * few_inside).astype(np.uint32), smallest)
    for _ in range(_ITERATIONS - 1):
        centres = _centres(few, _nearest(few, few_inside, centres, _SAMPLE_STEP, reach), smallest)
    return _nearest(intensity, inside, centres, 1, reach)


def _centres(intensity: Floats, clusters: Clusters, smallest: float) -> Floats:
    """[cluster, (z, y, x, intensity)]"""
    sums = np.zeros((clusters.max() + 1, 5))
    _add_up(intensity, clusters, sums)
    sums = sums[sums[:, 4] >= smallest]
    return np.asarray(sums[:, :4] / sums[:, 4:], np.float32)


@kernel
def _add_up(intensity: Floats, clusters: Clusters, sums: NDArray[np.float64]) -> None:
    for k in range(clusters.shape[0]):
        for j in range(clusters.shape[1]):
            for i in range(clusters.shape[2]):
                c = clusters[k, j, i]
                if c:
                    sums[c, 0] += k * _SAMPLE_STEP
                    sums[c, 1] += j * _SAMPLE_STEP
                    sums[c, 2] += i * _SAMPLE_STEP
                    sums[c, 3] += intensity[k, j, i]
                    sums[c, 4] += 1


@kernel
def _nearest(intensity: Floats, inside: Mask, centres: Floats, step: int, reach: float) -> Clusters:
    """Plane by plane, each centre claims the voxels in its window that are nearer to it than to any before."""
    depth, height, width = intensity.shape
    clusters = np.zeros(intensity.shape, np.uint32)
    best, across = np.empty((height, width), np.float32), np.empty(width, np.float32)
    for k in range(depth):
        for j in range(height):
            for i in range(width):
                best[j, i] = np.inf if inside[k, j, i] else 0
        for c in range(len(centres)):
            if abs(k * step - centres[c, 0]) > reach:
                continue
            z, y, x, value = centres[c, 0], centres[c, 1], centres[c, 2], centres[c, 3]
            first, stop = _window(x, reach, step, width)
            for i in range(first, stop):
                across[i] = (i * step - x) ** 2 + (k * step - z) ** 2
            for j in range(*_window(y, reach, step, height)):
                along = np.float32((j * step - y) ** 2)
                for i in range(first, stop):
                    distance = across[i] + along + (intensity[k, j, i] - value) ** 2
                    nearer = distance < best[j, i]
                    best[j, i] = distance if nearer else best[j, i]
                    clusters[k, j, i] = np.uint32(c + 1) if nearer else clusters[k, j, i]
    return clusters


@inlined
def _window(centre: np.float32, reach: float, step: int, length: int) -> tuple[np.uintp, np.uintp]:
    """Unsigned, so that indexing needs no test for a negative index and can vectorise."""
    first, stop = int((centre - reach) / step + 1), int((centre + reach) / step + 1)
    return np.uintp(max(first, 0)), np.uintp(min(stop, length))
