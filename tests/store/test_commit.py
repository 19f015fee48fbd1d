import numpy as np
import pytest

from tbdask.anatomy.grid import Grid, Volume
from tbdask.errors import OutageError
from tbdask.store import shards, volumes
from tbdask.store.claim import claimed
from tbdask.store.scan import ScanStore
from tbdask.store.stages import SupervoxelsRecord
from tbdask.store.volumes import label_files, read_volume


def labels(slices, seed=0):
    voxels = np.random.default_rng(seed).integers(1, 99, (slices, 20, 30), np.uint16)
    return Volume(voxels, Grid(voxels.shape, (1.0, 1.0, 1.0), (0.0, 0.0, 0.0)))


def commit(store, claim, key, volume, files=None):
    record = SupervoxelsRecord(key=key, grid=volume.grid, lungs=())
    store.commit(record, files or label_files("supervoxels", volume), claim)


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setattr(shards, "_SHARD_BYTES", 1)
    return ScanStore(tmp_path, "scan")


@pytest.fixture
def claim(tmp_path):
    with claimed(tmp_path) as claim:
        yield claim


def test_a_smaller_image_leaves_no_shard_of_the_one_before(store, claim):
    commit(store, claim, "long", labels(100))
    commit(store, claim, "short", short := labels(40, seed=1))
    np.testing.assert_array_equal(read_volume(store.image("supervoxels")).voxels, short.voxels)
    assert len(list(store.image("supervoxels").glob("0/c.*"))) == 2


@pytest.mark.parametrize("written", range(4))
def test_a_half_replaced_image_neither_opens_nor_counts(store, claim, written):
    def cut_short(volume):
        yield from list(label_files("supervoxels", volume))[:written]
        raise OSError("No space left on device")

    commit(store, claim, "old", labels(70))
    with pytest.raises(OSError, match="No space"):
        commit(store, claim, "new", labels(70, seed=1), cut_short(labels(70, seed=1)))
    assert not store.read(SupervoxelsRecord)
    with pytest.raises(FileNotFoundError):
        volumes.open_voxels(store.image("supervoxels"))


def test_a_task_that_runs_again_rewrites_nothing(store, claim):
    def changes():
        return {path: path.stat().st_mtime_ns for path in store.image("supervoxels").rglob("*")}

    commit(store, claim, "key", labels(40))
    before = changes()
    commit(store, claim, "key", labels(40))
    assert changes() == before


def test_a_task_that_outlives_its_run_writes_nothing(store, tmp_path):
    with claimed(tmp_path) as dead:
        pass
    with claimed(tmp_path) as live:
        commit(store, live, "new", new := labels(40))
        with pytest.raises(OutageError):
            commit(store, dead, "old", labels(40, seed=1))
    np.testing.assert_array_equal(read_volume(store.image("supervoxels")).voxels, new.voxels)
