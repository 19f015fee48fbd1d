"""Fourier histograms of oriented gradients (after Liu et al. 2014): 28 rotation-invariant values a voxel.

The gradient's direction is written in 16 real spherical harmonics, weighted by its locally normalised strength, and
blurred at σ = 1, 2, 4 and 8 mm. Each degree gives the norm at each blur, and of each step from one blur to the next.

A tile computes the two narrow blurs itself. The wide ones reach too far for that. Gaussians compose, so each is done
in two halves: one on the way down to a reduced grid, once per scan, and one on the way back up to a tile.
"""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tbdask.anatomy.box import Box
from tbdask.anatomy.filters import Floats, correlate, filter_bank, gaussian_taps
from tbdask.anatomy.grid import Shape
from tbdask.compiled import inlined, kernel
from tbdask.texture.batches import LANES, Batches, empty_like
from tbdask.texture.reduced import Bridge, Patch

FEATURES = 28
HARMONICS = 16
NOISE_FLOOR_HU_PER_MM = 10.0
REACH_MM = 26  # gradients further from a voxel than this add next to nothing to its widest blur

_GRADIENT_RADIUS = 4
_NARROW_BLURS = ((1, 3), (2, 7))  # σ and radius
_BLUR_RADIUS = _NARROW_BLURS[-1][1]
_ENERGY_RADIUS = 13
_STEP_MM, _HALF_SIGMA, _HALF_RADIUS = 3.5, 8**0.5, 11
_BLOCK = (24, 32, 64)

HALO = _GRADIENT_RADIUS + _BLUR_RADIUS
SLAB_HALO = _GRADIENT_RADIUS + _ENERGY_RADIUS

F = np.float32


@dataclass(frozen=True)
class WideBlurs:
    """The gradient's energy and the harmonic fields on the reduced grid, or one slab's share of them."""

    shape: Shape
    energy: Patch
    fields: Patch


def slab_blurs(hu: Floats, slab: Box, shape: Shape) -> WideBlurs:
    """What `slab` adds to the wide blurs of a box of `shape`. `hu` covers the slab and `SLAB_HALO` around it."""
    down, up, _ = _bridges(shape)
    around = slab.grown(_ENERGY_RADIUS)
    gradient = _gradient(hu)
    energy, own_energy = Patch.zeros(down.footprint(Box.whole(shape)), 1), Patch.zeros(down.footprint(slab), 1)
    fields = Patch.zeros(own_energy.box, HARMONICS)
    for block in around.overlap(Box.whole(shape)).split((32, 64, 1024)):
        part = gradient[:, *block.within(around)]
        energy.add(down.reduce(np.einsum("c...,c...->...", part, part)[np.newaxis], block))
    for block in slab.split(_BLOCK):
        part = np.ascontiguousarray(gradient[:, *block.within(around)])
        own_energy.add(down.reduce(np.einsum("c...,c...->...", part, part)[np.newaxis], block))
        fields.add(down.reduce(_harmonic_fields(part, up.expand(energy, block)), block))
    return WideBlurs(shape, own_energy, fields)


def join_blurs(slabs: Sequence[WideBlurs]) -> WideBlurs:
    shape = slabs[0].shape
    whole = _bridges(shape)[0].footprint(Box.whole(shape))
    joined = WideBlurs(shape, Patch.zeros(whole, 1), Patch.zeros(whole, HARMONICS))
    for slab in slabs:
        joined.energy.add(slab.energy)
        joined.fields.add(slab.fields)
    return joined


