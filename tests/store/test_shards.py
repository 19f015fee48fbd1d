from itertools import product

import numpy as np
import pytest
import zarr

from tbdask.anatomy.grid import Grid, Volume
from tbdask.errors import ScanError
from tbdask.locations import put
from tbdask.store import shards
from tbdask.store.volumes import _BucketReader, label_files, open_array, open_voxels

BLOCKS = np.s_[:, :, :], np.s_[31:65, 127:129, 5:300], np.s_[69:, :1, 259:], np.s_[80:90, 3:3, :]


@pytest.fixture(params=[np.uint8, np.int16])
def stored(request, tmp_path, monkeypatch):
    """Two shards, the second not full, and chunks that are cut off along every axis."""
    voxels = np.random.default_rng(0).integers(0, 9999, (70, 130, 260)).astype(request.param)
    monkeypatch.setattr(shards, "_SHARD_BYTES", 64 * 256 * 384 * voxels.itemsize)
    for name, content in label_files("image", Volume(voxels, Grid(voxels.shape, (1.0, 1.0, 1.0)))):
        put(tmp_path / name, content)
    return tmp_path / "labels/image", voxels


def test_zarr_reads_what_was_written(stored):
    image, voxels = stored
    array = zarr.open_array(image / "0")
    assert array.shards == (64, 256, 384)
    np.testing.assert_array_equal(array[:], voxels, strict=True)


def test_blocks_are_read_from_what_zarr_wrote(stored):
    image, voxels = stored
    voxels[-32:, :128] = 0  # chunks that Zarr leaves out
    zarr.open_array(image / "0")[:] = voxels[::-1]
    for reader, block in product([open_voxels(image), _BucketReader(open_array(image))], BLOCKS):
        np.testing.assert_array_equal(reader[block], voxels[::-1][block], strict=True)


@pytest.mark.parametrize(
    "damage",
    [lambda whole: whole[:-8], lambda whole: whole[:10], lambda _: b"", lambda whole: bytes(4096) + whole[4096:]],
    ids=["cut short", "no index", "empty", "zeroed"],
)
def test_a_damaged_shard_is_named_and_not_read(stored, damage):
    shard = stored[0] / "0/c.1.0.0"
    shard.write_bytes(damage(shard.read_bytes()))
    with pytest.raises(ScanError, match=r"c\.1\.0\.0 is damaged"):
        open_voxels(stored[0])[:, :, :]
