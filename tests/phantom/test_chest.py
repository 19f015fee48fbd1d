import numpy as np
import pytest
from scipy import ndimage

from tbdask.anatomy.grid import LEFT, RIGHT
from tbdask.phantom import cohort_case, simulate_chest


@pytest.fixture(scope="module")
def chest():
    return simulate_chest(3, scale=0.5)


def test_a_seed_gives_one_chest_and_another_seed_another_shape(chest):
    np.testing.assert_array_equal(simulate_chest(3, scale=0.5).ct.voxels, chest.ct.voxels)
    assert (simulate_chest(4, scale=0.5).lungs != chest.lungs).sum() > 0.03 * (chest.lungs > 0).sum()


@pytest.mark.parametrize("seed", range(3))
def test_the_right_lung_is_on_the_right_and_larger_and_ends_higher(seed):
    lungs = simulate_chest(seed, scale=0.4).lungs
    right, left = np.argwhere(lungs == RIGHT), np.argwhere(lungs == LEFT)
    assert right[:, 2].min() > left[:, 2].max()
    assert len(right) > 1.05 * len(left)
    assert right[:, 0].min() > left[:, 0].min()


def test_an_adult_has_adult_lungs_on_any_grid():
    chests = [simulate_chest(0, spacing_mm=spacing_mm) for spacing_mm in [(5, 3, 3), (4, 4, 2.5)]]
    volumes_ml = [np.count_nonzero(chest.lungs) * chest.ct.grid.voxel_ml for chest in chests]
    assert 3500 < volumes_ml[0] < 6500
    assert volumes_ml[1] == pytest.approx(volumes_ml[0], rel=0.02)


def test_tissues_have_their_densities(chest):
    hu = chest.ct.voxels
    assert hu.dtype == np.int16
    assert -900 < np.median(hu[chest.lungs > 0]) < -780
    assert np.median(hu[chest.airways]) < -900
    assert 0.005 < np.mean(hu[ndimage.binary_erosion(chest.lungs, iterations=2)] > -300) < 0.1  # vessels
    assert np.mean(hu > 300) > 0.005  # bone


def test_one_airway_runs_from_the_neck_to_both_lungs_and_is_part_of_neither(chest):
    assert ndimage.label(chest.airways)[1] == 1
    assert chest.airways[-1].any()
    assert not chest.lungs[chest.airways].any()
    assert set(chest.lungs[ndimage.binary_dilation(chest.airways, iterations=3)]) == {0, RIGHT, LEFT}


def test_a_cohort_is_balanced_and_its_labels_name_its_lesions():
    cases = [cohort_case(index, seed=1, scale=0.4) for index in range(4)]
    assert {(labels["Infiltrate"], labels["Cavity"]) for _, labels in cases} == {(0, 0), (0, 1), (1, 0), (1, 1)}
    for chest, labels in cases:
        kinds = {lesion.kind for lesion in chest.lesions}
        assert labels == {"Infiltrate": "consolidation" in kinds, "Cavity": "cavity" in kinds}
    assert len({np.count_nonzero(chest.lungs) for chest, _ in cases}) == 4
