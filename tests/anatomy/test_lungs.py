import nibabel
import numpy as np
import pytest
from scipy import ndimage

from tbdask.anatomy.grid import AIR_HU, LEFT, RIGHT, TOP_HU, Grid, Volume
from tbdask.anatomy.lungs import aerated_lungs, segment_lungs
from tbdask.errors import ScanError
from tbdask.inputs.scans import read_scan
from tbdask.phantom import Lesion, simulate_chest

SPACING_MM = (2.5, 1.5, 1.5)


@pytest.fixture(scope="module")
def chest():
    return simulate_chest(7, scale=0.6)  # 77 × 116 × 152 voxels


def segment(hu, spacing_mm=SPACING_MM):
    return segment_lungs(Volume(np.clip(hu, AIR_HU, TOP_HU).astype(np.int16), Grid(hu.shape, spacing_mm)))


def worst_dice(found, truth):
    pairs = [(found == side, truth == side) for side in (RIGHT, LEFT) if side in found or side in truth]
    return min(2 * (a & b).sum() / (a.sum() + b.sum()) for a, b in pairs)


def noise(shape, sigma_hu):
    return np.random.default_rng(0).normal(0, sigma_hu, shape)


def air(shape):
    return -1000 + noise(shape, 15)


@pytest.mark.parametrize(
    ("scale", "spacing_mm"), [(0.4, SPACING_MM), (0.4, (0.5, 1, 1)), (0.6, (10, 0.8, 0.8)), (1, (5, 2.5, 2))]
)
def test_finds_both_lungs_at_any_size_and_slice_thickness(scale, spacing_mm):
    chest = simulate_chest(11, scale=scale, spacing_mm=spacing_mm)
    assert worst_dice(segment_lungs(chest.ct), chest.lungs) > 0.985


def test_keeps_vessels_and_leaves_out_airways_and_all_other_air(chest):
    lungs = segment_lungs(chest.ct)
    vessels = ndimage.binary_erosion(chest.lungs, iterations=3) & (chest.ct.voxels > -400)
    assert np.mean(lungs[vessels] > 0) > 0.98
    assert np.mean(lungs[chest.airways] > 0) < 0.05
    assert not lungs[ndimage.distance_transform_edt(chest.lungs == 0, SPACING_MM) > 6].any()


def test_keeps_the_lesions_that_lung_surrounds():
    lesions = [Lesion("cavity", LEFT), Lesion("consolidation", RIGHT, 24), Lesion("calcification", RIGHT)]
    chest = simulate_chest(5, scale=0.6, lesions=lesions)
    lungs = segment_lungs(chest.ct)
    for lesion in chest.lesions:
        assert np.mean(lungs[chest.lesion_labels == lesion.label] == lesion.side) > 0.98


