"""Fourier histograms of oriented gradients (after Liu et al. 2014): 28 rotation-invariant values a voxel.

The gradient's direction is written in 16 real spherical harmonics, weighted by its locally normalised strength, and
blurred at σ = 1, 2, 4 and 8 mm. Each degree gives the norm at each blur, and of each step from one blur to the next.

A tile computes the two narrow blurs itself. The wide ones reach too far for that. Gaussians compose, so each is done
in two halves: one on the way down to a reduced grid, once per scan, and one on the way back up to a tile.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from tbdask.anatomy.box import Box, as_shape
from tbdask.anatomy.filters import filter_bank, gaussian_taps
from tbdask.anatomy.grid import Shape
from tbdask.arrays import Floats, Indices
from tbdask.texture.batches import LANES, Batches
from tbdask.texture.harmonics import DEGREES, HARMONICS, harmonic_fields, norms, reduced_fields
from tbdask.texture.reduced import Bridge, Patch, Positions, Reduced, across, multiply

FEATURES = 7 * DEGREES
REACH_MM = 22  # gradients further from a voxel than this add next to nothing to its widest blur

_GRADIENT_RADIUS, _BLUR_RADIUS, _ENERGY_RADIUS = 3, 6, 10
_NARROW_BLURS = ((1, 3), (2, _BLUR_RADIUS))  # σ and radius
_HALF_OF_4_MM, _HALF_OF_8_MM = 4 / 2**0.5, 8 / 2**0.5  # two such blurs make the whole one
_STEP_4_MM, _STEP_8_MM = 3.75, 7.0  # between the nodes of their reduced grids
_ROWS = 48  # of a column of a slab, which is `LANES` wide

HALO = _GRADIENT_RADIUS + _BLUR_RADIUS
SLAB_HALO = _GRADIENT_RADIUS + _ENERGY_RADIUS


@dataclass(frozen=True)
class SlabBlurs:
    """One slab's share of the gradient's energy and of the fields, blurred halfway to 4 mm."""

    energy: Patch
    fields: Patch


@dataclass(frozen=True)
class WideBlurs:
    energy_at_4_mm: Reduced
    fields_at_4_mm: Reduced
    fields_at_8_mm: Reduced


def slab_blurs(hu: Floats, slab: Box, shape: Shape, regions: Indices) -> SlabBlurs:
    """What `slab` adds to the wide blurs of a box of `shape`, near the `regions`: [region, start or stop, axis].

    `hu` covers the slab and `SLAB_HALO` around it.
    """
    voxels, nodes = _voxels(shape), _nodes(shape, _STEP_4_MM)
    down = Bridge.gaussian(voxels, nodes, _HALF_OF_4_MM, 1 / _STEP_4_MM)
    energy, fields = Patch.zeros(down.footprint(Box.whole(shape)), 1), Patch.zeros(down.footprint(slab), HARMONICS)
    covered, gradients = slab.grown(SLAB_HALO), {}
    for column in _columns(slab.grown(_ENERGY_RADIUS).overlap(Box.whole(shape)), regions):
        gradient = _gradient(hu[column.grown(_GRADIENT_RADIUS).within(covered)])
        energy.add(down.reduce(np.einsum("c...,c...->...", gradient, gradient)[np.newaxis], column))
        if all((inside := column.overlap(slab)).shape):
            gradients[inside] = gradient[:, *inside.within(column)].copy()
    energy_at_4_mm = Reduced(energy, Bridge.gaussian(voxels, nodes, _HALF_OF_4_MM))
    for column, gradient in gradients.items():
        fields.add(_reduced_fields(gradient, energy_at_4_mm.expand(column)[0], column, down))
    # The energy is complete in the planes that lie in the slab. The others are the neighbours' to give.
    energy.values[:, (nodes[0] < slab.start[0]) | (nodes[0] >= slab.stop[0])] = 0
    return SlabBlurs(energy, fields)


def join_blurs(slabs: Sequence[SlabBlurs], shape: Shape) -> WideBlurs:
    energy = Patch.zeros(slabs[0].energy.box, 1)
    fields = Patch.zeros(Box.enclosing(slab.fields.box for slab in slabs), HARMONICS)
    for slab in slabs:
        energy.add(slab.energy)
        fields.add(slab.fields)
    voxels, nodes, fewer_nodes = _voxels(shape), _nodes(shape, _STEP_4_MM), _nodes(shape, _STEP_8_MM)
    sigma_to_go = (_HALF_OF_8_MM**2 - _HALF_OF_4_MM**2) ** 0.5
    wider = Bridge.gaussian(nodes, fewer_nodes, sigma_to_go, _STEP_4_MM / _STEP_8_MM).reduce(fields.values, fields.box)
    up, further_up = Bridge.gaussian(voxels, nodes, _HALF_OF_4_MM), Bridge.gaussian(voxels, fewer_nodes, _HALF_OF_8_MM)
    return WideBlurs(Reduced(energy, up), Reduced(fields, up), Reduced(wider, further_up))


def moments(hu: Floats, block: Box, wide: WideBlurs, batches: Batches) -> Floats:
    """Of the 28 features in a tile. `hu` covers `block`, which holds the tile and `HALO` around it."""
    tile = batches.tile
    gradient = _gradient(hu[tile.grown(HALO).within(block)])
    fields = harmonic_fields(gradient, wide.energy_at_4_mm.expand(tile.grown(_BLUR_RADIUS)))
    at_1, at_2 = (batches.blur(fields, gaussian_taps(sigma, radius)) for sigma, radius in _NARROW_BLURS)
    at_4, at_8 = (reduced.expand_into(batches) for reduced in (wide.fields_at_4_mm, wide.fields_at_8_mm))
    return batches.moments(norms, FEATURES, at_1, at_2, at_4, at_8)


def _columns(box: Box, regions: Indices) -> Iterator[Box]:
    """Narrow blocks that hold every voxel of `box` within reach of a region, and few others."""
    for column in box.split((box.shape[0], _ROWS, LANES)):
        starts = np.maximum(regions[:, 0] - REACH_MM, column.start)
        stops = np.minimum(regions[:, 1] + REACH_MM, column.stop)
        if (near := (starts < stops).all(axis=1)).any():
            yield Box(as_shape(starts[near].min(axis=0)), as_shape(stops[near].max(axis=0)))


def _reduced_fields(gradient: Floats, energy: Floats, box: Box, down: Bridge) -> Patch:
    footprint, (along_z, along_y, along_x) = down.between(box)
    lanes = multiply(along_y[0].T, reduced_fields(gradient, energy, along_z[0].T), axis=0)
    return Patch(footprint, across(lanes[..., : box.shape[2]], along_x[0]).transpose(2, 1, 0, 3))


def _voxels(shape: Shape) -> Positions:
    return [np.arange(float(length)) for length in shape]


def _nodes(shape: Shape, step_mm: float) -> Positions:
    return [np.arange(-2 * step_mm, length + 2 * step_mm, step_mm) for length in shape]


def _gradient(hu: Floats) -> Floats:
    smooth, slope = (gaussian_taps(1, _GRADIENT_RADIUS, derivative=derivative) for derivative in (False, True))
    filters = (slope, smooth, smooth), (smooth, slope, smooth), (smooth, smooth, slope)
    return filter_bank(hu, filters, _GRADIENT_RADIUS)
