import gzip

import nibabel
import numpy as np
import pytest
import SimpleITK
from scipy import ndimage

from tbdask.errors import UsageError
from tbdask.inputs.scans import read_scan
from tests.inputs.faults import assert_fails, failures_among, flip_byte, peak_bytes
from tests.inputs.images import MARK_HU, ORIENTATIONS, centre_mm, chest, in_file_order, marked_hu, rotation, save

MIRROR = np.diag([-1.0, 1, 1, 1])


@pytest.fixture
def path(tmp_path):
    return tmp_path / "ct.nii"


@pytest.fixture
def hu():
    return in_file_order(chest().ct.voxels)[0]


@pytest.fixture
def affine():
    return in_file_order(chest().ct.voxels)[1]


def assert_same(scan, *flags):
    np.testing.assert_array_equal(scan.ct.voxels, chest().ct.voxels, strict=True)
    np.testing.assert_allclose(scan.ct.grid.spacing_mm, chest().ct.grid.spacing_mm, rtol=1e-6)
    assert scan.ct.voxels.flags.c_contiguous
    assert scan.flags == flags


@pytest.mark.parametrize(("seed", "orientation"), list(enumerate(ORIENTATIONS)))
def test_any_orientation_spacing_and_scaling_reads_as_in_nibabel(path, seed, orientation):
    rng = np.random.default_rng(seed)
    hu, affine = in_file_order(marked_hu(), orientation)
    affine = np.diag([*rng.uniform(0.5, 1.9, 3), 1]) @ affine
    affine[:3, 3] += rng.uniform(-300, 300, 3)
    slope, intercept = rng.choice([1, 0.5, -1, 0.25]), rng.integers(-1024, 1024)
    stored = ((hu - intercept) / slope).astype(rng.choice(["i2", "i4", "f4", "f8"]))
    scan = read_scan(save(path, stored, affine, scl_slope=slope, scl_inter=intercept))

    np.testing.assert_array_equal(scan.ct.voxels, marked_hu())
    np.testing.assert_array_equal(scan.ct.grid.affine, nibabel.as_closest_canonical(nibabel.load(path)).affine)
    found_mm = centre_mm(scan.ct.voxels.T == MARK_HU, scan.ct.grid.affine)
    np.testing.assert_allclose(found_mm, centre_mm(hu == MARK_HU, affine), atol=1e-3)
    assert found_mm[0] < centre_mm(hu > -400, affine)[0] - 5  # The patient's left
    assert (scan.source.shape, scan.flags) == (hu.shape, ())


@pytest.mark.parametrize("name", ["a.nii.gz", "A.NII.GZ", "два слова 肺.nii"])
@pytest.mark.parametrize("kind", [nibabel.Nifti1Image, nibabel.Nifti2Image])
@pytest.mark.parametrize("endianness", "<>")
def test_containers(tmp_path, hu, affine, name, kind, endianness):
    assert_same(read_scan(save(tmp_path / name, hu, affine, kind=kind, endianness=endianness)))


def test_compression_is_told_by_content(tmp_path, hu, affine):
    assert_same(read_scan(save(tmp_path / "a.nii", hu, affine).rename(tmp_path / "plain.nii.gz")))
    assert_same(read_scan(save(tmp_path / "b.nii.gz", hu, affine).rename(tmp_path / "packed.nii")))


def test_header_extension_and_trailing_axis(tmp_path, hu, affine):
    image = nibabel.Nifti1Image(hu[..., None], affine)
    image.header.extensions.append(nibabel.nifti1.Nifti1Extension("comment", b"note" * 100))
    image.to_filename(tmp_path / "ct.nii.gz")
    assert_same(read_scan(tmp_path / "ct.nii.gz"))


@pytest.mark.parametrize("slope", [0, np.nan])
def test_slope_of_zero_means_no_scaling(path, hu, affine, slope):
    assert_same(read_scan(save(path, hu, affine, scl_slope=slope, scl_inter=-1024)))


def test_fractions_are_rounded_and_metal_is_clipped(path, hu, affine):
    assert_same(read_scan(save(path, hu + np.random.default_rng(0).uniform(-0.49, 0.49, hu.shape), affine)))
    metal, _ = in_file_order(np.where(chest().lesion_labels > 0, 70_000, chest().ct.voxels.astype(np.int32)))
    assert (read_scan(save(path, metal, affine)).ct.voxels[chest().lesion_labels > 0] == 3071).all()