@pytest.mark.parametrize(("junction_hu", "misplaced"), [(-700, 0.003), (-850, 0.015)], ids=["faint", "unseen"])
def test_lungs_that_touch_are_parted_along_their_junction(chest, junction_hu, misplaced):
    junction = ndimage.binary_closing(chest.lungs, np.ones((1, 1, 5))) & (chest.lungs == 0)
    junction[:, :, :70] = junction[:, :, 82:] = False
    blurred = ndimage.binary_dilation(junction, np.ones((1, 1, 3)))
    hu = np.select([junction, blurred], [junction_hu, -850], chest.ct.voxels)
    # Shearing takes the junction 12 mm off the midline.
    hu, truth = (
        np.stack([np.roll(voxels[:, y], -max(0, y - 60) // 4, axis=1) for y in range(116)], axis=1)
        for voxels in (hu, chest.lungs)
    )
    lungs = segment(hu)
    assert worst_dice(lungs, truth) > 0.98
    assert np.mean((lungs != truth)[(lungs > 0) & (truth > 0)]) < misplaced


@pytest.mark.parametrize(
    "view",
    [np.s_[45:], np.s_[:35], np.s_[:, :, 35:117], np.s_[:, 32:84, 35:117], np.s_[:, :, 45:]],
    ids=["no bases", "no apices", "no flanks", "no chest wall", "half a lung"],
)
def test_lungs_cut_by_the_edge_of_the_image(chest, view):
    assert worst_dice(segment(chest.ct.voxels[view]), chest.lungs[view]) > 0.98


def test_a_cut_lung_reaches_the_last_column_of_an_odd_width(chest):
    found, truth = segment(chest.ct.voxels[:, :, :111])[:, :, -1], chest.lungs[:, :, 110]
    assert worst_dice(found, truth) > 0.95


def test_lungs_cut_by_a_round_field_of_view(chest):
    y, x = np.ogrid[:116, :152]
    seen = np.hypot(y - 58, x - 76) < 42
    assert worst_dice(segment(np.where(seen, chest.ct.voxels, AIR_HU)), chest.lungs * seen) > 0.96


def test_head_to_thighs_with_an_open_mouth_and_more_gas_than_one_lung_holds(chest):
    hu = chest.ct.voxels
    belly, head = np.repeat(hu[:1], 90, axis=0), np.repeat(hu[-1:], 50, axis=0)
    belly[30:88, 45:85, 30:120] = air((58, 40, 90))
    belly[5:25, 45:85, 30:120] = -700 + noise((20, 40, 90), 150)  # faeces are as mottled as a lung
    head[20:26, 56:, 68:84] = air((6, 60, 16))
    lungs = segment(np.concatenate([belly, hu, head]))
    assert worst_dice(lungs, np.pad(chest.lungs, ((90, 50), (0, 0), (0, 0)))) > 0.985


def test_clothed_gaps_between_the_arms_and_the_chest(chest):
    hu, truth = (np.pad(voxels, ((0, 0), (0, 0), (40, 40)), "edge") for voxels in (chest.ct.voxels, chest.lungs))
    for arm, gap in [(np.s_[5:32], np.s_[32:48]), (np.s_[-32:-5], np.s_[-48:-32])]:
        hu[:, 40:76, arm], hu[-6:, 40:76, gap] = 40, 40
        hu[:-6, 40:76, gap] = np.maximum(hu[:-6, 40:76, gap], -900 + noise((71, 36, 16), 60))
    assert worst_dice(segment(hu), truth) > 0.985


@pytest.mark.parametrize("side", [RIGHT, LEFT])
def test_one_lung_beside_a_raised_stomach(chest, side):
    hu = np.where(ndimage.binary_dilation(chest.lungs == side) & (chest.lungs != 3 - side), 30, chest.ct.voxels)
    hu[22:38, 45:75, np.s_[95:120] if side == RIGHT else np.s_[32:57]] = air((16, 30, 25))
    assert worst_dice(segment(hu), chest.lungs * (chest.lungs != side)) > 0.985


def test_a_sharp_noisy_kernel():
    chest = simulate_chest(3, scale=0.4, spacing_mm=(2.5, 0.7, 0.7))
    hu = chest.ct.voxels + noise(chest.lungs.shape, 200)
    assert worst_dice(segment(hu, chest.ct.grid.spacing_mm), chest.lungs) > 0.98


def test_emphysema_as_dark_as_the_trachea(chest):
    hu = chest.ct.voxels
    lungs = segment(np.where((chest.lungs > 0) & (hu < -750), hu - 130, hu))
    assert worst_dice(lungs, chest.lungs) > 0.98
    assert np.mean(lungs[chest.airways] > 0) < 0.05


@pytest.mark.parametrize(
    "make",
    [
        lambda hu: np.repeat(hu[:14], 3, axis=0),
        lambda hu: np.repeat(hu[-3:], 10, axis=0),
        lambda hu: np.full_like(hu, AIR_HU),
        lambda hu: np.zeros_like(hu),
        lambda hu: hu[40:41, 58:59, 50:51],
    ],
    ids=["belly", "neck", "air", "water", "one voxel"],
)
def test_no_lungs_in_view(chest, make):
    with pytest.raises(ScanError, match="No aerated lung is in view"):
        segment(make(chest.ct.voxels))


def read_ras(path):
    image = nibabel.as_closest_canonical(nibabel.load(path))
    return np.asarray(image.dataobj).T, tuple(map(float, image.header.get_zooms()[::-1]))


def test_agrees_with_radiotherapy_contours(test_data):
    truth, _ = read_ras(test_data / "ct/masks/lung1-001.nii.gz")
    ct = read_scan(test_data / "ct/scans/lung1-001.nii.gz").ct
    assert worst_dice(aerated_lungs(ct), truth) > 0.96  # the contours leave the disease out


@pytest.mark.parametrize("name", ["lidc-0001", "lidc-0314"])
def test_a_real_trachea_is_left_out(test_data, name):
    hu, spacing_mm = read_ras(test_data / f"ct/scans/{name}.nii.gz")
    lungs = segment(hu, spacing_mm)
    # Near the top of the scan the trachea is the largest enclosed air within 25 mm of the image's middle.
    neck = hu[-4] < -800
    enclosed = ndimage.label(neck & ndimage.binary_fill_holes(~neck))[0][:, 220:292]
    trachea = enclosed == np.bincount(enclosed[enclosed > 0]).argmax()
    assert trachea.sum() * spacing_mm[1] * spacing_mm[2] > 50
    assert not lungs[-4, :, 220:292][trachea].any()
    assert all(np.count_nonzero(lungs == side) * np.prod(spacing_mm) > 800_000 for side in (RIGHT, LEFT))
