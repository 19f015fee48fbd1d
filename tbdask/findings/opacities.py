"""Consolidation and ground glass, told apart from vessels by their width and from dependent density by their place."""

import numpy as np

from tbdask.anatomy.filters import smooth
from tbdask.anatomy.morphology import dilate, distance_mm, erode, places_of, spread, touched
from tbdask.arrays import Floats, Mask
from tbdask.findings.lung import DENSE_HU, SPACING_MM, Lung, voxels

_SOLID_HU = -200
_VESSEL_RADIUS_MM = (30, 50, 80), (9.0, 6.5, 4.5)  # the widest to expect, by distance from the hilum
_VESSEL_HU = -260
_HAZE_HU = 80  # over normal lung at the same height above the table
_CORE_MAJORITY = (60, 95), (0.9, 0.25)  # by distance from the hilum, where crowded vessels blur into a haze
_HALO_MAJORITY = 0.15
_NORMAL_HU = (-865, -720)
_HAZY_HU = (-750, -715)
_ASYMMETRY_HU = 50  # how much denser than the other a normal lung can be
_DEPENDENT_MM, _OVER_DOME_MM = 20, 15


def find_consolidation(lung: Lung, free: Mask) -> Mask:
    """Solid tissue that is wider than a vessel, with the dense lung at its edge."""
    return spread(wider_than_vessels(lung, free & (lung.quiet_hu > _SOLID_HU)), free & (lung.hu > DENSE_HU), voxels(6))


def wider_than_vessels(lung: Lung, dense: Mask) -> Mask:
    """The inner parts of the pieces that are somewhere wider than a vessel could be in that place."""
    radius_mm = distance_mm(~dense, SPACING_MM, limit_mm=max(_VESSEL_RADIUS_MM[1]) + 1)
    wide = radius_mm > 3
    widest_mm = np.interp(lung.from_hilum_mm(places_of(wide)), *_VESSEL_RADIUS_MM)
    cores = np.zeros(wide.shape, bool)
    cores[wide] = radius_mm[wide] > widest_mm * lung.scale**0.5
    return touched(wide, cores)


def find_ground_glass(lung: Lung, free: Mask, consolidation: Mask, clearest_hu: float) -> Mask:
    """Patches and halos where the lung between the vessels is denser than it should be."""
    darkest_hu = erode(lung.quiet_hu)
    # Trapped air makes the other lung darker too, so it is the measure only of a lung that is dense in itself.
    even_haze_hu = max(0, lung.normal_hu - clearest_hu - _ASYMMETRY_HU) * np.interp(lung.normal_hu, _HAZY_HU, (0, 1))
    expected_hu = (_expected_hu(lung, dilate(darkest_hu)) - even_haze_hu).clip(*_NORMAL_HU)
    haze = _majority(darkest_hu > expected_hu + _HAZE_HU, _parenchyma(lung, free))
    cores = _cores(lung, erode(haze))
    halos = spread(consolidation, lung.mask, voxels(8)) & (haze > _HALO_MAJORITY)
    hazy = free & (haze > 0.01)
    return spread(cores & ~_hazy_in_health(lung), hazy, voxels(20)) | spread(halos, hazy, voxels(6))


def _cores(lung: Lung, majority: Floats) -> Mask:
    cores = majority > 0
    cores[cores] = majority[cores] > np.interp(lung.from_hilum_mm(places_of(cores)), *_CORE_MAJORITY)
    return cores


def _parenchyma(lung: Lung, free: Mask) -> Mask:
    """The voxels that no vessel, lesion or pleura blurs into."""
    dense = dilate(dilate(lung.quiet_hu > _VESSEL_HU) | ~free)
    return ~dilate(dense, (0,), times=voxels(lung.slice_mm / 2))


def _majority(yes: Mask, voters: Mask) -> Floats:
    """From -1 where all nearby say no to 1 where all say yes. Near 0 where there are few voters."""
    return smooth(2 * (yes & voters).view(np.int8) - voters, 1.5)


def _expected_hu(lung: Lung, between_hu: Floats) -> Floats:
    """Lung bears its own weight, so density rises towards the table: a line through each level's clearer part."""
    rows = np.arange(lung.mask.shape[1])
    inner = (lung.depth_mm[::3, :, ::3] > 5) & (between_hu[::3, :, ::3] < DENSE_HU)
    sizes = inner.sum(axis=(0, 2))
    levels = rows[sizes > 0.2 * sizes.max()]
    if len(levels) < 2:
        return np.zeros((1, 1), np.float32)
    clear_hu = [np.percentile(between_hu[::3, row, ::3][inner[:, row]], 35) for row in levels]
    line = np.polyval(np.polyfit(levels, clear_hu, 1), rows)
    return np.asarray(line[:, None], np.float32)


def _hazy_in_health(lung: Lung) -> Mask:
    """The band that lies against the back of the chest, and that which the diaphragm blurs as it moves."""
    from_back, from_base = (lung.mask.cumsum(axis=axis, dtype=np.int16) for axis in (1, 0))
    dependent = from_back <= voxels(_DEPENDENT_MM * lung.scale)
    return np.asarray(dependent | (from_base <= voxels(_OVER_DOME_MM * lung.scale)))
