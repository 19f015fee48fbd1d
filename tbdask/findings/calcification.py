"""Calcification: compact foci that are round, as no vessel with contrast is, or that outshine every vessel.

A speck of calcium fades on a coarse grid, so its density is read from the scan's own voxels.
"""

import numpy as np
from scipy import ndimage

from tbdask.anatomy.morphology import Slices, dilate, erode, spread, touched
from tbdask.arrays import Floats, Indices, Mask, Reals
from tbdask.findings.lung import DENSE_HU, VOXEL_MM, Lung, voxels
from tbdask.findings.opacities import wider_than_vessels
from tbdask.findings.peaks import falls_hu, local_peaks, reach
from tbdask.findings.rays import directions, sample

CALCIUM_HU = 150

_MASS_HU = 200  # denser than any tissue takes up contrast
_BLUR_MM = (20, 50), (0.5, 1.0)  # by the noise in HU: it undoes a sharp kernel's grain and overshoot
# Roundness is the least fall in density over the usual fall. Forks of vessels are rounder towards the hilum.
_ROUND = (50, 70), (0.8, 0.72)
_ROUND_AT_PLEURA, _ROUND_IF_PLUMP, _TUBULAR = 0.55, 0.6, 0.5
_PLUMP_MM3 = 60
_MIN_FALL_HU = 200  # within consolidation, a short stretch of vessel can look round
_BRIGHTEST_VESSEL_HU = 700
_OVER_VESSELS_HU, _SPRAWLING_OVER_VESSELS_HU = 100, 220
_SPECK_MM, _COMPACT_MM, _REACH_MM = 3.5, 11, 24
_SHELLS_MM, _VESSEL_TRACE_HU = (4.0, 5.0, 6.0), -520
_MIN_LUNG_AROUND = 0.6  # a focus at the pleura must bulge into the lung, as no rib does
_SHELL = directions(48)


def find_calcification(lung: Lung) -> Mask:
    peaks, peaks_hu, deep = _candidates(lung)
    least_hu, usual_hu = falls_hu(lung, peaks)
    roundness = (least_hu / usual_hu.clip(100)).max(axis=0)
    # The third brightest, as a vessel may hold a clip or pass a rod of calcium.
    vessels_hu = min(_BRIGHTEST_VESSEL_HU, np.sort([0, 0, 0, *peaks_hu[deep & (roundness < _TUBULAR)]])[-3])
    rounded = (roundness > _roundest_vessel(lung, peaks)) & (usual_hu.max(axis=0) > _MIN_FALL_HU)
    likely = (peaks_hu > CALCIUM_HU) & (rounded | _isolated(lung, peaks) | (peaks_hu > vessels_hu + _OVER_VESSELS_HU))
    sure = deep & (peaks_hu > vessels_hu + _SPRAWLING_OVER_VESSELS_HU)
    possible = likely | (peaks_hu > _MASS_HU) & (roundness > _ROUND_IF_PLUMP) & (usual_hu.max(axis=0) > _MIN_FALL_HU)
    calcified = _masses(lung)
    for index in np.flatnonzero(possible):
        box, focus, extent_mm = _focus(lung, peaks[index])
        if peaks_hu[index] < _MASS_HU:  # only a speck has the excuse of partial volume
            compact = extent_mm <= _SPECK_MM
        else:
            plump = np.count_nonzero(focus) * VOXEL_MM**3 > max(_PLUMP_MM3, 0.8 * extent_mm**3)
            compact = extent_mm <= _COMPACT_MM * lung.scale and bool(likely[index] or plump)
        if compact or (sure[index] and lung.mask[box][focus].mean() > 0.7):
            calcified[box] |= focus & lung.mask[box]
    return calcified


