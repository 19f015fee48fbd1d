"""The rules that turn a header's claims into one trusted grid. No voxel is read."""

from math import prod

import numpy as np
from nibabel.orientations import aff2axcodes

from tbdask.anatomy.grid import SourceGrid
from tbdask.anatomy.placement import Affine, corners, upright_grid
from tbdask.errors import ScanError, UsageError
from tbdask.inputs.stored import LPS_TO_RAS, MAX_VOXELS, StoredImage, times

MAX_EXTENT_MM = 2500
MIN_SPACING_MM = 0.1

_DIRECTIONS = {"R": (1, 0, 0), "L": (-1, 0, 0), "A": (0, 1, 0), "P": (0, -1, 0), "S": (0, 0, 1), "I": (0, 0, -1)}
_ROUNDING_MM = 0.5  # At the far corner. A qform's single-precision quaternion moves it by a few tenths.
_STATE_ORIENTATION = (
    "Export the scan again from DICOM, or state where the file's three axes point with --orientation, such as LPS."
)


def parse_orientation(text: str) -> str:
    """Three capitals that say towards which side of the patient each of a file's axes runs."""
    letters = text.strip().upper()
    if len(letters) != 3 or not all(set(pair) & set(letters) for pair in ("LR", "PA", "IS")):
        raise UsageError(
            f"--orientation {text!r} is not an orientation. Give one letter each of L or R, P or A, and I or S, "
            "in the order of the file's axes, such as LPS."
        )
    return letters


def locate(image: StoredImage, orientation: str | None = None) -> tuple[SourceGrid, list[str]]:
    """Where the voxels lie, and a flag for each doubt or repair."""
    _refuse_degenerate(image)
    affine, flags = _trusted_affine(image, None if orientation is None else parse_orientation(orientation))
    if (_spacing_mm(affine) * image.shape).max() <= MAX_EXTENT_MM / 1000:
        affine = np.diag([1000, 1000, 1000, 1]) @ affine
        flags.append("spacing read as metres")
    source = SourceGrid.of(image.shape, affine)
    _refuse_implausible_size(image, source)
    return source, flags


def same_place(first: Affine, second: Affine, image: StoredImage) -> bool:
    """Whether the two affines differ by no more than rounding, anywhere in the image."""
    return bool(np.abs((first - second) @ corners(image.shape)).max() <= _ROUNDING_MM)


def _trusted_affine(image: StoredImage, orientation: str | None) -> tuple[Affine, list[str]]:
    affines = list(image.affines.values())
    if affines and not any(_contradict(affines[0], other) for other in affines[1:]):
        return affines[0], _doubts(image)
    claims = " but ".join(f"its {name} says {_letters(affine)}" for name, affine in image.affines.items())
    problem = f"the header contradicts itself: {claims}" if affines else "the header states no orientation"
    if orientation is None:
        raise ScanError(f"{image.path}: {problem}, so left and right are unknown. {_STATE_ORIENTATION}")
    stated = np.eye(4)
    stated[:3, :3] = np.transpose([_DIRECTIONS[letter] for letter in orientation]) * image.spacing_mm
    affine = next((affine for affine in affines if _letters(affine) == orientation), stated)
    return affine, [f"orientation {orientation} taken from --orientation"]


def _contradict(first: Affine, second: Affine) -> bool:
    """Whether an axis is mirrored or swapped. Mere tilt is no contradiction: not every form can hold it."""
    cosines = (_directions(first) * _directions(second)).sum(axis=0)
    return bool(cosines.min() < 0.5)


def _doubts(image: StoredImage) -> list[str]:
    (name, affine), *others = image.affines.items()
    differing = [other for other, form in others if not same_place(affine, form, image)]
    if not differing and not np.allclose(_spacing_mm(affine), image.spacing_mm, rtol=0.01, atol=0):
        differing = ["stated spacing"]
    doubts = [f"{name} and {other} differ, {name} used" for other in differing]
    if np.array_equal(affine, np.eye(4)) or np.array_equal(affine, LPS_TO_RAS):  # nibabel's, or ITK's
        doubts.append("identity affine: the true spacing and sides may be lost")
    return doubts


def _refuse_degenerate(image: StoredImage) -> None:
    for spacing_mm in (np.array(image.spacing_mm), *map(_spacing_mm, image.affines.values())):
        if not (np.isfinite(spacing_mm) & (spacing_mm > 0)).all():
            raise ScanError(
                f"{image.path}: the header claims a spacing of {times(tuple(spacing_mm))} mm. "
                "Export the image again with its true spacing."
            )
    for name, affine in image.affines.items():
        if not np.isfinite(affine).all() or abs(np.linalg.det(_directions(affine))) < 0.1:
            raise ScanError(
                f"{image.path}: the {name} {affine[:3].round(3).tolist()} describes no volume. Export the image again."
            )


def _refuse_implausible_size(image: StoredImage, source: SourceGrid) -> None:
    spacing_mm = _spacing_mm(np.array(source.affine))
    extent_mm = spacing_mm * source.shape
    if extent_mm.max() > MAX_EXTENT_MM or spacing_mm.min() < MIN_SPACING_MM:
        raise ScanError(
            f"{image.path}: the header claims voxels of {times(tuple(spacing_mm))} mm, {times(tuple(extent_mm))} mm "
            f"in all; the limits are {MIN_SPACING_MM} mm a voxel and {MAX_EXTENT_MM} mm in all. "
            "Correct its spacing or its units."
        )
    if prod(shape := upright_grid(source).shape) > MAX_VOXELS:
        raise ScanError(
            f"{image.path}: straightening this oblique image takes {times(shape)} voxels, over the limit of "
            f"{MAX_VOXELS:,}. Crop it to the chest."
        )


def _spacing_mm(affine: Affine) -> Affine:
    return np.asarray(np.linalg.norm(affine[:3, :3], axis=0))


def _directions(affine: Affine) -> Affine:
    return affine[:3, :3] / _spacing_mm(affine)


def _letters(affine: Affine) -> str:
    return "".join(aff2axcodes(affine))
