"""The files of a sharded Zarr 3 array. Zarr's own pipeline copies each chunk several times, at four times the cost.

A shard is its compressed chunks, and then an index: each chunk's offset and length, and a checksum of those.
"""

import io
import itertools
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numcodecs import CRC32C, Blosc
from numpy.typing import NDArray

from tbdask.anatomy.box import Box, as_shape
from tbdask.anatomy.grid import Shape
from tbdask.errors import ScanError

CHUNK = (32, 128, 128)
CODEC = Blosc("lz4", shuffle=Blosc.SHUFFLE)

_SHARD_BYTES = 64 << 20  # a shard is one file: few enough for inode quotas, small enough to build in memory
_INDEX = np.dtype("<u8")
_ABSENT = np.iinfo(_INDEX).max  # Zarr itself leaves out a chunk of zeros
_CHECKSUM_BYTES = 4


def shard_shape(voxels: NDArray[Any]) -> Shape:
    """Shards are cut between slices only."""
    slices, rows, columns = (-(-length // chunk) * chunk for length, chunk in zip(voxels.shape, CHUNK, strict=True))
    layers = max(1, _SHARD_BYTES // (CHUNK[0] * rows * columns * voxels.itemsize))
    return min(slices, layers * CHUNK[0]), rows, columns


def shard_name(number: int) -> str:
    return f"c.{number}.0.0"


def encode_shard(voxels: NDArray[Any], shape: Shape) -> bytes:
    """`voxels` may stop short of the shard's shape."""
    index = np.full((*np.floor_divide(shape, CHUNK), 2), _ABSENT, _INDEX)
    whole, parts, offset = Box.whole(voxels.shape), [], 0
    for place, box in _chunks(whole):
        chunk = np.zeros(CHUNK, voxels.dtype.newbyteorder("<"))
        chunk[box.overlap(whole).within(box)] = voxels[box.slices]
        parts.append(part := CODEC.encode(chunk))
        index[place] = offset, len(part)
        offset += len(part)
    return b"".join([*parts, CRC32C().encode(index)])


@dataclass(frozen=True)
class ShardReader:
    """Reads blocks of an array on a disk."""

    folder: Path
    shape: Shape
    dtype: np.dtype[Any]
    shard: Shape

    def __getitem__(self, index: tuple[slice, ...], /) -> NDArray[Any]:
        wanted = Box.of(index, self.shape)
        block, chunk = np.empty(wanted.shape, self.dtype), np.empty(CHUNK, self.dtype.newbyteorder("<"))
        for number, chunks in itertools.groupby(_chunks(wanted), lambda each: each[1].start[0] // self.shard[0]):
            with _decoding(self.folder / shard_name(number)) as file:
                extents = self._index(file)
                for (z, y, x), box in chunks:
                    offset, length = extents[z % len(extents), y, x].tolist()
                    if offset == _ABSENT:
                        chunk.fill(0)
                    else:
                        file.seek(offset)
                        CODEC.decode(file.read(length), chunk)
                    part = box.overlap(wanted)
                    block[part.within(wanted)] = chunk[part.within(box)]
        return block

    def _index(self, file: io.BufferedReader) -> NDArray[np.uint64]:
        shape = (*np.floor_divide(self.shard, CHUNK).tolist(), 2)
        file.seek(max(0, file.seek(0, io.SEEK_END) - math.prod(shape) * _INDEX.itemsize - _CHECKSUM_BYTES))
        return np.frombuffer(CRC32C().decode(file.read()), _INDEX).reshape(shape)


@contextmanager
def _decoding(shard: Path) -> Iterator[io.BufferedReader]:
    """A run makes a missing shard again, but takes one of the right size for whole."""
    with shard.open("rb") as file:
        try:
            yield file
        except (RuntimeError, ValueError) as error:
            raise ScanError(f"{shard} is damaged. Delete it, and run again.") from error


def _chunks(box: Box) -> list[tuple[Shape, Box]]:
    """The place and the box of each chunk that a box touches."""
    spans = (
        range(start // step, -(-stop // step)) for start, stop, step in zip(box.start, box.stop, CHUNK, strict=True)
    )
    return [(as_shape(place), Box.at(np.multiply(place, CHUNK), CHUNK)) for place in itertools.product(*spans)]
