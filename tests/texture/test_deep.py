import numpy as np
import pytest

from tbdask.texture.deep import pictures
from tbdask.texture.slices import grey_levels

AIR, BONE = -1024, 1000


def whole(hu, pixels):
    return pictures(hu, np.zeros(hu.shape, np.uint8), False, pixels)[1]


def test_the_front_is_at_the_top_and_the_right_on_the_left():
    hu = np.full((1, 16, 16), AIR, np.int16)
    hu[0, 12:, 8:] = BONE  # on RAS axes, the front and the right
    expected = np.zeros((16, 16))
    expected[:4, :8] = 255
    np.testing.assert_array_equal(whole(hu, 16)[0], expected)


def test_a_mask_picks_the_slices_and_blackens_the_rest():
    hu = np.random.default_rng(0).integers(-900, 300, (4, 16, 16), np.int16)
    lungs = np.zeros(hu.shape, np.uint8)
    lungs[1, 2:6, 3:9], lungs[3, 0, 0] = 2, 1
    used, squares = pictures(hu, lungs, True, 16)
    assert used.tolist() == [1, 3]
    np.testing.assert_array_equal(squares[:, ::-1, ::-1], np.where(lungs, grey_levels(hu), 0)[used])
    assert pictures(hu, lungs, False, 16)[0].tolist() == [0, 1, 2, 3]


def test_a_slab_without_lung_gives_no_picture():
    used, squares = pictures(np.zeros((3, 8, 8), np.int16), np.zeros((3, 8, 8), np.uint8), True, 32)
    assert (used.shape, squares.shape, squares.dtype) == ((0,), (0, 32, 32), np.uint8)


@pytest.mark.parametrize("shape", [(100, 200), (200, 100)])
def test_a_disc_stays_round_and_central(shape):
    y, x = np.indices(shape) - (np.array(shape)[:, None, None] - 1) / 2
    disc = whole(np.where(np.hypot(y, x) < 40, BONE, AIR).astype(np.int16)[None], 50)[0] > 127
    for axis in 0, 1:
        assert np.flatnonzero(disc.any(axis))[[0, -1]].tolist() == [15, 34]


def test_fine_stripes_become_grey():
    hu = np.full((1, 512, 512), AIR, np.int16)
    hu[:, ::2] = BONE
    assert np.abs(whole(hu, 224)[0, 1:-1] - 127.5).max() < 8
