import numpy as np
import pytest
from scipy import ndimage, special

from tbdask.anatomy.grid import RIGHT, Grid, Volume
from tbdask.phantom import Lesion, estimate_look, implant_lesions, sharp_kernel, soft_kernel, thick_lungs, thick_slices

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


@pytest.mark.parametrize(("noise_hu", "grain_mm"), [(40, 0.35), (15, 0.7)])
def test_a_lesion_gets_the_hosts_noise_and_grain(noise_hu, grain_mm):
    ct, lungs = disc(0.7, noise_hu, grain_mm)
    ill = implant_lesions(ct, lungs, [Lesion("effusion", RIGHT, volume_ml=35, hu=10)], np.random.default_rng(0))
    inside = ndimage.binary_erosion(ill.labels, np.ones((1, 13, 13)))
    inside &= ndimage.binary_erosion(ill.labels, np.ones((3, 1, 1)))
    lesion_hu, host_hu = (voxels[inside].astype(float) for voxels in (ill.ct.voxels, ct.voxels))
    beside_lesion_hu, beside_host_hu = (np.roll(voxels, 1, axis=2)[inside] for voxels in (ill.ct.voxels, ct.voxels))
    assert lesion_hu.std() == pytest.approx(noise_hu, rel=0.15)
    assert np.corrcoef(lesion_hu, beside_lesion_hu)[0, 1] == pytest.approx(
        np.corrcoef(host_hu, beside_host_hu)[0, 1], abs=0.1
    )


@pytest.mark.parametrize("blur_mm", [0.6, 1.2])
def test_a_lesions_edge_is_as_blurred_as_the_hosts_pleura(blur_mm):
    ct, lungs = disc(blur_mm, 0, 0.5)
    ill = implant_lesions(ct, lungs, [Lesion("effusion", RIGHT, volume_ml=25, hu=40)], np.random.default_rng(0))
    steps_hu = np.diff(ill.ct.voxels[2:-2, :, 60:80], axis=1)
    fluid_to_lung_hu, lung_to_wall_hu = -steps_hu.min(axis=1).mean(), steps_hu.max(axis=1).mean()
    assert fluid_to_lung_hu == pytest.approx(lung_to_wall_hu, rel=0.2)


def test_a_soft_kernel_adds_the_blur_asked_for_within_slices_only():
    np.testing.assert_allclose(soft_kernel(disc(0.9, 0, 1)[0], 1.2).voxels, disc(1.5, 0, 1)[0].voxels, atol=12)
    stripes = np.broadcast_to(np.arange(10)[:, None, None] % 2 * 500, GRID.shape).astype(np.int16)
    np.testing.assert_array_equal(soft_kernel(Volume(stripes, GRID)).voxels, stripes)


def test_a_sharp_kernel_overshoots_at_edges_keeps_densities_and_adds_the_noise_asked_for():
    ct, _ = disc(0.6, 0, 1)
    quiet, noisy = (sharp_kernel(ct, np.random.default_rng(0), noise_hu).voxels for noise_hu in (0, 25))
    assert quiet.max() > 40 + 50
    assert quiet.min() < -850 - 50
    assert (quiet[0, 60, 70], quiet[0, 0, 0]) == (-850, 40)
    assert (noisy - quiet).std() == pytest.approx(25, rel=0.02)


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


def test_thick_slices_average_the_noise_down():
    ct, _ = disc(1, 30, 0.35)
    assert thick_slices(ct, 8).voxels[:, :15, :25].std() == pytest.approx(30 / np.sqrt(4), rel=0.1)


def test_slices_cannot_be_made_thinner():
    with pytest.raises(ValueError, match="2 mm cannot be averaged"):
        thick_slices(disc(1, 1, 1)[0], 1)
