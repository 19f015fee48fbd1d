"""One DICOM series, from its files to a CT."""

import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
import SimpleITK as sitk
from pydicom import uid

from tbdask.errors import ScanError
from tbdask.inputs.masks import read_mask
from tbdask.inputs.scans import read_scan
from tests.inputs import dicoms
from tests.inputs.dicoms import COMPRESSIONS, decimals, enhanced, find, leaks, read, series, write
from tests.inputs.images import assert_is_small, assert_lesion_in_place, chest, rotation, save, small, stretched
from tests.inputs.itk import assert_agrees_with_itk, itk_image, itk_read

POSES = {  # Where a slice's rows and columns run, and the order of acquisition
    "LPS": "HFS",
    "LPI": "FFS",
    "RPI": "FFS",
    "RAS": "HFP",
    "LAI": "FFP",
    "PRS": "HFDL",
    "ALI": "HFDR",
    "LIP": "HFS",  # coronal
    "PIR": "HFS",  # sagittal
}


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return write(tmp_path_factory.mktemp("plain") / "ct", series())


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "ct"


@pytest.fixture
def copy(plain, folder):
    return shutil.copytree(plain, folder)


def assert_fails(folder, reason):
    with pytest.raises(ScanError, match=reason) as failure:
        read(folder)
    assert not leaks(str(failure.value))


def test_a_series_is_the_same_as_the_nifti(plain):
    scan = read(plain)
    assert_is_small(scan)
    assert_agrees_with_itk(scan, itk_read(plain))
    assert (scan.kernel, scan.vendor, scan.slice_mm) == ("B30f", "ACME", 2.5)


@pytest.mark.parametrize(("seed", "orientation"), list(enumerate(POSES)))
def test_any_pose_spacing_and_scaling_reads_as_in_simpleitk(folder, seed, orientation):
    rng = np.random.default_rng(seed)
    hu, affine = small(orientation=orientation)
    affine = stretched(affine, rng)
    scaling = {"slope": rng.choice([1, 0.5, 0.25]), "intercept": rng.integers(-1024, 1), "dtype": "i2"}
    slices = series(hu, affine, **scaling, PatientPosition=POSES[orientation])
    scan = read(write(folder, [slices[k] for k in rng.permutation(len(slices))]))

    assert_agrees_with_itk(scan, itk_read(folder))
    assert_lesion_in_place(scan, hu, affine)


@pytest.mark.parametrize(("seed", "orientation"), list(enumerate(["LPS", "RAS", "LAI"])))
def test_a_series_that_simpleitk_wrote(folder, seed, orientation):
    hu, affine = small(orientation=orientation)
    affine = stretched(affine, np.random.default_rng(seed))
    image, writer = itk_image(hu, affine), sitk.ImageFileWriter()
    writer.KeepOriginalImageUIDOn()
    folder.mkdir()
    for k in range(image.GetDepth()):
        one = image[:, :, k]
        for tag, value in {
            "0008|0008": "DERIVED\\SECONDARY",
            "0008|0060": "CT",
            "0020|000d": "2.25.1",
            "0020|000e": "2.25.2",
            "0020|0032": "\\".join(decimals(image.TransformIndexToPhysicalPoint((0, 0, k)))),
            "0020|0037": "\\".join(decimals(np.reshape(image.GetDirection(), (3, 3)).T[:2].ravel())),
        }.items():
            one.SetMetaData(tag, value)
        writer.SetFileName(folder / f"{k}.dcm")
        writer.Execute(one)
    scan = read(folder)

    assert_agrees_with_itk(scan, image)
    assert_lesion_in_place(scan, hu, affine)


@pytest.mark.parametrize("name", ["{}.dcm", "CT.{}.IMA", "1.2.840.99.{}", "срез 肺 {}"])
def test_file_names_do_not_matter(copy, name):
    for number, path in enumerate(sorted(copy.iterdir(), reverse=True)):
        path.rename(copy / name.format(number))
    assert_is_small(read(copy))


