import numpy as np
import pytest

from tbdask.anatomy.box import Box
from tbdask.anatomy.extent import extent_flags, lung_boxes
from tbdask.anatomy.grid import LEFT, RIGHT, Grid, Volume
from tbdask.errors import ScanError


def left_lung(spacing_mm):
    voxels = np.zeros((20, 30, 40), np.uint8)
    voxels[8:, 5:25, 2:17] = LEFT
    return Volume(voxels, Grid(voxels.shape, spacing_mm))


def test_a_lone_lung_that_leaves_the_scan_is_flagged():
    lungs = left_lung((3, 2, 2))
    assert lung_boxes(lungs) == {LEFT: Box((8, 5, 2), (20, 25, 17))}
    assert extent_flags(lungs, lung_boxes(lungs)) == ["no aerated right lung found", "lungs cut off at the top"]


def test_lungs_past_the_limit_are_refused():
    with pytest.raises(ScanError, match="600 mm, past the limit"):
        lung_boxes(left_lung((3, 30, 2)))


def test_a_speck_is_no_lung():
    lungs = left_lung((3, 2, 2))
    lungs.voxels[10, 10, 30] = RIGHT
    assert "no aerated right lung found" in extent_flags(lungs, lung_boxes(lungs))
