"""Small nodules. A vessel goes on in some direction; around a nodule, density falls in all."""

import numpy as np

from tbdask.anatomy.morphology import dilate
from tbdask.arrays import Mask
from tbdask.findings.lung import VOXEL_MM, Lung
from tbdask.findings.rays import directions, sample

_RADII_MM = (4.0, 6.0, 8.5)
_MIN_CONTRAST_HU = 330
_MAX_EXIT_SHARE = 0.35  # of the peak's contrast that may be left in any direction
_SHELL = directions(64)


def find_nodules(lung: Lung, free: Mask) -> tuple[Mask, np.ndarray]:
    """The nodules' voxels, and the index of each one's peak."""
    peaks = np.argwhere(free & (lung.hu > lung.normal_hu + _MIN_CONTRAST_HU) & (lung.quiet_hu == dilate(lung.quiet_hu)))
    nodules = np.zeros(free.shape, bool)
    found = []
    for radius_mm in _RADII_MM:
        # Thick slices draw a nodule out along z.
        reach = np.array([np.hypot(radius_mm, lung.slice_mm), radius_mm, radius_mm]) / VOXEL_MM
        shells = sample(lung.hu, peaks[:, None] + _SHELL * reach)
        around_hu = np.median(shells, axis=1)
        contrast_hu = lung.hu[tuple(peaks.T)] - around_hu
        alone = (contrast_hu > _MIN_CONTRAST_HU) & (shells.max(axis=1) - around_hu < _MAX_EXIT_SHARE * contrast_hu)
        for peak, edge_hu in zip(peaks[alone], (around_hu + contrast_hu / 2)[alone], strict=True):
            box = tuple(slice(max(0, int(at - r) + 1), int(at + r) + 1) for at, r in zip(peak, reach, strict=True))
            if not nodules[tuple(peak)]:
                nodules[box] |= free[box] & (lung.hu[box] > min(edge_hu, -400))
                found.append(peak)
        peaks = peaks[~alone]
    return nodules, np.array(found, int).reshape(-1, 3)
