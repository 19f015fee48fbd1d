import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tbdask.errors import UsageError
from tbdask.inputs.cohort import find_scans
from tbdask.inputs.ids import assign_ids
from tbdask.inputs.members import ScanFiles


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def touch(*names):
    for path in map(Path, names):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()


def find(scans="s", masks=None, ignore=None, known=None):
    return find_scans(
        Path(scans), masks and Path(masks), known=known or {}, holds=lambda *_: True, ignore=ignore and Path(ignore)
    )


def masks_by_id(cohort):
    return {scan.id: scan.mask and scan.mask.relative_to(Path.cwd()).as_posix() for scan in cohort.scans}


def test_nested_scans_among_clutter(tmp_path):
    touch("s/z/Иван 肺.NII.GZ", "s/b.1.nii", "s/=1+1.nii", "s/<b>x.nii.gz", "s/README.md", "s/.DS_Store", "s/._b.nii")
    touch("s/__MACOSX/c.nii", "s/.trash/d.nii", "s/out/e.nii")
    cohort = find(ignore="s/out")
    assert [scan.id for scan in cohort.scans] == ["<b>x", "=1+1", "b.1", "Иван 肺"]
    assert cohort.scans[-1] == ScanFiles("Иван 肺", "z/Иван 肺.NII.GZ", tmp_path / "s/z/Иван 肺.NII.GZ", None)
    assert cohort.notes == ()


def test_empty_files_beside_scans_are_no_damaged_dicom():
    touch("s/a.nii", "s/_SUCCESS", "s/job.log", "s/job.err")
    cohort = find()
    assert ([scan.id for scan in cohort.scans], cohort.notes) == (["a"], ())


def test_scans_inside_the_output_folder_are_still_found():
    touch("s/a.nii")
    assert len(find(ignore=".").scans) == len(find(ignore="s").scans) == 1


def test_links_are_followed_once_and_keep_their_names():
    touch("s/a.nii", "elsewhere/b.nii", "blob")
    for link, target in (("s/linked", "../elsewhere"), ("s/loop", "."), ("s/c.nii", "../blob")):
        Path(link).symlink_to(target)
    assert [scan.path.name for scan in find().scans] == ["a.nii", "b.nii", "c.nii"]


def test_every_format_is_a_scan_and_its_voxels_file_is_not():
    touch("s/a.nii", "s/b.nrrd", "s/c.nhdr", "s/c.raw.gz", "s/d.1.mha", "s/e.MHD", "s/e.zraw")
    cohort = find()
    assert ([scan.id for scan in cohort.scans], cohort.notes) == (["a", "b", "c", "d.1", "e"], ())


def test_other_formats_are_noted():
    touch("s/a.nii", "s/b.hdr", *(f"s/packed/{number}.rar" for number in range(5)))
    (note,) = find().notes
    assert note.endswith("b.hdr, packed/0.rar, packed/1.rar, packed/2.rar, packed/3.rar and 1 more.")
    with pytest.raises(UsageError, match=r"No scans found.*unpacked.*: 0\.rar"):
        find("s/packed")


@pytest.mark.parametrize(
    ("scans", "masks", "reason"),
    [
        ("nowhere", None, "does not exist"),
        ("s", "nowhere", "--masks, does not exist"),
        ("empty", None, "No scans found"),
        ("empty/notes.md", None, "No scans found"),
        ("s", "empty", "No masks found"),
        ("s", "s", "No masks found"),
        ("s", "m", r"No mask in m matches.*other\.nii.*a\.nii, b\.nii"),
        ("s", "m/other.nii", "one file, but there are 2 scans"),
    ],
)
def test_nothing_to_start_from(scans, masks, reason):
    touch("s/a.nii", "s/b.nii", "m/other.nii", "empty/notes.md")
    with pytest.raises(UsageError, match=reason):
        find(scans, masks)


def test_masks_match_by_name():
    touch(*(f"s/{name}.nii.gz" for name in "abcde"), "s/deep/f.nii")
    touch("m/a.nii", "m/b_mask.nii.gz", "m/sub/c_lungs.nii", "m/D_SEG.nii", "m/f.nii", "m/ee.nii")
    cohort = find(masks="m")
    assert list(masks_by_id(cohort).values()) == [
        *("m/a.nii", "m/b_mask.nii.gz", "m/sub/c_lungs.nii", "m/D_SEG.nii", None, "m/f.nii")
    ]
    assert cohort.notes == (
        "Masks that match no scan: ee.nii.",
        "Scans without a mask, which will be segmented: e.",
    )


def test_scans_of_one_name_match_by_folder_or_id():
    touch("s/p/ct.nii", "s/q/ct.nii", "s/r/ct.nii", "m/p/ct_mask.nii", "m/q_ct.nii.gz")
    assert masks_by_id(find(masks="m")) == {"p_ct": "m/p/ct_mask.nii", "q_ct": "m/q_ct.nii.gz", "r_ct": None}


