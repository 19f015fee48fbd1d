"""From voxels to pixels.

Arrays run towards the head, the front and the patient's right. Pictures follow radiology: the head or the front is
at the top, and the patient's right on the left. Both axes of a plane are therefore reversed, here and nowhere else.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from tbdask.anatomy.box import Box
from tbdask.anatomy.grid import Grid, Volume
from tbdask.arrays import Reals

AXIAL, CORONAL = 0, 1  # the axis that a plane cuts
_PICTURE_AXES = {AXIAL: [2, 1], CORONAL: [2, 0]}  # across, then down


@dataclass(frozen=True)
class Block:
    """The space between two corners, (z, y, x) in RAS millimetres."""

    low_mm: Reals
    high_mm: Reals

    @classmethod
    def of(cls, box: Box, grid: Grid) -> Block:
        low_mm, high_mm = (np.array([box.start, box.stop]) - 0.5) * grid.spacing_mm + grid.origin_mm
        return cls(low_mm, high_mm)

    @property
    def extent_mm(self) -> Reals:
        return self.high_mm - self.low_mm

    def grown(self, margin_mm: Any) -> Block:
        return Block(self.low_mm - margin_mm, self.high_mm + margin_mm)

    def overlap(self, other: Block) -> Block:
        return Block(np.maximum(self.low_mm, other.low_mm), np.minimum(self.high_mm, other.high_mm))

    def box(self, grid: Grid) -> Box:
        """The voxels of `grid` that it touches."""
        start, stop = (np.array([self.low_mm, self.high_mm]) - grid.origin_mm) / grid.spacing_mm + 0.5
        return Box.at(np.floor(start), np.ceil(stop) - np.floor(start)).overlap(Box.whole(grid.shape))


@dataclass(frozen=True)
class Sheet:
    """A plane of voxels, turned for display. `corners` are the picture's, in voxels: [near or far, across or down]."""

    values: NDArray[Any]
    corners: Reals


@dataclass(frozen=True)
class View:
    """A picture, with square pixels, of one plane through `block`."""

    block: Block
    axis: int
    position_mm: float
    longest_px: int

    @property
    def size_px(self) -> tuple[int, int]:
        extent_mm = self.block.extent_mm[_PICTURE_AXES[self.axis]]
        width, height = np.maximum(np.rint(extent_mm * self.longest_px / extent_mm.max()), 1)
        return int(width), int(height)

    def sheet(self, volume: Volume[Any]) -> Sheet | None:
        """The nearest plane of `volume`, or None if the view passes it by."""
        grid = volume.grid
        index = index_at(grid, self.axis, self.position_mm)
        if not 0 <= index < grid.shape[self.axis]:
            return None
        plane = volume.voxels[index] if self.axis == AXIAL else volume.voxels[:, index]
        far_mm = Block.of(Box.whole(grid.shape), grid).high_mm
        corners = (far_mm - np.array([self.block.high_mm, self.block.low_mm])) / grid.spacing_mm
        return Sheet(plane[::-1, ::-1], corners[:, _PICTURE_AXES[self.axis]])


def index_at(grid: Grid, axis: int, position_mm: float) -> int:
    return int(np.floor((position_mm - grid.origin_mm[axis]) / grid.spacing_mm[axis] + 0.5))


def positions_mm(grid: Grid, axis: int) -> Reals:
    return grid.origin_mm[axis] + grid.spacing_mm[axis] * np.arange(grid.shape[axis], dtype=np.float64)


def resized(
    values: NDArray[np.uint8], corners: Reals, size_px: tuple[int, int], method: Image.Resampling
) -> Image.Image:
    """The part of `values` between `corners`, which may lie outside it, where all is 0."""
    near, far = np.floor(corners[0]).astype(int), np.ceil(corners[1]).astype(int)
    whole_voxels = Image.fromarray(values).crop((*near.tolist(), *far.tolist()))  # Pillow takes no NumPy integers
    left, top, right, bottom = (corners - near).ravel().tolist()
    return whole_voxels.resize(size_px, method, (left, top, right, bottom))
