"""The landmarks of a chest, on cubes of 2.5 mm. Lengths are an adult's: in a child, the cubes are smaller."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from tbdask.anatomy.air import AERATED_HU, Air, find_air
from tbdask.anatomy.airways import find_airways
from tbdask.anatomy.box import Box
from tbdask.anatomy.coarse import around, chest_scale, cubic_voxels, labels_on
from tbdask.anatomy.filters import local_mean, ramp, smooth
from tbdask.anatomy.grid import RIGHT, Grid, Vector, Volume
from tbdask.anatomy.morphology import AXIAL, REDUCED_MM, bounding_box, close, dilate, distance_mm, touched
from tbdask.anatomy.ribs import beyond_wall_mm
from tbdask.anatomy.sides import Midline
from tbdask.anatomy.surface import area
from tbdask.arrays import Floats, Mask

_REACH_MM = 80  # how far above and below the aerated lungs disease is sought
_FINEST_MM = 2.0
_BALL_MM = 15
_BONE_HU = 130
_APEX_MM2 = 6000  # of both lungs, just under their top
_BRONCHI_MM = 50  # from the midline
_ATRIUM_MM, _VERTEBRA_MM, _AORTA_MM = 42, 35, 55  # how far from the midline each ends, at most
_AORTIC_BULGE_MM = 4
_HEART_ROUGHNESS_MM = 0.55
_AT_HEART, _AT_SPINE, _AT_AORTA = ((100, 200), (-35, 5)), ((20, 30), (10, 55)), ((40, 55), (10, 55))  # see `_border`


@dataclass(frozen=True)
class Hemithorax:
    """A box around the inside of one half of the rib cage."""

    side: int
    grid: Grid
    voxel_mm: float
    slice_mm: float
    hu: Floats
    lung: Mask
    """As far as it is known."""
    other_lung: Mask
    mirrored_lung: Mask
    """The other lung, reflected in the midline."""
    beyond_mm: Floats
    """The signed distance from the chest wall."""
    lateral_mm: Floats
    """From the midline, for each x."""
    height_mm: Floats
    """Above the centroid of both lungs, for each z."""
    apex_mm: float
    """The height of the taller lung's top. Infinite if that is too broad to be an apex."""
    from_airways_mm: Floats
    """At most `_REACH_MM`."""

    @property
    def spacing_mm(self) -> Vector:
        return self.voxel_mm, self.voxel_mm, self.voxel_mm

    @property
    def inwards(self) -> tuple[slice, slice, slice]:
        """Turns a volume so that x runs from the flank to the midline, and back."""
        return np.s_[:, :, :: -1 if self.side == RIGHT else 1]

    @cached_property
    def wall(self) -> Mask:
        """The chest wall, and all beyond it."""
        return (self.beyond_mm >= 0) & ~self.lung

    @cached_property
    def tissue(self) -> Mask:
        """The voxels that hold no air."""
        return ~dilate(self.hu < AERATED_HU)

    @cached_property
    def tissue_hu(self) -> Floats:
        """Smoothed so that neither air nor bone bleeds into it."""
        return local_mean(self.hu.clip(-120, 140), self.tissue & ~self.wall, 1.0, otherwise=40)

    @cached_property
    def from_back_mm(self) -> Floats:
        """From the hindmost point of the pleura in the same slice, for each z and y."""
        rows = (~self.wall & (self.lateral_mm > 30)).any(axis=2, keepdims=True)
        return np.asarray(self.voxel_mm * rows.cumsum(axis=1), np.float32)

    @cached_property
    def gutter(self) -> Floats:
        """1 beside the spine and along the back wall, where no organ lies between the lung and the ribs."""
        return ramp(self.from_back_mm, 42, 28)

    @cached_property
    def lung_area(self) -> Floats:
        return area(self.lung)

    @cached_property
    def dents(self) -> Mask:
        """What a ball, rolled over the outside of the lung, cannot enter."""
        return close(self.lung, _BALL_MM, self.spacing_mm) & ~self.lung

    @cached_property
    def roughness_mm(self) -> Floats:
        """The mean depth of the dents nearby, less the usual depth: thick slices leave steps everywhere."""
        dent_mm = self.voxel_mm * smooth(self.dents, 2.5) / (smooth(self.lung_area, 2.5) + 1e-3)
        return np.asarray(dent_mm - np.median(dent_mm[dilate(self.lung) & ~self.lung]))

    @cached_property
    def inlet(self) -> Floats:
        """1 where the cage has narrowed towards the neck, from the top of the taller lung upwards. For each z."""
        reach_mm = np.where((~self.wall).any(axis=1), self.lateral_mm, 0).max(axis=1)[:, None, None]
        return np.asarray(ramp(reach_mm, 110, 95) * ramp(self.height_mm - self.apex_mm, -20, -10))

    @cached_property
    def periphery(self) -> Mask:
        """Beyond the reach of the hilum's vessels."""
        return (self.lateral_mm > 35) & ((self.from_airways_mm > 55) | (self.height_mm > 70))

    @cached_property
    def holds_heart(self) -> bool:
        """With the aorta. The left does, and so may the right, in situs inversus or in a mirrored scan.

        A shrunken lung draws the heart over, but has no aorta bulging into it. A rough border is a lesion's, unless
        the heart is not on the other side either.
        """
        if self.side != RIGHT:
            return True
        (spine_mm, _), (aorta_mm, _) = self._border(self.lung, *_AT_SPINE), self._border(self.lung, *_AT_AORTA)
        if not (spine_mm < _VERTEBRA_MM and spine_mm + _AORTIC_BULGE_MM < aorta_mm < _AORTA_MM):
            return False
        heart_mm, roughness_mm = self._border(self.lung, *_AT_HEART)
        other_mm, _ = self._border(self.mirrored_lung, *_AT_HEART)
        return heart_mm > _ATRIUM_MM and (roughness_mm < _HEART_ROUGHNESS_MM or other_mm < _ATRIUM_MM)

    def _border(self, lung: Mask, from_back_mm: tuple[int, int], height_mm: tuple[int, int]) -> tuple[float, float]:
        """The usual distance from the midline and roughness of a lung's inner border. NaN if it has none there."""
        rows = (self.from_back_mm > from_back_mm[0]) & (self.from_back_mm <= from_back_mm[1])
        rows &= (self.height_mm > height_mm[0]) & (self.height_mm <= height_mm[1])
        z, y = np.nonzero(rows[..., 0] & lung.any(axis=2))
        if not len(z):
            return np.nan, np.nan
        x = np.where(lung[z, y], self.lateral_mm, np.inf).argmin(axis=1)
        return float(np.median(self.lateral_mm[x])), float(np.median(self.roughness_mm[z, y, x]))

    def steps(self, length_mm: float) -> int:
        return max(1, round(length_mm / self.voxel_mm))


