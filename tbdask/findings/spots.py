"""The bright spots of a lung, which are vessels or calcium, and what tells the two apart."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tbdask.anatomy.beads import MIN_LUNG_AROUND
from tbdask.anatomy.morphology import dilate
from tbdask.anatomy.rays import directions, sample
from tbdask.arrays import Floats, Indices, Mask
from tbdask.findings.close_ups import close_ups
from tbdask.findings.lung import DENSE_HU, VOXEL_MM, Lung
from tbdask.findings.peaks import RADII_MM, ROOT_MM, falls_hu, local_peaks, reach
from tbdask.findings.saddles import saddles_hu

CALCIUM_HU = 150
CENTRAL_MM = 50  # from the hilum, within which wide vessels run under the pleura

_SHARP_HU = 70  # over the smoothed image: a peak so fine may be far denser in the scan
_LEAST_FALL_HU = 100  # a smaller one is noise, and would make any shape round
_PLEURA_MM, _SUBPLEURAL_MM = 2 * VOXEL_MM, 7
_SHELL_MM, _TRACED_MM = 7.0, 9.0
_SHELL = directions(48)


class Spot(NamedTuple):
    peak: Indices
    hu: float
    width_mm: float
    around_hu: float
    prominence: float
    """How far density falls on the densest way out, as a share of the fall to `around_hu`: 0 on a vessel."""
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
    hu, width_mm = close_ups(lung, peaks[kept])
    kept, width_mm, hu = kept[hu > 0], width_mm[hu > 0], hu[hu > 0]
    least_hu, usual_hu = falls_hu(lung, peaks[kept])
    roundness = (least_hu / usual_hu.clip(_LEAST_FALL_HU)).max(axis=0)
    columns = (
        peaks[kept],
        hu,
        width_mm,
        *_standing(lung, peaks[kept]),
        roundness,
        usual_hu.max(axis=0),
        depth_mm[kept],
        from_hilum_mm[kept],
        subpleural[kept],
        beads[kept],
    )
    return list(map(Spot, *columns, strict=True))


def _standing(lung: Lung, peaks: Indices) -> tuple[Floats, Floats]:
    """The usual density around each peak, and its prominence."""
    top_hu, around_hu = lung.hu[tuple(peaks.T)], np.median(_on_shell(lung, lung.hu, peaks, _TRACED_MM), axis=1)
    drop_hu = top_hu - saddles_hu(lung.hu, peaks, reach(lung, _TRACED_MM))
    return around_hu, drop_hu / (top_hu - around_hu).clip(_LEAST_FALL_HU)


def _stands_in_air(lung: Lung, peaks: Indices) -> Mask:
    shares = [(_on_shell(lung, lung.hu, peaks, radius_mm) < DENSE_HU).mean(axis=1) for radius_mm in RADII_MM]
    return np.asarray(np.max(shares, axis=0) > MIN_LUNG_AROUND)


def _on_shell(lung: Lung, values: NDArray[Any], peaks: Indices, radius_mm: float) -> Floats:
    return sample(values, peaks[:, None] + _SHELL * reach(lung, radius_mm))
