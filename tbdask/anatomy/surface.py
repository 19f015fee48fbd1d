"""The region that best trades the evidence inside it against the area of its surface, like a soap film."""

import numpy as np
from numpy.typing import NDArray

from tbdask.anatomy.morphology import dilate
from tbdask.arrays import Floats, Indices, Mask
from tbdask.compiled import kernel

_STEP = 1 / np.sqrt(12)  # the largest that converges in three dimensions
_BLOCK = 32  # voxels: runs of whole blocks leave a vectorised loop no remainder
_ROUNDS_AT_ONCE = 10

Runs = NDArray[np.uint64]  # rows of a start and a stop in the flattened volume


def area(mask: Mask) -> Floats:
    """The area, in voxel faces, of the mask's surface against each voxel outside it."""
    axes = np.sum([dilate(mask, (axis,)) for axis in range(3)], axis=0, dtype=np.uint8)
    return np.asarray(np.sqrt(axes, dtype=np.float32) * ~mask)


def best_region(gain: Floats, open_: Mask, rounds: int = 200) -> Mask:
    """Where u > ½, for the u in 0..1 that maximises Σ gain · u - Σ |∇u|: the primal-dual method of Chambolle and Pock.

    Only `open_` voxels can be members, and the surface costs nothing where it runs against the others.
    """
    padded = np.pad(open_, 1)
    member = np.zeros(padded.shape, np.float32)
    plane, row = np.uint64(padded[0].size), np.uint64(padded.shape[2])
    gain = np.pad(gain.astype(np.float32, copy=False), 1)
    _iterate(gain.ravel(), padded.astype(np.float32).ravel(), *_runs(padded), plane, row, rounds, member.ravel())
    return member[1:-1, 1:-1, 1:-1] > 0.5


def _runs(open_: Mask) -> tuple[Runs, Indices]:
    """Runs that cover the open voxels, and the place among them of each plane's first. The rest never changes."""
    depth, plane = len(open_), open_[0].size
    blocks = np.logical_or.reduceat(open_.reshape(depth, plane), range(0, plane, _BLOCK), axis=1)
    planes, ends = np.nonzero(np.diff(blocks, prepend=False, append=False))
    runs = planes * plane + np.minimum(ends * _BLOCK, plane)
    return runs.astype(np.uint64).reshape(-1, 2), np.searchsorted(planes[::2], range(depth + 1))


@kernel
def _iterate(
    gain: Floats,
    open_: Floats,
    runs: Runs,
    firsts: Indices,
    plane: np.uint64,
    row: np.uint64,
    rounds: int,
    member: Floats,
) -> None:
    """Several rounds move up together, each a plane behind the one before, so that their planes stay in the cache.

    The indices are unsigned, or Numba's test for negative ones would stop the loops from vectorising.
    """
    step, zero, one, column = np.float32(_STEP), np.float32(0), np.float32(1), np.uint64(1)
    ahead, z, y, x = np.zeros_like(member), np.zeros_like(member), np.zeros_like(member), np.zeros_like(member)
    depth = len(firsts) - 1
    for done in range(0, rounds, _ROUNDS_AT_ONCE):
        together = min(_ROUNDS_AT_ONCE, rounds - done)
        for front in range(depth + together):
            for level in range(min(front, depth - 1), max(front - together, -1), -1):
                # Flow follows the gradient, and never exceeds 1.
                for run in range(firsts[level], firsts[level + 1]):
                    for i in range(runs[run, 0], runs[run, 1]):
                        a = open_[i] * open_[i + plane] * (z[i] + step * (ahead[i + plane] - ahead[i]))
                        b = open_[i] * open_[i + row] * (y[i] + step * (ahead[i + row] - ahead[i]))
                        c = open_[i] * open_[i + column] * (x[i] + step * (ahead[i + column] - ahead[i]))
                        shrink = one / np.sqrt(max(one, a * a + b * b + c * c))
                        z[i], y[i], x[i] = a * shrink, b * shrink, c * shrink
                # Membership follows the gain and the flow's divergence.
                for run in range(firsts[level], firsts[level + 1]):
                    for i in range(runs[run, 0], runs[run, 1]):
                        divergence = z[i] - z[i - plane] + y[i] - y[i - row] + x[i] - x[i - column]
                        new = open_[i] * min(one, max(zero, member[i] + step * (gain[i] + divergence)))
                        ahead[i] = new + new - member[i]
                        member[i] = new
