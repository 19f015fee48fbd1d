"""A Gini decision tree with scikit-learn's splits. Each column is sorted once, instead of once in every node.

The tree is complete, and grows a level at a time: node n of one level has the children 2n and 2n + 1 in the next.
A node that is not split has an infinite cut, and so hands all its rows to its first child.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tbdask.arrays import Floats, Indices, Reals
from tbdask.compiled import kernel

SMALLEST_LEAF = 0.005  # of the total weight

_TOTAL_WEIGHT = 2.0**48  # in whole numbers, whose sums are exact in any order
_LEAST_GAIN = 1e-12  # relative
_MAGNITUDE = 2**31 - 1  # all bits but the sign
_BLOCK_COLUMNS = 16  # a cache line of each row


class Level(NamedTuple):
    """Each node's column and cut, and the shares of the classes in the nodes below, indexed [child, class]."""

    columns: Indices
    cuts: Reals
    shares: Reals


def grow(points: Floats, classes: Indices, weights: Reals) -> Iterator[Level]:
    """Level after level, for as long as they are asked for. Of equally good splits, the first column's is taken."""
    weights = np.round(weights / weights.sum() * _TOTAL_WEIGHT)
    order = _sort_columns(points)
    rows, nodes = np.arange(len(points)), np.zeros(len(points), np.intp)
    totals = np.bincount(classes, weights)[None].astype(np.float64)
    while True:
        columns, cuts = _best_splits(points, order, nodes, classes, weights, totals)
        nodes = 2 * nodes + (points[rows, columns[nodes]] > cuts[nodes])
        totals = np.zeros((2 * len(totals), totals.shape[1]))
        np.add.at(totals, (nodes, classes), weights)
        yield Level(columns, cuts, totals / totals.sum(axis=1, keepdims=True).clip(1))


def _sort_columns(points: Floats) -> NDArray[np.int32]:
    """Row numbers by rising value, indexed [column, place], with the bits inverted where a value repeats."""
    order, numbers = np.empty(points.shape[::-1], np.int32), np.arange(len(points))
    for start in range(0, len(order), _BLOCK_COLUMNS):
        block = slice(start, start + _BLOCK_COLUMNS)
        # Sorting integers that hold both value and row is several times as fast as argsort.
        bits = np.ascontiguousarray(points[:, block]).view(np.int32).T.copy()
        for rows, column in zip(order[block], bits, strict=True):
            keys = np.sign(column) * (column & _MAGNITUDE).astype(np.int64) << 32 | numbers
            keys.sort()
            values, rows[:] = keys >> 32, keys & _MAGNITUDE
            rows[1:] ^= -(values[1:] == values[:-1]).astype(np.int32)
    return order


@kernel
def _best_splits(
    points: Floats, order: NDArray[np.int32], nodes: Indices, classes: Indices, weights: Reals, totals: Reals
) -> tuple[Indices, Reals]:
    """One pass down each column serves all nodes. The least Gini impurity is the highest sum of weight² / side."""
    count = len(totals)
    columns, last_row, last_rank = np.zeros(count, np.intp), np.zeros(count, np.intp), np.zeros(count, np.intp)
    cuts, sizes, best = np.zeros(count), np.zeros(count), np.zeros(count)
    for node in range(count):
        squares = 0.0
        for total in totals[node]:
            sizes[node] += total
            squares += total * total
        cuts[node], best[node] = np.inf, squares / max(sizes[node], 1.0) * (1 + _LEAST_GAIN)
    smallest = SMALLEST_LEAF * _TOTAL_WEIGHT
    for column in range(len(order)):
        below, sizes_below = np.zeros(totals.shape), np.zeros(count)
        rank = 0
        for entry in order[column]:
            row = max(entry, ~entry)
            rank += entry >= 0
            node = nodes[row]
            left, right = sizes_below[node], sizes[node] - sizes_below[node]
            if rank != last_rank[node] and min(left, right) >= smallest:
                left_squares = right_squares = 0.0
                for k in range(totals.shape[1]):
                    left_squares += below[node, k] ** 2
                    right_squares += (totals[node, k] - below[node, k]) ** 2
                purity = left_squares / left + right_squares / right
                if purity > best[node]:
                    best[node], columns[node] = purity, column
                    cuts[node] = (np.float64(points[last_row[node], column]) + points[row, column]) / 2
            below[node, classes[row]] += weights[row]
            sizes_below[node] += weights[row]
            last_row[node], last_rank[node] = row, rank
    return columns, cuts
