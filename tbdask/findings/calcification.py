"""Calcification: dense, compact foci that are rounder or brighter than a vessel with contrast could be."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from tbdask.anatomy.grid import ball_ml
from tbdask.anatomy.morphology import Slices, dilate, erode, piece_at, spread
from tbdask.anatomy.rays import directions, sample
from tbdask.arrays import Mask
from tbdask.findings.lung import DENSE_HU, GAS_HU, VOXEL_ML, VOXEL_MM, Lung, voxels
from tbdask.findings.opacities import wider_than_vessels
from tbdask.findings.peaks import reach
from tbdask.findings.spots import CALCIUM_HU, Spot, find_spots

_OVER_TISSUE_HU = 200  # denser than any tissue takes up contrast
_SOFT_HU, _NOISE_STEPS = 60, 2  # what a small soft nodule can read, and how far noise and overshoot lift it
_BRIGHTEST_VESSEL_HU = 700
_OVER_VESSELS_HU, _FAR_OVER_VESSELS_HU = 100, 220

_TUBULAR, _ROUND_IF_PLUMP, _ROUND_IF_SUBPLEURAL = 0.5, 0.6, 0.55
_ROUND = (0, 70), (1.0, 0.72)  # by distance from the hilum, towards which forks of vessels are rounder
_MIN_FALL_HU = 200  # within consolidation, a short stretch of vessel can look round

_SHELLS_MM, _VESSEL_TRACE_HU = (4.0, 5.0, 6.0), -520
_GRAIN_MM = 3.0  # the radius of a nodule that blur and the slice dilute with air
_FINE_SHELL = directions(200)

_EDGE, _CORE_EDGE, _LEAST_EDGE_HU = 0.4, 0.6, 90  # the shares are of the peak's density
_SPECK_MM, _COMPACT_MM, _REACH_MM = 2, 10, 24  # radii
_PLUMP_ML, _PLUMP_SHARE = 0.06, 1 / 3  # of the ball around it
_MOSTLY = 0.7


class _Focus(NamedTuple):
    box: Slices
    voxels: Mask
    radius_mm: float

    @property
    def is_speck(self) -> bool:
        return self.radius_mm <= _SPECK_MM

    @property
    def is_plump(self) -> bool:
        return bool(self.voxels.sum() * VOXEL_ML > max(_PLUMP_ML, _PLUMP_SHARE * ball_ml(2 * self.radius_mm)))


def find_calcification(lung: Lung) -> Mask:
    spots = find_spots(lung)
    vessels_hu = _vessels_hu(spots)
    calcified = _masses(lung)
    for spot in spots:
        focus = _calcium(lung, spot, vessels_hu) if spot.hu > CALCIUM_HU else _diluted_calcium(lung, spot)
        if focus:
            calcified[focus.box] |= _in_the_mask(lung, spot, focus)
    return calcified & lung.mask


def _masses(lung: Lung) -> Mask:
    """A calcified tuberculoma has a plateau, not a peak."""
    dense = lung.mask & (lung.quiet_hu > _OVER_TISSUE_HU)
    if not erode(dense, times=2).any():
        return np.zeros_like(dense)
    return spread(wider_than_vessels(lung, dense), lung.mask & (lung.hu > CALCIUM_HU), voxels(6))


def _vessels_hu(spots: Iterable[Spot]) -> float:
    """The third brightest tube, as a vessel may hold a clip or pass a rod of calcium."""
    tubes_hu = [spot.hu for spot in spots if spot.is_deep and spot.roundness < _TUBULAR]
    return min(_BRIGHTEST_VESSEL_HU, sorted([0, 0, 0, *tubes_hu])[-3])


def _calcium(lung: Lung, spot: Spot, vessels_hu: float) -> _Focus | None:
    """The spot's focus, if it is calcium."""
    tubular = spot.roundness < _TUBULAR
    # A ridge at the pleura owes its brightness to the rib behind it, and so does a spot on the flank of one.
    borrowed = tubular if not spot.is_deep else spot.is_subpleural and spot.roundness < 0
    bright = spot.hu > vessels_hu + _OVER_VESSELS_HU and not borrowed
    no_vessel = bright or _is_round(spot, _roundest_vessel(spot)) or _is_isolated(lung, spot)
    if not (no_vessel or spot.is_bead or _is_round(spot, _ROUND_IF_PLUMP)):
        return None
    focus, compact_mm = _focus(lung, spot, _EDGE), _COMPACT_MM * lung.scale
    if spot.hu < _OVER_TISSUE_HU:  # only a speck has the excuse of partial volume
        return focus if no_vessel and focus.is_speck else None
    if focus.radius_mm <= compact_mm:
        # A speck on the pleura is too small to show its shape, and the rib behind a bead spoils its roundness.
        is_lump = focus.is_plump and (spot.is_bead or not tubular)
        return focus if no_vessel or is_lump or (spot.is_bead and focus.is_speck) else None
    if spot.is_deep and spot.hu > vessels_hu + _FAR_OVER_VESSELS_HU and _lies_inside(lung, focus):
        return _focus(lung, spot, _EDGE, least_hu=max(vessels_hu, _LEAST_EDGE_HU))  # of any shape, less the vessels
    core = _focus(lung, spot, _CORE_EDGE)  # which may part from the vessel or the rib that it touches
    return core if bright and not tubular and core.radius_mm <= compact_mm else None


