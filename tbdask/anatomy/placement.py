"""Move voxels between a file's own grid and a grid along the patient's axes.

Arrays "in file order" are indexed [i, j, k] like the file's affine, as nibabel's are.
"""

from itertools import product
from math import prod
from typing import Literal

import numpy as np
from nibabel.orientations import inv_ornt_aff, io_orientation
from numpy.typing import ArrayLike, NDArray
from scipy import ndimage

from tbdask.anatomy.grid import Grid, Shape, SourceGrid, Volume

Affine = NDArray[np.float64]
Order = Literal[0, 1]

# Headers round their numbers. A voxel that is this close to its place is not worth blurring the image for.
_SLACK_VOXELS = 0.1
_CHUNK = (64, 128, 128)


def upright_grid(source: SourceGrid) -> Grid:
    """The file's own voxel centres if they follow the patient's axes, or else a grid as fine that covers them."""
    reordered = _reordered_grid(source)
    return reordered if coincide(source, reordered) else _covering_grid(source)


def coincide(source: SourceGrid, grid: Grid) -> bool:
    """Whether the two hold the same voxel centres, in whatever order."""
    return _reordering(_index_map(source.affine, grid.affine), source.shape[::-1], grid.shape) is not None


def from_source_grid[Scalar: np.generic](
    voxels: NDArray[Scalar], source: SourceGrid, grid: Grid, *, order: Order = 0, fill: int = 0
) -> Volume[Scalar]:
    """Voxels in file order, placed on `grid` by nearest neighbour (order 0) or linearly (order 1)."""
    return Volume(_transform(voxels.T, _index_map(source.affine, grid.affine), grid.shape, order, fill), grid)


def empty_in_file_order[Scalar: np.generic](source: SourceGrid, dtype: type[Scalar]) -> NDArray[Scalar]:
    """An array to read a file into. It lies in memory as on the upright grid, so placing it there needs no copy."""
    grid = upright_grid(source)
    if not (reordering := _reordering(_index_map(source.affine, grid.affine), source.shape[::-1], grid.shape)):
        return np.empty(source.shape, dtype, order="F")
    flips, axes = reordering
    return np.flip(np.empty(grid.shape, dtype).transpose(np.argsort(axes)), tuple(flips)).T


def to_source_grid(labels: Volume[np.uint8], source: SourceGrid) -> NDArray[np.uint8]:
    """Labels in file order on the file's own grid. Exact unless the file is oblique."""
    return _transform(labels.voxels, _index_map(labels.grid.affine, source.affine), source.shape[::-1], 0, 0).T


def corners(shape: Shape) -> NDArray[np.float64]:
    """The homogeneous indices of the eight corner voxels, one to a column."""
    return np.array(list(product(*((0, length - 1) for length in shape), [1])), np.float64).T


def _reordered_grid(source: SourceGrid) -> Grid:
    """The grid that swaps and flips alone give, by the arithmetic of nibabel's `as_closest_canonical`."""
    axes = io_orientation(np.array(source.affine))
    affine = np.dot(source.affine, inv_ornt_aff(axes, source.shape))
    return _grid(np.take(source.shape, np.argsort(axes[:, 0])), affine.diagonal()[:3], affine[:3, 3])


def _covering_grid(source: SourceGrid) -> Grid:
    affine = np.array(source.affine)
    spacing_mm = np.linalg.norm(affine[:3, :3], axis=0)[np.argsort(io_orientation(affine)[:, 0])]
    corners_mm = affine[:3] @ corners(source.shape)
    steps = np.ceil(np.ptp(corners_mm, axis=1) / spacing_mm - _SLACK_VOXELS)
    return _grid(steps.astype(np.int64) + 1, spacing_mm, corners_mm.min(axis=1))


def _grid(shape: NDArray[np.int64], spacing_mm: NDArray[np.float64], origin_mm: NDArray[np.float64]) -> Grid:
    """From vectors in the affine's order, (x, y, z)."""
    return Grid(*(tuple(vector[::-1].tolist()) for vector in (shape, spacing_mm, origin_mm)))


def _index_map(have: ArrayLike, want: ArrayLike) -> Affine:
    """From indices into the wanted array to indices into the given one, both with the slowest axis first."""
    slowest_first = [2, 1, 0, 3]
    return np.linalg.solve(np.array(have, np.float64), np.array(want, np.float64))[np.ix_(slowest_first, slowest_first)]


def _reordering(index_map: Affine, have: Shape, want: Shape) -> tuple[list[int], list[int]] | None:
    """The axes to flip, and then their new order, if the map does no more than that."""
    order = np.abs(index_map[:3, :3]).argmax(axis=0).tolist()
    if sorted(order) != [0, 1, 2] or tuple(have[axis] for axis in order) != want:
        return None
    signs = np.sign(index_map[order, range(3)])
    flips = [axis for axis, sign in zip(order, signs, strict=True) if sign < 0]
    exact = np.diag([0.0, 0.0, 0.0, 1.0])
    exact[order, range(3)] = signs
    exact[flips, 3] = [have[axis] - 1 for axis in flips]
    return (flips, order) if np.abs((index_map - exact) @ corners(want)).max() <= _SLACK_VOXELS else None


def _transform[Scalar: np.generic](
    voxels: NDArray[Scalar], index_map: Affine, shape: Shape, order: Order, fill: int
) -> NDArray[Scalar]:
    if reordering := _reordering(index_map, voxels.shape, shape):
        flips, axes = reordering
        return np.ascontiguousarray(np.flip(voxels, tuple(flips)).transpose(axes))
    result = np.empty(shape, voxels.dtype)
    if prod(shape) <= prod(_CHUNK):  # Importing dask-image would take longer than the work.
        ndimage.affine_transform(voxels, index_map, output=result, order=order, mode="grid-constant", cval=fill)
    else:
        _transform_in_chunks(voxels, index_map, result, order, fill)
    return result


def _transform_in_chunks[Scalar: np.generic](
    voxels: NDArray[Scalar], index_map: Affine, result: NDArray[Scalar], order: Order, fill: int
) -> None:
    import dask.array as da
    from dask.delayed import delayed
    from dask_image.ndinterp import affine_transform

    # `from_array` would copy and hash the volume. The fresh key also keeps transforms apart,
    # which dask-image's own key does not: it ignores the order and the fill.
    image = da.from_delayed(delayed(voxels, pure=False), voxels.shape, voxels.dtype)
    moved = affine_transform(
        image, index_map, output_shape=result.shape, output_chunks=_CHUNK, order=order, mode="grid-constant", cval=fill
    )
    # This runs inside a worker's task, and the chunks must land in this process's `result`.
    da.store(moved, result, lock=False, scheduler="synchronous")
