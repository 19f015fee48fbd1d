import numpy as np
import pytest
from scipy import ndimage

from tbdask.anatomy.disease import with_disease
from tbdask.anatomy.grid import LEFT, RIGHT, Volume
from tbdask.anatomy.lungs import aerated_lungs, segment_lungs
from tbdask.phantom import Lesion, implant_lesions, simulate_chest


@pytest.fixture(scope="module")
def host():
    return simulate_chest(4, spacing_mm=(3, 2, 2))


def implanted(host, *lesions):
    return implant_lesions(host.ct, host.lungs, lesions, np.random.default_rng(0))


def strays_ml(lungs, host):
    far = ndimage.distance_transform_edt(host.lungs == 0, host.ct.grid.spacing_mm) > 6
    return np.count_nonzero(lungs[far]) * host.ct.grid.voxel_ml


@pytest.mark.parametrize(
    "lesion",
    [
        Lesion("consolidation", RIGHT, volume_ml=250, placement="apical"),
        Lesion("consolidation", LEFT, volume_ml=150, placement="costal"),
        Lesion("cavity", LEFT, size_mm=50, wall_mm=10, placement="costal"),
        Lesion("cavity", RIGHT, size_mm=75, wall_mm=4, placement="apical"),
        Lesion("effusion", RIGHT, volume_ml=500),
        Lesion("effusion", LEFT, volume_ml=1300),
    ],
    ids=lambda lesion: f"{lesion.placement} {lesion.kind}",
)
def test_disease_against_the_pleura_is_recovered(host, lesion):
    ill = implanted(host, lesion)
    aerated = aerated_lungs(ill.ct)
    lungs = with_disease(ill.ct, aerated)
    assert np.mean(aerated[ill.labels > 0] == lesion.side) < 0.7
    assert np.mean(lungs[ill.labels > 0] == lesion.side) > 0.88
    assert np.array_equal(lungs[aerated > 0], aerated[aerated > 0])
    assert strays_ml(lungs, host) < 25


@pytest.mark.parametrize("side", [RIGHT, LEFT])
def test_a_lower_lobe_behind_a_smooth_fissure_is_recovered(host, side):
    z, y, _ = np.indices(host.lungs.shape, sparse=True)
    slant_mm = np.broadcast_to(3 * z + 2.6 * y, host.lungs.shape)
    lobe = (host.lungs == side) & (slant_mm < np.quantile(slant_mm[host.lungs == side], 0.25))
    solid = ndimage.binary_dilation(lobe) & (lobe | (host.lungs == 0) & (host.ct.voxels < -150))
    lungs = segment_lungs(Volume(np.where(solid, np.int16(40), host.ct.voxels), host.ct.grid))
    assert np.mean(lungs[lobe] == side) > 0.7


@pytest.mark.parametrize("side", [RIGHT, LEFT])
def test_a_raised_dome_with_lung_behind_it_stays_outside(host, side):
    lung = host.lungs == side
    places = np.argwhere(lung)
    low, high = places.min(axis=0), places.max(axis=0)
    centre, radii = low + (high - low) * (0.05, 0.5, 0.5), (high - low) * (0.45, 0.44, 0.42)
    dome = np.linalg.norm((np.indices(lung.shape).T - centre) / radii, axis=-1).T < 1
    lungs = segment_lungs(Volume(np.where(dome, np.int16(55), host.ct.voxels), host.ct.grid))
    assert np.count_nonzero(dome & lung) * host.ct.grid.voxel_ml > 300
    assert np.count_nonzero(lungs[ndimage.binary_erosion(dome, iterations=2)]) * host.ct.grid.voxel_ml < 10


@pytest.mark.parametrize(("placement", "volume_ml"), [("costal", 600), ("diaphragmatic", 300)])
def test_a_heart_on_the_right_stays_outside_as_one_on_the_left_does(host, placement, volume_ml):
    ct = implanted(host, Lesion("consolidation", LEFT, volume_ml=volume_ml, placement=placement)).ct
    mirrored = segment_lungs(Volume(ct.voxels[..., ::-1].copy(), ct.grid))[..., ::-1]
    assert np.count_nonzero((mirrored == RIGHT) != (segment_lungs(ct) == LEFT)) * ct.grid.voxel_ml < 50


def test_lesions_where_a_heart_and_an_aorta_could_be_are_not_taken_for_them():
    chest = simulate_chest(0, spacing_mm=(3, 2, 2))
    lesions = [Lesion("consolidation", RIGHT, volume_ml=ml, placement="mediastinal") for ml in (400, 80)]
    ill = implant_lesions(chest.ct, chest.lungs, lesions, np.random.default_rng([0, 2]))
    assert np.mean(segment_lungs(ill.ct)[ill.labels > 0] == RIGHT) > 0.65


@pytest.mark.parametrize(("hu", "is_fluid"), [(10, True), (-90, False)], ids=["fluid", "fat"])
def test_a_thin_layer_on_the_ribs_counts_if_it_is_fluid(hu, is_fluid):
    chest = simulate_chest(4, spacing_mm=(3, 1, 2))
    ill = implanted(chest, Lesion("effusion", LEFT, volume_ml=40, hu=hu))
    assert (np.mean(segment_lungs(ill.ct)[ill.labels > 0] == LEFT) > 0.6) == is_fluid


@pytest.mark.parametrize("fat_hu", [-100, 30], ids=["with fat", "wasted"])
def test_a_clear_chest_gains_no_heart_liver_stomach_or_wall(host, fat_hu):
    fat = np.abs(ndimage.uniform_filter(host.ct.voxels, 3) + 100) < 30
    fat = ndimage.binary_dilation(fat) & (np.abs(host.ct.voxels + 100) < 70)
    ct = Volume((host.ct.voxels + fat * (fat_hu + 100)).astype(np.int16), host.ct.grid)
    below_the_apices = np.s_[: np.flatnonzero(host.lungs.any(axis=(1, 2)))[-25]]
    lungs = np.zeros_like(host.lungs)
    lungs[below_the_apices] = segment_lungs(ct)[below_the_apices]
    assert strays_ml(lungs, host) < 25


def test_ascites_is_not_followed_as_an_effusion(host):
    hu = host.ct.voxels.copy()
    under_lung = np.logical_or.accumulate(host.lungs[::-1] == LEFT)[::-1] & ~np.logical_or.accumulate(host.lungs > 0)
    hu[ndimage.binary_erosion(under_lung) & (np.abs(hu - 40) < 60)] -= 32
    assert strays_ml(segment_lungs(Volume(hu, host.ct.grid)), host) < 10


def test_an_empty_mask_and_a_speck_stay_as_they_are(host):
    mask = np.zeros_like(host.lungs)
    assert not with_disease(host.ct, mask).any()
    mask[tuple(np.argwhere(ndimage.binary_erosion(host.lungs, iterations=5))[0])] = RIGHT
    assert np.count_nonzero(with_disease(host.ct, mask)) * host.ct.grid.voxel_ml < 1
