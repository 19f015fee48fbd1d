"""A coarse look at a scan: enough to tell air, lung and body apart in milliseconds."""

import numpy as np
from numpy.typing import NDArray

from tbdask.anatomy.grid import Grid

GAS_BELOW_HU = -400
_SAMPLES_PER_AXIS = 64


def survey_grid(grid: Grid) -> Grid:
    """Every nth voxel centre, set in the middle so that flipping a sample is like sampling the flipped image."""
    lengths = np.array(grid.shape)
    steps = -(-lengths // _SAMPLES_PER_AXIS)
    gaps, spare = np.divmod(lengths - 1, steps)
    origin_mm = grid.origin_mm + spare // 2 * grid.spacing_mm
    return Grid(*(tuple(vector.tolist()) for vector in (gaps + 1, steps * grid.spacing_mm, origin_mm)))


def inner_gas(hu: NDArray[np.int16]) -> NDArray[np.bool_]:
    """Gas with the body on at least three of its four sides: mostly lung, even where the field of view cuts it."""
    body = hu >= GAS_BELOW_HU
    walls = np.zeros(hu.shape, np.uint8)
    for axis in (1, 2):
        walls += np.logical_or.accumulate(body, axis)
        walls += np.flip(np.logical_or.accumulate(np.flip(body, axis), axis), axis)
    return ~body & (walls >= 3)