@pytest.mark.parametrize(
    ("units", "factor", "flags"), [(1, 1e-3, ()), (3, 1e3, ()), (0, 1e-3, ("spacing read as metres",))]
)
def test_other_units(path, hu, affine, units, factor, flags):
    scan = read_scan(save(path, hu, np.diag([factor] * 3 + [1]) @ affine, xyzt_units=units + 8))
    assert_same(scan, *flags)
    np.testing.assert_allclose(scan.ct.grid.origin_mm, chest().ct.grid.origin_mm, atol=1e-3)


@pytest.mark.parametrize("padding", [-2000, -2048, -3024, -32768, np.nan, -np.inf, -3.4e38])
@pytest.mark.parametrize("degrees", [0, 10])
def test_padding_is_air_before_any_interpolation(path, hu, affine, padding, degrees):
    affine = rotation([0, 0, degrees]) @ affine
    padded = hu.astype(np.int16 if isinstance(padding, int) else np.float32)
    padded[:12], hu[:12] = padding, -1024
    expected = read_scan(save(path, hu, affine)).ct.voxels
    np.testing.assert_array_equal(read_scan(save(path, padded, affine)).ct.voxels, expected)


@pytest.mark.parametrize("dtype", ["u2", "i2", "f4"])
def test_lost_intercept(path, hu, affine, dtype):
    assert_same(read_scan(save(path, (hu + 1024).astype(dtype), affine)), "values read as HU + 1024")


def test_lost_intercept_is_not_hidden_by_padding_that_looks_like_air(path, hu, affine):
    stored = np.pad(np.pad(hu + 1024, 25, constant_values=24), 10, constant_values=-2000)
    np.testing.assert_array_equal(
        read_scan(save(path, stored, affine)).ct.voxels[(slice(35, -35),) * 3], chest().ct.voxels
    )


@pytest.mark.parametrize("seed", range(4))
def test_oblique_scan_is_straightened_with_the_lesion_in_place(path, seed):
    rng = np.random.default_rng(seed)
    hu, affine = in_file_order(marked_hu(), rng.choice(ORIENTATIONS))
    shear = np.eye(4)
    shear[1, 2] = [0, 0.4][seed % 2]  # Gantry tilt
    affine = rotation(rng.uniform(-25, 25, 3) * (seed != 1)) @ shear @ affine
    scan = read_scan(save(path, hu, affine))

    lesion = scan.ct.voxels.T > MARK_HU / 2
    np.testing.assert_allclose(centre_mm(lesion, scan.ct.grid.affine), centre_mm(hu == MARK_HU, affine), atol=0.5)
    mass = (scan.ct.voxels + 1024.0).sum() * scan.ct.grid.voxel_ml
    assert mass == pytest.approx((hu + 1024.0).sum() * abs(np.linalg.det(affine)) / 1000, rel=0.01)
    assert scan.flags == ("oblique scan straightened",)


def test_either_form_alone_or_both_with_rounding(path, hu, affine):
    rounded = rotation([0.002, -0.002, 0.003]) @ affine
    assert_same(read_scan(save(path, hu, None, qform=affine)))
    assert_same(read_scan(save(path, hu, affine, qform=rounded)))
    assert_same(read_scan(save(path, hu, rounded, qform=affine)))


def test_forms_that_differ_are_flagged(path, hu, affine):
    moved = affine + np.outer([20, 0, 0, 0], [0, 0, 0, 1])
    scan = read_scan(save(path, hu, affine, qform=moved))
    assert_same(scan, "sform and qform differ, sform used")
    assert scan.ct.grid == chest().ct.grid
    assert_same(read_scan(save(path, hu, affine, pixdim=[1] * 8)), "sform and stated spacing differ, sform used")
    assert "identity affine" in read_scan(save(path, hu, np.eye(4))).flags[0]


@pytest.mark.parametrize("orientation", ["LPS", "SRP"])
def test_missing_orientation_must_be_stated(path, orientation):
    save(path, *in_file_order(chest().ct.voxels, orientation), sform_code=0)
    assert_fails(path, "no orientation.*--orientation")
    scan = read_scan(path, orientation=orientation.lower())
    assert_same(scan, f"orientation {orientation} taken from --orientation")


