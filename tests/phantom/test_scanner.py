import numpy as np
import pytest
from scipy import ndimage, special

from tbdask.anatomy.grid import RIGHT, Grid, Volume
from tbdask.phantom import estimate_look, sharp_kernel, soft_kernel, thick_lungs, thick_slices

GRID = Grid((10, 120, 140), (2.0, 0.7, 0.7), (-40.0, 17.0, -80.0))


def disc(blur_mm, noise_hu, grain_mm):
    """A round lung with an edge of known blur, in noise of known grain."""
    _, y, x = np.indices(GRID.shape)
    outside_mm = np.hypot(y - 60.2, x - 70.3) * 0.7 - 35
    noise = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=GRID.shape), grain_mm / 0.7, axes=(1, 2))
    hu = -850 + 890 * special.ndtr(outside_mm / blur_mm) + noise_hu * noise / noise.std()
    return Volume(hu.round().astype(np.int16), GRID), (outside_mm < 0).astype(np.uint8)


@pytest.mark.parametrize(("blur_mm", "noise_hu", "grain_mm"), [(0.5, 30, 0.35), (1.0, 10, 0.7)])
def test_blur_and_noise_are_read_from_the_image(blur_mm, noise_hu, grain_mm):
    look = estimate_look(*disc(blur_mm, noise_hu, grain_mm))
    assert (look.blur_mm, look.noise_hu, look.grain_mm) == pytest.approx((blur_mm, noise_hu, grain_mm), rel=0.2)


def test_a_sharp_kernel_is_crisper_and_noisier_and_a_soft_one_the_reverse():
    ct, lungs = disc(0.8, 15, 0.5)
    soft, own, sharp = (
        estimate_look(scan, lungs) for scan in (soft_kernel(ct), ct, sharp_kernel(ct, np.random.default_rng(0)))
    )
    assert soft.noise_hu < own.noise_hu < sharp.noise_hu
    assert soft.blur_mm > own.blur_mm > sharp.blur_mm


@pytest.mark.parametrize("slice_mm", [4, 5])
def test_thick_slices_keep_everything_in_its_place(slice_mm):
    z_mm = np.broadcast_to((-40 + 2 * np.arange(10))[:, None, None], GRID.shape)
    thick = thick_slices(Volume((10 * z_mm).astype(np.int16), GRID), slice_mm)
    thick_z_mm = thick.grid.origin_mm[0] + slice_mm * np.arange(20 // slice_mm)
    np.testing.assert_allclose(thick.voxels[:, 0, 0], 10 * thick_z_mm, atol=1.1)
    lungs = thick_lungs(Volume((z_mm > -33).astype(np.uint8), GRID), slice_mm)
    np.testing.assert_array_equal(lungs[:, 0, 0] == RIGHT, thick_z_mm > -33)


def test_slices_cannot_be_made_thinner():
    with pytest.raises(ValueError, match="2 mm cannot be averaged"):
        thick_slices(disc(1, 1, 1)[0], 1)
