"""Small nodules, told apart from vessels by being round."""

import numpy as np
from scipy.spatial import KDTree

from tbdask.arrays import Indices, Mask
from tbdask.findings.lung import TISSUE_HU, VOXEL_MM, Lung
from tbdask.findings.peaks import RADII_MM, falls_hu, local_peaks, reach

_MIN_CONTRAST_HU = 120
# A fork of vessels is rather round too. So a faint nodule counts only among others.
_ALONE_HU, _IN_COMPANY_HU = 21.0, 6.0  # roundness, per millimetre of radius
_COMPANY, _COMPANY_MM = 3, 15


def find_nodules(lung: Lung, free: Mask) -> tuple[Mask, Indices]:
    """The nodules' voxels, and the index of each one's peak."""
    peaks = local_peaks(lung.quiet_hu, free & (lung.quiet_hu > lung.normal_hu + _MIN_CONTRAST_HU))
    least_hu, usual_hu = falls_hu(lung, peaks)
    roundness = (least_hu - usual_hu / 2) / RADII_MM[:, None]
    likely = roundness.max(axis=0) > _IN_COMPANY_HU
    peaks, roundness = peaks[likely], roundness[:, likely]
    company = KDTree(peaks).query_ball_point(peaks, _COMPANY_MM / VOXEL_MM, return_length=True)
    chosen = (company >= _COMPANY) | (roundness.max(axis=0) > _ALONE_HU)
    nodules = np.zeros(free.shape, bool)
    for peak, radius_mm in zip(peaks[chosen], RADII_MM[roundness.argmax(axis=0)][chosen], strict=True):
        half = np.round(reach(lung, radius_mm + VOXEL_MM)).astype(int)
        box = tuple(map(slice, np.maximum(0, peak - half), peak + half + 1, strict=True))
        nodules[box] |= free[box] & (lung.hu[box] >= (min(lung.hu[tuple(peak)], TISSUE_HU) + lung.normal_hu) / 2)
        nodules[tuple(peak)] = True
    return nodules, peaks[chosen]
