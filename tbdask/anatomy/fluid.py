"""Pleural fluid outside a mask: it has the density of water, and lies on the back of the chest."""

import numpy as np

from tbdask.anatomy.morphology import erode, spread, touched
from tbdask.anatomy.thorax import Hemithorax
from tbdask.arrays import Mask

WATER_HU = (-14, 27)
_BELOW_LIVER_HU = 15
_AORTA_MM = 12  # from the midline
_RECESS_MM = 100  # below the aerated lung
_LEAST_CORE_MM3 = 8000  # where muscle meets fat, a thin sheet has the density of water too
_MENISCUS_MM = 20
_LEAST_MENISCUS_MM3, _LEAST_MENISCUS_SHARE = 4000, 0.03


def find_fluid(half: Hemithorax) -> Mask:
    """It is followed forward from the back wall, and so down into the recess behind the liver or the spleen."""
    outside = ~half.wall & ~half.lung & (half.lateral_mm > (_AORTA_MM if half.holds_heart else 0))
    watery = outside & (half.tissue_hu > WATER_HU[0]) & (half.tissue_hu < _densest_fluid_hu(half))
    at_wall = (~half.wall).cumsum(axis=1, dtype=np.int16) <= 2
    layer = watery & np.logical_and.accumulate(watery | at_wall | half.wall, axis=1)
    layer &= half.height_mm > half.height_mm[half.lung.any(axis=(1, 2))].min() - _RECESS_MM
    beside_lung = spread(half.lung, ~half.wall, 4) & (half.from_back_mm < 140) & (half.lateral_mm > 40)
    core = touched(erode(layer), beside_lung)
    fluid = spread(core & (np.count_nonzero(core) * half.voxel_mm**3 > _LEAST_CORE_MM3), watery, 4)
    least = max(_LEAST_MENISCUS_MM3 / half.voxel_mm**3, _LEAST_MENISCUS_SHARE * np.count_nonzero(fluid))
    return fluid & (np.count_nonzero(fluid & _around_lung(half)) >= least)


def _around_lung(half: Hemithorax) -> Mask:
    """Just behind the lung or to its side. Pleural fluid climbs there, and ascites cannot."""
    around = np.zeros(half.lung.shape, bool)
    for step in range(1, half.steps(_MENISCUS_MM) + 1):
        around[:, :-step] |= half.lung[:, step:]
        around[half.inwards][:, :, :-step] |= half.lung[half.inwards][:, :, step:]
    return around & (half.beyond_mm > -_MENISCUS_MM) & (half.beyond_mm < -half.voxel_mm)


def _densest_fluid_hu(half: Hemithorax) -> float:
    """A fatty liver can be as light as fluid."""
    beneath = (half.lung[::-1].cumsum(axis=0, dtype=np.int16)[::-1] > 0) & (
        half.lung.cumsum(axis=0, dtype=np.int16) == 0
    )
    organs = beneath & ~half.wall & (half.from_back_mm > 70) & (half.height_mm < -40) & (half.tissue_hu > WATER_HU[0])
    organs_hu = np.percentile(half.tissue_hu[organs], 70) if organs.any() else np.inf
    return float(min(WATER_HU[1], organs_hu - _BELOW_LIVER_HU))
