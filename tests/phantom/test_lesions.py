import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.distance import pdist

from tbdask.anatomy.grid import LEFT, RIGHT, Grid, Volume
from tbdask.findings.results import Tissue
from tbdask.phantom import Lesion, Look, implant_lesions, simulate_chest

GRID = Grid((40, 70, 110), (2.0, 1.25, 1.5), (-40.0, 17.0, -80.0))
KINDS = ["effusion", "cavity", "calcification", "consolidation", "nodules"]
LUNGS = np.zeros(GRID.shape, np.uint8)
LUNGS[3:37, 4:66, 58:106], LUNGS[5:37, 6:66, 3:50] = RIGHT, LEFT
BLOCKS_HU = np.where(LUNGS, -850, 40).astype(np.int16)


def implant(*lesions, hu=BLOCKS_HU, noise_hu=0, seed=5):
    """Into a host that is no phantom: two blocks of even lung."""
    return implant_lesions(Volume(hu, GRID), LUNGS, lesions, np.random.default_rng(seed), look=Look(0.7, noise_hu))


def filled_ml(ill, lesion_hu):
    """Blur moves density about, and neither adds nor removes any."""
    return (ill.ct.voxels - BLOCKS_HU).sum() / (lesion_hu + 850) * GRID.voxel_ml


def enclosed_air(ill):
    wall = (ill.ct.voxels > -480) | (LUNGS == 0)
    pieces, _ = ndimage.label(~wall)
    sizes = np.bincount(pieces.ravel())[1:]
    return (pieces > 0) & (sizes < 0.5 * sizes.max())[pieces - 1]


def wall_by_rays_mm(ill):
    """The median length of wall that rays cross on their way out of a cavity."""
    directions = np.random.default_rng(0).normal(size=(3, 300, 1))
    rays_mm = directions / np.linalg.norm(directions, axis=0) * np.arange(0, 35, 0.1)
    rays = (rays_mm.T / GRID.spacing_mm + ndimage.center_of_mass(enclosed_air(ill))).T
    in_wall = ndimage.map_coordinates(np.where(LUNGS, ill.ct.voxels, -850), rays, order=1, cval=-850) > -445
    return 0.1 * np.median(in_wall.sum(axis=1))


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


@pytest.mark.parametrize("wall_mm", [3, 5, 8, 12])
def test_a_cavity_has_the_air_and_the_closed_wall_asked_for(wall_mm):
    ill = implant(Lesion("cavity", LEFT, size_mm=24 + 2 * wall_mm, wall_mm=wall_mm))
    (truth,) = ill.lesions
    wall = (ill.ct.voxels > -480) & (LUNGS > 0)
    air = ndimage.binary_fill_holes(wall) & ~wall
    assert truth.air_diameter_mm == pytest.approx(24, rel=0.02)
    assert truth.air_ml == pytest.approx(air.sum() * GRID.voxel_ml, rel=0.05)
    assert truth.air_longest_mm == pytest.approx(pdist(np.argwhere(air) * GRID.spacing_mm).max(), abs=2)
    assert truth.wall_mm == pytest.approx(wall_mm, rel=0.2)
    assert truth.wall_mm == pytest.approx(wall_by_rays_mm(ill), rel=0.15)
    assert wall.sum() * GRID.voxel_ml == pytest.approx(np.pi / 6000 * ((24 + 2 * wall_mm) ** 3 - 24**3), rel=0.25)


def test_a_wall_of_2_mm_is_closed_on_thin_slices():
    grid = Grid((50, 64, 64), (1.0, 0.75, 0.75))
    host, lungs = Volume(np.full(grid.shape, -850, np.int16), grid), np.full(grid.shape, RIGHT, np.uint8)
    lesion = Lesion("cavity", RIGHT, 20, wall_mm=2)
    wall = implant_lesions(host, lungs, [lesion], np.random.default_rng(0), look=Look(0.5, 0)).ct.voxels > -480
    air_ml, wall_ml = (mask.sum() * grid.voxel_ml for mask in (ndimage.binary_fill_holes(wall) & ~wall, wall))
    assert air_ml == pytest.approx(np.pi / 6000 * 16**3, rel=0.05)
    assert wall_ml == pytest.approx(np.pi / 6000 * (20**3 - 16**3), rel=0.25)


