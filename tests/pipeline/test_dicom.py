"""Whole runs on DICOM, NRRD and MetaImage."""

import contextlib
import io
import shutil
import subprocess
import sys
import tarfile

import nibabel
import numpy as np
import pandas as pd
import pydicom
import pytest
import SimpleITK as sitk

import tbdask
from tests.inputs import dicoms
from tests.inputs.dicoms import UID_ROOT, leaks, read, series, write, zipped
from tests.inputs.images import chest, in_file_order, save
from tests.inputs.itk import assert_agrees_with_itk, itk_affine, itk_read, itk_save
from tests.pipeline.cohorts import records, redone

ORIENTATIONS = {"nifti": "LPS", "nrrd": "PIR", "meta": "SAL", "dicom": "RAS"}


def ct(name):
    return in_file_order(chest().ct.voxels, ORIENTATIONS[name])


def by_id(results):
    """The table of scans, where the pseudonym of the one with a mask is replaced by 'dicom'."""
    scans = results.scans.set_index("scan", drop=False)
    return scans.rename(index={scans[scans.mask_source == "given"].scan.item(): "dicom"})


def leaks_under(out):
    """In names and contents, by file."""

    def text(path):
        if path.suffix == ".parquet":
            return pd.read_parquet(path).select_dtypes(exclude="number").to_csv()
        return path.read_bytes().decode("latin-1")

    files = {str(path.relative_to(out)): path for path in out.rglob("*") if path.is_file()}
    return {name: words for name, path in files.items() if (words := leaks(f"{name} {text(path)}"))}


@pytest.fixture(scope="module")
def hospital(run, tmp_path_factory):
    """One chest in each format, and two DICOM studies that fail. Not to be changed."""
    folder = tmp_path_factory.mktemp("hospital")
    scans, patient = folder / "scans", folder / "scans" / "Placeholderson_Testina_MRN0099887"
    for name, extension in (("nifti", ".nii.gz"), ("nrrd", ".nrrd"), ("meta", ".mhd")):
        itk_save(scans / f"{name}{extension}", *ct(name))

    described = {"SeriesDescription": "Testina Placeholderson 20190823", "ProtocolName": "Dummydoctor"}
    write(patient / "20190823", series(*ct("dicom"), **described), f"{UID_ROOT}.1.2.{{}}.dcm")
    write(patient / "20190823", [dicoms.scout(), dicoms.dose_report(number=501)], "ACC0077665_{}")
    write(patient / "ACC0077665", series(number=3, **described))
    itk_save(folder / "masks" / f"{patient.name}_20190823_mask.nrrd", *in_file_order(chest().lungs))

    with_gap = series(study=2, StudyDate="20190922")
    zipped(write(patient / "Testina again", with_gap[:8] + with_gap[18:], "Placeholderson{}"))
    cut = write(patient / f"{UID_ROOT}.3", series(study=3, StudyDate="20191022"), "Testina{}") / "Testina5"
    cut.write_bytes(cut.read_bytes()[:-1000])

    with contextlib.redirect_stderr(io.StringIO()) as log:
        run(scans, folder / "out", masks=folder / "masks", features="graph,findings", quiet=False)
    (folder / "log").write_text(log.getvalue(), encoding="utf-8")
    return folder


@pytest.fixture
def again(run, hospital, tmp_path):
    """Runs a copy of the cohort again, for the graph alone, and returns the scans that were redone."""
    shutil.copytree(hospital, tmp_path, dirs_exist_ok=True)

    def rerun(scans="scans", masks="masks"):
        before = records(tmp_path / "out")
        run(tmp_path / scans, tmp_path / "out", masks=masks and tmp_path / masks)
        return {scan for _, scan in redone(tmp_path / "out", before)}

    return rerun


def test_every_format_gives_the_same_results(hospital):
    results = tbdask.open(hospital / "out")
    scans, descriptors = by_id(results), results.descriptors.compute().set_index("scan")
    for name in ORIENTATIONS:
        np.testing.assert_array_equal(results.ct(scans.scan[name]), chest().ct.voxels)
    np.testing.assert_array_equal(descriptors.loc[["nrrd", "meta"]], descriptors.loc[["nifti", "nifti"]])
    assert list(scans.loc["dicom", ["kernel", "vendor", "timepoint"]]) == ["B30f", "ACME", "day 0"]
    assert "series 2" in scans["flags"]["dicom"]


def test_bad_studies_fail_alone_and_stay_their_patients(hospital):
    scans = by_id(tbdask.open(hospital / "out"))
    failed = scans[scans.status != "done"].set_index("timepoint")
    assert list(failed.patient) == [scans.patient["dicom"]] * 2
    assert " mm" in failed.message["day 30"]
    assert "truncated" in failed.message["day 60"]


