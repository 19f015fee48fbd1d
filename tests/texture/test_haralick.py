import mahotas
import nibabel
import numpy as np
import pytest
from scipy import ndimage

from tbdask.texture.haralick import haralick

IBSI = "0.368 5.28 -0.0121 2.69 0.619 4.28 5.47 1.60 2.05 2.90 1.40 -0.155 0.487"


def reference(levels, **options):
    return mahotas.features.haralick(levels, return_mean=True, use_x_minus_y_variance=True, **options)


def constant(level):
    return [1, 0, 1, 0, 1, 2 * level, 0, 0, 0, 0, 0, 0, 0]


def streaks(seed, top):
    """Levels from 0 to `top`, with another texture in each direction."""
    field = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(41, 67)), (0.5, 2))
    field += np.roll(field, (1, 1), axis=(0, 1))
    return np.rint((field - field.min()) / np.ptp(field) * top).astype(np.uint8)


@pytest.mark.parametrize("top", [1, 7, 255])
def test_matches_mahotas(top):
    np.testing.assert_allclose(haralick(streaks(0, top)), reference(streaks(0, top)), rtol=1e-9)


def test_the_extreme_levels_side_by_side():
    levels = np.random.default_rng(0).choice(np.uint8([0, 1, 254, 255]), size=(9, 14))
    np.testing.assert_allclose(haralick(levels), reference(levels), rtol=1e-9)


def test_real_slices_match_mahotas(real_levels):
    for levels in real_levels:
        np.testing.assert_allclose(haralick(levels), reference(levels), rtol=1e-9)


@pytest.mark.parametrize("seed", range(3))
def test_a_mask_keeps_the_pairs_with_both_pixels_inside(seed):
    levels, mask = streaks(seed, 60) + 1, streaks(seed + 10, 9) > 4
    np.testing.assert_allclose(haralick(levels, mask), reference(levels * mask, ignore_zeros=True), rtol=1e-9)


def test_ibsi_reference_values(test_data):
    phantom, mask = (
        nibabel.load(test_data / f"ibsi/{name}.nii.gz").get_fdata().T for name in ("glcm_phantom", "glcm_phantom_mask")
    )
    features = np.mean(list(map(haralick, phantom.astype(np.uint8), mask > 0, strict=True)), axis=0)
    assert " ".join(f"{value:#.3g}" for value in features) == IBSI


@pytest.mark.parametrize("shape", [(1, 1), (1, 7), (7, 1), (49, 103)])
@pytest.mark.parametrize("level", [0, 93, 255])
def test_a_constant_region(shape, level):
    np.testing.assert_allclose(haralick(np.full(shape, level, np.uint8)), constant(level), rtol=1e-12)


def test_directions_without_pairs_are_left_out():
    row = streaks(0, 30)[:1]
    along = mahotas.features.texture.cooccurence(row, 0)
    expected = mahotas.features.texture.haralick_features([along], use_x_minus_y_variance=True)[0]
    np.testing.assert_allclose(haralick(row), expected, rtol=1e-9)
    np.testing.assert_allclose(haralick(np.diag(row[0]), np.eye(row.size, dtype=bool)), expected, rtol=1e-9)


def test_a_region_without_pairs_counts_as_constant():
    levels = np.uint8([[10, 99, 30]])
    np.testing.assert_allclose(haralick(levels, levels < 50), constant(20))
    np.testing.assert_allclose(haralick(levels, levels < 5), constant(0))


def test_small_regions_are_always_finite():
    rng = np.random.default_rng(0)
    for _ in range(300):
        shape = rng.integers(1, 5, size=2)
        levels = rng.choice(rng.integers(256, size=2, dtype=np.uint8), size=shape)
        assert np.isfinite(haralick(levels, rng.random(shape) < 0.6)).all()


def test_a_mask_of_another_shape_is_refused():
    with pytest.raises(ValueError, match=r"\(3, 2\).*\(2, 3\)"):
        haralick(np.zeros((2, 3), np.uint8), np.ones((3, 2), bool))
