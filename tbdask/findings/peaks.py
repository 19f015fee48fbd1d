"""The dense spots of a lung, and how round each is. A vessel goes on along some line, and a nodule along none."""

import numpy as np

from tbdask.anatomy.morphology import dilate, places_of
from tbdask.anatomy.rays import directions, sample
from tbdask.arrays import Floats, Indices, Mask, Reals
from tbdask.findings.lung import VOXEL_MM, Lung

RADII_MM = np.array([3.0, 4.5, 6.0, 8.5])
ROOT_MM = 65  # from the hilum, within which vessels leave the lung

_LINES = directions(100)[50:]


def local_peaks(hu: Floats, where: Mask) -> Indices:
    return places_of(where & (hu == dilate(hu)))


def reach(lung: Lung, radius_mm: float) -> Reals:
    """In voxels. Thick slices draw a nodule out along z."""
    return np.divide([np.hypot(radius_mm, 0.7 * lung.slice_mm), radius_mm, radius_mm], VOXEL_MM)


def falls_hu(lung: Lung, peaks: Indices) -> tuple[Floats, Floats]:
    """For each radius and peak, the least fall in density along any line through it, and the usual fall.

    Where one end of a line is in the chest wall, the other speaks for both.
    """
    offsets = np.array([_LINES * reach(lung, radius_mm) for radius_mm in RADII_MM])[:, None]
    ends = np.array([peaks[:, None] + offsets, peaks[:, None] - offsets])
    falls = lung.quiet_hu[tuple(peaks.T)][:, None] - sample(lung.quiet_hu, ends)
    inside = (sample(lung.depth_mm, ends) > VOXEL_MM) | (lung.from_hilum_mm(peaks) < ROOT_MM)[:, None]
    falls = np.where(inside, falls, falls[::-1])
    lines = np.ma.masked_array(falls.mean(axis=0), ~inside.any(axis=0))
    return lines.min(axis=-1).filled(0), np.ma.median(lines, axis=-1).filled(0)
