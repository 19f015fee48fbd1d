import numpy as np
import pytest
from skimage.feature import local_binary_pattern

from tbdask.texture.lbp import RADII, code_count, lbp_codes

pytestmark = pytest.mark.parametrize("radius", RADII)


def differing(levels, radius):
    return np.mean(lbp_codes(levels, radius) != local_binary_pattern(levels, 8 * radius, radius, "uniform"))


@pytest.mark.parametrize("shape", [(37, 61), (50, 9), (1, 5), (2, 1)])
def test_noise_matches_scikit_image_up_to_the_border(radius, shape):
    assert differing(np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8), radius) == 0


@pytest.mark.parametrize(("low", "high"), [(0, 1), (0, 3), (187, 188), (186, 190), (255, 256)])
def test_ties_in_flat_and_smooth_areas_fall_as_in_scikit_image(radius, low, high):
    assert differing(np.random.default_rng(1).integers(low, high, size=(70, 150), dtype=np.uint8), radius) < 0.005


def test_real_slices_match_scikit_image(radius, real_levels):
    assert max(differing(levels, radius) for levels in real_levels) < 0.005


def test_a_peak_a_pit_and_a_ridge(radius):
    peak, ridge = np.zeros((2, 9, 11), np.uint8)
    peak[4, 5] = ridge[4] = 200
    assert lbp_codes(peak, radius)[4, 5] == 0
    assert lbp_codes(255 - peak, radius)[4, 5] == 8 * radius
    assert lbp_codes(ridge, radius)[4, 5] == 8 * radius + 1 == code_count(radius) - 1


def test_a_box_has_the_codes_of_the_whole_image(radius):
    rng = np.random.default_rng(2)
    levels = rng.integers(100, 104, size=(83, 45), dtype=np.uint8).T
    whole = lbp_codes(levels, radius)
    for _ in range(30):
        box = tuple(slice(*np.sort(rng.integers(length + 1, size=2))) for length in levels.shape)
        np.testing.assert_array_equal(lbp_codes(levels, radius, box), whole[box])


def test_other_radii_are_refused(radius):
    with pytest.raises(ValueError, match=f"radius is {radius + 3}"):
        lbp_codes(np.zeros((4, 5), np.uint8), radius + 3)
