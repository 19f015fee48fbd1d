"""From a mask file to right and left lungs on the scan's grid."""

import numpy as np
from numpy.typing import NDArray

from tbdask.anatomy.grid import SourceGrid
from tbdask.anatomy.placement import corners, from_source_grid
from tbdask.anatomy.sides import assign_sides
from tbdask.errors import ScanError
from tbdask.inputs.fit import Landmarks, judge_fit
from tbdask.inputs.geometry import locate, same_place
from tbdask.inputs.images import open_image
from tbdask.inputs.scans import Scan
from tbdask.inputs.stored import StoredImage, times
from tbdask.locations import Location

MAX_LABELS = 32  # Enough for the twenty lung segments.


def read_mask(path: Location, scan: Scan) -> tuple[NDArray[np.uint8], tuple[str, ...]]:
    """The lungs on `scan.ct.grid`, 1 = right and 2 = left, and a flag for each doubt or repair; or ScanError."""
    labels, flags = _placed_labels(open_image(path), scan)
    return assign_sides(labels, scan.ct), tuple(flags)


def check_mask_header(image: StoredImage, scan: SourceGrid) -> None:
    """Raises ScanError if the two headers already show that the mask is of no use."""
    if (own := _own_grid(image, scan)) and own.shape != scan.shape:
        mask_mm, scan_mm = (np.dot(grid.affine, corners(grid.shape))[:3] for grid in (own, scan))
        if ((mask_mm.min(axis=1) > scan_mm.max(axis=1)) | (mask_mm.max(axis=1) < scan_mm.min(axis=1))).any():
            raise _outside(image, own, scan)


def _placed_labels(image: StoredImage, scan: Scan) -> tuple[NDArray[np.uint8], list[str]]:
    own = _own_grid(image, scan.source)
    labels = _read_labels(image)
    landmarks = Landmarks.of(scan.ct)
    # With the scan's shape, another affine may be true or rebuilt. Only the lungs can tell.
    candidates = dict.fromkeys([own, scan.source if image.shape == scan.source.shape else None])
    samples = {source: landmarks.sample(labels, source) for source in candidates if source}
    source = max(samples, key=lambda source: landmarks.aerated(samples[source]))
    if source != scan.source and not samples[source].any():
        raise _outside(image, source, scan.source)
    flags = judge_fit(image.path, samples[source], landmarks, placed_by_header=source == own)
    if source != own:
        flags.append("mask used voxel for voxel, ignoring its header")
    elif source != scan.source:
        flags.append("mask moved from another grid")
    return from_source_grid(labels, source, scan.ct.grid).voxels, flags


def _own_grid(image: StoredImage, scan: SourceGrid) -> SourceGrid | None:
    """Where the mask's header puts it. A header of no use is forgiven if the shape is the scan's."""
    same_shape = image.shape == scan.shape
    try:
        own, _ = locate(image)
    except ScanError as error:
        if same_shape:
            return None
        raise ScanError(
            f"{image.path}: the mask has no usable affine, and its {times(image.shape)} voxels are not the scan's "
            f"{times(scan.shape)}. Save it on the scan's grid, or with a true affine."
        ) from error
    return scan if same_shape and same_place(np.array(own.affine), np.array(scan.affine), image) else own


def _read_labels(image: StoredImage) -> NDArray[np.uint8]:
    """In file order. Whatever rounds to zero or less is background."""
    labels = image.read_into(np.empty(image.shape, np.uint8, order="F"), 0, 255)
    if not labels.max():
        raise ScanError(f"{image.path}: the mask is empty: no value rounds to 1 or more. Replace or remove it.")
    if (count := np.count_nonzero(np.bincount(labels[::4, ::4, ::4].ravel("K"))[1:])) > MAX_LABELS:
        raise ScanError(
            f"{image.path}: {count} or more different values make this an image, such as a CT, and not a lung mask. "
            "Give a mask with one value for the lungs, or one for each lung or lobe."
        )
    return labels


def _outside(image: StoredImage, mask: SourceGrid, scan: SourceGrid) -> ScanError:
    return ScanError(
        f"{image.path}: the mask lies outside the scan: its centre is at {_centre_mm(mask)} mm and the scan's "
        f"at {_centre_mm(scan)} mm. Check that it belongs to this scan, and save it with a true affine."
    )


def _centre_mm(source: SourceGrid) -> list[int]:
    centre = np.append((np.array(source.shape) - 1) / 2, 1)
    return [round(position) for position in np.dot(source.affine, centre)[:3]]
