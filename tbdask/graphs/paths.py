"""Closeness and betweenness from one sweep of shortest paths (Brandes 2001)."""

import numpy as np
from numpy.typing import NDArray

from tbdask.arrays import Indices, Reals
from tbdask.compiled import inlined, kernel

Unsigned = NDArray[np.uint32]  # spares a kernel the test for a negative index

_TIE = 1e-10  # path lengths this close are equal


def closeness_and_betweenness(edges: Indices, weights: Reals, nodes: int) -> tuple[Reals, Reals]:
    """Weighted, on an undirected graph whose every node has an edge.

    Closeness is taken within the node's component, times the share of the other nodes that are in it.
    """
    sources, targets = edges.T.ravel(), edges[:, ::-1].T.ravel()
    order = np.argsort(sources, kind="stable")
    starts = np.searchsorted(sources[order], np.arange(nodes + 1))
    return _sweep(starts.astype(np.uint32), targets[order].astype(np.uint32), np.tile(weights, 2)[order])


@kernel
def _sweep(starts: Unsigned, targets: Unsigned, lengths: Reals) -> tuple[Reals, Reals]:
    nodes = len(starts) - 1
    closeness, betweenness = np.zeros(nodes), np.zeros(nodes)
    stops = starts[1:].copy()
    distance, paths, credit = np.empty(nodes), np.empty(nodes), np.empty(nodes)
    # Node n's predecessors on shortest paths are before[starts[n] : before_stop[n]].
    before, before_stop = np.empty_like(targets), np.empty_like(stops)
    settled, heap, place = np.empty_like(stops), np.empty_like(starts), np.empty_like(stops)
    keys, useful = np.full(nodes + 1, -np.inf), np.empty_like(stops)
    for source in range(nodes):
        distance[:], credit[:] = np.inf, 0
        distance[source], paths[source] = 0, 1
        heap[1], keys[1], waiting, reached = source, 0, 1, 0
        while waiting:
            node = settled[reached] = heap[1]
            _drop_top(heap, keys, place, waiting)
            reached, waiting = reached + 1, waiting - 1
            here, found = distance[node], 0
            for edge in range(starts[node], stops[node]):  # sifted by arithmetic, as a branch would be mispredicted
                useful[found] = edge
                found += here + lengths[edge] <= distance[targets[edge]] + _TIE
            for n in range(found):
                other, length = targets[useful[n]], here + lengths[useful[n]]
                if length < distance[other] - _TIE:
                    if distance[other] == np.inf:
                        place[other] = waiting = waiting + 1
                    distance[other], paths[other], before_stop[other] = length, 0, starts[other]
                    _lift(heap, keys, place, other, length, place[other])
                paths[other] += paths[node]
                before[before_stop[other]] = node
                before_stop[other] += 1
        total = 0.0
        for n in range(reached - 1, 0, -1):
            node = settled[n]
            total += distance[node]
            betweenness[node] += credit[node] / 2
            for edge in range(starts[node], before_stop[node]):
                credit[before[edge]] += paths[before[edge]] / paths[node] * (1 + credit[node])
        closeness[source] = (reached - 1) ** 2 / (total * (nodes - 1))
        # An edge with a shorter way around lies on no shortest path. Without such edges, later sweeps go faster.
        stops[source] = starts[source]
        for edge in range(starts[source], starts[source + 1]):
            if lengths[edge] <= distance[targets[edge]] + _TIE:
                targets[stops[source]], lengths[stops[source]] = targets[edge], lengths[edge]
                stops[source] += 1
    return closeness, betweenness


@inlined
def _lift(heap: Unsigned, keys: Reals, place: Unsigned, node: int, key: float, at: int) -> None:
    """Put a node at or above a place in the heap, whose top is at 1 and has a key of −∞ above it."""
    while keys[at >> 1] > key:
        heap[at], keys[at], place[heap[at >> 1]] = heap[at >> 1], keys[at >> 1], at
        at >>= 1
    heap[at], keys[at], place[node] = node, key, at


@inlined
def _drop_top(heap: Unsigned, keys: Reals, place: Unsigned, size: int) -> None:
    """Let the gap sink to the bottom, which takes no unpredictable branch, and fill it with the last node."""
    last, key, at = heap[size], keys[size], 1
    keys[size] = np.inf
    while 2 * at < size:
        child = np.uint32(2 * at + (keys[2 * at + 1] < keys[2 * at]))
        heap[at], keys[at], place[heap[child]] = heap[child], keys[child], at
        at = child  # type: ignore[assignment]
    _lift(heap, keys, place, last, key, at)
