"""Findings as a branch of the pipeline: their tables, volumes, exports and pages."""

import csv
import shutil

import nibabel
import numpy as np
import pandas as pd
import pytest
import SimpleITK as sitk
from yaozarrs import validate_zarr_store

import tbdask
from tbdask.anatomy.grid import LEFT, RIGHT
from tbdask.errors import ScanError
from tbdask.findings.results import Tissue
from tbdask.phantom import Lesion, simulate_chest
from tbdask.pipeline import pages
from tbdask.pipeline.stages import findings, graph
from tbdask.store.stages import FindingsRecord, PicturesRecord
from tests.pipeline.cohorts import case, records, redone, save, statuses

BOTH = "graph,findings"
GRAPH, FINDINGS = ("supervoxels", "graph"), ("findings", "pictures")


@pytest.fixture(scope="module")
def chest():
    return simulate_chest(3, scale=0.5, lesions=[Lesion("consolidation", LEFT)])


@pytest.fixture(scope="module")
def measured(run, chest, tmp_path_factory):
    """`sick` is saved in another axis order, and its mask leaves the lesion out. `one` has no right lung or mask."""
    folder = tmp_path_factory.mktemp("measured")
    for name, voxels in (("scans", chest.ct.voxels), ("masks", chest.lungs * (chest.lesion_labels == 0))):
        (folder / name).mkdir()
        image = nibabel.Nifti1Image(voxels.T, chest.ct.grid.affine).as_reoriented([[1, -1], [2, 1], [0, -1]])
        nibabel.save(image, folder / name / "sick.nii.gz")
    other, _ = case(0)
    save(folder / "scans" / "one.nii", np.where(other.lungs == RIGHT, np.int16(30), other.ct.voxels), other.ct.grid)
    run(folder / "scans", folder / "out", masks=folder / "masks", features=BOTH)
    return folder


@pytest.fixture
def out(measured, tmp_path):
    return shutil.copytree(measured / "out", tmp_path / "out")


@pytest.fixture
def again(run, measured, out):
    """Runs into a copy of the output, and returns the stages that were redone."""

    def rerun(scans=measured / "scans", **settings):
        before = records(out)
        run(scans, out, **{"masks": measured / "masks", "features": BOTH} | settings)
        return redone(out, before)

    return rerun


def of(stages, scans=("one", "sick")):
    return {(stage, scan) for stage in stages for scan in scans}


def reports(out):
    return {path.stem: path.stat().st_mtime_ns for path in (out / "reports").iterdir()}


def upright(path):
    return np.asarray(nibabel.as_closest_canonical(nibabel.load(path)).dataobj).T


def test_measurements_start_with_the_fixed_columns_and_a_lost_lung_is_empty(measured):
    with (measured / "out" / "measurements.csv").open() as file:
        one, sick = csv.DictReader(file)
    fixed = "lung_ml", "involved_pct", "cavity_count", "cavity_ml", "effusion_ml", "calcification_mm3"
    assert list(sick)[:13] == ["scan", *(f"{name}_{side}" for name in fixed for side in ("left", "right"))]
    assert {cell for name, cell in one.items() if name.endswith("_right")} == {""}
    assert float(sick["consolidation_pct_left"]) > 1 + float(sick["consolidation_pct_right"])
    results = tbdask.open(measured / "out")
    written = pd.read_csv(measured / "out" / "measurements.csv")
    pd.testing.assert_frame_equal(results.measurements, written, check_dtype=False)
    zones = written.filter(regex="lung_ml_(upper|middle|lower)_left").sum(axis=1)
    np.testing.assert_allclose(zones, written.lung_ml_left, atol=0.05)
    assert results.scans["flags"][0].count("no aerated right lung found") == 1


def test_lesions_lie_at_their_place_in_the_table_and_the_volume(measured, chest):
    results = tbdask.open(measured / "out")
    true_mm = np.argwhere(chest.lesion_labels).mean(axis=0) * chest.ct.grid.spacing_mm + chest.ct.grid.origin_mm
    lesions = results.lesions.compute().query("scan == 'sick' and kind == 'consolidation'")
    (lesion,) = lesions[np.linalg.norm(lesions[["z_mm", "y_mm", "x_mm"]] - true_mm, axis=1) < 6].itertuples()
    assert lesion.side == "left"
    centre = {"z": lesion.z_mm, "y": lesion.y_mm, "x": lesion.x_mm, "method": "nearest"}
    assert results.lesion_volume("sick").sel(**centre) == Tissue.CONSOLIDATION
    assert results.measured_lungs("sick").sel(**centre) == LEFT
    group = validate_zarr_store(measured / "out" / "volumes" / "sick.zarr")
    assert group["labels"].ome_metadata().labels == ["lungs", "supervoxels", "measured_lungs", "lesions"]