def hemithoraces(ct: Volume[np.int16], lungs: NDArray[np.uint8], both: Box) -> list[Hemithorax]:
    """One for each side that the mask holds. `both` is the mask's box."""
    scale = chest_scale(both, ct.grid)
    levels = around(both, ct.grid, _REACH_MM * scale)
    slab = Box((levels.start[0], 0, 0), (levels.stop[0], *ct.grid.shape[1:]))
    cubes = cubic_voxels(ct, slab, max(_FINEST_MM, REDUCED_MM * scale))
    voxel_mm = cubes.grid.spacing_mm[0] / scale
    whole = Box.whole(cubes.grid.shape)
    sides = labels_on(cubes.grid, Volume(lungs, ct.grid))
    aerated = sides > 0
    if not aerated.any():
        return []
    air = find_air(cubes.voxels.astype(np.int16))
    body = air.body | aerated
    midline = _through_spine(Midline.of(body[bounding_box(aerated)[0]]), cubes.voxels, aerated, voxel_mm)
    across_mm = (voxel_mm * (np.arange(whole.shape[2]) - midline.x)).astype(np.float32)
    centroid = np.average(np.arange(len(aerated)), weights=aerated.sum(axis=AXIAL))
    height_mm = (voxel_mm * (np.arange(len(aerated)) - centroid)).astype(np.float32)[:, None, None]
    trunk = bounding_box(body, margin=1)
    beyond_mm = np.full(whole.shape, _REACH_MM, np.float32)
    beyond_mm[trunk] = beyond_wall_mm(cubes.voxels[trunk], body[trunk], aerated[trunk], across_mm[trunk[2]], voxel_mm)
    airways = _central_airways(air, midline, ~aerated & (np.abs(across_mm) < _BRONCHI_MM) & (height_mm > -30))

    reflected = np.round(2 * midline.x - np.arange(whole.shape[2])).astype(int)
    areas_mm2 = voxel_mm**2 * aerated.sum(axis=AXIAL)
    top = np.flatnonzero(areas_mm2)[-1]
    pointed = areas_mm2[max(0, top - round(5 / voxel_mm))] < _APEX_MM2

    halves = []
    for side in np.unique(sides[aerated]).tolist():
        lung, lateral_mm = sides == side, across_mm if side == RIGHT else -across_mm
        box = (whole.tightened((beyond_mm < 0) & (lateral_mm > 0) | lung) or whole).grown(2).overlap(whole)
        part = box.slices
        halves.append(
            Hemithorax(
                side=side,
                grid=box.cut_from(cubes.grid),
                voxel_mm=voxel_mm,
                slice_mm=ct.grid.spacing_mm[0] / scale,
                hu=cubes.voxels[part].copy(),
                lung=lung[part].copy(),
                other_lung=aerated[part] & ~lung[part],
                mirrored_lung=(aerated & ~lung)[part[:2]].take(reflected[part[2]], axis=2, mode="clip"),
                beyond_mm=beyond_mm[part].copy(),
                lateral_mm=lateral_mm[part[2]],
                height_mm=height_mm[part[0]],
                apex_mm=float(height_mm[top, 0, 0]) if pointed else np.inf,
                from_airways_mm=distance_mm(airways[part], (voxel_mm, voxel_mm, voxel_mm), _REACH_MM),
            )
        )
    return halves


def _through_spine(midline: Midline, hu: Floats, lungs: Mask, voxel_mm: float) -> Midline:
    """A field of view that cuts off one flank moves the body's middle, but not the spine."""
    levels, rows, _ = bounding_box(lungs)
    bone = (hu[levels, : rows.start + round(40 / voxel_mm)] > _BONE_HU).sum(axis=(0, 1), dtype=np.float32)
    near = np.abs(np.arange(len(bone)) - midline.x) < 50 / voxel_mm
    profile = ndimage.gaussian_filter1d(bone, 12 / voxel_mm) * near
    return replace(midline, x=float(profile.argmax())) if profile.any() else midline


def _central_airways(air: Air, midline: Midline, mediastinum: Mask) -> Mask:
    """The trachea, and the bronchi as far as the hila."""
    trachea = find_airways(air, midline, body_section=float(np.median(air.body.sum(axis=AXIAL))))
    return touched(air.inner & (air.hu < -600) & mediastinum, trachea)
