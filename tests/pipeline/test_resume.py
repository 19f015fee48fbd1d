import json
import shutil

import pytest

import tbdask
from tbdask.store.claim import claimed
from tbdask.store.stages import GraphRecord
from tests.pipeline.cohorts import assert_same_tables, case, records, redone, save, statuses, tables

STAGES, SCANS = ("volumes", "supervoxels", "graph"), ("s0", "s1", "s2")


@pytest.fixture
def again(run, copy):
    """Runs the copied cohort again, and returns the stages that were redone."""

    def rerun(**settings):
        before = records(copy / "out")
        run(copy / "scans", copy / "out", **{"masks": copy / "masks"} | settings)
        return redone(copy / "out", before)

    return rerun


def of(scans, stages=STAGES):
    return {(stage, scan) for stage in stages for scan in scans}


def rows(out):
    (scans,) = {frozenset(table.scan) for table in tables(out).values()}
    return scans


def test_copied_or_touched_files_redo_nothing(again, copy, finished):
    assert again() == set()
    (copy / "scans" / "s1.nii.gz").touch()
    (copy / "out" / "volumes" / "s1.zarr" / "0" / ".DS_Store").touch()
    assert again() == set()
    assert_same_tables(copy / "out", finished / "out")


def test_a_finished_run_needs_no_cluster(again, copy, monkeypatch):
    again()
    monkeypatch.delattr("tbdask.pipeline.run.local_cluster")
    assert again(client=None) == set()


def test_a_changed_mask_and_a_new_scan_redo_only_themselves(again, run, copy):
    chest, _ = case(1)
    save(copy / "masks" / "s1.nii.gz", chest.lungs * (chest.lungs == 1), chest.ct.grid)
    save(copy / "scans" / "s3.nii.gz", chest.ct.voxels, chest.ct.grid)
    assert again() == of(["s1", "s3"])
    assert_same_tables(copy / "out", run(copy / "scans", copy / "fresh", masks=copy / "masks").path)


@pytest.mark.parametrize(
    ("settings", "stages"),
    [({"chunk_mm": 40}, STAGES[2:]), ({"supervoxel_mm": 12}, STAGES[1:]), ({"contrast_hu": 100}, ())],
)
def test_a_setting_redoes_what_follows_from_it(again, settings, stages):
    assert again(graph=settings) == of(SCANS, stages)


def test_a_new_method_version_redoes_its_stage(again, monkeypatch):
    monkeypatch.setattr(GraphRecord, "method_version", GraphRecord.method_version + 1)
    assert again() == of(SCANS, ["graph"])


def test_results_without_a_whole_record_and_records_without_results_count_for_nothing(again, copy, finished):
    out = copy / "out"
    (out / "state" / "supervoxels" / "s0.json").write_text('{"key": "')
    (out / "tables" / "edges" / "scan-s1.parquet").unlink()
    shutil.rmtree(out / "volumes" / "s2.zarr")
    assert again() == of(["s0"], STAGES[1:]) | of(["s1"], STAGES[2:]) | of(["s2"])
    assert_same_tables(out, finished / "out")


