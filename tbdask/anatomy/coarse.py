"""A scan on coarser voxels, where shapes are judged and noise is low."""

import numpy as np
from numpy.typing import NDArray

from tbdask.anatomy.box import Box, as_shape
from tbdask.anatomy.grid import Grid, Shape, Volume
from tbdask.anatomy.resample import Resampler

_ADULT_MM = (175.0, 255.0)  # the depth and width of small adult lungs


def block_means(hu: NDArray[np.int16], steps: Shape) -> NDArray[np.int16]:
    """Averaging, unlike sampling, keeps thin walls and quiets a sharp kernel's noise."""
    depth, height, width = (max(1, size // step) for size, step in zip(hu.shape, steps, strict=True))
    z, y, x = np.minimum(steps, hu.shape)
    means = np.empty((depth, height, width), np.int16)
    for index in range(depth):
        slab = hu[index * z : (index + 1) * z, : height * y, : width * x].reshape(z, height, y, -1)
        rows = slab.sum(axis=(0, 2), dtype=np.int32)
        means[index] = np.sum([rows[:, offset::x] for offset in range(x)], axis=0) // (z * y * x)
    return means


def cubic_voxels(ct: Volume[np.int16], box: Box, voxel_mm: float) -> Volume[np.float32]:
    """A box of the scan: block means of about this size, interpolated onto cubes of exactly this size."""
    spacing_mm, origin_mm = np.array(ct.grid.spacing_mm), box.cut_from(ct.grid).origin_mm
    steps = as_shape(np.clip(np.round(voxel_mm / spacing_mm), 1, box.shape))
    means = block_means(ct.voxels[box.slices], steps)
    blocks = _grid(means.shape, spacing_mm * steps, origin_mm + spacing_mm * np.subtract(steps, 1) / 2)
    shape = np.maximum(1, np.round(spacing_mm * box.shape / voxel_mm))
    cubes = _grid(shape, np.full(3, voxel_mm), origin_mm + (voxel_mm - spacing_mm) / 2)
    return Volume(Resampler(means, blocks, cubes).linear(Box.whole(cubes.shape)), cubes)


def labels_on(grid: Grid, labels: Volume[np.uint8]) -> NDArray[np.uint8]:
    """The nearest labels, in slabs, as the resampler copies all that one call reads."""
    resampler = Resampler(labels.voxels, labels.grid, grid)
    return np.concatenate([resampler.nearest(slab) for slab in Box.whole(grid.shape).split((8, *grid.shape[1:]))])


def around(box: Box, grid: Grid, margin_mm: float) -> Box:
    """A box and a margin, within the grid."""
    margin = np.ceil(margin_mm / np.array(grid.spacing_mm))
    return Box(as_shape(box.start - margin), as_shape(box.stop + margin)).overlap(Box.whole(grid.shape))


def chest_scale(lungs: Box, grid: Grid) -> float:
    """1 for an adult and less for a child. Anatomical lengths are stated for an adult, and shrink by this."""
    extent_mm = np.multiply(lungs.shape, grid.spacing_mm)[1:]
    return float(np.clip((extent_mm / _ADULT_MM).max(), 0.3, 1))


def _grid(
    shape: Shape | NDArray[np.floating], spacing_mm: NDArray[np.floating], origin_mm: NDArray[np.floating]
) -> Grid:
    return Grid(as_shape(shape), tuple(spacing_mm.tolist()), tuple(origin_mm.tolist()))
