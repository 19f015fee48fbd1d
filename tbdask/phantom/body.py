"""The chest wall, mediastinum and diaphragm, and the room that they leave for the lungs.

Lengths are an adult's millimetres from the middle of the chest. `Frame` maps them to a grid.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from tbdask.anatomy.grid import LEFT, RIGHT, Grid, Vector
from tbdask.arrays import Mask
from tbdask.phantom.drawing import Field, Points, positions_mm

FIELD_OF_VIEW_MM = (320.0, 290.0, 380.0)
AIR_HU, FAT_HU, SOFT_HU, LIVER_HU, TABLE_HU, BONE_HU = -1000, -100, 40, 60, 200, 600
TRACHEA_Y_MM, CARINA_Z_MM = -8.0, 50.0
_SPINE_Y_MM = -66.0


@dataclass(frozen=True)
class Frame:
    """One person's build: how far an adult's millimetres stretch along each axis of the grid."""

    grid: Grid
    stretch: Points

    def place(self, adult_mm: Vector) -> Points:
        """Millimetres from the grid's first voxel."""
        middle_mm = (np.array(self.grid.shape) - 1) * self.grid.spacing_mm / 2
        return np.asarray(middle_mm + self.stretch * adult_mm, np.float64)

    @cached_property
    def axes(self) -> list[Field]:
        """The adult's z, y and x at every voxel."""
        parts = zip(positions_mm(self.grid), self.place((0, 0, 0)), self.stretch, strict=True)
        return [((position - middle) / stretch).astype(np.float32) for position, middle, stretch in parts]

    def ellipsoid(self, centre_mm: Vector, radii_mm: Vector) -> Mask:
        z, y, x = (((axis - c) / r) ** 2 for axis, c, r in zip(self.axes, centre_mm, radii_mm, strict=True))
        return np.asarray(z + y + x < 1)


def build_body(frame: Frame, rng: np.random.Generator) -> tuple[Field, NDArray[np.uint8]]:
    """The tissues in HU, and the lungs' labels. The lungs are left for the caller to fill."""
    z, _, x = frame.axes
    cage = _rib_cage_radius(frame)
    diaphragm_z_mm = _diaphragm_z_mm(frame, rng)
    heart_size = rng.uniform(0.92, 1.08)
    heart = frame.ellipsoid((-35, 30, -32), (58 * heart_size, 52 * heart_size, 62 * heart_size))
    aorta = frame.ellipsoid((-50, -42, -22), (130, 14, 14))

    hu = _trunk(frame, rng)
    hu[(cage < 1) & (z > diaphragm_z_mm) & ~heart & ~aorta] = FAT_HU
    hu[(cage < 1) & (z <= diaphragm_z_mm) & (x > -20)] = LIVER_HU
    hu[_skeleton(frame, cage)] = BONE_HU
    hu[frame.ellipsoid((-118, 18, -66), (14, 20, 26))] = AIR_HU  # the stomach's bubble

    room = (cage < 1) & (z > diaphragm_z_mm) & (z < _apex_z_mm(frame)) & ~heart & ~aorta & ~_mediastinum(frame)
    return hu, np.where(room, np.where(x > 0, RIGHT, LEFT), 0).astype(np.uint8)


def _oval(y: Field, x: Field) -> Field:
    """1 on the outline of a trunk's section, which is squarer than an ellipse."""
    return (np.abs(y) ** 2.5 + np.abs(x) ** 2.5) ** 0.4


def _trunk(frame: Frame, rng: np.random.Generator) -> Field:
    """Muscle under fat, lying on a table in air."""
    _, y, x = frame.axes
    fat_mm = rng.uniform(6, 13)
    section = np.full((1, *frame.grid.shape[1:]), AIR_HU, np.float32)
    section[(np.abs(y + 137) < 3) & (np.abs(x) < 160)] = TABLE_HU
    section[_oval(y / (112 + fat_mm), x / (162 + fat_mm)) < 1] = FAT_HU
    section[_oval(y / 112, x / 162) < 1] = SOFT_HU
    return np.repeat(section, frame.grid.shape[0], axis=0)


def _rib_cage_radius(frame: Frame) -> Field:
    """1 on the inside of the ribs. The cage narrows towards the neck."""
    z, y, x = frame.axes
    taper = np.sqrt(1 - np.clip((z + 60) / 225, 0, 0.95) ** 3)
    return np.asarray(_oval((y + 88 * (1 - taper) / 2) / 90, x / 136) / taper, np.float32)


def _skeleton(frame: Frame, cage: Field) -> Mask:
    z, y, x = frame.axes
    shell = (cage > 1.03) & (cage < 1.11) & (z < 140)
    ribs = ((z + 0.35 * y) % 26 < 11) & (np.abs(x) > 14)
    sternum = (np.abs(x) < 14) & (y > 0) & (z > -60)
    vertebrae = (np.hypot(y - _SPINE_Y_MM, x) < 17) & (z % 26 < 21)
    return np.asarray(shell & (ribs | sternum) | vertebrae)


def _diaphragm_z_mm(frame: Frame, rng: np.random.Generator) -> Field:
    """Two domes. The liver holds the right one higher."""
    _, y, x = frame.axes
    right_mm = rng.uniform(-68, -56)
    left_mm = right_mm - rng.uniform(10, 16)
    return np.maximum(right_mm - (x - 55) ** 2 / 170, left_mm - (x + 60) ** 2 / 170) - (y - 15) ** 2 / 220


def _apex_z_mm(frame: Frame) -> Field:
    _, y, x = frame.axes
    return np.asarray(132 - ((np.abs(x) - 48) ** 2 + (y + 20) ** 2) / 90)


def _mediastinum(frame: Frame) -> Mask:
    """Wide around the trachea and the spine, and only a thin junction behind the sternum."""
    _, y, x = frame.axes
    junction_mm = float(frame.grid.spacing_mm[2] / frame.stretch[2])
    middle_mm = 30 * np.exp(-(((y - TRACHEA_Y_MM) / 45) ** 2))
    behind_mm = 24 * np.exp(-(((y - _SPINE_Y_MM) / 32) ** 4))
    return np.asarray(np.abs(x) < np.maximum(junction_mm, np.maximum(middle_mm, behind_mm)))