def test_a_scan_named_like_a_mask_keeps_its_own():
    touch("s/p/x.nii", "s/q/x_seg.nii", "m/x_seg.nii")
    assert masks_by_id(find(masks="m")) == {"x": None, "x_seg": "m/x_seg.nii"}


@pytest.mark.parametrize(
    "names",
    [
        ("s/a.nii", "m/a.nii", "m/a_mask.nii"),
        ("s/a.nii", "m/one/a.nii", "m/two/a.nii"),
        ("s/p/ct.nii", "s/q/ct.nii", "m/ct.nii"),
    ],
)
def test_ambiguous_masks(names):
    touch(*names)
    with pytest.raises(UsageError, match="Cannot tell which mask"):
        find(masks="m")


def test_masks_inside_the_scans_folder():
    touch("s/a.nii", "s/masks/a.nii")
    assert masks_by_id(find(masks="s/masks")) == {"a": "s/masks/a.nii"}


@pytest.mark.parametrize("masks", ["s", "s/../s", "."])
def test_masks_beside_their_scans(masks):
    touch("s/a.nii", "s/a_mask.nii.gz", "s/b.nii", "s/c_seg.nii", "s/d_lungs.nii", "s/d_lungs_mask.nii")
    cohort = find(masks=masks)
    assert {scan.id: scan.mask and scan.mask.name for scan in cohort.scans} == {
        "a": "a_mask.nii.gz",
        "b": None,
        "d_lungs": "d_lungs_mask.nii",
    }
    assert "c_seg.nii" in cohort.notes[0]


def test_masks_beside_their_scans_are_no_scans_even_unasked():
    touch("s/a.nii", "s/a_mask.nii", "s/b_lungs.nii")
    cohort = find()
    assert masks_by_id(cohort) == {"a": None, "b_lungs": None}
    assert "a_mask.nii" in cohort.notes[0]


def test_one_scan_takes_a_mask_of_any_name_or_a_folder():
    touch("s/a.nii", "s/a_mask.nii", "s/b.nii", "anything.nii")
    assert masks_by_id(find("s/a.nii", "anything.nii")) == {"a": "anything.nii"}
    assert masks_by_id(find("s/a.nii", "s")) == {"a": "s/a_mask.nii"}
    assert masks_by_id(find("s/b.nii", known={"b.nii": "given"})) == {"given": None}


@pytest.mark.parametrize(
    ("known", "expected"),
    [
        ({}, {"p/ct.nii": "p_ct", "q/r/CT.nii": "q_r_CT", "q/x.nii": "x"}),
        ({}, {"x.nii": "x", "x.nii.gz": "x_2", "p/ct.nii": "p_ct_2", "q/ct.nii": "q_ct", "p_ct.nii": "p_ct"}),
        ({}, {"\u00e9.nii": "\u00e9_2", "e\u0301.nii": "e\u0301"}),
        ({}, {"a\\b\n.nii": "a_b_", os.fsdecode(b"\xff.nii"): "_", "я" * 120 + ".nii": "я" * 100, "...nii": "_."}),
        ({"p/ct.nii": "ct"}, {"p/ct.nii": "ct", "q/ct.nii": "q_ct"}),
        ({"p/ct.nii": "ct"}, {"q/ct.nii": "q_ct"}),
        ({"x.nii": "x"}, {"x.nii.gz": "x", "new/x.nii": "new_x"}),
        ({"x.nii": "x"}, {"sub/x.nii.gz": "x"}),
        ({"x.nii": "x"}, {"p/x.nii": "p_x", "q/x.nii": "q_x"}),
        ({"x.nii": "x", "x.nii.gz": "x"}, {"x.nii": "x_2", "x.nii.gz": "x"}),
        ({"p/ct.nii": "p_ct", "q/ct.nii": "q_ct"}, {"all/p/ct.nii": "p_ct", "all/q/ct.nii": "q_ct"}),
    ],
)
def test_ids(known, expected):
    assert assign_ids(expected.keys(), known, holds=lambda *_: True) == expected


@pytest.mark.parametrize("seed", range(20))
def test_ids_stay_unique_and_fixed_as_scans_come_and_go(seed):
    rng = np.random.default_rng(seed)
    pool = [folder + stem + ".nii" for folder in ("", "a/", "A/", "b/") for stem in ("x", "X", "a_x", "x_2")]
    known = {}
    for _ in range(6):
        names = rng.choice(pool, 6, replace=False).tolist()
        ids = assign_ids(names, known, holds=lambda *_: True)
        assert ids == assign_ids(names[::-1], known, holds=lambda *_: True)
        assert all(known.get(name, ids[name]) == ids[name] for name in names)
        known = {name: scan_id for name, scan_id in known.items() if scan_id not in ids.values()} | ids
        assert len({scan_id.lower() for scan_id in known.values()}) == len(known)


def test_finding_scans_does_not_wait_for_pandas():
    code = "import sys, tbdask.inputs.cohort; sys.exit('pandas' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
