"""A coarse look at a scan: enough to tell air, lung and body apart in milliseconds."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from tbdask.anatomy.air import AERATED_HU, ROOM_HU
from tbdask.anatomy.grid import Grid

_SAMPLES_PER_AXIS = 64
_IN_SLICE = ndimage.generate_binary_structure(2, 1)[np.newaxis]


def survey_grid(grid: Grid) -> Grid:
    """Every nth voxel centre, set in the middle so that flipping a sample is like sampling the flipped image."""
    lengths = np.array(grid.shape)
    steps = -(-lengths // _SAMPLES_PER_AXIS)
    gaps, spare = np.divmod(lengths - 1, steps)
    origin_mm = grid.origin_mm + spare // 2 * grid.spacing_mm
    return Grid(*(tuple(vector.tolist()) for vector in (gaps + 1, steps * grid.spacing_mm, origin_mm)))


def inner_gas(hu: NDArray[np.int16]) -> NDArray[np.bool_]:
    """Gas that the body encloses in its slice, and lung that the field of view cuts open."""
    gas = hu < AERATED_HU
    enclosed = ndimage.binary_fill_holes(~gas, _IN_SLICE) & gas
    # The skin's blur and the table's foam are as dense as lung. But the one is thin, and the other beside no flesh.
    parenchyma = ndimage.binary_opening(gas & (hu > ROOM_HU), np.ones((1, 2, 2)))
    beside_flesh = ndimage.binary_erosion(~gas, np.ones((1, 3, 3))).any(axis=2, keepdims=True)
    return np.asarray(enclosed | (parenchyma & beside_flesh))
