"""Pleural fluid: an even layer behind the lung or under it, which reaches the base and has a smooth surface.

Consolidation can be as light as fluid, so shape decides. The layer is read as a map of heights along axis 1.
"""

import numpy as np
from scipy import ndimage

from tbdask.anatomy.filters import local_mean
from tbdask.anatomy.morphology import bounding_box, each_piece, erode, spread, touched
from tbdask.arrays import Floats, Mask, Reals
from tbdask.findings.lung import DENSE_HU, VOXEL_ML, VOXEL_MM, Lung, voxels

_AIRLESS_HU = -150
_EXUDATE_HU = 38  # the densest fluid
_WATER_HU = 25  # the densest fluid that cannot be liver, spleen or collapsed lung
_COLLAPSED_HU = 22  # how much denser than the fluid the lung that it compresses is
_MIN_CORE_ML = 2
_BASE_MM = 35
_RIPPLE_MM = 1.0
_MIN_LEVEL_SHARE, _MIN_LEVEL_MM2 = 0.35, 1200
_MIN_DEPTH_MM = (2000, 3000), (12, 6)  # by area in mm²: a patch of chest wall can pass for a thin layer, but is small
_SLACK_MM, _WALLED_SLACK_MM = 4, 15


def find_effusion(lung: Lung) -> Mask:
    inner = erode(lung.hu > _AIRLESS_HU) & (lung.depth_mm > VOXEL_MM)
    base = _base(lung)
    if (behind := _layers(lung.hu, lung.mask, inner, base, lung.scale, _EXUDATE_HU)).any():
        return behind
    mask, inner, base = (part.swapaxes(0, 1) for part in (lung.mask, inner, base))
    return _layers(lung.hu.swapaxes(0, 1), mask, inner, base, lung.scale, _WATER_HU).swapaxes(0, 1)


def _base(lung: Lung) -> Mask:
    """The lowest part of the back half of the lung. A narrow recess may reach far below it."""
    rows = bounding_box(lung.mask)[1]
    back = slice(rows.start, (rows.start + rows.stop) // 2 + 1)
    held = lung.mask[:, back].any(axis=1)
    lowest = int(np.median(held.argmax(axis=0)[held.any(axis=0)]))
    base = np.zeros(lung.mask.shape, bool)
    base[: lowest + voxels(_BASE_MM * lung.scale), back] = True
    return base


def _layers(hu: Floats, mask: Mask, inner: Mask, base: Mask, scale: float, densest_hu: float) -> Mask:
    fluid = np.zeros(mask.shape, bool)
    if (inner & base).any():
        layer = mask & np.logical_and.accumulate((hu > DENSE_HU) | ~mask, axis=1)
        cores = erode(layer | ~mask) & layer & inner
        for box, core in each_piece(cores, margin=12, least=round(_MIN_CORE_ML * scale**3 / VOXEL_ML)):
            piece = spread(core, layer[box], 10)
            if (piece & base[box]).any():
                fluid[box] |= _fluid(hu[box], mask[box], piece, core, scale, densest_hu)
    return fluid


def _fluid(hu: Floats, mask: Mask, piece: Mask, core: Mask, scale: float, densest_hu: float) -> Mask:
    """What lies under the layer's level parts, and under a smooth sheet drawn from them over the rest."""
    quiet_hu = local_mean(hu.clip(-100, 150), core, 2.0, otherwise=0)
    floor_hu = float(np.median(quiet_hu[core & (core.cumsum(axis=1, dtype=np.int16) <= 6)]))
    collapsed = erode(core) & (quiet_hu > floor_hu + _COLLAPSED_HU)
    piece = piece & ~np.logical_or.accumulate(collapsed, axis=1)
    capped = (collapsed.sum(axis=1) >= 3) & (piece.sum(axis=1) >= 6) & (floor_hu < _WATER_HU)

    rows = np.arange(piece.shape[1], dtype=np.int16)[:, None]
    top = np.where(piece, rows, 0).max(axis=1)
    ahead = np.minimum(top + 1, len(rows) - 1)[:, None]
    free = piece.any(axis=1) & np.take_along_axis(mask & (hu < DENSE_HU), ahead, axis=1)[:, 0]
    level = _smooth_columns(top.astype(np.float32), free) | capped
    least = max(_MIN_LEVEL_SHARE * np.count_nonzero(free | capped), _MIN_LEVEL_MM2 * (scale / VOXEL_MM) ** 2)
    sure = piece & core & level[:, None]
    if np.count_nonzero(level) < least or not sure.any() or np.median(hu[sure]) > densest_hu:
        return np.zeros_like(piece)
    least_mm = scale * np.interp(np.count_nonzero(level) * (VOXEL_MM / scale) ** 2, *_MIN_DEPTH_MM)
    if VOXEL_MM * np.percentile(piece.sum(axis=1)[level], 75) < least_mm:
        return np.zeros_like(piece)
    over_sheet_mm = VOXEL_MM * (rows - _sheet(top, level)[:, None])
    # Where the layer ends on the diaphragm or the chest wall it has no surface, and only its density tells.
    walled_in = ~free[:, None] & (np.abs(quiet_hu - np.median(hu[sure])) < _COLLAPSED_HU / 2)
    return touched(piece & (level[:, None] | (over_sheet_mm <= np.where(walled_in, _WALLED_SLACK_MM, _SLACK_MM))), sure)


def _smooth_columns(top: Floats, free: Mask) -> Mask:
    """Vessels that enter the surface stand out from it, but they are few."""
    if not free.any():
        return free
    nearest = ndimage.distance_transform_edt(~free, return_distances=False, return_indices=True)
    heights = ndimage.median_filter(top[tuple(nearest)], 3)
    calm = free & (VOXEL_MM * np.abs(heights - ndimage.gaussian_filter(heights, 3.0)) < _RIPPLE_MM)
    calm_share, free_share = (ndimage.gaussian_filter(part, 3.0, output=np.float32) for part in (calm, free))
    return np.asarray(free & (calm_share > 0.7 * free_share))


def _sheet(top: Floats, level: Mask) -> Reals:
    """The quadratic surface that fits the level columns best."""
    z, x = np.indices(top.shape) / np.reshape(top.shape, (2, 1, 1))
    terms = np.stack([np.ones_like(z), z, x, z * z, z * x, x * x], axis=-1)
    return np.asarray(terms @ np.linalg.lstsq(terms[level], top[level])[0])
