"""What anatomy says that a voxel gains by counting as lung.

Gains by volume are per millimetre: at 0.05, the pleura's film bulges to a radius of 40 mm.
"""

import numpy as np

from tbdask.anatomy import landmarks
from tbdask.anatomy.air import AERATED_HU
from tbdask.anatomy.filters import local_mean, ramp
from tbdask.anatomy.fluid import WATER_HU
from tbdask.anatomy.grid import LEFT, RIGHT
from tbdask.anatomy.morphology import dilate, distance_mm, erode
from tbdask.anatomy.surface import area
from tbdask.anatomy.thorax import Hemithorax
from tbdask.arrays import Floats, Mask

# What a unit of area gains or costs, where the film's own costs 1.
_COVERED_LUNG, _COVERED_HAZE, _COVERED_RAGGED, _COVERED_ORGAN = 0.55, 0.6, 0.9, 0.4
_ON_WALL, _ON_STERNUM = 0.1, 0.6

# What a voxel gains.
_UPPER_CHEST, _OVER_LUNG, _BEHIND_LUNG = 0.05, 0.03, 0.05
_LIKE_LESION, _NEAR_GAS, _LOWER_LOBE = 0.05, 0.08, 0.07

# What a voxel costs.
_UNEXPLAINED = 0.005
_ORGAN, _MEDIASTINUM, _MIDLINE, _HILUM = 0.05, 0.035, 0.3, 0.1
_FAT_OR_CONTRAST, _OTHER_LUNG = 0.15, 5.0

# Soft thresholds: the value at which a sign starts to count, and that at which it counts in full.
_FAT_HU, _CONTRAST_HU = (-15, -55), (90, 125)
_HAZE_HU = (70, 220)  # over normal lung
_ALIKE_HU = (20, 8)  # from a lesion's density
_SMOOTH_MM, _RAGGED_MM, _FAIRLY_SMOOTH_MM = (0.5, 0.2), (0.3, 0.9), (0.7, 0.35)  # the mean depth of dents
_MOSTLY = (0.4, 0.7)  # of a surface
_LUNG_BELOW_MM, _LUNG_AHEAD_MM = (15, 40), (10, 40)
_NEAR_LESION_MM, _NEAR_GAS_MM = (40, 25), (22, 8)
_RECESS_LOST_MM = (-25, -10)  # the height of the lung's base at the back, over that at the dome
_OVER_BASE_MM = (0, 15)
_OVER_OTHER_BASE_MM = {RIGHT: (15, 25), LEFT: (0, 10)}  # the liver lifts the right dome

_RECESS_MM, _DOME_MM, _BAND_MM = 15, 90, 15  # from the back, and to either side of that
_THIN_RECESS_PCT = 20  # of the columns at the back: behind a flat dome, no more reach down
_SPINE_MM, _GULLET_MM = 40, 15  # from the midline; the gullet follows the airways too


def gain(half: Hemithorax) -> Floats:
    """For each voxel, in units of one voxel face of film."""
    total = _surface_gain(half) + half.voxel_mm * _volume_gain(half)
    total[0] -= 1  # the abdomen goes on below the box, so the film must close above it
    total[-1] -= not half.lung[-2:].any()  # and so does the neck, unless the scan cuts the lung off
    return total


def likeness_gain(half: Hemithorax, region: Mask, sure: Mask) -> Floats:
    """A large lesion goes on as far as its density does."""
    near = ramp(distance_mm(sure, half.spacing_mm), *_NEAR_LESION_MM)
    lesion_hu = local_mean(half.tissue_hu, sure, sigma=5, otherwise=float(np.median(half.tissue_hu[sure])))
    alike = np.where(half.tissue, 2 * ramp(np.abs(half.tissue_hu - lesion_hu), *_ALIKE_HU) - 1, 0.5)
    return np.asarray(half.voxel_mm * _LIKE_LESION * near * np.where(region, alike.clip(0), alike), np.float32)


def _surface_gain(half: Hemithorax) -> Floats:
    """Covering the lung's surface saves area: more where it is hazy or ragged, and less where an organ shapes it."""
    ragged = ramp(half.roughness_mm, *_RAGGED_MM) * landmarks.plain_pleura(half)
    covered = _COVERED_LUNG + _COVERED_HAZE * _haze(half) + _COVERED_RAGGED * ragged - _COVERED_ORGAN * _organ(half)
    return np.asarray(half.lung_area * covered - area(half.wall) * (_ON_WALL + _ON_STERNUM * landmarks.sternum(half)))


def _haze(half: Hemithorax) -> Floats:
    """The lung under a normal pleura is never hazy."""
    blurred = 2 * round(half.slice_mm / half.voxel_mm) - 2  # a thick slice blurs the dome into the lung
    inner = erode(erode(half.lung), (0,), times=blurred)
    normal_hu = float(np.percentile(half.hu[half.lung], 35))
    nearby_hu = local_mean(half.hu.clip(max=AERATED_HU), inner, sigma=1.5, otherwise=normal_hu)
    return ramp(nearby_hu - normal_hu, *_HAZE_HU)


def _organ(half: Hemithorax) -> Floats:
    """The heart, the domes and the neck are smooth. The aorta dents the lung as a lesion would."""
    organ = ramp(half.roughness_mm, *_SMOOTH_MM) * np.maximum(landmarks.heart_and_dome(half), half.inlet)
    return np.maximum(organ, landmarks.descending_aorta(half)) if half.holds_heart else organ


