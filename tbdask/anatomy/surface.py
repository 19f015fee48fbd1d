"""The region that best trades the evidence inside it against the area of its surface, like a soap film."""

import numpy as np

from tbdask.anatomy.morphology import dilate
from tbdask.arrays import Floats, Mask
from tbdask.compiled import kernel

_STEP = 1 / np.sqrt(12)  # the largest that converges in three dimensions


def area(mask: Mask) -> Floats:
    """The area, in voxel faces, of the mask's surface against each voxel outside it."""
    axes = np.sum([dilate(mask, (axis,)) for axis in range(3)], axis=0, dtype=np.uint8)
    return np.asarray(np.sqrt(axes, dtype=np.float32) * ~mask)


def best_region(gain: Floats, open_: Mask, rounds: int = 200) -> Mask:
    """Where u > ½, for the u in 0..1 that maximises Σ gain · u - Σ |∇u|: the primal-dual method of Chambolle and Pock.

    Only `open_` voxels can be members, and the surface costs nothing where it runs against the others.
    """
    padded = np.pad(open_, 1).astype(np.float32)
    member = np.zeros(padded.shape, np.float32)
    _, height, width = padded.shape
    _iterate(
        np.pad(gain.astype(np.float32, copy=False), 1).ravel(),
        padded.ravel(),
        height * width,
        width,
        rounds,
        member.ravel(),
    )
    return member[1:-1, 1:-1, 1:-1] > 0.5


@kernel
def _iterate(gain: Floats, open_: Floats, plane: int, row: int, rounds: int, member: Floats) -> None:
    ahead = np.zeros_like(member)
    flow = np.zeros((3, len(member)), np.float32)
    for _ in range(rounds):
        for start in range(plane, len(member) - plane, plane):  # a plane at a time, while it is in the cache
            z, y, x = flow[0, start - plane :], flow[1, start - plane :], flow[2, start - plane :]
            _push(ahead[start:], open_[start:], plane, row, z[plane:], y[plane:], x[plane:])
            _collect(gain[start:], open_[start:], plane, row, z, y, x, member[start:], ahead[start:])


@kernel
def _push(ahead: Floats, open_: Floats, plane: int, row: int, z: Floats, y: Floats, x: Floats) -> None:
    """Flow follows the gradient, and never exceeds 1."""
    step, one = np.float32(_STEP), np.float32(1)
    above, front, beside = ahead[plane:], ahead[row:], ahead[1:]
    open_above, open_front, open_beside = open_[plane:], open_[row:], open_[1:]
    for i in range(plane):
        a = open_[i] * open_above[i] * (z[i] + step * (above[i] - ahead[i]))
        b = open_[i] * open_front[i] * (y[i] + step * (front[i] - ahead[i]))
        c = open_[i] * open_beside[i] * (x[i] + step * (beside[i] - ahead[i]))
        shrink = one / np.sqrt(max(one, a * a + b * b + c * c))
        z[i], y[i], x[i] = a * shrink, b * shrink, c * shrink


@kernel
def _collect(
    gain: Floats, open_: Floats, plane: int, row: int, z: Floats, y: Floats, x: Floats, member: Floats, ahead: Floats
) -> None:
    """Membership follows the gain and the flow's divergence. The flows start one plane earlier than the rest."""
    step, zero, one = np.float32(_STEP), np.float32(0), np.float32(1)
    z_here, y_here, x_here, y_behind, x_behind = z[plane:], y[plane:], x[plane:], y[plane - row :], x[plane - 1 :]
    for i in range(plane):
        divergence = z_here[i] - z[i] + y_here[i] - y_behind[i] + x_here[i] - x_behind[i]
        new = open_[i] * min(one, max(zero, member[i] + step * (gain[i] + divergence)))
        ahead[i] = new + new - member[i]
        member[i] = new
