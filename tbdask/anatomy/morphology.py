"""Boxes, neighbourhoods and connected pieces: the few operations that finding the lungs is built from."""

from collections.abc import Iterator
from typing import Any

import cc3d
import edt
import numpy as np
from numpy.typing import NDArray

from tbdask.anatomy.box import Box
from tbdask.anatomy.grid import Scalar, Shape, Vector
from tbdask.arrays import Indices, Mask

Labels = NDArray[np.unsignedinteger]
Slices = tuple[slice, ...]

AXIAL = (1, 2)
REDUCED_MM = 2.5


def reduction(spacing_mm: Vector) -> tuple[Shape, Vector]:
    """Whole steps that lead to a grid of about `REDUCED_MM`, and that grid's spacing."""
    z, y, x = (max(1, round(REDUCED_MM / mm)) for mm in spacing_mm)
    return (z, y, x), (z * spacing_mm[0], y * spacing_mm[1], x * spacing_mm[2])


def bounding_box(voxels: NDArray[Any], margin: int = 0) -> Slices:
    """The index of the voxels that are not zero and a margin around them, or of everything if there are none."""
    whole = Box.whole(voxels.shape)
    return (whole.tightened(voxels) or whole).grown(margin).overlap(whole).slices


def dilate(voxels: NDArray[Scalar], axes: tuple[int, ...] = (0, 1, 2), *, times: int = 1) -> NDArray[Scalar]:
    """The maximum over three voxels along each axis. Shifted views are far faster than SciPy's general filter."""
    return _sweep(np.maximum, voxels, axes * times)


def erode(voxels: NDArray[Scalar], axes: tuple[int, ...] = (0, 1, 2), *, times: int = 1) -> NDArray[Scalar]:
    """The minimum over three voxels along each axis. Nothing is worn away from the array's own faces."""
    return _sweep(np.minimum, voxels, axes * times)


def _sweep(choose: np.ufunc, voxels: NDArray[Scalar], axes: tuple[int, ...]) -> NDArray[Scalar]:
    for axis in axes:
        source, voxels = voxels.swapaxes(0, axis), voxels.copy()
        target = voxels.swapaxes(0, axis)
        choose(target[1:], source[:-1], out=target[1:])
        choose(target[:-1], source[1:], out=target[:-1])
    return voxels


def depth_mm(mask: Mask, spacing_mm: Vector) -> NDArray[np.float32]:
    """Each voxel's distance from the nearest one outside the mask or beyond the array."""
    return np.asarray(edt.edt(np.ascontiguousarray(mask), anisotropy=spacing_mm, black_border=True))


def close(mask: Mask, radius_mm: float, spacing_mm: Vector) -> Mask:
    """Fill whatever a ball of this radius, rolled over the outside of the mask, cannot enter."""
    margins = np.ceil(radius_mm / np.array(spacing_mm)).astype(int)
    outside = ~np.pad(mask, np.stack([margins, margins], axis=1))
    closed = depth_mm(edt.edt(outside, anisotropy=spacing_mm) <= radius_mm, spacing_mm) > radius_mm
    return closed[tuple(slice(margin, -margin) for margin in margins)]


def pieces(mask: Mask) -> Labels:
    """Number the mask's face-connected pieces from 1."""
    return np.asarray(cc3d.connected_components(np.ascontiguousarray(mask), connectivity=6))


def largest_piece(mask: Mask) -> Mask:
    labels = pieces(mask)
    return mask & np.equal(labels, counts(labels, mask).argmax())


def piece_at(mask: Mask, place: Indices) -> Mask:
    """One voxel, and all of the mask that is joined to it."""
    seed = np.zeros(mask.shape, bool)
    seed[tuple(place)] = True
    labels = pieces(mask | seed)
    return np.asarray(labels == labels[tuple(place)])


def counts(labels: Labels, where: Mask) -> NDArray[np.intp]:
    """For every label from 0, how many of its voxels lie in a mask."""
    return np.bincount(labels[where], minlength=int(labels.max()) + 1)


def sections(mask: Mask) -> Labels:
    """Number the pieces within each slice of the first axis, with no number used in two slices."""
    parted = np.pad(mask, ((0, 0), (0, 1), (0, 0)))
    labels = cc3d.connected_components(parted.reshape(-1, mask.shape[2]), connectivity=4)
    return np.asarray(labels).reshape(parted.shape)[:, :-1]


def holes(mask: Mask, axis: int) -> Mask:
    """What the mask encloses in the slices across an axis."""
    gaps = sections(np.pad(~mask.swapaxes(0, axis), ((0, 0), (1, 1), (1, 1)), constant_values=True))
    return ~mask & np.not_equal(gaps[:, 1:-1, 1:-1], gaps[:, :1, :1]).swapaxes(0, axis)


def distance_mm(mask: Mask, spacing_mm: Vector) -> NDArray[np.float32]:
    """Each voxel's distance from the nearest one in the mask. Infinite if the mask is empty."""
    if not mask.any():
        return np.full(mask.shape, np.inf, np.float32)
    return np.asarray(edt.edt(np.ascontiguousarray(~mask), anisotropy=spacing_mm))


def touched(mask: Mask, seeds: Mask) -> Mask:
    """The pieces of a mask that hold a seed."""
    labels = pieces(mask)
    return np.asarray((counts(labels, seeds & mask) > 0)[labels])


def spread(seeds: Mask, within: Mask, steps: int) -> Mask:
    """Grow the seeds through a mask by so many voxels, to faces and to corners in turn, which is nearly round."""
    grown = np.zeros(seeds.shape, bool)
    if seeds.any():
        box = bounding_box(seeds, steps)
        part, room = seeds[box] & within[box], within[box]
        for step in range(steps):
            part = room & (dilate(part) if step % 2 else dilate(part, (0,)) | dilate(part, (1,)) | dilate(part, (2,)))
        grown[box] = part
    return grown


def each_piece(mask: Mask, margin: int = 0, least: int = 1) -> Iterator[tuple[Slices, Mask]]:
    """Every piece of at least so many voxels: the index of its box and a margin, and its voxels there."""
    labels = pieces(mask)
    statistics = cc3d.statistics(labels, no_slice_conversion=True)
    for label in np.flatnonzero(statistics["voxel_counts"][1:] >= least) + 1:
        ends = statistics["bounding_boxes"][label].reshape(3, 2).tolist()
        box = tuple(slice(max(0, first - margin), last + 1 + margin) for first, last in ends)
        yield box, labels[box] == label


def between(mask: Mask, axis: int) -> Mask:
    """From the first voxel of a mask to the last, on every line along an axis."""
    size = mask.shape[axis]
    index = np.arange(size, dtype=np.int16).reshape(-1, *[1] * (2 - axis))
    first, from_end = (line.argmax(axis, keepdims=True).astype(np.int16) for line in (mask, np.flip(mask, axis)))
    return np.asarray(mask.any(axis, keepdims=True) & (index >= first) & (index < size - from_end))
