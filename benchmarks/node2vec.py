"""CPU time of node2vec on a scan's lung graph, tbdask against PecanPy, and how well their embeddings agree.

Usage: python benchmarks/node2vec.py OUT [--vector fhog_mean] [--pecanpy-python PYTHON]

OUT is the output folder of a run with `--features graph`. PecanPy needs NumPy 1, so name the interpreter of an
environment that has it. Exits 1 if tbdask is the slower.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from itertools import combinations, product
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Indices = NDArray[np.intp]
Reals = NDArray[np.float64]
Runs = tuple[list[float], list[Floats]]  # CPU seconds and vectors, for each seed

SEEDS = (1, 2, 3)
NEIGHBOURS = 10
ONE_THREAD = dict.fromkeys(["NUMBA_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1")


def read_graph(out: Path, vector: str) -> tuple[Indices, Reals]:
    import tbdask

    table = tbdask.open(out).edges.partitions[0].compute()
    edges = np.unique(table[["source", "target"]].to_numpy(), return_inverse=True)[1]
    return edges, table[f"{vector}_weight"].to_numpy(float)


def ours(edges: Indices, weights: Reals) -> Runs:
    from tbdask.graphs.node2vec import node2vec

    node2vec(edges[:1], weights[:1])  # compiles the kernels, or loads them
    seconds, vectors = [], []
    for seed in SEEDS:
        start = time.process_time()
        vectors.append(node2vec(edges, weights, seed))
        seconds.append(time.process_time() - start)
    return seconds, vectors


def pecanpy(python: str, edges: Indices, weights: Reals) -> Runs:
    affinities = np.zeros((edges.max() + 1,) * 2)
    affinities[tuple(edges.T)] = np.exp(-weights / np.median(weights))
    with tempfile.TemporaryDirectory() as folder:
        np.save(Path(folder, "graph.npy"), affinities + affinities.T)
        subprocess.run([python, __file__, folder, "--as-pecanpy"], check=True, env=os.environ | ONE_THREAD)
        with np.load(Path(folder, "runs.npz")) as runs:
            return list(runs["seconds"]), list(runs["vectors"])


def as_pecanpy(folder: Path) -> None:
    """In PecanPy's interpreter, and in its fastest mode for p = q = 1.

    It compiles anew for each graph. The time of a run with one-step walks is taken off, to leave that out.
    """
    from pecanpy.pecanpy import PreCompFirstOrder

    affinities = np.load(folder / "graph.npy")

    def timed(seed: int, walk_length: int) -> tuple[float, Floats]:
        names = [str(node) for node in range(len(affinities))]
        graph = PreCompFirstOrder.from_mat(affinities, names, p=1, q=1, workers=1, random_state=seed)
        start = time.process_time()
        vectors = graph.embed(dim=128, num_walks=10, walk_length=walk_length, window_size=10)
        return time.process_time() - start, vectors

    compiling = min(timed(0, 1)[0] for _ in range(2))
    seconds, vectors = zip(*(timed(seed, 79) for seed in SEEDS), strict=True)  # it counts steps, not nodes
    np.savez(folder / "runs.npz", seconds=np.subtract(seconds, compiling), vectors=vectors)


def agreement(first: Floats, second: Floats) -> tuple[float, float]:
    """The correlation of all pairs' cosine similarities, and the share of nearest neighbours in common."""
    units = [vectors / np.linalg.norm(vectors, axis=1, keepdims=True) for vectors in (first, second)]
    cosines = [unit @ unit.T for unit in units]
    pairs = np.triu_indices(len(first), 1)
    nearest = [np.argsort(-cosine, axis=1)[:, 1 : NEIGHBOURS + 1] for cosine in cosines]
    common = np.mean([np.isin(*both).mean() for both in zip(*nearest, strict=True)])
    return np.corrcoef([cosine[pairs] for cosine in cosines])[0, 1], common


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--vector", default="fhog_mean")
    parser.add_argument("--pecanpy-python", default=sys.executable)
    parser.add_argument("--as-pecanpy", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.as_pecanpy:
        as_pecanpy(options.out)
        return 0

    edges, weights = read_graph(options.out, options.vector)
    their_seconds, theirs = pecanpy(options.pecanpy_python, edges, weights)
    our_seconds, vectors = ours(edges, weights)
    ratio = np.median(their_seconds) / np.median(our_seconds)
    print(f"{edges.max() + 1} nodes, {len(edges)} edges; the median of {len(SEEDS)} seeds")
    print(f"tbdask {np.median(our_seconds):.2f} CPU s, PecanPy {np.median(their_seconds):.2f} CPU s: {ratio:.1f} times")
    comparisons = {
        "PecanPy, PecanPy": combinations(theirs, 2),
        "tbdask, PecanPy": product(vectors, theirs),
        "tbdask, tbdask": combinations(vectors, 2),
        "tbdask unweighted, PecanPy": product(ours(edges, np.ones_like(weights))[1], theirs),
    }
    print(f"\n{'Agreement between':<28}{'similarities':>14}{'neighbours':>12}")
    for name, pairs in comparisons.items():
        correlation, common = np.mean([agreement(*pair) for pair in pairs], axis=0)
        print(f"{name:<28}{correlation:14.3f}{common:12.3f}")
    return int(ratio < 1)


if __name__ == "__main__":
    sys.exit(main())
