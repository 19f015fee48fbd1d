"""The 2020 paper's whole system: a deep head for all labels, early fusion, and a voting ensemble for each label."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, clone

from tbdask.arrays import Floats, Indices, Reals
from tbdask.models.head import DeepHead
from tbdask.models.learner import Arrays
from tbdask.models.samples import Slices, slice_count, spaced
from tbdask.models.voting import SliceVoting

_HEAD = "head"
_HEAD_OUTPUT_BYTES = 512 * 4
_COMPARED_SLICES = 4000


class HybridVoting(BaseEstimator):  # type: ignore[misc]
    """`fuse` names the families that the ensemble sees. `head` is trained if "deep" is among them."""

    def __init__(self, fuse: Sequence[str], voting: SliceVoting, head: DeepHead) -> None:
        self.fuse = fuse
        self.voting = voting
        self.head = head

    def fit(self, X: Sequence[Slices], y: Indices, groups: NDArray[Any]) -> Self:
        """`y` is [scan, label], and −1 where a label is missing."""
        self.head_ = _fit_head(self.head, X, y) if "deep" in self.fuse else None
        scans = [fused(_through(self.head_, slices), self.fuse) for slices in X]
        self.votings_ = [
            clone(self.voting).fit([scans[scan] for scan in known], classes[known], groups[known])
            for classes, known in ((classes, np.flatnonzero(classes >= 0)) for classes in y.T)
        ]
        return self

    def predict_proba(self, X: Sequence[Slices]) -> list[Reals]:
        scans = [fused(_through(self.head_, slices), self.fuse) for slices in X]
        return [voting.predict_proba(scans) for voting in self.votings_]

    def to_arrays(self) -> Arrays:
        parts = [*enumerate(self.votings_), *([(_HEAD, self.head_)] if self.head_ else [])]
        return {f"{name}.{key}": array for name, part in parts for key, array in part.to_arrays().items()}

    def restored(self, arrays: Arrays) -> HybridVoting:
        """A copy of this estimator, fitted as the one that gave the arrays."""
        parts: dict[str, dict[str, NDArray[Any]]] = {}
        for key, array in arrays.items():
            name, _, own_key = key.partition(".")
            parts.setdefault(name, {})[own_key] = array
        hybrid: HybridVoting = clone(self)
        hybrid.head_ = DeepHead.from_arrays(parts.pop(_HEAD), self.head.trunk) if _HEAD in parts else None
        hybrid.votings_ = [SliceVoting.from_arrays(parts[name]) for name in sorted(parts, key=int)]
        return hybrid


class Part(NamedTuple):
    """One side of a split: its slices as one table by family, and their classes [slice, label]."""

    slices: Slices
    classes: Indices


def comparison_parts(
    head: DeepHead, train: Sequence[Slices], taught: Indices, test: Sequence[Slices], asked: Indices
) -> tuple[Part, Part]:
    """An even sample of each side, with the deep features of a head that has seen only the first."""
    fitted = _fit_head(head, train, taught) if "deep" in train[0] else None
    each = _COMPARED_SLICES // (len(train) + len(test))

    def part(scans: Sequence[Slices], classes: Indices) -> Part:
        sampled = [_through(fitted, spaced(slices, each)) for slices in scans]
        return Part({family: _stacked(sampled, family) for family in sampled[0]}, _per_slice(classes, sampled))

    return part(train, taught), part(test, asked)


def within_budget(total_mb: float, slices: Slices, scans: int) -> Slices:
    """As many of a scan's slices as fit its share."""
    slice_bytes = sum(values[0].nbytes for values in slices.values()) + ("deep" in slices) * _HEAD_OUTPUT_BYTES
    return spaced(slices, int(total_mb * 1e6 / scans / slice_bytes))


def fused(slices: Slices, families: Sequence[str]) -> Floats:
    return np.hstack([slices[family] for family in families])


def _fit_head(head: DeepHead, scans: Sequence[Slices], classes: Indices) -> DeepHead:
    fitted: DeepHead = clone(head).fit(_head_input(head, _stacked(scans, "deep")), _per_slice(classes, scans))
    return fitted


def _through(head: DeepHead | None, slices: Slices) -> Slices:
    """With the head's 512 features in place of what the trunk gave."""
    return slices | {"deep": head.transform(_head_input(head, slices["deep"]))} if head else slices


def _head_input(head: DeepHead, values: NDArray[np.float16]) -> NDArray[Any]:
    """For a trunk that is tuned, the values are the pixels of square pictures."""
    return values.astype(np.uint8).reshape(len(values), math.isqrt(values.shape[1]), -1) if head.trunk else values


def _stacked(scans: Sequence[Slices], family: str) -> NDArray[Any]:
    return np.concatenate([slices[family] for slices in scans])


def _per_slice(classes: Indices, scans: Sequence[Slices]) -> Indices:
    return np.repeat(classes, [slice_count(slices) for slices in scans], axis=0)
