"""Each detector on shapes of known size, drawn here into a simulated chest."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from tbdask.anatomy.grid import LEFT, RIGHT, Volume
from tbdask.findings.measure import measure_findings
from tbdask.phantom import simulate_chest

CHEST = simulate_chest(2, scale=0.7, spacing_mm=(1.5, 1.5, 1.5))
LUNGS = np.where(CHEST.lungs == RIGHT, CHEST.lungs, 0)
DEPTH_MM = ndimage.distance_transform_edt(LUNGS, 1.5)
OFFSETS_MM = 1.5 * (np.indices(LUNGS.shape, np.float32).T - np.unravel_index(DEPTH_MM.argmax(), LUNGS.shape)).T
RADIUS_MM = np.linalg.norm(OFFSETS_MM, axis=0)
FROM_BACK_MM = 1.5 * (np.arange(LUNGS.shape[1]) - np.flatnonzero(LUNGS.any(axis=(0, 2)))[0])[:, None]


def ball(diameter_mm, centre_mm=(0, 0, 0)):
    return (0.5 + (diameter_mm / 2 - np.linalg.norm((OFFSETS_MM.T - centre_mm).T, axis=0)) / 1.5).clip(0, 1)


def ball_ml(diameter_mm):
    return np.pi / 6000 * diameter_mm**3


def measure(*layers):
    """Each layer is the share of every voxel that it fills, and its HU."""
    hu = CHEST.ct.voxels.astype(np.float32)
    for cover, layer_hu in layers:
        hu += cover * (layer_hu - hu)
    return measure_findings(Volume(hu.astype(np.int16), CHEST.ct.grid), LUNGS).measurements


def of_kind(found, kind):
    return [lesion for lesion in found.lesions if lesion.kind == kind]


def test_vessels_and_bronchi_are_no_disease():
    found = measure_findings(CHEST.ct, CHEST.lungs).measurements
    for side in (RIGHT, LEFT):
        lung = found.sides[side]
        assert lung.whole.lung_ml == pytest.approx(np.sum(CHEST.lungs == side) * CHEST.ct.grid.voxel_ml, rel=0.01)
        assert lung.whole.involved_pct < 0.3
        assert (lung.whole.cavity_count, lung.whole.calcification_mm3, lung.effusion_ml) == (0, 0, 0)


@pytest.mark.parametrize(("air_mm", "wall_mm"), [(10, 3), (24, 2.5), (18, 9)])
def test_a_cavity_has_its_air_wall_and_place(air_mm, wall_mm):
    (cavity,) = of_kind(measure((ball(air_mm + 2 * wall_mm), 40), (ball(air_mm), -1000)), "cavity")
    centre_mm = 1.5 * np.argwhere(RADIUS_MM == 0)[0] + CHEST.ct.grid.origin_mm
    assert cavity.volume_ml == pytest.approx(ball_ml(air_mm), rel=0.1)
    assert cavity.diameter_mm == pytest.approx(air_mm, abs=2.5)
    assert cavity.wall_mm == pytest.approx(wall_mm, abs=1)
    assert cavity.centre_mm == pytest.approx(centre_mm, abs=1)


@pytest.mark.parametrize(
    "layers",
    [
        lambda: [(ball(25.5), 40), (ball(24), -1000)],
        lambda: [(ball(40) - ball(26), 40)],
        lambda: [(ball(44), 40), ((np.hypot(*OFFSETS_MM[1:]) < 3.5) & (RADIUS_MM < 19), -1000)],
    ],
    ids=["bulla", "lung within a ring", "air bronchogram"],
)
def test_look_alikes_are_no_cavities(layers):
    assert not of_kind(measure(*layers()), "cavity")


@pytest.mark.parametrize(("hu", "kind"), [(35, "consolidation"), (-560, "ground_glass")])
def test_an_opacity_has_its_kind_and_share(hu, kind):
    found = measure((ball(40), hu))
    lung = found.sides[RIGHT].whole
    assert getattr(lung, f"{kind}_pct") == pytest.approx(100 * ball_ml(40) / lung.lung_ml, rel=0.3)  # 2 mm of radius
    assert lung.involved_pct == pytest.approx(getattr(lung, f"{kind}_pct"), rel=0.15)
    assert of_kind(found, kind)[0].diameter_mm == pytest.approx(40, abs=10)


def test_dependent_density_is_no_ground_glass():
    haze = LUNGS * (1 - FROM_BACK_MM / 25).clip(0, 1)
    assert measure((0.3 * haze, 40)).sides[RIGHT].whole.ground_glass_pct < 0.3


def test_the_blur_over_the_diaphragm_is_no_ground_glass():
    blur = (LUNGS > 0) & (1.5 * (LUNGS > 0).cumsum(axis=0) <= 10.5)
    assert measure((0.25 * blur, 40)).sides[RIGHT].whole.ground_glass_pct < 0.3


def test_a_cluster_of_nodules_is_counted():
    corners_mm = 13 * (np.indices((2, 2, 2)).reshape(3, -1).T - 0.5)
    clusters = of_kind(measure(*((ball(5, corner), 35) for corner in corners_mm)), "nodules")
    assert 6 <= clusters[0].count <= 9


def test_calcium_is_told_from_contrast_and_from_a_soft_nodule():
    vessels = (DEPTH_MM > 2) * ((CHEST.ct.voxels + 850) / 890).clip(0, 1) ** 2
    contrast, soft = (vessels, 400), (ball(9, (0, 14, 0)), 50)
    assert not of_kind(measure(contrast, soft), "calcification")
    (focus,) = of_kind(measure(contrast, soft, (ball(8), 800)), "calcification")
    assert focus.volume_ml == pytest.approx(ball_ml(8), rel=0.5)


def test_a_calcified_tuberculoma_is_measured_whole():
    (focus,) = of_kind(measure((ball(28), 450)), "calcification")
    assert focus.volume_ml == pytest.approx(ball_ml(28), rel=0.2)


@pytest.mark.parametrize("collapse_mm", [0, 12], ids=["bare", "under collapsed lung"])
def test_a_level_layer_is_an_effusion(collapse_mm):
    fluid = (LUNGS > 0) & (FROM_BACK_MM < 24)
    ripples_mm = 40 * ndimage.gaussian_filter(np.random.default_rng(0).normal(size=LUNGS.shape), 2)
    collapsed = (LUNGS > 0) & (collapse_mm > 0) & (ripples_mm + 24 + collapse_mm > FROM_BACK_MM)
    lung = measure((collapsed, 60), (fluid, 10)).sides[RIGHT]
    assert lung.effusion_ml == pytest.approx(fluid.sum() * CHEST.ct.grid.voxel_ml, rel=0.15)
    assert (lung.whole.consolidation_pct > 3) == (collapse_mm > 0)


def test_a_thin_and_broad_layer_is_an_effusion():
    fluid = (LUNGS > 0) & (1.5 * (LUNGS > 0).cumsum(axis=1) <= 6) & (FROM_BACK_MM < 20)
    lung = measure((fluid, 10)).sides[RIGHT]
    assert lung.effusion_ml == pytest.approx(fluid.sum() * CHEST.ct.grid.voxel_ml, rel=0.3)


def test_a_narrow_recess_below_an_effusion_does_not_hide_it():
    fluid = (LUNGS > 0) & (FROM_BACK_MM < 24)
    deeper = [(40, 0), (0, 0), (0, 0)]
    hu, lungs = np.pad(np.where(fluid, np.int16(10), CHEST.ct.voxels), deeper), np.pad(LUNGS, deeper)
    z, y, x = np.argwhere(lungs * (FROM_BACK_MM == 30))[0]
    recess = np.s_[2:z, y : y + 3, x : x + 3]
    hu[recess], lungs[recess] = -850, RIGHT
    found = measure_findings(Volume(hu, replace(CHEST.ct.grid, shape=hu.shape)), lungs).measurements
    assert found.sides[RIGHT].effusion_ml == pytest.approx(fluid.sum() * CHEST.ct.grid.voxel_ml, rel=0.15)


def test_ragged_consolidation_as_light_as_fluid_is_no_effusion():
    ripples_mm = 120 * ndimage.gaussian_filter(np.random.default_rng(0).normal(size=LUNGS.shape), 2)
    lung = measure(((LUNGS > 0) & (ripples_mm + 24 > FROM_BACK_MM), 12)).sides[RIGHT]
    assert lung.effusion_ml == 0
    assert lung.whole.consolidation_pct > 5
