"""Real spherical harmonics of the gradient's direction. The squares of each degree, 0 to 3, sum to 1."""

import numpy as np

from tbdask.arrays import Floats
from tbdask.compiled import inlined, kernel
from tbdask.texture.batches import LANES

DEGREES = 4
HARMONICS = DEGREES**2
NOISE_FLOOR_HU_PER_MM = 10.0

F = np.float32

_RUN = 416


def harmonic_fields(gradient: Floats, energy: Floats) -> Floats:
    """Strength times each harmonic of the direction. `energy` is the local mean of the gradient's squared length."""
    fields = np.empty((HARMONICS, *gradient.shape[1:]), np.float32)
    _harmonics(np.ascontiguousarray(gradient).reshape(3, -1), energy.reshape(-1), fields.reshape(HARMONICS, -1))
    return fields


@kernel
def _harmonics(gradient: Floats, energy: Floats, out: Floats) -> None:
    # Storing to 16 distant fields at once thrashes the cache, so each run of voxels goes through a small buffer.
    batch = np.empty(HARMONICS * _RUN, np.float32)
    for start in range(0, len(energy), _RUN):
        gx, gy, gz, local = gradient[0, start:], gradient[1, start:], gradient[2, start:], energy[start : start + _RUN]
        for i in range(len(local)):
            x, y, z = gx[i], gy[i], gz[i]
            length = max(np.sqrt(x * x + y * y + z * z), F(1e-6))
            x, y, z = x / length, y / length, z / length
            strength = length / np.sqrt(local[i] + F(NOISE_FLOOR_HU_PER_MM**2))
            xx, yy, zz = x * x, y * y, z * z
            batch[0 * _RUN + i] = strength
            batch[1 * _RUN + i] = strength * x
            batch[2 * _RUN + i] = strength * y
            batch[3 * _RUN + i] = strength * z
            batch[4 * _RUN + i] = strength * F(3**0.5) * x * y
            batch[5 * _RUN + i] = strength * F(3**0.5) * y * z
            batch[6 * _RUN + i] = strength * F(3**0.5) * x * z
            batch[7 * _RUN + i] = strength * F(0.75**0.5) * (xx - yy)
            batch[8 * _RUN + i] = strength * (F(1.5) * zz - F(0.5))
            batch[9 * _RUN + i] = strength * F(0.625**0.5) * y * (F(3) * xx - yy)
            batch[10 * _RUN + i] = strength * F(0.625**0.5) * x * (xx - F(3) * yy)
            batch[11 * _RUN + i] = strength * F(15**0.5) * x * y * z
            batch[12 * _RUN + i] = strength * F(3.75**0.5) * z * (xx - yy)
            batch[13 * _RUN + i] = strength * F(0.375**0.5) * y * (F(5) * zz - F(1))
            batch[14 * _RUN + i] = strength * F(0.375**0.5) * x * (F(5) * zz - F(1))
            batch[15 * _RUN + i] = strength * z * (F(2.5) * zz - F(1.5))
        for harmonic in range(HARMONICS):
            field = out[harmonic, start:]
            for i in range(len(local)):
                field[i] = batch[harmonic * _RUN + i]


@kernel
def norms(at_1: Floats, at_2: Floats, at_4: Floats, at_8: Floats, features: Floats) -> None:
    """From batches of the fields at four blurs: per degree, the four norms and the three of their differences."""
    for b in range(len(features)):
        # Spelt out, so that each degree's loop over its harmonics has a constant length and unrolls.
        _degree_norms(0, at_1[b], at_2[b], at_4[b], at_8[b], features[b])
        _degree_norms(1, at_1[b], at_2[b], at_4[b], at_8[b], features[b])
        _degree_norms(2, at_1[b], at_2[b], at_4[b], at_8[b], features[b])
        _degree_norms(3, at_1[b], at_2[b], at_4[b], at_8[b], features[b])


@inlined
def _degree_norms(degree: int, at_1: Floats, at_2: Floats, at_4: Floats, at_8: Floats, out: Floats) -> None:
    for i in range(LANES):
        ball_1 = ball_2 = ball_4 = ball_8 = shell_2 = shell_4 = shell_8 = F(0)
        for harmonic in range(degree * degree, (degree + 1) * (degree + 1)):
            at = harmonic * LANES + i
            a, b, c, d = at_1[at], at_2[at], at_4[at], at_8[at]
            ball_1, ball_2, ball_4, ball_8 = ball_1 + a * a, ball_2 + b * b, ball_4 + c * c, ball_8 + d * d
            shell_2, shell_4, shell_8 = shell_2 + (b - a) ** 2, shell_4 + (c - b) ** 2, shell_8 + (d - c) ** 2
        for n, squared in enumerate((ball_1, ball_2, ball_4, ball_8, shell_2, shell_4, shell_8)):
            out[(7 * degree + n) * LANES + i] = np.sqrt(squared)
