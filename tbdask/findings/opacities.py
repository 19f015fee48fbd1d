"""Consolidation and ground glass, told apart from vessels by their width and from dependent density by their place."""

import numpy as np

from tbdask.anatomy.filters import local_mean, smooth
from tbdask.anatomy.morphology import AXIAL, dilate, distance_mm, erode, spread, touched
from tbdask.arrays import Floats, Mask
from tbdask.findings.lung import DENSE_HU, SPACING_MM, VOXEL_MM, Lung, voxels

_SOLID_HU = -200
_VESSEL_RADIUS_MM = {30: 9.0, 50: 6.5, 80: 4.5}  # the widest to expect, by distance from the hilum
_HAZE_HU = 130  # over normal lung at the same height above the table
_DENSEST_NORMAL_HU = -720
_DEPENDENT_MM = 15


def find_consolidation(lung: Lung, free: Mask) -> Mask:
    """Solid tissue that is wider than a vessel could be in its place, with the dense lung at its edge."""
    solid = lung.mask & (lung.quiet_hu > _SOLID_HU)
    radius_mm = distance_mm(~(solid & free), SPACING_MM)
    wide = radius_mm > 3
    widest_mm = np.interp(lung.from_hilum_mm[wide] / lung.scale, *zip(*_VESSEL_RADIUS_MM.items(), strict=True))
    cores = np.zeros(wide.shape, bool)
    cores[wide] = radius_mm[wide] > widest_mm * lung.scale**0.5
    return spread(touched(wide, cores), free & (lung.hu > DENSE_HU), voxels(8))


def find_ground_glass(lung: Lung, free: Mask) -> Mask:
    """Patches where the lung between the vessels is denser than it should be."""
    between_hu = smooth(dilate(erode(lung.quiet_hu)), 1.0)
    excess_hu = between_hu - _expected_hu(lung, between_hu)
    hazy = free & (excess_hu > _HAZE_HU)
    clear_of_pleura = lung.depth_mm > max(4.0, lung.slice_mm)
    cores = erode(erode(hazy & clear_of_pleura & (lung.quiet_hu < _SOLID_HU))) & ~_dependent(lung)
    cores &= lung.from_hilum_mm > 30 * lung.scale
    return spread(cores, hazy & (lung.depth_mm > VOXEL_MM), voxels(12))


def _expected_hu(lung: Lung, between_hu: Floats) -> Floats:
    """Lung bears its own weight, so density rises towards the table: a line through each level's median."""
    rows = np.arange(lung.mask.shape[1])
    inner = (lung.depth_mm[::3, :, ::3] > 5) & (between_hu[::3, :, ::3] < DENSE_HU)
    sizes = inner.sum(axis=(0, 2))
    levels = rows[sizes > 0.2 * sizes.max()]
    if len(levels) < 2:
        return np.full((1, 1, 1), _DENSEST_NORMAL_HU, np.float32)
    medians = [np.percentile(between_hu[::3, row, ::3][inner[:, row]], 35) for row in levels]
    line = np.polyval(np.polyfit(levels, medians, 1), rows)
    return np.asarray(line.clip(-900, _DENSEST_NORMAL_HU)[:, None], np.float32)


def _dependent(lung: Lung) -> Mask:
    """The band that lies against the back of the chest."""
    return np.asarray(lung.mask.cumsum(axis=1, dtype=np.int16) <= voxels(_DEPENDENT_MM * lung.scale))
