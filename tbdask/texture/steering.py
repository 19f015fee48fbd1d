"""Local frames, and third-order tensors turned into them, for batches of voxels.

Everything is branch-free arithmetic on tuples of float32, so the loops over lanes vectorise.
"""

import numpy as np

from tbdask.arrays import Floats
from tbdask.compiled import inlined, kernel
from tbdask.texture.batches import LANES, Pieces, add_moments

F = np.float32
Vector = tuple[F, F, F]
Symmetric = tuple[F, F, F, F, F, F]  # xx, xy, xz, yy, yz, zz

ZERO, HALF, ONE, TWO, THREE, TINY = F(0), F(0.5), F(1), F(2), F(3), F(1e-30)
ROOT_3, ROOT_6 = F(3**0.5), F(6**0.5)


@kernel
def local_frames(structure: Floats, frames: Floats) -> None:
    """The three eigenvectors of each symmetric matrix, strongest first."""
    for b in range(len(structure)):
        source, out = structure[b], frames[b]
        for i in range(LANES):
            first, second, third = _eigenvectors(_load(source, 0, i) + _load(source, 3, i))
            _store(out, 0, i, first)
            _store(out, 3, i, second)
            _store(out, 6, i, third)


@kernel
def steer(tensors: Floats, frames: Floats, out: Floats, pieces: Pieces, by_lane: Floats) -> None:
    """The moments of |T(a, b, c)| for the frame's vectors a ≤ b ≤ c, times the root of the ways to order them."""
    for b in range(len(tensors)):
        tensor, frame = tensors[b], frames[b]
        for i in range(LANES):
            xxx, xxy, xxz = _load(tensor, 0, i)
            xyy, xyz, xzz = _load(tensor, 3, i)
            yyy, yyz, yzz = _load(tensor, 6, i)
            zzz = tensor[9 * LANES + i]
            slices = (xxx, xxy, xxz, xyy, xyz, xzz), (xxy, xyy, xyz, yyy, yyz, yzz), (xxz, xyz, xzz, yyz, yzz, zzz)
            u, v, w = _load(frame, 0, i), _load(frame, 3, i), _load(frame, 6, i)
            along_u = _contract(slices, u)
            uu, uv = _apply(along_u, u), _apply(along_u, v)
            vv, ww = _apply(_contract(slices, v), v), _apply(_contract(slices, w), w)
            _store(out, 0, i, (abs(_dot(uu, u)), ROOT_3 * abs(_dot(uu, v)), ROOT_3 * abs(_dot(uu, w))))
            _store(out, 3, i, (ROOT_3 * abs(_dot(vv, u)), ROOT_6 * abs(_dot(uv, w)), ROOT_3 * abs(_dot(ww, u))))
            _store(out, 6, i, (abs(_dot(vv, v)), ROOT_3 * abs(_dot(vv, w)), ROOT_3 * abs(_dot(ww, v))))
            out[9 * LANES + i] = abs(_dot(ww, w))
        add_moments(out, b, pieces, by_lane)


@inlined
def _eigenvectors(matrix: Symmetric) -> tuple[Vector, Vector, Vector]:
    """First the eigenvector whose eigenvalue stands apart, which is well conditioned; then the plane across it."""
    matrix = _standardised(matrix)
    xx, xy, xz, yy, yz, zz = matrix
    determinant = _dot((xx, xy, xz), _cross((xy, yy, yz), (xz, yz, zz)))
    lone = _outer_root(abs(determinant))
    strongest_is_lone = determinant >= 0
    axis = _null_vector(matrix, lone if strongest_is_lone else -lone)
    stronger = _strongest_across(matrix, axis)
    weaker = _cross(axis, stronger)
    return (axis, stronger, weaker) if strongest_is_lone else (stronger, weaker, axis)


@inlined
def _standardised(matrix: Symmetric) -> Symmetric:
    """Shifted and scaled so that the eigenvalues solve λ³ − 3λ = determinant."""
    xx, xy, xz, yy, yz, zz = matrix
    mean = (xx + yy + zz) / THREE
    xx, yy, zz = xx - mean, yy - mean, zz - mean
    scale = ROOT_6 / np.sqrt(xx * xx + yy * yy + zz * zz + TWO * (xy * xy + xz * xz + yz * yz) + TINY)
    return xx * scale, xy * scale, xz * scale, yy * scale, yz * scale, zz * scale


@inlined
def _outer_root(determinant: F) -> F:
    """The root of λ³ − 3λ = determinant in √3..2: a chord, then two Newton steps."""
    root = ROOT_3 + (TWO - ROOT_3) * HALF * determinant
    for _ in range(2):
        root = (TWO * root * root * root + determinant) / (THREE * (root * root - ONE))
    return root


@inlined
def _null_vector(matrix: Symmetric, eigenvalue: F) -> Vector:
    """The longest cross product of two rows of matrix − eigenvalue."""
    xx, xy, xz, yy, yz, zz = matrix
    x, y, z = (xx - eigenvalue, xy, xz), (xy, yy - eigenvalue, yz), (xz, yz, zz - eigenvalue)
    return _unit(_longer(_cross(x, y), _longer(_cross(y, z), _cross(z, x))))


@inlined
def _strongest_across(matrix: Symmetric, axis: Vector) -> Vector:
    """The stronger eigenvector of the 2 × 2 problem in the plane across `axis`."""
    x, y, z = axis
    p = _unit(_longer((-y, x, ZERO), (ZERO, -z, y)))
    q = _cross(axis, p)
    along_p = _apply(matrix, p)
    gap, mixed = HALF * (_dot(along_p, p) - _dot(_apply(matrix, q), q)), _dot(along_p, q)
    major = abs(gap) + np.sqrt(gap * gap + mixed * mixed) + F(1e-12)
    a, b = (major, mixed) if gap >= 0 else (mixed, major)
    return _unit((a * p[0] + b * q[0], a * p[1] + b * q[1], a * p[2] + b * q[2]))


@inlined
def _contract(slices: tuple[Symmetric, Symmetric, Symmetric], v: Vector) -> Symmetric:
    x, y, z = slices
    return (
        _dot((x[0], y[0], z[0]), v),
        _dot((x[1], y[1], z[1]), v),
        _dot((x[2], y[2], z[2]), v),
        _dot((x[3], y[3], z[3]), v),
        _dot((x[4], y[4], z[4]), v),
        _dot((x[5], y[5], z[5]), v),
    )


@inlined
def _apply(matrix: Symmetric, v: Vector) -> Vector:
    xx, xy, xz, yy, yz, zz = matrix
    return _dot((xx, xy, xz), v), _dot((xy, yy, yz), v), _dot((xz, yz, zz), v)


@inlined
def _dot(a: Vector, b: Vector) -> F:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inlined
def _cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@inlined
def _longer(a: Vector, b: Vector) -> Vector:
    return a if _dot(a, a) >= _dot(b, b) else b


@inlined
def _unit(v: Vector) -> Vector:
    scale = ONE / np.sqrt(_dot(v, v))
    return v[0] * scale, v[1] * scale, v[2] * scale


@inlined
def _load(batch: Floats, channel: int, lane: int) -> Vector:
    at = channel * LANES + lane
    return batch[at], batch[at + LANES], batch[at + 2 * LANES]


@inlined
def _store(batch: Floats, channel: int, lane: int, v: Vector) -> None:
    at = channel * LANES + lane
    batch[at], batch[at + LANES], batch[at + 2 * LANES] = v
