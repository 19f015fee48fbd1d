"""Calcium beside bone and vessels, drawn into a simulated chest."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from tbdask.anatomy.grid import LEFT, RIGHT, Grid, Volume
from tbdask.anatomy.lungs import segment_lungs
from tbdask.findings.calcification import _calcium, find_calcification
from tbdask.findings.lung import SPACING_MM, Lung
from tbdask.findings.measure import measure_findings
from tbdask.findings.saddles import saddles_hu
from tbdask.findings.spots import CALCIUM_HU, Spot, find_spots
from tbdask.phantom import simulate_chest

CHEST = simulate_chest(2, scale=0.7, spacing_mm=(1.5, 1.5, 1.5))
LUNG = CHEST.lungs == RIGHT
DEEP = np.array(np.unravel_index(ndimage.distance_transform_edt(LUNG).argmax(), LUNG.shape))
WALL = np.array([*DEEP[:2], np.flatnonzero(LUNG[*DEEP[:2]])[-1] + 0.5])
INWARDS = np.array([0, 0, -1 / 1.5])  # by a millimetre


def rod(diameter_mm, centre, length_mm=0):
    """The share of every voxel in a rod from front to back. One of no length is a ball."""
    z, y, x = (1.5 * np.abs(index - at) for index, at in zip(np.indices(LUNG.shape, sparse=True), centre, strict=True))
    return (0.5 + (diameter_mm / 2 - np.sqrt(z**2 + (y - length_mm / 2).clip(0) ** 2 + x**2)) / 1.5).clip(0, 1)


def painted(*layers):
    hu = CHEST.ct.voxels.astype(np.float32)
    for cover, layer_hu in layers:
        hu += cover * (layer_hu - hu)
    return Volume(hu.astype(np.int16), CHEST.ct.grid)


def calcium_mm3(ct, lungs=None):
    lungs = segment_lungs(ct) if lungs is None else lungs
    return measure_findings(ct, lungs).measurements.sides[RIGHT].whole.calcification_mm3


RIB = rod(8, WALL - 5.5 * INWARDS, 50), 700


@pytest.mark.parametrize("diameter_mm", [4, 6, 10])
def test_a_bead_on_a_rib_is_kept_in_the_mask_and_measured_without_the_rib(diameter_mm):
    bead = rod(diameter_mm, WALL + diameter_mm / 2 * INWARDS)
    ct = painted(RIB, (bead, 1100))
    lungs = segment_lungs(ct)
    assert (lungs[bead == 1] == RIGHT).all()
    assert 0 < calcium_mm3(ct, lungs) < 1.5 * bead.sum() * 1.5**3


def test_a_soft_nodule_borrows_no_density_from_the_rib_under_it():
    assert calcium_mm3(painted(RIB, (rod(6, WALL + 3 * INWARDS), 45))) == 0


def test_a_ridge_of_bone_is_no_calcification_however_far_it_juts():
    assert calcium_mm3(painted((rod(7, WALL + INWARDS, 50), 900))) == 0


def test_a_mask_that_is_trusted_gains_no_bead():
    bead = rod(6, WALL + 3 * INWARDS)
    assert calcium_mm3(painted((bead, 900)), np.where(bead > 0, 0, CHEST.lungs)) == 0


def test_bone_that_strays_into_the_mask_beside_consolidation_does_not_count():
    solid = rod(40, WALL) * ndimage.binary_dilation(LUNG)
    lungs = np.where(ndimage.binary_dilation(LUNG, iterations=2) & (rod(40, WALL) > 0), RIGHT, CHEST.lungs)
    assert calcium_mm3(painted((solid, 35), RIB, (rod(4, WALL - INWARDS), 900)), lungs.astype(np.uint8)) == 0


def test_calcium_is_parted_from_the_vessel_that_it_touches():
    vessels = (ndimage.binary_erosion(LUNG) * ((CHEST.ct.voxels + 850) / 890).clip(0, 1) ** 2, 400)
    vessel = rod(5, DEEP, 44), 400
    assert calcium_mm3(painted(vessels, vessel), CHEST.lungs) == 0
    bead = rod(7, DEEP + 5 * INWARDS)
    assert 0 < calcium_mm3(painted(vessels, vessel, (bead, 800)), CHEST.lungs) < 1.5 * bead.sum() * 1.5**3


def test_a_grain_of_noise_on_the_pleura_is_no_bead():
    ridge = rod(7, WALL + 2 * INWARDS, 50), 100
    grain = rod(1.5, np.round(WALL + 4 * INWARDS)), 300
    assert np.count_nonzero(segment_lungs(painted(ridge, grain)) != segment_lungs(painted(ridge))) < 3


# A block of lung with a flat wall, which is quicker to read than a chest. Its hilum is at the far end.
BLOCK = np.indices((25, 25, 80))
MIDDLE, PLEURA = np.array([12, 12, 20]), np.array([12, 12, 8])


def ball(diameter_mm, centre):
    return (0.5 + diameter_mm / 3 - np.linalg.norm(BLOCK.T - centre, axis=-1).T).clip(0, 1)


def block(*layers, without=False):
    hu = np.where(BLOCK[2] < PLEURA[2], 40.0, -850.0)
    for cover, layer_hu in layers:
        hu += cover * (layer_hu - hu)
    grid, mask = Grid(hu.shape, SPACING_MM, (0.0, 0.0, 0.0)), (BLOCK[2] >= PLEURA[2]) & np.logical_not(without)
    return Lung(LEFT, hu.astype(np.float32), mask, grid, Volume(hu.astype(np.int16), grid), 1.0)


def test_a_speck_counts_where_the_mask_passes_just_inside_it():
    speck = ball(3, PLEURA + np.array([0, 0, 1]))
    assert find_calcification(block((speck, 600), without=speck > 0.6)).any()


@pytest.mark.parametrize(("diameter_mm", "hu", "calcified"), [(3, 570, True), (3, 60, False), (8, 120, False)])
def test_a_grain_that_air_dilutes_is_told_from_a_nodule_that_takes_up_contrast(diameter_mm, hu, calcified):
    lung = block((ndimage.gaussian_filter(ball(diameter_mm, MIDDLE), 0.5), hu))
    assert lung.hu.max() < CALCIUM_HU
    assert find_calcification(lung).any() == calcified


def scanned(diameter_mm, hu, slice_mm):
    """A ball in the block's lung, blurred and centred in a slice, on pixels of 0.5 mm."""
    radius_mm = np.linalg.norm(np.indices((61, 61, 61)) - 30, axis=0) / 2
    fine = -850 + (hu + 850) * (0.5 + diameter_mm - 2 * radius_mm).clip(0, 1)
    step = round(2 * slice_mm)
    fine = ndimage.uniform_filter1d(ndimage.gaussian_filter(fine, 1.2), step, axis=0)
    voxels, corner_mm = fine[30 % step :: step].astype(np.int16), 1.5 * MIDDLE - 15
    cubes = np.full(BLOCK[0].shape, -850.0)
    cubes[tuple(map(slice, MIDDLE - 10, MIDDLE + 11, strict=True))] = fine[::3, ::3, ::3]
    grid = Grid(voxels.shape, (slice_mm, 0.5, 0.5), tuple(corner_mm + np.array([30 % step / 2, 0, 0])))
    return replace(block((1, cubes)), scan=Volume(voxels, grid))


