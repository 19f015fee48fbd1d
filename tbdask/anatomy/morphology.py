"""Boxes, neighbourhoods and connected pieces: the few operations that finding the lungs is built from."""

import math
from collections.abc import Iterator
from typing import Any

import cc3d
import edt
import numpy as np
from numpy.typing import NDArray

from tbdask.anatomy.box import Box
from tbdask.anatomy.distances import squared_distance_mm2
from tbdask.anatomy.grid import Shape, Vector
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


def dilate[Scalar: np.generic](
    voxels: NDArray[Scalar], axes: tuple[int, ...] = (0, 1, 2), *, times: int = 1
) -> NDArray[Scalar]:
    """The maximum over three voxels along each axis. Shifted views are far faster than SciPy's general filter."""
    return _sweep(np.maximum, voxels, axes * times)


def erode[Scalar: np.generic](
    voxels: NDArray[Scalar], axes: tuple[int, ...] = (0, 1, 2), *, times: int = 1
) -> NDArray[Scalar]:
    """The minimum over three voxels along each axis. Nothing is worn away from the array's own faces."""
    return _sweep(np.minimum, voxels, axes * times)


def _sweep[Scalar: np.generic](choose: np.ufunc, voxels: NDArray[Scalar], axes: tuple[int, ...]) -> NDArray[Scalar]:
    """Shifting the flattened array makes one long loop. It wraps around at the two faces, which are then redone."""
    for axis in (axis for axis in axes if voxels.shape[axis] > 1):
        source, voxels = np.ascontiguousarray(voxels), np.empty(voxels.shape, voxels.dtype)
        step, flat = math.prod(source.shape[axis + 1 :]), source.ravel()
        middle = voxels.ravel()[step:-step]
        choose(flat[: -2 * step], flat[2 * step :], out=middle)
        choose(middle, flat[step:-step], out=middle)
        old, new = source.swapaxes(0, axis), voxels.swapaxes(0, axis)
        new[0], new[-1] = choose(old[0], old[1]), choose(old[-1], old[-2])
    return voxels


def depth_mm(mask: Mask, spacing_mm: Vector) -> NDArray[np.float32]:
    """Each voxel's distance from the nearest one outside the mask or beyond the array."""
    return np.asarray(edt.edt(np.ascontiguousarray(mask), anisotropy=spacing_mm, black_border=True))


def close(mask: Mask, radius_mm: float, spacing_mm: Vector) -> Mask:
    """Fill whatever a ball of this radius, rolled over the outside of the mask, cannot enter."""
    margins = np.ceil(radius_mm / np.array(spacing_mm)).astype(int)
    padded, limit_mm = np.pad(mask, np.stack([margins, margins], axis=1)), radius_mm + 1
    closed = distance_mm(distance_mm(padded, spacing_mm, limit_mm) > radius_mm, spacing_mm, limit_mm) > radius_mm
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


def distance_mm(mask: Mask, spacing_mm: Vector, limit_mm: float = np.inf) -> NDArray[np.float32]:
    """Each voxel's distance from the nearest one in the mask, or the limit if that is less. A low limit saves time."""
    if not mask.any():
        return np.full(mask.shape, limit_mm, np.float32)
    squares = squared_distance_mm2(mask, spacing_mm, limit_mm)
    return np.sqrt(squares, out=squares)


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
    if not mask.any():
        return
    outer = bounding_box(mask, margin)
    labels, corner = pieces(mask[outer]), [span.start for span in outer]
    sizes, starts, stops = _extents(labels, mask[outer])
    starts, stops = np.maximum(0, starts - margin), stops + margin
    for label in (np.flatnonzero(sizes[1:] >= least) + 1).tolist():
        box = tuple(map(slice, (starts[label] + corner).tolist(), (stops[label] + corner).tolist(), strict=True))
        yield box, labels[tuple(map(slice, starts[label], stops[label], strict=True))] == label


def _extents(labels: Labels, mask: Mask) -> tuple[Indices, Indices, Indices]:
    """Each piece's size and the corners of its box. They are read from its runs along x, far fewer than its voxels."""
    changes = places_of(np.diff(mask, prepend=False, append=False))
    firsts, ends = changes[::2], changes[1::2] + np.array([1, 1, 0])
    owners = labels[tuple(firsts.T)].astype(np.intp)
    sizes = np.bincount(owners, ends[:, 2] - firsts[:, 2]).astype(np.intp)
    starts, stops = np.full((3, len(sizes)), mask.size), np.zeros((3, len(sizes)), np.intp)
    for axis in range(3):
        np.minimum.at(starts[axis], owners, firsts[:, axis])
        np.maximum.at(stops[axis], owners, ends[:, axis])
    return sizes, starts.T, stops.T


def places_of(mask: Mask) -> Indices:
    """As `np.argwhere`, which is several times slower in three dimensions."""
    return np.transpose(np.unravel_index(np.flatnonzero(mask), mask.shape))


def between(mask: Mask, axis: int) -> Mask:
    """From the first voxel of a mask to the last, on every line along an axis."""
    size = mask.shape[axis]
    index = np.arange(size, dtype=np.int16).reshape(-1, *[1] * (2 - axis))
    first, from_end = (line.argmax(axis, keepdims=True).astype(np.int16) for line in (mask, np.flip(mask, axis)))
    return np.asarray(mask.any(axis, keepdims=True) & (index >= first) & (index < size - from_end))