def test_a_cavity_against_the_pleura_touches_it_with_its_wall_and_not_with_its_air():
    ill = implant(Lesion("cavity", LEFT, 34, wall_mm=5, placement="costal"))
    air, under_pleura_mm = enclosed_air(ill), ndimage.distance_transform_edt(LUNGS, GRID.spacing_mm)
    assert 2 <= under_pleura_mm[air].min() < 4
    assert (ill.ct.voxels[(under_pleura_mm < 2) & (LUNGS > 0)] > -200).sum() > 100
    assert air.sum() * GRID.voxel_ml == pytest.approx(np.pi / 6000 * 24**3, rel=0.05)


def test_a_cavity_in_consolidation_has_no_wall_of_its_own():
    ill = implant(Lesion("cavity", RIGHT, 22, wall_mm=2, within_ml=50))
    (truth,), air = ill.lesions, enclosed_air(ill)
    assert truth.wall_mm is None
    assert truth.air_ml == pytest.approx(air.sum() * GRID.voxel_ml, rel=0.08)
    assert filled_ml(ill, 35) + truth.air_ml == pytest.approx(50, rel=0.05)


def test_a_wall_must_leave_room_for_air():
    with pytest.raises(ValueError, match="thinner than half its size"):
        implant(Lesion("cavity", LEFT, 20, wall_mm=10))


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


@pytest.mark.parametrize("wall_mm", [0, 0.4, 1])
def test_a_bullas_wall_holds_as_much_tissue_as_a_sheet_of_its_thickness(wall_mm):
    ill = implant(Lesion("bulla", LEFT, 30, wall_mm=wall_mm))
    emptied_ml = np.pi / 6000 * 30**3 * 150 / 885
    assert 1000 * (filled_ml(ill, 35) + emptied_ml) / (np.pi * 30**2) == pytest.approx(wall_mm, rel=0.25, abs=0.03)


def test_a_halo_is_ground_glass_around_a_core_of_the_volume_asked_for():
    ill = implant(Lesion("consolidation", RIGHT, volume_ml=15, halo_mm=6))
    hu, solid = ill.ct.voxels, ill.ct.voxels > -250
    away_mm = ndimage.distance_transform_edt(~(solid & (LUNGS > 0)), GRID.spacing_mm)
    ring = (away_mm > 2) & (away_mm < 4) & (LUNGS > 0)
    assert (solid & (LUNGS > 0)).sum() * GRID.voxel_ml == pytest.approx(15, rel=0.1)
    assert -700 < np.median(hu[ring]) < -450
    assert np.mean(ill.tissue[ring] == Tissue.GROUND_GLASS) > 0.9
    assert np.median(away_mm[(LUNGS > 0) & (hu > -840) & (ill.tissue == 0)]) == pytest.approx(8, abs=2)


def test_air_bronchograms_are_dark_and_count_as_consolidation():
    plain, aerated = (implant(Lesion("consolidation", RIGHT, volume_ml=50, bronchi=has)) for has in (False, True))
    core = ndimage.binary_erosion(plain.tissue, iterations=2)
    assert plain.ct.voxels[core].min() > -50
    assert 0.002 < np.mean(aerated.ct.voxels[core] < -400) < 0.1
    np.testing.assert_array_equal(aerated.tissue, plain.tissue)


def test_contrast_in_vessels_shows_through_consolidation_and_not_through_fluid():
    hu = BLOCKS_HU.copy()
    hu[:, 2:16, 76:88] = 250
    seen_hu = {}
    for kind in ("consolidation", "effusion"):
        ill = implant(Lesion(kind, RIGHT, volume_ml=400, hu=20), hu=hu)
        seen_hu[kind] = np.median(ill.ct.voxels[10:30, 8:12, 80:84])
    assert seen_hu == pytest.approx({"consolidation": 250, "effusion": 20}, abs=5)


def test_nodules_have_the_size_and_number_asked_for():
    ill = implant(Lesion("nodules", RIGHT, 55, nodule_mm=(6, 6), nodule_count=10))
    pieces, count = ndimage.label((ill.ct.voxels > -410) & (LUNGS > 0))
    median_mm3 = 1000 * GRID.voxel_ml * np.median(np.bincount(pieces.ravel())[1:])
    assert 8 <= count <= 10
    assert np.cbrt(6 / np.pi * median_mm3) == pytest.approx(6, abs=0.7)


