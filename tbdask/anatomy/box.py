"""Blocks of voxel indices."""

import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tbdask.anatomy.grid import Grid, Shape


def as_shape(values: Iterable[Any]) -> Shape:
    z, y, x = values
    return int(z), int(y), int(x)


@dataclass(frozen=True)
class Box:
    """The voxels from `start` up to, but not including, `stop`. A box may reach outside its grid."""

    start: Shape
    stop: Shape

    @classmethod
    def at(cls, start: Iterable[Any], shape: Iterable[Any]) -> Box:
        start = as_shape(start)
        return cls(start, as_shape(first + length for first, length in zip(start, shape, strict=True)))

    @classmethod
    def whole(cls, shape: Iterable[Any]) -> Box:
        return cls.at((0, 0, 0), shape)

    @classmethod
    def of(cls, index: Iterable[slice], shape: Iterable[int]) -> Box:
        """What three slices without steps take from an array of this shape."""
        spans = [range(length)[span] for span, length in zip(index, shape, strict=True)]
        return cls.at((span.start for span in spans), map(len, spans))

    @classmethod
    def enclosing(cls, boxes: Iterable[Box]) -> Box:
        corners = np.array([(box.start, box.stop) for box in boxes])
        return cls(as_shape(corners[:, 0].min(axis=0)), as_shape(corners[:, 1].max(axis=0)))

    @property
    def shape(self) -> Shape:
        return as_shape(map(len, self.ranges))

    @property
    def ranges(self) -> tuple[range, ...]:
        return tuple(map(range, self.start, self.stop, strict=True))

    @property
    def slices(self) -> tuple[slice, ...]:
        return tuple(map(slice, self.start, self.stop, strict=True))

    def within(self, outer: Box) -> tuple[slice, ...]:
        """The index of this box in an array that holds `outer`."""
        return tuple(slice(a - o, b - o) for a, b, o in zip(self.start, self.stop, outer.start, strict=True))

    def cut_from(self, grid: Grid) -> Grid:
        z, y, x = (grid.origin_mm + np.multiply(self.start, grid.spacing_mm)).tolist()
        return Grid(self.shape, grid.spacing_mm, (z, y, x))

    def grown(self, margin: int) -> Box:
        return Box(as_shape(i - margin for i in self.start), as_shape(i + margin for i in self.stop))

    def overlap(self, other: Box) -> Box:
        start = as_shape(map(max, self.start, other.start, strict=True))
        return Box(start, as_shape(map(max, start, map(min, self.stop, other.stop, strict=True), strict=True)))

    def split(self, largest: Shape) -> list[Box]:
        """The fewest equal parts that are no larger than `largest`."""
        cuts = [
            np.linspace(axis.start, axis.stop, math.ceil(len(axis) / limit) + 1).round()
            for axis, limit in zip(self.ranges, largest, strict=True)
        ]
        parts = itertools.product(*map(itertools.pairwise, cuts))
        return [Box(*map(as_shape, zip(*part, strict=True))) for part in parts]

    def tightened(self, voxels: NDArray[Any]) -> Box | None:
        """The least box that keeps every non-zero value of `voxels`, which fill this one."""
        planes = np.flatnonzero(voxels.any(axis=(1, 2)))
        if not len(planes):
            return None
        footprint = np.asarray(voxels[planes[0] : planes[-1] + 1].any(axis=0))
        hits = planes, np.flatnonzero(footprint.any(axis=1)), np.flatnonzero(footprint.any(axis=0))
        start = (first + hit[0] for first, hit in zip(self.start, hits, strict=True))
        return Box.at(start, (hit[-1] + 1 - hit[0] for hit in hits))
