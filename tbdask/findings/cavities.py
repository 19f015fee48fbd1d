"""Cavities: pockets of gas in the lung, with a wall all around.

Blur lowers a thin wall's density but keeps its mass. So walls and air are measured by summing, not by thresholds.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tbdask.anatomy.grid import ball_ml
from tbdask.anatomy.morphology import (
    Slices,
    bounding_box,
    dilate,
    distance_mm,
    each_piece,
    erode,
    places_of,
    spread,
    touched,
)
from tbdask.anatomy.rays import directions, sample
from tbdask.arrays import Floats, Mask
from tbdask.findings.lung import DENSE_HU, GAS_HU, SPACING_MM, TISSUE_HU, VOXEL_ML, VOXEL_MM, Lung, voxels

MIN_DIAMETER_MM = 8.0
MIN_WALL_MM = 1.5  # a bulla's is 1 mm or less

_LEVELS_HU = (-500, -700, -830)  # the fainter a wall, the lower the level at which it closes
_BRONCHUS_RADIUS_MM = (35, 55, 90), (6.0, 4.0, 3.0)  # the widest to expect, by distance from the hilum
_DILATED_RADIUS_MM = 7.0
_LUMEN_HU = -250  # even a narrow bronchus is darker
_MAX_BALLS = 12  # its volume over that of the largest ball in it: lung, threaded with vessels, has far more
_MIN_FREE_SHARE = 0.15  # of the wall that is not the pleura
_MAX_WALL_MM = 21.0
_STEP_MM = 0.75
_MIN_CLOSED_SHARE = 0.8
_RAYS = directions(96)


@dataclass(frozen=True)
class Cavity:
    box: Slices
    air: Mask
    wall: Mask
    air_ml: float
    wall_mm: float


def find_cavities(lung: Lung) -> list[Cavity]:
    cavities = []
    taken = np.zeros(lung.mask.shape, bool)
    for level_hu in _LEVELS_HU:
        for box, pocket in _pockets(lung, level_hu):
            if not taken[box][pocket].any() and (cavity := _examine(lung, box, pocket)):
                taken[box] |= cavity.air
                cavities.append(cavity)
    return cavities


def _pockets(lung: Lung, level_hu: float) -> Iterator[tuple[Slices, Mask]]:
    """Gas that lies apart from the rest. Erosion cuts a draining bronchus, and pinholes in a wall."""
    most = 0.5 * np.count_nonzero(lung.mask)
    for box, core in each_piece(erode(lung.hu < level_hu), margin=voxels(_MAX_WALL_MM), least=3):
        size = np.count_nonzero(core)
        if size < most and np.count_nonzero(core & lung.mask[box]) / size > 0.6 and _is_gas(lung, lung.hu[box][core]):
            yield box, spread(dilate(core), lung.hu[box] < level_hu, 1)


def _is_gas(lung: Lung, core_hu: Floats) -> bool:
    """Darker than lung. A pocket that is hardly taller than a slice shows its density in its darkest voxels alone."""
    small = VOXEL_MM * np.cbrt(len(core_hu)) < 1.5 * lung.slice_mm
    gas_hu = np.clip(lung.normal_hu - 55, -960, -900)
    return bool(core_hu.min() < gas_hu and np.percentile(core_hu, 10 if small else 50) < gas_hu)


def _examine(lung: Lung, box: Slices, pocket: Mask) -> Cavity | None:
    hu, inside = lung.hu[box], lung.mask[box]
    radius_mm = float(distance_mm(~np.pad(pocket[bounding_box(pocket)], 1), SPACING_MM).max())
    if np.count_nonzero(pocket) * VOXEL_ML > _MAX_BALLS * ball_ml(2 * radius_mm):
        return None
    walls_mm = _walls_mm(hu, inside, pocket, lung.normal_hu)
    free_mm = walls_mm[np.isfinite(walls_mm)]
    if len(free_mm) < _MIN_FREE_SHARE * len(walls_mm):
        return None
    wall_mm, closed = float(np.median(free_mm)), float((free_mm > 0.5 * MIN_WALL_MM).mean())
    if wall_mm < MIN_WALL_MM or closed < _MIN_CLOSED_SHARE or _is_airway(lung, box, pocket, radius_mm, closed):
        return None
    away_mm = distance_mm(pocket, SPACING_MM)
    basin = (away_mm <= max(3.0, lung.slice_mm)) & _uphill(hu, away_mm, pocket)
    air_ml = VOXEL_ML * float(((TISSUE_HU - hu[basin]) / (TISSUE_HU - GAS_HU)).clip(0, 1).sum())
    if air_ml < ball_ml(MIN_DIAMETER_MM):
        return None
    air = basin & (hu <= np.sort(hu[basin])[round(air_ml / VOXEL_ML) - 1]) & inside
    wall = inside & ~air & (away_mm <= wall_mm + 2 * VOXEL_MM) & ((hu > DENSE_HU) | basin)
    return Cavity(box, air, wall, air_ml, wall_mm)


def _is_airway(lung: Lung, box: Slices, pocket: Mask, radius_mm: float, closed: float) -> bool:
    """A tube. Or a pocket that leads on, is no wider than a bronchus there, and is long, open or in the hilum."""
    places = places_of(pocket)
    _, width, length = np.sqrt(np.linalg.eigvalsh(np.cov(places.T)))
    if length > 3.5 * width and radius_mm < _DILATED_RADIUS_MM:
        return True
    from_hilum_mm = float(lung.from_hilum_mm(places.mean(axis=0) + [axis.start for axis in box]))
    narrow = radius_mm <= lung.scale * np.interp(from_hilum_mm, *_BRONCHUS_RADIUS_MM) + VOXEL_MM
    if narrow and (length > 1.7 * width or closed < 0.97 or from_hilum_mm < _BRONCHUS_RADIUS_MM[0][0]):
        return bool((touched(lung.hu[box] < _LUMEN_HU, pocket) & ~dilate(pocket, times=3)).any())
    return False


def _uphill(hu: Floats, away_mm: Floats, pocket: Mask) -> Mask:
    """The pocket's side of the wall's ridge: where density rises on the way out."""
    slope = sum(a * b for a, b in zip(np.gradient(hu), np.gradient(away_mm), strict=True))
    return np.asarray(pocket | (slope > 0))


def _walls_mm(hu: Floats, inside: Mask, pocket: Mask, lung_hu: float) -> Floats:
    """The tissue that each ray from the pocket crosses before it is in lung again. NaN where it meets the pleura."""
    places = places_of(pocket & ~erode(pocket))
    starts = places[(places @ _RAYS.T).argmax(axis=0)]
    steps_mm = np.arange(-2 * VOXEL_MM, _MAX_WALL_MM, _STEP_MM)
    points = starts[:, None] + _RAYS[:, None] * (steps_mm / VOXEL_MM)[:, None]
    profiles, in_lung = sample(hu, points), sample(inside.view(np.uint8), points) > 0.5
    peaks = np.maximum.accumulate(np.where(steps_mm >= -VOXEL_MM, profiles, GAS_HU), axis=1)
    # A wall ends where its outer slope levels off, at less than half its height.
    fallen = (profiles - lung_hu < 0.5 * (peaks - lung_hu)) | (peaks < lung_hu + 100) & (steps_mm > 3)
    level = np.diff(profiles, axis=1, append=np.inf) > -20
    within = ~np.logical_or.accumulate(fallen & level & (steps_mm > 0), axis=1)
    last = within.sum(axis=1, keepdims=True).clip(max=len(steps_mm) - 1)
    outer_hu = np.take_along_axis(profiles, last, axis=1).clip(max=DENSE_HU - 100)
    base_hu = np.where(profiles < peaks, np.where(within[:, -1:], lung_hu, outer_hu), GAS_HU)
    tissue = ((profiles - base_hu) / (TISSUE_HU - base_hu)).clip(0, 1)
    walls_mm = _STEP_MM * (tissue * within * in_lung).sum(axis=1)
    return np.asarray(np.where((within & ~in_lung).any(axis=1) & (walls_mm < 5), np.nan, walls_mm), np.float32)
