import numpy as np
import pytest
from scipy import ndimage

from tbdask.anatomy.box import Box


@pytest.mark.parametrize("seed", range(10))
def test_parts_cover_the_box_once_and_keep_to_the_limit(seed):
    rng = np.random.default_rng(seed)
    box, largest = Box.at(rng.integers(-9, 9, 3), rng.integers(1, 40, 3)), tuple(rng.integers(1, 20, 3))
    covered = np.zeros(box.shape, int)
    for part in box.split(largest):
        assert all(0 < length <= limit for length, limit in zip(part.shape, largest, strict=True))
        covered[part.within(box)] += 1
    assert (covered == 1).all()


@pytest.mark.parametrize("seed", range(5))
def test_tightening_matches_scipy(seed):
    voxels = np.random.default_rng(seed).random((9, 14, 11)) < 0.004
    box = Box.at((5, -3, 2), voxels.shape)
    assert box.tightened(voxels).within(box) == ndimage.find_objects(voxels.astype(int))[0]


def test_nothing_is_left_of_an_empty_box_or_of_boxes_apart():
    assert Box.whole((2, 3, 4)).tightened(np.zeros((2, 3, 4))) is None
    assert Box.whole((2, 3, 4)).overlap(Box.at((0, 7, 0), (2, 3, 4))).shape == (2, 0, 4)
