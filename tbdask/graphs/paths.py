"""Closeness and betweenness from one sweep of shortest paths (Brandes 2001)."""

import numpy as np
from numpy.typing import NDArray

from tbdask.compiled import inlined, kernel

Indices = NDArray[np.int64]
Reals = NDArray[np.float64]

_TIE = 1e-10  # path lengths this close are equal


def closeness_and_betweenness(edges: Indices, weights: Reals, nodes: int) -> tuple[Reals, Reals]:
    """Weighted, on an undirected graph whose every node has an edge.

    Closeness is taken within the node's component, times the share of the other nodes that are in it.
    """
    sources, targets = edges.T.ravel(), edges[:, ::-1].T.ravel()
    order = np.argsort(sources, kind="stable")
    starts = np.searchsorted(sources[order], np.arange(nodes + 1))
    return _sweep(starts, targets[order], np.tile(weights, 2)[order])


@kernel
def _sweep(starts: Indices, targets: Indices, lengths: Reals) -> tuple[Reals, Reals]:
    nodes = len(starts) - 1
    closeness, betweenness = np.zeros(nodes), np.zeros(nodes)
    stops = starts[1:].copy()
    distance, paths, credit = np.empty(nodes), np.empty(nodes), np.empty(nodes)
    # Node n's predecessors on shortest paths are before[starts[n] : before_stop[n]].
    before, before_stop = np.empty_like(targets), np.empty_like(stops)
    settled, heap, place = np.empty_like(stops), np.empty_like(stops), np.empty_like(stops)
    for source in range(nodes):
        distance[:], credit[:] = np.inf, 0
        distance[source], paths[source] = 0, 1
        heap[0], waiting, reached = source, 1, 0
        while waiting:
            node = settled[reached] = heap[0]
            reached, waiting = reached + 1, waiting - 1
            _sink(heap, place, distance, waiting)
            for edge in range(starts[node], stops[node]):
                other, length = targets[edge], distance[node] + lengths[edge]
                if length > distance[other] + _TIE:
                    continue
                if length < distance[other] - _TIE:
                    if distance[other] == np.inf:
                        place[other], waiting = waiting, waiting + 1
                    distance[other], paths[other], before_stop[other] = length, 0, starts[other]
                    _lift(heap, place, distance, other)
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
        # An edge with a shorter way around lies on no shortest path. Most are such, so later sweeps go faster.
        stops[source] = starts[source]
        for edge in range(starts[source], starts[source + 1]):
            if lengths[edge] <= distance[targets[edge]] + _TIE:
                targets[stops[source]], lengths[stops[source]] = targets[edge], lengths[edge]
                stops[source] += 1
    return closeness, betweenness


@inlined
def _lift(heap: Indices, place: Indices, distance: Reals, node: int) -> None:
    """Move a node whose distance has fallen up the heap."""
    at = place[node]
    while at and distance[heap[(at - 1) // 2]] > distance[node]:
        parent = heap[(at - 1) // 2]
        heap[at], place[parent] = parent, at
        at = (at - 1) // 2
    heap[at], place[node] = node, at


@inlined
def _sink(heap: Indices, place: Indices, distance: Reals, size: int) -> None:
    """Fill the heap's vacant top with the node just past its end."""
    node, at = heap[size], 0
    while 2 * at + 1 < size:
        child = 2 * at + 1
        child += distance[heap[child + 1]] < distance[heap[child]]
        if distance[heap[child]] >= distance[node]:
            break
        heap[at], place[heap[child]] = heap[child], at
        at = child
    heap[at], place[node] = node, at
