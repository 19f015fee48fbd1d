"""`tbdask check`: what it prints, how it exits, and the manifest that it drafts."""

import io
import re
import sys
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple

import pandas as pd
import pytest

from tbdask import cli
from tbdask.inputs.scans import read_scan
from tests.inputs import dicoms
from tests.inputs.dicoms import find, leaks, series, write, zipped
from tests.inputs.images import chest, save, small
from tests.inputs.itk import itk_save


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def check(monkeypatch):
    """In this process, as starting another takes longer than any check here."""
    monkeypatch.setattr("logging.disable", lambda level: None)
    monkeypatch.setattr("signal.signal", lambda number, handler: None)

    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["tbdask", "check", *map(str, arguments)])
        with (
            redirect_stdout(io.StringIO()) as out,
            redirect_stderr(io.StringIO()) as err,
            pytest.raises(SystemExit) as stop,
        ):
            cli.main()
        return Outcome(stop.value.code or 0, out.getvalue(), err.getvalue())

    return call


@pytest.fixture
def scans(tmp_path):
    """a.nii and b.nrrd, with a mask of the first in ../masks."""
    itk_save(tmp_path / "scans" / "a.nii", *small())
    itk_save(tmp_path / "scans" / "b.nrrd", *small())
    itk_save(tmp_path / "masks" / "a_mask.mha", *small(chest().lungs))
    return tmp_path / "scans"


def test_a_sound_cohort_is_described_and_nothing_is_written(check, scans, tmp_path):
    write(scans / "c", series())
    before = set(tmp_path.rglob("*"))
    status, out, err = check(scans, "--masks", tmp_path / "masks")

    assert (status, err) == (0, "")
    for fact in ("3 scans", "51 × 33", "2.5", "mask", "memory", "disk"):
        assert fact in out.lower()
    assert set(tmp_path.rglob("*")) == before


def test_labels_are_counted(check, scans, tmp_path):
    for index in range(22):
        (scans / f"s{index}.nii").hardlink_to(scans / "a.nii")
    rows = "".join(f"s{index},{'yes' if index < 9 else 'no'}\n" for index in range(22))
    (tmp_path / "labels.csv").write_text(f"scan,Cavity\n{rows}")
    status, out, _ = check(scans, "--labels", tmp_path / "labels.csv")
    assert status == 0
    assert re.search(r"Cavity(?=.*\b9\b).*\b(13|22)\b", out)


def test_only_headers_are_read(check, scans):
    hu, affine = small()
    save(scans / "constant.nii.gz", hu * 0, affine)
    assert check(scans).status == 0


def test_every_problem_is_listed_with_its_fix(check, scans):
    hu, affine = small()
    (scans / "notes.nii").write_text("not an image")
    save(scans / "unoriented.nii", hu, affine, sform_code=0)
    save(scans / "picture.nii", hu.astype("u1"), affine)
    itk_save(scans / "lonely.mhd", hu, affine).with_suffix(".raw").unlink()
    write(scans / "gap", series()[:8] + series()[18:])
    status, out, _ = check(scans)

    assert status == 1
    for problem in (
        "notes.*not a NIfTI",
        "unoriented.*--orientation",
        "picture.*8-bit.*Export",
        r"lonely.*\.raw",
        r"gap.*(25|27\.5) mm",
    ):
        assert re.search(problem, out)


def test_a_pseudonym_that_fails_says_where_its_key_is(check, scans):
    (scans / "Placeholderson.zip").write_bytes(b"PK")
    status, out, _ = check(scans)
    assert (status, leaks(out)) == (1, [])
    assert re.search(r"ct-\w+.*not a whole zip.*--manifest", out)


def test_doubts_are_shown_and_fail_nothing(check, scans):
    hu, affine = small()
    save(scans / "thick.nii", hu, affine * [1, 1, 3, 1])
    write(scans / "c", series()[:8] + series()[9:])
    status, out, _ = check(scans)
    assert status == 0
    assert "thick slices" in out
    assert re.search("missing|gap", out)


