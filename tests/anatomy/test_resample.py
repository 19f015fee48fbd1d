import numpy as np
import pytest
from scipy import ndimage

from tbdask.anatomy.box import Box
from tbdask.anatomy.grid import Grid
from tbdask.anatomy.resample import Resampler, millimetre_grid


def random_scan(seed):
    rng = np.random.default_rng(seed)
    source = Grid((11, 23, 17), tuple(rng.uniform([0.4, 0.4, 0.4], [5, 1.6, 1.6])), tuple(rng.uniform(-300, 300, 3)))
    target = millimetre_grid(source, Box((2, 3, 1), (9, 20, 15)))
    return Resampler(rng.integers(1, 3000, source.shape, np.int16), source, target)


def by_scipy(scan, **options):
    spacing = np.array(scan.source.spacing_mm)
    offset = np.subtract(scan.target.origin_mm, scan.source.origin_mm) / spacing
    return ndimage.affine_transform(
        scan.voxels.astype(float), np.diag(1 / spacing), offset, scan.target.shape, **options
    )


@pytest.mark.parametrize("seed", range(6))
def test_matches_scipy(seed):
    scan = random_scan(seed)
    whole = Box.whole(scan.target.shape)
    np.testing.assert_allclose(scan.linear(whole), by_scipy(scan, order=1, mode="nearest"), atol=0.01)
    np.testing.assert_array_equal(scan.nearest(whole), by_scipy(scan, order=0, mode="grid-constant"))


@pytest.mark.parametrize("method", [Resampler.linear, Resampler.nearest])
def test_blocks_equal_the_whole(method):
    scan = random_scan(0)
    whole = Box.whole(scan.target.shape).grown(3)
    expected = method(scan, whole)
    for block in whole.split((20, 27, 31)):
        np.testing.assert_array_equal(method(scan, block), expected[block.within(whole)])


@pytest.mark.parametrize("seed", range(6))
def test_covering_box_loses_no_voxel(seed):
    scan, box = random_scan(seed), Box((2, 3, 1), (9, 20, 15))
    mask = np.zeros(scan.source.shape, np.uint8)
    mask[box.slices] = 1
    masks = Resampler(mask, scan.source, scan.target)
    assert masks.nearest(masks.covering(box)).sum() == masks.nearest(Box.whole(scan.target.shape)).sum()


def test_grid_is_whole_millimetres_from_the_first_voxel_with_a_margin():
    grid = millimetre_grid(
        Grid((100, 512, 512), (2.5, 0.7, 0.7), (-340.2, 0.5, 9.0)), Box((11, 100, 51), (90, 401, 452))
    )
    assert grid.origin_mm == pytest.approx((-340.2 + 27 - 32, 0.5 + 70 - 32, 9.0 + 35 - 32))
    assert grid.shape == (270, 288, 360)  # the next products of 2, 3 and 5 after 261, 275 and 346
