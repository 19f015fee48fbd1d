"""Density along straight lines."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from tbdask.arrays import Floats, Reals


def directions(count: int) -> Reals:
    """Unit vectors spread evenly over the sphere, on a Fibonacci spiral."""
    z = (2 * np.arange(count) + 1) / count - 1
    turn = np.arange(count) * np.pi * (3 - np.sqrt(5))
    return np.column_stack([z, np.sqrt(1 - z**2) * np.sin(turn), np.sqrt(1 - z**2) * np.cos(turn)])


def sample(values: NDArray[Any], points: Reals) -> Floats:
    """Linear interpolation at points whose last axis holds the indices z, y and x."""
    return np.asarray(ndimage.map_coordinates(values, np.moveaxis(points, -1, 0), np.float32, order=1, mode="nearest"))