def test_position_alone_orders_and_spaces_the_slices(folder):
    misleading = {"InstanceNumber": 1, "SliceLocation": 0, "SliceThickness": 4, "SpacingBetweenSlices": -7}
    assert_is_small(read(write(folder, series(**misleading)[::-1])))


def test_a_thickness_that_is_no_number_does_no_harm(copy):
    for path in copy.iterdir():
        path.write_bytes(path.read_bytes().replace(b"DS\x06\x002.500", b"DS\x06\x002,500"))
    assert b"2,500" in path.read_bytes()
    assert_is_small(read(copy))


ENCODINGS = {
    "implicit VR": {"syntax": uid.ImplicitVRLittleEndian},
    "no preamble or file header": {"syntax": None},
    "deflated": {"syntax": uid.DeflatedExplicitVRLittleEndian},
}


@pytest.mark.parametrize("encoding", ENCODINGS.values(), ids=ENCODINGS)
def test_encodings(folder, encoding):
    assert_is_small(read(write(folder, series(), **encoding)))


def test_big_endian(folder):
    assert_is_small(read(write(folder, series(dtype=">u2"), syntax=uid.ExplicitVRBigEndian)))


def test_a_file_header_without_the_preamble(copy):
    for path in copy.iterdir():
        path.write_bytes(path.read_bytes()[132:])
    assert_is_small(read(copy))


@pytest.mark.parametrize("syntax", COMPRESSIONS.values(), ids=COMPRESSIONS)
def test_compressed_slices_among_plain_ones(folder, syntax):
    write(folder, series()[:20], "plain{}")
    write(folder, series(BitsStored=12, HighBit=11)[20:23], "unsigned{}", syntax)
    write(folder, series(intercept=0, dtype="i2")[23:], "signed{}", syntax)
    assert_is_small(read(folder))


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian, *COMPRESSIONS.values()])
def test_enhanced_multi_frame_in_any_order_and_scaled_by_frame(folder, syntax):
    rng = np.random.default_rng(0)
    slices = series(slope=rng.choice([1, 0.5], 26), intercept=rng.integers(-2000, -1024, 26))
    scan = read(write(folder, [enhanced([slices[k] for k in rng.permutation(26)])], syntax=syntax))
    assert_is_small(scan)
    assert scan.kernel == "B30f"


def test_an_enhanced_file_that_simpleitk_wrote(tmp_path):
    image = itk_image(*small())
    image.SetMetaData("0008|0060", "CT")
    sitk.WriteImage(image, tmp_path / "ct.dcm")
    assert_is_small(read(tmp_path))


def test_an_enhanced_file_may_be_given_alone_or_in_parts(tmp_path):
    slices = series()
    assert_is_small(read(write(tmp_path / "whole", [enhanced(slices)], "ct.dcm") / "ct.dcm"))
    assert_is_small(read(write(tmp_path / "parts", [enhanced(slices[:10]), enhanced(slices[10:])])))


STORAGE = {
    "slope by slice": {"slope": np.resize([1, 0.5, 0.125], 26), "intercept": np.resize([-1024, -1500], 26)},
    "signed, without scaling": {"intercept": 0, "dtype": "i2", "RescaleSlope": None, "RescaleIntercept": None},
    "blank scaling": {"intercept": 0, "dtype": "i2", "RescaleSlope": "", "RescaleIntercept": ""},
    "a slope of zero": {"intercept": 0, "dtype": "i2", "RescaleSlope": 0},
    "the upper half of 16 bits": {"intercept": -32768},
    "13 signed bits": {"intercept": 0, "dtype": "i2", "BitsStored": 13, "HighBit": 12},
}


@pytest.mark.parametrize("storage", STORAGE.values(), ids=STORAGE)
def test_stored_values(folder, storage):
    assert_is_small(read(write(folder, series(**storage))))


def test_an_overlay_in_the_unused_bits_is_ignored(folder):
    hu = small()[0].astype(int)
    hu[::3] += 1 << 14
    assert_is_small(read(write(folder, series(hu, BitsStored=12, HighBit=11))))