def test_nothing_that_was_planted_is_under_out_or_in_the_log(hospital):
    log = (hospital / "log").read_text(encoding="utf-8")
    assert "failed" in log
    assert (leaks(log), leaks_under(hospital / "out")) == ([], {})


def test_exported_masks_lie_on_their_sources_grid(hospital, tmp_path):
    tbdask.export(hospital / "out", "masks", tmp_path)
    results = tbdask.open(hospital / "out")
    for name, orientation in ORIENTATIONS.items():
        scan = by_id(results).scan[name]
        lungs, affine = in_file_order(results.lungs(scan).to_numpy(), orientation)
        image, oracle = nibabel.load(tmp_path / f"{scan}.nii.gz"), sitk.ReadImage(tmp_path / f"{scan}.nii.gz")
        for voxels, found in ((image.dataobj, image.affine), (sitk.GetArrayFromImage(oracle).T, itk_affine(oracle))):
            np.testing.assert_array_equal(voxels, lungs)
            np.testing.assert_allclose(found, affine, atol=1e-3)
        assert not leaks(str(image.header))


def test_a_run_on_the_drafted_manifest_redoes_nothing(again, hospital, tmp_path):
    command = sys.executable, "-m", "tbdask", "check", "scans", "--masks", "masks", "--manifest", "draft.csv"
    checked = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert (checked.returncode, checked.stderr, leaks(checked.stdout)) == (1, "", [])
    assert again("draft.csv", masks=None) == set()
    columns = ["scan", "patient", "timepoint", "status", "mask_source"]
    pd.testing.assert_frame_equal(*(tbdask.open(folder / "out").scans[columns] for folder in (tmp_path, hospital)))


def test_a_renamed_or_zipped_study_redoes_nothing(again, hospital, tmp_path):
    (patient,), (mask,) = tmp_path.glob("scans/Placeholderson*"), tmp_path.glob("masks/*")
    statuses = tbdask.open(hospital / "out").scans.set_index("scan").status.to_dict()
    mask.rename(mask.with_stem(by_id(tbdask.open(hospital / "out")).scan["dicom"]))
    renamed = (patient / "20190823").rename(tmp_path / "scans" / "renamed")
    assert again() == set()
    zipped(renamed)
    assert again() == set()
    assert tbdask.open(tmp_path / "out").scans.set_index("scan").status.to_dict() == statuses


def test_changed_voxels_under_unchanged_headers_are_noticed(again, hospital, tmp_path):
    for path in (tmp_path / "scans" / "meta.raw", next(tmp_path.glob("scans/*/20190823/*.2.7.dcm"))):
        path.write_bytes(path.read_bytes()[:-2] + b"\x01\x00")
    assert again() == {"meta", by_id(tbdask.open(hospital / "out")).scan["dicom"]}


def test_a_bad_mask_named_after_the_patient_fails_without_the_name(run, tmp_path):
    lungs, affine = in_file_order(chest().lungs)
    mask = save(tmp_path / "Placeholderson_mask.nii", lungs * 0, affine)
    (message,) = run(write(tmp_path / "Placeholderson", series()), tmp_path / "out", masks=mask).scans.message
    assert "the mask is empty" in message
    assert leaks_under(tmp_path / "out") == {}


def test_the_real_series_runs_through_the_whole_job(run, test_data, tmp_path):
    with tarfile.open(test_data / "ct" / "lungdx-a0002-dicom.tar.xz") as archive:
        archive.extractall(tmp_path / "scans", filter="data")
    (folder,) = (tmp_path / "scans").iterdir()
    oracle = itk_read(folder)
    assert_agrees_with_itk(read(folder), oracle)

    results = run(tmp_path / "scans", tmp_path / "out", features="graph,findings")
    (row,), (measured,) = results.scans.itertuples(), results.measurements.itertuples()
    assert (row.scan, row.status, row.kernel, row.vendor) == ("lungdx-a0002", "done", "B70f", "SIEMENS")
    assert "thick slices (8 mm)" in row.flags
    assert min(measured.lung_ml_left, measured.lung_ml_right) > 1000
    (mask,) = tbdask.export(results.path, "masks", tmp_path / "masks")
    assert sitk.ReadImage(mask).IsSameImageGeometryAs(oracle, 1e-4, 1e-4)
    hu, sides = sitk.GetArrayFromImage(oracle), sitk.GetArrayFromImage(sitk.ReadImage(mask))
    assert np.median(hu[sides > 0]) < -700
    assert np.nonzero(sides == 1)[2].mean() < 256 < np.nonzero(sides == 2)[2].mean()  # Columns run to the left.

    tags = pydicom.dcmread(next(folder.iterdir()))
    written = b"".join(path.read_bytes() for path in results.path.rglob("*") if path.is_file())
    assert not [tag for tag in ("PatientID", "StudyDate", "SeriesInstanceUID") if tags.get(tag).encode() in written]
