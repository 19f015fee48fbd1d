import nibabel
import numpy as np
import pytest
from scipy import ndimage

from tbdask.anatomy.grid import LEFT, RIGHT
from tbdask.errors import ScanError
from tbdask.inputs.masks import read_mask
from tbdask.inputs.scans import read_scan
from tests.inputs.images import ORIENTATIONS, chest, dice, in_file_order, rotation, save

VOXELWISE, MOVED = "mask used voxel for voxel, ignoring its header", "mask moved from another grid"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "mask.nii"


@pytest.fixture(scope="module")
def scan(tmp_path_factory):
    return scan_of(tmp_path_factory.mktemp("scan"), chest().ct.voxels)


@pytest.fixture
def lungs():
    return in_file_order(chest().lungs)[0]


@pytest.fixture
def affine():
    return in_file_order(chest().lungs)[1]


def scan_of(folder, hu):
    return read_scan(save(folder / "ct.nii", *in_file_order(hu)))


def assert_same(path, scan, *flags):
    lungs, found = read_mask(path, scan)
    np.testing.assert_array_equal(lungs, chest().lungs, strict=True)
    assert found == flags


def assert_fails(path, scan, reason):
    with pytest.raises(ScanError, match=reason) as failure:
        read_mask(path, scan)
    assert str(path) in str(failure.value)


def lobes(lungs):
    height = np.arange(lungs.shape[2])
    return np.select([lungs == RIGHT, lungs == LEFT], [np.digitize(height, [20, 30]) + 10, (height > 25) + 13]).astype(
        "i1"
    )


VALUES = {
    "as ours": lambda lungs: lungs,
    "swapped": lambda lungs: (3 - lungs) % 3,
    "binary": lambda lungs: lungs.clip(0, 1),
    "255": lambda lungs: lungs.clip(0, 1) * 255,
    "65535": lambda lungs: lungs.clip(0, 1) * np.uint16(65535),
    "five lobes": lobes,
    "nearly whole": lambda lungs: lungs * 0.99999999975,
    "background -1024": lambda lungs: np.where(lungs, lungs, np.int16(-1024)),
    "background NaN": lambda lungs: np.where(lungs, lungs, np.float32("nan")),
    "trailing axis": lambda lungs: lungs[..., None],
}


@pytest.mark.parametrize("change", VALUES.values(), ids=VALUES)
def test_sides_come_from_position_whatever_the_values(path, scan, lungs, affine, change):
    assert_same(save(path, change(lungs), affine), scan)


@pytest.mark.parametrize("orientation", ORIENTATIONS)
def test_any_orientation_with_a_true_affine(path, scan, orientation):
    assert_same(save(path, *in_file_order(chest().lungs, orientation)), scan, *[MOVED] * (orientation != "LPS"))


@pytest.mark.parametrize("seed", range(4))
def test_any_other_grid_with_a_true_affine(path, scan, seed):
    rng = np.random.default_rng(seed)
    grid = rotation(rng.uniform(-30, 30, 3) * (seed % 2)) @ np.diag(
        [*rng.uniform(1.3, 2, 3) * rng.choice([-1, 1], 3), 1]
    )
    shape, ours = np.array([110, 100, 104]), chest().ct.grid.affine
    grid[:3, 3] = ours[:3] @ [*np.array(chest().lungs.T.shape) / 2, 1] - grid[:3, :3] @ shape / 2
    voxels = ndimage.affine_transform(chest().lungs.T, np.linalg.inv(ours) @ grid, output_shape=shape, order=0)
    lungs, flags = read_mask(save(path, voxels, grid), scan)

    assert min(dice(lungs == side, chest().lungs == side) for side in (RIGHT, LEFT)) > 0.95
    assert np.bincount(lungs[chest().lesion_labels > 0]).argmax() == LEFT
    assert flags == (MOVED,)


def test_cropped_mask(path, scan, lungs, affine):
    box = ndimage.find_objects(lungs.clip(0, 1))[0]
    nibabel.Nifti1Image(lungs, affine).slicer[box].to_filename(path)
    assert_same(path, scan, MOVED)


def test_mask_of_an_oblique_scan_follows_it(tmp_path, path, lungs, affine):
    affine = rotation([12, -8, 10]) @ affine
    hu = np.choose(lungs, [in_file_order(chest().ct.voxels)[0], -700, -900]).astype(np.int16)
    scan = read_scan(save(tmp_path / "ct.nii", hu, affine))
    for header in (affine, None):
        sides, _ = read_mask(save(path, lungs, header), scan)
        assert [np.median(scan.ct.voxels[sides == side]) for side in (RIGHT, LEFT)] == [-700, -900]


REBUILT = {
    "missing": lambda affine: None,
    "identity": lambda affine: np.eye(4),
    "zero origin": lambda affine: affine * [1, 1, 1, 0] + np.diag([0, 0, 0, 1]),
    "zero spacing": lambda affine: np.diag([0.0, 0, 0, 1]),
    "same box, mirrored": lambda affine: in_file_order(chest().lungs, "RPS")[1],
    "same box, turned": lambda affine: in_file_order(chest().lungs, "RAS")[1],
}


