import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.distance import pdist

from tbdask.anatomy.grid import LEFT, RIGHT, Grid, Volume
from tbdask.findings.results import Tissue
from tbdask.phantom import DIFFICULTIES, Lesion, Look, draw_lesions, implant_lesions, simulate_chest

GRID = Grid((40, 70, 110), (2.0, 1.25, 1.5), (-40.0, 17.0, -80.0))
KINDS = ["effusion", "cavity", "calcification", "consolidation", "nodules"]
LUNGS = np.zeros(GRID.shape, np.uint8)
LUNGS[3:37, 4:66, 58:106], LUNGS[5:37, 6:66, 3:50] = RIGHT, LEFT
BLOCKS_HU = np.where(LUNGS, -850, 40).astype(np.int16)


def implant(*lesions, hu=BLOCKS_HU, noise_hu=0):
    """Into a host that is no phantom: two blocks of even lung."""
    return implant_lesions(Volume(hu, GRID), LUNGS, lesions, np.random.default_rng(5), look=Look(0.7, noise_hu))


def filled_ml(ill, lesion_hu):
    """Blur moves density about, and neither adds nor removes any."""
    return (ill.ct.voxels - BLOCKS_HU).sum() / (lesion_hu + 850) * GRID.voxel_ml


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("side", [RIGHT, LEFT])
def test_the_truth_says_where_the_image_changed(kind, side):
    ill = implant(Lesion(kind, side, hu=30))
    (truth,) = ill.lesions
    seen = ndimage.binary_fill_holes((LUNGS > 0) & (ill.ct.voxels > -410))
    assert set(LUNGS[seen]) == set(LUNGS[ill.labels == truth.label]) == {side}
    assert truth.volume_ml == pytest.approx(seen.sum() * GRID.voxel_ml, rel=0.3 if truth.volume_ml < 3 else 0.05)
    core = seen & (ill.ct.voxels < -480) if kind == "cavity" else seen
    x, y, z, _ = GRID.affine @ [*ndimage.center_of_mass(core)[::-1], 1]
    assert truth.centre_mm == pytest.approx((z, y, x), abs=1)


@pytest.mark.parametrize("wall_mm", [3, 8])
def test_a_cavity_has_the_air_and_the_closed_wall_asked_for(wall_mm):
    ill = implant(Lesion("cavity", LEFT, size_mm=24 + 2 * wall_mm, wall_mm=wall_mm))
    (truth,) = ill.lesions
    wall = (ill.ct.voxels > -480) & (LUNGS > 0)
    air = ndimage.binary_fill_holes(wall) & ~wall
    assert truth.air_diameter_mm == pytest.approx(24, rel=0.02)
    assert truth.air_ml == pytest.approx(air.sum() * GRID.voxel_ml, rel=0.05)
    assert truth.air_longest_mm == pytest.approx(pdist(np.argwhere(air) * GRID.spacing_mm).max(), abs=2)
    assert truth.wall_mm == pytest.approx(wall_mm, rel=0.2)
    assert wall.sum() * GRID.voxel_ml == pytest.approx(np.pi / 6000 * ((24 + 2 * wall_mm) ** 3 - 24**3), rel=0.25)


def test_fluid_lies_level_at_the_back_of_a_cavity():
    dry, wet = (implant(Lesion("cavity", LEFT, 36, wall_mm=3, fluid_share=share)) for share in (0, 0.4))
    fluid = (dry.tissue == Tissue.CAVITY) & (wet.tissue != Tissue.CAVITY)
    assert np.nonzero(fluid)[1].max() < np.nonzero(wet.tissue == Tissue.CAVITY)[1].min()
    assert wet.lesions[0].air_ml == pytest.approx(0.6 * dry.lesions[0].air_ml, rel=0.1)
    assert np.median(wet.ct.voxels[fluid]) == pytest.approx(15, abs=10)


def test_a_bronchus_opens_a_cavity_to_the_lung():
    closed, drained = (implant(Lesion("cavity", RIGHT, 24, bronchi=drains)) for drains in (False, True))
    assert [ndimage.label(ill.ct.voxels < -500, np.ones((3, 3, 3)))[1] for ill in (closed, drained)] == [3, 2]


def test_a_bulla_is_air_and_no_disease():
    ill = implant(Lesion("bulla", LEFT, 25))
    assert not ill.tissue.any()
    assert np.median(ill.ct.voxels[ill.labels > 0]) < -980
    assert -800 < ill.ct.voxels[ill.labels > 0].max() < -400


@pytest.mark.parametrize("kind", ["consolidation", "effusion"])
def test_a_volume_asked_for_is_the_volume_filled(kind):
    assert filled_ml(implant(Lesion(kind, RIGHT, volume_ml=60, placement="costal", hu=20)), 20) == pytest.approx(
        60, rel=0.03
    )