def test_exports_lie_on_the_source_grid_with_their_legends(measured, chest, tmp_path):
    files = {
        what: tbdask.export(measured / "out", what, tmp_path / what)[1]
        for what in ("lesions", "masks", "measured-lungs")
    }
    source, lesion = sitk.ReadImage(measured / "scans" / "sick.nii.gz"), chest.lesion_labels > 0
    assert all(sitk.ReadImage(file).IsSameImageGeometryAs(source, 1e-4, 1e-4) for file in files.values())
    assert np.mean(upright(files["lesions"])[lesion] > 0) > 0.7
    assert np.mean(upright(files["measured-lungs"])[lesion] == LEFT) > 0.9
    assert not upright(files["masks"])[lesion].any()
    snap, slicer = (
        (tmp_path / "lesions" / name).read_text() for name in ("lesions-itksnap.label", "lesions-slicer.ctbl")
    )
    assert '\n4 204 121 167 1 1 1 "Cavity"\n' in snap
    assert "\n2 Ground_glass 86 180 233 255\n" in slicer
    assert [line.split()[0] for line in slicer.splitlines()[2:]] == [str(value) for value in (0, *Tissue)]


def test_what_was_not_computed_is_named(finished, tmp_path):
    results = tbdask.open(finished / "out")
    for ask in (
        lambda: tbdask.export(results.path, "lesions", tmp_path),
        lambda: results.measurements,
        lambda: results.lesions,
        lambda: results.lesion_volume("s0"),
    ):
        with pytest.raises(tbdask.UsageError, match="Run it with --features findings"):
            ask()
    assert {path.name for path in results.path.glob("[mri]*")} == {"index.html", "run.json"}


def test_a_feature_is_added_later_without_redoing_the_other(run, measured, tmp_path):
    scan = measured / "scans" / "one.nii"
    run(scan, tmp_path, features="findings")
    before, without_graph = records(tmp_path), (tmp_path / "reports" / "one.html").read_bytes()
    assert set(before) == of(("volumes", *FINDINGS), ["one"])
    assert [path.name for path in (tmp_path / "tables").iterdir()] == ["lesions"]
    run(scan, tmp_path, features="graph")
    assert redone(tmp_path, before) == of(GRAPH, ["one"])
    page = (tmp_path / "reports" / "one.html").read_bytes()
    assert without_graph != page == (measured / "out" / "reports" / "one.html").read_bytes()


def test_trust_redoes_only_findings_in_given_masks_and_outlasts_a_run_without_them(again, out):
    before = tbdask.open(out).measurements
    assert b"given, with disease added" in (out / "reports" / "sick.html").read_bytes()
    assert again(trust_masks=True) == of(FINDINGS, ["sick"])
    assert b"given, trusted as it is" in (out / "reports" / "sick.html").read_bytes()
    trusted = tbdask.open(out).measurements
    assert trusted.lung_ml_left[1] < before.lung_ml_left[1]
    assert again(features="graph", graph={"supervoxel_mm": 18}) == of(GRAPH)
    pd.testing.assert_frame_equal(tbdask.open(out).measurements, trusted)
    assert again(features="findings", trust_masks=True) == set()
    assert len(tbdask.open(out).descriptors) == 2


def test_a_stale_branch_that_is_not_asked_for_is_set_aside_and_not_lost(again, out, monkeypatch):
    written = reports(out)
    with monkeypatch.context() as patch:
        patch.setattr(FindingsRecord, "method_version", 0)
        assert again(features="graph") == set()
    assert set(statuses(out).values()) == {"done"}
    assert not [*out.glob("measurements.csv"), *out.glob("tables/lesions/*"), *out.glob("reports/*")]
    assert again() == set()
    assert reports(out) == written
    assert len(pd.read_csv(out / "measurements.csv")) == 2


