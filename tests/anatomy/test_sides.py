import numpy as np
import pytest
from scipy import ndimage

from tbdask.anatomy.grid import LEFT, RIGHT, Grid, Volume
from tbdask.anatomy.sides import assign_sides
from tbdask.phantom import simulate_chest


@pytest.fixture(scope="module")
def chest():
    return simulate_chest(1, scale=0.5)


def relabelled(lungs, right, left):
    return np.array([0, right, left], np.uint8)[lungs]


def lobes(lungs):
    z = np.arange(len(lungs))[:, None, None]
    return np.select([lungs == RIGHT, lungs == LEFT], [1 + (z > 25) + (z > 40), 4 + (z > 33)]).astype(np.uint8)


@pytest.mark.parametrize("values", [(1, 2), (2, 1), (1, 1), (255, 255), (7, 200)])
def test_values_do_not_decide_the_side(chest, values):
    np.testing.assert_array_equal(assign_sides(relabelled(chest.lungs, *values), chest.ct), chest.lungs)


def test_five_lobes_make_two_lungs(chest):
    np.testing.assert_array_equal(assign_sides(lobes(chest.lungs), chest.ct), chest.lungs)


def test_a_lesion_label_is_not_taken_for_a_lung(chest):
    mask = relabelled(chest.lungs, 1, 1)
    mask[30:40, 40:55, 20:35] *= 2
    np.testing.assert_array_equal(assign_sides(mask, chest.ct), chest.lungs)


@pytest.mark.parametrize("side", [RIGHT, LEFT])
@pytest.mark.parametrize("labelling", [lobes, lambda lungs: relabelled(lungs, 2, 1)])
def test_one_lung_keeps_its_side_in_a_body_that_is_off_centre(chest, side, labelling):
    padding = ((0, 0), (0, 0), (120, 0) if side == LEFT else (0, 120))
    lung = np.pad(chest.lungs * (chest.lungs == side), padding)
    ct = Volume(np.pad(chest.ct.voxels, padding, constant_values=-1024), Grid(lung.shape, chest.ct.grid.spacing_mm))
    np.testing.assert_array_equal(assign_sides(labelling(lung), ct), lung)


def test_a_mask_of_two_sides_keeps_its_own_division(chest):
    given = chest.lungs.copy()
    given[:, 60:, 30:][given[:, 60:, 30:] > 0] = RIGHT  # the right lung reaches 5 cm across the front
    np.testing.assert_array_equal(assign_sides(relabelled(given, 2, 1), chest.ct), given)


@pytest.mark.parametrize("spacing_mm", [(2.5, 1.5, 1.5), (5, 0.8, 0.8)])
def test_lungs_that_touch_in_a_binary_mask_are_cut_at_their_junction(spacing_mm):
    chest = simulate_chest(2, scale=0.5, spacing_mm=spacing_mm)
    joined = ndimage.binary_closing(chest.lungs, np.ones((1, 1, 5))) | (chest.lungs > 0)
    pieces = ndimage.label(joined)[0]
    assert np.median(pieces[chest.lungs == RIGHT]) == np.median(pieces[chest.lungs == LEFT])
    sides = assign_sides(joined.astype(np.uint8), chest.ct)
    np.testing.assert_array_equal(sides > 0, joined)
    assert np.mean((sides != chest.lungs)[chest.lungs > 0]) < 0.0005


def test_a_lung_that_reaches_far_across_the_midline_stays_whole():
    z, y, x = np.ogrid[:20, :60, :110]
    right = (np.hypot(y - 30, x - 80) < 24) | ((y > 42) & (y < 54) & (x > 30) & (x < 80))
    left = (np.hypot(y - 22, x - 26) < 16) | ((y > 30) & (y < 43) & (x > 31) & (x < 35))
    truth = (np.select([right, left], [RIGHT, LEFT]) * (z > 1)).astype(np.uint8)
    ct = Volume(np.where(truth, -850, 40).astype(np.int16), Grid(truth.shape, (4, 3, 3)))
    sides = assign_sides(np.minimum(truth, 1), ct)
    assert set(sides[2:, 44:54, 31:80].ravel()) == {RIGHT}
    assert set(sides[:, :38][truth[:, :38] == LEFT]) == {LEFT}


def test_a_block_with_no_junction_is_cut_at_the_midline(chest):
    block = np.zeros_like(chest.lungs)
    block[30:32, 30:60, 15:112] = 1
    sides = assign_sides(block, chest.ct)
    assert set(sides[30:32, 30:60, 15:62].ravel()) == {LEFT}
    assert set(sides[30:32, 30:60, 65:112].ravel()) == {RIGHT}


def test_an_empty_mask_stays_empty(chest):
    assert not assign_sides(np.zeros_like(chest.lungs), chest.ct).any()
