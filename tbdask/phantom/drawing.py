"""Positions, random fields and tubes, in millimetres from a grid's first voxel."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from tbdask.anatomy.grid import Grid
from tbdask.anatomy.morphology import Slices

Field = NDArray[np.floating]
Points = NDArray[np.float64]


@dataclass(frozen=True)
class Tube:
    """A straight piece of vessel or airway with round ends."""

    start_mm: Points
    end_mm: Points
    radius_mm: float


def positions_mm(grid: Grid) -> list[Field]:
    """The z, y and x of every voxel, as three arrays that broadcast."""
    indices = np.indices(grid.shape, np.float32, sparse=True)
    return [index * step for index, step in zip(indices, grid.spacing_mm, strict=True)]


def random_field(rng: np.random.Generator, grid: Grid, grain_mm: float) -> Field:
    """Smooth noise of unit variance."""
    white = rng.standard_normal(grid.shape, np.float32)
    field: Field = ndimage.gaussian_filter(white, np.divide(grain_mm, grid.spacing_mm), mode="wrap", truncate=3)
    return field / float(field.std())


def tube_cover(tube: Tube, grid: Grid) -> tuple[Slices, Field]:
    """The box around a tube, and the share of each voxel in it that the tube fills."""
    edge_mm = min(grid.spacing_mm)
    ends, reach_mm = np.stack([tube.start_mm, tube.end_mm]), tube.radius_mm + edge_mm
    low = np.clip(np.floor((ends.min(0) - reach_mm) / grid.spacing_mm), 0, grid.shape).astype(int)
    high = np.clip(np.ceil((ends.max(0) + reach_mm) / grid.spacing_mm) + 1, 0, grid.shape).astype(int)
    box = tuple(map(slice, low, high, strict=True))
    z, y, x = (i * step - start for i, step, start in zip(np.ogrid[box], grid.spacing_mm, tube.start_mm, strict=True))
    dz, dy, dx = axis = tube.end_mm - tube.start_mm
    along = np.clip((z * dz + y * dy + x * dx) / max(axis @ axis, 1e-9), 0, 1)
    distance_mm = np.sqrt((z - along * dz) ** 2 + (y - along * dy) ** 2 + (x - along * dx) ** 2)
    return box, np.clip(0.5 + (tube.radius_mm - distance_mm) / edge_mm, 0, 1).astype(np.float32)


def draw_tubes(tubes: list[Tube], grid: Grid) -> Field:
    """The share of each voxel that any of the tubes fills."""
    cover = np.zeros(grid.shape, np.float32)
    for tube in tubes:
        box, share = tube_cover(tube, grid)
        np.maximum(cover[box], share, out=cover[box])
    return cover


def blend(hu: Field, cover: Field, value_hu: float | Field) -> None:
    """Mix a tissue into the voxels by the share of each that it fills."""
    hu += cover * (value_hu - hu)