def test_calcium_has_its_size_and_density_and_its_rim_is_a_nodule():
    ill = implant(Lesion("calcification", LEFT, 12, hu=800, wall_mm=4))
    hu, calcium = ill.ct.voxels, ill.ct.voxels > 420
    assert calcium.sum() * GRID.voxel_ml == pytest.approx(np.pi / 6000 * 12**3, rel=0.15)
    assert np.median(hu[ndimage.binary_erosion(calcium)]) == pytest.approx(800, rel=0.1)
    assert np.mean(ill.tissue[calcium] == Tissue.CALCIFICATION) > 0.95
    assert np.median(hu[ill.tissue == Tissue.NODULES]) == pytest.approx(0, abs=80)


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


@pytest.mark.parametrize(("side", "inner", "outer", "back"), [(RIGHT, 58, 105, 4), (LEFT, 49, 3, 6)])
@pytest.mark.parametrize("seed", range(3))
def test_placements_follow_the_side(side, inner, outer, back, seed):
    deep, costal, mediastinal = (
        (implant(Lesion("consolidation", side, 18, placement=placement), seed=seed).ct.voxels > -410) & (LUNGS > 0)
        for placement in ("deep", "costal", "mediastinal")
    )
    assert not (deep & ~ndimage.binary_erosion(LUNGS)).any()
    assert costal[:, :, outer].sum() + costal[:, back].sum() > 30
    assert mediastinal[:, :, inner].sum() > 30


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


def test_a_lesion_takes_only_what_earlier_ones_left_and_spares_their_air():
    first = [Lesion("effusion", LEFT, volume_ml=60), Lesion("cavity", LEFT, 26, wall_mm=3)]
    before, after = implant(*first), implant(*first, Lesion("consolidation", LEFT, volume_ml=1000))
    taken, air = before.labels > 0, before.tissue == Tissue.CAVITY
    np.testing.assert_array_equal(after.labels[taken], before.labels[taken])
    np.testing.assert_array_equal(after.ct.voxels[air], before.ct.voxels[air])
    assert sum(truth.volume_ml for truth in after.lesions) == pytest.approx(
        np.count_nonzero(LUNGS == LEFT) * GRID.voxel_ml, rel=0.01
    )


@pytest.mark.parametrize("kind", [*KINDS, "ground_glass", "bulla"])
def test_the_other_lung_is_untouched_even_where_the_two_meet(kind):
    lungs = LUNGS.copy()
    lungs[5:37, 6:66, 50:58] = LEFT
    hu = np.where(lungs, -850, 40).astype(np.int16)
    lesion = Lesion(kind, RIGHT, 24, placement="mediastinal")
    ill = implant_lesions(Volume(hu, GRID), lungs, [lesion], np.random.default_rng(0), look=Look(1.0, 20))
    assert (ill.labels[:, :, 58:60] > 0).any()
    assert set(lungs[ill.labels > 0]) == {RIGHT}
    assert (ill.ct.voxels[lungs == LEFT] == -850).all()
    assert (hu[lungs > 0] == -850).all()  # the host itself was not written to


@pytest.mark.parametrize("slice_mm", [1, 2.5, 5])
def test_the_truth_holds_at_any_slice_thickness(slice_mm):
    grid = Grid((round(70 / slice_mm), 56, 56), (slice_mm, 1.25, 1.25), (30.0, 0.0, 0.0))
    host, lungs = Volume(np.full(grid.shape, -850, np.int16), grid), np.full(grid.shape, RIGHT, np.uint8)
    lesion = Lesion("consolidation", RIGHT, volume_ml=8, hu=30)
    ill = implant_lesions(host, lungs, [lesion], np.random.default_rng(1), look=Look(0.7, 0))
    filled = (ill.ct.voxels + 850) / 880
    assert filled.sum() * grid.voxel_ml == pytest.approx(8, rel=0.02)
    assert np.count_nonzero(ill.labels) * grid.voxel_ml == pytest.approx(8, rel=0.05)
    assert ill.lesions[0].centre_mm[0] == pytest.approx(30 + slice_mm * ndimage.center_of_mass(filled)[0], abs=0.2)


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