def test_a_bad_scan_fails_alone_and_its_earlier_results_wait_for_it(again, copy, finished):
    scan, out = copy / "scans" / "s1.nii.gz", copy / "out"
    whole = scan.read_bytes()
    scan.write_bytes(whole[: len(whole) // 2])
    assert again() == set()
    assert statuses(out) == {"s0": "done", "s1": "failed", "s2": "done"}
    assert "s1.nii.gz: the file is truncated" in tbdask.open(out).scans.message[1]
    assert rows(out) == {"s0", "s2"}
    scan.write_bytes(whole)
    assert again() == set()
    assert set(statuses(out).values()) == {"done"}
    assert_same_tables(out, finished / "out")


def test_a_scan_that_has_gone_keeps_its_results_until_pruned(again, copy, finished):
    scan, away, out = copy / "scans" / "s2.nii.gz", copy / "away", copy / "out"
    scan.rename(away)
    again()
    assert statuses(out)["s2"] == "missing"
    assert rows(out) == {"s0", "s1"}
    away.rename(scan)
    assert again() == set()
    assert_same_tables(out, finished / "out")
    scan.unlink()
    again(prune=True)
    assert statuses(out) == {"s0": "done", "s1": "done"}
    assert not list(out.rglob("*s2*"))


def test_other_folders_are_left_untouched(run, copy):
    description = copy / "out" / "run.json"
    description.write_text(json.dumps(json.loads(description.read_text()) | {"format_version": 99}))
    before = {path: path.stat().st_mtime_ns for path in copy.rglob("*")}
    with pytest.raises(tbdask.UsageError, match="format 99"):
        run(copy / "scans", copy / "out")
    with pytest.raises(tbdask.UsageError, match="not an output folder"):
        run(copy / "scans", copy / "masks")
    assert before == {path: path.stat().st_mtime_ns for path in copy.rglob("*")}


def test_a_busy_folder_is_refused(again, copy):
    with claimed(copy / "out"), pytest.raises(tbdask.UsageError, match="Another run"):
        again()


def test_lost_shards_and_emptied_tables_are_made_again(again, copy, finished):
    (copy / "out" / "volumes" / "s0.zarr" / "0" / "c.0.0.0").unlink()
    (copy / "out" / "tables" / "descriptors" / "scan-s1.parquet").write_bytes(b"")
    assert again() == of(["s0"]) | of(["s1"], ["graph"])
    assert_same_tables(copy / "out", finished / "out")


def test_a_lost_roster_leaves_no_stale_rows(again, copy):
    (copy / "out" / "state" / "roster.json").write_bytes(b"")
    (copy / "scans" / "s2.nii.gz").unlink()
    assert again() == set()
    assert statuses(copy / "out") == {"s0": "done", "s1": "done", "s2": "missing"}
    assert rows(copy / "out") == {"s0", "s1"}


def test_an_id_follows_a_moved_file_but_not_another_of_its_name(again, copy):
    scans = copy / "scans"
    (scans / "site").mkdir()
    (scans / "s0.nii.gz").rename(scans / "site" / "s0.nii.gz")
    (scans / "s1.nii.gz").unlink()
    shutil.copy(scans / "s2.nii.gz", scans / "site" / "s1.nii.gz")
    (copy / "masks" / "s1.nii.gz").unlink()
    assert again() == of(["site_s1"])
    assert statuses(copy / "out") == {"s0": "done", "s1": "missing", "s2": "done", "site_s1": "done"}


def test_nothing_is_pruned_while_a_linked_folder_is_offline(again, copy):
    (copy / "scans" / "s2.nii.gz").unlink()
    (copy / "scans" / "site").symlink_to(copy / "offline")
    with pytest.raises(tbdask.UsageError, match="site cannot be read"):
        again(prune=True)
    assert rows(copy / "out") == set(SCANS)


def test_nothing_is_pruned_while_an_archive_is_half_copied(again, copy):
    (copy / "scans" / "s2.nii.gz").unlink()
    (copy / "scans" / "site.zip").write_bytes(b"PK\x03\x04")
    with pytest.raises(tbdask.UsageError, match="cannot be read"):
        again(prune=True)
    assert rows(copy / "out") == set(SCANS)


def test_a_dead_runs_late_write_replaces_no_current_rows(again, copy, finished):
    current = copy / "out" / "tables" / "descriptors"
    shutil.copy(current / "scan-s1.parquet", copy / "out" / "state" / "shelf" / "descriptors" / "scan-s0.parquet")
    assert again() == set()
    assert_same_tables(copy / "out", finished / "out")


def test_a_scheduler_hands_out_no_table_of_an_earlier_setting(again, copy, client):
    held = client.compute(tbdask.open(copy / "out").descriptors)
    before = held.result()
    again(graph={"supervoxel_mm": 12})
    assert not client.compute(tbdask.open(copy / "out").descriptors).result().equals(before)


def test_inputs_that_go_out_of_reach_stop_the_run_and_fail_no_scan(run, copy, monkeypatch):
    def unmount(_, *sentences):
        if "Processing 3." in sentences:
            (copy / "scans").rename(copy / "away")

    monkeypatch.setattr("tbdask.pipeline.progress.Reporter.say", unmount)
    with pytest.raises(tbdask.StoppedError, match="cannot read the input"):
        run(copy / "scans", copy / "new")
    assert set(statuses(copy / "new").values()) == {"waiting"}
