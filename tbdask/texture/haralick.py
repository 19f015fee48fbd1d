"""Haralick's 13 features (1973) of the co-occurrence of grey levels in neighbouring pixels.

The matrix is symmetric, so a pair is counted once, under its difference and its lower level. Each row of such a table
is a diagonal of the matrix, and one pass over it gives all that the features need.
"""

import math

import numpy as np
from numpy.typing import NDArray

from tbdask.arrays import Mask, Reals
from tbdask.compiled import kernel

NAMES = (
    "angular_second_moment",
    "contrast",
    "correlation",
    "variance",
    "inverse_difference_moment",
    "sum_average",
    "sum_variance",
    "sum_entropy",
    "entropy",
    "difference_variance",
    "difference_entropy",
    "information_correlation_1",
    "information_correlation_2",
)
LEVELS = 256
Counts = NDArray[np.uint32]

_DIRECTIONS = 4
_NO_PAIR = LEVELS * LEVELS - 1  # a cell that no pair has: its higher level would be 510
_N_LOG_N = np.array([n * math.log2(max(n, 1)) for n in range(2048)])


def haralick(levels: NDArray[np.uint8], mask: Mask | None = None) -> Reals:
    """The features in `NAMES`, in bits, over the pairs with both pixels in `mask`.

    They are averaged over those of the four directions that have pairs. A region without any counts as constant,
    at its mean level.
    """
    if mask is None:
        mask = np.ones(levels.shape, bool)
    if mask.shape != levels.shape:
        raise ValueError(f"The mask's shape is {mask.shape}. It must be the image's, {levels.shape}.")
    tables = np.zeros((_DIRECTIONS, LEVELS * LEVELS), np.uint32)
    _count_pairs(np.ascontiguousarray(levels), np.ascontiguousarray(mask), tables)
    filled = [table for table in tables if table[_NO_PAIR] < levels.size]
    if not filled:
        tables[0, round(levels[mask].mean()) if mask.any() else 0] = 1
        filled = [tables[0]]
    return np.array([_features(table) for table in filled]).mean(axis=0)


@kernel
def _count_pairs(levels: NDArray[np.uint8], mask: Mask, tables: Counts) -> None:
    """Each pixel adds one to each direction's table: at its pair's cell, or else at `_NO_PAIR`."""
    height, width = levels.shape
    cells = np.empty((_DIRECTIONS, width), np.uint16)
    east, south_west, south, south_east = tables[0], tables[1], tables[2], tables[3]
    for y in range(height):
        for direction in range(_DIRECTIONS):
            down, across = (1, direction - 2) if direction else (0, 1)
            out = cells[direction]
            for x in range(width):
                out[x] = _NO_PAIR
            if y + down < height:
                here, there = max(-across, 0), max(across, 0)
                first, first_in, out = levels[y, here:], mask[y, here:], out[here:]
                second, second_in = levels[y + down, there:], mask[y + down, there:]
                for x in range(width - abs(across)):
                    low, high = min(first[x], second[x]), max(first[x], second[x])
                    out[x] = (
                        np.uint16((high - low) * LEVELS + low) if first_in[x] & second_in[x] else np.uint16(_NO_PAIR)
                    )
        # Flat areas add to one cell again and again. Four tables at once keep the processor from waiting for it.
        for x in range(width):
            east[cells[0, x]] += 1
            south_west[cells[1, x]] += 1
            south[cells[2, x]] += 1
            south_east[cells[3, x]] += 1


@kernel
def _features(table: Counts) -> tuple[float, ...]:
    by_level, by_difference, by_sum = np.zeros(LEVELS), np.zeros(LEVELS), np.zeros(2 * LEVELS)
    pairs = squares = n_log_n = closeness = 0.0
    for difference in range(LEVELS):
        diagonal = table[difference * LEVELS : (difference + 1) * LEVELS - difference]
        total = diagonal_squares = 0.0
        for low in range(len(diagonal)):
            total += diagonal[low]
            diagonal_squares += float(diagonal[low]) ** 2
        if not total:
            continue
        by_high, by_this_sum = by_level[difference:], by_sum[difference:]
        for low in range(len(diagonal)):
            by_level[low] += diagonal[low]
        for low in range(len(diagonal)):
            by_high[low] += diagonal[low]
        for low in range(len(diagonal)):
            count = diagonal[low]
            by_this_sum[2 * low] += count
            n_log_n += _N_LOG_N[count] if count < len(_N_LOG_N) else count * math.log2(count)
        by_difference[difference] = total
        pairs += total
        closeness += total / (1 + difference**2)
        squares += diagonal_squares / 2 if difference else diagonal_squares

    _, variance, level_entropy = _statistics(by_level)
    sum_average, sum_variance, sum_entropy = _statistics(by_sum)
    difference_average, difference_variance, difference_entropy = _statistics(by_difference)
    contrast = difference_variance + difference_average**2
    # A pair of unequal levels is shared by two cells of the matrix, which adds one bit.
    entropy = math.log2(pairs) + (pairs - by_difference[0] - n_log_n) / pairs if variance else 0.0
    information = max(2 * level_entropy - entropy, 0.0)
    return (
        squares / pairs**2,
        contrast,
        1 - contrast / (2 * variance) if variance else 1.0,
        variance,
        closeness / pairs,
        sum_average,
        sum_variance,
        sum_entropy,
        entropy,
        difference_variance,
        difference_entropy,
        -information / level_entropy if variance else 0.0,
        math.sqrt(1 - math.exp(-2 * information)),
    )


@kernel
def _statistics(counts: Reals) -> tuple[float, float, float]:
    """The mean, variance and entropy of a histogram. With one value, the last two are exactly zero."""
    total = moment = spread = entropy = 0.0
    for value in range(len(counts)):
        total += counts[value]
        moment += counts[value] * value
    mean = moment / total
    for value in range(len(counts)):
        if 0 < counts[value] < total:
            share = counts[value] / total
            spread += share * (value - mean) ** 2
            entropy -= share * math.log2(share)
    return mean, spread, entropy
