"""Small nodules. A vessel goes on along some line; around a nodule, density falls along all."""

import numpy as np
from scipy.spatial import KDTree

from tbdask.anatomy.morphology import dilate
from tbdask.arrays import Floats, Indices, Mask, Reals
from tbdask.findings.lung import VOXEL_MM, Lung
from tbdask.findings.rays import directions, sample

_RADII_MM = np.array([3.0, 4.5, 6.0, 8.0])
_MIN_CONTRAST_HU = 120
# A fork of vessels is rather round too. So a faint nodule counts only among others.
_ALONE_HU, _IN_COMPANY_HU = 21.0, 6.0  # roundness, per millimetre of radius
_COMPANY, _COMPANY_MM = 3, 15
_LINES = directions(100)[50:]


def find_nodules(lung: Lung, free: Mask) -> tuple[Mask, Indices]:
    """The nodules' voxels, and the index of each one's peak."""
    quiet_hu = lung.quiet_hu
    peaks = np.argwhere(free & (quiet_hu > lung.normal_hu + _MIN_CONTRAST_HU) & (quiet_hu == dilate(quiet_hu)))
    roundness = np.array([_roundness_hu(lung, peaks, radius_mm) / radius_mm for radius_mm in _RADII_MM])
    likely = roundness.max(axis=0) > _IN_COMPANY_HU
    peaks, roundness = peaks[likely], roundness[:, likely]
    company = KDTree(peaks).query_ball_point(peaks, _COMPANY_MM / VOXEL_MM, return_length=True)
    chosen = (company >= _COMPANY) | (roundness.max(axis=0) > _ALONE_HU)
    nodules = np.zeros(free.shape, bool)
    for peak, radius_mm in zip(peaks[chosen], _RADII_MM[roundness.argmax(axis=0)][chosen], strict=True):
        reach = np.round(_reach(lung, radius_mm + VOXEL_MM)).astype(int)
        box = tuple(map(slice, np.maximum(0, peak - reach), peak + reach + 1))
        nodules[box] |= free[box] & (lung.hu[box] >= (min(lung.hu[tuple(peak)], 40) + lung.normal_hu) / 2)
        nodules[tuple(peak)] = True
    return nodules, peaks[chosen]


def _reach(lung: Lung, radius_mm: float) -> Reals:
    """In voxels. Thick slices draw a nodule out along z."""
    return np.array([np.hypot(radius_mm, 0.7 * lung.slice_mm), radius_mm, radius_mm]) / VOXEL_MM


def _roundness_hu(lung: Lung, peaks: Indices, radius_mm: float) -> Floats:
    """The least fall in density along any line through a peak, less half the usual fall. Below 0 for a tube."""
    offsets = _LINES * _reach(lung, radius_mm)
    ends_hu = np.array([sample(lung.quiet_hu, peaks[:, None] + sign * offsets) for sign in (1, -1)])
    falls_hu = lung.quiet_hu[tuple(peaks.T)][:, None] - ends_hu
    return np.asarray(falls_hu.mean(axis=0).min(axis=1) - np.median(falls_hu, axis=(0, 2)) / 2)
