"""The Euclidean distance transform, for distances of tens of voxels: its work grows with them."""

import numpy as np

from tbdask.anatomy.grid import Vector
from tbdask.arrays import Floats, Mask
from tbdask.compiled import kernel

_NOWHERE = 1 << 20  # an index far beyond any row


def squared_distance_mm2(mask: Mask, spacing_mm: Vector, limit_mm: float) -> Floats:
    """To the nearest voxel of a mask that is not empty, or the limit's square if that is less."""
    depth, height, width = mask.shape
    z_mm2, y_mm2, x_mm2 = np.square(spacing_mm, dtype=np.float32)
    squares, spare = np.empty((depth * height, width), np.float32), np.empty((depth * height, width), np.float32)
    _along_rows(np.ascontiguousarray(mask).reshape(squares.shape), x_mm2, np.float32(limit_mm) ** 2, squares)
    _across_rows(squares, 1, height, y_mm2, spare)
    _across_rows(spare, height, depth, z_mm2, squares)
    return squares.reshape(mask.shape)


@kernel
def _along_rows(mask: Mask, step_mm2: np.float32, limit_mm2: np.float32, out: Floats) -> None:
    """The squared distance to the mask within each row."""
    width = mask.shape[1]
    before, after = np.empty(width, np.int32), np.empty(width, np.int32)
    for row in range(len(mask)):
        last, following = -_NOWHERE, _NOWHERE
        for x in range(width):
            mirrored = np.uint64(width - 1 - x)
            last = x if mask[row, x] else last
            following = width - 1 - x if mask[row, mirrored] else following
            before[x], after[mirrored] = last, following
        for x in range(width):
            steps = np.float32(np.int32(min(x - before[x], after[x] - x)))
            out[row, x] = min(limit_mm2, steps * steps * step_mm2)


@kernel
def _across_rows(squares: Floats, stride: int, length: int, step_mm2: np.float32, out: Floats) -> None:
    """Lower each row by way of ever farther rows along one axis, until none of them can offer a shorter way."""
    for row in range(len(out)):
        place = row // stride % length
        for steps in range(length):
            before, after = row - min(steps, place) * stride, row + min(steps, length - 1 - place) * stride
            detour, next_detour = np.float32(steps**2) * step_mm2, np.float32((steps + 1) ** 2) * step_mm2
            unsettled = False
            for x in range(out.shape[1]):
                best = min(squares[before, x], squares[after, x]) + detour
                best = min(best, out[row, x]) if steps else best
                out[row, x] = best
                unsettled |= best > next_detour
            if not unsettled:
                break