def _volume_gain(half: Hemithorax) -> Floats:
    mediastinum, organ = landmarks.mediastinum(half), np.maximum(_heart(half), _under_dome(half))
    fat = half.tissue * ramp(half.tissue_hu, *_FAT_HU)
    # Far from the great vessels, what is dense and dents the lung is calcium.
    contrast = half.tissue * ramp(half.tissue_hu, *_CONTRAST_HU) * ~(half.dents & half.periphery)
    gain = _signs_of_disease(half, 1 - mediastinum) * (1 - fat) * (1 - organ)
    gain -= _UNEXPLAINED + _MEDIASTINUM * mediastinum + _MIDLINE * landmarks.midline(half)
    gain -= _ORGAN * organ + _HILUM * landmarks.hilum(half) + _OTHER_LUNG * half.other_lung
    gain -= _FAT_OR_CONTRAST * (fat + contrast)
    return np.asarray(gain, np.float32)


def _signs_of_disease(half: Hemithorax, lateral: Floats) -> Floats:
    """Inside the ribs, only disease lies high in the chest, on top of lung, or behind it."""
    over_lung = ramp(_below_mm(half, half.lung), *_LUNG_BELOW_MM)
    lung_ahead_mm = half.voxel_mm * half.lung[:, ::-1].cumsum(axis=1, dtype=np.int16)[:, ::-1]
    gain = lateral * (_UPPER_CHEST * landmarks.upper_chest(half) + _OVER_LUNG * over_lung) * (1 - half.inlet)
    gain += _BEHIND_LUNG * half.gutter * ramp(lung_ahead_mm, *_LUNG_AHEAD_MM)
    gain += _LOWER_LOBE * lateral * _lower_lobe(half)
    gain += _NEAR_GAS * _near_gas(half)
    return np.asarray(gain)


def _heart(half: Hemithorax) -> Floats | float:
    """Whatever lies behind a smooth surface in the front of the heart's lung, with lung to its side."""
    if not half.holds_heart:
        return 0.0
    lung_beside = np.maximum.accumulate(half.lung[half.inwards], axis=2)[half.inwards]
    place = landmarks.heart(half) * lung_beside
    surface = dilate(half.lung) & ~half.lung & (place > 0)
    return np.asarray(place * _mostly_smooth(half.roughness_mm, surface, sigma=4))


def _under_dome(half: Hemithorax) -> Floats:
    """All but fluid under a smooth base, in front of an aerated recess. However high it lies, it is the abdomen."""
    lowest = half.lung.argmax(axis=0)[None]
    beneath = np.arange(len(half.lung))[:, None, None] < lowest
    place = beneath & np.maximum.accumulate(half.lung, axis=1)
    roughness_mm, base = np.take_along_axis(half.roughness_mm, lowest, axis=0), place.any(axis=0, keepdims=True)
    return np.asarray((place & (half.tissue_hu > WATER_HU[1])) * _mostly_smooth(roughness_mm, base, sigma=3))


def _mostly_smooth(roughness_mm: Floats, surface: Mask, sigma: float) -> Floats:
    return ramp(local_mean(ramp(roughness_mm, *_FAIRLY_SMOOTH_MM), surface, sigma, otherwise=0), *_MOSTLY)


def _lower_lobe(half: Hemithorax) -> Floats:
    """Where the lower lobe should be, if its recess is gone. A raised dome keeps the recess behind it."""
    lung = half.lung & (half.lateral_mm > _SPINE_MM)
    recess_mm = _base_mm(half, lung & (np.abs(half.from_back_mm - _RECESS_MM) < _BAND_MM), _THIN_RECESS_PCT)
    dome_mm = _base_mm(half, lung & (np.abs(half.from_back_mm - _DOME_MM) < _BAND_MM))
    lost = ramp(np.array(recess_mm - dome_mm), *_RECESS_LOST_MM)
    like_other = ramp(_below_mm(half, half.mirrored_lung), *_OVER_OTHER_BASE_MM[half.side])
    if half.holds_heart:
        like_other *= landmarks.clear_of_heart(half)
    over_base = ramp(half.height_mm - _base_mm(half, lung), *_OVER_BASE_MM) * landmarks.behind_dome(half)
    return np.asarray(lost * np.maximum(like_other, over_base))


def _near_gas(half: Hemithorax) -> Floats:
    """Above the gut and clear of the gullet, gas in solid tissue is a cavity or an air bronchogram."""
    gas = (half.hu < AERATED_HU) & ~dilate(half.lung | half.other_lung, times=2) & ~half.wall
    gas &= (half.height_mm > 0) & (half.lateral_mm > _GULLET_MM) & (half.from_airways_mm > _GULLET_MM)
    return ramp(distance_mm(gas, half.spacing_mm), *_NEAR_GAS_MM)


def _below_mm(half: Hemithorax, lung: Mask) -> Floats:
    """How much lung lies under each voxel."""
    return np.asarray(half.voxel_mm * lung.cumsum(axis=0, dtype=np.int16))


def _base_mm(half: Hemithorax, lung: Mask, percent: float = 50) -> float:
    """The height that so many of the lung's columns reach down to. One with no columns ends at the top."""
    lowest = lung.argmax(axis=0)[lung.any(axis=0)]
    return float(np.percentile(half.height_mm[lowest], percent) if len(lowest) else half.height_mm.max())