MASKS = {
    "no image": (lambda path, lungs, affine: path.write_text("not an image"), "not a NIfTI"),
    "another shape, no affine": (lambda path, lungs, affine: save(path, lungs[1:], None), "no usable affine"),
    "elsewhere": (
        lambda path, lungs, affine: save(path, lungs[1:], affine * [1, 1, 1, 9] / [[1], [1], [1], [9]]),
        "outside",
    ),
}


@pytest.mark.parametrize(("make", "reason"), MASKS.values(), ids=MASKS)
def test_a_mask_that_cannot_fit_is_found_from_its_header(check, scans, tmp_path, make, reason):
    make(tmp_path / "masks" / "b.nii", *small(chest().lungs))
    status, out, _ = check(scans, "--masks", tmp_path / "masks")
    assert status == 1
    assert re.search(rf"b\.nii.*{reason}", out)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent"], "does not exist"),
        (["scans", "--masks", "absent"], "does not exist"),
        (["scans", "--labels", "others.csv"], "others.csv"),
        (["scans", "--labels", "unclear.csv"], "--targets"),
        (["dates.csv"], "day/month/year"),
    ],
)
def test_what_would_stop_a_run(check, scans, monkeypatch, tmp_path, arguments, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "others.csv").write_text("scan,Cavity\nx,0\ny,1\n")
    (tmp_path / "unclear.csv").write_text("scan,Cavity,Smoker\na,0,1\nb,1,0\n")
    (tmp_path / "dates.csv").write_text("path,patient,date\nscans/a.nii,P,01/02/2024\nscans/b.nrrd,P,02/01/2024\n")
    status, out, err = check(*arguments)
    assert status == 2
    assert message in out + err


def test_a_draft_lists_the_same_cohort_and_is_the_key_to_its_pseudonyms(check, scans, tmp_path):
    write(scans / "Placeholderson" / "soft", series())
    write(scans / "Placeholderson" / "sharp", [*series(number=3), dicoms.dose_report(number=3)])
    zipped(write(scans / "later", series(study=2, StudyDate="20190922")))
    for name in ("=1+1", "007", "Иван, 肺", "NA"):
        (scans / f"{name}.nii").hardlink_to(scans / "a.nii")
    (tmp_path / "lists").mkdir()
    status, out, err = check(scans, "--masks", tmp_path / "masks", "--manifest", draft := tmp_path / "lists" / "m.csv")
    assert status == 0
    assert not leaks(out + err)

    table, listed, found = pd.read_csv(draft, dtype=str), find(draft), find(scans, tmp_path / "masks")
    assert list(table.columns[:7]) == ["path", "scan", "patient", "timepoint", "series", "mask", "exclude"]
    assert table[table.scan.str.startswith("ct-", na=False)].path.str.contains("Placeholderson").all()
    assert not re.search(r"^=|,=", draft.read_text(encoding="utf-8"), flags=re.MULTILINE)
    assert [scan.id for scan in listed.scans] == [scan.id for scan in found.scans]
    assert (listed.patients, listed.timepoints) == (found.patients, found.timepoints)
    for one, other in zip(listed.scans, found.scans, strict=True):
        assert read_scan(one.path).source == read_scan(other.path).source
        assert (one.mask and one.mask.resolve()) == other.mask
    assert check(draft).status == 0


def test_a_draft_tells_apart_studies_that_share_a_folder(check, tmp_path):
    for study in (1, 2):
        write(tmp_path / "all", series(study=study, ConvolutionKernel=f"K{study}"), f"{{}}.{study}")
    check(tmp_path / "all", "--manifest", tmp_path / "m.csv")
    listed, found = (
        {scan.id: read_scan(scan.path).kernel for scan in find(tmp_path / name).scans} for name in ("m.csv", "all")
    )
    assert listed == found
    assert sorted(found.values()) == ["K1", "K2"]


def test_a_manifest_is_never_overwritten(check, scans, tmp_path):
    (tmp_path / "m.csv").write_text("an afternoon's work")
    status, out, err = check(scans, "--manifest", tmp_path / "m.csv")
    assert status == 2
    assert "m.csv" in out + err
    assert (tmp_path / "m.csv").read_text() == "an afternoon's work"