@pytest.mark.parametrize(("dtype", "stored"), [("i2", -2000), ("i2", -32768), ("u2", 63536)])
def test_padding_is_air(folder, dtype, stored):
    hu = small()[0].astype(int)
    hu[:3] = stored - 1024
    slices = series(hu, dtype=dtype)
    for one in slices:
        one.add_new("PixelPaddingValue", "SS" if dtype == "i2" else "US", stored)
    hu[:3] = -1024
    np.testing.assert_array_equal(read(write(folder, slices)).ct.voxels, hu[::-1, ::-1].T)


def test_a_lost_intercept_is_flagged(folder):
    assert_is_small(read(write(folder, series(RescaleIntercept=None, RescaleSlope=None))), "values read as HU + 1024")


def test_a_kernel_of_several_parts_is_plain_text(folder):
    assert re.fullmatch(r"Br40d\W3", read(write(folder, series(ConvolutionKernel=["Br40d", "3"]))).kernel)


@pytest.mark.parametrize("degrees", [-20, 12])
def test_gantry_tilt_is_straightened_and_a_mask_follows(folder, tmp_path, degrees):
    hu, affine = small()
    affine[:, 1] = rotation([degrees, 0, 0]) @ affine[:, 1]  # The slices lean, and the table moves straight on.
    scan = read(write(folder, series(hu, affine, GantryDetectorTilt=degrees)))

    assert scan.flags == ("oblique scan straightened",)
    np.testing.assert_allclose(scan.source.affine, affine, atol=1e-3)
    assert_lesion_in_place(scan, hu, affine)
    lungs, flags = read_mask(save(tmp_path / "mask.nii", small(chest().lungs)[0], affine), scan)
    assert (np.bincount(lungs[scan.ct.voxels > 2000]).argmax(), flags) == (2, ())


def test_an_oblique_series(folder):
    hu, affine = small()
    affine = rotation([8, -11, 15]) @ affine
    scan = read(write(folder, series(hu, affine)))
    assert scan.flags == ("oblique scan straightened",)
    assert_lesion_in_place(scan, hu, affine)


COMPANIONS = {
    "scout": dicoms.scout,
    "dose screen": dicoms.dose_screen,
    "dose report": dicoms.dose_report,
    "structure set": dicoms.structure_set,
    "scout marked as a slice": lambda **tags: dicoms.scout(ImageType=["DERIVED", "SECONDARY"], **tags),
}


@pytest.mark.parametrize("companion", COMPANIONS.values(), ids=COMPANIONS)
def test_what_is_no_slice_is_left_out_and_listed_even_under_the_series_uid(copy, companion):
    write(copy, [companion(), companion(number=99)], "A{}")
    cohort = find(copy)
    scan = read_scan(cohort.scans[0].path)
    np.testing.assert_array_equal(scan.ct.voxels, small(orientation="RAS")[0].T)
    assert "left out: 2 ×" in " ".join(cohort.scans[0].flags)
    assert "2 ×" in cohort.notes[0]


def test_the_clutter_of_a_patient_disc_is_left_out(copy):
    dicoms.write_dicomdir(copy)
    for name in ("README.TXT", "AUTORUN.INF", "VIEWER", "._IM0001", ".DS_Store"):
        (copy / name).write_bytes(b"MZ" + bytes(range(256)))
    (copy / "LOCKFILE").touch()
    assert_is_small(read(copy))
    assert "DICOMDIR" in " ".join(find(copy).notes)


@pytest.mark.parametrize("repeat", [{}, {"index": 77}], ids=["copied", "sent again under a new UID"])
def test_repeated_slices_count_once(copy, repeat):
    write(copy, series(**repeat)[4:5], "again{}", uid.RLELossless)
    shutil.copy(copy / "IM0025", copy / "IM0025 (1)")
    scan = read(copy)
    assert_is_small(scan, *scan.flags)
    assert len(scan.flags) == 1
    assert "repeated" in scan.flags[0]


