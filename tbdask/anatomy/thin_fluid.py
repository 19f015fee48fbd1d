"""A layer of pleural fluid that is too thin for a coarse grid. It still lifts the lung off the ribs at the back.

It is read as a map over z and x, along lines that run back from the lung on the scan's own voxels.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from tbdask.anatomy.box import Box
from tbdask.anatomy.fluid import WATER_HU
from tbdask.anatomy.grid import Vector, Volume
from tbdask.anatomy.morphology import bounding_box, touched
from tbdask.anatomy.resample import Resampler
from tbdask.anatomy.thorax import Hemithorax
from tbdask.arrays import Floats, Mask, Reals

_REACH_MM = 18
_GUTTER_MM = 12  # from a slice's hindmost lung. Further forward, the wall runs along the lines
_NOISE_BLUR_MM = 1.5
_RIB_HU, _RIB_HEIGHT_MM = 150, 14
_SHEET_BLUR_MM = 10, 4  # from rib to rib, and along one
_NORMAL_GAP_MM = 1.2
_THINNEST_MM, _SURE_MM, _LEAST_SURE_MM2 = 1.0, 3.5, 1500


def add_thin_fluid(lungs: NDArray[np.uint8], ct: Volume[np.int16], half: Hemithorax) -> None:
    """Give one side of the mask the fluid behind it."""
    box = Resampler(half.lung, half.grid, ct.grid).covering(Box.of(bounding_box(half.lung), half.lung.shape))
    slice_mm, y_mm, x_mm = ct.grid.spacing_mm
    lung = lungs[box.slices] == half.side
    held, back = lung.any(axis=1), box.start[1] + lung.argmax(axis=1)
    gutter = held & (y_mm * (back - back.min(axis=1, keepdims=True, where=held, initial=box.stop[1])) < _GUTTER_MM)
    z, x = np.indices(held.shape)[..., None] + np.reshape(box.start[::2], (2, 1, 1, 1))
    steps = np.arange(np.ceil(_REACH_MM / y_mm), dtype=np.intp)
    lines, behind_mm = (z, (back[..., None] - 1 - steps).clip(0), x), y_mm * steps.astype(np.float64)
    hu = ndimage.gaussian_filter1d(ct.voxels[lines], _NOISE_BLUR_MM / x_mm, axis=1, output=np.float32)
    depth_mm = gutter * (_gap_mm(hu > _RIB_HU, gutter, behind_mm, ct.grid.spacing_mm) - _NORMAL_GAP_MM)

    sure = depth_mm > _SURE_MM
    sure[2 * len(sure) // 3 :] = False  # the lines graze the apex, and fluid does not gather there
    if np.count_nonzero(sure) * slice_mm * x_mm < _LEAST_SURE_MM2:
        return
    layer = (behind_mm < depth_mm[..., None]) & (hu < _RIB_HU)
    if _is_water(hu[layer & sure[..., None] & (behind_mm > _NORMAL_GAP_MM)]):
        layer &= touched(depth_mm[..., None] > _THINNEST_MM, sure[..., None]) & (lungs[lines] == 0)
        lungs[tuple(np.broadcast_to(index, layer.shape)[layer] for index in lines)] = half.side


def _gap_mm(bone: Mask, gutter: Mask, behind_mm: Reals, spacing_mm: Vector) -> Reals:
    """From the lung to a smooth sheet over the ribs' crests. It falls to 0 where no rib is near."""
    to_bone_mm = np.where(gutter & bone.any(axis=2), behind_mm[bone.argmax(axis=2)], np.inf)
    nearest_mm = ndimage.minimum_filter1d(to_bone_mm, round(_RIB_HEIGHT_MM / spacing_mm[0]) | 1, axis=0)
    crests, sigma = np.isfinite(to_bone_mm) & (to_bone_mm == nearest_mm), np.divide(_SHEET_BLUR_MM, spacing_mm[::2])
    weights = ndimage.gaussian_filter(crests, sigma, output=np.float64)
    return np.asarray(ndimage.gaussian_filter(np.where(crests, to_bone_mm, 0), sigma) / (weights + 0.002))


def _is_water(hu: Floats) -> bool:
    """Fat and thickened pleura lift the lung too."""
    return bool(len(hu) and WATER_HU[0] < np.median(hu) < WATER_HU[1])
