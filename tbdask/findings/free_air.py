"""Air that holds no vessels, and is too much to pass for lung: a pneumothorax or a giant bulla."""

import numpy as np

from tbdask.anatomy.morphology import dilate, each_piece, erode, spread
from tbdask.arrays import Mask
from tbdask.findings.lung import VOXEL_ML, Lung, voxels

_EMPTY_HU, _EDGE_HU = -965, -930
_MIN_ML = 80


def find_free_air(lung: Lung, free: Mask, normal_hu: float) -> Mask:
    """`normal_hu` is the denser lung's. Where emphysema darkens both, air cannot be told from lung."""
    empty = free & (lung.quiet_hu < _EMPTY_HU)
    air = np.zeros(free.shape, bool)
    if normal_hu > _EDGE_HU and VOXEL_ML * np.count_nonzero(empty) > _MIN_ML * lung.scale**3 / 2:
        for box, core in each_piece(erode(empty, times=2), margin=voxels(12), least=round(10 / VOXEL_ML)):
            whole = spread(dilate(core), free[box] & (lung.quiet_hu[box] < _EDGE_HU), voxels(9))
            air[box] |= whole & (VOXEL_ML * np.count_nonzero(whole) > _MIN_ML * lung.scale**3)
    return np.asarray(free & dilate(air))