def test_an_effusion_is_a_crescent_at_the_back_and_deepest_at_the_base():
    z, y, x = np.indices(GRID.shape)
    pipe = (np.hypot((y - 35) * 1.25, (x - 55) * 1.5) < 40).astype(np.uint8)
    host = Volume(np.where(pipe, -850, 40).astype(np.int16), GRID)
    fluid = implant_lesions(host, pipe, [Lesion("effusion", RIGHT, volume_ml=60)], np.random.default_rng(0)).labels > 0
    assert fluid[0].sum() > 1.5 * fluid[-1].sum()
    assert fluid[0, :, 55].sum() > fluid[0, :, 70].sum() > 0
    assert y[fluid & (z == 0) & (x == 70)].max() > y[fluid & (z == 0) & (x == 55)].max()


@pytest.mark.parametrize(
    ("placement", "face"),
    [("apical", np.s_[36]), ("diaphragmatic", np.s_[3]), ("mediastinal", np.s_[:, :, 58])],
)
def test_consolidation_merges_with_the_pleura_that_it_was_put_against(placement, face):
    hu = ndimage.gaussian_filter(BLOCKS_HU, 0.8)
    ill = implant(Lesion("consolidation", RIGHT, volume_ml=40, placement=placement), hu=hu)
    assert (ill.labels[face] > 0).sum() > 150
    # Away from aerated lung, nothing may be left of the host's dark rim.
    buried = ndimage.distance_transform_edt((LUNGS == 0) | (ill.labels > 0), GRID.spacing_mm) > 7
    assert hu[buried & (LUNGS == 0)].min() < -150
    assert ill.ct.voxels[buried].min() > 0


def test_vessels_show_through_ground_glass():
    hu = BLOCKS_HU.copy()
    hu[:, ::6, ::6] = 40
    ill = implant(Lesion("ground_glass", RIGHT, volume_ml=30, hu=-550), hu=hu)
    glass = ill.tissue == Tissue.GROUND_GLASS
    assert np.median(ill.ct.voxels[glass & (hu < 0)]) == pytest.approx(-570, abs=50)
    assert ill.ct.voxels[glass & (hu > 0)].min() > 20


def test_each_kind_looks_like_itself_and_has_its_tissue():
    ill = implant(*(Lesion(kind, RIGHT) for kind in KINDS), noise_hu=20)
    masks = {truth.kind: ill.labels == truth.label for truth in ill.lesions}
    assert {kind: set(ill.tissue[mask]) for kind, mask in masks.items()} == {
        "effusion": {Tissue.EFFUSION},
        "cavity": {Tissue.CONSOLIDATION, Tissue.CAVITY},
        "calcification": {Tissue.CALCIFICATION},
        "consolidation": {Tissue.CONSOLIDATION},
        "nodules": {Tissue.NODULES},
    }
    fluid_hu = ill.ct.voxels[ndimage.binary_erosion(masks["effusion"], iterations=2)]
    assert (fluid_hu.mean(), fluid_hu.std()) == pytest.approx((10, 20), abs=3)
    assert ill.ct.voxels[masks["calcification"]].max() > 700
    assert ndimage.label(masks["nodules"])[1] > 10


def test_lesions_change_nothing_else_in_a_chest():
    healthy, ill = simulate_chest(2, scale=0.4), simulate_chest(2, scale=0.4, lesions=[Lesion("cavity", LEFT)])
    far = ndimage.distance_transform_edt(ill.lesion_labels == 0) > 4
    np.testing.assert_array_equal(ill.ct.voxels[far], healthy.ct.voxels[far])
    np.testing.assert_array_equal(ill.lungs, healthy.lungs)
    assert (ill.ct.voxels != healthy.ct.voxels).any()


def test_a_lesion_needs_a_lung():
    host = Volume(np.zeros(GRID.shape, np.int16), GRID)
    with pytest.raises(ValueError, match="left lung has no room"):
        implant_lesions(host, np.ones(GRID.shape, np.uint8), [Lesion("cavity", LEFT)], np.random.default_rng(0))


@pytest.mark.parametrize("difficulty", DIFFICULTIES)
def test_drawn_cases_repeat_and_hold_each_kind_only_sometimes(difficulty):
    cases, again = (
        [draw_lesions(np.random.default_rng(seed), {LEFT: 2000}, difficulty) for seed in range(60)] for _ in range(2)
    )
    assert cases == again
    assert [] in cases
    assert {lesion.side for case in cases for lesion in case} == {LEFT}
    for kind in [*KINDS, "ground_glass", "bulla"]:
        assert 0 < sum(any(lesion.kind == kind for lesion in case) for case in cases) < 50
