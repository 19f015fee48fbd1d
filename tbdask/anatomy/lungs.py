"""The lungs of a chest CT. They are chosen on a reduced grid; only their border is read at full resolution."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from tbdask.anatomy.air import AERATED_HU, Air, find_air, lung_pieces
from tbdask.anatomy.airways import find_airways
from tbdask.anatomy.coarse import block_means
from tbdask.anatomy.disease import with_disease
from tbdask.anatomy.grid import LEFT, RIGHT, Shape, Vector, Volume
from tbdask.anatomy.morphology import AXIAL, Slices, bounding_box, close, dilate, erode, holes, reduction
from tbdask.anatomy.sides import Midline, divide_lungs
from tbdask.arrays import Mask
from tbdask.errors import ScanError

_NO_LUNGS = "No aerated lung is in view. Check that this is a chest CT, or give a lung mask with --masks."
_MIN_SECTION_SHARE = 0.03  # of the body's section that the lungs fill, where they are widest
_CLOSING_MM = 6.0  # bridges vessels up to the size of a lobar artery
_MARGIN = 3  # reduced voxels around the lungs, for the border to move in
_OUTLINE_BLUR_MM, _NOISE_BLUR_MM = 2.0, 0.7
_SURELY_LUNG, _NEAR_LUNG = 0.8, 0.05  # of the blurred outline: 1.7 mm inside it, and 3.3 mm outside


def segment_lungs(ct: Volume[np.int16]) -> NDArray[np.uint8]:
    """1 = right lung and 2 = left, with their disease and any effusion, without the trachea and main bronchi."""
    return with_disease(ct, aerated_lungs(ct), copy=False)


def aerated_lungs(ct: Volume[np.int16]) -> NDArray[np.uint8]:
    """The lung that holds air, with its vessels and the lesions that it encloses."""
    steps, reduced_mm = reduction(ct.grid.spacing_mm)
    box, outlines = _outlines(find_air(block_means(ct.voxels, steps)), reduced_mm)
    full_box = tuple(map(_enlarged, box, steps, strict=True))
    lungs = np.zeros(ct.grid.shape, np.uint8)
    _refine(lungs[full_box], outlines, ct.voxels[full_box], steps, ct.grid.spacing_mm)
    if not lungs[full_box].any():
        raise ScanError(_NO_LUNGS)
    return lungs


def _outlines(air: Air, spacing_mm: Vector) -> tuple[Slices, NDArray[np.float32]]:
    """The lungs' box, and in it a blurred mask of the right lung and one of the left."""
    box = bounding_box(_respiratory_air(air), _MARGIN)
    trunk, air = air.body[box[0]], air[box]
    midline = Midline.of(trunk).from_column(box[2].start)
    airways = find_airways(air, midline, body_section=float(np.median(trunk.sum(axis=AXIAL))))
    cores = lung_pieces(air, air.walled & ~airways)
    # Specks of air beside a lung are its own, cut off by a vessel. Airways and pockets of gas are not.
    foreign = dilate(airways | dilate(erode(air.walled & ~cores))) & ~cores
    sides = divide_lungs(cores, air.hu, spacing_mm, midline)
    lungs = np.array([_filled(dilate(sides == side) & air.inner & ~foreign, spacing_mm) for side in (RIGHT, LEFT)])
    blur = np.divide(_OUTLINE_BLUR_MM, spacing_mm)
    outlines = ndimage.gaussian_filter(lungs, blur, output=np.float32, axes=(1, 2, 3), truncate=3)
    return box, outlines * (lungs.any(axis=0) | ~foreign)


def _respiratory_air(air: Air) -> Mask:
    """The lungs, and whatever airways join them."""
    found = lung_pieces(air, air.walled)
    if not (found.sum(axis=AXIAL) > _MIN_SECTION_SHARE * air.body.sum(axis=AXIAL)).any():
        raise ScanError(_NO_LUNGS)
    return found


def _filled(lung: Mask, spacing_mm: Vector) -> Mask:
    """Add vessels, and lesions that the lung surrounds in two planes. It rings the diaphragm's dome in only one."""
    filled = lung.copy()
    if lung.any():
        box = bounding_box(lung)
        closed = close(lung[box], _CLOSING_MM, spacing_mm)
        filled[box] = closed | (np.sum([holes(closed, axis) for axis in range(3)], axis=0, dtype=np.uint8) >= 2)
    return filled


def _refine(
    lungs: NDArray[np.uint8], outlines: NDArray[np.float32], hu: NDArray[np.int16], steps: Shape, spacing_mm: Vector
) -> None:
    """Write the labels slice by slice. Near an outline, the voxel's own density decides."""
    z, y, x = ((np.arange(size) + 0.5) / step - 0.5 for size, step in zip(hu.shape, steps, strict=True))
    blur = np.divide(_NOISE_BLUR_MM, spacing_mm[1:])
    for index in range(len(hu)):
        reduced = _interpolated(outlines, z[index : index + 1], axis=1)[:, 0]
        if not (near := reduced > _NEAR_LUNG).any():
            continue
        _, *spans = bounding_box(near, margin=2)  # one for the interpolation, and one for the blur
        rows, columns = map(_enlarged, spans, steps[1:], strict=True)
        right, left = _interpolated(_interpolated(reduced, x[columns], axis=2), y[rows], axis=1)
        aerated = ndimage.gaussian_filter(hu[index, rows, columns], blur, output=np.float32, truncate=2) < AERATED_HU
        cover = np.maximum(right, left)
        inside = (cover > _SURELY_LUNG) | (cover > _NEAR_LUNG) & aerated
        lungs[index, rows, columns] = inside * np.where(right >= left, np.uint8(RIGHT), np.uint8(LEFT))


def _enlarged(span: slice, step: int) -> slice:
    """From blocks to voxels. One block more takes in the voxels left over at the far faces of the scan."""
    return slice(span.start * step, (span.stop + 1) * step)


def _interpolated(values: NDArray[np.float32], positions: NDArray[np.floating], axis: int) -> NDArray[np.float32]:
    below = np.floor(positions).astype(int)
    weights = (positions - below).astype(np.float32).reshape(-1, *[1] * (values.ndim - 1 - axis))
    low, high = (values.take(index, axis, mode="clip") for index in (below, below + 1))
    high -= low
    high *= weights
    high += low
    return np.asarray(high)