@pytest.mark.parametrize("slice_mm", [1, 2.5, 5])
@pytest.mark.parametrize("diameter_mm", [4, 5, 6, 10])
def test_a_nodule_that_takes_up_contrast_is_no_calcium_at_any_size(diameter_mm, slice_mm):
    assert not find_calcification(scanned(diameter_mm, 110, slice_mm)).any()


@pytest.mark.parametrize(("diameter_mm", "hu", "slice_mm"), [(3, 480, 1), (3, 530, 2.5), (4, 580, 5)])
def test_a_grain_that_reads_as_soft_tissue_is_too_narrow_to_be_that(diameter_mm, hu, slice_mm):
    lung = scanned(diameter_mm, hu, slice_mm)
    (spot,) = find_spots(lung)
    assert spot.hu < 70
    assert spot.width_mm == pytest.approx(diameter_mm, abs=1)
    assert find_calcification(lung).any()


def test_a_saddle_is_the_highest_level_that_joins_a_peak_to_the_outside():
    hu = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(15, 15, 15)), 1).astype(np.float32)
    peaks, reach = np.array([(7, 7, 7), (6, 8, 7), (7, 6, 6)]), np.array([5.5, 3.5, 3.5])
    for peak, saddle in zip(peaks, saddles_hu(hu, peaks, reach), strict=True):
        outside = np.linalg.norm((np.indices(hu.shape).T - peak) / reach, axis=-1).T >= 1
        at, over = (ndimage.label(dense, np.ones((3, 3, 3)))[0] for dense in (hu >= saddle, hu > saddle))
        assert at[*peak] in at[outside & (at > 0)]
        assert over[*peak] not in over[outside & (over > 0)]