def invariants(hu: Floats, block: Box, wide: WideBlurs, tile: Box, batches: Batches) -> Floats:
    """The 28 features in a tile. `hu` covers `block`, which holds the tile and `HALO` around it."""
    _, to_4_mm, to_8_mm = _bridges(wide.shape)
    gradient = _gradient(hu[tile.grown(HALO).within(block)])
    fields = _harmonic_fields(gradient, to_4_mm.expand(wide.energy, tile.grown(_BLUR_RADIUS)))
    blurs = []
    blurred = np.empty((HARMONICS, *tile.shape), np.float32)
    for sigma, radius in _NARROW_BLURS:
        for field, out in zip(fields, blurred, strict=True):
            correlate(field, [gaussian_taps(sigma, radius)] * 3, _BLUR_RADIUS, out)
        blurs.append(batches.gather(blurred))
    blurs += [batches.gather(bridge.expand(wide.fields, tile)) for bridge in (to_4_mm, to_8_mm)]
    features = empty_like(blurs[0], FEATURES)
    _norms(blurs[0], blurs[1], blurs[2], blurs[3], features)
    return features


@functools.lru_cache(maxsize=4)
def _bridges(shape: Shape) -> tuple[Bridge, Bridge, Bridge]:
    """The half blur down to the reduced grid, and the two up from it that complete σ = 4 and 8 mm."""

    def bridge(sigma: float, radius: float, gain: float) -> Bridge:
        matrices = []
        for length in shape:
            distance = np.arange(length)[:, np.newaxis] - np.arange(-_HALF_RADIUS, length + _HALF_RADIUS, _STEP_MM)
            weights = np.exp(-0.5 * (distance / sigma) ** 2) * gain / (sigma * math.sqrt(2 * math.pi))
            matrices.append((weights * (abs(distance) < radius))[np.newaxis])
        return Bridge(matrices)

    return (
        bridge(_HALF_SIGMA, _HALF_RADIUS, 1),
        bridge(_HALF_SIGMA, _HALF_RADIUS, _STEP_MM),
        bridge(math.sqrt(8**2 - _HALF_SIGMA**2), 28, _STEP_MM),
    )


def _gradient(hu: Floats) -> Floats:
    smooth, slope = (gaussian_taps(1, _GRADIENT_RADIUS, derivative=derivative) for derivative in (False, True))
    filters = (slope, smooth, smooth), (smooth, slope, smooth), (smooth, smooth, slope)
    return filter_bank(hu, filters, _GRADIENT_RADIUS)


def _harmonic_fields(gradient: Floats, energy: Floats) -> Floats:
    fields = np.empty((HARMONICS, *gradient.shape[1:]), np.float32)
    _harmonics(gradient.reshape(3, -1), energy.reshape(-1), fields.reshape(HARMONICS, -1))
    return fields


@kernel
def _harmonics(gradient: Floats, energy: Floats, out: Floats) -> None:
    """Strength times the real spherical harmonics, whose squares sum to 1 in each degree."""
    for i in range(len(energy)):
        x, y, z = gradient[0, i], gradient[1, i], gradient[2, i]
        length = max(np.sqrt(x * x + y * y + z * z), F(1e-6))
        x, y, z = x / length, y / length, z / length
        strength = length / np.sqrt(energy[i] + F(NOISE_FLOOR_HU_PER_MM**2))
        xx, yy, zz = x * x, y * y, z * z
        out[0, i] = strength
        out[1, i] = strength * x
        out[2, i] = strength * y
        out[3, i] = strength * z
        out[4, i] = strength * F(3**0.5) * x * y
        out[5, i] = strength * F(3**0.5) * y * z
        out[6, i] = strength * F(3**0.5) * x * z
        out[7, i] = strength * F(0.75**0.5) * (xx - yy)
        out[8, i] = strength * (F(1.5) * zz - F(0.5))
        out[9, i] = strength * F(0.625**0.5) * y * (F(3) * xx - yy)
        out[10, i] = strength * F(0.625**0.5) * x * (xx - F(3) * yy)
        out[11, i] = strength * F(15**0.5) * x * y * z
        out[12, i] = strength * F(3.75**0.5) * z * (xx - yy)
        out[13, i] = strength * F(0.375**0.5) * y * (F(5) * zz - F(1))
        out[14, i] = strength * F(0.375**0.5) * x * (F(5) * zz - F(1))
        out[15, i] = strength * z * (F(2.5) * zz - F(1.5))


@kernel
def _norms(at_1: Floats, at_2: Floats, at_4: Floats, at_8: Floats, features: Floats) -> None:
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