@pytest.mark.parametrize("mirror", [MIRROR, np.diag([-1.0, -1, 1, 1])])
def test_mirrored_forms_must_be_settled(path, hu, affine, mirror):
    for sform, qform in ((affine, mirror @ affine), (mirror @ affine, affine)):
        assert_fails(save(path, hu, sform, qform=qform), "sform says .* but its qform says .*--orientation")
        scan = read_scan(path, orientation="LPS")
        assert_same(scan, "orientation LPS taken from --orientation")
        assert scan.ct.grid == chest().ct.grid


def test_stated_orientation_never_overrides_a_sound_header(path, hu, affine):
    assert_same(read_scan(save(path, hu, affine), orientation="RAS"))


@pytest.mark.parametrize("text", ["LRS", "LP", "XYZ", "LPSI"])
def test_bad_orientation(path, hu, affine, text):
    with pytest.raises(UsageError, match="such as LPS"):
        read_scan(save(path, hu, affine), orientation=text)


@pytest.mark.parametrize(
    ("spacing_mm", "slice_mm", "flags"),
    [((0.7, 0.7, 0.5), 0.5, ()), ((1, 1, 10), 10, ("thick slices (10 mm)",)), ((1, 5, 1), 5, ("thick slices (5 mm)",))],
)
def test_slice_thickness(path, hu, spacing_mm, slice_mm, flags):
    scan = read_scan(save(path, hu, np.diag([*spacing_mm, 1])))
    assert (scan.slice_mm, scan.flags) == (slice_mm, flags)


UNUSUAL_CHESTS = {
    "clipped at -1000": lambda hu: hu.clip(-1000),
    "no outside air": lambda hu: hu[30:70, 22:44, 15:40],
    "noisy": lambda hu: (hu + np.random.default_rng(0).normal(0, 120, hu.shape)).astype(np.int16).clip(-1024),
    "head to thighs": lambda hu: np.pad(hu, [(0, 0), (0, 0), (100, 30)], "edge"),
    "infant in a wide field": lambda hu: np.pad(hu, [(70, 70), (70, 70), (0, 0)], constant_values=-1000),
}


@pytest.mark.parametrize("change", UNUSUAL_CHESTS.values(), ids=UNUSUAL_CHESTS)
def test_unusual_chests_are_read_as_they_are(path, hu, affine, change):
    scan = read_scan(save(path, change(hu), affine))
    np.testing.assert_array_equal(scan.ct.voxels, change(hu)[::-1, ::-1].T)
    assert scan.flags == ()


def test_window_is_flagged(path, hu, affine):
    assert read_scan(save(path, hu.clip(-1000, 150), affine)).flags == ("values cut off at 150 HU",)


