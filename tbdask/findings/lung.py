"""One lung as the detectors see it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tbdask.anatomy.filters import smooth
from tbdask.anatomy.grid import RIGHT, Grid, Vector, Volume
from tbdask.anatomy.morphology import distance_mm
from tbdask.arrays import Floats, Mask, Reals

VOXEL_MM = 1.5
SPACING_MM: Vector = (VOXEL_MM, VOXEL_MM, VOXEL_MM)
VOXEL_ML = VOXEL_MM**3 / 1000

GAS_HU, TISSUE_HU = -1000.0, 40.0
DENSE_HU = -400  # halfway from lung to tissue, where a blurred edge truly lies


def voxels(length_mm: float) -> int:
    return max(1, round(length_mm / VOXEL_MM))


@dataclass(frozen=True)
class Lung:
    """A box around one lung, on cubes of `VOXEL_MM`."""

    side: int
    hu: Floats
    mask: Mask
    grid: Grid
    scan: Volume[np.int16]
    scale: float
    """1 for an adult."""

    @property
    def slice_mm(self) -> float:
        return self.scan.grid.spacing_mm[0]

    @cached_property
    def quiet_hu(self) -> Floats:
        return smooth(self.hu, 1.0)

    @cached_property
    def depth_mm(self) -> Floats:
        """From the pleura. Where the scan cuts the lung off, there is none."""
        return distance_mm(~self.mask, SPACING_MM)

    @cached_property
    def normal_hu(self) -> float:
        """The density of the better aerated parenchyma."""
        sample = self.quiet_hu[::2, ::2, ::2][self.mask[::2, ::2, ::2]]
        aerated = sample[sample < DENSE_HU]
        return float(np.percentile(aerated, 35)) if len(aerated) else -850.0

    @cached_property
    def noise_hu(self) -> float:
        """The usual step between neighbours in the scan's own slices, which a sharp kernel raises."""
        places_mm = VOXEL_MM * 4 * np.argwhere(self.mask[::4, ::4, ::4]) + self.grid.origin_mm
        grid = self.scan.grid
        z, y, x = ((places_mm - grid.origin_mm) / grid.spacing_mm).astype(int).clip(0, np.subtract(grid.shape, 1)).T
        steps_hu = self.scan.voxels[z, y, x].astype(np.float32) - self.scan.voxels[z, y, x - 1]
        return float(np.median(np.abs(steps_hu))) if len(steps_hu) else 0.0

    @cached_property
    def hilum(self) -> Reals:
        """Its index. It is on the medial surface, a little above the lung's centroid."""
        places = 2 * np.argwhere(self.mask[::2, ::2, ::2])
        places = places if len(places) else np.argwhere(self.mask)
        centre = places.mean(axis=0) + np.array([voxels(10 * self.scale), 0, 0])
        offsets = np.linalg.norm(places[:, :2] - centre[:2], axis=1)
        across = places[offsets <= max(voxels(20 * self.scale), offsets.min()), 2]
        centre[2] = np.percentile(across, 3 if self.side == RIGHT else 97)
        return np.asarray(centre)

    def from_hilum_mm(self, places: NDArray[Any]) -> Reals:
        """In an adult's millimetres, for indices along the last axis."""
        return np.asarray(VOXEL_MM / self.scale * np.linalg.norm(places - self.hilum, axis=-1))
