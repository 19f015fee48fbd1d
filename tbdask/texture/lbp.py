"""Rotation-invariant uniform local binary patterns (Ojala et al. 2002), equal to scikit-image's.

On smooth tissue an interpolated neighbour often ties with the centre, and rounding decides. So the interpolation
is in float64, at the pixel's place in the whole image, and rounds at the same steps as scikit-image's.
"""

import functools

import numpy as np
from numpy.typing import NDArray

from tbdask.arrays import Indices, Reals
from tbdask.compiled import exact_kernel, inlined

RADII = (1, 2, 3)
_POINTS_PER_RADIUS = 8


def code_count(radius: int) -> int:
    return _POINTS_PER_RADIUS * radius + 2


def lbp_codes(levels: NDArray[np.uint8], radius: int, box: tuple[slice, ...] = np.s_[:, :]) -> NDArray[np.uint8]:
    """The code of each pixel of `levels[box]`, from P = 8 × radius points on a circle around it.

    Where the points that are at least as bright as the pixel form one arc, the code is their number; elsewhere it is
    P + 1. The circle sees past the box, and zeros past the image.
    """
    if radius not in RADII:
        raise ValueError(f"The radius is {radius}. Choose from {RADII}.")
    rows, columns = (range(length)[span] for length, span in zip(levels.shape, box, strict=True))
    surround = np.zeros((len(rows) + 2 * radius, len(columns) + 2 * radius), np.uint8)
    top, left = rows.start - radius, columns.start - radius
    seen = levels[max(top, 0) : rows.stop + radius, max(left, 0) : columns.stop + radius]
    surround[max(-top, 0) :, max(-left, 0) :][: len(seen), : seen.shape[1]] = seen
    row_offsets, column_offsets = _circle(radius)
    codes = np.empty((len(rows), len(columns)), np.uint8)
    _fill_codes(surround, *_taps(row_offsets, rows), *_taps(column_offsets, columns), codes)
    return codes


@functools.cache
def _circle(radius: int) -> Reals:
    """The points' offsets along rows and columns."""
    points = _POINTS_PER_RADIUS * radius
    angles = 2 * np.pi * np.arange(points) / points
    return np.asarray(np.round(radius * np.array([-np.sin(angles), np.cos(angles)]), 5))


def _taps(offsets: Reals, places: range) -> tuple[Indices, Reals]:
    """Along one axis: each point's step to the pixel before it, and from each place, the weight of the one after."""
    positions = offsets[:, np.newaxis] + np.arange(places.start, places.stop, dtype=np.float64)
    return np.floor(offsets).astype(np.intp), positions - np.floor(positions)


@exact_kernel  # fused multiply-adds would round differently
def _fill_codes(
    surround: NDArray[np.uint8],
    row_steps: Indices,
    row_weights: Reals,
    column_steps: Indices,
    column_weights: Reals,
    codes: NDArray[np.uint8],
) -> None:
    """Interpolate along each row once, for all the circles that cross it, and then between rows."""
    points, width = column_weights.shape
    radius, half, quarter = points // _POINTS_PER_RADIUS, points // 2, points // 4
    span = 2 * radius + 2
    line = np.zeros(width + span)
    # A ring of rows, each as seen from the points of the upper half. Their twins, mirrored below, see the same.
    recent = np.zeros((span, half + 1, width))
    patterns = np.empty(width, np.int64)
    for newest in range(len(surround)):
        for x in range(surround.shape[1]):
            line[x] = surround[newest, x]
        for point in range(half + 1):
            shifted, slot = line[radius + column_steps[point] :], newest % span
            for x in range(width):
                right = column_weights[point, x]
                recent[slot, point, x] = (1 - right) * shifted[x] + right * shifted[x + 1]
        y = newest - 2 * radius
        if y < 0:
            continue

        middle = (y + radius) % span
        for x in range(width):
            centre = recent[middle, quarter, x]  # the topmost point is in the pixel's own column
            patterns[x] = (recent[middle, 0, x] >= centre) | (recent[middle, half, x] >= centre) << half
        for point in range(1, half):
            twin = points - point
            row, twin_row = (middle + row_steps[point]) % span, (middle + row_steps[twin]) % span
            next_row, next_twin_row = (row + 1) % span, (twin_row + 1) % span
            down, twin_down = row_weights[point, y], row_weights[twin, y]
            for x in range(width):
                centre = recent[middle, quarter, x]
                above = (1 - down) * recent[row, point, x] + down * recent[next_row, point, x]
                below = (1 - twin_down) * recent[twin_row, point, x] + twin_down * recent[next_twin_row, point, x]
                patterns[x] |= (1 << point if above >= centre else 0) | (1 << twin if below >= centre else 0)
        for x in range(width):
            codes[y, x] = _code(patterns[x], points)


@inlined
def _code(pattern: int, points: int) -> int:
    changes = (pattern ^ pattern >> 1) & ((1 << points - 1) - 1)
    changes &= changes - 1
    changes &= changes - 1  # with two cleared, one arc has none left
    return points + 1 if changes else _bit_count(pattern)


@inlined
def _bit_count(bits: int) -> int:
    """For up to 32 bits."""
    bits -= bits >> 1 & 0x55555555
    bits = (bits & 0x33333333) + (bits >> 2 & 0x33333333)
    bits = (bits + (bits >> 4)) & 0x0F0F0F0F
    bits += bits >> 8
    return (bits + (bits >> 16)) & 0x3F
