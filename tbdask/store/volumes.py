"""Volumes as OME-Zarr 0.5. Each array is written whole by one call, so no chunk ever has two writers."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from numpy.typing import NDArray
from zarr.codecs import BloscCodec

from tbdask.anatomy.grid import Grid, SourceGrid, Volume
from tbdask.store.scan import ScanStore
from tbdask.store.stages import CT, STAGES

AXES = ("z", "y", "x")

_CHUNK = (32, 128, 128)
_SHARD_SLICES = 64  # a shard is one file: few enough for inode quotas, small enough to build in memory


def write_scan(store: ScanStore, ct: Volume[np.int16], lungs: NDArray[np.uint8], source: SourceGrid) -> None:
    """This replaces the whole group, with every label image."""
    _write_image(store.image(CT), ct, {}, tbdask={"axes": "RAS", "source_grid": asdict(source)})
    write_labels(store, "lungs", Volume(lungs, ct.grid))


def write_labels(store: ScanStore, name: str, labels: Volume[Any]) -> None:
    """This touches nothing outside the image's own folder, so several can be written at once."""
    _write_image(store.image(name), labels, {"image-label": {"source": {"image": "../../"}}})


def list_labels(store: ScanStore) -> None:
    """Name the label images that exist, as OME-Zarr asks. Only one process may do so."""
    images = (store.image(name) for stage in STAGES for name in stage.images if name != CT)
    folder = zarr.open_group(store.image(CT) / "labels", mode="a", zarr_format=3)
    folder.update_attributes({"ome": {"version": "0.5", "labels": [image.name for image in images if image.exists()]}})


def open_voxels(image: Path) -> "zarr.Array[Any]":
    return zarr.open_array(image / "0", mode="r", zarr_format=3)


def read_grid(image: Path) -> Grid:
    ome: Any = zarr.open_group(image, mode="r", zarr_format=3).attrs["ome"]
    scale, translation = ome["multiscales"][0]["datasets"][0]["coordinateTransformations"]
    z, y, x = open_voxels(image).shape
    return Grid((z, y, x), tuple(scale["scale"]), tuple(translation["translation"]))


def read_volume(image: Path) -> Volume[Any]:
    """A shard at a time, as Zarr buffers all the shards that one call reads."""
    array = open_voxels(image)
    voxels = np.empty(array.shape, array.dtype)
    for start in range(0, len(voxels), _SHARD_SLICES):
        voxels[start : start + _SHARD_SLICES] = array[start : start + _SHARD_SLICES]
    return Volume(voxels, read_grid(image))


def _write_image(image: Path, volume: Volume[Any], ome: dict[str, Any], **attributes: Any) -> None:
    placement = [
        {"type": "scale", "scale": volume.grid.spacing_mm},
        {"type": "translation", "translation": volume.grid.origin_mm},
    ]
    multiscale = {
        "name": image.stem,
        "axes": [{"name": axis, "type": "space", "unit": "millimeter"} for axis in AXES],
        "datasets": [{"path": "0", "coordinateTransformations": placement}],
    }
    attributes["ome"] = {"version": "0.5", "multiscales": [multiscale], **ome}
    group = zarr.create_group(image, overwrite=True, zarr_format=3, attributes=attributes)
    plane = (-(-length // chunk) * chunk for length, chunk in zip(volume.grid.shape[1:], _CHUNK[1:], strict=True))
    array = group.create_array(
        "0",
        shape=volume.grid.shape,
        dtype=volume.voxels.dtype,
        chunks=_CHUNK,
        shards=(_SHARD_SLICES, *plane),
        compressors=BloscCodec(cname="lz4", shuffle="shuffle"),
        dimension_names=AXES,
        config={"write_empty_chunks": True},  # looking for them takes longer than compressing them
    )
    for start in range(0, len(volume.voxels), _SHARD_SLICES):
        array[start : start + _SHARD_SLICES] = volume.voxels[start : start + _SHARD_SLICES]
