"""node2vec with p = q = 1: weighted walks, then one pass of skip-gram over them.

What node2vec leaves to word2vec has word2vec's defaults. A window shares its negative samples.
"""

import numpy as np
from numpy.random import Generator
from scipy.special import expit

from tbdask.arrays import Floats, Indices, Reals
from tbdask.compiled import inlined, kernel

DIMENSIONS, WALKS_PER_NODE, WALK_LENGTH, WINDOW = 128, 10, 80, 10

_NEGATIVES, _NOISE_POWER, _NOISE_SLOTS_PER_NODE = 5, 0.75, 64
_FIRST_RATE, _LAST_RATE = 0.025, 0.0001
_FREQUENT = 1e-3  # nodes with a share of the visits well above this are thinned out
_TARGETS = 1 + _NEGATIVES
_SIGMOID_REACH, _SIGMOID_STEPS = 8, 64  # steps per unit
_SIGMOID = expit(np.arange(0.5, 2 * _SIGMOID_REACH * _SIGMOID_STEPS) / _SIGMOID_STEPS - _SIGMOID_REACH).astype("f4")


def node2vec(edges: Indices, weights: Reals, seed: int = 0) -> Floats:
    """[node, dimension], for the nodes that have edges. Weights are distances."""
    rng = np.random.default_rng(seed)
    walks = random_walks(edges, weights, rng)
    shares = np.bincount(walks.ravel()) / walks.size
    kept = rng.random(walks.shape) < (np.sqrt(_FREQUENT / shares) + _FREQUENT / shares)[walks]
    slots = shares**_NOISE_POWER
    noise = np.repeat(np.arange(len(slots)), np.ceil(slots / slots.mean() * _NOISE_SLOTS_PER_NODE).astype(np.intp))
    vectors = ((2 * rng.random((len(shares), DIMENSIONS), np.float32) - 1) / DIMENSIONS).astype(np.float32)
    _skip_gram(vectors, walks[kept], np.cumsum(kept.sum(axis=1)), noise, rng)
    return vectors


def random_walks(edges: Indices, weights: Reals, rng: Generator) -> Indices:
    """[walk, step]. A step takes an edge in proportion to its affinity, exp(−weight / median weight)."""
    nodes, ends = np.unique(edges, return_inverse=True)
    order = np.argsort(ends.ravel(), kind="stable")
    sources, targets = ends.ravel()[order], ends[:, ::-1].ravel()[order]
    starts = np.searchsorted(sources, np.arange(len(nodes) + 1))
    lengths = np.repeat(weights, 2)[order] / np.median(weights)
    # Relative to each node's shortest edge, the odds are the same, and they cannot all underflow.
    affinities = np.exp(np.minimum.reduceat(lengths, starts[:-1])[sources] - lengths)
    origins = np.concatenate([rng.permutation(len(nodes)) for _ in range(WALKS_PER_NODE)])
    return _walk(origins, starts, targets, np.cumsum(np.append(0, affinities)), rng)


@kernel
def _walk(origins: Indices, starts: Indices, targets: Indices, bounds: Reals, rng: Generator) -> Indices:
    """Edge e is taken by a draw between bounds[e] and bounds[e + 1]."""
    walks = np.empty((len(origins), WALK_LENGTH), np.intp)
    for walk, node in enumerate(origins):
        for step in range(WALK_LENGTH):
            walks[walk, step] = node
            first, stop = starts[node], starts[node + 1]
            draw, taken = bounds[first] + rng.random() * (bounds[stop] - bounds[first]), first
            for edge in range(first + 1, stop):
                taken += bounds[edge] <= draw
            node = targets[taken]
    return walks


@kernel
def _skip_gram(vectors: Floats, visits: Indices, stops: Indices, noise: Indices, rng: Generator) -> None:
    """Train `vectors` to tell the node at a window's centre from noise. Walk w ends before visits[stops[w]]."""
    contexts = np.zeros_like(vectors)
    targets, rates = np.empty(_TARGETS, np.intp), np.empty(_TARGETS, np.float32)
    rows, steps = np.empty(_TARGETS * DIMENSIONS, np.float32), np.empty(_TARGETS, np.float32)
    start = 0
    for stop in stops:
        rate = _FIRST_RATE + (_LAST_RATE - _FIRST_RATE) * start / len(visits)
        for centre in range(start, stop):
            for t in range(_TARGETS):
                target = targets[t] = noise[int(rng.random() * len(noise))] if t else visits[centre]
                rates[t] = rate
                for earlier in range(t):  # a node has one row only, however often it is drawn
                    if targets[earlier] == target:
                        rates[t] = 0
                for d in range(DIMENSIONS):
                    rows[t * DIMENSIONS + d] = contexts[target, d]
            reach = 1 + int(rng.random() * WINDOW)
            for other in range(max(start, centre - reach), min(stop, centre + reach + 1)):
                if other != centre:
                    _descend(vectors, visits[other], rows, rates, steps)
            for t in range(_TARGETS):
                if rates[t]:
                    target = targets[t]
                    for d in range(DIMENSIONS):
                        contexts[target, d] = rows[t * DIMENSIONS + d]
        start = stop


@inlined
def _descend(vectors: Floats, node: int, rows: Floats, rates: Floats, steps: Floats) -> None:
    """One step of logistic regression, towards the first of `rows` and away from the others."""
    for t in range(_TARGETS):
        score = np.float32(0)
        for d in range(DIMENSIONS):
            score += vectors[node, d] * rows[t * DIMENSIONS + d]
        slot = min(max(int((score + _SIGMOID_REACH) * _SIGMOID_STEPS), 0), len(_SIGMOID) - 1)
        steps[t] = rates[t] * (np.float32(t == 0) - _SIGMOID[slot])
    for d in range(DIMENSIONS):
        before = after = vectors[node, d]
        for t in range(_TARGETS):
            after += steps[t] * rows[t * DIMENSIONS + d]
            rows[t * DIMENSIONS + d] += steps[t] * before
        vectors[node, d] = after