@pytest.mark.parametrize("repeat", [{}, {"index": 77}], ids=["under the same UID", "under a new UID"])
def test_different_pixels_at_one_position_fail(copy, repeat):
    write(copy, series(small()[0] + 1, **repeat)[4:5], "other{}")
    assert_fails(copy, r"-114\.0 mm.*different pixels")


@pytest.mark.parametrize(("step_mm", "places"), [(0.625, 2), (0.625, 1), (1.25, 1), (2 / 3, 3)])
def test_rounded_positions_are_no_uneven_spacing(folder, step_mm, places):
    hu, affine = small()
    affine[2, 2] = step_mm
    slices = series(hu, affine)
    for one in slices:
        one.ImagePositionPatient = decimals(one.ImagePositionPatient, places)
    scan = read(write(folder, slices))
    np.testing.assert_array_equal(scan.ct.voxels, hu[::-1, ::-1].T)
    assert scan.ct.grid.spacing_mm[0] == pytest.approx(step_mm, abs=0.005)
    assert scan.flags == ()


def test_directions_that_differ_in_the_last_digit_are_one_series(folder):
    slices = series()
    for one in slices[::2]:
        one.ImageOrientationPatient = decimals([0.999999, 0.00001, 0, -0.00001, 1, 0])
    assert_is_small(read(write(folder, slices)))


def ruled(heights_mm, thickness_mm=None):
    """Slices at these heights. The corner pixel holds ten times its height, so it shows where a value came from.

    By default, each slice is thick enough to touch its nearest neighbour.
    """
    hu, affine = small()
    hu = hu[..., np.linspace(0, 25, len(heights_mm)).astype(int)]
    hu[0, 0] = np.multiply(heights_mm, 10)
    slices = series(hu, affine)
    for one, height_mm in zip(slices, heights_mm, strict=True):
        one.SliceThickness = f"{thickness_mm or np.sort(abs(heights_mm - height_mm))[1]:g}"
        one.ImagePositionPatient[2] = f"{height_mm:g}"
    return slices


HEIGHTS_MM = {
    "fine, then coarse": np.r_[0:12:1, 12:50:3],
    "coarse, fine, coarse": np.r_[0:40:10, 40:60:2, 60:101:10],
    "two blocks, out of step": np.r_[0:25:2, 25:50:2],
    "one slice missing": np.r_[0:24:2, 26:50:2],
    "one thick slice missing": np.r_[0:80:8, 88:200:8],
    "4 mm missing": np.r_[0:12, 16:30],
    "single slices missing in three places": np.delete(np.r_[0:52:2], [1, 9, 24]),
}


@pytest.mark.parametrize("name", HEIGHTS_MM)
def test_uneven_slices_are_interpolated_at_their_true_positions(folder, name):
    heights_mm = HEIGHTS_MM[name]
    scan = read(write(folder, ruled(heights_mm)))
    (depth, *_), (step_mm, *_), (start_mm, *_) = scan.ct.grid.shape, scan.ct.grid.spacing_mm, scan.ct.grid.origin_mm
    found_mm = start_mm + step_mm * np.arange(depth)

    np.testing.assert_allclose(scan.ct.voxels[:, -1, -1] / 10, found_mm, atol=0.1)
    np.testing.assert_allclose(found_mm[[0, -1]], heights_mm[[0, -1]], atol=step_mm)
    assert re.search("missing|gap" if "missing" in name else "spacing|uneven", " ".join(scan.flags))


def test_mostly_thick_slices_are_flagged_as_thick(folder):
    assert "thick slices" in " ".join(read(write(folder, ruled(np.r_[0:6, 6:110:8]))).flags)


def test_the_slices_beside_a_small_gap_stay_as_they_are(copy):
    (copy / "IM0010").unlink()
    hu, expected = read(copy).ct.voxels, small(orientation="RAS")[0].T
    np.testing.assert_array_equal(np.delete(hu, 10, axis=0), np.delete(expected, 10, axis=0))
    np.testing.assert_allclose(hu[10], expected[[9, 11]].mean(axis=0), atol=1)


