"""Mean and standard deviation of all 68 texture channels per region, in steps that can run apart.

    slabs ─ slab_scales ─▶ join_scales ─▶ chunks ─ chunk_moments ─▶ join_moments

The channels never exist as volumes: a chunk works through small tiles and keeps only sums.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.fft import next_fast_len

from tbdask.anatomy.box import Box, as_shape
from tbdask.anatomy.contacts import region_extents
from tbdask.anatomy.grid import Grid, Shape
from tbdask.anatomy.resample import Resampler
from tbdask.arrays import Floats, Indices
from tbdask.texture import fhog, riesz
from tbdask.texture.batches import Batches
from tbdask.texture.reduced import Reduced

# Gives HU on any block of the 1 mm grid, even one that reaches outside it.
ReadHU = Callable[[Box], Floats]

VECTORS = {
    "fhog_mean": fhog.FEATURES,
    "fhog_std": fhog.FEATURES,
    "riesz_mean": riesz.FEATURES,
    "riesz_std": riesz.FEATURES,
}

_TILE = (48, 48, 80)


@dataclass(frozen=True)
class SlabScales:
    spectra: riesz.Spectrum
    blurs: fhog.SlabBlurs | None


@dataclass(frozen=True)
class CoarseScales:
    """All that a chunk needs from beyond its halo."""

    bands: list[Reduced]
    blurs: fhog.WideBlurs


@dataclass(frozen=True)
class Moments:
    """Per region, from 0 for the background: its voxel count, and each channel's sum and sum of squares."""

    counts: NDArray[np.int64]
    sums: NDArray[np.float64]


def regional_texture(hu: Floats, regions: NDArray[np.uint16], chunk_mm: int = 160) -> dict[str, Floats]:
    """The four `VECTORS` for volumes in memory, by the same steps. Regions are numbered from 1, without gaps."""
    shape = as_shape(hu.shape)
    grid, whole = Grid(shape, (1, 1, 1)), Box.whole(shape)
    read, count = Resampler(hu, grid, grid).linear, int(regions.max())
    occupied = whole.tightened(regions)
    if not occupied or regions.shape != shape or not np.bincount(regions[occupied.slices].ravel())[1:].all():
        raise ValueError("`regions` must have the shape of `hu`, and use every number from 1 to its largest.")
    if occupied.overlap(whole.grown(-fhog.REACH_MM)) != occupied:
        raise ValueError(f"The regions must keep {fhog.REACH_MM} voxels from every face. Pad both volumes.")
    boxes = region_extents(regions).boxes
    coarse = join_scales([slab_scales(read, slab, shape, boxes) for slab in slabs(shape, chunk_mm)], shape)
    parts = [chunk_moments(read, chunk, regions[chunk.slices], count, coarse) for chunk in chunks(occupied, chunk_mm)]
    return by_vector(join_moments(parts))


def slabs(shape: Shape, chunk_mm: int) -> list[Box]:
    """Half as thick as chunks: they span the whole box, and set a worker's peak memory."""
    return Box.whole(shape).split((chunk_mm // 2, shape[1], shape[2]))


def chunks(box: Box, chunk_mm: int) -> list[Box]:
    return box.split((chunk_mm, chunk_mm, chunk_mm))


def slab_scales(read: ReadHU, slab: Box, shape: Shape, regions: Indices) -> SlabScales:
    """`regions` are the boxes of all regions, as `region_extents` gives them."""
    lungs = Box(as_shape(regions[:, 0].min(axis=0)), as_shape(regions[:, 1].max(axis=0)))
    near = slab.overlap(lungs.grown(fhog.REACH_MM))
    block = Box.enclosing([slab, near.grown(fhog.SLAB_HALO)])
    hu = read(block)
    spectra = riesz.plane_spectra(hu[slab.within(block)])
    if not all(near.shape):
        return SlabScales(spectra, None)
    return SlabScales(spectra, fhog.slab_blurs(hu[near.grown(fhog.SLAB_HALO).within(block)], near, shape, regions))


def join_scales(parts: Sequence[SlabScales], shape: Shape) -> CoarseScales:
    return CoarseScales(
        riesz.coarse_bands([part.spectra for part in parts], shape),
        fhog.join_blurs([part.blurs for part in parts if part.blurs], shape),
    )


def chunk_moments(read: ReadHU, chunk: Box, regions: NDArray[Any], count: int, coarse: CoarseScales) -> Moments:
    """`regions` fills `chunk` with numbers up to `count`, and with 0 where there is nothing to measure."""
    moments = Moments(np.zeros(count + 1, np.int64), np.zeros((count + 1, fhog.FEATURES + riesz.FEATURES, 2)))
    occupied = chunk.tightened(regions)
    if occupied is None:
        return moments
    block = with_halo(occupied)
    hu = read(block)
    fine = riesz.fine_potential(hu)
    for batches in tiles(occupied, regions[occupied.within(chunk)]):
        sums = fhog.moments(hu, block, coarse.blurs, batches), *riesz.moments(fine, block, coarse.bands, batches)
        moments.counts[batches.members] += batches.counts()
        moments.sums[batches.members] += np.concatenate(sums, axis=1)
    return moments


def with_halo(box: Box) -> Box:
    """Grown further, to a fast FFT size."""
    block = box.grown(max(fhog.HALO, riesz.HALO))
    return Box.at(block.start, (next_fast_len(length, real=True) for length in block.shape))


def tiles(box: Box, regions: NDArray[Any]) -> Iterator[Batches]:
    for cell in box.split(_TILE):
        if tile := cell.tightened(regions[cell.within(box)]):
            yield Batches(tile, regions[tile.within(box)])


def join_moments(parts: Sequence[Moments]) -> Floats:
    """[region − 1, mean or deviation, channel]"""
    counts = np.sum([part.counts for part in parts], axis=0)[1:, np.newaxis]
    sums, squares = np.moveaxis(np.sum([part.sums for part in parts], axis=0)[1:], -1, 0)
    mean = sums / counts
    return np.stack([mean, np.sqrt(np.maximum(squares / counts - mean**2, 0))], axis=1, dtype=np.float32)


def by_vector(statistics: Floats) -> dict[str, Floats]:
    """The result of `join_moments` as the four `VECTORS`, each [region − 1, channel]."""
    families = np.split(statistics, [fhog.FEATURES], axis=2)
    return dict(zip(VECTORS, (family[:, n] for family in families for n in range(2)), strict=True))
