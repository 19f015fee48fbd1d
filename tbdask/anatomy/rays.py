"""Density along straight lines."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tbdask.arrays import Floats, Reals
from tbdask.compiled import inlined, kernel


def directions(count: int) -> Reals:
    """Unit vectors spread evenly over the sphere, on a Fibonacci spiral."""
    z = (2 * np.arange(count) + 1) / count - 1
    turn = np.arange(count) * np.pi * (3 - np.sqrt(5))
    return np.column_stack([z, np.sqrt(1 - z**2) * np.sin(turn), np.sqrt(1 - z**2) * np.cos(turn)])


def sample(values: NDArray[Any], points: Reals) -> Floats:
    """Linear interpolation at points whose last axis holds the indices z, y and x. Edge voxels continue outwards."""
    sampled = np.empty(points.shape[:-1], np.float32)
    _interpolate(np.ascontiguousarray(values), np.ascontiguousarray(points, np.float64).reshape(-1, 3), sampled.ravel())
    return sampled


@kernel
def _interpolate(values: NDArray[Any], points: Reals, out: Floats) -> None:
    for point in range(len(points)):
        below, above, up = _neighbours(points[point, 0], values.shape[0])
        behind, ahead, forward = _neighbours(points[point, 1], values.shape[1])
        left, right, across = _neighbours(points[point, 2], values.shape[2])
        total = 0.0
        for z, z_share in (below, 1 - up), (above, up):
            for y, y_share in (behind, 1 - forward), (ahead, forward):
                total += z_share * y_share * ((1 - across) * values[z, y, left] + across * values[z, y, right])
        out[point] = total


@inlined
def _neighbours(position: float, length: int) -> tuple[int, int, float]:
    """The voxels before and after a position, and the weight of the one after."""
    position = min(position, length - 1) if position > 0 else 0.0
    before = int(position)
    return before, min(before + 1, length - 1), position - before
