"""A tile's lung voxels, as strips along x that are packed into batches of a fixed length.

A batch is a flat row that holds `LANES` values of channel 0, then of channel 1, and so on. As that stride is a
constant, the compiler can turn a loop over lanes into vector instructions, however many channels it touches.

A strip is one vector, so a filter's last pass writes it straight into its batch, and skips the rest of the tile.
Where a strip leaves the lung or its row, its lanes hold finite values that no sum counts.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tbdask.anatomy.box import Box
from tbdask.anatomy.filters import NEXT, RUN, weighted_run, weighted_sum
from tbdask.anatomy.simd import WIDTH, aligned, load, multiply_add, repeat, store
from tbdask.arrays import Floats, Indices
from tbdask.compiled import inlined, kernel

LANES = RUN

_STRIPS = LANES // WIDTH  # in a batch
_UNFILTERED, _ONES = np.ones(1, np.float32), np.ones(WIDTH, np.float32)


class Strips(NamedTuple):
    """Where each strip starts, row after row. Plane k has the batches from `first_batch[k]` to the next plane's."""

    y: Indices
    x: Indices
    first_batch: Indices


class Pieces(NamedTuple):
    """Each region's part of each strip. Batch b has those from `first[b]` to the next batch's."""

    first: Indices
    lane: Indices  # where its strip starts in the batch
    member: Indices  # its region, counted among those of the tile
    inside: Floats  # per lane of its strip, 1 or 0


