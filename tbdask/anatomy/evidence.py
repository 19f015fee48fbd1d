"""What anatomy says that a voxel gains by counting as lung.

Gains by volume are per millimetre: at 0.05, the pleura's film bulges to a radius of 40 mm.
"""

import numpy as np

from tbdask.anatomy.air import AERATED_HU
from tbdask.anatomy.filters import local_mean, ramp
from tbdask.anatomy.grid import RIGHT
from tbdask.anatomy.morphology import dilate, distance_mm, erode
from tbdask.anatomy.surface import area
from tbdask.anatomy.thorax import Hemithorax
from tbdask.arrays import Floats, Mask

# What a unit of area gains or costs, where the film's own costs 1.
_COVERED_LUNG, _COVERED_HAZE, _COVERED_RAGGED, _COVERED_ORGAN = 0.55, 0.6, 0.9, 0.4
_ON_WALL, _ON_STERNUM = 0.1, 0.6
_HAZE_HU = (70, 220)  # over normal lung
_SMOOTH_MM, _RAGGED_MM = (0.5, 0.2), (0.3, 0.9)  # the mean depth of dents

# What a voxel gains or costs.
_UNEXPLAINED = 0.005
_HEART, _MEDIASTINUM, _MIDLINE, _HILUM = 0.05, 0.035, 0.3, 0.1
_FAT_OR_CONTRAST, _OTHER_LUNG = 0.15, 5.0
_UPPER_CHEST, _OVER_LUNG, _BEHIND_LUNG = 0.05, 0.03, 0.05
_LIKE_LESION, _NEAR_GAS, _LOWER_LOBE = 0.05, 0.08, 0.07

_HALF_WIDTH_MM, _HEART_MM = 30, 48  # of the mediastinum


def gain(half: Hemithorax) -> Floats:
    """For each voxel, in units of one voxel face of film."""
    total = _surface_gain(half) + half.voxel_mm * _volume_gain(half)
    total[0] -= 1  # the abdomen goes on below the box, so the film must close above it
    total[-1] -= not half.lung[-2:].any()  # and so does the neck, unless the scan cuts the lung off
    return total


def likeness_gain(half: Hemithorax, region: Mask, sure: Mask) -> Floats:
    """A large lesion goes on as far as its density does."""
    near = ramp(distance_mm(sure, half.spacing_mm), 40, 25)
    lesion_hu = local_mean(half.tissue_hu, sure, 5, float(np.median(half.tissue_hu[sure])))
    alike = np.where(half.tissue, 2 * ramp(np.abs(half.tissue_hu - lesion_hu), 20, 8) - 1, 0.5)
    return np.asarray(half.voxel_mm * _LIKE_LESION * near * np.where(region, alike.clip(0), alike), np.float32)


def _surface_gain(half: Hemithorax) -> Floats:
    """Covering the lung's surface saves area. Most of all where it is hazy, which a normal pleura never is."""
    blurred = 2 * round(half.slice_mm / half.voxel_mm) - 2  # a thick slice blurs the dome into the lung
    inner = erode(erode(half.lung), (0,), times=blurred)
    normal_hu = float(np.percentile(half.hu[half.lung], 35))
    haze = ramp(local_mean(half.hu.clip(max=AERATED_HU), inner, 1.5, normal_hu) - normal_hu, *_HAZE_HU)
    sternum = (1 - half.gutter) * ramp(half.lateral_mm, 45, 30)
    covered = half.lung_area * (_COVERED_LUNG + _COVERED_HAZE * haze + _shape_gain(half))
    return np.asarray(covered - area(half.wall) * (_ON_WALL + _ON_STERNUM * sternum))


def _shape_gain(half: Hemithorax) -> Floats:
    """The heart and the domes are smooth, and a lesion is ragged. The aorta and the cardiac notch are too."""
    organ = ramp(half.height_mm, 45, 30) * ramp(half.from_back_mm, 45, 65)
    organ = ramp(half.roughness_mm, *_SMOOTH_MM) * np.maximum(organ, half.inlet)
    ragged = ramp(half.roughness_mm, *_RAGGED_MM) * ramp(half.from_airways_mm, 30, 50) * ramp(half.lateral_mm, 35, 50)
    if half.side != RIGHT:
        ragged *= ramp(half.from_back_mm, 115, 95)
        aorta = ramp(half.lateral_mm, 60, 45) * ramp(half.from_back_mm, 25, 40) * ramp(half.from_back_mm, 105, 90)
        organ = np.maximum(organ, aorta)
    return np.asarray(_COVERED_RAGGED * ragged - _COVERED_ORGAN * organ)