def test_an_island_in_consolidation_is_calcium_though_vessels_are_as_bright_unless_one_leads_on():
    layers = (ball(30, MIDDLE), 40), (ball(5, MIDDLE), 400)
    vessel = (abs(BLOCK[:2].T - MIDDLE[:2]).T < 2).all(axis=0) & (BLOCK[2] > MIDDLE[2])
    for lung, calcified in ((block(*layers), True), (block(*layers, (vessel, 330)), False)):
        spots = [spot for spot in find_spots(lung) if spot.hu > CALCIUM_HU]
        assert spots
        assert any(_calcium(lung, spot, vessels_hu=400) for spot in spots) == calcified


def is_calcium(lung, vessels_hu, peak, **traits):
    usual = Spot(peak, 400, 4.0, -850, 0.0, 0.0, 500, depth_mm=20, from_hilum_mm=90, is_subpleural=False, is_bead=False)
    return _calcium(lung, usual._replace(**traits), vessels_hu) is not None


@pytest.mark.parametrize("diameter_mm", [3, 7])
def test_a_vessel_borrows_no_roundness_from_the_lesion_around_it(diameter_mm):
    lung = block((ball(15, MIDDLE), 40), (ball(diameter_mm, MIDDLE), 400))
    assert is_calcium(lung, 400, MIDDLE, roundness=0.85, prominence=0.4)
    assert not is_calcium(lung, 400, MIDDLE, roundness=0.85, prominence=0.1)


def test_a_spot_on_the_flank_of_a_rib_borrows_no_brightness():
    lung, near_wall = block((ball(20, MIDDLE), 40), (ball(3, MIDDLE), 400)), {"depth_mm": 4, "is_subpleural": True}
    assert is_calcium(lung, 100, MIDDLE, roundness=0.3, **near_wall)
    assert not is_calcium(lung, 100, MIDDLE, roundness=-1, **near_wall)


def test_a_plump_bead_counts_though_the_rib_behind_it_spoils_its_roundness():
    centre = PLEURA + np.array([0, 0, 2])
    lung, on_wall = block((ball(9, centre), 400)), {"roundness": 0.4, "depth_mm": 2, "is_subpleural": True}
    assert is_calcium(lung, 400, centre, is_bead=True, **on_wall)
    assert not is_calcium(lung, 400, centre, is_bead=False, **on_wall)


def test_a_faint_speck_in_the_lungs_root_is_taken_for_the_cartilage_of_a_bronchus():
    lung, faint = block((ball(20, MIDDLE), 40), (ball(3, MIDDLE), 250)), {"hu": 250, "roundness": 0.5, "depth_mm": 8}
    assert is_calcium(lung, 100, MIDDLE, **faint)
    assert not is_calcium(lung, 100, MIDDLE, from_hilum_mm=20, **faint)
    assert is_calcium(lung, 100, MIDDLE, from_hilum_mm=20, **faint | {"hu": 600})
    assert is_calcium(lung, 100, MIDDLE, from_hilum_mm=20, prominence=0.8, **faint)
