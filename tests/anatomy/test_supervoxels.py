import numpy as np
import pytest
from scipy import ndimage
from skimage.measure import label
from skimage.segmentation import slic

from tbdask.anatomy.grid import RIGHT
from tbdask.anatomy.supervoxels import HALO, WINDOW_HU, supervoxels
from tbdask.phantom import Lesion, simulate_chest


def parcellate(hu, lung, size_mm=15):
    return supervoxels(np.pad(hu.astype(np.float32), HALO, "edge"), lung, size_mm, contrast_hu=100)


def deviation(hu, regions):
    means = ndimage.mean(hu, regions, np.arange(regions.max() + 1))
    return np.std((hu - means[regions])[regions > 0])


@pytest.fixture(scope="module")
def lung():
    chest = simulate_chest(1, spacing_mm=(1, 1, 1), scale=0.55, lesions=[Lesion("consolidation", RIGHT)])
    box = ndimage.find_objects(chest.lungs)[RIGHT - 1]
    return chest.ct.voxels[box].clip(*WINDOW_HU), chest.lungs[box] == RIGHT


@pytest.mark.parametrize("size_mm", [10, 15, 22])
def test_regions_are_connected_large_enough_and_fill_the_lung(lung, size_mm):
    hu, inside = lung
    regions = parcellate(hu, inside, size_mm)
    sizes = np.bincount(regions.ravel())[1:]
    assert label(regions, connectivity=1).max() == regions.max()
    assert sizes.min() >= size_mm**3 // 8
    assert sizes.mean() == pytest.approx(size_mm**3, rel=0.4)
    assert not regions[~inside].any()
    assert sizes.sum() > 0.999 * inside.sum()


def test_regions_are_as_uniform_as_scikit_images(lung):
    hu, inside = lung
    ours = parcellate(hu, inside)
    theirs = slic(hu, int(ours.max()), 100 / np.ptp(hu), sigma=1, mask=inside, channel_axis=None)
    assert deviation(hu, ours) < 1.05 * deviation(hu, theirs)


def test_a_border_between_densities_is_followed():
    z, y, x = np.ogrid[:45, :50, :60]
    dense = (z - 21) ** 2 + (y - 27) ** 2 + (x - 32) ** 2 < 14**2
    regions = parcellate(np.where(dense, 30, -850), np.ones(dense.shape, bool))
    clear = ndimage.binary_erosion(dense, iterations=2), ndimage.binary_erosion(~dense, iterations=2)
    assert not set(regions[clear[0]]) & set(regions[clear[1]])


def test_small_islands_are_dropped_and_larger_ones_kept():
    inside = np.zeros((40, 40, 120), bool)
    inside[:, :, :40] = inside[:7, :7, 60:67] = inside[20:28, 20:28, 100:108] = True
    regions = parcellate(np.full(inside.shape, -800), inside)
    assert not regions[:, :, 60:67].any()
    assert np.count_nonzero(regions == regions[24, 24, 104]) == 8**3
