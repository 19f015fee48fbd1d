"""Where in a lung a lesion goes. Lengths are millimetres from the scan's first voxel."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from tbdask.anatomy.box import Box, as_shape
from tbdask.anatomy.grid import RIGHT, Grid, Volume
from tbdask.anatomy.morphology import depth_mm, reduction
from tbdask.arrays import Mask
from tbdask.phantom.canvas import Canvas
from tbdask.phantom.drawing import Points
from tbdask.phantom.lesions import Placement

_MARGIN_MM = 6.0  # for the blur and for the pleura's partial volume
_UPPER_ODDS, _POSTERIOR_ODDS = 2.0, 1.0  # logarithms, from one end of the lung to the other: TB's own taste


class Site:
    """The part of one lung that earlier lesions left free, on a reduced grid."""

    def __init__(self, lungs: Volume[np.uint8], taken: NDArray[np.uint8], side: int, rng: np.random.Generator) -> None:
        self._lungs, self._taken, self.side, self.rng = lungs, taken, side, rng
        steps, self.spacing_mm = reduction(lungs.grid.spacing_mm)
        sample = tuple(slice(None, None, step) for step in steps)
        lung = lungs.voxels[sample] == side
        box = Box.whole(lung.shape).tightened(lung) or Box.whole(lung.shape)
        self.lung: Mask = lung[box.slices]
        self._free = self.lung & (taken[sample][box.slices] == 0)
        self.corner_mm = np.multiply(box.start, self.spacing_mm)
        self.extent_mm = np.multiply(box.shape, self.spacing_mm)
        self.points_mm: Points = np.argwhere(self._free) * self.spacing_mm + self.corner_mm
        self.point_ml = Grid(box.shape, self.spacing_mm).voxel_ml

    @cached_property
    def hilum_mm(self) -> Points:
        """Roughly: a little above the middle of the lung's inner face."""
        return np.asarray(self.corner_mm + self.extent_mm * (0.55, 0.5, 0.15 if self.side == RIGHT else 0.85))

    def centre_mm(self, placement: Placement, depth: float) -> Points:
        """A place at least `depth` mm inside the free lung, or that far under a pleura; or as deep as there is room."""
        room_mm = depth_mm(self._free, self.spacing_mm)[self._free]
        depth = min(depth, 0.9 * float(room_mm.max()))
        height, front, _ = ((self.points_mm - self.corner_mm) / self.extent_mm).T
        odds = np.exp(_UPPER_ODDS * height - _POSTERIOR_ODDS * front) * (room_mm >= depth)
        if placement != "deep":
            odds *= self._facing(placement, height, depth) + 1e-12
        chosen = self.rng.choice(len(odds), p=odds / odds.sum())
        return np.asarray(self.points_mm[chosen] + self.rng.uniform(-0.5, 0.5, 3) * self._lungs.grid.spacing_mm)

    def _facing(self, placement: Placement, height: Points, depth: float) -> Points:
        """How squarely each point lies under that pleura, at that depth."""
        under_mm = depth_mm(self.lung, self.spacing_mm)
        smooth_mm = ndimage.gaussian_filter(under_mm, 1.5, mode="constant")
        outwards = -np.stack([slope[self._free] for slope in np.gradient(smooth_mm, *self.spacing_mm)])
        up, front, right = outwards / (np.linalg.norm(outwards, axis=0) + 1e-6)
        lateral = right if self.side == RIGHT else -right
        facing = {
            "costal": np.hypot(lateral.clip(0), front.clip(None, 0)) * (lateral > -0.2),
            "apical": up * height**2,
            "mediastinal": -lateral,
            "diaphragmatic": -up * (height < 0.5),
        }[placement]
        return np.asarray(facing.clip(0) ** 8 * (under_mm[self._free] < depth + max(self.spacing_mm)), np.float64)

    def reach_mm(self, centre_mm: Points, volume_ml: float) -> float:
        """The radius of a ball that holds this much free lung."""
        distances_mm = np.linalg.norm(self.points_mm - centre_mm, axis=1)
        return float(np.quantile(distances_mm, min(1, volume_ml / self.point_ml / len(distances_mm))))

    def canvas(self, low_mm: Points, high_mm: Points) -> Canvas:
        grid = self._lungs.grid
        low_mm = np.maximum(low_mm, self.corner_mm - self.spacing_mm) - _MARGIN_MM
        high_mm = np.minimum(high_mm, self.corner_mm + self.extent_mm) + _MARGIN_MM
        box = Box(as_shape(np.floor(low_mm / grid.spacing_mm)), as_shape(np.ceil(high_mm / grid.spacing_mm) + 1))
        box = box.overlap(Box.whole(grid.shape))
        room = (self._lungs.voxels[box.slices] == self.side) & (self._taken[box.slices] == 0)
        return Canvas(box, grid, room, self.rng)

    def canvas_around(self, centre_mm: Points, reach_mm: float) -> Canvas:
        return self.canvas(centre_mm - reach_mm, centre_mm + reach_mm)
