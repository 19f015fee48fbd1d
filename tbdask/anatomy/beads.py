"""Calcified nodules that rest on the pleura. Many are too small to dent a coarse mask."""

import numpy as np
from numpy.typing import NDArray

from tbdask.anatomy.box import Box, as_shape
from tbdask.anatomy.coarse import around
from tbdask.anatomy.filters import smooth
from tbdask.anatomy.grid import Volume
from tbdask.anatomy.morphology import AXIAL, dilate, piece_at
from tbdask.anatomy.rays import directions
from tbdask.anatomy.resample import Resampler
from tbdask.anatomy.thorax import Hemithorax
from tbdask.arrays import Indices, Reals

MIN_LUNG_AROUND = 0.6
"""Of the shell that fits best. Under half of any shell around a rib is lung, as the chest wall is concave."""

_DENSE_HU = 200
_NEAR_LUNG = 0.35  # of the blurred mask, which rules out most bone cheaply
_HILUM_MM = 25  # from the airways, where cartilage and vessels with contrast stand in the lung too
_SHELLS_MM = np.multiply.outer((3.0, 4.5, 6.0, 8.5), directions(48))
_CROSS = np.array([(0, 0, 0), (0, 0, 1), (0, 0, -1), (0, 1, 0), (0, -1, 0)])
_EDGE = 0.55  # of the peak's density
_REACH_MM = 14  # what goes on further is bone or a vessel
_RIM_MM = 1.4  # that blur makes lighter


def add_beads(lungs: NDArray[np.uint8], ct: Volume[np.int16], half: Hemithorax) -> None:
    """Give one side of the mask the small islands of dense tissue that stand in its lung."""
    peaks = _peaks_beside_lung(lungs, ct, half)
    lung_around = (_at(lungs, peaks, _SHELLS_MM / ct.grid.spacing_mm) == half.side).mean(axis=-1).max(axis=-1)
    for peak in peaks[lung_around > MIN_LUNG_AROUND]:
        box = around(Box(as_shape(peak), as_shape(peak + 1)), ct.grid, _REACH_MM)
        bead = piece_at(ct.voxels[box.slices] > _EDGE * ct.voxels[tuple(peak)], peak - box.start)
        if np.count_nonzero(bead) == np.count_nonzero(bead[1:-1, 1:-1, 1:-1]):
            part = lungs[box.slices]
            part[dilate(bead, AXIAL, times=round(_RIM_MM / ct.grid.spacing_mm[2])) & (part == 0)] = half.side


def _peaks_beside_lung(lungs: NDArray[np.uint8], ct: Volume[np.int16], half: Hemithorax) -> Indices:
    """Dense voxels just outside the mask that outshine their neighbours in the slice."""
    near = (smooth(half.lung, 2) > _NEAR_LUNG) & (half.from_airways_mm > _HILUM_MM)
    resampler = Resampler(near, half.grid, ct.grid)
    box = resampler.covering(Box.whole(near.shape))
    dense = resampler.nearest(box) & (ct.voxels[box.slices] > _DENSE_HU) & (lungs[box.slices] == 0)
    places = np.column_stack(np.unravel_index(np.flatnonzero(dense), box.shape)) + box.start
    cross_hu = _at(ct.voxels, places, _CROSS)
    # A sharp kernel's noise lifts single voxels of blood as high, but not their neighbours too.
    return np.asarray(places[(cross_hu.argmax(axis=-1) == 0) & (cross_hu.mean(axis=-1) > _DENSE_HU)])


def _at[Scalar: np.generic](voxels: NDArray[Scalar], places: Indices, offsets: Reals) -> NDArray[Scalar]:
    """The voxel nearest to each place plus each offset."""
    steps = np.round(offsets).astype(int)
    index = (np.add.outer(places[:, axis], steps[..., axis]).clip(0, voxels.shape[axis] - 1) for axis in range(3))
    return np.asarray(voxels[tuple(index)])
