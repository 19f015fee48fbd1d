"""A lung's mean, maximum and deviation projections along each axis, reduced to numbers that a linear model can use."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from tbdask.anatomy.grid import AIR_HU, LEFT
from tbdask.anatomy.morphology import bounding_box
from tbdask.arrays import Floats, Mask, Reals

_TOP_HU = 1000  # calcium still stands out, but metal does not swamp the rest
_PERCENTILES = 10, 50, 90, 99
_Z, _Y, _X = ("lower", "middle", "upper"), ("back", "middle", "front"), ("inner", "middle", "outer")
_CELLS = {"axial": (_Y, _X), "coronal": (_Z, _X), "sagittal": (_Z, _Y)}  # along z, y and x

NAMES = tuple(
    f"{view}_{kind}_{part}"
    for view, (rows, columns) in _CELLS.items()
    for kind in ("mean", "max", "sd")
    for part in (*(f"p{share}" for share in _PERCENTILES), *(f"{row}_{column}" for row in rows for column in columns))
)


def projection_features(hu: NDArray[np.int16], lungs: NDArray[np.uint8], side: int) -> Floats:
    """The values of NAMES, in HU, for a side that is in the mask. A left lung is mirrored, to read as a right one."""
    lung = lungs == side
    box, mirror = bounding_box(lung), np.s_[..., :: -1 if side == LEFT else 1]
    values = []
    for (lengths, sums, squares), peaks in _rays(hu[box][mirror], lung[box][mirror]):
        mean, mean_square = (total / lengths.clip(1) for total in (sums, squares))
        for projection in mean + AIR_HU, peaks + AIR_HU, np.sqrt((mean_square - mean**2).clip(0)):
            values += _summary(projection, lengths)
    return np.concatenate(values).astype(np.float32)


def _rays(hu: NDArray[np.int16], lung: Mask) -> Iterator[tuple[Reals, Reals]]:
    """Along each axis, the lung's HU above air: the sums of their powers 0 to 2, which are exact, and their maxima."""
    depth, height, width = lung.shape
    shapes = (height, width), (depth, width), (depth, height)
    sums, peaks = [np.zeros((3, *shape)) for shape in shapes], [np.zeros(shape) for shape in shapes]
    powers = np.empty((3, height, width))
    for z in range(depth):
        above_air = (hu[z].clip(AIR_HU, _TOP_HU) - AIR_HU) * lung[z]
        powers[0], powers[1] = lung[z], above_air
        np.square(powers[1], out=powers[2])
        sums[0] += powers
        np.maximum(peaks[0], powers[1], out=peaks[0])
        for axis in 1, 2:
            sums[axis][:, z], peaks[axis][z] = powers.sum(axis), above_air.max(axis - 1)
    return zip(sums, peaks, strict=True)


def _summary(projection: Reals, lengths: Reals) -> list[Reals]:
    """Rays weigh as their lengths, so those that graze the pleura count little. Empty cells take the overall mean."""
    hit = lengths > 0
    percentiles = np.percentile(projection[hit], _PERCENTILES, method="inverted_cdf", weights=lengths[hit])
    rows, columns = map(_thirds, projection.shape)
    totals, weights = (rows @ image @ columns.T for image in (projection * lengths, lengths))
    cells = np.divide(totals, weights, out=np.full_like(totals, totals.sum() / weights.sum()), where=weights > 0)
    return [percentiles, cells.ravel()]


def _thirds(length: int) -> Reals:
    """How much of each pixel lies in each third."""
    edges = np.arange(4)[:, np.newaxis] * length / 3
    return np.diff((edges - np.arange(length)).clip(0, 1), axis=0)
