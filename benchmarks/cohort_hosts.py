"""Chests without disease made from real scans, and copies of them that differ in build."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from tbdask.anatomy.box import Box, as_shape
from tbdask.anatomy.grid import LEFT, RIGHT, Grid, Volume
from tbdask.inputs.scans import THICK_SLICE_MM
from tbdask.phantom.scanner import as_hu

Chest = tuple[Volume[np.int16], NDArray[np.uint8]]

_MARGIN_MM = (20, 50, 50)
_MEDIASTINUM_MM = 20  # over which one side's warp gives way to the other's


def cropped(ct: Volume[np.int16], lungs: NDArray[np.uint8]) -> Chest:
    whole = Box.whole(lungs.shape)
    tight, margin = whole.tightened(lungs) or whole, np.ceil(np.divide(_MARGIN_MM, ct.grid.spacing_mm))
    box = Box(as_shape(tight.start - margin), as_shape(tight.stop + margin)).overlap(whole)
    return Volume(ct.voxels[box.slices], box.cut_from(ct.grid)), lungs[box.slices]


def mirrored(ct: Volume[np.int16], lungs: NDArray[np.uint8], side: int) -> Chest:
    """One half of the chest, and its reflection in place of the other."""
    midline = _midline(lungs)
    half = np.arange(midline, lungs.shape[2]) if side == RIGHT else np.arange(midline)[::-1]
    columns = np.concatenate([half[::-1], half])
    sides = np.repeat(np.array([LEFT, RIGHT], np.uint8), len(half))
    voxels = ct.voxels[..., columns]
    return Volume(voxels, replace(ct.grid, shape=as_shape(voxels.shape))), (lungs[..., columns] > 0) * sides


def thinned(ct: Volume[np.int16], lungs: NDArray[np.uint8]) -> Chest:
    """Interpolated, if its slices are thicker than the findings are meant for."""
    slice_mm, y_mm, x_mm = ct.grid.spacing_mm
    parts = int(np.ceil(slice_mm / THICK_SLICE_MM))
    if parts == 1:
        return ct, lungs
    depth, _, width = lungs.shape
    z = (np.arange(depth * parts)[:, None] + 0.5) / parts - 0.5
    return _resampled(ct, lungs, z, np.arange(width, dtype=np.float64), (slice_mm / parts, y_mm, x_mm))


def reshaped(ct: Volume[np.int16], lungs: NDArray[np.uint8], kept: Mapping[int, float], zoom: float) -> Chest:
    """Each lung keeps about that share of its volume: its half of the chest narrows, and its diaphragm rises.

    Then the pixels grow by `zoom`.
    """
    (depth, _, width), (slice_mm, y_mm, x_mm) = lungs.shape, ct.grid.spacing_mm
    from_midline = np.arange(width) - (_midline(lungs) - 0.5)
    rightness = (1 + np.tanh(from_midline * x_mm / _MEDIASTINUM_MM)) / 2
    x = np.arange(width) + from_midline * (np.where(from_midline > 0, kept[RIGHT], kept[LEFT]) ** -0.4 - 1)
    heights = (rightness * kept[RIGHT] + (1 - rightness) * kept[LEFT]) ** 0.6
    below = np.cumsum(np.count_nonzero(lungs, axis=(1, 2)))
    base, apex = np.searchsorted(below, [0.01 * below[-1], below[-1]])
    knots = [-1, base, apex, depth]
    bases = np.maximum(apex - (apex - base) * heights, -0.5)
    z = np.stack([np.interp(np.arange(depth), [-1, moved, apex, depth], knots) for moved in bases], axis=1)
    return _resampled(ct, lungs, z, x, (slice_mm, zoom * y_mm, zoom * x_mm))


def _midline(lungs: NDArray[np.uint8]) -> int:
    """The first column right of the middle of the rib cage, in the slices where that is widest."""
    columns = lungs.any(axis=1)
    columns = columns[columns.any(axis=1)]
    first, stop = columns.argmax(axis=1), columns.shape[1] - columns[:, ::-1].argmax(axis=1)
    return round(np.median((first + stop)[stop - first >= np.median(stop - first)]) / 2)


def _resampled(
    ct: Volume[np.int16],
    lungs: NDArray[np.uint8],
    z: NDArray[np.float64],
    x: NDArray[np.float64],
    spacing_mm: tuple[float, float, float],
) -> Chest:
    """Slice k and column i are read at slice z[k, i] and column x[i]. Whole rows move, which is cheap."""
    depth, _, width = lungs.shape
    z, x = z.clip(0, depth - 1), x.clip(0, width - 1)
    rows = np.ascontiguousarray(ct.voxels.swapaxes(1, 2))
    hu = sum(
        rows[slices, columns] * (z_share * x_share).astype(np.float32)[..., None]
        for slices, z_share in _neighbours(z)
        for columns, x_share in _neighbours(x)
    )
    sides = lungs.swapaxes(1, 2)[z.round().astype(int), x.round().astype(int)]
    voxels, sides = (np.ascontiguousarray(array.swapaxes(1, 2)) for array in (as_hu(np.asarray(hu)), sides))
    return Volume(voxels, Grid(as_shape(voxels.shape), spacing_mm, ct.grid.origin_mm)), sides


def _neighbours(positions: NDArray[np.float64]) -> list[tuple[NDArray[np.int_], NDArray[np.float64]]]:
    return [(np.floor(positions).astype(int), 1 - positions % 1), (np.ceil(positions).astype(int), positions % 1)]