def _volume_gain(half: Hemithorax) -> Floats:
    """Inside the ribs, only disease lies high in the chest, on top of lung, or behind it."""
    medial = ramp(half.lateral_mm - _mediastinum_mm(half), 10, -10) * (1 - half.gutter)
    lung_below_mm = half.voxel_mm * half.lung.cumsum(axis=0, dtype=np.int16)
    lung_ahead_mm = half.voxel_mm * half.lung[:, ::-1].cumsum(axis=1, dtype=np.int16)[:, ::-1]
    gain = (1 - medial) * (_UPPER_CHEST * ramp(half.height_mm, 5, 30) + _OVER_LUNG * ramp(lung_below_mm, 15, 40))
    gain *= 1 - half.inlet
    gain += _BEHIND_LUNG * half.gutter * ramp(lung_ahead_mm, 10, 40)
    gain += _LOWER_LOBE * (1 - medial) * _lower_lobe(half)
    gain += _NEAR_GAS * _near_gas(half)
    fat = half.tissue * ramp(half.tissue_hu, -15, -55)
    heart = _heart(half)
    gain *= (1 - fat) * (1 - heart)
    gain -= _HEART * heart
    gain -= _UNEXPLAINED + _MEDIASTINUM * medial + _MIDLINE * ramp(half.lateral_mm, 12, 0) * (1 - half.gutter)
    gain -= _HILUM * ramp(half.from_airways_mm, 22, 8) + _OTHER_LUNG * half.other_lung
    # Far from the great vessels, what is dense and dents the lung is calcium.
    contrast = half.tissue * ramp(half.tissue_hu, 90, 125) * ~(half.dents & half.periphery)
    gain -= _FAT_OR_CONTRAST * (fat + contrast)
    return np.asarray(gain, np.float32)


def _heart(half: Hemithorax) -> Floats | float:
    """Whatever lies behind a smooth surface in the front of the left lung, with lung to its side."""
    if half.side == RIGHT:
        return 0.0
    zone = ramp(half.from_back_mm, 70, 90) * ramp(half.height_mm, 45, 30) * np.maximum.accumulate(half.lung, axis=2)
    even = local_mean(ramp(half.roughness_mm, 0.7, 0.35), dilate(half.lung) & ~half.lung & (zone > 0), 4, otherwise=0)
    return np.asarray(zone * ramp(even, 0.4, 0.7))


def _lower_lobe(half: Hemithorax) -> Floats:
    """Where the lower lobe should be, if its recess is gone. A raised dome keeps the recess behind it."""
    lung = half.lung & (half.lateral_mm > 40)
    back_mm, middle_mm = (_base_mm(half, lung & (np.abs(half.from_back_mm - y) < 15)) for y in (15, 90))
    lost = ramp(np.array(back_mm - middle_mm), -15, 0)
    higher_mm = 20 if half.side == RIGHT else 5
    mirrored_mm = half.voxel_mm * half.mirrored_lung.cumsum(axis=0, dtype=np.int16)
    like_other = ramp(mirrored_mm, higher_mm - 5, higher_mm + 5)
    if half.side != RIGHT:
        like_other *= np.maximum(ramp(half.from_back_mm, 100, 85), ramp(half.lateral_mm, 105, 120))  # not the heart
    over_front = ramp(half.height_mm - _base_mm(half, lung), 0, 15) * ramp(half.from_back_mm, 75, 55)
    return np.asarray(lost * np.maximum(like_other, over_front))


def _base_mm(half: Hemithorax, lung: Mask) -> float:
    """The usual height at which the lung's columns end below. One with no columns ends at the top."""
    lowest = lung.argmax(axis=0)[lung.any(axis=0)]
    return float(np.median(half.height_mm[lowest]) if len(lowest) else half.height_mm.max())


def _near_gas(half: Hemithorax) -> Floats:
    """Above the gut and clear of the gullet, gas in solid tissue is a cavity or an air bronchogram."""
    gas = (half.hu < AERATED_HU) & ~dilate(half.lung | half.other_lung, times=2) & ~half.wall
    gas &= (half.height_mm > 0) & (half.lateral_mm > 15) & (half.from_airways_mm > 15)
    return ramp(distance_mm(gas, half.spacing_mm).clip(max=100), 22, 8)


def _mediastinum_mm(half: Hemithorax) -> Floats | float:
    """How far it reaches from the midline. On the left it narrows above the heart in front, and the arch behind."""
    if half.side == RIGHT:
        return _HALF_WIDTH_MM
    front = ramp(half.from_back_mm, 100, 120)
    above = front * ramp(half.height_mm, 15, 45) + (1 - front) * ramp(half.height_mm, 70, 90)
    return np.asarray(_HEART_MM - (_HEART_MM - _HALF_WIDTH_MM) * above)