def _masses(lung: Lung) -> Mask:
    """A calcified tuberculoma has a plateau, not a peak."""
    dense = lung.mask & (lung.quiet_hu > _MASS_HU)
    if not erode(erode(dense)).any():
        return np.zeros_like(dense)
    return spread(wider_than_vessels(lung, dense), lung.mask & (lung.hu > CALCIUM_HU), 4)


def _candidates(lung: Lung) -> tuple[Indices, Floats, Mask]:
    """The peaks of vessels and calcium, their densities, and whether each is clear of the pleura."""
    stands_out = (lung.hu > CALCIUM_HU) | (lung.hu > np.maximum(DENSE_HU, lung.quiet_hu + 70))
    peaks = local_peaks(lung.hu, stands_out & dilate(lung.mask))
    lung_around = sample(lung.mask.view(np.uint8), peaks[:, None] + _SHELL * reach(lung, 7.0)).mean(axis=1)
    peaks = peaks[lung_around > _MIN_LUNG_AROUND]
    peaks_hu = _native_hu(lung, peaks)
    peaks, peaks_hu = peaks[peaks_hu > 0], peaks_hu[peaks_hu > 0]
    return peaks, peaks_hu, lung.depth_mm[tuple(peaks.T)] > 2 * VOXEL_MM


def _isolated(lung: Lung, peaks: Indices) -> Mask:
    """A speck with nothing but lung around it, however near the great vessels."""
    shells = [sample(lung.hu, peaks[:, None] + directions(200) * reach(lung, radius_mm)) for radius_mm in _SHELLS_MM]
    return np.asarray(np.max(shells, axis=2).min(axis=0) < _VESSEL_TRACE_HU)


def _roundest_vessel(lung: Lung, peaks: Indices) -> Reals:
    from_hilum_mm = lung.from_hilum_mm(peaks)
    peripheral = (lung.depth_mm[tuple(peaks.T)] < 7) & (from_hilum_mm > _ROUND[0][0])
    return np.where(peripheral, _ROUND_AT_PLEURA, np.interp(from_hilum_mm, *_ROUND))


def _native_hu(lung: Lung, peaks: Indices) -> Floats:
    """The highest density near each peak."""
    grid = lung.scan.grid
    spacing_mm, blur_mm = np.array(grid.spacing_mm), np.interp(lung.noise_hu, *_BLUR_MM)
    centres = np.round((VOXEL_MM * peaks + lung.grid.origin_mm - grid.origin_mm) / spacing_mm).astype(int)
    near, rim = (np.round(length_mm / spacing_mm).astype(int) for length_mm in (VOXEL_MM, 2.5 * blur_mm))
    offsets = np.ix_(*(np.arange(-half, half + 1) for half in near + rim))
    index = [(centres[:, axis, None, None, None] + offsets[axis]).clip(0, grid.shape[axis] - 1) for axis in range(3)]
    patches = lung.scan.voxels[tuple(index)].astype(np.float32)
    patches = ndimage.gaussian_filter(patches, blur_mm / spacing_mm, axes=(1, 2, 3), radius=rim.tolist())
    return np.asarray(patches[:, *map(slice, rim, rim + 2 * near + 1)].max(axis=(1, 2, 3)))


def _focus(lung: Lung, peak: Indices) -> tuple[Slices, Mask, float]:
    """The dense voxels joined to a peak, and how far from it they reach."""
    start = np.maximum(0, peak - voxels(_REACH_MM))
    box = tuple(map(slice, start, peak + voxels(_REACH_MM) + 1))
    seed = np.zeros(lung.hu[box].shape, bool)
    seed[tuple(peak - start)] = True
    dense = lung.hu[box] > max(90, 0.4 * lung.hu[tuple(peak)])
    if lung.from_hilum_mm(peak) > _ROUND[0][1]:
        dense &= lung.mask[box]  # out here it may touch a rib, but no vessel leaves the lung
    focus = touched(seed | dense, seed)
    return box, focus, VOXEL_MM * float(np.linalg.norm(np.argwhere(focus) + start - peak, axis=1).max())