@pytest.mark.parametrize(
    ("heights_mm", "thickness_mm", "size", "place"),
    [
        (np.r_[100:112, 118:130], 1, r"\b[67](\.0)? mm", "111|118"),
        (np.r_[100:124:2, 164:190:2], 2, r"\b4[02](\.0)? mm", "122|164"),
        (np.r_[100:180:8, 196:290:8], 8, r"\b(16|24)(\.0)? mm", "172|196"),
        (np.r_[100, 150:200:2], 2, r"\b(48|50)(\.0)? mm", "100|150"),
        (np.r_[100:110, 110:190:20, 190:200], 1, r"\b(19|20)(\.0)? mm", "1[1357]0"),
    ],
)
def test_a_large_gap_fails_with_its_size_and_place(folder, heights_mm, thickness_mm, size, place):
    assert_fails(write(folder, ruled(heights_mm, thickness_mm)), f"(?=.*{size})(?=.*({place}))")


@pytest.mark.parametrize("length", [0, 700])
def test_an_interrupted_copy_that_lacks_its_last_slices_is_flagged(copy, length):
    for path in sorted(copy.iterdir())[20:]:
        path.write_bytes(path.read_bytes()[:length])
    assert re.search("6 × (unreadable|damaged|empty)", " ".join(find(copy).scans[0].flags))


def test_a_truncated_slice_fails(copy):
    (copy / "IM0010").write_bytes((copy / "IM0010").read_bytes()[:-1000])
    assert_fails(copy, "truncated|damaged")


@pytest.mark.parametrize("syntax", COMPRESSIONS.values(), ids=COMPRESSIONS)
@pytest.mark.filterwarnings("ignore:End of file")  # as the reader does, whose filter pytest resets
def test_a_truncated_compressed_slice_fails(copy, syntax):
    write(copy, series()[10:11], "IM0010", syntax)
    (copy / "IM0010").write_bytes((copy / "IM0010").read_bytes()[:-600])
    assert_fails(copy, "truncated|damaged|decode")


UNUSABLE = {
    "no positions": ({"ImagePositionPatient": None}, "(?i)position"),
    "no directions": ({"ImageOrientationPatient": None}, "(?i)orientation"),
    "no pixel spacing": ({"PixelSpacing": None}, "(?i)spacing"),
    "a spacing of zero": ({"PixelSpacing": [0, 0]}, "(?i)spacing"),
    "parallel directions": ({"ImageOrientationPatient": [1, 0, 0, 1, 0, 0]}, "(?i)orientation|no volume"),
    "directions of zero": ({"ImageOrientationPatient": [0] * 6}, "(?i)orientation|no volume"),
    "one position for all": ({"ImagePositionPatient": [0] * 3}, "(?i)position"),
    "a negative spacing": ({"PixelSpacing": [1.75, -1.5]}, "(?i)spacing"),
    "too few columns": ({"Columns": 50}, "(?i)pixel|damaged"),
    "over 2.5 m": ({"PixelSpacing": [90, 90]}, "2500 mm"),
    "over 2 G voxels": ({"Rows": 24_000, "Columns": 24_000, "PixelSpacing": [0.1, 0.1]}, "over the limit"),
    "8-bit": ({"slope": 16, "dtype": "u1", "RescaleSlope": 1, "RescaleIntercept": 0}, "8-bit"),
    "no pixels": ({"PixelData": None}, "(?i)pixel|damaged"),
    "MR": ({"Modality": "MR", "SOPClassUID": uid.MRImageStorage}, "MR"),
}


@pytest.mark.parametrize(("tags", "reason"), UNUSABLE.values(), ids=UNUSABLE)
def test_an_unusable_series_fails(folder, tags, reason):
    assert_fails(write(folder, series(small()[0][..., 10:16], **tags)), reason)


def test_a_users_folder_named_dl_does_not_break_the_decoders(tmp_path):
    (tmp_path / "dl").mkdir()
    code = "import nibabel, tbdask.inputs.scans, gdcm, dl"
    assert subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=False).returncode == 0
