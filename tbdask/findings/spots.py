"""The bright spots of a lung, which are vessels or calcium, and what tells the two apart.

A speck of calcium fades on a coarse grid, so its density is read from the scan's own voxels.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from tbdask.anatomy.beads import MIN_LUNG_AROUND
from tbdask.anatomy.morphology import dilate
from tbdask.anatomy.rays import directions, sample
from tbdask.arrays import Floats, Indices, Mask
from tbdask.findings.lung import DENSE_HU, VOXEL_MM, Lung
from tbdask.findings.peaks import RADII_MM, ROOT_MM, falls_hu, local_peaks, reach

CALCIUM_HU = 150
CENTRAL_MM = 50  # from the hilum, within which wide vessels run under the pleura

_SHARP_HU = 70  # over the smoothed image: a peak so fine may be far denser in the scan
_BLUR_MM = (20, 50), (0.5, 1.0)  # by the noise in HU: it undoes a sharp kernel's grain and overshoot
_LEAST_FALL_HU = 100  # a smaller one is noise, and would make any shape round
_PLEURA_MM, _SUBPLEURAL_MM = 2 * VOXEL_MM, 7
_SHELL_MM = 7.0
_SHELL = directions(48)


class Spot(NamedTuple):
    peak: Indices
    hu: float
    roundness: float
    """The least fall in density along any line, over the usual fall: 0 for a tube and 1 for a ball."""
    fall_hu: float
    depth_mm: float
    from_hilum_mm: float
    is_subpleural: bool
    is_bead: bool
    """It is subpleural with air on most sides. A rib never is."""

    @property
    def is_deep(self) -> bool:
        return self.depth_mm > _PLEURA_MM


def find_spots(lung: Lung) -> list[Spot]:
    """Those that are denser than water and lie in the lung rather than in its wall."""
    stands_out = (lung.hu > CALCIUM_HU) | (lung.hu > np.maximum(DENSE_HU, lung.quiet_hu + _SHARP_HU))
    peaks = local_peaks(lung.hu, stands_out & dilate(lung.mask))
    depth_mm, from_hilum_mm = lung.depth_mm[tuple(peaks.T)], lung.from_hilum_mm(peaks)
    subpleural = (depth_mm < _SUBPLEURAL_MM) & (from_hilum_mm > CENTRAL_MM)
    beads = subpleural & (from_hilum_mm > ROOT_MM)
    beads[beads] = _stands_in_air(lung, peaks[beads])
    lung_around = _on_shell(lung, lung.mask.view(np.uint8), peaks, _SHELL_MM).mean(axis=1)
    kept = np.flatnonzero(beads | (depth_mm > _PLEURA_MM) | (lung_around > MIN_LUNG_AROUND))
    hu = _native_hu(lung, peaks[kept])
    kept, hu = kept[hu > 0], hu[hu > 0]
    least_hu, usual_hu = falls_hu(lung, peaks[kept])
    roundness = (least_hu / usual_hu.clip(_LEAST_FALL_HU)).max(axis=0)
    columns = (
        peaks[kept],
        hu,
        roundness,
        usual_hu.max(axis=0),
        depth_mm[kept],
        from_hilum_mm[kept],
        subpleural[kept],
        beads[kept],
    )
    return list(map(Spot, *columns))


def _stands_in_air(lung: Lung, peaks: Indices) -> Mask:
    shares = [(_on_shell(lung, lung.hu, peaks, radius_mm) < DENSE_HU).mean(axis=1) for radius_mm in RADII_MM]
    return np.asarray(np.max(shares, axis=0) > MIN_LUNG_AROUND)


def _on_shell(lung: Lung, values: NDArray[Any], peaks: Indices, radius_mm: float) -> Floats:
    return sample(values, peaks[:, None] + _SHELL * reach(lung, radius_mm))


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
