"""Volumes as OME-Zarr 0.5. One call encodes a whole array, so no shard ever holds two writers' parts."""

import posixpath
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import zarr
from numpy.typing import NDArray
from zarr.codecs import BloscCodec
from zarr.core.buffer import Buffer
from zarr.storage import LocalStore, MemoryStore, ObjectStore

from tbdask.anatomy.box import Box, as_shape
from tbdask.anatomy.grid import Grid, SourceGrid, Volume
from tbdask.anatomy.resample import Sliceable
from tbdask.locations import Location, S3Path
from tbdask.locations.buckets import bucket_store, requesting
from tbdask.store.files import Files
from tbdask.store.shards import CHUNK, CODEC, ShardReader, encode_shard, shard_name, shard_shape
from tbdask.store.stages import CT

AXES = ("z", "y", "x")
METADATA, LABELS = "zarr.json", "labels"


def image_folder(name: str) -> str:
    """Within the scan's group, as are the names of the files below."""
    return "" if name == CT else f"{LABELS}/{name}"


def scan_files(ct: Volume[np.int16], lungs: NDArray[np.uint8], source: SourceGrid) -> Files:
    yield from _image_files(CT, ct, {}, tbdask={"axes": "RAS", "source_grid": asdict(source)})
    yield from label_files("lungs", Volume(lungs, ct.grid))


def label_files(name: str, labels: Volume[Any]) -> Files:
    return _image_files(name, labels, {"image-label": {"source": {"image": "../../"}}})


def label_list(images: Iterable[str]) -> bytes:
    """The metadata of the folder of labels, which OME-Zarr asks to name them."""
    written: dict[str, Buffer] = {}
    ome: Any = {"version": "0.5", "labels": [name for name in images if name != CT]}
    zarr.create_group(MemoryStore(written), zarr_format=3, attributes={"ome": ome})
    return written[METADATA].to_bytes()


def open_array(image: Location) -> zarr.Array[Any]:
    return zarr.open_array(_readable(image), path="0", mode="r", zarr_format=3)


def open_voxels(image: Location) -> Sliceable:
    array = open_array(image)
    if isinstance(image, S3Path):
        return _BucketReader(array)
    return ShardReader(image / "0", as_shape(array.shape), array.dtype, as_shape(array.shards or array.chunks))


def read_grid(image: Location) -> Grid:
    ome: Any = zarr.open_group(_readable(image), mode="r", zarr_format=3).attrs["ome"]
    scale, translation = ome["multiscales"][0]["datasets"][0]["coordinateTransformations"]
    return Grid(as_shape(open_array(image).shape), tuple(scale["scale"]), tuple(translation["translation"]))


def read_volume(image: Location) -> Volume[Any]:
    grid = read_grid(image)
    return Volume(read_box(image, Box.whole(grid.shape)), grid)


def read_box(image: Location, box: Box) -> NDArray[Any]:
    return np.asarray(open_voxels(image)[box.slices])


def slabs(box: Box, step: int = 2 * CHUNK[0]) -> list[Box]:
    """The box, cut between slices where chunks end, so that no chunk is read twice."""
    starts = range(box.start[0] // step * step, box.stop[0], step)
    return [box.overlap(Box((start, 0, 0), (start + step, *box.stop[1:]))) for start in starts]


@dataclass(frozen=True)
class _BucketReader:
    """On S3, Zarr's concurrent requests save more time than its copies cost."""

    array: zarr.Array[Any]

    def __getitem__(self, index: tuple[slice, ...], /) -> NDArray[Any]:
        """A shard at a time, as Zarr buffers all the shards that one call reads."""
        wanted, step = Box.of(index, self.array.shape), (self.array.shards or self.array.chunks)[0]
        block = np.empty(wanted.shape, self.array.dtype)
        for slab in slabs(wanted, step):
            block[slab.within(wanted)] = self.array[slab.slices]
        return block


def _readable(image: Location) -> LocalStore | _BucketImage:
    return _BucketImage(image) if isinstance(image, S3Path) else LocalStore(image, read_only=True)


class _BucketImage(ObjectStore[Any]):
    """Reports faults as all other requests do, and finds its credentials anew when it is sent to another process."""

    def __init__(self, image: S3Path) -> None:
        super().__init__(bucket_store(image.bucket), read_only=True)
        self._image = image

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._image,)

    async def get(self, key: str, *arguments: Any, **options: Any) -> Buffer | None:
        with requesting(self._image):
            return await super().get(f"{self._image.key}/{key}", *arguments, **options)


def _image_files(name: str, volume: Volume[Any], ome: dict[str, Any], **attributes: Any) -> Files:
    """The metadata comes last. Zarr would read a shard that is not there yet as zeros."""
    placement = [
        {"type": "scale", "scale": volume.grid.spacing_mm},
        {"type": "translation", "translation": volume.grid.origin_mm},
    ]
    multiscale = {
        "name": name,
        "axes": [{"name": axis, "type": "space", "unit": "millimeter"} for axis in AXES],
        "datasets": [{"path": "0", "coordinateTransformations": placement}],
    }
    attributes["ome"] = {"version": "0.5", "multiscales": [multiscale], **ome}
    metadata: dict[str, Buffer] = {}
    folder, shard = image_folder(name), shard_shape(volume.voxels)
    zarr.create_group(MemoryStore(metadata), zarr_format=3, attributes=attributes).create_array(
        "0",
        shape=volume.grid.shape,
        dtype=volume.voxels.dtype,
        chunks=CHUNK,
        shards=shard,
        compressors=BloscCodec(cname=CODEC.cname, clevel=CODEC.clevel, shuffle="shuffle"),
        chunk_key_encoding={"name": "default", "separator": "."},  # a slash would cost two folders a shard
        dimension_names=AXES,
    )
    for number, voxels in enumerate(np.split(volume.voxels, range(shard[0], len(volume.voxels), shard[0]))):
        yield posixpath.join(folder, "0", shard_name(number)), encode_shard(voxels, shard)
    for key in f"0/{METADATA}", METADATA:
        yield posixpath.join(folder, key), metadata[key].to_bytes()