def _diluted_calcium(lung: Lung, spot: Spot) -> _Focus | None:
    """A grain shares its voxels with air. If it outweighs soft tissue even so, it is calcium."""
    if spot.hu < _SOFT_HU + _NOISE_STEPS * lung.noise_hu or spot.roundness < _TUBULAR:
        return None
    is_grain = np.median(sample(lung.hu, spot.peak + _FINE_SHELL * reach(lung, _GRAIN_MM))) < DENSE_HU
    return _focus(lung, spot, _EDGE) if is_grain and _is_isolated(lung, spot) else None


def _is_round(spot: Spot, least: float) -> bool:
    return spot.roundness > least and spot.fall_hu > _MIN_FALL_HU


def _roundest_vessel(spot: Spot) -> float:
    return _ROUND_IF_SUBPLEURAL if spot.is_subpleural else float(np.interp(spot.from_hilum_mm, *_ROUND))


def _is_isolated(lung: Lung, spot: Spot) -> bool:
    """A speck with nothing but lung around it, however near the great vessels."""
    shells = spot.peak + np.array([_FINE_SHELL * reach(lung, radius_mm) for radius_mm in _SHELLS_MM])
    return bool(sample(lung.hu, shells).max(axis=1).min() < _VESSEL_TRACE_HU)


def _lies_inside(lung: Lung, focus: _Focus) -> bool:
    return bool(lung.mask[focus.box][focus.voxels].mean() > _MOSTLY)


def _in_the_mask(lung: Lung, spot: Spot, focus: _Focus) -> Mask:
    """The mask may pass just inside a speck on the pleura. The densest voxel beside the speck then stands for it."""
    mask, hu = lung.mask[focus.box], lung.hu[focus.box]
    if (focus.voxels & mask).any() or not _focus(lung, spot._replace(is_bead=False), _EDGE).is_speck:
        return focus.voxels
    beside = dilate(focus.voxels) & mask
    return np.asarray(beside & (hu == hu.max(where=beside, initial=GAS_HU)))


def _focus(lung: Lung, spot: Spot, edge: float, least_hu: float = _LEAST_EDGE_HU) -> _Focus:
    """The voxels that are joined to a peak, down to a share of its density."""
    start = np.maximum(0, spot.peak - voxels(_REACH_MM))
    box = tuple(map(slice, start, spot.peak + voxels(_REACH_MM) + 1))
    dense = lung.hu[box] > max(least_hu, edge * lung.hu[tuple(spot.peak)])
    if spot.is_bead:
        dense &= lung.mask[box]  # it may touch a rib
    joined = piece_at(dense, spot.peak - start)
    places = np.argwhere(joined)
    return _Focus(box, joined, VOXEL_MM * float(np.linalg.norm(places - places.mean(axis=0), axis=1).max()))
