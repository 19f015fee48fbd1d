"""Lesions of known kind, place and size, painted into any CT that has a lung mask."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from tbdask.anatomy.grid import AIR_HU, SIDE_NAMES, TOP_HU, Grid, Vector, Volume
from tbdask.anatomy.morphology import Slices, bounding_box, depth_mm
from tbdask.arrays import Mask
from tbdask.phantom.drawing import Field, Points, Tube, blend, draw_tubes, positions_mm, random_field

LesionKind = Literal["consolidation", "cavity", "nodules", "calcification", "effusion"]
Layers = list[tuple[Mask, float]]  # tissues and their HU, each painted over the last

_GAS_HU, _FLUID_HU, _SOLID_HU, _CALCIUM_HU = -1000, 10, 35, 900
_NODULE_COUNT = 40


@dataclass(frozen=True)
class Lesion:
    """A lesion to paint. `size_mm` is its diameter, or an effusion's depth; by default it suits the lung."""

    kind: LesionKind
    side: int
    size_mm: float | None = None


@dataclass(frozen=True)
class LesionTruth:
    """A lesion as painted. `centre_mm` is its centroid in the patient's space; `air_ml` is part of `volume_ml`."""

    label: int
    kind: LesionKind
    side: int
    centre_mm: Vector
    volume_ml: float
    air_ml: float


@dataclass(frozen=True)
class _Site:
    """One lung, cut to its box, with the part of it that earlier lesions left free."""

    free: Mask
    grid: Grid
    size_mm: float
    rng: np.random.Generator

    def centre_mm(self) -> Points:
        """Anywhere that the lesion fits whole, or else as deep as there is room."""
        room_mm = depth_mm(self.free, self.grid.spacing_mm)
        places = np.argwhere(room_mm >= min(0.5 * self.size_mm + 4, 0.9 * room_mm.max()))
        return np.asarray(self.rng.choice(places) * self.grid.spacing_mm)

    def radius(self, roughness: float) -> Field:
        """0 at a chosen centre and 1 on the lesion's uneven surface."""
        z, y, x = (axis - centre for axis, centre in zip(positions_mm(self.grid), self.centre_mm(), strict=True))
        bumps = random_field(self.rng, self.grid, self.size_mm / 10)
        return np.asarray(np.sqrt(z**2 + y**2 + x**2) / (self.size_mm / 2) * np.exp(roughness * bumps), np.float32)


def _consolidation(site: _Site) -> Layers:
    return [(site.radius(roughness=0.15) < 1, _SOLID_HU)]


def _cavity(site: _Site) -> Layers:
    radius = site.radius(roughness=0.06)
    return [(radius < 1, _SOLID_HU), (radius < 0.65, _GAS_HU)]


def _nodules(site: _Site) -> Layers:
    centres_mm = site.centre_mm() + site.rng.normal(0, site.size_mm / 4, (_NODULE_COUNT, 3))
    balls = [Tube(centre_mm, centre_mm, site.rng.uniform(1.5, 3)) for centre_mm in centres_mm]
    return [(draw_tubes(balls, site.grid) > 0.5, _SOLID_HU)]


def _calcification(site: _Site) -> Layers:
    return [(site.radius(roughness=0.03) < 1, _CALCIUM_HU)]


def _effusion(site: _Site) -> Layers:
    """A crescent against the back of the chest, deepest at the base, as in a patient lying supine."""
    z, y, _ = positions_mm(site.grid)
    from_back_mm = site.free.cumsum(axis=1) * site.grid.spacing_mm[1]
    fluid_mm = site.size_mm * (1 - (z / z.max()) ** 2) * (1 - (y / y.max()) ** 2)
    return [((from_back_mm <= fluid_mm) & (y < y.max() / 2), _FLUID_HU)]


# Each kind's painter, and its default size as a share of the cube root of the lung's volume.
_KINDS: dict[LesionKind, tuple[Callable[[_Site], Layers], float]] = {
    "consolidation": (_consolidation, 0.36),
    "cavity": (_cavity, 0.3),
    "nodules": (_nodules, 0.45),
    "calcification": (_calcification, 0.09),
    "effusion": (_effusion, 0.2),
}


def implant_lesions(
    ct: Volume[np.int16],
    lungs: NDArray[np.uint8],
    lesions: Sequence[Lesion],
    rng: np.random.Generator,
    *,
    blur_mm: float = 0.7,
    noise_hu: float = 15.0,
) -> tuple[Volume[np.int16], NDArray[np.uint8], tuple[LesionTruth, ...]]:
    """A copy of the CT with the lesions in its lungs, their labels (from 1, in order) and their truth.

    Lesions never overlap. Give the host's `blur_mm` and `noise_hu`, so that they look like part of it.
    """
    voxels, labels = ct.voxels.copy(), np.zeros(ct.grid.shape, np.uint8)
    truths = []
    for label, lesion in enumerate(lesions, start=1):
        box, site = _site(lesion, lungs, labels, ct.grid, rng)
        layers = [(mask & site.free, value_hu) for mask, value_hu in _KINDS[lesion.kind][0](site)]
        voxels[box] = _painted(voxels[box], layers, site, blur_mm, noise_hu)
        labels[box][layers[0][0]] = label
        truths.append(_truth(label, lesion, layers, site.grid))
    return replace(ct, voxels=voxels), labels, tuple(truths)


def _site(
    lesion: Lesion, lungs: NDArray[np.uint8], taken: NDArray[np.uint8], grid: Grid, rng: np.random.Generator
) -> tuple[Slices, _Site]:
    lung = lungs == lesion.side
    free = lung & (taken == 0)
    if not free.any():
        raise ValueError(f"The {SIDE_NAMES[lesion.side]} lung has no room for {lesion}")
    box = bounding_box(lung)
    z, y, x = (grid.origin_mm[axis] + box[axis].start * grid.spacing_mm[axis] for axis in range(3))
    size_mm = lesion.size_mm or _KINDS[lesion.kind][1] * 10 * float(np.cbrt(lung.sum() * grid.voxel_ml))
    return box, _Site(free[box], Grid(free[box].shape, grid.spacing_mm, (z, y, x)), size_mm, rng)


def _painted(host: NDArray[np.int16], layers: Layers, site: _Site, blur_mm: float, noise_hu: float) -> Field:
    hu = host.astype(np.float32)
    for mask, value_hu in layers:
        cover = ndimage.gaussian_filter(mask.astype(np.float32), np.divide(blur_mm, site.grid.spacing_mm))
        blend(hu, cover, value_hu + noise_hu * site.rng.standard_normal(hu.shape, np.float32))
    return np.clip(hu.round(), AIR_HU, TOP_HU)


def _truth(label: int, lesion: Lesion, layers: Layers, grid: Grid) -> LesionTruth:
    indices = np.argwhere(layers[0][0])
    if not len(indices):
        raise ValueError(f"{lesion} is too small for voxels of {grid.spacing_mm} mm")
    z, y, x = (indices.mean(axis=0) * grid.spacing_mm + grid.origin_mm).tolist()
    air_ml = sum(int(mask.sum()) for mask, value_hu in layers if value_hu == _GAS_HU) * grid.voxel_ml
    return LesionTruth(label, lesion.kind, lesion.side, (z, y, x), len(indices) * grid.voxel_ml, air_ml)
