"""The box around one lesion, in slices thin enough to draw on. Lengths are millimetres from the scan's first voxel."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from tbdask.anatomy.box import Box
from tbdask.anatomy.grid import Grid
from tbdask.anatomy.morphology import depth_mm
from tbdask.arrays import Mask
from tbdask.phantom.drawing import Field, Points, Tube, draw_tubes, positions_mm

DECOY = 255  # in `Canvas.tissue`: part of the lesion, but no disease
_THIN_MM = 1.0


class Canvas:
    """Shapes may be painted anywhere: only what lies in `room`, the free lung, becomes lesion."""

    def __init__(self, box: Box, scan: Grid, room: Mask, rng: np.random.Generator) -> None:
        self.box, self.rng, self.scan_room, self.scan_grid = box, rng, room, box.cut_from(scan)
        slice_mm, y_mm, x_mm = scan.spacing_mm
        # An odd number, so that one thin slice lies at the middle of each of the scan's.
        self.split = 2 * round((slice_mm / _THIN_MM - 1) / 2) + 1 if slice_mm > _THIN_MM else 1
        thin_mm = slice_mm / self.split
        z, y, x = np.multiply(box.start, scan.spacing_mm).tolist()
        shape = (box.shape[0] * self.split, *box.shape[1:])
        self.grid = Grid(shape, (thin_mm, y_mm, x_mm), (z - (slice_mm - thin_mm) / 2, y, x))
        self.axes = [axis + start for axis, start in zip(positions_mm(self.grid), self.grid.origin_mm, strict=True)]
        self.room = room.repeat(self.split, axis=0)
        self.opacity = np.zeros(shape, np.float32)
        self.hu = np.zeros(shape, np.float32)
        self.tissue = np.zeros(shape, np.uint8)
        self.air = np.zeros(shape, np.bool_)
        self.wall_mm: float | None = None

    def paint(self, mask: Mask, hu: float | Field, tissue: int, opacity: float | Field = 1.0) -> None:
        np.copyto(self.hu, hu, where=mask)
        np.copyto(self.opacity, opacity, where=mask)
        self.tissue[mask] = tissue

    @cached_property
    def depth_mm(self) -> Field:
        return depth_mm(self.room, self.grid.spacing_mm)

    def bumps(self, grain_mm: float) -> Field:
        """Smooth noise of unit variance, spread from a coarse lattice so that wide grains cost no more than fine."""
        spreads = [_spread(axis.ravel() / grain_mm) for axis in self.axes]
        field = self.rng.standard_normal([spread.shape[1] for spread in spreads], np.float32)
        return np.asarray(np.einsum("kz,jy,ix,zyx->kji", *spreads, field, optimize=True), np.float32, order="C")

    def radius_mm(self, centre_mm: Points, elongation: float) -> Field:
        """The distance from a centre, stretched along a random axis in a way that keeps volumes."""
        z, y, x = (axis - float(centre) for axis, centre in zip(self.axes, centre_mm, strict=True))
        dz, dy, dx = unit(self.rng.normal(size=3)).tolist()
        along = z * dz + (y * dy + x * dx)
        squared = z**2 + (y**2 + x**2) - (1 - elongation**-2) * along**2
        return np.asarray(np.sqrt(np.abs(squared)) * elongation ** (1 / 3), np.float32)

    def level_for(self, field: Field, volume_ml: float, where: Mask | None = None) -> float:
        """The value below which a field takes up this much of the room, or all the room that there is."""
        values = field[self.room if where is None else where]
        if not len(values):
            return -np.inf
        count = min(round(volume_ml / self.grid.voxel_ml), len(values) - 1)
        return float(np.partition(values, count)[count])

    def tubes(self, tubes: list[Tube], wider_mm: float = 0.0) -> Mask:
        start_mm = self.grid.origin_mm
        moved = [Tube(tube.start_mm - start_mm, tube.end_mm - start_mm, tube.radius_mm + wider_mm) for tube in tubes]
        return (draw_tubes(moved, self.grid) > 0.5) & self.room

    def averaged(self, field: Field | Mask) -> Field:
        """On the scan's slices, as the scanner would see it."""
        return np.asarray(field.reshape(-1, self.split, *field.shape[1:]).mean(axis=1, dtype=np.float32))

    def sampled(self, tissue: NDArray[np.uint8]) -> NDArray[np.uint8]:
        """On the scan's slices, by their middles. Unlike a majority, that loses no volume from thin shapes."""
        slabs = tissue.reshape(-1, self.split, *tissue.shape[1:])
        middles = slabs[:, self.split // 2]
        return np.asarray(middles if middles.any() else slabs.max(axis=1))


def unit(vector: Points) -> Points:
    return vector / max(float(np.linalg.norm(vector)), 1e-9)


def _spread(positions: Field) -> Field:
    lattice = np.arange(positions[0] - 2, positions[-1] + 3)
    weights = np.exp(-((positions[:, None] - lattice) ** 2))
    return np.asarray(weights / np.linalg.norm(weights, axis=1, keepdims=True), np.float32)
