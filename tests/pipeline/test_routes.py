"""A scan as one task, and spread over the workers task by task."""

import shutil
import weakref
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from distributed import get_task_stream, get_worker

from tbdask.errors import OutageError
from tbdask.job import Job
from tbdask.pipeline.fitness import Needs
from tbdask.pipeline.flight import Capacity
from tbdask.pipeline.learners import learner_of
from tbdask.pipeline.learning import Learning
from tbdask.pipeline.tasks import StageTasks, Submitter, run_here
from tbdask.store.claim import claimed
from tbdask.store.folder import OutputFolder
from tbdask.store.scan import ScanStore
from tbdask.store.stages import GraphRecord, Made
from tbdask.version import build
from tests.pipeline.cohorts import case, records, save, write_cohort
from tests.rig.processes import wait_for


@pytest.fixture
def run_by_route(run, client, monkeypatch):
    """Returns the results, and the kinds of task that were done."""

    def go(folder, out, *, whole):
        monkeypatch.setattr(Capacity, "is_filled_by", lambda *_: whole)
        with get_task_stream(client) as stream:
            results = run(folder / "scans", folder / out, masks=folder / "masks", features="graph,findings")
        return results, {task["key"][0] for task in stream.data}

    return go


@pytest.fixture
def stage(tmp_path):
    with claimed(tmp_path) as claim:
        yield StageTasks(Needs(build(), claim, ()), ScanStore(tmp_path, "scan"), "key")


def test_both_routes_give_the_same_results(run_by_route, tmp_path):
    write_cohort(tmp_path, 1)
    whole, kinds = run_by_route(tmp_path, "whole", whole=True)
    assert kinds == {"whole_scan"}
    spread, kinds = run_by_route(tmp_path, "spread", whole=False)
    assert "chunk_moments" in kinds
    assert list(whole.scans.status) == ["done"]
    assert records(whole.path).keys() == records(spread.path).keys()
    assert ScanStore(whole.path, "s0").require(GraphRecord).seconds > 0
    for table in (spread.path / "tables").iterdir():
        same = pd.read_parquet(whole.path / "tables" / table.name)
        pd.testing.assert_frame_equal(same, pd.read_parquet(table), check_exact=True)
    for name in ("measurements.csv", "reports/s0.html"):
        assert (whole.path / name).read_bytes() == (spread.path / name).read_bytes()


def test_one_task_that_fails_names_its_stage_and_keeps_the_other_branch(run_by_route, tmp_path):
    chest, _ = case(0)
    specks = np.zeros_like(chest.lungs)  # each too small for a supervoxel
    specks[::2, ::2, ::2] = chest.lungs[::2, ::2, ::2]
    save(tmp_path / "scans" / "s0.nii.gz", chest.ct.voxels, chest.ct.grid)
    save(tmp_path / "masks" / "s0.nii.gz", specks, chest.ct.grid)
    results, kinds = run_by_route(tmp_path, "out", whole=True)
    assert "ingest" not in kinds
    assert results.scans.message[0].startswith("supervoxels: No piece of the lungs")
    assert {stage for stage, _ in records(results.path)} == {"volumes", "findings", "pictures"}


def test_a_worker_is_checked_before_it_reads_a_table_for_training(client, copy):
    job = Job(models=["svm"])
    with claimed(copy / "out") as claim:
        workers = Submitter(client, Needs(build(), replace(claim, root=copy / "not mounted"), ()))
        learning = Learning(OutputFolder.open(copy / "out"), job, None, pd.DataFrame(), lambda: workers, print)
        shutil.rmtree(copy / "out" / "tables")
        with pytest.raises(OutageError, match="cannot see the output"):
            learning.trainer.sample(learner_of("svm", job, {}, None), list(learning.keys)).result()


def test_a_result_is_freed_after_its_last_use(client, stage):
    def check(reference):
        assert reference() is None
        return Made(GraphRecord(), [])

    def refer(array):
        return weakref.ref(array)

    tasks = stage.storing(check, stage(refer, stage(np.zeros, 1)))
    assert client.submit(lambda: run_here(tasks), pure=False).result().key == "key"


def test_a_task_that_is_given_up_stores_nothing_more(client, stage, tmp_path):
    def until_cancelled():
        (tmp_path / "begun").touch()
        worker = get_worker()
        wait_for(lambda: worker.state.tasks[worker.get_current_task()].state == "cancelled", "the release")

    tasks = stage.storing(lambda _: Made(GraphRecord(), []), stage(until_cancelled))
    worker = min(client.nthreads())
    future = client.submit(lambda: run_here(tasks), workers=worker, pure=False)
    wait_for((tmp_path / "begun").exists, "the task to begin")
    future.release()
    client.submit(int, workers=worker, pure=False).result()  # Its one thread is free again.
    assert not records(tmp_path)