@pytest.mark.parametrize(
    ("broken", "sound", "message", "kept"),
    [
        (findings, graph, "findings: no luck", {"nodes", "edges", "descriptors"}),
        (graph, findings, "graph: no luck", {"lesions", "reports"}),
    ],
)
def test_a_failed_branch_leaves_the_others_results_in_place(again, out, monkeypatch, broken, sound, message, kept):
    def fail_on_worker():
        raise ScanError("no luck")

    (out / "state" / message.split(":")[0] / "one.json").unlink()
    monkeypatch.delattr(sound, "submit")
    with monkeypatch.context() as patch:
        patch.setattr(broken, "submit", lambda task, *_: task.storing(fail_on_worker))
        again()
    assert statuses(out) == {"one": "failed", "sick": "done"}
    assert message in (out / "index.html").read_text(encoding="utf-8")
    assert {path.parent.name for path in (*out.glob("tables/*/*one.*"), *out.glob("reports/one.*"))} == kept
    assert ("one" in set(pd.read_csv(out / "measurements.csv").scan)) == ("lesions" in kept)
    assert len(tbdask.export(out, "lesions", out.parent / "lesions")) == 1 + ("lesions" in kept)
    again()
    assert set(statuses(out).values()) == {"done"}


def test_a_page_that_cannot_be_made_fails_only_its_scan(again, out, monkeypatch):
    (out / "reports" / "one.html").unlink()
    with monkeypatch.context() as patch:
        patch.setattr(pages, "scan_page", lambda *_, **__: 1 / 0)
        assert again() == set()
    results = tbdask.open(out)
    assert list(results.scans.status) == ["failed", "done"]
    assert results.scans.message[0].startswith("report: Unexpected ZeroDivisionError")
    assert len(results.measurements) == 2
    assert again() == set()
    assert set(statuses(out).values()) == {"done"}
    assert set(reports(out)) == {"one", "sick"}


def test_a_page_is_written_again_only_if_it_would_change_or_is_lost(again, out, measured, monkeypatch):
    written = reports(out)
    (measured / "scans" / "one.nii").touch()
    assert again() == set()
    assert reports(out) == written
    whole = (out / "reports" / "one.html").read_bytes()
    for damage in (lambda page: page.unlink(), lambda page: page.write_bytes(whole[:100])):
        damage(out / "reports" / "one.html")
        assert again() == set()
        assert (out / "reports" / "one.html").read_bytes() == whole
        assert reports(out)["sick"] == written["sick"]
    monkeypatch.setattr(pages, "METHOD_VERSION", 0)
    monkeypatch.setattr(pages, "_FEW_REPORTS", 1)
    assert again() == set()
    assert reports(out)["sick"] > written["sick"]
    monkeypatch.setattr(PicturesRecord, "method_version", 0)
    assert again() == of(["pictures"])


def test_pages_follow_a_manifest_and_none_is_left_of_a_failed_or_missing_scan(again, out, measured, tmp_path):
    manifest, (one, sick) = tmp_path / "manifest.csv", sorted((measured / "scans").iterdir())
    manifest.write_text(f"path,scan,patient,timepoint\n{one},one,Ivanova,month 10\n{sick},sick,Ivanova,month 2\n")
    assert again(manifest) == set()
    assert all(text in (out / "reports" / "one.html").read_text(encoding="utf-8") for text in ("Ivanova", "month 10"))
    assert list(pd.read_csv(out / "scans.csv").timepoint) == ["month 10", "month 2"]
    manifest.write_text(f"path,scan\n{sick},new\ngone.nii,one\n")
    again(manifest)
    assert statuses(out) == {"new": "done", "one": "failed", "sick": "missing"}
    assert "gone.nii: there is no such file" in tbdask.open(out).scans.message[1]
    assert set(reports(out)) == set(pd.read_csv(out / "measurements.csv").scan) == {"new"}
    assert set(pd.read_parquet(out / "tables" / "lesions").scan) == {"new"}
    again(manifest, prune=True)
    assert not list(out.rglob("*sick*"))


def test_an_interrupted_run_has_the_reports_of_its_finished_scans_and_an_index(run, measured, tmp_path, monkeypatch):
    def interrupt(self, *sentences):
        if any(sentence.startswith("[1/") for sentence in sentences):
            raise KeyboardInterrupt

    monkeypatch.setattr("tbdask.pipeline.progress.Reporter.say", interrupt)
    with pytest.raises(KeyboardInterrupt):
        run(measured / "scans" / "one.nii", tmp_path, features="findings")
    assert set(reports(tmp_path)) == {"one"}
    assert statuses(tmp_path) == {"one": "done"}
    assert "data:image" in (tmp_path / "index.html").read_text(encoding="utf-8")
