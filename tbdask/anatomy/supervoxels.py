"""One lung cut into connected regions of similar density."""

from typing import Any

import cc3d
import numpy as np
from numpy.typing import NDArray

from tbdask.anatomy.contacts import touching
from tbdask.anatomy.filters import blur
from tbdask.anatomy.slic import slic
from tbdask.arrays import Floats
from tbdask.compiled import kernel

WINDOW_HU = (-1024, 400)
HALO = 3


def supervoxels(hu: Floats, lung: NDArray[np.bool_], size_mm: int, contrast_hu: float) -> NDArray[np.uint16]:
    """Regions numbered from 1, on 1 mm voxels. `hu` covers `lung` and `HALO` around it.

    Seeds lie `size_mm` apart, and `contrast_hu` weighs as much as that distance. A fragment under an eighth of the
    nominal size joins its most similar neighbour; an island that small is left at 0.
    """
    intensity = blur(hu.clip(*WINDOW_HU)[np.newaxis], sigma=1, radius=HALO, margin=HALO)[0]
    intensity *= size_mm / contrast_hu
    clusters = slic(intensity, lung, size_mm)
    clusters += lung  # lung that no cluster reached becomes one more cluster
    fragments, count = cc3d.connected_components(clusters, connectivity=6, return_N=True, out_dtype=np.uint32)
    sizes, means = _sizes_and_means(fragments, intensity, count)
    pairs = touching(fragments)
    by_similarity = np.argsort(abs(means[pairs[:, 0]] - means[pairs[:, 1]]), kind="stable")
    smallest = size_mm**3 // 8
    groups = _attach(pairs[by_similarity], sizes >= smallest)
    kept = np.bincount(groups, sizes) >= smallest
    numbers = (np.cumsum(kept) * kept).astype(np.uint16)
    return np.asarray(numbers[groups].take(fragments))


@kernel
def _sizes_and_means(fragments: NDArray[Any], intensity: Floats, count: int) -> tuple[NDArray[Any], NDArray[Any]]:
    sizes, sums = np.zeros(count + 1), np.zeros(count + 1)
    values = intensity.ravel()
    for voxel, fragment in enumerate(fragments.ravel()):
        if fragment:
            sizes[fragment] += 1
            sums[fragment] += values[voxel]
    return sizes, sums / sizes


@kernel
def _attach(pairs: NDArray[np.int64], large: NDArray[np.bool_]) -> NDArray[np.int64]:
    """Each fragment's group, after joining the pairs in order unless both groups already hold a large fragment."""
    parent = np.arange(len(large))
    for n in range(len(pairs)):
        a, b = _root(parent, pairs[n, 0]), _root(parent, pairs[n, 1])
        if not large[b]:
            parent[b] = a
        elif not large[a]:
            parent[a] = b
    for fragment in range(len(parent)):
        parent[fragment] = _root(parent, fragment)
    return parent


@kernel
def _root(parent: NDArray[np.int64], node: int) -> int:
    while parent[node] != node:
        parent[node] = parent[parent[node]]
        node = parent[node]
    return node