class Batches:
    def __init__(self, tile: Box, regions: NDArray[Any]) -> None:
        """`regions` fills the tile, with 0 where there is nothing to measure."""
        self.tile = tile
        y, x, first_batch, labels = _lay_strips(np.ascontiguousarray(regions, np.uint16))
        first, lane, region, inside = _cut_pieces(labels)
        present = np.bincount(region) > 0
        self.members = np.flatnonzero(present)
        self.strips, self.pieces = Strips(y, x, first_batch), Pieces(first, lane, present.cumsum()[region] - 1, inside)

    def empty(self, channels: int) -> Floats:
        return aligned(len(self.strips.y) // _STRIPS, channels * LANES)

    def gather(self, channels: Floats) -> Floats:
        """Channels that fill the tile and a margin around it."""
        return self.blur(channels, _UNFILTERED)

    def blur(self, channels: Floats, taps: Floats) -> Floats:
        """The same, through `taps` along every axis."""
        batches = self.empty(len(channels))
        _blur(channels, taps, self.strips, batches)
        return batches

    def counts(self) -> Indices:
        """The voxels of each of the `members`."""
        return np.bincount(self.pieces.member, self.pieces.inside @ _ONES).astype(np.intp)

    def moments(self, measure: Callable[..., None], features: int, *sources: Floats) -> Floats:
        """[member, feature, sum or sum of squares], by a kernel that gives each batch's features to `add_moments`."""
        by_lane = aligned(len(self.members), features, 2, WIDTH)
        by_lane.fill(0)
        measure(*sources, aligned(features * LANES), self.pieces, by_lane)
        return (by_lane.reshape(-1, WIDTH) @ _ONES).reshape(by_lane.shape[:-1])


@inlined
def add_moments(features: Floats, batch: int, pieces: Pieces, by_lane: Floats) -> None:
    channels = by_lane.shape[1]
    for piece in range(pieces.first[batch], pieces.first[batch + 1]):
        lane, inside = pieces.lane[piece], load(pieces.inside, piece * WIDTH)
        sums = pieces.member[piece] * channels * 2 * WIDTH
        for channel in range(channels):
            values = multiply_add(load(features, channel * LANES + lane), inside, repeat(0))
            to = sums + channel * 2 * WIDTH
            store(by_lane, to, multiply_add(values, inside, load(by_lane, to)))
            store(by_lane, to + WIDTH, multiply_add(values, values, load(by_lane, to + WIDTH)))


@kernel
def fill_plane(
    source: Floats, row: int, stride: int | np.intp, taps: Floats, strips: Strips, k: int, channel: int, out: Floats
) -> None:
    """A channel of plane k's batches. The voxel (y, x) is Σ taps[t] · source[y · row + x + t · stride]."""
    y, x = strips.y, strips.x
    for batch in range(strips.first_batch[k], strips.first_batch[k + 1]):
        n = batch * _STRIPS
        starts = y[n] * row + x[n], y[n + 1] * row + x[n + 1], y[n + 2] * row + x[n + 2], y[n + 3] * row + x[n + 3]
        weighted_run(source, starts, stride, taps, out, batch * out.shape[1] + channel * LANES)


@kernel
def _blur(channels: Floats, taps: Floats, strips: Strips, out: Floats) -> None:
    """In each plane, the passes along z and y take only the rows that its strips need."""
    _, depth, height, width = channels.shape
    planes, spread = len(strips.first_batch) - 1, len(taps) - 1
    skip = (depth - planes - spread) // 2
    assert skip >= 0, "the margin is narrower than the filter"
    after_z, after_y = np.empty(height * width, np.float32), np.zeros(height * width + WIDTH, np.float32)
    for channel in range(len(channels)):
        voxels = channels[channel].ravel()[skip * (height + 1) * width :]
        for k in range(planes):
            first, last = strips.first_batch[k] * _STRIPS, strips.first_batch[k + 1] * _STRIPS - 1
            if first < last:
                start, stop = strips.y[first] * width, (strips.y[last] + 1) * width
                rows = after_z[start : stop + spread * width]
                weighted_sum(voxels[k * height * width + start :], height * width, taps, rows)
                weighted_sum(rows, width, taps, after_y[start:stop])
                fill_plane(after_y[skip:], width, NEXT, taps, strips, k, channel, out)


@kernel
def _lay_strips(regions: NDArray[np.uint16]) -> tuple[Indices, Indices, Indices, NDArray[np.uint16]]:
    """The fields of `Strips`, and each strip's regions. A strip starts at the first lung voxel that is left."""
    depth, height, width = regions.shape
    most = depth * (height * (width // WIDTH + 1) + _STRIPS)
    y, x, first_batch = np.zeros(most, np.int64), np.zeros(most, np.int64), np.zeros(depth + 1, np.int64)
    labels = np.zeros((most, WIDTH), np.uint16)
    n = 0
    for k in range(depth):
        for j in range(height):
            i = 0
            while i < width:
                if regions[k, j, i]:
                    y[n], x[n] = j, i
                    for lane in range(min(WIDTH, width - i)):
                        labels[n, lane] = regions[k, j, i + lane]
                    n, i = n + 1, i + WIDTH
                else:
                    i += 1
        while n % _STRIPS:  # strips of no region fill up the plane's last batch
            y[n] = y[n - 1]
            n += 1
        first_batch[k + 1] = n // _STRIPS
    return y[:n], x[:n], first_batch, labels[:n]


@kernel
def _cut_pieces(labels: NDArray[np.uint16]) -> tuple[Indices, Indices, Indices, Floats]:
    """The fields of `Pieces`, with each region's own number. This uses `labels` up."""
    first = np.zeros(len(labels) // _STRIPS + 1, np.int64)
    lane, region = np.empty(labels.size, np.int64), np.empty(labels.size, np.int64)
    inside = np.empty((labels.size, WIDTH), np.float32)
    piece = 0
    for n in range(len(labels)):
        for start in range(WIDTH):
            label = labels[n, start]
            if label:
                lane[piece], region[piece] = n % _STRIPS * WIDTH, label
                for i in range(labels.shape[1]):
                    same = labels[n, i] == label
                    inside[piece, i] = same
                    labels[n, i] = np.uint16(0) if same else labels[n, i]
                piece += 1
        first[n // _STRIPS + 1] = piece
    return first, lane[:piece], region[:piece], inside[:piece]
