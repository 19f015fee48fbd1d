"""The hand-crafted features of axial slices: local binary patterns, Haralick's features and a histogram."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tbdask.anatomy.grid import LEFT, RIGHT
from tbdask.anatomy.morphology import bounding_box
from tbdask.arrays import Floats, Indices, Mask, Reals
from tbdask.compiled import kernel
from tbdask.texture.haralick import LEVELS, NAMES, haralick
from tbdask.texture.lbp import RADII, code_count, lbp_codes

View = Literal["each-lung", "lungs", "whole"]

_LOW_HU, _HIGH_HU = -1024, 400
_BINS = 32
_NO_SIDE = 0

FAMILIES: dict[str, tuple[str, ...]] = {
    "lbp": tuple(f"lbp_r{radius}_{code:02}" for radius in RADII for code in range(code_count(radius))),
    "haralick": tuple(f"haralick_{name}" for name in NAMES),
    "histogram": tuple(f"histogram_{number:02}" for number in range(_BINS)),
}


class SliceFeatures(NamedTuple):
    """A row for each region of a slice."""

    slices: Indices  # from the slab's first
    sides: NDArray[np.uint8]  # 0 = no one lung, 1 = right, 2 = left
    pixels: Indices
    values: Floats  # the columns of FAMILIES, in order


def grey_levels(hu: NDArray[np.int16]) -> NDArray[np.uint8]:
    """−1024 to 400 HU in 256 levels of equal width. Values beyond take the first or the last."""
    above_air = hu.clip(_LOW_HU, _HIGH_HU - 1).astype(np.int32) - _LOW_HU
    return (above_air * LEVELS // (_HIGH_HU - _LOW_HU)).astype(np.uint8)


def slice_features(hu: NDArray[np.int16], lungs: NDArray[np.uint8], view: View) -> SliceFeatures:
    """The features of a slab and its lung mask, ordered by slice and then by side. A slab may give no rows."""
    if lungs.shape != hu.shape:
        raise ValueError(f"The mask's shape is {lungs.shape}. It must be the slab's, {hu.shape}.")
    slices, sides, pixels, values = [], [], [], []
    for index, (plane, labels) in enumerate(zip(hu, lungs, strict=True)):
        regions = [(side, region) for side, region in _regions(labels, view) if region.any()]
        if not regions:
            continue
        levels = grey_levels(plane)
        for side, region in regions:
            slices.append(index)
            sides.append(side)
            pixels.append(np.count_nonzero(region))
            values.append(_describe(levels, region))
    return SliceFeatures(
        np.array(slices, np.intp),
        np.array(sides, np.uint8),
        np.array(pixels, np.intp),
        np.array(values, np.float32).reshape(-1, sum(map(len, FAMILIES.values()))),
    )


def _regions(labels: NDArray[np.uint8], view: View) -> Iterator[tuple[int, Mask]]:
    match view:
        case "each-lung":
            yield RIGHT, labels == RIGHT
            yield LEFT, labels == LEFT
        case "lungs":
            yield _NO_SIDE, labels != 0
        case "whole":
            yield _NO_SIDE, np.ones(labels.shape, bool)
        case _:
            raise ValueError(f"The view is {view!r}. Choose 'each-lung', 'lungs' or 'whole'.")


def _describe(levels: NDArray[np.uint8], region: Mask) -> Reals:
    box = bounding_box(region[np.newaxis])[1:]
    boxed, inside = np.ascontiguousarray(levels[box]), np.ascontiguousarray(region[box])
    patterns = (_shares(lbp_codes(levels, radius, box), inside, code_count(radius)) for radius in RADII)
    histogram = _shares(boxed // (LEVELS // _BINS), inside, _BINS)
    return np.concatenate([*patterns, haralick(boxed, inside), histogram])


def _shares(values: NDArray[np.uint8], inside: Mask, length: int) -> Reals:
    counts = np.zeros(length, np.intp)
    _count(values.ravel(), inside.ravel(), counts)
    return counts / int(counts.sum())


@kernel
def _count(values: NDArray[np.uint8], inside: Mask, counts: Indices) -> None:
    for i in range(len(values)):
        counts[values[i]] += inside[i]
