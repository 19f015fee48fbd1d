"""Calcification: dense, compact foci that are rounder or brighter than a vessel with contrast could be."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from tbdask.anatomy.grid import ball_ml
from tbdask.anatomy.morphology import Slices, dilate, erode, piece_at, spread
from tbdask.arrays import Mask
from tbdask.findings.lung import DENSE_HU, GAS_HU, VOXEL_ML, VOXEL_MM, Lung, voxels
from tbdask.findings.opacities import wider_than_vessels
from tbdask.findings.peaks import ROOT_MM
from tbdask.findings.spots import CALCIUM_HU, Spot, find_spots

_OVER_TISSUE_HU = 200  # denser than any tissue takes up contrast
_ENHANCED_HU, _NOISE_STEPS = 120, 0.75  # a soft nodule with contrast, and how far noise and overshoot lift it
_CARTILAGE_HU, _ROOT_DEPTH_MM = 350, 12
_BRIGHTEST_VESSEL_HU = 700
_OVER_VESSELS_HU, _FAR_OVER_VESSELS_HU = 100, 220

_TUBULAR, _ROUND_IF_PLUMP, _ROUND_IF_SUBPLEURAL = 0.5, 0.6, 0.55
_MIN_FALL_HU = 200  # within consolidation, a short stretch of vessel can look round

_LONE = (2.5, 4), (1.55, 1.1)  # prominence plus roundness, by width in mm: a thin vessel fades in and out of view
_LONE_GRAIN, _OFF_VESSEL = 0.65, 0.25  # prominences
_FILLED = (2.5, 3.5, 4.5, 5.5), (0.7, 0.9, 0.98, 1)  # of its densest voxel by a ball so wide, on a sharp scanner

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
        if focus := _calcium(lung, spot, vessels_hu):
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
    if _outweighs_tissue(lung, spot):
        return _focus(lung, spot, _EDGE)
    lone, tubular = _is_lone(spot), spot.roundness < _TUBULAR
    if spot.hu < CALCIUM_HU or (_may_be_cartilage(spot) and not lone):
        return None
    # A ridge at the pleura owes its brightness to the rib behind it, and so does a spot on the flank of one.
    borrowed = tubular if not spot.is_deep else spot.is_subpleural and spot.roundness < 0
    bright = spot.hu > vessels_hu + _OVER_VESSELS_HU and not borrowed
    no_vessel = bright or lone or (spot.is_subpleural and _is_round(spot, _ROUND_IF_SUBPLEURAL))
    # A vessel borrows the roundness of a soft lesion that it runs through, but not its prominence.
    may_be_lump = spot.prominence > _OFF_VESSEL and _is_round(spot, _ROUND_IF_PLUMP)
    if not (no_vessel or spot.is_bead or may_be_lump):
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


def _outweighs_tissue(lung: Lung, spot: Spot) -> bool:
    """Air dilutes a lone grain, so soft tissue of its width would read lower."""
    if spot.around_hu > DENSE_HU or spot.prominence < _LONE_GRAIN:
        return False
    filled = np.interp(spot.width_mm, *_FILLED)
    soft_hu = filled * _ENHANCED_HU + (1 - filled) * spot.around_hu if filled < 1 else CALCIUM_HU
    return bool(spot.hu > soft_hu + _NOISE_STEPS * lung.noise_hu)


def _is_lone(spot: Spot) -> bool:
    """No vessel leads on from it. The rounder it is, the denser what it touches may be."""
    return bool(spot.prominence + spot.roundness > np.interp(spot.width_mm, *_LONE))


def _may_be_cartilage(spot: Spot) -> bool:
    """The bronchi calcify with age where they enter the lung, in plates too thin to read as dense as bone."""
    return spot.from_hilum_mm < ROOT_MM and spot.depth_mm < _ROOT_DEPTH_MM and spot.hu < _CARTILAGE_HU


def _is_round(spot: Spot, least: float) -> bool:
    return spot.roundness > least and spot.fall_hu > _MIN_FALL_HU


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
    box = tuple(map(slice, start, spot.peak + voxels(_REACH_MM) + 1, strict=True))
    dense = lung.hu[box] > max(least_hu, edge * lung.hu[tuple(spot.peak)])
    if spot.is_bead:
        dense &= lung.mask[box]  # it may touch a rib
    joined = piece_at(dense, spot.peak - start)
    places = np.argwhere(joined)
    return _Focus(box, joined, VOXEL_MM * float(np.linalg.norm(places - places.mean(axis=0), axis=1).max()))
