"""Volumes as OME-Zarr 0.5. One call encodes a whole array, so no shard ever holds two writers' parts."""

import posixpath
from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

import numpy as np
import zarr
from numpy.typing import NDArray
from zarr.codecs import BloscCodec
from zarr.core.buffer import Buffer
from zarr.storage import LocalStore, MemoryStore, ObjectStore

from tbdask.anatomy.box import Box
from tbdask.anatomy.grid import Grid, SourceGrid, Volume
from tbdask.locations import Location, S3Path
from tbdask.locations.buckets import bucket_store, requesting
from tbdask.store.files import Files
from tbdask.store.stages import CT

AXES = ("z", "y", "x")
METADATA, LABELS = "zarr.json", "labels"

_CHUNK = (32, 128, 128)
_SLAB = 2 * _CHUNK[0]
_SHARD_BYTES = 64 << 20  # a shard is one file: few enough for inode quotas, small enough to build in memory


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


def open_voxels(image: Location) -> "zarr.Array[Any]":
    return zarr.open_array(_readable(image), path="0", mode="r", zarr_format=3)


def read_grid(image: Location) -> Grid:
    return _grid(image, open_voxels(image))


def read_volume(image: Location) -> Volume[Any]:
    """A shard at a time, as Zarr buffers all the shards that one call reads."""
    array = open_voxels(image)
    voxels = np.empty(array.shape, array.dtype)
    for shard in _shards(array):
        voxels[shard] = array[shard]
    return Volume(voxels, _grid(image, array))


def read_box(image: Location, box: Box) -> NDArray[Any]:
    return np.asarray(open_voxels(image)[box.slices])


def slabs(box: Box) -> list[Box]:
    """The box, cut between slices where chunks end, so that no chunk is read twice."""
    starts = range(box.start[0] // _SLAB * _SLAB, box.stop[0], _SLAB)
    return [box.overlap(Box((start, 0, 0), (start + _SLAB, *box.stop[1:]))) for start in starts]


def _grid(image: Location, array: "zarr.Array[Any]") -> Grid:
    ome: Any = zarr.open_group(_readable(image), mode="r", zarr_format=3).attrs["ome"]
    scale, translation = ome["multiscales"][0]["datasets"][0]["coordinateTransformations"]
    z, y, x = array.shape
    return Grid((z, y, x), tuple(scale["scale"]), tuple(translation["translation"]))


def _readable(image: Location) -> "LocalStore | _BucketImage":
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
    written: dict[str, Buffer] = {}
    array = zarr.create_group(MemoryStore(written), zarr_format=3, attributes=attributes).create_array(
        "0",
        shape=volume.grid.shape,
        dtype=volume.voxels.dtype,
        chunks=_CHUNK,
        shards=_shard_shape(volume.voxels),
        compressors=BloscCodec(cname="lz4", shuffle="shuffle"),
        chunk_key_encoding={"name": "default", "separator": "."},  # a slash would cost two folders a shard
        dimension_names=AXES,
        config={"write_empty_chunks": True},  # looking for them takes longer than compressing them
    )
    metadata = {key: written.pop(key) for key in (f"0/{METADATA}", METADATA)}
    for shard in _shards(array):
        array[shard] = volume.voxels[shard]
        yield from _drained(written, image_folder(name))
    yield from _drained(metadata, image_folder(name))


def _drained(written: dict[str, Buffer], folder: str) -> Files:
    for key in list(written):
        yield posixpath.join(folder, key), written.pop(key).to_bytes()


def _shard_shape(voxels: NDArray[Any]) -> tuple[int, int, int]:
    slices, rows, columns = (-(-length // chunk) * chunk for length, chunk in zip(voxels.shape, _CHUNK, strict=True))
    layers = max(1, _SHARD_BYTES // (_CHUNK[0] * rows * columns * voxels.itemsize))
    return min(slices, layers * _CHUNK[0]), rows, columns


def _shards(array: "zarr.Array[Any]") -> list[slice]:
    step = (array.shards or array.chunks)[0]
    return [slice(start, start + step) for start in range(0, array.shape[0], step)]