@pytest.mark.parametrize("rebuild", REBUILT.values(), ids=REBUILT)
def test_rebuilt_affine_is_ignored(path, scan, lungs, affine, rebuild):
    assert_same(save(path, lungs.clip(0, 1), rebuild(affine)), scan, VOXELWISE)


@pytest.mark.parametrize("axes", [0, 1, 2, (0, 1)], ids=str)
@pytest.mark.parametrize("header", ["copied", "identity", "missing"])
def test_flipped_voxels_without_a_true_affine_fail(path, scan, lungs, affine, axes, header):
    save(path, np.flip(lungs, axes), affine if header == "copied" else REBUILT[header](affine))
    assert_fails(path, scan, "not on the lungs.*mirrored")


def consolidated(where):
    return np.where(where & (chest().lungs > 0), np.int16(30), chest().ct.voxels)


DISEASE = {
    "all of the right lung": lambda: chest().lungs == RIGHT,
    "all of the left lung": lambda: chest().lungs == LEFT,
    "both upper halves": lambda: np.arange(51)[:, None, None] > 22,
    "patches": lambda: ndimage.gaussian_filter(np.random.default_rng(0).normal(size=chest().lungs.shape), 3) > 0,
}


@pytest.mark.parametrize("where", DISEASE.values(), ids=DISEASE)
def test_diseased_lungs_pass_but_their_mirror_image_does_not(tmp_path, path, lungs, affine, where):
    scan = scan_of(tmp_path, consolidated(where()))
    for header in (affine, None):
        np.testing.assert_array_equal(read_mask(save(path, lungs, header), scan)[0], chest().lungs)
    assert_fails(save(path, lungs[::-1], None), scan, "mirrored")


@pytest.mark.parametrize("side", [RIGHT, LEFT])
@pytest.mark.parametrize("header", ["true", "same box, mirrored"])
def test_one_lung_stays_on_its_side(path, scan, lungs, affine, side, header):
    save(path, (lungs == side).astype(np.uint8), affine if header == "true" else REBUILT[header](affine))
    np.testing.assert_array_equal(read_mask(path, scan)[0], (chest().lungs == side) * side)


def test_mask_of_the_diseased_lung_alone_is_only_flagged(tmp_path, path, lungs, affine):
    scan = scan_of(tmp_path, consolidated((chest().lungs == RIGHT) & DISEASE["patches"]()))
    sides, flags = read_mask(save(path, lungs * (lungs == RIGHT), affine), scan)
    assert set(np.unique(sides)) == {0, RIGHT}
    assert any("would fit better" in flag for flag in flags)


def test_slight_shift_is_only_flagged(path, scan, lungs, affine):
    assert read_mask(save(path, np.roll(lungs, 1, axis=2), affine), scan)[1] == ("mask would fit better shifted",)


NOT_LUNGS = {
    "empty": (lambda lungs, hu: lungs * 0, "empty"),
    "the CT": (lambda lungs, hu: hu, "an image, such as a CT"),
    "the CT in 8 bits": (lambda lungs, hu: ((hu + 1024) // 16).astype(np.uint8), "an image, such as a CT"),
    "everything": (lambda lungs, hu: np.ones_like(lungs), "not on the lungs"),
    "inverted": (lambda lungs, hu: 1 - lungs.clip(0, 1), "not on the lungs"),
    "the body": (lambda lungs, hu: ((hu > -400) | (lungs > 0)).astype(np.uint8), "not on the lungs"),
    "outside air": (lambda lungs, hu: ((hu < -950) & (lungs == 0)).astype(np.uint8), "not on the lungs"),
    "a lesion": (lambda lungs, hu: in_file_order(chest().lesion_labels)[0], "not on the lungs"),
    "the airways": (lambda lungs, hu: in_file_order(chest().airways.astype(np.uint8))[0], "not on the lungs"),
    "shifted": (lambda lungs, hu: np.roll(lungs, 5, axis=2), "shifted"),
}


@pytest.mark.parametrize(("make", "reason"), NOT_LUNGS.values(), ids=NOT_LUNGS)
def test_what_is_no_lung_mask_fails(path, scan, lungs, affine, make, reason):
    assert_fails(save(path, make(lungs, in_file_order(chest().ct.voxels)[0]), affine), scan, reason)


def test_another_shape_needs_a_true_affine(path, scan, lungs, affine):
    assert_fails(save(path, lungs[1:], None), scan, "no usable affine")
    assert_fails(save(path, lungs[1:], affine + np.outer([0, 0, 900, 0], [0, 0, 0, 1])), scan, "outside the scan")


def test_real_mask(test_data, path):
    scan = read_scan(test_data / "ct/scans/lung1-001.nii.gz")
    lungs, flags = read_mask(test_data / "ct/masks/lung1-001.nii.gz", scan)
    given = nibabel.load(test_data / "ct/masks/lung1-001.nii.gz")
    assert np.array_equal(lungs.T, nibabel.as_closest_canonical(given).dataobj)
    assert flags == ()

    voxels = np.asarray(given.dataobj)
    rebuilt, flags = read_mask(save(path, voxels, np.eye(4)), scan)
    assert np.array_equal(rebuilt, lungs)
    assert flags == (VOXELWISE,)
    assert_fails(save(path, voxels[::-1], given.affine), scan, "mirrored")
    assert_fails(test_data / "ct/tumours/lung1-001.nii.gz", scan, "not on the lungs")
