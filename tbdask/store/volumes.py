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

AXES = ("z", "y", "x")

_CHUNK = (32, 128, 128)
_SHARD_SLICES = 64  # a shard is one file: few enough for inode quotas, small enough to build in memory


def write_scan(store: ScanStore, ct: Volume[np.int16], lungs: NDArray[np.uint8], source: SourceGrid) -> None:
    _write_image(store.ct, ct, {}, tbdask={"axes": "RAS", "source_grid": asdict(source)})
    _write_labels(store.lungs, Volume(lungs, ct.grid), listed=[store.lungs])


def write_supervoxels(store: ScanStore, supervoxels: Volume[np.uint16]) -> None:
    _write_labels(store.supervoxels, supervoxels, listed=[store.lungs, store.supervoxels])


def open_voxels(image: Path) -> "zarr.Array[Any]":
    return zarr.open_array(image / "0", mode="r", zarr_format=3)


def read_grid(image: Path) -> Grid:
    ome: Any = zarr.open_group(image, mode="r", zarr_format=3).attrs["ome"]
    scale, translation = ome["multiscales"][0]["datasets"][0]["coordinateTransformations"]
    z, y, x = open_voxels(image).shape
    return Grid((z, y, x), tuple(scale["scale"]), tuple(translation["translation"]))


def read_source_grid(store: ScanStore) -> SourceGrid:
    own: Any = zarr.open_group(store.ct, mode="r", zarr_format=3).attrs["tbdask"]
    return SourceGrid.of(own["source_grid"]["shape"], np.array(own["source_grid"]["affine"]))


def read_volume(image: Path) -> Volume[Any]:
    return Volume(np.asarray(open_voxels(image)[:]), read_grid(image))


def _write_labels(image: Path, labels: Volume[Any], listed: list[Path]) -> None:
    _write_image(image, labels, {"image-label": {"source": {"image": "../../"}}})
    folder = zarr.open_group(image.parent, mode="a", zarr_format=3)
    folder.update_attributes({"ome": {"version": "0.5", "labels": [path.name for path in listed]}})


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
