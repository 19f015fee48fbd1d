"""Real spherical harmonics of the gradient's direction. The squares of each degree, 0 to 3, sum to 1."""

import numpy as np

from tbdask.anatomy.filters import copy
from tbdask.anatomy.simd import aligned
from tbdask.arrays import Floats
from tbdask.compiled import exact_kernel, inlined, kernel
from tbdask.texture.batches import LANES, Pieces, add_moments
from tbdask.texture.reduced import banded_product

DEGREES = 4
HARMONICS = DEGREES**2
NOISE_FLOOR_HU_PER_MM = 10.0

F = np.float32


def harmonic_fields(gradient: Floats, energy: Floats) -> Floats:
    """Strength times each harmonic of the direction. `energy` is the local mean of the gradient's squared length."""
    fields = np.empty((HARMONICS, *gradient.shape[1:]), np.float32)
    _fields(gradient.reshape(3, -1), energy.reshape(-1), fields.reshape(HARMONICS, -1))
    return fields


def reduced_fields(gradient: Floats, energy: Floats, along_z: Floats) -> Floats:
    """The same through a matrix along z, as [y, reduced z, harmonic, lane], for a block at most `LANES` wide.

    The fields of one row at a time stay in the cache, and are never stored.
    """
    depth, height, _ = energy.shape
    rows, out = aligned(depth, HARMONICS * LANES), aligned(height, len(along_z), HARMONICS * LANES)
    rows.fill(0)
    _reduced_fields(gradient, energy, np.ascontiguousarray(along_z), rows, out)
    return out.reshape(height, -1, HARMONICS, LANES)


@kernel
def _fields(gradient: Floats, energy: Floats, out: Floats) -> None:
    # Storing to 16 distant fields at once thrashes the cache, so each run of voxels goes through a batch.
    batch = np.empty(HARMONICS * LANES, np.float32)
    for start in range(0, len(energy), LANES):
        local = energy[start : start + LANES]
        _harmonics(gradient[0, start:], gradient[1, start:], gradient[2, start:], local, batch)
        for harmonic in range(HARMONICS):
            copy(batch, harmonic * LANES, out, harmonic * len(energy) + start, len(local))


@kernel
def _reduced_fields(gradient: Floats, energy: Floats, along_z: Floats, rows: Floats, out: Floats) -> None:
    for j in range(len(out)):
        for k in range(len(rows)):
            _harmonics(gradient[0, k, j], gradient[1, k, j], gradient[2, k, j], energy[k, j], rows[k])
        banded_product(along_z, rows.ravel(), out[j : j + 1])


@exact_kernel
def _harmonics(gx: Floats, gy: Floats, gz: Floats, energy: Floats, batch: Floats) -> None:
    for i in range(len(energy)):
        x, y, z = gx[i], gy[i], gz[i]
        length = max(np.sqrt(x * x + y * y + z * z), F(1e-6))
        unit = F(1) / length
        x, y, z = x * unit, y * unit, z * unit
        strength = length / np.sqrt(energy[i] + F(NOISE_FLOOR_HU_PER_MM**2))
        xx, yy, zz = x * x, y * y, z * z
        batch[0 * LANES + i] = strength
        batch[1 * LANES + i] = strength * x
        batch[2 * LANES + i] = strength * y
        batch[3 * LANES + i] = strength * z
        batch[4 * LANES + i] = strength * F(3**0.5) * x * y
        batch[5 * LANES + i] = strength * F(3**0.5) * y * z
        batch[6 * LANES + i] = strength * F(3**0.5) * x * z
        batch[7 * LANES + i] = strength * F(0.75**0.5) * (xx - yy)
        batch[8 * LANES + i] = strength * (F(1.5) * zz - F(0.5))
        batch[9 * LANES + i] = strength * F(0.625**0.5) * y * (F(3) * xx - yy)
        batch[10 * LANES + i] = strength * F(0.625**0.5) * x * (xx - F(3) * yy)
        batch[11 * LANES + i] = strength * F(15**0.5) * x * y * z
        batch[12 * LANES + i] = strength * F(3.75**0.5) * z * (xx - yy)
        batch[13 * LANES + i] = strength * F(0.375**0.5) * y * (F(5) * zz - F(1))
        batch[14 * LANES + i] = strength * F(0.375**0.5) * x * (F(5) * zz - F(1))
        batch[15 * LANES + i] = strength * z * (F(2.5) * zz - F(1.5))


@kernel
def norms(at_1: Floats, at_2: Floats, at_4: Floats, at_8: Floats, out: Floats, pieces: Pieces, by_lane: Floats) -> None:
    """From batches of the fields at four blurs: per degree, the moments of four norms and of three of differences."""
    for b in range(len(at_1)):
        # Spelt out, so that each degree's loop over its harmonics has a constant length and unrolls.
        # For bare literals, Numba would compile the helper four times.
        _degree_norms(np.intp(0), at_1[b], at_2[b], at_4[b], at_8[b], out)
        _degree_norms(np.intp(1), at_1[b], at_2[b], at_4[b], at_8[b], out)
        _degree_norms(np.intp(2), at_1[b], at_2[b], at_4[b], at_8[b], out)
        _degree_norms(np.intp(3), at_1[b], at_2[b], at_4[b], at_8[b], out)
        add_moments(out, b, pieces, by_lane)


@inlined
def _degree_norms(degree: np.intp, at_1: Floats, at_2: Floats, at_4: Floats, at_8: Floats, out: Floats) -> None:
    for i in range(LANES):
        ball_1 = ball_2 = ball_4 = ball_8 = shell_2 = shell_4 = shell_8 = F(0)
        for harmonic in range(degree * degree, (degree + 1) * (degree + 1)):
            at = harmonic * LANES + i
            a, b, c, d = at_1[at], at_2[at], at_4[at], at_8[at]
            ball_1, ball_2, ball_4, ball_8 = ball_1 + a * a, ball_2 + b * b, ball_4 + c * c, ball_8 + d * d
            shell_2, shell_4, shell_8 = shell_2 + (b - a) ** 2, shell_4 + (c - b) ** 2, shell_8 + (d - c) ** 2
        for n, squared in enumerate((ball_1, ball_2, ball_4, ball_8, shell_2, shell_4, shell_8)):
            out[(7 * degree + n) * LANES + i] = np.sqrt(squared)
