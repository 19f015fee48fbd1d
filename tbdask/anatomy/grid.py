"""Where voxels lie.

Every array in tbdask is indexed [z, y, x] and runs towards the patient's head, front and right (RAS).
Shapes, spacings, origins and boxes are in that order too.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Shape = tuple[int, int, int]
Vector = tuple[float, float, float]

AIR_HU, TOP_HU = -1024, 3071
RIGHT, LEFT = 1, 2
SIDE_NAMES = {RIGHT: "right", LEFT: "left"}


@dataclass(frozen=True)
class Grid:
    """Voxel centres along the patient's axes."""

    shape: Shape
    spacing_mm: Vector
    origin_mm: Vector = (0.0, 0.0, 0.0)

    @property
    def affine(self) -> NDArray[np.float64]:
        """The NIfTI affine of the transposed array: from indices (x, y, z) to RAS millimetres."""
        affine = np.diag([*self.spacing_mm[::-1], 1.0])
        affine[:3, 3] = self.origin_mm[::-1]
        return affine

    @property
    def voxel_ml(self) -> float:
        return float(np.prod(self.spacing_mm)) / 1000


@dataclass(frozen=True)
class Volume[Scalar: np.generic]:
    """Voxels that know where they lie."""

    voxels: NDArray[Scalar]
    grid: Grid


@dataclass(frozen=True)
class SourceGrid:
    """A file's own grid, in the file's axis order, so that results can be put back on it."""

    shape: Shape
    affine: tuple[tuple[float, ...], ...]

    @classmethod
    def of(cls, shape: tuple[int, ...], affine: NDArray[Any]) -> SourceGrid:
        return cls((int(shape[0]), int(shape[1]), int(shape[2])), tuple(map(tuple, affine.tolist())))


def ball_ml(diameter_mm: float) -> float:
    return np.pi / 6000 * diameter_mm**3