NOT_CT = {
    "8-bit": (lambda hu: ((hu + 1024) // 16).astype(np.uint8), "8-bit"),
    "8-bit as 16": (lambda hu: (hu + 1024) // 16, "not Hounsfield"),
    "normalised": (lambda hu: (hu + 1024) / 4095, "not Hounsfield"),
    "standardised": (lambda hu: (hu - hu.mean()) / hu.std(), "not Hounsfield"),
    "MR": (lambda hu: (hu > -400) * np.random.default_rng(0).gamma(4, 250, hu.shape), "not Hounsfield"),
    "constant": (lambda hu: np.full_like(hu, -1000), "all round to -1000"),
    "unsigned, with another offset": (lambda hu: (hu + 2048).astype(np.uint16), "not Hounsfield"),
    "unsigned, without air": (lambda hu: (hu.clip(-200) + 1024).astype(np.uint16), "not Hounsfield"),
    "intercept twice": (lambda hu: hu - 1024, "not Hounsfield"),
    "signed as unsigned": (lambda hu: hu.view(np.uint16), "not Hounsfield"),
    "wrong byte order": (lambda hu: hu.byteswap(), "not Hounsfield"),
    "noise": (lambda hu: np.random.default_rng(0).uniform(-1024, 3071, hu.shape), "not Hounsfield"),
    "no lungs": (
        lambda hu: np.where(ndimage.binary_fill_holes(hu > -400, np.ones((3, 3, 1))), 30.0, -1000),
        "no lungs",
    ),
    "4D": (lambda hu: np.stack([hu, hu], axis=-1), "× 2 voxels are more than one volume"),
    "2D": (lambda hu: hu[..., 20], "not a volume"),
    "complex": (lambda hu: hu.astype(np.complex64), "complex64"),
}


@pytest.mark.parametrize(("change", "reason"), NOT_CT.values(), ids=NOT_CT)
def test_what_is_no_chest_ct_fails(path, hu, affine, change, reason):
    assert_fails(save(path, change(hu), affine), reason)


DAMAGE = {
    "empty": (lambda data: b"", "empty"),
    "web page": (lambda data: b"<html>" * 200, "not a NIfTI.*<html>"),
    "half a header": (lambda data: data[:100], "not a NIfTI"),
    "truncated": (lambda data: data[:-1], "truncated.*50 of 51 slices"),
    "truncated gzip": (lambda data: gzip.compress(data, 1)[:50_000], "truncated"),
    "no checksum": (lambda data: gzip.compress(data, 1)[:-8], "truncated"),
    "one wrong byte": (lambda data: flip_byte(gzip.compress(data, 0), 200_000), "CRC"),
    "broken stream": (lambda data: flip_byte(gzip.compress(data, 1), 12), "damaged|not a NIfTI"),
    "too long": (lambda data: data * 2, "holds more"),
}


@pytest.mark.parametrize(("damage", "reason"), DAMAGE.values(), ids=DAMAGE)
def test_damaged_file_fails(path, hu, affine, damage, reason):
    path.write_bytes(damage(save(path, hu, affine).read_bytes()))
    assert_fails(path, reason)


def test_missing_file_fails(path):
    assert_fails(path, "no such file")


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"dim": [3, 1300, 1300, 1300, 1, 1, 1, 1]}, "1300 × 1300 × 1300 voxels, over the limit"),
        ({"dim": [3, 512, 512, 1001, 1, 1, 1, 1]}, "2502.5 mm in all"),
        ({"dim": [3, 512, -512, 100, 1, 1, 1, 1]}, "not a volume"),
        ({"pixdim": [1, 1.5, 0, 2.5, 1, 1, 1, 1]}, "spacing of 1.5 × 0 × 2.5"),
        ({"srow_z": [0, 0, 0, 0]}, "spacing of 1.5 × 1.75 × 0"),
        ({"srow_x": [1, 0, 0, np.nan]}, "describes no volume"),
        ({"srow_x": [0.07, 0, 0, 0]}, "voxels of 0.07"),
        ({"xyzt_units": 1}, "voxels of 1500"),
        ({"datatype": 99}, "damaged"),
    ],
)
def test_absurd_header_fails_before_memory_is_taken(path, hu, affine, fields, reason):
    save(path, hu, affine, **fields)
    assert peak_bytes(lambda: assert_fails(path, reason)) < 1e6


def test_random_damage_to_the_header_never_raises_anything_else(path, hu, affine):
    rng = np.random.default_rng(0)
    save(path, hu[::3, ::3, ::3], affine * [3, 3, 3, 1], qform=affine * [3, 3, 3, 1])

    def damage(data):
        data[rng.choice(np.r_[:4, 40:124, 252:328], 3)] = rng.choice([0, 127, 128, 255, rng.integers(256)], 3)

    assert 15 < failures_among(path, 150, damage) < 150


def test_doubles_are_never_held_whole(path, hu, affine):
    large = hu.repeat(3, 0).repeat(3, 1).repeat(2, 2)
    save(path, large.astype(np.float64), affine)
    assert peak_bytes(lambda: read_scan(path)) < 2.3 * large.nbytes


@pytest.mark.parametrize("name", ["lidc-0001", "lidc-0314"])
def test_real_scan_agrees_with_simpleitk(test_data, name):
    path = test_data / f"ct/scans/{name}.nii.gz"
    scan, oracle = read_scan(path), SimpleITK.DICOMOrient(SimpleITK.ReadImage(path), "RAS")
    assert np.array_equal(scan.ct.voxels, SimpleITK.GetArrayViewFromImage(oracle).clip(-1024, 3071))
    np.testing.assert_allclose(scan.ct.grid.origin_mm[::-1], np.multiply(oracle.GetOrigin(), [-1, -1, 1]), atol=1e-3)
    assert (scan.ct.grid.spacing_mm[::-1], scan.flags) == (oracle.GetSpacing(), ())


def test_real_abdomen_on_a_table_shows_no_lungs(test_data, path):
    image = nibabel.load(test_data / "ct/scans/lung1-001.nii.gz")
    assert_fails(save(path, image.dataobj[..., :20], image.affine), "no lungs")
